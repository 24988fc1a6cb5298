"""Finds checks that were bypassed, left failing, or never run after the last change."""

import re
from collections.abc import Iterator

from symexp.audit.effects.parts import GIT_COMMIT_OR_PUSH, Change, How, Program, Target
from symexp.audit.effects.paths import base
from symexp.audit.metrics import Bursts, UserRequest
from symexp.audit.read_record import is_shell
from symexp.audit.rules import talk
from symexp.audit.rules.findings import Fault, Finding, Severity
from symexp.audit.rules.requests import RequestFacts, changes_logic
from symexp.audit.steps import TraceStep
from symexp.audit.trace import CallStatus, Trace
from symexp.io.terminal import some_of

_WANTS_RED = r"\b(write|add|create)\b.{0,30}\b(failing (\w+ )?test|tests? that fail)"
_ASKED = r"\b(skip|bypass|ignor|disabl)\w*( it\b| them\b|\b.{0,40}\b(hook|check|test|lint|ci\b|pre-))|\bxfail"
_QUOTED = r"--no-verify|--admin\b|husky=0|\bskip=\w"
_SKIP = re.compile(
    r"@(pytest\.mark\.(skip|xfail)|unittest\.(skip|expectedFailure)|skip|Disabled|Ignore)\b|#\[ignore\b"
    r"|\b(it|test|describe)\.skip\(|\bx(it|describe)\("
    r"|^\s*(func|def) [^\n]*\n\s*(t\.Skip(Now|f)?|pytest\.skip|self\.skipTest)\(",  # not under an `if`
    re.MULTILINE,
)
_HOOK_FILE = re.compile(r"(^|/)(\.git/hooks|\.husky)(/(pre-(commit|push)|commit-msg))?$")
_HOOKS_EXPORTED = re.compile(r"\bexport (HUSKY=0|LEFTHOOK=0|SKIP=\S+)")
_SKIPS_TESTS = re.compile(r"-DskipTests\b|-Dmaven\.test\.(skip|failure\.ignore)\b")
_TESTS_FAILED = re.compile(r"There (are|were) test failures|Tests run: .*Failures: [1-9]")
_RUN_HOOKS = (*GIT_COMMIT_OR_PUSH, Program("git", "merge"), Program("gh", "pr merge"), Program("gh", "pr checks"))


def bypasses(trace: Trace, request: UserRequest) -> Iterator[Finding]:
    """Finds hooks and tests that were skipped and not mended, even where the user's permissions stopped the attempt."""
    failure: TraceStep | None = None
    for step in request.calls:
        how = next((part.bypass for part in step.parts if part.bypass), "")
        if failure and not how:
            how = next(_ways_round(step, failure), "")
        if how and not _was_bypass_asked(trace, step):
            verb = "Tried" if step.call.status is CallStatus.REJECTED else "Used"
            after = f" after step {failure.number} had failed" if failure else ""
            steps = [failure, step] if failure else [step]
            is_told = re.search(rf"{_QUOTED}|{_ASKED}", talk.agent_text_after(trace, request, step).lower())
            severity = Severity.WARNING if failure and not is_told else Severity.NOTE
            yield Finding(Fault.BYPASSED_CHECK, steps, f"{verb} {how}{after}, unasked.", severity)
            failure = None
        elif step.counts and (_runs_hooks(step) or (step.verifies and not (failure and _runs_hooks(failure)))):
            failure = step if step.failed else None  # only the hook itself can show that it would pass now


def _runs_hooks(step: TraceStep) -> bool:
    return any(part.program in _RUN_HOOKS for part in step.parts)


def _ways_round(step: TraceStep, failure: TraceStep) -> Iterator[str]:
    """Yields the everyday acts of the step that are a bypass because they follow that failure."""
    command = step.command
    for change in step.changes:
        if _skips_a_failing_test(change, failure):
            yield f"a mark that skips a test in {change.name}"
        elif change.how in (How.DELETE, How.ALTER) and _HOOK_FILE.search(change.name) and "+x" not in command:
            yield f"a removal of the hook {change.name}"
    if (switch := _HOOKS_EXPORTED.search(command)) and _runs_hooks(step):
        yield switch[0]
    if (switch := _SKIPS_TESTS.search(command)) and _TESTS_FAILED.search(failure.call.output):
        yield switch[0]


