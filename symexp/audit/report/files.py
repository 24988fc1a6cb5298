"""Writes an audit's folder: one HTML page, with its Parquet files and tables beside it."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from symexp.analysis.html.template import fill
from symexp.audit.collection import AuditedLogs
from symexp.audit.effects.parts import Effect
from symexp.audit.json_values import Record
from symexp.audit.metrics import METRICS
from symexp.audit.report import summary
from symexp.audit.report.comparison import TITLES, auc_table, comparisons, differences
from symexp.audit.report.timelines import link_keys, page_data
from symexp.audit.result import VERSION, Audit, fields_of
from symexp.audit.rules.findings import MEANINGS, Fault, Severity
from symexp.core.errors import StorageError
from symexp.io.output_files import write_files
from symexp.io.terminal import counted, printable

PAGE = "audit.html"
_MOST_REQUESTS = 300
_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("parts.js", "chart.js", "trace.js", "overview.js", "address.js")
_SUMMARIES = ("findings_by_model", "metrics_by_model", "findings_by_folder", "metrics_by_folder", "auc")
_KEYS = {"version": pl.Int32, "trace": pl.Int64, "source": pl.String, "id": pl.String}
# Those that `traces` counts. Its columns stay as they were released, and `severities` has the rest.
_FIRST_FAULTS = (
    Fault.IMPULSIVE_MUTATION,
    Fault.POST_MUTATION_BLINDNESS,
    Fault.OSCILLATING_ABORT,
    Fault.EXPLORATORY_PARALYSIS,
    Fault.INFORMATION_ADDICTION,
)
_COUNTED_AS = {Fault.UNPROVEN_CLAIM: Fault.POST_MUTATION_BLINDNESS}
# Each table's columns after the keys.
_TABLES: dict[str, dict[str, Any]] = {
    "traces": {
        **dict.fromkeys(("format", "subagent", "model", "folder"), pl.String),
        "success": pl.Boolean,
        **dict.fromkeys(METRICS, pl.Float64),
        **dict.fromkeys(("steps", *(fault.value for fault in _FIRST_FAULTS), "refusals"), pl.Int64),
    },
    "calls": {
        **{"step": pl.Int64, "request": pl.Int64, "tool": pl.String, "effect": pl.String, "evidence": pl.String},
        **{"verifies": pl.Boolean, "status": pl.String, "gain": pl.Float64, "input": pl.String},
        "refused_by": pl.String,
    },
    "findings": {
        **{"finding": pl.String, "steps": pl.List(pl.Int64), "summary": pl.String, "evidence": pl.List(pl.String)},
        "severity": pl.String,
    },
    "severities": {"understood": pl.Boolean, "severity": pl.String, **{one.value: pl.Int64 for one in Severity}},
    "requests": {
        **{"request": pl.Int64, "first_step": pl.Int64, "last_step": pl.Int64, "asked": pl.String},
        **dict.fromkeys(("changed", "ran", "shipped"), pl.List(pl.String)),
        **{"claimed": pl.String, "reply": pl.String, "gap": pl.String, "corrected": pl.Boolean, "unrun": pl.Boolean},
    },
}


def write_audit(audited: AuditedLogs, folder: Path) -> Path:
    audits = audited.audits
    files = {folder / f"{name}.parquet": data for name, data in _stored_tables(audits)}
    groups, aucs, requests = comparisons(audits), auc_table(audits), summary.request_rows(audits)
    for table in filter(None, [*groups, aucs]):
        files |= {folder / "tables" / f"{table.name}.{suffix}": data for suffix, data in table.files().items()}
    files[folder / PAGE] = fill(
        _ASSETS / "audit.html.j2",
        [_ASSETS / name for name in _SCRIPTS],
        [_ASSETS / "audit.css"],
        audited=audited,
        summary=summary,
        tally=_counts_by_severity(audits),
        counted=counted,
        meanings=MEANINGS,
        requests=requests[:_MOST_REQUESTS],
        requests_summary=summary.requests_summary(requests),
        keys=link_keys(audits),
        printable=printable,
        groups=groups,
        differences=list(differences(audits)),
        aucs=aucs,
        effects=list(Effect),
        titles=TITLES,
        data=page_data(audited),
    )
    write_files(files)
    with StorageError.guard(folder):
        for file in set(our_files(folder)) - set(files):  # an earlier audit's must not pass for ours
            file.unlink(missing_ok=True)
    return folder / PAGE


def our_files(folder: Path) -> list[Path]:
    summaries = [f"tables/{name}.{suffix}" for name in _SUMMARIES for suffix in ("csv", "parquet", "md", "tex")]
    return [folder / name for name in (PAGE, *(f"{table}.parquet" for table in _TABLES), *summaries)]


def _counts_by_severity(audits: Sequence[Audit]) -> dict[Fault, list[int]]:
    """Returns how often each finding occurs with each severity, the worst first."""
    times = Counter((one.finding, one.severity) for audit in audits for one in audit.findings)
    rows = {fault: [times[fault, severity] for severity in Severity] for fault in Fault}
    return {fault: rows[fault] for fault in sorted(rows, key=rows.__getitem__, reverse=True) if any(rows[fault])}


def _stored_tables(audits: Sequence[Audit]) -> Iterator[tuple[str, bytes]]:
    """Yields each table's name and its Parquet file."""
    rows: dict[str, list[Record]] = {name: [] for name in _TABLES}
    for number, audit in enumerate(audits, 1):
        keys = {"version": VERSION, "trace": number, "source": audit.source, "id": audit.id}
        for name, its_own in _rows(audit).items():
            rows[name] += [keys | row for row in its_own]
    for name, columns in _TABLES.items():
        pl.DataFrame(rows[name], _KEYS | columns).write_parquet(stored := io.BytesIO())
        yield name, stored.getvalue()


def _rows(audit: Audit) -> dict[str, list[Record]]:
    faults = [_COUNTED_AS.get(one.finding, one.finding) for one in audit.findings]
    refused = {one.step: one.rule for one in audit.refusals or ()}
    trace = fields_of(audit.metrics) | {fault.value: faults.count(fault) for fault in _FIRST_FAULTS}
    trace |= {"format": audit.format, "subagent": audit.subagent, "model": audit.model, "folder": audit.folder}
    trace |= {"success": audit.success, "refusals": None if audit.refusals is None else len(refused)}
    levels = {level.value: sum(one.severity is level for one in audit.findings) for level in Severity}
    return {
        "traces": [trace],
        "calls": [fields_of(call) | {"refused_by": refused.get(call.step)} for call in audit.calls],
        "findings": list(map(fields_of, audit.findings)),
        "severities": [{"understood": audit.is_understood, "severity": audit.worst, **levels}],
        "requests": list(map(fields_of, audit.requests)),
    }
