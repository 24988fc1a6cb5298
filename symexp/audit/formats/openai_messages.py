"""Reads OpenAI's chat messages and Responses items, and ShareGPT's chats, which are like them."""

import re

from symexp.audit.formats.builder import TraceBuilder
from symexp.audit.formats.log import Log, recognised_by
from symexp.audit.json_values import Record, embedded, items, record, records, succeeded, text, word
from symexp.audit.trace import Call, CallStatus

# --- Chat Completions ---

_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters")


def _is_openai_chat(log: Log) -> bool:
    return any("role" in message and ("content" in message or "tool_calls" in message) for message in log.messages)


@recognised_by(_is_openai_chat)
def openai_chat(log: Log) -> None:
    """Reads OpenAI chat messages, which several other formats wrap."""
    for builder, message in log.each_message():
        add_chat_message(builder, message)


def add_chat_message(builder: TraceBuilder, message: Record) -> None:
    role, content = word(message.get("role")).strip().lower(), message.get("content")
    if role == "user":
        builder.user(content)
    elif role == "assistant":
        builder.respond(content, message.get("usage"))
        for call in records(embedded(message.get("tool_calls"))):
            function = record(call, "function") or record(call, "custom") or call
            arguments = next((function[key] for key in _ARGUMENT_KEYS if key in function), None)
            builder.call(call.get("id"), function.get("name"), arguments)
        if function := record(message, "function_call"):
            builder.call(None, function.get("name"), function.get("arguments"))
    elif role in ("tool", "function"):
        key = message.get("tool_call_id") or next(iter(items(message.get("tool_call_ids"))), None)
        builder.result(key or builder.next_awaited(message.get("name")), content)
    else:
        builder.skip(role, ("system", "developer"))


# --- The Responses API ---

_CALL_ITEMS = ("function_call", "custom_tool_call")


@recognised_by(lambda log: _is_bare(log) or any(map(_is_exchange, log.records)))
def openai_responses(log: Log) -> None:
    """Reads items of the OpenAI Responses API."""
    exchanges = list(filter(_is_exchange, log.records))
    if _is_bare(log):
        exchanges = [{"output": run} for run in log.bare_runs()]
    open_ends: dict[str, TraceBuilder] = {}
    for exchange in exchanges:
        response = record(exchange, "response") or exchange
        request = record(exchange, "responses_create_params") or record(exchange, "request") or exchange
        previous = word(request.get("previous_response_id") or response.get("previous_response_id"))
        if (builder := open_ends.pop(previous, None) if previous else None) is None:
            about = {**record(request, "metadata"), "model": response.get("model"), **exchange}
            builder = log.start_trace(about.get("id", about.get("instance_id")), about["model"])
            builder.trace.success = succeeded(about.get("reward"))
            builder.user(record(request, "metadata").get("problem_statement"))
        open_ends[word(response.get("id"))] = builder
        if isinstance(request.get("input"), str):
            builder.user(request["input"])
        for item in records(request.get("input")) + records(response.get("output")):
            add_response_item(builder, item)


def add_response_item(builder: TraceBuilder, item: Record) -> Call | None:
    """Adds an item to the trace, and returns the call that it makes, if any."""
    kind = word(item.get("type", "message"))
    if kind == "message":
        if item.get("role") == "user":
            builder.user(item.get("content"))
            builder.respond()
        elif item.get("role") == "assistant":
            builder.say(item.get("content"))
    elif kind in _CALL_ITEMS:
        return builder.call(item.get("call_id"), item.get("name"), item.get("arguments", item.get("input")))
    elif kind.endswith("_call"):  # a tool of the provider's
        arguments = item.get("action") or item.get("operation") or item.get("arguments")
        call = builder.call(item.get("call_id"), item.get("name") or kind.removesuffix("_call"), arguments)
        if item.get("output"):
            builder.result(item.get("call_id"), item["output"])
        elif item.get("status") == "failed":
            call.status = CallStatus.ERROR
        return call
    elif kind.endswith("_output"):
        builder.result(item.get("call_id"), item.get("output", item.get("tools")))
        builder.respond()
    elif kind == "compaction":
        builder.compact()
    else:
        builder.skip(kind, ("reasoning", "ghost_snapshot"))
    return None


