"""Reads the trajectories of SWE-agent, mini-swe-agent and OpenHands."""

import re
import shlex
from itertools import pairwise

from symexp.audit.formats.builder import TraceBuilder
from symexp.audit.formats.log import Log, recognised_by
from symexp.audit.json_values import Record, count, embedded, number, record, records, text, word
from symexp.audit.trace import CallStatus

# --- SWE-agent ---

_FAILURE = re.compile(
    r"\s*(Your proposed edit has introduced|No replacement was performed|Traceback|Error\b|The path .* does not exist"
    r"|(File|Directory) .* not found|.*: (command not found|No such file or directory))"
)
_VIEWERS = ("goto", "scroll_up", "scroll_down")


def _is_swe_agent(log: Log) -> bool:
    return any("trajectory" in one and ("history" in one or "environment" in one) for one in log.records)


@recognised_by(_is_swe_agent)
def swe_agent(log: Log) -> None:
    """Reads SWE-agent's trajectories, in which the editor's tools look like shell commands."""
    for run in log.records:
        _add_swe_agent_run(log, run)


def _add_swe_agent_run(log: Log, run: Record) -> None:
    model = record(embedded(run.get("replay_config")), "agent", "model")
    builder = log.start_trace(model=model.get("name"), one_request=True)
    builder.trace.budget = count(model.get("per_instance_call_limit"))
    builder.trace.out_of_budget = "exit_cost" in word(record(run, "info").get("exit_status"))
    tasks = (one for one in records(run.get("history")) if one.get("role") == "user" and not one.get("is_demo"))
    builder.user(next(tasks, {}).get("content"))
    for step in records(run.get("trajectory")):
        state, output = record(embedded(step.get("state"))), text(step.get("observation"))
        builder.folder = builder.folder or word(state.get("working_dir"))
        builder.respond(step.get("thought"))
        call = builder.call(None, *_as_call(text(step.get("action")).strip(), word(state.get("open_file"))))
        builder.result(None, output, bool(_FAILURE.match(output[:500])))
        call.seconds = number(step.get("execution_time"))
        builder.folder = word(state.get("working_dir"))


def _as_call(action: str, open_file: str) -> tuple[str, Record]:
    name, _, rest = action.partition("\n")[0].partition(" ")
    if name in ("edit", "insert", *_VIEWERS):
        return "view" if name in _VIEWERS else name, {"path": open_file.removeprefix("n/a"), "input": action}
    if name == "submit":
        return name, {}
    if name not in ("open", "create", "find_file", "search_dir", "search_file", "filemap", "str_replace_editor"):
        return "bash", {"command": action}
    try:
        words = shlex.split(action)[1:]
    except ValueError:
        words = rest.split()
    first, second, *_ = *words, "", ""
    if name == "str_replace_editor":
        options = {key[2:]: value for key, value in pairwise(words) if re.fullmatch(r"--\w+", key)}
        return name, {**options, "command": first, "path": second}
    if name in ("open", "create", "filemap"):
        return name, {"path": first}
    return name, {"pattern": first, "path": second or (open_file if name == "search_file" else ".")}


