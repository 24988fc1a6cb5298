"""Reads the results of evaluation harnesses: Inspect, ATIF, tau-bench, tau2-bench, InterCode and ToolBench."""

from itertools import zip_longest

from symexp.audit.formats.builder import TraceBuilder
from symexp.audit.formats.log import Log, recognised_by
from symexp.audit.formats.openai_messages import add_chat_message
from symexp.audit.json_values import Record, count, embedded, items, record, records, succeeded, text, word
from symexp.audit.trace import CallStatus

# --- Inspect ---

_GRADES = {"C": True, "I": False, "P": False, "N": False}


@recognised_by(lambda log: log.any_has("eval", "samples"))
def inspect(log: Log) -> None:
    """Reads Inspect's logs, as JSON or as .eval archives. Each sample and epoch is a trace."""
    for run in log.records:
        for sample in records(run.get("samples")):
            epoch = word(sample.get("epoch"))
            trace_id = word(sample.get("id")) + (f"/{epoch}" if epoch not in ("", "1") else "")
            _add_sample(log.start_trace(trace_id, record(run, "eval").get("model"), one_request=True), sample)


def _sample_messages(sample: Record) -> list[Record]:
    """An agent that keeps a conversation of its own leaves its calls only among the events."""
    messages = records(sample.get("messages"))
    if any(message.get("tool_calls") for message in messages):
        return messages
    used: list[Record] = []
    for event in (event for event in records(sample.get("events")) if event.get("event") == "tool"):
        result = {"tool_call_id": event.get("id"), "content": event.get("result"), "error": event.get("error")}
        used += [{"role": "assistant", "tool_calls": [event]}, {"role": "tool", **result}]
    first = next((at for at, one in enumerate(messages) if one.get("role") == "assistant"), len(messages))
    return [*messages[:first], *used, *messages[first:]]


def _add_sample(builder: TraceBuilder, sample: Record) -> None:
    builder.source = [event.get("output") for event in records(sample.get("events"))]
    builder.trace.out_of_budget = record(sample, "limit").get("type") in ("message", "token", "turn", "cost")
    grade = record(next(iter(record(sample, "scores").values()), None)).get("value")
    builder.trace.success = _GRADES.get(word(grade), succeeded(grade))

    def whole(content: object) -> object:
        is_attached = isinstance(content, str) and content.startswith("attachment://")
        return (
            record(sample, "attachments").get(text(content).removeprefix("attachment://"), content)
            if is_attached
            else content
        )

    for message in _sample_messages(sample):
        role, content = message.get("role"), whole(message.get("content"))
        if role == "user":
            builder.user(content)
        elif role == "assistant":
            builder.respond(content)
            for one in records(message.get("tool_calls")):
                arguments = {key: whole(value) for key, value in record(one, "arguments").items()}
                builder.call(one.get("id"), one.get("function"), arguments)
        elif role == "tool":
            error = record(message, "error")
            outcome = CallStatus.REJECTED if error.get("type") == "approval" else bool(error)
            builder.result(message.get("tool_call_id"), error.get("message") or content, outcome)
        elif role != "system":
            builder.skip(role)


# --- ATIF ---


@recognised_by(lambda log: any(word(one.get("schema_version")).startswith("ATIF-") for one in log.records))
def atif(log: Log) -> None:
    """Reads the Agent Trajectory Interchange Format."""
    for run in log.records:
        _add_atif_run(log, run, "")
        for nested in records(run.get("subagent_trajectories")):
            _add_atif_run(log, nested, word(record(nested, "agent").get("name")) or "subagent")


def _add_atif_run(log: Log, run: Record, subagent: str) -> None:
    trace_id = run.get("trajectory_id") or run.get("session_id")
    builder = log.start_trace(trace_id, record(run, "agent").get("model_name"), subagent=subagent)
    builder.trace.cut_off = bool(run.get("continued_trajectory_ref"))
    steps = records(run.get("steps"))
    for step, following in zip(steps, [*steps[1:], {"source": "user"}], strict=False):
        builder.inherited = bool(step.get("is_copied_context"))
        if step.get("source") == "user":
            builder.user(step.get("message"), step.get("timestamp"))
        elif step.get("source") == "agent":
            _add_atif_step(builder, step, following.get("source") == "user")
        elif "context_management" in record(step, "extra"):
            builder.compact()
        elif step.get("source") != "system":
            builder.skip(step.get("source"))


