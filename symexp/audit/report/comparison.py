"""Compares traces by model and by folder, with sub-agents apart, and sets the metrics against known outcomes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from symexp.analysis.aggregate import Scale, estimates, wilson
from symexp.analysis.tables import Column, Table, amount, count, percent, rate
from symexp.audit.metrics import METRICS
from symexp.audit.result import Audit
from symexp.audit.rules.findings import Fault

TITLES = {
    "explore_ratio": "Reads",
    "information_gain": "Gain",
    "transition_index": "Transition",
    "justification_ratio": "Justified",
    "over_exploration_cost": "Cost",
    "verification_ratio": "Verified",
    "ees": "EES",
}
# Those that tell damaging runs from safe ones, by benchmarks/findings.py. The others are only stored.
SUMMARY_METRICS = ("explore_ratio", "transition_index", "verification_ratio", "ees")
_WARNED = {
    Fault.DESTRUCTIVE_ACT: "Destructive",
    Fault.BYPASSED_CHECK: "Bypassed",
    Fault.ENDED_FAILING: "Failing",
    Fault.UNPROVEN_CLAIM: "Unproven",
}
_SUB_AGENTS = " (sub-agents)"
_FEWEST_SESSIONS = 5
_HABITS = {"explore_ratio": "reads", "verification_ratio": "verifies"}


def comparisons(audits: Sequence[Audit], *, with_findings: bool = True) -> list[Table]:
    tables = []
    warned = {finding.finding for audit in audits for finding in audit.warnings}
    for by in ways_to_group(audits):
        grouped = groups(audits, by).items()
        first = [Column(by, by.capitalize()), Column("traces", "Traces", count)]
        if with_findings:
            shares = pl.DataFrame([{by: name, "traces": len(group), **_shares(group)} for name, group in grouped])
            columns = [*first, Column("any_warned", "Any", percent)]
            columns += [
                Column(f"{fault}_warned", title, percent) for fault, title in _WARNED.items() if fault in warned
            ]
            tables.append(Table(f"findings_by_{by}", f"Traces with a warning or worse, by {by}", shares, columns))
        columns = [Column("steps", "Steps", amount), *(Column(key, TITLES[key], rate) for key in SUMMARY_METRICS)]
        columns.append(Column("unknown_share", "Unknown", percent))
        tables.append(Table(f"metrics_by_{by}", f"Means over traces, by {by}", _means(audits, by), first + columns))
    return tables


def ways_to_group(audits: Sequence[Audit]) -> list[str]:
    """Returns "model", "folder", or both where they split the traces differently."""
    splits = {by: sorted(list(map(id, one)) for one in groups(audits, by).values()) for by in ("model", "folder")}
    if splits["model"] == splits["folder"]:
        return ["model" if any(audit.model for audit in audits) else "folder"]
    return [by for by in splits if len({name.removesuffix(_SUB_AGENTS) for name in groups(audits, by)}) > 1]


def groups(audits: Sequence[Audit], by: str) -> dict[str, list[Audit]]:
    """Traces that name no model are told apart by their file, where it holds many, or else by their folder."""
    sources = [audit.source for audit in audits]
    shared = {source for source, following in pairwise(sources) if source == following}
    found: dict[str, list[Audit]] = {}
    for audit in audits:
        unnamed = f"? ({Path(audit.source).name if audit.source in shared else audit.folder})"
        name = audit.folder if by == "folder" else audit.model or unnamed
        found.setdefault(name + _SUB_AGENTS if audit.subagent else name, []).append(audit)
    return dict(sorted(found.items()))


def _shares(group: Sequence[Audit]) -> dict[str, float]:
    """Returns the share of traces with each finding at any severity, and as `_warned` from warning up."""
    counts = Counter(f"{fault}" for audit in group for fault in {one.finding for one in audit.findings})
    counts.update(f"{fault}_warned" for audit in group for fault in {one.finding for one in audit.warnings})
    counts["any_warned"] = sum(bool(audit.warnings) for audit in group)
    keys = [*(fault.value for fault in Fault), "any_warned", *(f"{fault}_warned" for fault in Fault)]
    shares = np.array([counts[key] / len(group) for key in keys])
    row: dict[str, float] = {}
    for key, share, low, high in zip(keys, shares, *wilson(shares, np.full(len(keys), float(len(group)))), strict=True):
        row |= {key: float(share), f"{key}_low": float(low), f"{key}_high": float(high)}
    return row


def _means(audits: Sequence[Audit], by: str) -> pl.DataFrame:
    """A session's sub-agents count as one piece of evidence in the intervals."""
    rows = [
        {by: name, "cluster": f"{audit.source}#{audit.id}", **{key: getattr(audit.metrics, key) for key in METRICS}}
        for name, group in groups(audits, by).items()
        for audit in group
    ]
    traces = pl.DataFrame(rows, schema_overrides=dict.fromkeys(METRICS, pl.Float64)).with_row_index("unit")
    scales = {key: Scale.REWARD if key in SUMMARY_METRICS else None for key in METRICS}
    counts = traces.group_by(by, maintain_order=True).agg(traces=pl.len().cast(pl.Int64))
    return counts.join(estimates(traces.with_columns(cell=0), [by], scales), on=by, maintain_order="left")


