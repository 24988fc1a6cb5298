"""Reads OpenTelemetry spans from OTLP, Jaeger, Tempo or a flat dump, with a trace for each trace id."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from symexp.audit.formats.builder import TraceBuilder
from symexp.audit.formats.log import Log, recognised_by
from symexp.audit.json_values import Record, embedded, record, records, text, timestamp, word

_CONTAINERS = ("resourceSpans", "batches", "data", "scopeSpans", "instrumentationLibrarySpans", "spans")
_NAME = ("gen_ai.tool.name", "tool.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args", "input.value")
_RESULT = ("gen_ai.tool.call.result", "gen_ai.output", "gcp.vertex.agent.tool_response", "output.value")
_MODEL = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name")
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_FLAT_ROLE = re.compile(r"(gen_ai\.prompt\.\d+|llm\.input_messages\.\d+\.message)\.role")
_CALL_IN_MESSAGES = re.compile(r'"(tool_call|tool_use|function_call)s?"')


class _Span(NamedTuple):
    start: float
    end: float
    attributes: Record
    failed: bool
    parent: str

    def first(self, keys: tuple[str, ...]) -> Any:
        return next((self.attributes[key] for key in keys if key in self.attributes), None)

    def repeats(self, outer: "_Span") -> bool:
        """A framework, an MCP client and the server may each open a span for the same call."""
        ids = self.first(_CALL_ID), outer.first(_CALL_ID)
        if all(ids):
            return bool(ids[0] == ids[1])
        names = word(self.first(_NAME)), word(outer.first(_NAME))  # a client may put the server's name in front
        inputs = [embedded(span.first(_ARGUMENTS)) for span in (self, outer)]
        is_same_tool = names[0] == names[1] or names[1].endswith(tuple(mark + names[0] for mark in "_.:/-"))
        return is_same_tool and (inputs[0] == inputs[1] or None in inputs)

    @property
    def is_tool(self) -> bool:
        kinds = self.attributes.get("gen_ai.operation.name"), self.attributes.get("openinference.span.kind")
        return kinds[0] == "execute_tool" or kinds[1] == "TOOL"


@recognised_by(lambda log: any(_spans(log.records)))
def otel(log: Log) -> None:
    traces: dict[str, dict[str, _Span]] = {}
    for raw in _spans(log.records):
        traces.setdefault(_id(raw, "trace"), {})[_id(raw, "span")] = _as_span(raw)
    for trace_id, spans in traces.items():
        builder = log.start_trace(trace_id, one_request=True, shows_answers=False)
        _add_spans(builder, sorted(_without_repeats(spans), key=lambda span: span.start))


def _without_repeats(spans: dict[str, _Span]) -> list[_Span]:
    """The outermost span of a call stands for it, with what only the inner ones logged."""
    kept = dict(spans)
    for key, span in spans.items():
        outermost, above, passed = key, span.parent, {key}
        while span.is_tool and above in spans and above not in passed:
            if spans[above].is_tool and not span.repeats(spans[above]):
                break
            outermost = above if spans[above].is_tool else outermost
            passed.add(above)
            above = spans[above].parent
        if outermost != key and outermost in kept:
            outer, inner = kept[outermost], kept.pop(key)
            kept[outermost] = outer._replace(attributes=inner.attributes | outer.attributes)
    return list(kept.values())


def _add_spans(builder: TraceBuilder, spans: list[_Span]) -> None:
    has_responses = any(span.first(_MODEL) and not span.is_tool for span in spans)
    heard: set[str] = set()
    busy_until = 0.0
    for span in spans:
        if span.is_tool:
            if not has_responses and span.start >= busy_until:
                builder.respond()
            busy_until = span.end
            call = builder.call(len(builder.trace.calls), span.first(_NAME), span.first(_ARGUMENTS))
            result = span.first(_RESULT)
            if wrapped := record(embedded(result)):
                result = wrapped["content"] if records(wrapped.get("content")) else result
            if result is not None or span.failed:
                builder.result(call.id, result, span.failed or bool(wrapped.get("isError")) or None)
            call.seconds = max(0, span.end - span.start)
        elif model := word(span.first(_MODEL)):
            builder.trace.model = builder.trace.model or model
            usage = {"input_tokens": span.first(_INPUT_TOKENS), "output_tokens": span.first(_OUTPUT_TOKENS)}
            builder.respond(usage=usage)
            for said in (said for said in _user_texts(span.attributes) if said not in heard):
                heard.add(said)
                builder.user(said)
    if not builder.trace.calls and (not has_responses or any(map(_mentions_calls, spans))):
        builder.trace.problem = "it has no tool spans. Turn on the tracing of tools in the agent's instrumentation."


def _mentions_calls(span: _Span) -> bool:
    messages = text(span.attributes.get("gen_ai.output.messages"))
    return any(".tool_calls." in key for key in span.attributes) or bool(_CALL_IN_MESSAGES.search(messages))


def _user_texts(attributes: Record) -> Iterator[str]:
    for message in records(embedded(attributes.get("gen_ai.input.messages"))):
        if message.get("role") == "user":
            parts = [part for part in records(message.get("parts")) if part.get("type") == "text"]
            yield from (text(one.get("content")) for one in [message, *parts])
    for key, role in attributes.items():
        if role == "user" and (found := _FLAT_ROLE.fullmatch(key)):
            yield text(attributes.get(f"{found[1]}.content"))


def _spans(containers: list[Record]) -> Iterator[Record]:
    for one in containers:
        if _id(one, "span") and _id(one, "trace"):
            yield one
        else:
            for key in _CONTAINERS:
                yield from _spans(records(one.get(key)))


def _id(span: Record, of: str) -> str:
    own = word(span.get(f"{of}_id") or span.get(f"{of}Id") or span.get(f"{of}ID"))
    return own or word(record(span, "context").get(f"{of}_id"))


def _as_span(raw: Record) -> _Span:
    listed = records(raw.get("attributes") or raw.get("tags"))
    attributes = record(raw, "attributes") or {word(one.get("key")): _value(one.get("value")) for one in listed}
    if "startTime" in raw and "duration" in raw:  # Jaeger counts microseconds
        start = _seconds(raw["startTime"], 1e6)
        end = start + _seconds(raw["duration"], 1e6)
    else:
        start, end = (_seconds(raw.get(f"{at}TimeUnixNano", raw.get(f"{at}_time")), 1e9) for at in ("start", "end"))
    status = record(raw, "status")
    code = word(status.get("code", status.get("status_code", attributes.get("otel.status_code")))).upper()
    failed = code == "2" or code.endswith("ERROR") or attributes.get("error") is True
    references = (one.get("spanID") for one in records(raw.get("references")))
    parent = raw.get("parentSpanId") or raw.get("parent_span_id") or raw.get("parent_id") or next(references, "")
    return _Span(start, end, attributes, failed, word(parent))


def _value(value: object) -> object:
    """OTLP wraps each value in its type, and writes whole numbers as text."""
    if not isinstance(value, dict):
        return value
    return _whole(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)


def _whole(value: object) -> object:
    return int(value) if isinstance(value, str) and re.fullmatch(r"[0-9]{1,25}", value) else value


def _seconds(value: object, per_second: float) -> float:
    value = _whole(value)
    return (timestamp(value) or 0) / (1 if isinstance(value, str) else per_second)
