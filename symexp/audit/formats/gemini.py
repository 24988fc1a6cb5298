"""Reads the formats made of Gemini messages: Gemini CLI's, Qwen Code's and the API's own."""

import re
from itertools import groupby

from symexp.audit.formats.anthropic_messages import QWEN_MARK, claude_code, sidechain
from symexp.audit.formats.builder import Outcome, TraceBuilder
from symexp.audit.formats.frameworks import Dialect, keyed_parts
from symexp.audit.formats.log import Log, recognised_by
from symexp.audit.json_values import Record, items, record, records, text, timestamp, word
from symexp.audit.trace import CallStatus, Speaker

# --- Gemini CLI's sessions ---

_WORKSPACE = re.compile(r"\*\*Workspace Directories:\*\*\s+- (.+)")
_SAME_BATCH_SECONDS = 0.25


@recognised_by(lambda log: log.any_has("sessionId", "projectHash"))
def gemini_cli(log: Log) -> None:
    """Reads Gemini CLI's sessions: one document, or lines that each add a message or change an earlier one."""
    sessions: dict[str, tuple[Record, dict[object, Record]]] = {}
    messages: dict[object, Record] = {}
    for line in log.records:
        if "projectHash" in line:
            messages = sessions.setdefault(word(line.get("sessionId")), (line, {}))[1]
        # What a rewind or a summary removes did happen, so nothing is removed here.
        for message in [line] if "type" in line else records((record(line, "$set") or line).get("messages")):
            _merge_message(messages, message)
    for about, messages in sessions.values():
        session, agent = about.get("sessionId"), "subagent" if about.get("kind") == "subagent" else ""
        builder = log.start_trace(
            session, subagent=agent, acts_in_text=False, shows_answers=not agent, housekeeping=_HOUSEKEEPING
        )
        seen: set[str] = set()
        for message in messages.values():
            _add_message(builder, message, seen)


def _merge_message(messages: dict[object, Record], message: Record) -> None:
    """Later versions add calls. They also shorten old results, of which the first is what the agent saw."""
    key = word(message.get("id")) or len(messages)
    earlier = messages.get(key, {})
    answered = {word(one.get("id")): one for one in records(earlier.get("toolCalls")) if one.get("result")}
    calls = records(message.get("toolCalls")) or records(earlier.get("toolCalls"))
    messages[key] = {**earlier, **message, "toolCalls": [answered.get(word(one.get("id")), one) for one in calls]}


def _add_message(builder: TraceBuilder, message: Record, seen: set[str]) -> None:
    kind, content = word(message.get("type")), message.get("content")
    parts = [{"text": one} if isinstance(one, str) else record(one) for one in items(content) or [content]]
    said = "\n".join(word(part["text"]) for part in parts if "text" in part and not part.get("thought"))
    if kind == "gemini":
        builder.note(model=message.get("model"))
        builder.respond(said, message.get("tokens"))
        sent = [record(part, "functionCall") for part in parts if "functionCall" in part]
        _add_calls(builder, records(message["toolCalls"]) or sent, seen)
    elif kind == "user" and (responses := _responses(parts)):
        for response in (one for one in responses if builder.awaits(word(one.get("id")))):
            builder.result(response.get("id"), *_function_result(response), message.get("timestamp"))
    elif kind == "user" and "<state_snapshot>" in said:  # the agent's own summary
        builder.compact()
    elif kind == "user" and said.startswith(("<session_context>", "System: ")):
        if workspace := _WORKSPACE.search(said):
            builder.folder = workspace[1]
        builder.hear(said)
    elif kind == "user":
        builder.user(said, message.get("timestamp"))
    elif kind == "info" and said.startswith("Request cancelled"):
        builder.interrupt()
    else:
        builder.skip(kind, ("info", "error", "warning"))


def _add_calls(builder: TraceBuilder, calls: list[Record], seen: set[str]) -> None:
    """Responses without words are joined to the message before them. Only the calls' times part them."""
    before = None
    for one in calls:
        key, time = word(one.get("id")), one.get("timestamp")
        if key and key in seen and not time:  # an echo from the model's history
            continue
        seen.add(key)
        if (now := timestamp(time)) and before and now - before > _SAME_BATCH_SECONDS:
            builder.respond()
        before, builder.stamp = now, word(time)
        call = builder.call(key, one.get("name"), one.get("args"))
        responses = _responses(records(one.get("result")))  # which may hold those of the whole batch
        own = next((response for response in responses if response.get("id") == key), responses[0] if responses else {})
        output, outcome = _function_result(own) if own else (one.get("result"), None)
        if own or output or one.get("status") in ("success", "error", "cancelled"):
            builder.result(key, output, one.get("status") == "error" or outcome, time)
        if one.get("status") == "cancelled" and not outcome:
            call.status = CallStatus.REJECTED


def _responses(parts: list[Record]) -> list[Record]:
    return [record(part, "functionResponse") for part in parts if "functionResponse" in part]


# --- Gemini CLI's stream ---


# These show a summary, such as "Found 3 matches", which must not be taken for all that the agent learned.
_SUMMARISED = (
    *("read_file", "read_many_files", "list_directory", "glob", "grep_search", "search_file_content"),
    *("web_fetch", "google_web_search"),
)


