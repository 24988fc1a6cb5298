"""Any provider that litellm knows."""

import json
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from symexp.core.chat import Request
from symexp.core.ids import canonical
from symexp.core.task import BaseTask
from symexp.models.backend import LONGEST_REPLY
from symexp.models.failures import ABOUT_THE_LIMIT, CallFailed, Kind
from symexp.models.pricing import MILLION, Price
from symexp.models.served.endpoint import KEY_FOR_AN_ADDRESS, Endpoint, ServedBackend
from symexp.models.served.errors import hit_the_output_limit
from symexp.models.served.formats import format_of
from symexp.models.served.formats.base import Traits, WireFormat
from symexp.models.served.library import Intercepted, Tap, load_litellm, tapped
from symexp.models.served.model import ServedModel, ServerResponse
from symexp.models.served.price_table import has_tier_price, table_age, table_entry, table_price
from symexp.models.served.providers import is_at_least, is_self_hosted, litellm_name, provider_of
from symexp.models.served.sampling import (
    accepted_sampling,
    build_request,
    call_arguments,
    check_reaches_the_wire,
    needs_responses,
    thinking_budget,
)
from symexp.models.spec import RECOMMENDED, ModelSpec

_PROMPT_FIELDS = {"messages", "system", "contents", "system_instruction", "input", "instructions", "prompt"}
_PROMPT_FIELDS |= {"continuationToken"}
# For Bedrock, whose signed requests cannot be edited. The last message may lose its note, so the reply is marked too.
_CACHE_POINTS = [{"location": "message", "index": -2}, {"location": "message", "index": -1}]
# Their thinking models stop far below their real limit unless they are sent one.
_SENT_A_LIMIT = ("gemini", "vertex_ai", "deepseek", "moonshot", "zai", "dashscope", "qwencloud", "minimax")
_ROOM_TO_ANSWER = 1024
_REFUSES_SAMPLING = re.compile(r"\b(temperature|top_p)\b")
_REFUSES_CHAT = re.compile(r"use /v1/responses|not supported .{0,80}/chat/completions|Use 'max_completion_tokens'")


class LitellmBackend(ServedBackend):
    def sampling(self, defaults: Mapping[str, float]) -> dict[str, Any]:
        return accepted_sampling(self.spec, defaults)

    def connect(self, task: BaseTask) -> "LitellmModel":
        return LitellmModel(self.spec, self.sampling(task.sampling), self.price(), self._entry())

    def check(self) -> None:
        super().check()
        check_reaches_the_wire(self.spec)

    def fingerprint(self, task: BaseTask) -> str:
        spec = self.spec
        wire = build_request(spec, self.sampling(task.sampling))
        return repr((spec.model_id, spec.label, spec.on_overflow, wire)) if wire else super().fingerprint(task)

    def notices(self, task: BaseTask) -> Iterator[str]:
        spec = self.spec
        sampling, provider = self.sampling(task.sampling), provider_of(spec.model_id)
        for name in sorted(spec.sampling(task.sampling).keys() - sampling.keys()):
            yield f"{spec.title} does not take {name}={task.sampling[name]:g} here, so it runs at its own default."
        if spec.input_price is None and self._usual_price() and not has_tier_price(self._table_name(), spec):
            yield f"The price table has no {spec.tier} tier for {spec.title}, so its calls count at the standard price."
        if spec.provider and Endpoint.of(spec).variable is None:
            yield f"{spec.title} is sent no key, since {spec.api_base} is not its provider's. {KEY_FOR_AN_ADDRESS}."
        if "gemini-3" in spec.model_id and sampling.get("temperature", 1) < 1:
            yield (
                f"{spec.title} runs at temperature {sampling['temperature']:g}. Google advises 1 for Gemini 3, which "
                "can loop at lower values. To follow that advice, add model.temperature=1."
            )
        if provider == "ollama":
            yield (
                f"Warning: ollama/ sends the whole conversation as one prompt, without the model's chat roles. "
                f"Use model.name=ollama_chat/{spec.model_id.partition('/')[2]}."
            )
        if provider.startswith("ollama") and "num_ctx" not in sampling:
            yield (
                "Ollama's default context can be as small as 4,096 tokens, and it silently drops what does not fit. "
                "Add model.params.num_ctx=32768, or start Ollama with OLLAMA_CONTEXT_LENGTH."
            )

    def retirement(self) -> str | None:
        if not (day := self._entry().get("deprecation_date")):
            return None
        verb = "was retired" if str(day) <= date.today().isoformat() else "will be retired"
        successor = self._entry().get("successor_model")
        other = f"Its successor is {successor}" if successor else f"Choose a current model, such as {RECOMMENDED}"
        return f"{self.spec.title} {verb} on {day}, by litellm's table, so nobody can repeat the run later. {other}."

    def thinks(self) -> bool:
        return not self._entry() or bool(self._entry().get("supports_reasoning"))

    def price_source(self) -> str | None:
        return table_age() if self.spec.input_price is None else None

    def _usual_price(self) -> Price | None:
        return table_price(self._table_name(), self.spec)

    def _cache_shares(self) -> tuple[float, float]:
        if (listed := self._usual_price()) and listed.input:
            return listed.cached_input / listed.input, listed.cache_write / listed.input
        # The dearest shares among the current models of each family.
        if is_at_least(self.spec, "claude", 4) or is_at_least(self.spec, "gpt", 5, 6):
            return 0.1, 1.25
        return (0.1, 1) if is_at_least(self.spec, "gemini", 3) else (1, 1)

    def _table_name(self) -> str:
        return self.spec.base_model or litellm_name(self.spec.model_id)

    def _entry(self) -> dict[str, Any]:
        return table_entry(self._table_name())


