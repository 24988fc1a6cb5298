"""Reads Codex's logs: the events of `codex exec --json`, and rollout files."""

import re
from collections.abc import Iterator

from symexp.audit.formats.builder import TraceBuilder, status_of
from symexp.audit.formats.log import Log, recognised_by
from symexp.audit.formats.openai_messages import add_response_item
from symexp.audit.json_values import Record, embedded, number, record, records, text, word
from symexp.audit.trace import Call, CallStatus

# --- codex exec ---

_ITEM_EVENTS = ("item.started", "item.updated", "item.completed")
_NOT_CALLS = ("reasoning", "todo_list", "plan", "error")


def _exec_events(log: Log) -> Iterator[Record]:
    return (event for one in log.records for event in records(one.get("events")) or [one])


@recognised_by(lambda log: any(event.get("type") in _ITEM_EVENTS and "item" in event for event in _exec_events(log)))
def codex_exec(log: Log) -> None:
    """Reads the events of `codex exec --json`. They hold neither the user's prompt nor the text of a patch."""
    thread = ""
    running: set[str] = set()
    for event in _exec_events(log):
        kind = word(event.get("type"))
        thread = word(event.get("thread_id")) if kind == "thread.started" else thread
        builder = log.trace_of(thread, thread)
        if kind == "turn.started":
            running.clear()
            builder.begin_request()
        elif kind in _ITEM_EVENTS:
            _add_exec_item(builder, record(event, "item"), kind == "item.completed", running)
        elif not kind.startswith(("thread.", "turn.", "item.", "error")):
            builder.skip(kind)


def _add_exec_item(builder: TraceBuilder, item: Record, is_complete: bool, running: set[str]) -> None:
    kind, key = word(item.get("type") or item.get("item_type")), word(item.get("id"))
    if kind in ("agent_message", "assistant_message"):
        builder.say(item.get("text") if is_complete else None)
    elif (call := _as_call(kind, item)) is None:
        if is_complete and kind not in _NOT_CALLS:
            builder.skip(kind)
            builder.has_hidden_actions = True
    else:
        if key not in running:
            if not running:
                builder.respond()
            running.add(key)
            builder.call(key, *call)
        if is_complete:
            running.remove(key)
            result = record(item, "result")
            output = item.get("aggregated_output") or result.get("content") or result.get("structured_content")
            failed = item.get("status") == "failed" or bool(number(item.get("exit_code")))
            outcome = CallStatus.REJECTED if item.get("status") == "declined" else failed
            if kind == "web_search":  # what it found is not logged
                outcome = CallStatus.NO_RESULT
            builder.result(key, output or record(item, "error").get("message"), outcome)


def _as_call(kind: str, item: Record) -> tuple[object, object] | None:
    if kind == "command_execution":
        return "shell", {"command": item.get("command")}
    if kind == "file_change":
        changes = records(item.get("changes"))
        files = [f"*** {word(one.get('kind')).capitalize()} File: {word(one.get('path'))}" for one in changes]
        return "apply_patch", {"input": "\n".join(["*** Begin Patch", *files, "*** End Patch"])}
    if kind == "mcp_tool_call":
        return f"mcp__{word(item.get('server'))}__{word(item.get('tool'))}", item.get("arguments")
    if kind == "collab_tool_call":
        return item.get("tool"), {"prompt": item.get("prompt")}
    return ("web_search", {"query": item.get("query")}) if kind == "web_search" else None


# --- Rollout files ---

_NOT_A_REQUEST = re.compile(r"\s*(<\w+>|# AGENTS\.md)")
_BOOKKEEPING = (
    *("session_meta", "event_msg", "world_state", "token_usage_record", "retained_context", "security_risk_score"),
    *("realtime_item", "inter_agent_communication", "inter_agent_communication_metadata"),
)
_HOUSEKEEPING = re.compile("send_message|followup_task|interrupt_agent|(create|update|get)_goal")
# Events that repeat a call. Where the calls themselves are missing, these show that there were some.
_ECHOES = ("exec_command_end", "patch_apply_end", "mcp_tool_call_end", "CommandExecution", "FileChange", "McpToolCall")