@recognised_by(lambda log: log.any_has("tool_id", "tool_name", "parameters", "type"))
def gemini_stream(log: Log) -> None:
    """Reads `--output-format stream-json`, in which a result is what the user saw, not what the model saw."""
    session = ""
    for (kind, role), events in groupby(log.records, lambda event: (word(event.get("type")), event.get("role"))):
        run = list(events)
        session = word(run[-1].get("session_id")) if kind == "init" else session
        builder = log.trace_of(session, session, run[-1].get("model"), housekeeping=_HOUSEKEEPING)
        if kind == "message":  # the agent's comes in pieces
            said = "".join(word(event.get("content")) for event in run)
            (builder.user if role == "user" else builder.say)(said)
        elif kind == "tool_use":
            builder.respond()
            for event in run:
                builder.call(event.get("tool_id"), event.get("tool_name"), event.get("parameters"))
        elif kind == "tool_result":
            for event in run:
                call = builder.result(event.get("tool_id"), *_stream_outcome(event), event.get("timestamp"))
                if call and call.status is CallStatus.OK and call.tool in _SUMMARISED:
                    call.status = CallStatus.NO_RESULT
        elif kind not in ("init", "error", "result"):
            log.unknown_kinds[kind] += len(run)


def _stream_outcome(event: Record) -> tuple[object, Outcome]:
    error = record(event, "error")
    if error.get("type") in ("tool_not_registered", "policy_violation"):  # how a run without a user refuses a tool
        return error.get("message"), CallStatus.REJECTED
    return error.get("message") or event.get("output"), event.get("status") == "error" or None


# --- Qwen Code ---


def _is_qwen_code(log: Log) -> bool:
    is_session = any("parentUuid" in one and "parts" in record(one, "message") for one in log.records)
    return is_session or log.any_has(QWEN_MARK, "session_id")


@recognised_by(_is_qwen_code)
def qwen_code(log: Log) -> None:
    """Reads sessions, with lines like Claude Code's round messages like Gemini's, or a stream like Claude Code's."""
    if not log.any_has(QWEN_MARK, "session_id"):
        _read_qwen_session(log)
        return
    claude_code.read(log)
    for builder in log.builders.values():
        for call in builder.trace.calls:
            call.is_housekeeping = bool(_HOUSEKEEPING.fullmatch(call.tool))
            if call.tool == "run_shell_command" and call.status in (CallStatus.OK, CallStatus.ERROR):
                call.output, failed = _shell_result(call.output)
                call.status = CallStatus.ERROR if failed else call.status


def _read_qwen_session(log: Log) -> None:
    for line in log.records:
        kind, subtype, time = word(line.get("type")), word(line.get("subtype")), line.get("timestamp")
        if kind not in ("user", "assistant", "tool_result") and subtype != "chat_compression":
            if kind != "system":
                log.unknown_kinds[kind] += 1
            continue
        agent = sidechain(line)
        builder = log.trace_of(
            agent, line.get("sessionId"), subagent=agent, shows_answers=not agent, housekeeping=_HOUSEKEEPING
        )
        builder.folder = word(line.get("cwd"))
        builder.note(model=line.get("model"))
        builder.stamp = f"{word(time)} {word(line.get('uuid'))}" if time else ""
        if subtype == "chat_compression":
            builder.compact()
            continue
        message = {**record(line, "message"), "role": "model" if kind == "assistant" else "user"}
        said = gemini.add_message(builder, {**message, "usage": line.get("usageMetadata")}, time)
        if subtype in ("", "agent_launch_prompt"):
            builder.user(said, time)
        else:
            builder.hear(said, Speaker.USER if subtype == "mid_turn_user_message" else Speaker.HARNESS)


# --- The Gemini API, and the tools that Gemini CLI and Qwen Code share ---

_SHELL_START = re.compile(r"(?:Command: .*?\nDirectory: [^\n]*\n)?(?:Output|Stdout): (?:\(empty\))?", re.DOTALL)
_SHELL_FOOTER = (
    "Error: (none)",
    "Stderr: (empty)",
    "Exit Code: ",
    "Signal: ",
    "Background PIDs: ",
    "Process Group PGID: ",
)
_HOUSEKEEPING = re.compile(r"tracker_\w+|invoke_agent|codebase_investigator|activate_skill|update_topic|save_memory")
_FAILED = re.compile(r"Exit Code: -?[1-9]")


def _function_result(part: Record) -> tuple[object, Outcome]:
    response = record(part, "response")
    if error := text(response.get("error") or None):
        if error.startswith("[Operation Cancelled]"):
            return error, CallStatus.REJECTED
        return (_shell_result(error)[0] if part.get("name") == "run_shell_command" else error), True
    if not response.keys() <= {"output", "result", "error"}:
        return response, None
    output = text(response.get("output", response.get("result")))
    if output.startswith("<untrusted_context>"):
        output = output.removeprefix("<untrusted_context>").rstrip().removesuffix("</untrusted_context>").strip("\n")
    return _shell_result(output) if part.get("name") == "run_shell_command" else (output, None)


def _shell_result(output: str) -> tuple[str, Outcome]:
    """Returns a command's output and outcome without the frame, whose process ids would make it look new."""
    start = _SHELL_START.match(output)
    if not start:
        return output, output.startswith("Command was ") or None  # cancelled, or timed out
    lines, failed = output[start.end() :].split("\n"), False
    while lines and lines[-1].startswith(_SHELL_FOOTER):
        failed |= bool(_FAILED.match(lines.pop()))
    return "\n".join(lines), failed


gemini = Dialect(
    signs=("functionCall", "functionResponse", "function_response", "function_call+parts"),
    parts=keyed_parts,
    calls=("functionCall", "function_call"),
    results=("functionResponse", "function_response"),
    id="id",
    tool="name",
    outcome=_function_result,
)