class _Way(NamedTuple):
    """How the model is called. It changes if the server shows that the model is not what its name suggested."""

    sampling: Mapping[str, Any]
    by_responses: bool
    has_no_responses: bool = False


class LitellmModel(ServedModel):
    def __init__(
        self, spec: ModelSpec, sampling: Mapping[str, Any], price: Price | None, entry: Mapping[str, Any]
    ) -> None:
        super().__init__(spec, sampling, price)
        self._litellm = load_litellm()
        self._way = _Way(sampling, needs_responses(spec))
        self._context_tokens = None if is_self_hosted(spec) else entry.get("max_input_tokens")
        provider, is_claude = provider_of(spec.model_id), "claude" in f"{spec.model_id} {spec.base_model}"
        is_openais = provider in ("openai", "azure") and not is_self_hosted(spec)
        self._traits = Traits(
            provider,
            spec.stream,
            thinks=not entry or bool(entry.get("supports_reasoning")),
            marks_cache=is_claude and "cache_control_injection_points" not in sampling,
            takes_breakpoints=is_openais and is_at_least(spec, "gpt", 5, 6),
            reads_all_turns=is_at_least(spec, "gpt", 5, 4),
        )
        is_bedrocks = provider == "bedrock" and (entry.get("supports_prompt_caching") or is_at_least(spec, "claude", 4))
        self._litellm_marks_cache = self._traits.marks_cache and bool(is_bedrocks)
        self._usual_limit: int | None = sampling.get(self._limit_name)
        self._set_limits(spec, entry)

    def _set_limits(self, spec: ModelSpec, entry: Mapping[str, Any]) -> None:
        provider = self._traits.provider
        if budget := thinking_budget(spec):
            self._needs_thinking_with_calls = True
            self._usual_limit = self._usual_limit or budget[1]
            self.limits = self.limits._replace(least=budget[0] + _ROOM_TO_ANSWER)
        if self._usual_limit:
            self.limits = self.limits._replace(most=self._usual_limit, is_known=True)
        elif entry.get("max_output_tokens"):
            most = min(LONGEST_REPLY, entry["max_output_tokens"])
            most = min(most, (self._context_tokens or 2 * most) // 2)  # some hosts list their whole context
            self.limits = self.limits._replace(most=int(most), is_known=True)
            self._usual_limit = int(most) if self._traits.thinks and provider in _SENT_A_LIMIT else None
        if provider == "openrouter" and "reasoning" in str(spec.params):  # it takes a share of the limit as the budget
            self.limits = self.limits._replace(least=self.limits.most)
        if provider == "xai" and self._traits.thinks:
            self.limits = self.limits._replace(unlimited_thinking=self._context_tokens or MILLION)

    def _send(self, request: Request) -> ServerResponse:
        response = self._send_with(request, request.max_tokens or self._usual_limit)
        is_our_limit = self._usual_limit and not (request.max_tokens or self.limits.is_chosen)
        if (
            is_our_limit
            and response.exchange.status == 400
            and ABOUT_THE_LIMIT.search(response.exchange.body)
            and not hit_the_output_limit(response.exchange)
        ):
            return self._send_with(request, None)  # it no longer fits beside the prompt, and the provider's may
        return response

    def _send_with(self, request: Request, limit: int | None) -> ServerResponse:
        way = self._way
        arguments = call_arguments(self._endpoint, way.sampling, by_responses=way.by_responses)
        arguments |= {**self._sampling_of(request), self._limit_name: limit}
        if self._litellm_marks_cache:
            arguments["cache_control_injection_points"] = _CACHE_POINTS
        if request.tools:
            arguments["tools"] = deepcopy([tool.as_function for tool in request.tools])
        # litellm edits messages in place for some providers.
        messages = [deepcopy(one) if len(one) > 2 else dict(one) for one in self._chat_messages(request)]
        error, translated = None, None
        with tapped(Tap(self._endpoint.spec.timeout, partial(self._prepare, request))) as tap:
            try:
                translated = self._litellm.completion(messages=messages, **arguments).model_dump(warnings=False)
            except Intercepted:
                pass
            except Exception as raised:
                error = raised
        self._adjust(way, tap.exchange.status, tap.exchange.body)
        return ServerResponse(
            tap.exchange, self._params(tap.exchange.request, way), tap.format, limit, error, translated
        )

    def _prepare(self, request: Request, built: Any) -> tuple[Any, WireFormat | None]:
        """Returns the httpx request to send in place of the one that litellm built, and its format."""
        for name, value in list(built.headers.items()):
            if self._endpoint.is_foreign(name, value):
                del built.headers[name]
        is_signed = built.headers.get("authorization", "").startswith(("AWS4", "Signature"))  # over its body
        body = json.loads(built.content) if built.content.startswith(b"{") and not is_signed else {}
        if (wire := format_of(built.url.path, body)) is None:
            return built, None
        url = wire.adapt(str(built.url), body, request, self._traits)
        if self._traits.provider == "openai" and request.max_tokens and not is_self_hosted(self._endpoint.spec):
            body.setdefault("service_tier", "default")  # a project can make a dearer one the default
        if self._traits.provider == "openrouter" and request.max_tokens and self._price:
            prompt, completion = (rate * MILLION for rate in self._price.dearest(request.characters))
            body["provider"] = {"max_price": {"prompt": prompt, "completion": completion}, **body.get("provider", {})}
        headers = {name: value for name, value in built.headers.items() if name != "content-length"}
        return type(built)("POST", url, headers=headers, json=body, extensions=built.extensions), wire

    def _adjust(self, way: _Way, status: int | None, error: str) -> None:
        """Raises `CallFailed` if the server refused a choice of ours, and the next try can do without it."""
        spec = self._endpoint.spec
        chosen = {
            name: value for name, value in way.sampling.items() if name in spec.sampling({}) or name == "max_tokens"
        }
        is_openais = self._traits.provider in ("openai", "azure") and not is_self_hosted(spec)
        if status in (404, 405) and way.by_responses and not re.search("model|deployment", error, re.I):
            self._way = _Way(way.sampling, by_responses=False, has_no_responses=True)
            raise CallFailed(Kind.ADJUSTED, "this address has no Responses API, so thinking cannot be kept")
        if status != 400:
            return
        refuses_default = any(name in way.sampling and name not in chosen for name in _REFUSES_SAMPLING.findall(error))
        may_switch = is_openais and not (way.by_responses or way.has_no_responses)
        if refuses_default or (may_switch and _REFUSES_CHAT.search(error)):
            # Only a model that thinks refuses these, such as one that is deployed under a name of its own.
            self._way = way._replace(sampling=chosen, by_responses=way.by_responses or may_switch)
            raise CallFailed(Kind.ADJUSTED, "it does not take the task's sampling, so it runs at its own default")

    def _params(self, sent: Any, way: _Way) -> str:
        body = json.loads(sent.content) if sent is not None and sent.content.startswith(b"{") else way.sampling
        return canonical({key: value for key, value in body.items() if key not in _PROMPT_FIELDS})
