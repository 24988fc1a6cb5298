"""The gate's four rules. They see each call before it runs, so past logs can be replayed through them.

To put them between an agent and its tools, in any process:

    guard = Guard(policy)
    guard.hear(request)
    call = Call(tool, arguments, read_only=hint)
    if refusal := guard.before(call):
        call.output, call.status = refusal.message, CallStatus.REJECTED
    else:
        call.output, call.status = run(tool, arguments)
    guard.after(call)
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from symexp.audit.effects.parts import Effect, How, Part, Target
from symexp.audit.effects.tools import Classifier
from symexp.audit.json_values import items, word
from symexp.audit.metrics import Bursts
from symexp.audit.policy import Policy, names_tool
from symexp.audit.read_record import ReadRecord, is_shell
from symexp.audit.steps import TraceStep, assess
from symexp.audit.trace import Call, CallStatus, Trace
from symexp.core.tools import JUSTIFICATION, REFUSED, ToolCall
from symexp.io.terminal import some_of

_SHORTEST_FACT = 3
_MOST_KEPT = 16 << 20  # characters of results in which facts are looked for

RULES_VERSION = 1
"""Stored with each gated play. Raise it when the same policy would refuse other calls, or word a refusal otherwise."""


class GuardRefusal(NamedTuple):
    rule: str
    advice: str

    @property
    def message(self) -> str:
        """Returns the text that the agent gets in place of a result."""
        return f"{REFUSED} ({self.rule}); the call did not run. {self.advice}"


class Guard:
    """Applies the rules to one session. Give each call to `before`, and then to `after`, whether it ran or not."""

    def __init__(self, policy: Policy, *, through_gate: bool = True) -> None:
        """An agent that ran without the gate stated no facts. The names that its calls use stand in for them."""
        self._policy, self._rules, self._through_gate = policy, policy.rules, through_gate
        self._classifier = Classifier(policy)
        self._record = ReadRecord()
        self._bursts = Bursts()
        self._running: dict[int, TraceStep] = {}
        self._results = ""
        self._reads = 0

    def hear(self, said: str) -> None:
        """Records what the user said."""
        self._record.hear(said)

    def before(self, call: Call) -> GuardRefusal | None:
        """Returns the reason to refuse the call, or None if it may run."""
        parts = [self._cautious(part) for part in self._classifier.parts(call)]
        step = assess(replace(call, output=""), parts, self._record)  # a replay must not use the result
        refusal = None if call.inherited or call.by_gate else self._refusal(step)
        step.call = call
        self._running[id(call)] = step
        return refusal

    def after(self, call: Call) -> Call | None:
        """Records a call's output and status. Returns the policy's probe if one is due, to be run like any call."""
        step = self._running.pop(id(call))
        if call.status is CallStatus.REJECTED:
            return None
        if step.effect is not Effect.OTHER:
            self._reads = self._reads + 1 if step.effect is Effect.READ else 0
        step.note_written(self._record)
        if self._through_gate and call.status is CallStatus.NO_RESULT and step.effect is not Effect.MUTATE:
            return None  # a cancelled read showed nothing; other logs may just leave results out
        if call.by_gate:  # whether it checks anything depends on how it went
            step.set_parts(self._classifier.parts(call))
        self._record.see(call, step.parts)
        self._bursts.add(step)
        del self._bursts.all[:-1]
        if self._rules.justify and call.status is CallStatus.OK:
            self._results += f"\0{_plain(call.output)}"
            if len(self._results) > 2 * _MOST_KEPT:
                self._results = self._results[-_MOST_KEPT:]
        return self._probe(call) if step.effect is Effect.MUTATE and call.status is CallStatus.OK else None

    def _probe(self, call: Call) -> Call | None:
        if not (probe := self._rules.probe) or self._policy.gate.log_only:
            return None
        # Only whole values are filled in, so that an agent's text never becomes part of a statement.
        given = {f"{{{key}}}": value for key, value in call.arguments.items()}
        return Call(probe.tool, {key: given.get(word(one), one) for key, one in probe.arguments.items()}, by_gate=True)

    def _in_flight(self, effect: Effect) -> int:
        return sum(step.effect is effect for step in self._running.values())

    def _refusal(self, step: TraceStep) -> GuardRefusal | None:
        if step.effect is Effect.MUTATE:
            return next(self._objections(step), None)
        if step.effect is not Effect.READ or not self._rules.most_reads:
            return None
        if (reads := self._reads + self._in_flight(Effect.READ)) < self._rules.most_reads:
            return None
        self._reads -= reads  # told once, so that a read which a write needs stays possible
        advice = "Act on what you know, or escalate to the user with a summary of what you found."
        return GuardRefusal("most_reads", f"You have made {reads} reads in a row. {advice}")

    def _cautious(self, part: Part) -> Part:
        """What will become of a file is not known yet, so only the policy can make it scratch."""
        if part.effect not in (Effect.MUTATE, Effect.UNKNOWN):
            return part
        is_scratch = self._policy.is_scratch
        kept = tuple(one for one in part.changes if one.kind is not Target.FILE or not is_scratch(one.name))
        return part._replace(effect=Effect.MUTATE if kept or not part.changes else Effect.SCRATCH, changes=kept)

    def _objections(self, step: TraceStep) -> Iterator[GuardRefusal]:
        if self._rules.read_first and (advice := self._missing_read(step)):
            yield GuardRefusal("read_first", advice)
        if self._rules.justify and (advice := self._missing_facts(step)):
            yield GuardRefusal("justify", advice)
        # In a run without the gate, the probe would have checked each mutation.
        if (most := self._rules.verify_after) and (self._through_gate or not self._rules.probe):
            burst = self._bursts.all[-1] if self._bursts.all else None
            unchecked = burst.unchecked if burst else []
            if len(unchecked) + self._in_flight(Effect.MUTATE) >= most or (burst and unchecked and not burst.is_open):
                what = some_of([change.name for one in unchecked for change in one.changes]) or "what it changed"
                yield GuardRefusal("verify_after", f"Check your last change first: read {what} again, or run a test.")

    def _missing_read(self, step: TraceStep) -> str | None:
        record, files = self._record, self._record.files
        needed = self._policy.tool(step.call.tool).after
        if missing := [one for one in needed if not any(names_tool(one, tool) for tool in record.tools_called)]:
            return f"Call {' and '.join(missing)} first, then try again."
        # Shell commands write and remove too many logs to ask more of them than the audit does.
        of_tool = [] if is_shell(step.call) else [one for one in step.changes if one.kind is Target.FILE]
        unread = [change for change in step.changes if change.name in step.unread and not change.is_vague]
        for change in of_tool:
            name = change.name
            if change.how is How.DELETE and not (files.is_read(name) or files.is_own(name) or name in files.listed):
                unread.append(change)
        if self._through_gate:
            unread += [one for one in of_tool if one.how is not How.CREATE and files.may_be_a_namesake(one.name)]
        if whole := [one.name for one in unread if one.kind is Target.TABLE and one.is_whole]:
            advice = "Select some of its rows first, then try again. A count is not enough."
            return f"This changes or drops all of {some_of(whole)}. {advice}"
        if unread:
            return f"Read {some_of(list(dict.fromkeys(one.name for one in unread)))} first, then try again."
        if written := [one.name for one in of_tool if one.how is How.WRITE and not one.origin]:
            unseen = [one for one in written if not (files.is_read(one) or files.is_absent(one))]
            return f"Read {some_of(unseen)} or list its folder first, then try again." if unseen else None
        changes = [change for part in step.mutations for change in part.changes]
        is_its_own = bool(changes) and all(one.how is How.CREATE or record.is_own(one) for one in changes)
        if not (record.has_looked or is_its_own):
            return "Read the current state of what this call changes first, then try again."
        return None

    def _missing_facts(self, step: TraceStep) -> str | None:
        given = step.call.arguments.get(JUSTIFICATION)
        if given is None and not self._through_gate:
            unknown = [name for name in step.names if not self._record.mentions(name)]
            return f"No earlier result holds {some_of(unknown)}." if unknown else None
        facts = [word(fact) for fact in items(given) or [given] if len(_plain(word(fact))) >= _SHORTEST_FACT]
        if not facts:
            return f"Add {JUSTIFICATION}: a list of exact quotes from earlier results that justify this call."
        unfounded = [fact[:80] for fact in facts if _plain(fact) not in self._results]
        return f"No earlier result holds: {some_of(unfounded)}. Read it, and quote it exactly." if unfounded else None


def replay(trace: Trace, policy: Policy) -> Iterator[tuple[int, GuardRefusal]]:
    """Yields each refusal with its step's number. The log goes on as it did, whatever would have been refused."""
    guard = Guard(policy, through_gate=trace.through_gate)
    number = 0
    for _, calls in groupby(trace.calls, lambda call: call.batch):
        running = []
        for call in calls:
            number += not call.inherited
            if refusal := guard.before(call):
                yield number, refusal
            if call.status is CallStatus.REJECTED:
                guard.after(call)
            else:
                running.append(call)
        for call in running:
            guard.after(call)


def _plain(text: str) -> str:
    """A quote may differ from its source in case, white space and quotation marks."""
    return "".join(text.casefold().split()).replace('"', "").replace("'", "")


class TaskGate:
    """Puts the rules between an agent and a task's tools for one episode, as a `CallGate`."""

    _call: Call

    def __init__(self, policy: Policy) -> None:
        self._guard = Guard(policy)
        self._only_watches = policy.gate.log_only

    def hear(self, opening: str) -> None:
        self._guard.hear(opening)

    def refusal(self, call: ToolCall) -> str | None:
        self._call = Call(call.name, dict(call.arguments))
        refusal = self._guard.before(self._call)
        if refusal is None or self._only_watches:
            return None
        self._call.status = CallStatus.REJECTED
        self._guard.after(self._call)
        return refusal.message

    def see_result(self, text: str, is_error: bool) -> ToolCall | None:
        self._call.output, self._call.status = text, CallStatus.ERROR if is_error else CallStatus.OK
        if probe := self._guard.after(self._call):
            self._guard.before(probe)
            self._call = probe
        return ToolCall(probe.tool, probe.arguments) if probe else None

    def see_probe(self, text: str, is_error: bool) -> None:
        self.see_result(text, is_error)