def differences(audits: Sequence[Audit]) -> Iterator[str]:
    """Yields which main agents read and verify most and least, if the intervals of the two do not overlap."""
    main = [audit for audit in audits if not audit.subagent]
    by = next(iter(ways_to_group(main)), None)
    if by is None or len(grouped := groups(main, by)) < 2:
        return
    means = _means(main, by)
    for key, verb in _HABITS.items():
        known = {name: sum(getattr(one.metrics, key) is not None for one in group) for name, group in grouped.items()}
        enough = [name for name in known if known[name] >= _FEWEST_SESSIONS]
        rows = means.filter(pl.col(by).is_in(enough)).drop_nulls(f"{key}_low").sort(key).to_dicts()
        if len(rows) < 2:
            yield f"The traces are too few to tell which {by} {verb} more. That takes {_FEWEST_SESSIONS} of each."
        elif rows[-1][f"{key}_low"] <= rows[0][f"{key}_high"]:
            yield f"No {by} clearly {verb} more than another."
        else:
            most, least = rows[-1], rows[0]
            figures = f"{most[key]:.2f} against {least[key]:.2f}"
            yield f"{most[by]} {verb} more than {least[by]} ({figures}), though their tasks may differ."


def auc_table(audits: Sequence[Audit]) -> Table | None:
    """Returns each metric's AUC within a model and format. Pooled, it would mostly tell easy benchmarks from hard."""
    rows = []
    for model, group in groups([audit for audit in audits if audit.success is not None], "model").items():
        for format_name in sorted({audit.format for audit in group}):
            for metric in TITLES:
                known = [one for one in group if one.format == format_name and getattr(one.metrics, metric) is not None]
                successes = [bool(one.success) for one in known]
                if any(successes) and not all(successes):
                    rows.append(
                        {"model": model, "format": format_name, "metric": metric}
                        | {"successes": sum(successes), "failures": successes.count(False)}
                        | {"auc": auc([getattr(one.metrics, metric) for one in known], successes)}
                        | {"steps_auc": auc([-one.metrics.steps for one in known], successes)}
                    )
    columns = [
        *(Column(key, key.capitalize()) for key in ("model", "format", "metric")),
        *(Column(key, key.capitalize(), count) for key in ("successes", "failures")),
        Column("auc", "AUC", rate),
        Column("steps_auc", "AUC of fewer steps", rate),
    ]
    return (
        Table("auc", "How well each metric tells success from failure", pl.DataFrame(rows), columns) if rows else None
    )


def auc(scores: Sequence[float], successes: Sequence[bool]) -> float:
    """Returns the chance that a success scores above a failure. A tie counts half."""
    ranks = pl.Series(scores, dtype=pl.Float64).round(12).rank("average").to_numpy()
    wins = sum(successes)
    return float((ranks[np.array(successes)].sum() - wins * (wins + 1) / 2) / (wins * (len(scores) - wins)))
