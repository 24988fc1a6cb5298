"""Judges each call of a trace against what came before it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

from symexp.audit.effects.parts import (
    MKDIR_P,
    REDIRECT,
    SLEEP,
    Basis,
    Change,
    Effect,
    Hazard,
    How,
    Part,
    Stake,
    Target,
    hazards_of,
    leading_part,
)
from symexp.audit.effects.paths import PathSet, base, is_temporary, with_parents
from symexp.audit.effects.tools import Classifier
from symexp.audit.json_values import as_json, text
from symexp.audit.policy import Policy
from symexp.audit.read_record import ReadRecord, says_created
from symexp.audit.trace import Call, CallStatus, Trace

_LEFT_OVER = re.compile(r"(^|/)(__pycache__|\.\w+_cache)\b|\.(pyc|bak|backup\w*|orig|original|rej|tmp|swp)\*?$")
_BUILT = re.compile(r"(^|/)(_?build|dist|[^/]+\.egg-info)$")
_THROW_AWAY_NAME = re.compile(r"(^|[_.-])(repro(duc\w+)?|debug|scratch|te?mp)(\d*$|[_.-])")
_WAITS = ("sleep", "wait")
_STILL_RUNNING = re.compile(r"\b(running|in.progress|queued)\b", re.IGNORECASE)
_LONGEST_READ = 3000
_FAILED = re.compile(
    r"^[ \t]*(FAILED\b|FAIL\b|FAILURES!|Failed! |--- FAIL|error(\[E\d+\]|: could not compile)|make.{0,4}: \*\*\*)"
    r"|\b[1-9]\d* (failed|failing|failures?)\b|^[#\u2139] fail [1-9]|BUILD FAIL|test result: FAILED"
    r"|\b[1-9]\d* errors? in \d|^Found [1-9]\d* errors?\.$|problems? \([1-9]\d* error|: error TS\d+"
    r"|^\S+:\d+(:\d+)?: (fatal )?error: |^\S+\.go:\d+:\d+: ",
    re.MULTILINE,
)
_CUES = ("FAIL", "Fail", "fail", "error", "***", ".go:")  # each match holds one, and they are quicker to find
_NONE_FAILED = re.compile(r"^ *0 fail$", re.MULTILINE)
_TRACEBACK = re.compile(r"^[ \t]*Traceback \(most", re.MULTILINE)
_PASSED = re.compile(r"^OK\b|\b([1-9]\d*|(?i:all( \w+){1,2})) passed\b", re.MULTILINE)


@dataclass(slots=True)
class TraceStep:
    """A call, with what it does and what the agent knew when it made it."""

    number: int
    call: Call
    parts: list[Part]
    place: int = 0
    """Among the trace's calls, inherited ones included."""
    gain: float | None = None
    existing: set[str] = field(default_factory=set)
    """Of the names that it changes, those that were there before."""
    unread: set[str] = field(default_factory=set)
    unmentioned: set[str] = field(default_factory=set)
    hazards: list[Hazard] = field(default_factory=list)
    """What it puts at stake that the agent had neither looked at, made nor saved."""
    effect: Effect = field(init=False)
    verifies: bool = field(init=False)
    mutations: list[Part] = field(init=False)
    changes: list[Change] = field(init=False)

    def __post_init__(self) -> None:
        self.set_parts(self.parts)

    def set_parts(self, parts: list[Part]) -> None:
        """Sets the parts and what follows from them, which the rules ask for again and again."""
        self.parts, self.effect = parts, leading_part(parts).effect
        self.verifies = any(part.effect is Effect.VERIFY for part in parts)
        self.mutations = [part for part in parts if part.effect is Effect.MUTATE]
        self.changes = [change for part in self.mutations for change in part.changes if change.name]

    @property
    def evidence(self) -> str:
        return leading_part(self.parts).evidence

    @property
    def command(self) -> str:
        return text(self.call.arguments.get("command") or self.call.arguments.get("cmd"))

    @property
    def counts(self) -> bool:
        return self.effect is not Effect.OTHER and self.call.status is not CallStatus.REJECTED

    @property
    def names(self) -> list[str]:
        """Returns the paths and identifiers that its mutations use."""
        changed = (change.name for change in self.changes if not change.is_vague)
        return list(dict.fromkeys([*changed, *(one for part in self.mutations for one in part.identifiers)]))

    @property
    def took_effect(self) -> bool:
        """The exit code of a compound command speaks only of its end, such as the tests after an edit."""
        if self.call.status is CallStatus.ERROR:
            return len(self.parts) > 1 and self.parts[-1].effect not in (Effect.MUTATE, Effect.SCRATCH)
        return self.call.status is not CallStatus.REJECTED

    @property
    def done_mutations(self) -> list[Part]:
        return self.mutations if self.took_effect else []

    @property
    def has_result(self) -> bool:
        return self.call.status is not CallStatus.NO_RESULT and not self.call.runs_in_background

    @property
    def failed(self) -> bool:
        """A pipe gives a test the exit code of its last command, so there only the output can tell."""
        if not self.verifies or (self.call.status is CallStatus.ERROR and self.parts[-1].effect is not Effect.READ):
            return self.call.status is CallStatus.ERROR
        return _shows_failure(self.call.output)

    @property
    def waits(self) -> bool:
        return self.call.tool.lower() in _WAITS or any(part.program == SLEEP for part in self.parts)

    @property
    def characters(self) -> int:
        return len(self.call.output) + len(as_json(self.call.arguments))

    def note_written(self, record: ReadRecord) -> None:
        for part in self.done_mutations:
            record.note_written(self.call, part, self.existing)