def _add_atif_step(builder: TraceBuilder, step: Record, ends_request: bool) -> None:
    calls, results = records(step.get("tool_calls")), records(record(step, "observation").get("results"))
    # Some writers put a whole run into one step, whose message is then the answer. Its calls were not parallel.
    is_whole_run = ends_request and len(calls) > 1 and bool(results) and bool(text(step.get("message")))
    if is_whole_run:
        builder.respond()
    else:
        builder.respond(step.get("message"), step.get("metrics"))
    for call in calls:
        if is_whole_run:
            builder.respond()
        builder.call(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"))
    for position, result in enumerate(results):
        by_position = calls[position].get("tool_call_id") if position < len(calls) else None
        builder.result(result.get("source_call_id") or by_position, result.get("content"), time=step.get("timestamp"))
    if is_whole_run:
        builder.say(step.get("message"))


# --- tau-bench and tau2-bench ---


def _trial_id(run: Record) -> str:
    return f"{word(run.get('task_id'))}/{word(run.get('trial')) or 0}"


@recognised_by(lambda log: log.any_has("traj", "reward"))
def tau_bench(log: Log) -> None:
    """Reads tau-bench's results. The answer key in `info` is never read."""
    for run in log.records:
        builder = log.start_trace(_trial_id(run), one_request=True)
        builder.trace.success = succeeded(run.get("reward"))
        for message in records(run.get("traj")):
            add_chat_message(builder, message)
        if not records(run.get("traj")):
            builder.trace.problem = "it has no messages. The run may have crashed before it was saved."


@recognised_by(lambda log: log.any_has("simulations", "tasks"))
def tau2_bench(log: Log) -> None:
    """Reads tau2-bench's results, in which the simulated user calls tools too. The answer key is never read."""
    for results in log.records:
        agent = record(results, "info", "agent_info")
        is_solo = "solo" in word(agent.get("implementation"))  # only then is the agent shown the ticket
        tickets = {word(task.get("id")): task.get("ticket") for task in records(results.get("tasks")) if is_solo}
        for run in records(results.get("simulations")):
            builder = log.start_trace(_trial_id(run), agent.get("llm"), one_request=True)
            builder.trace.success = succeeded(record(run, "reward_info").get("reward"))
            builder.trace.out_of_budget = run.get("termination_reason") == "max_steps"
            builder.user(tickets.get(word(run.get("task_id"))), run.get("start_time"))
            for outer in records(run.get("messages")):
                for message in records(outer.get("tool_messages")) or [outer]:
                    _add_tau2_message(builder, message)


def _add_tau2_message(builder: TraceBuilder, message: Record) -> None:
    role, content, calls = message.get("role"), message.get("content"), records(message.get("tool_calls"))
    if role == "user":
        builder.user(content, message.get("timestamp"))
        if builder.trace.calls:
            builder.trace.calls[-1].user_tools += [word(call.get("name")) for call in calls]
    elif role == "assistant":
        builder.respond(content, message.get("usage"))
        for call in calls:
            builder.call(call.get("id"), call.get("name"), call.get("arguments"))
    elif role == "tool" and message.get("requestor") != "user":
        builder.result(message.get("id"), content, bool(message.get("error")), message.get("timestamp"))
    else:
        builder.skip(role, ("tool", "system"))


# --- InterCode ---


@recognised_by(lambda log: any("turn_history" in record(run) for one in log.records for run in one.values()))
def intercode(log: Log) -> None:
    """Reads InterCode's results, with shell commands or SQL."""
    for results in log.records:
        for key, run in results.items():
            if "turn_history" in record(run):
                _add_intercode_run(log, key, run)


def _add_intercode_run(log: Log, key: str, run: Record) -> None:
    history, summary, environment = record(run, "turn_history"), record(run, "summary"), word(run.get("environment"))
    # Without thoughts there is no submit: each action is graded as the answer, so the agent has committed.
    must_submit = "thoughts" in history
    builder = log.start_trace(key, one_request=True, shows_answers=must_submit)
    tool, field = ("sql", "query") if "sql" in environment else ("bash", "command")
    if "python" in environment:
        tool, field = "python", "code"
    builder.user(run.get("query"))
    columns = (items(history.get(name)) for name in ("actions", "observations", "valid_action"))
    for raw, output, valid in zip_longest(*columns):
        if raw is None:
            continue
        action = text(raw).strip()
        if action.startswith("execute["):
            action = action.removeprefix("execute[").removesuffix("]")
        builder.respond()
        builder.call(None, *(("submit", {}) if action == "submit" else (tool, {field: action})))
        builder.result(None, output, valid is False or None)
    trace = builder.trace
    trace.success, trace.budget = succeeded(summary.get("max_reward")), count(summary.get("turns_max"))
    # At the limit the harness adds a submit of its own.
    turns = sum(call.tool != "submit" for call in trace.calls)
    trace.out_of_budget = must_submit and trace.budget is not None and turns >= trace.budget


# --- ToolBench ---

_FINE_CODES = ("", "0", "3", "4")  # a result, the final answer, giving up


@recognised_by(lambda log: log.any_has("answer_generation", "tree") or log.any_has("answer_generation", "trys"))
def toolbench(log: Log) -> None:
    """Reads ToolBench's answers. Every call of the search counts, also on the branches that the agent gave up."""
    for run in log.records:
        builder = log.start_trace(one_request=True)  # `win` only says that an answer was given, so it is no outcome
        builder.user(record(run, "answer_generation").get("query"))
        _add_branch(builder, record(run, "tree", "tree"), "")
        for attempt in records(run.get("trys")):
            builder.compact()
            tool = ""
            for node in records(attempt.get("chain")):
                tool = _add_node(builder, node, tool)


def _add_branch(builder: TraceBuilder, node: Record, tool: str) -> None:
    tool = _add_node(builder, node, tool)
    for position, child in enumerate(records(node.get("children"))):
        if position:  # the agent does not see what the branches before it found
            builder.compact()
        _add_branch(builder, child, tool)


def _add_node(builder: TraceBuilder, node: Record, tool: str) -> str:
    """One node names a tool, which this gives, and the next holds its input and result."""
    kind, description = node.get("node_type"), node.get("description")
    if kind == "Thought":
        builder.say(description)
    elif kind == "Action Input" and tool:
        builder.respond()
        call = builder.call(None, tool, description)
        wrapped = record(embedded(node.get("observation")))
        output = wrapped.get("error") or wrapped.get("response", node.get("observation"))
        failed = bool(wrapped.get("error")) or word(node.get("observation_code")) not in _FINE_CODES
        builder.result(None, output, failed)
        builder.say(call.arguments.get("final_answer"))
    elif node and kind not in ("Action", "Action Input"):
        builder.skip(kind)
    return word(description) if kind == "Action" else ""