def _is_codex_rollout(log: Log) -> bool:
    return any(one.get("type") in ("session_meta", "response_item") and "payload" in one for one in log.records)


@recognised_by(_is_codex_rollout)
def codex_rollout(log: Log) -> None:
    """Reads Codex's rollout files."""
    meta = next((record(one, "payload") for one in log.records if one.get("type") == "session_meta"), {})
    builder = log.start_trace(meta.get("id"), acts_in_text=False, housekeeping=_HOUSEKEEPING)
    builder.note(folder=meta.get("cwd"))
    if "subagent" in record(meta, "source"):
        builder.trace.subagent = word(meta.get("agent_nickname")) or word(meta["source"]["subagent"]) or "subagent"
    own_start = _own_start(log, meta)
    tools = _RolloutCalls(builder)
    last: Call | None = None
    for position, line in enumerate(log.records):
        kind, payload, time = word(line.get("type")), record(line, "payload"), line.get("timestamp")
        builder.inherited = position < own_start
        builder.stamp = f"{time} {builder.trace.id} {payload['name']}" if time and "name" in payload else ""
        if kind == "response_item" and word(payload.get("type")).endswith("call_output"):
            tools.add_result(payload, time)
        elif kind == "response_item" and payload.get("role") == "user":
            _add_user_message(builder, text(payload.get("content")), time)
        elif kind == "response_item" and payload.get("type") == "agent_message":
            _add_agents_message(builder, payload, time)
        elif kind == "response_item" and _is_script(payload):
            last = tools.add_script(payload)
        elif kind == "response_item":
            last = add_response_item(builder, payload) or last
            if last and word(payload.get("namespace")).startswith("mcp"):  # a server's tool of the same name
                last.is_housekeeping = False
        elif kind == "turn_context":
            builder.note(model=payload.get("model"), folder=payload.get("cwd"))
        elif kind == "compacted":
            builder.compact()
        elif payload.get("type") == "turn_aborted":
            builder.interrupt()
        elif payload.get("type") == "token_count" and last and record(payload, "info"):
            builder.spend(record(payload, "info", "last_token_usage"), last.batch)
            last = None
        elif (record(payload, "item") or payload).get("type") in _ECHOES:
            builder.has_hidden_actions |= not builder.inherited
        else:
            builder.skip(kind, _BOOKKEEPING)


def _add_user_message(builder: TraceBuilder, said: str, time: object) -> None:
    if said.startswith("<turn_aborted>"):
        builder.interrupt()
    elif _NOT_A_REQUEST.match(said):
        builder.hear(said)
    else:
        builder.user(said, time)
    builder.respond()


def _add_agents_message(builder: TraceBuilder, message: Record, time: object) -> None:
    """Agents are named like folders. To a sub-agent, the one above it is the user."""
    said = text([block for block in records(message.get("content")) if "text" in block])
    if word(message.get("recipient")).startswith(f"{word(message.get('author'))}/"):
        _add_user_message(builder, said, time)
    else:
        builder.hear(said)


def _own_start(log: Log, meta: Record) -> int:
    """A fork begins with its parent's history. Ids are ordered by time, so its own turns come after its own id."""
    if first := number(meta.get("subagent_history_start_ordinal")):
        own = (at for at, line in enumerate(log.records) if (number(line.get("ordinal")) or at) >= first)
        return next(own, len(log.records))
    if not meta.get("forked_from_id"):
        return 0
    turns = [word(record(line, "payload").get("turn_id")) for line in log.records]
    own = (at for at, turn in enumerate(turns) if turn and turn >= word(meta.get("id")))
    return next(own, len(turns) if any(turns) else 0)


# --- The calls in a rollout file, and their results ---

_HEADER = re.compile(
    r"(?:(?:Command|Chunk ID|Wall time|Exit code|Process |Original token|Total output).*\n)+Output:\n?"
)
_EXIT_CODE = re.compile(r"(?:exited with code|Exit code:) (-?\d+)")
_RUNNING = re.compile(r"Process running with session ID (\d+)")
_FAILURE = re.compile(r"apply_patch verification failed|\w+ failed[: ]|failed to ")
_SCRIPT_HEADER = re.compile(
    r"Script (?:(completed)|failed|terminated|running with cell ID (?P<cell>\S+))\n?(?:Wall time.*\n)?(?:Output:\n?)?"
)
_SCRIPT_REJECTED = re.compile(r"Script error:\s.{0,200}?(Rejected\(|rejected by (the )?user)", re.DOTALL)


