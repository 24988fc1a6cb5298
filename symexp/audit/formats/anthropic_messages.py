"""Reads the formats made of Anthropic messages: the API's own, Claude Code's and Cursor's."""

import re

from symexp.audit.formats.builder import Outcome, TraceBuilder
from symexp.audit.formats.log import Log, content_blocks, recognised_by
from symexp.audit.json_values import Record, number, record, records, text, word
from symexp.audit.trace import CallStatus, Speaker

# --- Anthropic messages ---


def _is_anthropic_messages(log: Log) -> bool:
    blocks = (block for message in log.messages for block in records(message.get("content")))
    return any(word(block.get("type")).endswith(("tool_use", "tool_result")) for block in blocks)


@recognised_by(_is_anthropic_messages)
def anthropic_messages(log: Log) -> None:
    """Reads Anthropic messages, whose tool results sit inside the user's turns."""
    for builder, message in log.each_message():
        if message.get("role") not in ("user", "assistant", "system"):
            builder.skip(message.get("role"))
        said = _add_message(builder, message)
        if any(block.get("type") == "tool_result" for block in records(message.get("content"))):
            builder.hear(said, Speaker.USER)
        else:
            builder.user(said)


def _add_message(builder: TraceBuilder, message: Record, time: object = None) -> str:
    """Adds a message to the trace, and returns what the user said in it."""
    from_agent = message.get("role") == "assistant"
    if from_agent:
        builder.respond(usage=message.get("usage"), response_id=message.get("id"))
    said = []
    for block in content_blocks(message):
        kind = word(block.get("type"))
        if kind.endswith("tool_use"):
            builder.call(block.get("id"), block.get("name"), block.get("input"))
        elif kind.endswith("tool_result"):
            flag = block.get("is_error")
            builder.result(block.get("tool_use_id"), block.get("content"), None if flag is None else bool(flag), time)
        elif kind == "text" and from_agent:
            builder.say(block.get("text"))
        elif kind == "text" and message.get("role") == "user":
            said.append(word(block.get("text")))
    return "\n".join(said)


# --- Claude Code ---

_CLAUDE_BOOKKEEPING = {
    *("progress", "file-history-snapshot", "attachment", "permission-mode", "mode", "last-prompt", "ai-title"),
    *("system", "summary", "queue-operation", "custom-title", "pr-link"),
    *("result", "stream_event", "rate_limit_event", "tool_progress", "tool_use_summary"),
}
_NOT_A_REQUEST = re.compile(r"\s*<(local-command|system-reminder|task-notification|bash-)")
_INTERRUPTION = re.compile(r"\s*\[Request interrupted[^\]]*\]\s*")
QWEN_MARK = "qwen_code_version"  # it copies both formats, but for this and for its messages' parts


def _is_claude_code(log: Log) -> bool:
    is_session = log.any_has("parentUuid", "sessionId") or log.any_has("parent_tool_use_id", "session_id")
    return is_session and not any("parts" in record(one, "message") or QWEN_MARK in one for one in log.records)


@recognised_by(_is_claude_code)
def claude_code(log: Log) -> None:
    """Reads session files, and `--output-format stream-json`. Each sub-agent is a trace of its own."""
    seen: set[str] = set()
    started_by: dict[str, str] = {}
    folder = ""
    for outer in log.records:
        line, agent = outer, sidechain(outer) or word(outer.get("parent_tool_use_id"))
        folder = word(outer.get("cwd")) or folder
        if record(outer, "data").get("type") == "agent_progress":
            line, agent = record(outer, "data", "message"), word(outer["data"].get("agentId")) or "nested"
        started_by.setdefault(agent, word(outer.get("parentToolUseID") or outer.get("parent_tool_use_id")))
        kind, uuid = word(line.get("type")), word(line.get("uuid"))
        is_boundary = word(line.get("subtype")).endswith("compact_boundary")
        is_queued = record(line, "attachment").get("type") == "queued_command"
        if kind not in ("user", "assistant") and not is_boundary and not is_queued:
            if kind not in _CLAUDE_BOOKKEEPING:
                log.unknown_kinds[kind] += 1
            continue
        if uuid and uuid in seen:  # a resumed session repeats lines
            continue
        seen.add(uuid)
        # A resumed session changes its id in the middle of a file, so only sub-agents are told apart.
        session, time = outer.get("sessionId") or outer.get("session_id"), word(line.get("timestamp"))
        builder = log.trace_of(agent, session, subagent=agent, acts_in_text=False, shows_answers=not agent)
        builder.folder, builder.stamp = folder, f"{time} {uuid}" if time else ""
        if is_boundary:
            builder.compact()
        elif is_queued:  # typed while the agent worked, so it steers the request that is under way
            said = text(line["attachment"].get("prompt"))
            builder.hear(said, Speaker.HARNESS if _NOT_A_REQUEST.match(said) else Speaker.USER)
        else:
            _add_claude_line(builder, line)
    results = {call.id: call for builder in log.builders.values() for call in builder.trace.calls if call.id}
    for builder in log.builders.values():
        agent = builder.trace.subagent
        # A sub-agent's closing words may be logged only as the result of the call that started it.
        start = results.get(started_by[agent]) if agent and builder.trace.unanswered else None
        if start and start.status is CallStatus.OK and not start.runs_in_background:
            builder.say(start.output.partition("\nagentId: ")[0])
        for call in builder.trace.calls:
            if call.output.rstrip().endswith("</system-reminder>"):
                call.output = call.output.rpartition("<system-reminder>")[0]


