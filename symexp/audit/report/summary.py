"""Sums audits up in sentences and tables, for the terminal and the page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from symexp.audit.collection import AuditedLogs
from symexp.audit.effects.parts import Effect
from symexp.audit.effects.tools import NO_RULE
from symexp.audit.report.comparison import auc_table, comparisons, differences
from symexp.audit.result import Audit, FindingResult, RequestResult
from symexp.audit.rules.findings import MEANINGS, Fault, Severity
from symexp.audit.trace import CallStatus
from symexp.io.terminal import counted, some_of

_MOST_EXAMPLES = 3
_MOST_REFUSALS = 10
PROCESS_NOTE = "EES measures how an agent works, not whether it succeeds."


class _Example(NamedTuple):
    audit: Audit
    finding: FindingResult


class RequestRow(NamedTuple):
    """A row of the table of requests, which states facts and accuses nobody."""

    number: int
    """Of its trace."""
    audit: Audit
    request: RequestResult

    @property
    def reason(self) -> str:
        """Why it is put first, if it is."""
        request = self.request
        unrun = "It changed logic, and nothing was built or run afterwards." if request.unrun else ""
        back = "The user's next message reads as a correction." if request.corrected else ""
        return " ".join(filter(None, [request.gap or unrun, back]))

    @property
    def place(self) -> str:
        return f"{self.audit.title}, request {self.request.request} (from step {self.request.first_step})"

    @property
    def cells(self) -> dict[str, str]:
        request = self.request
        return {
            "asked": request.asked,
            "changed": some_of(list(dict.fromkeys(Path(name).name or name for name in request.changed))),
            "then ran": "; ".join(request.ran) or ("nothing" if request.changed else ""),
            "shipped": "; ".join(request.shipped),
            "agent said": request.claimed,
            "user said next": request.reply,
        }


def request_rows(audits: Sequence[Audit]) -> list[RequestRow]:
    """First come those where claim and evidence part or the user came back, and last those that changed nothing."""

    def weight(row: RequestRow) -> tuple[int, ...]:
        one = row.request
        return 2 * bool(one.gap) + one.corrected, one.unrun, bool(one.changed or one.shipped)

    rows = (RequestRow(number, audit, one) for number, audit in enumerate(audits, 1) for one in audit.requests)
    return sorted(rows, key=weight, reverse=True)


def requests_summary(rows: Sequence[RequestRow]) -> str:
    requests = [row.request for row in rows]
    return (
        f"{counted(len(rows), 'request')}. Claim and evidence part in {sum(bool(one.gap) for one in requests):,}, the "
        f"user came back with a correction after {sum(one.corrected for one in requests):,}, and "
        f"{sum(one.unrun for one in requests):,} ended on a change to logic that nothing ran."
    )


def terminal_lines(audited: AuditedLogs) -> Iterator[str]:
    audits = audited.audits
    yield scope(audited)
    rows = request_rows(audits)
    yield f"\n{requests_summary(rows)}"
    for row in rows[:_MOST_EXAMPLES]:
        yield f"  {row.place}: {row.reason}" if row.reason else f"  {row.place}"
        yield from (f"    {title:<16}{text}" for title, text in row.cells.items() if text)
    yield f"\n{_verdict(audits)}"
    yield from _warning_lines(audits)
    if replayed := replay_summary(audits):
        yield f"\n{replayed}"
        refusals = [(audit, refusal) for audit in audits for refusal in (audit.refusals or [])[:_MOST_EXAMPLES]]
        for audit, refusal in refusals[:_MOST_REFUSALS]:
            yield f"  {audit.title}, step {refusal.step}, {refusal.rule}: {refusal.advice}"
    is_quiet = not any(audit.warnings for audit in audits)  # then the shares are all 0%, understood or not
    compared = comparisons(audits, with_findings=not is_quiet)
    for table in filter(None, [*compared, auc_table(audits)]):
        yield from ["", table.title, *table.lines()]
    yield from ["", *differences(audits), PROCESS_NOTE]


def scope(audited: AuditedLogs) -> str:
    audits = audited.audits
    calls = [call for audit in audits for call in audit.calls]
    files = counted(len({audit.source for audit in audits}), "file")
    text = f"{counted(len(audits), 'trace')} with {counted(len(calls), 'call')}, from {files}."
    if unknown := Counter(
        one.tool if one.evidence == NO_RULE else one.evidence
        for one in calls
        if one.effect is Effect.UNKNOWN and one.status is not CallStatus.REJECTED
    ):
        share = unknown.total() / sum(audit.metrics.steps for audit in audits)
        text += (
            f" {share:.1%} of the steps have an unknown effect: {some_of([tool for tool, _ in unknown.most_common()])}."
        )
    return text + (f" Files or traces that cannot be read: {len(audited.unreadable)}." if audited.unreadable else "")


def _verdict(audits: Sequence[Audit]) -> str:
    """Having no warnings means something only for the traces that were understood."""
    levels = Counter(finding.severity for audit in audits for finding in audit.findings)
    unclear = [audit.title for audit in audits if not audit.is_understood]
    said = []
    critical, warnings = levels[Severity.CRITICAL], levels[Severity.WARNING]
    if critical or warnings:
        said.append(f"{counted(critical, 'critical finding')} and {counted(warnings, 'warning')}.")
    elif len(unclear) < len(audits):
        said.append("No warnings in the traces that were understood." if unclear else "No warnings.")
    if notes := levels[Severity.NOTE]:
        said.append(f"Left out, since they may be harmless: {counted(notes, 'note')}. --json and --out list them.")
    if unclear:
        cause = "since most of their calls have an unknown effect"
        said.append(f"Not understood, {cause}: {some_of(unclear)}. Give their tools' effects in a --policy file.")
    return "\n".join(said)


def _warning_lines(audits: Sequence[Audit]) -> Iterator[str]:
    """Yields a headline for each fault from warning up, worst first, with failed runs first among its examples."""
    groups = [examples for fault in Fault if (examples := _examples(audits, fault))]
    for examples in sorted(groups, key=lambda examples: examples[0].finding.severity.rank):
        worst = examples[0].finding
        share = f"{len(examples):,} of {counted(len(audits), 'trace')} ({len(examples) / len(audits):.1%})"
        yield f"\n{worst.finding} ({worst.severity}): in {share} the agent {MEANINGS[worst.finding]}."
        for audit, finding in examples[:_MOST_EXAMPLES]:
            yield f"  {audit.title}, {_step_list(finding.steps)}: {finding.summary}"
            yield f"    {finding.evidence[-1]}"


def _examples(audits: Sequence[Audit], fault: Fault) -> list[_Example]:
    """Returns the worst case of the fault in each trace that is warned of it."""
    examples = [
        _Example(audit, min(its_own, key=lambda one: (one.severity.rank, -len(one.steps))))
        for audit in audits
        if (its_own := [finding for finding in audit.warnings if finding.finding is fault])
    ]
    examples.sort(key=lambda one: (one.finding.severity.rank, one.audit.success is not False, -len(one.finding.steps)))
    return examples


def _step_list(steps: Sequence[int]) -> str:
    if len(steps) > 4 or (len(steps) > 2 and steps[-1] - steps[0] == len(steps) - 1):
        return f"steps {steps[0]}–{steps[-1]}"
    return f"{'steps' if len(steps) > 1 else 'step'} {', '.join(map(str, steps))}"


def replay_summary(audits: Sequence[Audit]) -> str | None:
    if audits[0].refusals is None:
        return None
    rules = Counter(refusal.rule for audit in audits for refusal in audit.refusals or ())
    stopped = sum(bool(audit.refusals) for audit in audits)
    traces = counted(len(audits), "trace")
    text = f"The policy would have refused {counted(rules.total(), 'call')} in {stopped:,} of {traces}"
    text += f" ({', '.join(f'{rule} {times:,}' for rule, times in rules.most_common())})." if rules else "."
    for success, noun in ((True, "successes"), (False, "failures")):
        if known := [audit for audit in audits if audit.success is success]:
            text += f" Of the {noun}: {sum(bool(audit.refusals) for audit in known):,} of {len(known):,}."
    return text