def _is_script(item: Record) -> bool:
    return item.get("type") == "custom_tool_call" and item.get("name") == "exec"


class _RolloutCalls:
    """Matches results to calls, through scripts that wrap calls, headers on outputs, and polling."""

    def __init__(self, builder: TraceBuilder) -> None:
        self._builder = builder
        self._scripts: dict[str, list[Call]] = {}
        self._cells: dict[str, tuple[list[Call], list[str]]] = {}
        """The scripts that are still running, with what they have printed."""
        self._processes: dict[str, Call] = {}

    def add_script(self, item: Record) -> Call:
        """Each call that it makes is a step."""
        from symexp.audit.formats.javascript import script_calls  # most logs have no script

        source, call_id = word(item.get("input")), word(item.get("call_id"))
        found = script_calls(source)
        if found is None:
            found = [("script", {"source_text": source})]
        calls = [self._builder.call(call_id, *one) for one in found or [("think", {"script": source})]]
        self._scripts[call_id] = calls
        return calls[-1]

    def add_result(self, item: Record, time: object) -> None:
        call_id, output = word(item.get("call_id")), item.get("output")
        script = self._scripts.pop(call_id, [])
        answered = [self._builder.result(call_id, "", time=time) for _ in range(len(script) or 1)]
        self._builder.respond()
        blocks = [text([block]) for block in records(output)] or [text(output)]
        if script:
            self._settle_script(script, [], blocks)
        elif call := answered[0]:
            cell = self._cells.pop(word(call.arguments.get("cell_id")), None) if call.tool == "wait" else None
            if cell:
                self._settle_script(*cell, blocks)
            else:
                self._settle(call, text(output))

    def _settle_script(self, calls: list[Call], earlier: list[str], blocks: list[str]) -> None:
        header = _SCRIPT_HEADER.match(blocks[0])
        rest = blocks[0][header.end() :] if header else blocks[0]
        printed = [*earlier, *filter(None, [rest]), *blocks[1:]]
        last, whole = calls[-1], "\n".join(printed)
        for call in calls:
            call.output, call.status = "", CallStatus.NO_RESULT
        if header and header["cell"]:
            self._cells[header["cell"]] = calls, printed
            last.output = whole
        elif not (header and header[1]):  # the log does not say where it stopped, so earlier calls may have run
            last.output = whole
            last.status = CallStatus.REJECTED if _SCRIPT_REJECTED.search(whole) else status_of(whole, True)
        elif len(printed) == len(calls) or not printed:
            for call, output in zip(calls, printed or [""] * len(calls), strict=True):
                self._settle(call, output)
        else:  # the log does not say which call printed what
            self._settle(last, whole)

    def _settle(self, call: Call, output: str) -> None:
        failed: bool | None = True if _FAILURE.match(output) else None
        process = ""
        if header := _HEADER.match(output):
            code, running = _EXIT_CODE.search(header[0]), _RUNNING.search(header[0])
            output = output[header.end() :]
            failed = bool(code and code[1] != "0")
            process = running[1] if running else ""
        elif "output" in (wrapped := record(embedded(output))):
            state = record(wrapped, "metadata") or wrapped
            if "exit_code" in state or "session_id" in state:
                output, failed = text(wrapped["output"]), bool(number(state.get("exit_code")))
                process = word(state.get("session_id"))
        call.output, call.status = output, status_of(output, failed)
        if call.tool == "write_stdin" and (origin := self._processes.get(word(call.arguments.get("session_id")))):
            if not call.arguments.get("chars"):  # a poll brings the rest of an earlier call's result
                origin.output, call.output = origin.output + call.output, ""
                origin.status = CallStatus.ERROR if failed else origin.status
        elif process:
            self._processes[process] = call
