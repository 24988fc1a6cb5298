"""Which settings litellm is given, and whether they reach the provider."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from symexp.core.errors import UsageError
from symexp.models.served.endpoint import NO_KEY, Endpoint
from symexp.models.served.library import Intercepted, Tap, load_litellm, tapped
from symexp.models.served.price_table import table_entry
from symexp.models.served.providers import is_at_least, is_self_hosted, litellm_name, provider_of, version_of
from symexp.models.spec import ModelSpec

_ROOM_TO_THINK = 16_384  # hosts of gpt-oss stop it after a few thousand tokens unless they are told otherwise
_CREDENTIALS = ("aws_", "vertex_", "azure_", "watsonx_", "oci_")
_CONTROLS = {"drop_params", "additional_drop_params", "cache_control_injection_points", "organization"}
_SIGN_THEIR_REQUESTS = ("bedrock", "sagemaker", "sagemaker_chat", "vertex_ai")
_OFF = ("none", "disable", "disabled", "default", "auto", False)


def needs_responses(spec: ModelSpec) -> bool:
    """Whether it is a model of OpenAI's that thinks under these settings, and so is called by the Responses API."""
    if provider_of(spec.model_id) not in ("openai", "azure") or is_self_hosted(spec):
        return False
    if (effort := spec.params.get("reasoning_effort")) is not None:
        return bool(effort != "none")
    name = spec.base_model or spec.model_id
    thinks_unasked = version_of(name, "gpt") == (5, 0) or is_at_least(spec, "gpt", 5, 5) or re.search(r"/o\d", name)
    return bool(thinks_unasked) and "chat" not in name


def thinking_budget(spec: ModelSpec) -> tuple[int, int | None] | None:
    """Returns the tokens of thinking that an older Claude is asked for, and the output limit that goes with them."""
    translated = _translated(spec, spec.sampling({})) if "claude" in f"{spec.model_id} {spec.base_model}" else {}
    budget = (translated.get("thinking") or {}).get("budget_tokens")
    return (budget, translated.get("max_tokens") or translated.get("maxTokens")) if budget else None


def call_arguments(endpoint: Endpoint, sampling: Mapping[str, Any], *, by_responses: bool) -> dict[str, Any]:
    spec = endpoint.spec
    provider = provider_of(spec.model_id)
    is_keyless = provider == "openai" if endpoint.variable else provider not in _SIGN_THEIR_REQUESTS
    address = {
        "model": _by_responses(spec) if by_responses else litellm_name(spec.model_id),
        "api_key": endpoint.key or (NO_KEY if is_keyless and spec.api_base else None),
        **spec.model_dump(include={"api_base", "api_version", "base_model", "timeout", "service_tier"}),
    }
    return {**sampling, "max_retries": 0, **{name: value for name, value in address.items() if value is not None}}


def accepted_sampling(spec: ModelSpec, defaults: Mapping[str, float]) -> dict[str, Any]:
    """Returns the user's settings, and those of a task's `defaults` that the model takes."""
    table_entry(litellm_name(spec.model_id))  # so that litellm knows a model that is newer than its table
    chosen = spec.sampling({})
    if refusal := _refusal(spec, chosen | spec.model_dump(include={"service_tier"}, exclude_none=True)):
        raise UsageError(
            f"{spec.title} does not take these settings: {refusal} "
            "Change model.temperature, model.max_tokens, model.service_tier or model.params."
        )
    kept: dict[str, Any] = {key: value for key, value in defaults.items() if not _refusal(spec, {key: value} | chosen)}
    if needs_responses(spec) or _samples_its_own_way(spec):
        kept = {}
    elif "claude" in f"{spec.model_id} {spec.base_model}":
        # litellm lets these through, but Claude takes neither while it thinks, and never both.
        is_thinking = (_translated(spec, chosen).get("thinking") or {}).get("type", "disabled") != "disabled"
        if is_thinking or chosen.keys() & {"temperature", "top_p"}:
            kept = {}
        elif "temperature" in spec.sampling(kept):
            kept.pop("top_p", None)
    if "gpt-oss" in spec.model_id and not is_self_hosted(spec) and "max_completion_tokens" not in chosen:
        kept["max_tokens"] = _ROOM_TO_THINK
    return spec.sampling(kept)