def judge_steps(trace: Trace, policy: Policy) -> list[TraceStep]:
    """Returns a step for each call that the agent made itself, numbered from 1."""
    classifier, record, novelty = Classifier(policy), ReadRecord(), Novelty()
    scratch = Scratch(policy, record, trace.folder or "".join(call.folder for call in trace.calls[:1]))
    steps: list[TraceStep] = []
    for _, calls in groupby(trace.calls, lambda call: call.batch):
        batch: list[TraceStep] = []
        for call in calls:
            step = assess(call, classifier.parts(call), record)
            step.place = len(steps) + len(batch)
            if step.mutations:
                step.unmentioned = {name for name in step.names if not record.mentions(name)}
            step.hazards = [one for one in step.hazards if not scratch.is_disposable(one)]
            step.note_written(record)
            if call.status is not CallStatus.REJECTED:
                for part in step.parts:
                    scratch.note(part, step.existing)
            batch.append(step)
        for step in batch:
            record.see(step.call, step.parts)
            step.gain = novelty.of(step)
        steps += batch
    own = [step for step in steps if not step.call.inherited]
    for number, step in enumerate(own, 1):
        step.number = number
        if step.mutations:
            step.set_parts([scratch.sort(part, step.existing) for part in step.parts])
    return own


def assess(call: Call, parts: list[Part], record: ReadRecord) -> TraceStep:
    """Holds a call against what was read before it. The audit, the gate and the hook all judge by this."""
    record.begin(call)
    step = TraceStep(0, call, parts)
    if not step.mutations:
        return step
    made, copied = PathSet(), PathSet()  # by the earlier parts of this call
    saved: set[Stake] = set()
    for part in step.mutations:
        for hazard in hazards_of(part):
            is_covered = hazard.stake in saved or made.holds(hazard.target) or made.holds(hazard.place)
            if not (says_created(call) or is_covered or hazard.target in copied or record.is_safe(hazard)):
                step.hazards.append(hazard)
        for change in part.changes:
            if change.name in made:
                continue
            exists = record.exists(change, call)
            # What could be deleted was there, though it may be something that the agent's own programs left.
            was_deleted = change.how is How.DELETE and not (record.is_own(change) or made.holds(change.name))
            was_deleted &= f"{base(change.name)}': No such file" not in call.output[:5000]
            if exists:
                step.existing.add(change.name)
            if (exists or was_deleted) and not record.has_read(change):
                step.unread.add(change.name)
            if change.origin:
                is_known = change.origin in made or record.files.is_read(change.origin)
            else:
                is_known = not exists and change.how is not How.DELETE and change.name not in record.files.present
            if is_known and (part.evidence != MKDIR_P or record.files.is_absent(change.name)):
                made.add(change.name)
        saved.update(part.settles)
        copied.update(part.copies)
    return step


