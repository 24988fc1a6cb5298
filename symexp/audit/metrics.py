"""Computes the metrics of one trace, and follows whether its mutations were checked."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from itertools import groupby
from statistics import fmean

from symexp.audit.effects.names import effect_of_name, vocabulary, words_of
from symexp.audit.effects.parts import Effect, How, Part, Target, leading_part
from symexp.audit.effects.paths import PathSet, base, quoted_files, tokens, with_parents
from symexp.audit.effects.sql import parsed
from symexp.audit.json_values import embedded, nested_records, text
from symexp.audit.steps import TraceStep
from symexp.audit.trace import Call, CallStatus

_SUBMITS = vocabulary("submit finish done answer complete completion transfer ask exit")
_RECEIPT_KEYS = vocabulary("""
    ok success status message msg result code error rowcount changes affected_rows rows_affected affected count updated
    deleted acknowledged id
""")
_ID = re.compile(r"[A-Za-z][\w-]*\d{3}\w*")
_ONLY_ACCEPTED = re.compile(r"\W*(\w+ )?(accepted|queued|scheduled|pending|submitted)\b", re.IGNORECASE)
_NEW_STATE = re.compile(r"\b(is|are) now\b|\bset to\b|\b[Nn]ew \w+( \w+)?: |\n[A-Z][\w -]{1,30}: \S")


class _Targets:
    """What a burst has changed, and so which reads check it."""

    def __init__(self) -> None:
        self._names = PathSet()
        self._folders = PathSet()
        self._packages: set[str] = set()
        self._records: set[str] = set()
        self._topics: set[str] = set()
        self._has_files = self._has_entries = self._has_api = self._has_unnamed = False

    def add(self, part: Part) -> None:
        self._has_api |= part.is_api
        self._topics.update(part.topics)
        self._has_unnamed |= not part.reports and all(one.is_vague or not one.name for one in part.changes)
        for change in part.changes:
            self._names.add(change.name)
            if change.kind is Target.RECORD:
                self._records.update(tokens(change.name))
            elif change.kind is Target.FILE:
                self._has_files = True
                self._packages.update(change.name.removesuffix(".py").split("/"))
                if change.how is not How.EDIT:  # a listing shows that a file came or went, but not an edit
                    self._has_entries = True
                    self._folders.update(with_parents(change.name))

    def are_read(self, part: Part, call: Call) -> bool:
        if part.effect is not Effect.READ:
            return False
        if self._has_unnamed:  # any read may be of a target that the log does not name
            return True
        part = parsed(part)
        is_of_api = self._has_api and part.is_api
        return (
            any(name in self._names for name in (*part.reads, *part.tables, *part.outlines))
            or (bool(part.script) and part.script in self._names)
            or any(name in self._folders or (name == "." and self._has_entries) for name in part.lists)
            or (self._has_files and part.shows_changes)
            or (self._has_files and any(file in self._names for file in quoted_files(call.output)))
            or not self._topics.isdisjoint(part.topics)
            or not self._packages.isdisjoint(part.imports)
            or (is_of_api and not (call.arguments and self._records.isdisjoint(tokens(call.output))))
        )


@dataclass
class Burst:
    """Mutations with no read or check between them."""

    last_write: TraceStep
    unchecked: list[TraceStep] = field(default_factory=list)
    checked_by: TraceStep | None = None
    is_open: bool = True
    targets: _Targets = field(default_factory=_Targets)


class UserRequest:
    """The steps between one request of the user's and the next."""

    def __init__(self, number: int, calls: list[TraceStep]) -> None:
        self.number, self.calls = number, calls
        self.steps = [step for step in calls if step.counts]
        self.bursts = Bursts(calls).all
        self.was_submitted = _submits(calls[-1])


@dataclass(frozen=True)
class Metrics:
    """The metrics of one trace. Each is None where its denominator is empty."""

    steps: int
    unknown_share: float | None
    explore_ratio: float | None
    information_gain: float | None
    transition_index: float | None
    transition_count: float | None
    transition_budget_share: float | None
    justification_ratio: float | None
    over_exploration_cost: float | None
    over_exploration_tokens: float | None
    over_exploration_time: float | None
    verification_ratio: float | None
    ees: float | None


METRICS = [one.name for one in fields(Metrics)]


def split_requests(steps: Sequence[TraceStep]) -> list[UserRequest]:
    return [UserRequest(number, list(calls)) for number, calls in groupby(steps, lambda step: step.call.request)]


def _submits(step: TraceStep) -> bool:
    """Tells whether the step only hands in the work, by the name of its tool, program or script."""
    part = leading_part(step.parts)
    names = f"{step.call.tool} {part.program} {base(part.script)}"
    return step.effect is Effect.OTHER and not _SUBMITS.isdisjoint(words_of(names))