def _is_bare(log: Log) -> bool:
    return any(one.get("type") in _CALL_ITEMS for one in log.records)


def _is_exchange(one: Record) -> bool:
    listed = records((record(one, "response") or one).get("output")) + records(one.get("input"))
    return any(item.get("type") in (*_CALL_ITEMS, "message") for item in listed)


# --- ShareGPT ---

_ACTION = re.compile(r"^Action: *([\w.-]+)\s*\nAction Input:", re.MULTILINE)
_FUNCTION = re.compile(r"<function=([\w.-]+)>\s*(?=<parameter=|</function>)")
_PARAMETER = re.compile(r"<parameter=([\w.-]+)>")
_RESULT_HEADING = re.compile(r"\s*(OBSERVATION|Observation|EXECUTION RESULT of \[[\w.-]*\]):\s?")
_CALL_ROLES = ("function_call", "function-call", "tool_call")
_RESULT_ROLES = ("observation", "function", "tool", "function-response", "tool_response")


def _is_sharegpt(log: Log) -> bool:
    messages = log.messages
    if {"from", "value"} <= log.marks or any(message.get("role") in _CALL_ROLES for message in messages):
        return True
    if any(message.get("tool_calls") or message.get("function_call") for message in messages):
        return False
    said = (text(message.get("content")) for message in messages if message.get("role") == "assistant")
    return any("</tool_call>" in one or _FUNCTION.search(one) for one in said)


@recognised_by(_is_sharegpt)
def sharegpt(log: Log) -> None:
    """Reads turns in which calls have a role of their own, or are written into the agent's text."""
    for wrapper, messages in log.conversations:
        builder, before = log.start_conversation(wrapper, messages), ""
        for message in messages:
            role = word(message.get("from", message.get("role"))).lower()
            if not (role in _CALL_ROLES and before in _CALL_ROLES):
                builder.respond()
            _add_turn(builder, role, text(message.get("value", message.get("content"))))
            before = role


def _add_turn(builder: TraceBuilder, role: str, value: str) -> None:
    if builder.awaits("") and role not in ("gpt", "assistant") and (heading := _RESULT_HEADING.match(value)):
        builder.result(None, value[heading.end() :])
    elif role in _RESULT_ROLES or (role in ("human", "user") and value.lstrip().startswith("<tool_response>")):
        for output in _tagged(value, "tool_response") or [value]:
            wrapped = record(embedded(output))
            builder.result(None, wrapped["content"] if {"name", "content"} <= wrapped.keys() else output)
    elif role in ("human", "user"):
        builder.user(value)
    elif role in _CALL_ROLES:
        _add_written_calls(builder, _tagged(value, "tool_call") or [value.rpartition("</think>")[2]])
    elif role not in ("gpt", "assistant"):
        builder.skip(role, ("system", "developer"))
    elif _FUNCTION.search(value):
        before, *pieces = _FUNCTION.split(value)
        builder.say(before.partition("<tool_call>")[0])
        for name, body in zip(pieces[::2], pieces[1::2], strict=True):
            builder.call(None, name, _parameters(body))
    elif written := _tagged(value, "tool_call"):
        builder.say(value.partition("<tool_call>")[0])
        _add_written_calls(builder, written)
    elif action := _ACTION.search(value):
        builder.say(value[: action.start()])
        builder.call(None, action[1], value[action.end() :].strip())
    else:
        builder.say(value)


def _add_written_calls(builder: TraceBuilder, written: list[str]) -> None:
    for source in written:
        parsed = embedded(source)
        calls: list[Record] = records(parsed) or records([parsed])
        for call in (record(call, "function") or call for call in calls):
            builder.call(None, call.get("name"), call.get("arguments", call.get("parameters")))
        if not calls:
            builder.skip("(a call that is not JSON)")
            builder.has_hidden_actions = True


def _parameters(body: str) -> Record:
    _, *pieces = _PARAMETER.split(body)
    values = (piece.partition("</parameter>")[0].removeprefix("\n").removesuffix("\n") for piece in pieces[1::2])
    return dict(zip(pieces[::2], values, strict=True))


def _tagged(source: str, tag: str) -> list[str]:
    return [piece.partition(f"</{tag}>")[0].strip() for piece in source.split(f"<{tag}>")[1:]]