def sidechain(line: Record) -> str:
    """Returns the sub-agent that a line of a session belongs to, or "" for the main agent."""
    return (word(line.get("agentId")) or "sidechain") if line.get("isSidechain") else ""


def _add_claude_line(builder: TraceBuilder, line: Record) -> None:
    message = record(line, "message")
    if (model := word(message.get("model"))) and not model.startswith("<"):
        builder.trace.model = model
    said = _add_message(builder, {"role": line["type"], **message}, line.get("timestamp"))
    if line.get("isCompactSummary"):  # the agent's own prose
        return
    if found := _INTERRUPTION.match(said):
        builder.interrupt()
        said = said[found.end() :]
    if line.get("isMeta") or _NOT_A_REQUEST.match(said):
        builder.hear(said)
    else:
        builder.user(said, line.get("timestamp"))


# --- Cursor ---

_CURSOR_HOUSEKEEPING = re.compile(r"(?i)CreatePlan|SwitchMode|UpdateTodos|Await(Shell)?")
_CURSOR_BOOKKEEPING = ("thinking", "result", "connection", "retry", "interaction_query", "turn_ended")


def _is_cursor(log: Log) -> bool:
    return any(
        ("role" in one and "content" in record(one, "message")) or ("tool_call" in one and "subtype" in one)
        for one in log.records
    )


@recognised_by(_is_cursor)
def cursor(log: Log) -> None:
    """Reads Cursor's transcripts, which mostly hold no results, and the events of its `--output-format stream-json`."""
    builder = log.start_trace(housekeeping=_CURSOR_HOUSEKEEPING)
    for line in log.records:
        kind, message = word(line.get("role") or line.get("type")), record(line, "message")
        if kind in ("user", "assistant"):
            builder.note(model=message.get("model"))
            before, _, query = _add_message(builder, {**message, "role": kind}).rpartition("<user_query>")
            builder.hear(before.strip())
            builder.user(query.partition("</user_query>")[0])
        elif kind == "tool_call":
            _add_cursor_call(builder, line)
        elif kind == "system":
            builder.trace.id = word(line.get("session_id"))
            builder.note(model=line.get("model"), folder=line.get("cwd"))
        elif kind == "turn_ended" and line.get("status") == "aborted":
            builder.interrupt()
        else:
            builder.skip(kind, _CURSOR_BOOKKEEPING)
    for call in builder.trace.calls:
        if call.tool in ("CallMcpTool", "CallDynamicTool", "mcp") and (tool := word(call.arguments.get("toolName"))):
            call.tool, call.arguments = tool, record(call.arguments, "arguments") or record(call.arguments, "args")


def _add_cursor_call(builder: TraceBuilder, event: Record) -> None:
    """The call is under a key that names its tool, such as `shellToolCall`."""
    wrapped, key = record(event, "tool_call"), word(event.get("call_id")).partition("\n")[0]
    name = next((name for name, value in wrapped.items() if isinstance(value, dict)), "")
    use = record(wrapped, name)
    if not builder.awaits(key):
        builder.respond(response_id=event.get("model_call_id"))
        builder.call(key, use.get("name") or name.removesuffix("ToolCall"), use.get("args", use.get("arguments")))
    if event.get("subtype") == "completed":
        builder.result(key, *_cursor_outcome(record(use, "result")))


def _cursor_outcome(result: Record) -> tuple[object, Outcome]:
    kind = next((name for name, value in result.items() if isinstance(value, dict)), "")
    body = record(result, kind)
    if kind in ("rejected", "permissionDenied"):
        return body, CallStatus.REJECTED
    failed = bool(number(body.get("exitCode"))) or kind not in ("success", "")
    if "stdout" in body or "stderr" in body:
        return "\n".join(text(body[key]) for key in ("stdout", "stderr") if body.get(key)), failed
    return body.get("content", body or None), failed
