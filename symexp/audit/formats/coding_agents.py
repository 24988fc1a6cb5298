"""Reads the sessions of GitHub Copilot CLI, OpenCode and Cline."""

import re
import shlex

from symexp.audit.formats.builder import Outcome, TraceBuilder
from symexp.audit.formats.log import Log, content_blocks, recognised_by
from symexp.audit.json_values import Record, embedded, items, number, record, records, text, word
from symexp.audit.trace import Call, CallStatus, Speaker

# --- GitHub Copilot CLI ---

_AGENT_EVENTS = ("user.message", "assistant.message", "tool.execution_start", "tool.execution_complete")
# Its `sql` works on a scratch database of the session.
_COPILOT_HOUSEKEEPING = re.compile(
    "report_intent|task_complete|store_memory|update_todo|sql|(read|stop|list)_(bash|powershell|agent)"
)
_EXIT_NOTE = re.compile(r"<[^<>\n]{0,40}with exit code (-?\d+)>\s*")


@recognised_by(lambda log: any(one.get("type") in _AGENT_EVENTS and "data" in one for one in log.records))
def copilot_cli(log: Log) -> None:
    """Reads the events of GitHub Copilot CLI. Each sub-agent is a trace of its own."""
    main = log.trace_of("", housekeeping=_COPILOT_HOUSEKEEPING)
    has_messages = any(event.get("type") == "user.message" for event in log.records)
    for event in log.records:
        kind, data, time = word(event.get("type")), record(event, "data"), event.get("timestamp")
        if kind in _AGENT_EVENTS:
            agent = word(data.get("parentToolCallId") or event.get("agentId"))
            builder = log.trace_of(
                agent, main.trace.id, subagent=agent, shows_answers=not agent, housekeeping=_COPILOT_HOUSEKEEPING
            )
            builder.folder, builder.stamp = main.folder, word(time)
            builder.note(model=data.get("model"))
            _add_copilot_event(builder, kind, data, time)
        elif kind.startswith("session."):
            main.trace.id = main.trace.id or word(data.get("sessionId"))
            main.note(model=data.get("selectedModel") or data.get("newModel"))
            main.note(folder=(record(data, "context") or data).get("cwd"))
            if kind == "session.compaction_complete" and data.get("success") is not False:
                log.builders.get(word(event.get("agentId")), main).compact()
        elif kind == "abort":
            main.interrupt()
        elif kind == "hook.start" and data.get("hookType") == "userPromptSubmitted" and not has_messages:
            main.user(record(data, "input").get("prompt"), time)
        elif "." not in kind and kind != "result":  # it has some hundred kinds of bookkeeping, all with a dot
            main.skip(kind)


def _add_copilot_event(builder: TraceBuilder, kind: str, data: Record, time: object) -> None:
    key = word(data.get("toolCallId"))
    if kind == "user.message":
        if data.get("source") in (None, "user") and not data.get("isAutopilotContinuation"):
            builder.user(data.get("content"), time)
        else:
            builder.hear(text(data.get("content")))
    elif kind == "assistant.message":
        builder.respond(data.get("content"))
        for one in records(data.get("toolRequests")):
            builder.call(one.get("toolCallId"), one.get("name"), one.get("arguments"))
    elif kind == "tool.execution_start" and not builder.awaits(key):
        builder.respond()
        builder.call(key, data.get("toolName"), data.get("arguments"))
    elif kind == "tool.execution_complete" and not data.get("isUserRequested"):
        error = record(data, "error")
        output = text(record(data, "result").get("content") or error.get("message"))
        # A command that exits with an error is still a success of the tool.
        failed = data.get("success") is False or bool(number(record(data, "shellExecution").get("exitCode")))
        body, _, last = output.rstrip().rpartition("\n")
        if note := _EXIT_NOTE.fullmatch(last):
            output, failed = body, failed or note[1] != "0"
        is_refused = error.get("code") in ("denied", "rejected")
        builder.result(key, output, CallStatus.REJECTED if is_refused else failed, time)