# --- mini-swe-agent ---

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[^\S\n]*\n(.*?)\n```", re.DOTALL)
_RETURN_CODE = re.compile(r"<returncode>(-?\d+)</returncode>")
_OUTPUT_TAGS = ("output", "output_head", "output_tail")


def _is_mini_swe_agent(log: Log) -> bool:
    return any(
        word(one.get("trajectory_format")).startswith("mini-swe-agent") or "mini_version" in record(one, "info")
        for one in log.records
    )


@recognised_by(_is_mini_swe_agent)
def mini_swe_agent(log: Log) -> None:
    """Reads mini-swe-agent's trajectories: one fenced command in each message, or tool calls."""
    for run in log.records:
        _add_mini_swe_agent_run(log, run)


def _add_mini_swe_agent_run(log: Log, run: Record) -> None:
    config = record(run, "info", "config")
    builder = log.start_trace(run.get("instance_id"), record(config, "model").get("model_name"), one_request=True)
    builder.folder = word(record(config, "environment").get("cwd"))
    builder.trace.budget = count(record(config, "agent").get("step_limit"))
    builder.trace.out_of_budget = record(run, "info").get("exit_status") == "LimitsExceeded"
    waiting: list[object] = []
    responses = 0
    for message in records(run.get("messages")):
        role, content, extra = message.get("role"), text(message.get("content")), record(message, "extra")
        if role == "assistant":
            responses += 1
            builder.respond(_FENCE.sub("", content), record(extra, "response", "usage"))
            fences = [] if "actions" in extra else _FENCE.findall(content)
            actions = [{"command": fences[0]}] if len(fences) == 1 else records(extra.get("actions"))
            waiting = [action.get("tool_call_id") for action in actions]
            for action in actions:
                builder.call(action.get("tool_call_id"), "bash", {"command": action.get("command")})
        elif role != "system" and waiting:
            code = _RETURN_CODE.search(content[:2000])
            failed = code[1] != "0" if code else "timed out" in content
            builder.result(waiting.pop(0), _untagged_output(content), failed, extra.get("timestamp"))
        elif role == "user" and not responses:
            builder.user(content)
    if responses and not builder.trace.calls:
        builder.trace.problem = "no message holds one command in a bash fence. Check the agent's action format."


def _untagged_output(content: str) -> str:
    """Returns the output without the tags and the fixed warning, which would count as text seen before."""
    tags = [tag for tag in _OUTPUT_TAGS if f"<{tag}>" in content]
    pieces = [content.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip("\n") for tag in tags]
    return "\n".join(pieces) if tags else content


# --- OpenHands ---

_NOT_CALLS = ("message", "system", "recall", "change_agent_state", "null")
_TOOLS = {"run": "execute_bash", "run_ipython": "execute_ipython_cell"}
_EDITOR_COMMAND = re.compile(r"'command': '(\w+)'")
_RESULTS = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")
_BOOKKEEPING = ("SystemPromptEvent", "ConversationStateUpdateEvent", "PauseEvent", "CondensationRequest")


def _is_openhands(log: Log) -> bool:
    return any(_is_event(event) for one in log.records for event in [one, *records(one.get("history"))[:20]])


@recognised_by(_is_openhands)
def openhands(log: Log) -> None:
    """Reads OpenHands' events: the older flat ones, and those of its SDK."""
    for run in [one for one in log.records if "history" in one] or [{"history": one} for one in log.bare_runs()]:
        settings = record(run, "metadata")
        model = record(settings, "llm_config").get("model")
        builder = log.start_trace(run.get("instance_id"), model, one_request="instance_id" in run)
        builder.trace.budget = count(settings.get("max_iterations"))
        builder.trace.out_of_budget = "maximum iteration" in text(run.get("error"))
        for event in records(run["history"]):
            (_add_sdk_event if "kind" in event else _add_flat_event)(builder, event)
        if not records(run["history"]):
            builder.trace.problem = "its history is empty. The run may have crashed before it was saved."


def _is_event(event: Record) -> bool:
    return "source" in event and ("action" in event or "observation" in event or event.get("kind") == "MessageEvent")


def _add_flat_event(builder: TraceBuilder, event: Record) -> None:
    action, arguments, time = word(event.get("action")), record(event, "args"), event.get("timestamp")
    if action == "message" and event.get("source") == "user":
        builder.user(arguments.get("content"), time)
    elif action == "message":
        builder.say(arguments.get("content"))
    elif action == "condensation":
        builder.compact()
    elif action and action not in _NOT_CALLS and event.get("source") == "agent":
        response = record(event, "tool_call_metadata", "model_response")
        builder.trace.model = builder.trace.model or word(response.get("model"))
        builder.respond(usage=response.get("usage"), response_id=response.get("id"))
        if action == "call_tool_mcp":
            builder.call(event.get("id"), arguments.get("name"), arguments.get("arguments"))
        else:
            given = {key: value for key, value in arguments.items() if key != "thought" and value is not None}
            if editor := _EDITOR_COMMAND.search(word(given.get("translated_ipython_code"))):  # early versions
                given = {"command": editor[1], **given}
            builder.call(event.get("id"), _TOOLS.get(action, action), given)
    elif (kind := word(event.get("observation"))) and kind not in (*_NOT_CALLS, "agent_state_changed"):
        shell = record(event, "extras", "metadata") or record(event, "extras")
        failed = number(shell["exit_code"]) not in (0, -1) if "exit_code" in shell else kind == "error" or None
        outcome = CallStatus.REJECTED if kind == "user_rejected" else failed
        builder.result(event.get("cause"), event.get("content"), outcome, time)
        builder.note(folder=shell.get("working_dir"))
    elif not kind and not (action in _NOT_CALLS or (action and event.get("source") in ("user", "environment"))):
        builder.skip(action)


def _add_sdk_event(builder: TraceBuilder, event: Record) -> None:
    kind, time = word(event["kind"]), event.get("timestamp")
    if kind == "MessageEvent" and event.get("source") == "user":
        builder.user(record(event, "llm_message").get("content"), time)
    elif kind == "MessageEvent":
        builder.say(record(event, "llm_message").get("content"))
    elif kind == "ActionEvent":
        builder.respond(response_id=event.get("llm_response_id"))
        builder.call(event.get("tool_call_id") or event.get("id"), event.get("tool_name"), event.get("action"))
    elif kind in _RESULTS:
        seen = record(event, "observation")
        failed = not seen or bool(seen.get("is_error")) or number(seen.get("exit_code")) not in (None, 0, -1)
        content = seen.get("content", seen.get("output", event.get("error")))
        outcome = CallStatus.REJECTED if kind == "UserRejectObservation" else failed
        builder.result(event.get("tool_call_id") or event.get("action_id"), content, outcome, time)
        builder.note(folder=record(seen, "metadata").get("working_dir"))
    elif kind == "Condensation":
        builder.compact()
    else:
        builder.skip(kind, _BOOKKEEPING)
