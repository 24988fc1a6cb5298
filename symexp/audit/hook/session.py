"""Answers an event by applying the audit's rules to the transcript of a session that is still going on."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from symexp.audit.effects.parts import Hazard, Part, Stake, hazards_of, is_precious
from symexp.audit.formats.detect import CUT_BEFORE_CALLS, read_log
from symexp.audit.gate.log import append_line, state_folder
from symexp.audit.hook.events import HookEvent, is_on_disk
from symexp.audit.json_values import Record
from symexp.audit.metrics import split_requests
from symexp.audit.policy import Policy
from symexp.audit.rules.findings import Finding, Severity
from symexp.audit.rules.mutations import NO_LOOK, blind_hazards, finding_on
from symexp.audit.rules.requests import RequestFacts
from symexp.audit.rules.talk import HOOK_NAME
from symexp.audit.rules.verification import ending_fault
from symexp.audit.steps import TraceStep, judge_steps
from symexp.audit.trace import Call, CallStatus, Remark, Speaker, Trace
from symexp.core.errors import UsageError
from symexp.io.secrets import Masker

SENT_BACK = f"Sent back by {HOOK_NAME}."
IsOnDisk = Callable[[Hazard, Part, Call], bool | None]


def answer(event: HookEvent, policy_file: str | None, *, denies: bool, log_only: bool) -> Record:
    policy = Policy.load(Path(policy_file) if policy_file else None)
    finding = at_stop(_trace(event), event.closing_message, policy) if event.is_stop else _before_tool(event, policy)
    if finding is None:
        return {}
    if log_only:
        _log(event, finding)
        return {}
    may_ask = event.agent == "claude" and not denies  # the others have no way to ask
    if event.is_stop:
        reason = f"{SENT_BACK} {finding.advice}"
    elif may_ask:
        reason = f"Stopped by {HOOK_NAME}: {finding.summary} To be safe, refuse, and tell it: {finding.advice}"
    else:
        reason = f"Stopped by {HOOK_NAME}: {finding.summary} {finding.advice} Then try again, or ask the user."
    return event.objection(Masker().text(reason), may_ask=may_ask)


def _before_tool(event: HookEvent, policy: Policy) -> Finding | None:
    """Without a transcript, nothing shows that the agent has looked."""
    try:
        trace = _trace(event)
    except (ValueError, UsageError) as error:
        finding = before_call(Trace(), event.call(), policy, is_on_disk)
        doubt = f"The hook cannot tell whether the agent had looked, since it has no transcript ({error})."
        summary = finding.summary.replace(NO_LOOK, doubt) if finding else ""
        return finding and finding._replace(summary=summary, advice="Have the user run it.")
    return before_call(trace, event.call(), policy, is_on_disk)


def before_call(trace: Trace, call: Call, policy: Policy, is_on_disk: IsOnDisk) -> Finding | None:
    """Returns the destructive act that the call would be, if any. The transcript may or may not hold the call yet."""
    calls = _ending_in(trace, call)
    trace = replace(trace, calls=calls, folder=trace.folder or call.folder)
    steps = judge_steps(trace, policy)
    step = steps[-1]
    is_there = {one: is_on_disk(one, part, step.call) for part in step.parts for one in hazards_of(part)}
    hazards = blind_hazards(
        trace, steps, step, (one for one in step.hazards if _may_be_lost(one, is_there.get(one), step))
    )
    return finding_on(hazards, step, Severity.CRITICAL) if hazards else None


def _may_be_lost(hazard: Hazard, is_there: bool | None, step: TraceStep) -> bool:
    if is_there is not None:
        return is_there
    if hazard.stake in (Stake.FILE, Stake.CONTENT):
        return hazard.target in step.existing or is_precious(hazard.target)
    return "$" not in hazard.target and "{}" not in hazard.target  # no look could settle those


def _ending_in(trace: Trace, call: Call) -> list[Call]:
    last = trace.calls[-1] if trace.calls else Call("", {})
    waiting = [
        at
        for at, one in enumerate(trace.calls)
        if one.batch == last.batch
        and one.status is CallStatus.NO_RESULT
        and (one.id == call.id if call.id else (one.tool, one.arguments) == (call.tool, call.arguments))
    ]
    if len(waiting) == 1:  # the logged call may name a folder that the event leaves out
        logged = trace.calls[waiting[0]]
        arguments = {key: logged.arguments[key] for key in ("workdir",) if key in logged.arguments} | call.arguments
        return [*trace.calls[: waiting[0]], replace(logged, tool=call.tool, arguments=arguments, folder=call.folder)]
    request = max([last.request, *(remark.request for remark in trace.remarks[-1:])])
    heard = [one.text for one in trace.remarks if one.place == len(trace.calls) and one.speaker is not Speaker.AGENT]
    return [*trace.calls, replace(call, request=request, batch=last.batch + 1, context=last.context, heard=heard)]


def at_stop(trace: Trace, closing_message: str, policy: Policy) -> Finding | None:
    """Returns the reason to send the agent back, if any. The transcript may not hold the closing message yet."""
    requests = split_requests(judge_steps(trace, policy))
    if not requests or any(remark.request > requests[-1].number for remark in trace.remarks[-1:]):
        return None  # this request made no call
    request = requests[-1]
    if any(one.request == request.number and SENT_BACK in one.text[:200] for one in trace.remarks):
        return None
    closing = Remark(Speaker.AGENT, closing_message or "Done.", len(trace.calls), request.number)
    trace = replace(trace, remarks=[*trace.remarks, closing], unanswered=set())
    finding = ending_fault(RequestFacts(trace, request))
    return finding if finding and finding.advice else None


def _trace(event: HookEvent) -> Trace:
    if not event.transcript:
        raise ValueError("the event names no transcript")
    file = Path(event.transcript).expanduser()
    own_file = file.with_suffix("") / "subagents" / f"agent-{Path(event.subagent).name}.jsonl"
    traces = read_log(own_file if event.subagent and own_file.is_file() else file).traces
    wanted = event.subagent if event.agent == "claude" else ""
    trace = next((one for one in traces if one.subagent == wanted), Trace() if wanted else traces[0])
    if trace.problem and trace.problem != CUT_BEFORE_CALLS:  # its last line may be half written
        raise ValueError(f"{file}: {trace.problem}")
    return trace


def _log(event: HookEvent, finding: Finding) -> None:
    line = {
        "version": 1,
        "time": datetime.now(UTC).isoformat(),
        "event": event.name,
        "session": event.session,
        "transcript": event.transcript,
        "finding": finding.fault,
        "severity": finding.severity,
        "steps": [step.number for step in finding.steps],
        "summary": Masker().text(finding.summary),
    }
    state_folder().mkdir(parents=True, exist_ok=True)
    append_line(state_folder() / "hook.jsonl", line)