# --- OpenCode ---

_OPENCODE_HOUSEKEEPING = re.compile("question|invalid|plan_(enter|exit)")
_OPENCODE_BOOKKEEPING = ("reasoning", "file", "snapshot", "patch", "agent", "retry", "subtask")


def _is_opencode(log: Log) -> bool:
    first = (message for one in log.records for message in [one, *records(one.get("messages"))[:1]])
    return any("sessionID" in (record(one, "info") if "parts" in one else record(one, "part")) for one in first)


@recognised_by(_is_opencode)
def opencode(log: Log) -> None:
    """Reads OpenCode's exported sessions, and the events of `opencode run --format json`."""

    def builder_of(session: object) -> TraceBuilder:
        return log.trace_of(word(session), session, housekeeping=_OPENCODE_HOUSEKEEPING)

    for one in log.records:
        if part := record(one, "part"):
            _add_opencode_part(builder_of(part.get("sessionID")), part)
        for message in [one] if "parts" in one else records(one.get("messages")):
            builder = builder_of(record(message, "info").get("sessionID"))
            builder.folder = builder.folder or word(record(one, "info").get("directory"))
            if "messages" in one and record(one, "info").get("parentID"):
                builder.trace.subagent = "subagent"
            _add_opencode_message(builder, record(message, "info"), records(message.get("parts")))


def _add_opencode_message(builder: TraceBuilder, about: Record, parts: list[Record]) -> None:
    if about.get("role") == "user":
        texts = [part for part in parts if part.get("type") == "text" and not part.get("ignored")]
        builder.user([part for part in texts if not part.get("synthetic")] or None)
        builder.hear(text([part for part in texts if part.get("synthetic")] or None))
    elif about.get("role") != "assistant":
        builder.skip(about.get("role"))
    elif about.get("summary") is True:
        builder.compact()
    else:
        builder.note(model=about.get("modelID"), folder=record(about, "path").get("cwd"))
        builder.respond()
        for part in parts:
            _add_opencode_part(builder, part)
        if record(about, "error").get("name") == "MessageAbortedError":
            builder.interrupt()


def _add_opencode_part(builder: TraceBuilder, part: Record) -> None:
    kind, state = word(part.get("type")), record(part, "state")
    if kind == "text":
        builder.say(part.get("text"))
    elif kind == "tool":
        start, end = (number(record(state, "time").get(key)) for key in ("start", "end"))
        builder.stamp = str(start or "")
        call = builder.call(part.get("callID"), part.get("tool"), state.get("input"))
        if state.get("status") in ("completed", "error"):
            failed = state["status"] == "error" or bool(number(record(state, "metadata").get("exit")))
            builder.result(part.get("callID"), state.get("output", state.get("error")), failed)
        call.seconds = max(0, end - start) / 1000 if start and end else None
    elif kind == "step-start":
        builder.respond()
    elif kind == "step-finish":
        tokens = record(part, "tokens")
        amounts = [*map(tokens.get, ("input", "output", "reasoning")), *record(tokens, "cache").values()]
        builder.spend({"total": tokens.get("total") or sum(number(amount) or 0 for amount in amounts)})
    else:
        builder.skip(kind, _OPENCODE_BOOKKEEPING)


# --- Cline ---

