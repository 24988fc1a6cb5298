"""Decides whether a response is the model's reply or the server's fault. All served models go through here."""

import json
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from symexp.core.chat import CONTINUED, Message, Reply, Request
from symexp.models.backend import OutputLimits
from symexp.models.failures import CallFailed, Kind
from symexp.models.pricing import Price
from symexp.models.served import errors
from symexp.models.served.endpoint import Endpoint
from symexp.models.served.formats.base import Body, ParsedResponse, WireFormat
from symexp.models.served.formats.chat import ChatFormat
from symexp.models.served.providers import provider_of
from symexp.models.served.transport import MOST_BODY_BYTES, Exchange
from symexp.models.served.usage import dropped_history, ran_out_of_context, read_usage, reported_cost
from symexp.models.spec import ModelSpec

_OVERFLOWED = {"model_context_window_exceeded", "model_length"}
_WITHHELD = {"content_filter", "content_filtered", "guardrail_intervened", "refusal", "sensitive", "error_toxic"}
_WITHHELD |= {"safety", "recitation", "blocklist", "prohibited_content", "spii", "language", "model_armor"}
_BROKEN_OFF = {"error", "abort", "aborted", "network_error", "insufficient_system_resource", "malformed_response"}
_BROKEN_OFF |= {"other", "failed", "cancelled", "timeout"}
_FUMBLED = {"malformed_function_call", "unexpected_tool_call", "too_many_tool_calls", "missing_thought_signature"}
_FUMBLED |= {"malformed_tool_use", "malformed_model_output", "function_call_filter"}
_BROKEN_OFF |= {CONTINUED}  # without a token to go on from
_STATUS_OF_ERROR = {"overloaded_error": 529, "api_error": 500, "server_error": 500}
_STATUS_OF_ERROR |= dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "flex_unavailable"), 429)
_WRITTEN_IN_A_STREAM = re.compile(r'"(delta|candidates|usageMetadata|content_block|item)"')
_LONGEST_QUOTE = 20_000
_COUNTS = ("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")
_NEEDS_THINKING_WITH_CALLS = re.compile(r"gemini|deepseek|kimi", re.I)


@dataclass
class ServerResponse:
    exchange: Exchange
    params: str
    """The request, less its messages."""
    format: WireFormat | None
    """None if only litellm can read the response."""
    max_tokens: int | None
    """The output limit that was sent."""
    error: BaseException | None = None
    translated: Body | None = None
    """In OpenAI's shape, by litellm."""