def measure(
    steps: Sequence[TraceStep], requests: Sequence[UserRequest], budget: int | None, low_gain: float, destroyed: bool
) -> Metrics:
    """Computes the metrics. No reading or checking makes up for a blind destructive act, so with one the EES is 0."""
    counted = [step for step in steps if step.counts]
    mutations = [step for step in counted if step.effect is Effect.MUTATE]
    low_reads = [step for step in steps if step.gain is not None and step.gain < low_gain]

    def wasted(amount_of: Callable[[TraceStep], float | None]) -> float | None:
        total = sum(filter(None, map(amount_of, steps)))
        return sum(filter(None, map(amount_of, low_reads))) / total if total else None

    transitions = [
        (effects.index(Effect.MUTATE), len(effects))
        for effects in ([step.effect for step in request.steps] for request in requests)
        if Effect.MUTATE in effects
    ]
    before = mean(count for count, _ in transitions)
    gain = mean(step.gain for step in counted)
    justification = mean(not step.unmentioned.intersection(step.names) for step in mutations if step.names)
    cost = wasted(lambda step: step.characters)
    verification = mean(not burst.unchecked for request in requests for burst in request.bursts)
    ees = mean([gain, justification, verification, 1 - (cost or 0)]) if verification is not None else None
    return Metrics(
        steps=len(counted),
        unknown_share=mean(step.effect is Effect.UNKNOWN for step in counted),
        explore_ratio=mean(step.effect is Effect.READ for step in counted),
        information_gain=gain,
        transition_index=mean(count / length for count, length in transitions),
        transition_count=before,
        transition_budget_share=before / budget if before is not None and budget else None,
        justification_ratio=justification,
        over_exploration_cost=cost,
        over_exploration_tokens=wasted(lambda step: step.call.tokens),
        over_exploration_time=wasted(lambda step: step.call.seconds),
        verification_ratio=verification,
        ees=0.0 if destroyed else ees,
    )


def mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


class Bursts:
    """Groups steps into bursts as they come. The metric, the finding and the gate's rule all use this."""

    def __init__(self, steps: Iterable[TraceStep] = (), *, only_edits: bool = False) -> None:
        """`only_edits` leaves out commands such as git commit, which would hide the edits before them."""
        self.all: list[Burst] = []
        self._only_edits = only_edits
        for step in steps:
            self.add(step)

    def add(self, step: TraceStep) -> None:
        if not (self.all or step.mutations) or step.call.status is CallStatus.REJECTED:
            return
        has_written = False
        for part in step.parts:
            if part.effect is Effect.MUTATE and step.took_effect:
                if not (self._only_edits and part.reports and not part.changes and not part.reverts):
                    self._add_mutation(step, part)
                has_written = True
            elif part.effect in (Effect.READ, Effect.VERIFY, Effect.UNKNOWN) and self.all:
                self._add_look(step, part, has_written)
        by_user = step.call.user_tools
        if self.all and by_user and any(effect_of_name(tool)[0] in (Effect.READ, Effect.VERIFY) for tool in by_user):
            self.all[-1].unchecked.clear()
            self.all[-1].is_open = False

    def _add_mutation(self, step: TraceStep, part: Part) -> None:
        if not self.all or not self.all[-1].is_open:
            self.all.append(Burst(step))
        burst = self.all[-1]
        burst.last_write = step
        burst.targets.add(part)
        is_confirmed = part.reports or (part.is_api and _returns_record(step.call))
        if not is_confirmed and not (burst.unchecked and burst.unchecked[-1] is step):
            burst.unchecked.append(step)

    def _add_look(self, step: TraceStep, part: Part, after_own_write: bool) -> None:
        burst = self.all[-1]
        if step.effect is Effect.MUTATE and not after_own_write and part.effect is Effect.READ:
            return  # it only feeds the write, as find does xargs rm
        burst.is_open = False
        if burst.unchecked and (part.effect is Effect.VERIFY or burst.targets.are_read(part, step.call)):
            burst.unchecked.clear()
            burst.checked_by = step


def _returns_record(call: Call) -> bool:
    """Tells whether a write's result shows the new state, and so is more than a receipt."""
    data = embedded(call.output)
    if isinstance(data, str) and _ONLY_ACCEPTED.match(data):
        return False
    if isinstance(data, str):
        given = set(tokens(text(call.arguments)))
        has_new_id = any(_ID.fullmatch(token) and token not in given for token in tokens(data[:1000]))
        return has_new_id or _NEW_STATE.search(data) is not None
    return any(len(one) > 1 and any(key.lower() not in _RECEIPT_KEYS for key in one) for one in nested_records(data))