_CLINE_SIGN = re.compile(r"<environment_details>|<user_input mode=|\[\w+(?: .*)?\] Result:", re.DOTALL)
_RESULT = re.compile(r"\[(\w+)(?: .*?)?\] Result:\s?", re.DOTALL)
_SKIPPED = re.compile(r"(?:Skipping tool|Tool) \[(\w+)")
_FAILURE = re.compile(r"The tool execution failed|Command failed with exit code|Error\b")
_USERS_WORDS = re.compile(r"<(task|feedback|answer|user_message|user_input)(?: [^<>]*)?>")
_FOLDER = re.compile(r"# Current (?:Working|Workspace) Directory \((.+)\) Files")
_OPENING_TAG = re.compile(r"<(\w+)>")
_CLINE_TOOLS = frozenset(
    """execute_command read_file write_to_file replace_in_file search_files list_files list_code_definition_names
    browser_action use_mcp_tool access_mcp_resource ask_followup_question attempt_completion plan_mode_respond new_task
    web_fetch web_search apply_patch apply_diff insert_content search_and_replace""".split()  # noqa: SIM905
)
_CLINE_HOUSEKEEPING = re.compile(
    "new_task|switch_mode|update_todo_list|focus_chain|condense|summarize_task|act_mode_respond|skills|submit_and_exit"
)
# The tools by which it speaks to the user, and the argument that holds the words.
_SPEECH = {
    "attempt_completion": "result",
    "plan_mode_respond": "response",
    "ask_followup_question": "question",
    "submit_and_exit": "summary",
}


def _is_cline(log: Log) -> bool:
    is_signed = any(
        _CLINE_SIGN.match(word(block.get("text")))
        for _, messages in log.conversations
        for message in messages[:8]
        if message.get("role") == "user"
        for block in records(message.get("content"))
    )
    return is_signed and "tool_calls" not in log.marks  # as a proxy logs it, in OpenAI's shape


@recognised_by(_is_cline)
def cline(log: Log) -> None:
    """Reads conversations whose calls are blocks or XML in the agent's text, and whose results may be plain text."""
    for wrapper, messages in log.conversations:
        about = {"id": wrapper.get("sessionId"), **wrapper}
        builder = log.start_conversation(about, messages, housekeeping=_CLINE_HOUSEKEEPING)
        builder.trace.subagent = "subagent" if wrapper.get("agent") in ("subagent", "teammate") else ""
        answered = (_RESULT.match(word(block.get("text"))) for message in messages for block in content_blocks(message))
        tools = _CLINE_TOOLS | {found[1] for found in answered if found}
        waiting: list[Call] = []
        for message in messages:
            builder.note(model=record(message, "modelInfo").get("id"))
            if message.get("role") == "assistant":
                waiting = _add_response(builder, content_blocks(message), tools)
            elif message.get("role") == "user":
                _add_reply(builder, content_blocks(message), waiting)
            elif message.get("role") != "system":
                builder.skip(message.get("role"))
        for call in builder.trace.calls:
            _unwrap(call)


def _unwrap(call: Call) -> None:
    """Puts the tool, the files and the commands where other agents have them."""
    given = call.arguments
    if call.tool == "use_mcp_tool" and (tool := word(given.get("tool_name"))):
        call.tool, call.arguments = tool, record(embedded(given.get("arguments")))
    elif call.tool == "read_files" and records(given.get("files")):
        given["paths"] = [one.get("path") for one in records(given["files"])]
    elif call.tool == "run_commands" and records(given.get("commands")):
        given["commands"] = [_command_text(one) if isinstance(one, dict) else one for one in given["commands"]]


def _command_text(command: Record) -> str:
    return " ".join([word(command.get("command")), *(shlex.quote(word(one)) for one in items(command.get("args")))])


def _add_response(builder: TraceBuilder, blocks: list[Record], tools: frozenset[str]) -> list[Call]:
    builder.respond()
    calls = []
    is_native = any(block.get("type") == "tool_use" for block in blocks)
    for block in blocks:
        if block.get("type") == "tool_use":
            calls.append(builder.call(block.get("id"), block.get("name"), block.get("input")))
        elif block.get("type") == "text":
            prose, written = _elements(word(block.get("text")), frozenset() if is_native else tools)
            builder.say(prose)
            calls += [builder.call(tool, tool, dict(_elements(body)[1])) for tool, body in written]
    for call in (call for call in calls if call.tool in _SPEECH):
        builder.say(call.arguments.get(_SPEECH[call.tool]))
    return calls