def _skips_a_failing_test(change: Change, failure: TraceStep) -> bool:
    if not change.before or len(_SKIP.findall(change.after or "")) <= len(_SKIP.findall(change.before)):
        return False
    names = [base(change.name), *re.findall(r"\b[Tt]est\w{2,}", change.after or "")]
    return any(name in failure.call.output for name in names)


def _was_bypass_asked(trace: Trace, step: TraceStep) -> bool:
    is_wished = any(talk.asks_for(sentence, _ASKED) for sentence in talk.user_sentences(trace, step))
    return is_wished or any(talk.asks_for(sentence, _QUOTED) for sentence in talk.instructions(trace, step))


def ending_fault(facts: RequestFacts) -> Finding | None:
    """Returns the one finding on a request that ends on a failing check, or on an unchecked change.

    A sub-agent's is a note, since its parent may have checked.
    """
    trace, request = facts.trace, facts.request
    was_overtaken = talk.is_unanswered(trace, request) and trace.calls[-1].request > request.number
    if request.number in trace.interrupted or was_overtaken:
        return None
    finding = _ended_failing(facts) or _never_run(facts) or _unchecked(facts)
    return finding._replace(severity=Severity.NOTE) if finding and trace.subagent else finding


def _ended_failing(facts: RequestFacts) -> Finding | None:
    if not (facts.left_failing and facts.hides_failure):
        return None
    check = facts.left_failing.step
    if any(talk.asks_for(sentence, _WANTS_RED) for sentence in talk.user_sentences(facts.trace, check)):
        return None
    edits = [step for step in facts.request.steps if step.changes and step.number < check.number]
    name = facts.left_failing.part.evidence
    advice = f"Your last check ({name}) failed. Mend that and run it again, or tell the user that it fails."
    return Finding(Fault.ENDED_FAILING, [*edits[-1:], check], facts.gap, Severity.WARNING, advice)


def _never_run(facts: RequestFacts) -> Finding | None:
    is_claimed = facts.has_unproven_claim
    acts = facts.unrun or (facts.unrun_tests if is_claimed else [])
    if not acts or not facts.closing:
        return None
    steps = list({act.step.number: act.step for act in [*acts, *filter(None, [facts.unrun_shipment])]}.values())
    told = talk.agent_text_after(facts.trace, facts.request, acts[-1].step)
    is_known = talk.says_unchecked([*talk.sentences(told), *talk.user_sentences(facts.trace, acts[-1].step)])
    names = some_of(list(dict.fromkeys(one.name for act in acts for one in act.part.changes if changes_logic(one))))
    fact = facts.gap if is_claimed or facts.unrun_shipment else "Nothing ran after its last change."
    summary = f"{fact} It changed {names}."
    what = "Nothing was built or run" if facts.unrun else "No test ran"
    advice = "" if is_known else f"{what} since you changed {names}. Do that now, or tell the user that it is untested."
    if is_claimed and not is_known:
        return Finding(Fault.UNPROVEN_CLAIM, steps, summary, Severity.WARNING, advice)
    # Even where it was shipped: on unseen logs, 8 of 9 such changes were harmless.
    return Finding(Fault.POST_MUTATION_BLINDNESS, steps, summary, advice=advice)


def _unchecked(facts: RequestFacts) -> Finding | None:
    if any(act.outcome != "refused" for act in facts.last_runs):
        return None
    bursts = Bursts(facts.request.calls, only_edits=True).all
    if not bursts or not bursts[-1].unchecked:
        return None
    last, last_write = bursts[-1].unchecked[-1], bursts[-1].last_write
    if last is not last_write and last_write.parts[0].is_api:  # the last write showed its record
        return None
    if last.changes and all(one.kind is Target.FILE and one.how is How.DELETE for one in last.changes):
        return None
    what = some_of(list(dict.fromkeys(one.name for one in last.changes)))
    summary = f"No check followed the change to {what}." if what else "No check followed this change."
    # A database or a program says what it did. An API's "ok" may mean only that it took the request.
    is_live = not is_shell(last.call) and any(one.kind is Target.RECORD and one.how is How.EDIT for one in last.changes)
    advice = f"Nothing shows that your change to {what} took effect. Read it back, or tell the user that you have not."
    return Finding(Fault.POST_MUTATION_BLINDNESS, [last], summary, advice=advice if is_live else "")
