"""The tokens and dollars that a response says it used, and what they tell of a context that is full."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from symexp.core.chat import Reply, Request
from symexp.models.pricing import Usage
from symexp.models.served.providers import provider_of
from symexp.models.spec import ModelSpec

_TICKS_PER_DOLLAR = 1e10


def read_usage(body: Mapping[str, Any], headers: Mapping[str, str]) -> Usage | None:
    """Returns None when it is unknown."""
    usage = _mapping(body.get("usage")) or _mapping(body.get("usageMetadata"))
    if (counts := _counts(usage)) is None:
        return None
    details, lifetimes = _details(usage, "prompt", "input"), _mapping(usage.get("cache_creation"))
    written = _count(usage, "cache_creation_input_tokens", "cacheWriteInputTokens")
    written = written or _count(details, "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
    tier = body.get("service_tier") or usage.get("service_tier") or headers.get("x-gemini-service-tier")
    cache = {
        "cache_creation_token_details": lifetimes,
        "cache_write_tokens_details": details.get("cache_write_tokens_details"),
    }
    terms = {
        "service_tier": tier if isinstance(tier, str) else None,
        "cache": {name: value for name, value in cache.items() if value},
        **{name: usage[name] for name in ("speed", "inference_geo") if usage.get(name)},
    }
    return counts._replace(written_tokens=written, terms=terms)


def _counts(usage: Mapping[str, Any]) -> Usage | None:
    """Servers differ on whether the output includes the thinking, so the total decides."""
    sent = _count(usage, "prompt_tokens", "input_tokens", "promptTokenCount", "inputTokens")
    said = _count(usage, "completion_tokens", "output_tokens", "candidatesTokenCount", "outputTokens")
    total = _count(usage, "total_tokens", "totalTokenCount", "totalTokens")
    read = _count(usage, "cache_read_input_tokens", "cacheReadInputTokens")
    cached = _count(usage, "cachedContentTokenCount", "prompt_cache_hit_tokens", "cached_tokens") or read
    cached = _count(_details(usage, "prompt", "input"), "cached_tokens") or cached
    # Anthropic's and Bedrock's input leaves out the cache. A gateway to them may or may not add it.
    in_cache = read + _count(usage, "cache_creation_input_tokens", "cacheWriteInputTokens")
    if "prompt_tokens" not in usage or in_cache > sent or in_cache == total - sent - said:
        sent += in_cache
    if not sent:  # no prompt has 0 tokens: that is how litellm and some servers report missing usage
        return None
    thought = _count(_details(usage, "completion", "output"), "reasoning_tokens", "thinking_tokens")
    thought = thought or _count(usage, "reasoning_tokens", "thoughtsTokenCount")
    unexplained = max(0, total - sent - said)
    if unexplained and unexplained == cached != thought:
        return Usage(sent + cached, cached, said, thought)
    if unexplained:
        return Usage(sent, cached, said + unexplained, thought or unexplained)
    # One token of slack, since some servers count the mark that ends the thinking on one side only.
    return Usage(sent, cached, said + thought if thought > said + 1 else said, thought)


def reported_cost(body: Mapping[str, Any]) -> float | None:
    """Dollars, as OpenRouter, xAI, Perplexity and DeepInfra give them. A gateway that knows no price says 0."""
    usage = _mapping(body.get("usage"))
    cost = _amount(usage, "cost", "estimated_cost") or _amount(_mapping(usage.get("cost")), "total_cost")
    if usage.get("is_byok"):  # then that is only the gateway's fee
        cost += _amount(_mapping(usage.get("cost_details")), "upstream_inference_cost")
    return cost or _amount(usage, "cost_in_usd_ticks") / _TICKS_PER_DOLLAR or None


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _details(usage: Mapping[str, Any], *sides: str) -> Mapping[str, Any]:
    return next(filter(None, (_mapping(usage.get(f"{side}_tokens_details")) for side in sides)), {})


def _amount(values: Mapping[str, Any], *names: str) -> float:
    for name in names:
        if isinstance(value := values.get(name), (int, float)) and 0 < value < 2**53:
            return float(value)
    return 0.0


def _count(values: Mapping[str, Any], *names: str) -> int:
    return int(_amount(values, *names))


_ONE_LEVEL = 0.85
_NEARLY = 0.95
_NEVER_TRUNCATE = ("anthropic", "gemini", "vertex_ai", "bedrock")
_GATEWAYS = ("openrouter", "vercel_ai_gateway", "huggingface", "litellm_proxy")  # their hosts count differently
_FALL_AT_A_GATEWAY = 0.7


def ran_out_of_context(reply: Reply, ending: str, limit: int | None, context: int | None) -> bool:
    """Whether a reply stopped for lack of context. vLLM, llama.cpp and OpenAI word that as they word the output limit.

    `limit` is the output limit that was sent, and `context` the model's size in litellm's table.
    """
    if reply.finish_reason != "length" or not (reply.input_tokens and reply.output_tokens):
        return False
    if limit and reply.output_tokens >= _NEARLY * limit:
        return False
    total = reply.input_tokens + reply.output_tokens
    if context:
        return total >= _NEARLY * context
    # A server may have an output limit of its own, which is a round number. So is its context, to a token or two.
    is_own_limit = _is_round(reply.output_tokens, 64, 100) and not any(
        _is_round(total + spare, 256, 1000) for spare in range(3)
    )
    return ending == "length" and not is_own_limit


def dropped_history(spec: ModelSpec, request: Request, reply: Reply) -> str | None:
    """Returns the cause and the fix, if the prompt was longer than the last and the server counted no more tokens."""
    count, earlier = reply.input_tokens, request.earlier_counts
    if count is None or not earlier or count > earlier[-1] or request.continues:
        return None
    provider = provider_of(spec.model_id)
    has_thinking = any(
        message.keys() - {"role", "content", "tool_calls", "tool_call_id"} for message in request.messages
    )
    is_flat = list(earlier[-2:]) == [count, count]
    # Some providers count thinking at one turn and not at the next, so there only a count that stands still is proof.
    if has_thinking and (request.tools or provider in (*_NEVER_TRUNCATE, *_GATEWAYS)):
        is_proof = is_flat or (provider not in (*_NEVER_TRUNCATE, *_GATEWAYS) and _is_hovering([*earlier, count]))
    else:
        is_proof = provider not in _GATEWAYS or is_flat or count < _FALL_AT_A_GATEWAY * earlier[-1]
    if not is_proof:
        return None
    fix = "Raise model.params.num_ctx" if provider.startswith("ollama") else "Raise the server's context length"
    return (
        f"the history grew, but the server counted {count:,} prompt tokens after {earlier[-1]:,}, so it is silently "
        f"dropping part of it. That reply is not played. {fix}, or add agent.window=K to send fewer turns. If only "
        "the server's counts are wrong, add model.check_truncation=false."
    )


def _is_hovering(counts: list[int]) -> bool:
    """Whether the counts have gone up and down about one level, as when the oldest messages are dropped one by one."""
    falls = sum(later <= earlier for earlier, later in pairwise(counts))
    has_grown = counts[-1] >= min(counts[:2]) + len(counts)  # every turn adds more than a token
    return falls > 1 and not has_grown and min(counts) >= _ONE_LEVEL * max(counts)


def _is_round(number: int, *steps: int) -> bool:
    return any(number % step == 0 for step in steps)