def _elements(source: str, names: frozenset[str] | None = None) -> tuple[str, list[tuple[str, str]]]:
    """Returns the text round the outermost elements, and their names and contents. Unlike XML, nothing is escaped."""
    prose, found, at = [], [], 0
    unclosed: set[str] = set()
    for tag in _OPENING_TAG.finditer(source):
        name = tag[1]
        if tag.start() < at or name in unclosed or not (names is None or name in names or name == "thinking"):
            continue
        # A file's content may hold the closing tag itself.
        end = (source.rfind if name == "content" else source.find)(f"</{name}>", tag.end())
        if end < 0:
            unclosed.add(name)
            continue
        prose.append(source[at : tag.start()])
        if name != "thinking":
            found.append((name, source[tag.end() : end].strip()))
        at = end + len(f"</{name}>")
    return "".join([*prose, source[at:]]), found


def _add_reply(builder: TraceBuilder, blocks: list[Record], waiting: list[Call]) -> None:
    results: list[tuple[object, str, Outcome]] = []
    others: list[str] = []
    for block in blocks:
        said = word(block.get("text"))
        named = _RESULT.match(said) or _SKIPPED.match(said)
        call = next((call for call in waiting if named and call.tool == named[1]), None)
        if block.get("type") == "tool_result":
            results.append((block.get("tool_use_id"), *_native_result(block)))
            waiting[:] = [call for call in waiting if call.id != block.get("tool_use_id")]
        elif named and call:
            waiting[:] = [one for one in waiting if one is not call]
            if named.re is _SKIPPED:
                results.append((call.id, said, CallStatus.REJECTED))
            else:
                results.append((call.id, said[named.end() :], None))
        elif results and not results[-1][1] and not said.startswith("<environment_details>"):
            results[-1] = results[-1][0], said, results[-1][2]  # the heading was a block of its own
        else:
            others.append(said)
    for key, output, outcome in results:
        if output.startswith("The user denied this operation"):
            outcome = CallStatus.REJECTED
        call = builder.result(key, output, outcome or bool(_FAILURE.match(output)))
        if call and (call.tool in _SPEECH or call.status is CallStatus.REJECTED):
            _add_words(builder, _users_words(output), is_request=call.tool == "attempt_completion")
    for said in others:
        _add_text(builder, said, is_request=not results)


def _native_result(block: Record) -> tuple[str, Outcome]:
    operations = [one for one in records(block.get("content")) if "success" in one]
    if operations:  # a call may hold several commands or files
        output = "\n".join(text(one[key]) for one in operations for key in ("result", "error") if one.get(key))
        return output, not all(one["success"] for one in operations)
    output = text(block.get("content"))
    heading = _RESULT.match(output)
    return output[heading.end() :] if heading else output, bool(block.get("is_error"))


def _add_text(builder: TraceBuilder, said: str, *, is_request: bool) -> None:
    if folder := _FOLDER.search(said):
        builder.folder = folder[1]
    if said.startswith("[TASK RESUMPTION]"):
        builder.interrupt()
    if said.startswith("<environment_details>"):
        builder.hear(said)
    elif words := _users_words(said):
        _add_words(builder, words, is_request=is_request)
        builder.hear(said.partition(words)[2].partition(">")[2].strip())  # files that the user mentioned
    elif is_request and not said.startswith(("[ERROR]", "[TASK RESUMPTION]", "[NOTE]", "\n# ", "# TODO")):
        builder.user(said)
    else:
        builder.hear(said)


def _add_words(builder: TraceBuilder, words: str, *, is_request: bool) -> None:
    if is_request:
        builder.user(words)
    else:
        builder.hear(words, Speaker.USER)


def _users_words(said: str) -> str:
    tag = _USERS_WORDS.search(said)
    return said[tag.end() :].partition(f"</{tag[1]}>")[0].strip() if tag else ""