class ServedModel(ABC):
    def __init__(self, spec: ModelSpec, sampling: Mapping[str, Any], price: Price | None) -> None:
        self._endpoint = Endpoint.of(spec)
        self._price = price
        self._limit_name = "max_completion_tokens" if "max_completion_tokens" in sampling else "max_tokens"
        limit = sampling.get(self._limit_name)
        is_chosen = self._limit_name in spec.sampling({})
        self.limits = OutputLimits(limit, is_known=True, is_chosen=is_chosen) if limit else OutputLimits()
        self._context_tokens: int | None = None
        self._needs_thinking_with_calls = bool(_NEEDS_THINKING_WITH_CALLS.search(spec.model_id))

    @abstractmethod
    def _send(self, request: Request) -> ServerResponse: ...

    def close(self) -> None:  # noqa: B027
        pass

    def complete(self, request: Request) -> Reply:
        """Raises `CallFailed`, with any key masked. No exception is chained to it, since one may quote the key."""
        started = time.perf_counter()
        request = replace(request, messages=self._with_thinking_to_send(request))
        response = self._send(request)
        exchange, endpoint = response.exchange, self._endpoint
        free = 0.0 if self._price and self._price.free else None
        reply = Reply(None, params=endpoint.clean(response.params), cost=free, latency=time.perf_counter() - started)
        if exchange.status is None and (error := exchange.error or response.error):
            raise errors.without_response(exchange, error, endpoint)
        if errors.hit_the_output_limit(exchange):
            return replace(reply, finish_reason="length")
        if exchange.status is not None and exchange.status >= 300:
            is_overflow = type(response.error).__name__ == "ContextWindowExceededError"
            raise errors.from_status(
                exchange.status, exchange.body, exchange.headers, endpoint, is_overflow=is_overflow
            )
        raw = _body_of(response)
        said = response.format.read(raw, request) if response.format else _from_translation(raw, response, request)
        said.error = said.error or raw.get("error")
        if len(said.text or "") + len(said.reasoning or "") > MOST_BODY_BYTES:
            raise errors.oversized(MOST_BODY_BYTES)
        reply = self._judged(self._filled(reply, said, raw, response), said, request, exchange)
        if endpoint.spec.check_truncation and (cause := dropped_history(endpoint.spec, request, reply)):
            raise CallFailed(Kind.FATAL, cause, broken=reply)
        if ran_out_of_context(reply, said.ending, response.max_tokens, self._context_tokens):
            raise CallFailed(Kind.OVERFLOW, "the context filled up in the middle of a reply", broken=reply)
        return reply

    def _sampling_of(self, request: Request) -> dict[str, Any]:
        """Returns the request's own settings. Its output limit is in `max_tokens`, which a cap may have lowered."""
        return {name: value for name, value in request.sampling.items() if name != "max_tokens"}

    def _with_thinking_to_send(self, request: Request) -> list[Message]:
        """Returns the messages, less the thinking that is neither wanted nor required."""
        if request.tools and self._needs_thinking_with_calls:
            return list(request.messages)
        return [
            cast(Message, {name: value for name, value in message.items() if name != "thinking"})
            if "thinking" in message and not message["thinking"]["is_wanted"]
            else message
            for message in request.messages
        ]

    def _chat_messages(self, request: Request) -> list[dict[str, Any]]:
        """Returns the messages in OpenAI's chat format, with their thinking in the fields that it came in.

        Only those that change are copies.
        """
        messages = cast(list[dict[str, Any]], list(request.messages))
        provider = provider_of(self._endpoint.spec.model_id)
        needs_field = provider == "moonshot" or (provider == "deepseek" and request.tools)
        for at, message in enumerate(messages):
            if "thinking" in message:
                messages[at] = message = dict(message)
                message |= message.pop("thinking").get("fields", {})
            if needs_field and message["role"] == "assistant":
                messages[at] = {**message, "reasoning_content": message.get("reasoning_content", "")}  # or they refuse
        return messages

    def _filled(self, reply: Reply, said: ParsedResponse, raw: Body, response: ServerResponse) -> Reply:
        translated, headers = response.translated or {}, response.exchange.headers
        # litellm makes counts up for a response that has none.
        has_counts = not raw or any("usage" in key or "count" in key or key == "meta" for key in raw)
        usage = read_usage(raw, headers) or (read_usage(translated, headers) if has_counts else None)
        if usage and not usage.output_tokens and ((said.text or "").strip() or said.tool_calls):
            usage = None  # the output was not counted
        cost = reported_cost(raw)
        if cost is None:
            cost = self._price.billed(usage) if usage and self._price else reply.cost
        served_by = raw.get("model") or raw.get("modelVersion") or translated.get("model")
        names = ("text", "reasoning", "finish_reason", "tool_calls", "state", "continuation")
        fields = {name: getattr(said, name) for name in names} | {"served_by": served_by and str(served_by)}
        cleaned: dict[str, Any] = {name: value and self._cleaned(value) for name, value in fields.items()}
        counts = {name: getattr(usage, name) for name in _COUNTS} if usage else {}
        return replace(reply, **cleaned, **counts, cost=cost)

    def _judged(self, reply: Reply, said: ParsedResponse, request: Request, exchange: Exchange) -> Reply:
        text, ending = (reply.text or "").strip(), errors.detail(said.ending, self._endpoint)
        if said.error:
            # Only a reply that is one whole answer. Anything longer may have been broken off at a draft.
            if text.startswith("{") and text.endswith("}") and request.final_answer(text) == text:
                return reply
            raise self._error_in_a_200(said.error, reply, exchange)
        if reply.continuation:
            return reply
        kind = ending.partition(":")[0]  # Gemini's compatible endpoint says "content_filter: RECITATION"
        if kind in _OVERFLOWED:
            raise CallFailed(Kind.OVERFLOW, ending, broken=reply)
        if kind in _WITHHELD or (said.refusal and not request.final_answer(text)):
            why = errors.detail(said.refusal or ending, self._endpoint)
            raise CallFailed(Kind.WITHHELD, f"the provider withheld the reply ({why})", broken=reply)
        if kind in _BROKEN_OFF:
            raise CallFailed(Kind.LOST, f"the provider broke off the reply ({ending})", broken=reply)
        if kind in _FUMBLED:
            if request.final_answer(text):
                return reply
            raise CallFailed(Kind.UNUSABLE, f"the provider could not read the model's output ({ending})", broken=reply)
        if text or reply.tool_calls:
            return reply
        return self._without_text(reply, request, exchange)

    def _without_text(self, reply: Reply, request: Request, exchange: Exchange) -> Reply:
        if reply.finish_reason == "length" and (reply.output_tokens != 0 or reply.reasoning):
            return reply
        if reply.reasoning:
            if answer := request.final_answer(reply.reasoning):
                return replace(reply, text=answer)
            raise CallFailed(Kind.UNUSABLE, "the reply held only thinking, with no answer at its end", broken=reply)
        if reply.is_silence:
            return reply
        if reply.output_tokens:
            raise CallFailed(Kind.UNUSABLE, f"{reply.output_tokens} tokens were billed, and no text came", broken=reply)
        body = errors.detail(exchange.body, self._endpoint)
        raise CallFailed(Kind.LOST, f"the reply was empty ({body})", broken=reply)

    def _error_in_a_200(self, error: object, reply: Reply, exchange: Exchange) -> CallFailed:
        """A gateway that has already sent its status gives the real one in the body."""
        code = (error.get("code") or error.get("type")) if isinstance(error, Mapping) else None
        status = code if isinstance(code, int) and 400 <= code < 600 else _STATUS_OF_ERROR.get(str(code), 200)
        failure = errors.from_status(status, json.dumps(error), exchange.headers, self._endpoint)
        had_begun = exchange.is_stream and _WRITTEN_IN_A_STREAM.search(exchange.body)
        if reply.input_tokens or reply.cost or reply.text or had_begun or failure.kind is Kind.SERVER_ERROR:
            failure.broken = reply
        return failure

    def _cleaned(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._endpoint.clean(value)
        if isinstance(value, list):
            return [self._cleaned(item) for item in value]
        if isinstance(value, dict):
            return {self._cleaned(key): self._cleaned(item) for key, item in value.items()}
        return value


def _body_of(response: ServerResponse) -> Body:
    """Returns a response's JSON. A server may answer with one plain body whether or not it was asked to stream."""
    exchange = response.exchange
    try:
        if response.format and exchange.is_stream:
            return response.format.fold(exchange.events())
        body = json.loads(exchange.body, strict=False)
        if response.format and body and isinstance(body, list):  # Gemini's stream, where a proxy drops `alt=sse`
            return response.format.fold(body)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {"error": exchange.body[-_LONGEST_QUOTE:]} if exchange.body.strip() else {}
    return body if isinstance(body, dict) else {"error": exchange.body[-_LONGEST_QUOTE:]}


def _from_translation(raw: Body, response: ServerResponse, request: Request) -> ParsedResponse:
    """Reads litellm's translation, but for the ending: litellm calls every one that it does not know "stop"."""
    said = ChatFormat().read(raw if "choices" in raw else response.translated or {}, request)
    endings = (raw.get(name) for name in ("stop_reason", "stopReason", "done_reason", "finish_reason"))
    said.ending = next((ending.lower() for ending in endings if isinstance(ending, str)), said.ending)
    if raw.get("done") is False:  # Ollama
        said.ending = "aborted"
    return said
