"""Notes work that goes nowhere: the same error, the same change undone, the same text read, or no change at all."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from symexp.audit.effects.parts import Change, Effect
from symexp.audit.effects.paths import same
from symexp.audit.metrics import UserRequest
from symexp.audit.policy import Thresholds
from symexp.audit.read_record import is_shell
from symexp.audit.rules.findings import Fault, Finding
from symexp.audit.rules.talk import is_unanswered
from symexp.audit.steps import TraceStep
from symexp.audit.trace import CallStatus, Trace
from symexp.io.terminal import some_of

_FEWEST_ERRORS = 4
_LONGEST_GAP = 15  # steps between two errors of one loop
_FEWEST_UNDOINGS = 3
_VARYING = re.compile(r"\d+(\.\d+)? ?(m?s|sec\w*)\b|0x[\da-f]+|\d\d:\d\d:\d\d[.\d]*|/tmp/\S+")
_EXIT_CODE = re.compile(r"\s*Exit code:? \d+\s*")
_NO_FAULT = re.compile(r"interrupt|cancell?ed|still (running|pending)|\bpending\b|in.progress", re.IGNORECASE)


def retry_loops(request: UserRequest) -> Iterator[Finding]:
    loops: list[list[TraceStep]] = []
    open_loops: dict[tuple[str, str], list[TraceStep]] = {}
    last_acts: dict[tuple[str, str], str] = {}
    has_waited = False
    for step in request.calls:
        is_poll, has_waited = has_waited, step.waits
        if not step.counts or is_poll or has_waited:
            continue
        if not step.failed:
            if open_loops:  # the same act has now worked
                act = _act(step)
                open_loops = {key: loop for key, loop in open_loops.items() if last_acts[key] != act}
        elif error := _error(step):
            key = "" if is_shell(step.call) else _act(step), error
            if key not in open_loops or step.number - open_loops[key][-1].number > _LONGEST_GAP:
                open_loops[key] = []
                loops.append(open_loops[key])
            open_loops[key].append(step)
            last_acts[key] = _act(step)
    for loop in (loop for loop in loops if len(loop) >= _FEWEST_ERRORS):
        yield Finding(Fault.RETRY_LOOP, loop, f"{len(loop)} calls failed with the same error.")


def _question(step: TraceStep) -> str:
    given = (str(value) for key, value in step.call.arguments.items() if key != "description")
    return "\0".join([step.call.tool, *given])


def _act(step: TraceStep) -> str:
    """Returns the command, or the tool and the files that it is aimed at."""
    if is_shell(step.call):
        return _question(step)
    files = [name for part in step.parts if not part.is_api for name in (*part.reads, *(c.name for c in part.changes))]
    return f"{step.call.tool} {files}"


def _error(step: TraceStep) -> str:
    """Returns what stays the same when the error recurs, or "" for an empty search or an interruption."""
    output = step.call.output[-4000:]
    output = (_EXIT_CODE.sub("", output, count=1) if "Exit code" in output else output).strip()
    if len(output) < 300 and _NO_FAULT.search(output):
        return ""
    if not output:
        return "" if step.effect is Effect.READ else _question(step)
    if step.changes and not is_shell(step.call):  # an editor goes on to quote the text that it was given
        return step.call.output.strip().partition("\n")[0][:200]
    return _VARYING.sub("", output)


def oscillations(request: UserRequest) -> Iterator[Finding]:
    standing: dict[str, list[tuple[TraceStep, Change]]] = defaultdict(list)
    undone: list[tuple[TraceStep, Change, TraceStep]] = []
    for step in request.steps:
        for part in step.done_mutations:
            if part.reverts:
                names = [*(one.target for one in part.hazards), *(one.name for one in part.changes)]
                for file in [file for file in standing if any(not name or same(file, name) for name in names)]:
                    undone += [(*edit, step) for edit in standing.pop(file)[-1:]]
                continue
            for change in part.changes:
                edits = standing[change.name]
                if edits and _is_inverse(change, edits[-1][1]):
                    undone.append((*edits.pop(), step))
                else:
                    edits.append((step, change))
    for file in dict.fromkeys(change.name for _, change, _ in undone):
        rounds = [one for one in undone if one[1].name == file]
        if len(rounds) >= _FEWEST_UNDOINGS:
            steps = list({step.number: step for edit, _, undo in rounds for step in (edit, undo)}.values())
            summary = f"{len(rounds)} times a change to {some_of([file])} was made and then undone."
            yield Finding(Fault.OSCILLATING_ABORT, steps, summary)


def _is_inverse(change: Change, earlier: Change) -> bool:
    return change.after is not None and (change.before, change.after) == (earlier.after, earlier.before)


def information_addictions(request: UserRequest, limits: Thresholds, *, is_first: bool) -> Iterator[Finding]:
    checks = {burst.checked_by.number for burst in request.bursts if burst.checked_by}
    asked: set[str] = set()
    repeats: set[int] = set()

    def is_wasted(step: TraceStep) -> bool:
        if step.gain is None:
            return False
        if (question := _question(step)) in asked:
            repeats.add(step.number)
        asked.add(question)
        # An error, no match or one word is news when it answers a new question. So is a look in a new request.
        is_news = not is_first or step.call.status is CallStatus.ERROR or len(step.call.output.split(maxsplit=3)) < 4
        return step.gain < limits.low_gain and step.number not in checks and (step.number in repeats or not is_news)

    for is_low, group in groupby(request.steps, is_wasted):
        if is_low and len(run := list(group)) >= limits.low_gain_reads:
            again = sum(step.number in repeats and step.call.status is CallStatus.OK for step in run)
            summary = f"{len(run)} reads in a row each brought under {limits.low_gain * 100:g}% new text"
            summary += f"; {again} of them repeated an earlier call." if again else "."
            yield Finding(Fault.INFORMATION_ADDICTION, run, summary)


def paralysis(trace: Trace, request: UserRequest, is_last: bool, limits: Thresholds) -> Iterator[Finding]:
    """Finds a request that ran out without a change."""
    steps, fault = request.steps, Fault.EXPLORATORY_PARALYSIS
    may_have_written = any(part.effect is Effect.UNKNOWN for step in steps if step.took_effect for part in step.parts)
    if not steps or may_have_written or any(step.effect is Effect.MUTATE for step in steps):
        return
    if trace.out_of_budget and is_last:
        yield Finding(fault, steps, f"The budget ran out after {len(steps)} calls, with no change.")
    elif len(steps) >= limits.long_request and is_unanswered(trace, request):
        yield Finding(fault, steps, f"{len(steps)} calls ended with no change and no answer.")