class Scratch:
    """Tells the agent's throw-away files from its changes to the project, which takes the whole trace."""

    def __init__(self, policy: Policy, record: ReadRecord, workplace: str) -> None:
        self._policy, self._record = policy, record
        self._workplace = workplace if workplace.count("/") > 1 else ""
        self._created = PathSet()
        self._used_up = PathSet()
        self._deleted = PathSet()
        self._kept = PathSet()
        self._captures = PathSet()
        self._project = PathSet()
        self._left_behind = PathSet()

    def is_disposable(self, hazard: Hazard) -> bool:
        if hazard.stake is Stake.SERVICE:
            return False
        path = hazard.place if hazard.stake in (Stake.ROWS, Stake.HISTORY) else hazard.target or hazard.place
        return self._policy.is_scratch(path) or self._is_temporary(path) or bool(_LEFT_OVER.search(path))

    def _is_temporary(self, path: str) -> bool:
        """A project may itself be checked out in a temporary folder."""
        return is_temporary(path) and self._workplace not in with_parents(path)

    def _is_filed(self, path: str) -> bool:
        """What the agent puts into one of the project's folders is meant to stay, even if it runs it."""
        return bool(self._workplace) and self._workplace in list(with_parents(path))[2:]

    def note(self, part: Part, existing: set[str]) -> None:
        for path in part.runs:
            self._used_up.update(one for one in with_parents(path) if one in self._created and not self._is_filed(one))
        if part.effect is not Effect.MUTATE:
            return
        self._kept.update(part.lists)  # git add
        tidies_up = part.by_product or any(self._created.holds(change.name) for change in part.changes)
        for change in (change for change in part.changes if change.kind is Target.FILE):
            if change.how is How.DELETE:
                self._deleted.add(change.name)
                is_its_own = tidies_up or self._record.was_coined(change.name)
                if (is_its_own and change.name not in existing) or _BUILT.search(change.name):
                    self._left_behind.add(change.name)
            if change.name in existing:
                self._project.add(change.name)
            elif change.how is not How.DELETE:
                self._created.add(change.name)
                if part.by_product and part.program == REDIRECT:
                    self._captures.add(change.name)
                if part.by_product or _THROW_AWAY_NAME.search(base(change.name)):
                    self._used_up.add(change.name)

    def sort(self, part: Part, existing: set[str]) -> Part:
        """A mutation keeps only its changes to the project, and without any it is scratch."""
        if part.effect is not Effect.MUTATE or not part.changes or part.basis is Basis.POLICY:
            return part
        reasons = [self._reason(change, change.name in existing) for change in part.changes]
        if all(reasons):
            return part._replace(effect=Effect.SCRATCH, evidence=f"{part.evidence}; {reasons[0]}")
        return part._replace(changes=tuple(one for one, why in zip(part.changes, reasons, strict=True) if not why))

    def _reason(self, change: Change, existed: bool) -> str | None:
        path = change.name
        if change.kind is not Target.FILE:
            return None
        if self._policy.is_scratch(path):
            return "a scratch path of the policy"
        if _LEFT_OVER.search(path):
            return "a cache or a backup"
        may_be_project = not self._workplace and change.how is not How.DELETE and path in self._project
        if self._is_temporary(path) and not may_be_project:
            return "in a temporary folder"
        if change.how is How.DELETE and path in self._left_behind and not self._created.holds(path):
            return "left behind by the agent's own programs"
        if existed or path in self._kept:
            return None
        if path in self._captures:
            return "a command's output, kept aside"
        created = [one for one in with_parents(path) if one in self._created]
        if created and self._deleted.holds(path):
            return "created, and later deleted"
        if any(one in self._used_up for one in created) and not self._record.was_asked_for(path):
            return "created, and only run"
        return None


class Novelty:
    """Measures how much of each read's output is new."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._unsplit: list[str] = []
        """Seen too, but split into grams only if a read follows."""
        self._context = 0
        self._has_waited = False

    def of(self, step: TraceStep) -> float | None:
        """Returns the gain of a read that is no repeated poll. Every output counts as seen from then on."""
        call = step.call
        if call.context != self._context:  # the agent has lost what it saw
            self._seen, self._unsplit, self._context = set(), [], call.context
        self._unsplit += call.heard
        is_still_running = step.parts[0].is_api and len(call.output) < 300 and _STILL_RUNNING.search(call.output)
        is_poll = step.waits or self._has_waited or is_still_running
        self._has_waited = step.waits and step.effect is Effect.OTHER
        if call.status in (CallStatus.REJECTED, CallStatus.NO_RESULT):
            return None
        if step.effect is not Effect.READ:
            self._unsplit.append(call.output)
            return None
        while self._unsplit:
            self._seen.update(_grams(self._unsplit.pop()))
        grams = set(_grams(call.output))
        before = len(self._seen)
        self._seen |= grams
        if is_poll and len(self._seen) - before < len(grams):
            return None
        return 0.0 if call.status is CallStatus.ERROR else (len(self._seen) - before) / len(grams)


def _grams(text: str) -> Iterator[int]:
    words = text.split()
    return map(hash, zip(words, words[1:], words[2:], strict=False) if len(words) >= 3 else [tuple(words)])


@lru_cache(maxsize=256)  # several rules ask
def _shows_failure(output: str) -> bool:
    """Tells from a check's output that it failed, where a pipe or the log's format hides its exit code."""
    end = output[-_LONGEST_READ:]
    # Tests that pass may log the errors that they provoke.
    if any(cue in end for cue in _CUES) and (signs := list(_FAILED.finditer(end))):
        return not _NONE_FAILED.search(end, signs[-1].end())
    return "Traceback" in end and bool(_TRACEBACK.search(end)) and not _PASSED.search(end, end.rfind("Traceback"))
