"""`symexp audit`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from symexp.audit.collection import audit_logs
from symexp.audit.outcomes import read_outcomes, with_outcomes
from symexp.audit.policy import Policy
from symexp.audit.result import Audit, fields_of
from symexp.audit.rules.findings import Fault, Severity
from symexp.core.errors import UsageError, suggest
from symexp.io.terminal import counted, printable, tell, warn


def audit(
    paths: Sequence[Path],
    policy_file: Path | None,
    outcome_files: Sequence[Path],
    fail_on: Sequence[str],
    out: Path | None,
    as_json: bool,
) -> int:
    fatal = _fatal_names(fail_on)
    policy = Policy.load(policy_file) if policy_file else None
    outcomes = {file: read_outcomes(file.expanduser()) for file in outcome_files}
    not_logs = [file.expanduser() for file in (policy_file, *outcomes) if file]
    if out:
        from symexp.audit.report.files import our_files

        not_logs += our_files(out := out.expanduser())
    audited = audit_logs([path.expanduser() for path in paths], policy, not_logs, _show_progress)
    _show_progress(0, 0)
    if not audited.audits:
        problems = [f"cannot read {problem}" for problem in audited.unreadable]
        raise UsageError("\n".join(problems) or f"there is no log in {', '.join(map(str, paths))}. Check the path.")
    audited.audits, warnings = with_outcomes(audited.audits, outcomes)
    audited.warnings += warnings

    if as_json:
        for one in audited.audits:
            line = fields_of(one) | {"severity": one.worst, "understood": one.is_understood}
            print(json.dumps(line, allow_nan=False, default=fields_of))
    else:
        from symexp.audit.report.summary import terminal_lines

        print(printable("\n".join(terminal_lines(audited))), flush=True)
    for warning in audited.warnings:
        warn(warning)
    for problem in audited.unreadable:
        tell(f"Error: cannot read {problem}")
    if out:
        from symexp.audit.report.files import write_audit

        (tell if as_json else print)(printable(f"Report, with its tables beside it: {write_audit(audited, out)}"))
    elif not as_json:
        tell("Add --out DIR for a report with each trace's timeline.")
    reasons = _failures(audited.audits, fatal) if fatal else []
    if reasons:
        tell(f"Failed, as --fail-on asks: found {', '.join(reasons)}.")
    return 1 if reasons or audited.unreadable else 0


def _fatal_names(wanted: Sequence[str]) -> set[str]:
    """Returns the findings and severities that fail the audit."""
    names = {name.strip().lower().replace("-", "_") for text in wanted for name in text.split(",")}
    known = [Severity.CRITICAL, Severity.WARNING, "any", *Fault]
    if unknown := sorted(names.difference(known)):
        raise UsageError(f"--fail-on cannot be {unknown[0]!r}. {suggest(unknown[0], list(map(str, known)))}")
    if "any" in names:
        return set(Severity)
    if Fault.POST_MUTATION_BLINDNESS in names:  # an unproven claim is its worst form
        names.add(Fault.UNPROVEN_CLAIM)
    return names | {Severity.CRITICAL} if Severity.WARNING in names else names


def _failures(audits: Sequence[Audit], fatal: set[str]) -> list[str]:
    findings = (one for audit in audits for one in audit.findings if one.finding in fatal or one.severity in fatal)
    reasons = sorted({f"{one.finding} ({one.severity})" for one in findings})
    if unclear := sum(not audit.is_understood for audit in audits):
        reasons.append(f"{counted(unclear, 'trace')} not understood")
    return reasons


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[KReading file {done + 1:,} of {total:,}" if total else "\r\x1b[K", end="", file=sys.stderr)