def check_reaches_the_wire(spec: ModelSpec) -> None:
    """litellm drops some settings without a word, and a sweep over one would pay for the same condition twice."""
    sampling = accepted_sampling(spec, {})
    with_tier = build_request(spec, sampling) if spec.service_tier else None
    if with_tier and with_tier == build_request(spec.model_copy(update={"service_tier": None}), sampling):
        raise UsageError(f"model.service_tier would not reach {spec.title}, which has no such tier. Remove it.")
    settings = [name for name in spec.sampling({}) if not _is_for_litellm(name)]
    wire = build_request(spec, sampling) if settings else None
    if wire is None:
        return
    for name in settings:
        for path, others in _changes(sampling, (name,), wire):
            if all(build_request(spec, other) == wire for other in others):
                key = f"model.params.{'.'.join(path)}" if name in spec.params else f"model.{name}"
                hint = " To set how long it thinks, use model.params.reasoning_effort=low." if "think" in key else ""
                raise UsageError(
                    f"{key} would not reach {spec.title}: the request is the same whatever its value. "
                    f"Check its spelling, or remove it.{hint}"
                )


def build_request(spec: ModelSpec, sampling: Mapping[str, Any]) -> str | None:
    """Returns the request that these settings give, or None if they give none. Nothing is sent."""
    arguments = deepcopy(call_arguments(Endpoint.of(spec), sampling, by_responses=needs_responses(spec)))
    with tapped(Tap()) as tap, suppress(Intercepted, Exception):
        load_litellm().completion(messages=[{"role": "user", "content": "Hello."}], **arguments)
    request = tap.exchange.request
    if request is None or b"Hello." not in request.content:  # a request for a token came first
        return None
    ours = {name.lower() for name in sampling.get("extra_headers") or ()}
    headers = {name: value for name, value in request.headers.items() if name in ours or name.endswith("-beta")}
    return json.dumps([request.url.host, request.url.port, request.url.path, headers, request.content.decode()])


def _by_responses(spec: ModelSpec) -> str:
    provider, _, model = litellm_name(spec.model_id).partition("/")
    return f"{provider}/responses/{model.removeprefix('responses/')}"


def _samples_its_own_way(spec: ModelSpec) -> bool:
    """Whether the model refuses or ignores a temperature. litellm knows that only of the models in its table."""
    is_kimi = provider_of(spec.model_id) == "moonshot" and "kimi-k" in spec.model_id
    return is_kimi or is_at_least(spec, "claude", 4, 7) or is_at_least(spec, "gemini", 4)


def _changes(sampling: dict[str, Any], path: tuple[str, ...], wire: str) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """For each value under `path`, settings that differ in it alone. One of them must give another request."""
    value: Any = reduce(getitem, path, sampling)
    if isinstance(value, dict) and path[0] not in ("response_format", "tool_choice"):  # those are translated whole
        for name in value:
            yield from _changes(sampling, (*path, name), wire)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield path, [_with(sampling, path, value * 8 + 1 if isinstance(value, int) else value / 2 + 0.01)]
    elif f'\\"{value}\\"'.lower() not in wire.lower():  # what litellm sends anyway rightly changes nothing
        # So may a value that switches something off, if switching it on would change the request.
        switched_on = () if value not in _OFF else (True,) if value is False else ("high", "enabled")
        yield path, [_with(sampling, path, other) for other in (None, *switched_on)]


def _with(settings: Mapping[str, Any], path: Sequence[str], value: object) -> dict[str, Any]:
    """None takes the setting out."""
    name, *deeper = path
    own = _with(settings[name], deeper, value) if deeper else value
    return {key: own if key == name else old for key, old in settings.items() if key != name or own is not None}


def _is_for_litellm(name: str) -> bool:
    return name in _CONTROLS or name.startswith(_CREDENTIALS) or name in load_litellm().types.utils.all_litellm_params


def _translated(spec: ModelSpec, sampling: Mapping[str, Any]) -> dict[str, Any]:
    provider, _, model = litellm_name(spec.model_id).partition("/")
    translate = load_litellm().get_optional_params
    return dict(translate(model, custom_llm_provider=provider, base_model=spec.base_model, **deepcopy(sampling)))


def _refusal(spec: ModelSpec, sampling: Mapping[str, Any]) -> str | None:
    try:
        _translated(spec, sampling)
    except Exception as error:  # a value of the wrong shape can raise anything
        message = str(getattr(error, "message", error)).removeprefix("litellm.UnsupportedParamsError: ")
        return message.partition("To drop")[0].strip(" .\n") + "."
    return None
