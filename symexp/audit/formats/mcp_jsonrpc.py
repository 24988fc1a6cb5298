"""Reads MCP traffic: JSON-RPC messages in any wrapping, the gate's own log among them."""

import re
from collections.abc import Iterator

from symexp.audit.formats.builder import status_of
from symexp.audit.formats.log import Log, recognised_by
from symexp.audit.json_values import Record, embedded, nested_records, record, records, text, word
from symexp.audit.trace import CallStatus

GATE_LOG_KEY, GATE_LOG_VERSION = "symexp_gate_log", 1
_SERVER_REQUESTS = ("sampling/createMessage", "elicitation/create", "roots/list", "ping")
_TOLD_FAILURE = re.compile(r"(Database|SQL|SQLite|Query) error: ", re.IGNORECASE)


@recognised_by(lambda log: log.any_has(GATE_LOG_KEY) or ('"jsonrpc"' in log.text and "tools/call" in log.text))
def mcp_jsonrpc(log: Log) -> None:
    if any(one.get(GATE_LOG_KEY, GATE_LOG_VERSION) != GATE_LOG_VERSION for one in log.records):
        raise log.place.error("a newer symexp gate wrote it. Upgrade symexp.")
    builder = log.start_trace(one_request=True, shows_answers=False)
    hints: dict[str, bool | None] = {}
    asked_back: set[str] = set()  # the server numbers its own requests, so they may share an id with a call
    for wrapper, message in _messages(log):
        method, time = message.get("method"), wrapper.get("time", wrapper.get("timestamp"))
        key = repr(message.get("id"))  # 1 and "1" are different ids
        if method == "initialize" and builder.trace.calls:
            builder = log.start_trace(one_request=True, shows_answers=False)
        elif method == "tools/call":
            name = word(record(message, "params").get("name"))
            call = builder.call(key, name, record(message, "params").get("arguments"))
            call.read_only, call.by_gate = hints.get(name), wrapper.get("probe") is True
            builder.trace.through_gate = GATE_LOG_KEY in wrapper
        elif method in _SERVER_REQUESTS and "id" in message:
            asked_back.add(key)
        elif method is None and key in asked_back:
            asked_back.remove(key)
        elif method is None and "tools" in record(message, "result"):
            hints |= {word(tool.get("name")): read_only_hint(tool) for tool in records(message["result"]["tools"])}
        elif method is None and task_id(message):
            continue  # the call has not finished
        elif method is None and builder.awaits(key) and "role" not in record(message, "result"):
            builder.result(key, *outcome(message), time)
            builder.respond()
    if not builder.trace.calls and not log.any_has(GATE_LOG_KEY):  # an idle session is no run
        log.builders.popitem()
    if not log.builders:
        raise log.place.error(
            "no tools/call request in it is whole JSON on one line. Log the messages without cutting them."
        )


def read_only_hint(tool: Record) -> bool | None:
    hint = record(tool, "annotations").get("readOnlyHint")
    return hint if isinstance(hint, bool) else None


def outcome(response: Record) -> tuple[str, CallStatus]:
    """Returns the text and status of a response to tools/call. Many servers tell of failure only in the text."""
    if response.get("error") is not None:
        return text(record(response, "error").get("message")), CallStatus.ERROR
    result = record(response, "result")
    if result.get("resultType") == "input_required":  # it has not run, and the client will send it again
        return "", CallStatus.REJECTED
    said, data = text(result.get("content") or None), result.get("structuredContent")
    status = status_of(said or text(data), bool(result.get("isError") or _TOLD_FAILURE.match(said)) or None)
    if not data or status is not CallStatus.OK or _repeats(data, said, result.get("content")):
        return said or text(data), status
    return text({"message": said, "result": data} if said else data), status


def task_id(response: Record) -> str:
    """Returns the id of the handle that a server may give in place of a result, or "" if there is none."""
    result = record(response, "result")
    return word((result if result.get("resultType") == "task" else record(result, "task")).get("taskId"))


def _repeats(data: object, said: str, blocks: object) -> bool:
    """Most servers give the same twice, at times under one key such as `result`."""
    forms = (said, embedded(said), blocks)
    return data in forms or (len(record(data)) == 1 and next(iter(record(data).values())) in forms)


def _messages(log: Log) -> Iterator[tuple[Record, Record]]:
    values: list[object] = [*log.records]
    if (log.broken_lines or not values) and not log.any_has(GATE_LOG_KEY):  # banners and prefixes are no damage
        lines = {at: line for at, line in enumerate(log.text.rstrip().split("\n"), 1) if '"jsonrpc"' in line}
        values = [embedded(line[line.find("{") : line.rfind("}") + 1]) for line in lines.values()]
        log.broken_lines = [at for at, value in zip(lines, values, strict=True) if isinstance(value, str)]
        if log.text.rstrip().count("\n") + 1 in log.broken_lines[-1:]:
            log.cut_off = bool(log.broken_lines.pop())
    for value in values:
        inside: set[int] = set()
        for one in nested_records(value):
            if "jsonrpc" in one and id(one) not in inside:
                inside |= set(map(id, nested_records(one)))  # a result may quote other traffic
                yield record(value), one
