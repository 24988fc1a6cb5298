"""The section of paired comparisons."""

from typing import Any

import polars as pl

from symexp.report.figures.forest import LABEL_WIDTH, Panel, forest, upper_limit
from symexp.report.figures.style import wrapped
from symexp.report.ranking import SIGNIFICANT
from symexp.report.sections import Section
from symexp.report.tables import Table


def comparison_sections(table: Table, title: str = "Paired comparisons") -> list[Section]:
    if table.frame.is_empty():
        return []
    pairs: dict[tuple[str | None, str], dict[str, Any]] = {}
    for row in table.frame.filter(pl.col("worlds") > 0).to_dicts():
        label = f"{wrapped(row['first'], LABEL_WIDTH)}\n{wrapped('minus ' + row['second'], LABEL_WIDTH)}"
        pair = pairs.setdefault((row.get("cell"), label), {"heading": row.get("cell"), "label": label})
        pair |= {row["metric"] + end: row[f"difference{end}"] for end in ("", "_low", "_high")}
        pair[f"{row['metric']}_hollow"] = row["p_holm"] >= SIGNIFICANT
    rows = list(pairs.values())
    limits = {metric: upper_limit(rows, metric) for metric in table.frame["metric"].unique(maintain_order=True)}
    panels = [
        Panel(metric, f"Difference in\n{metric.replace('_', ' ')}", (-most, most)) for metric, most in limits.items()
    ]
    description = f"Differences on shared worlds, with 95% intervals. A filled dot has Holm's p below {SIGNIFICANT}."
    return [Section(title, [], forest(table.name, description, rows, panels), [table])]
