"""The figures of a sweep over search tasks."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from symexp.analysis.figures.charts import Panel, curves, difference_panel, forest, system_rows, upper_limit
from symexp.analysis.systems import Grouped
from symexp.analysis.tables import Plot
from symexp.tasks.search.report.tables import BASELINE, Scaling


def rewards(grouped: Grouped, frame: pl.DataFrame) -> list[Plot]:
    rows = system_rows(grouped, frame.with_columns(heading="cell"))
    panels = [Panel("reward", "Reward", (0, 1))]
    if frame["gap"].is_not_null().any():
        panels.append(difference_panel("gap", f"Gap to {BASELINE}", rows))
    description = "Reward, and the gap to the baseline on the same instances, with 95% intervals."
    return forest("search", description, rows, panels)


def commitment(grouped: Grouped, frame: pl.DataFrame) -> list[Plot]:
    rows = system_rows(grouped, frame.with_columns(heading="cell"))
    panels = [
        Panel("last_departure", "Last departure (query)", (0, upper_limit(rows, "queries"))),
        Panel("refining_share", "Refining queries", (0, 1), as_percent=True),
        Panel("coverage", "Coverage", (0, 1), as_percent=True),
    ]
    return forest("commitment", "Measures of early commitment, with 95% intervals.", rows, panels)


def best_so_far(grouped: Grouped, frame: pl.DataFrame) -> list[Plot]:
    panels = _by_cell(frame.rename({"query": "x"}), "reward", as_percent=False)
    return curves("best_so_far", "Mean reward after each query.", grouped, panels, "Queries made", "Mean reward")


def scaling(grouped: Grouped, scalings: Sequence[Scaling]) -> list[Plot]:
    frames = [_points_and_law(one) for one in scalings if one.points.height]
    if not frames:
        return []
    description = "The share of successes at each budget. Dashed lines are the fitted law."
    panels = _by_cell(pl.concat(frames), "success", as_percent=True)
    return curves("scaling", description, grouped, panels, "Budget, in queries", "Success")


def _points_and_law(one: Scaling) -> pl.DataFrame:
    """Return the measured points, and the fitted law at every budget between them, so that it is drawn as a curve."""
    queries = np.arange(one.points["queries"][0], one.largest + 1)
    fitted = np.full(len(queries), np.nan) if isinstance(one.law, str) else one.law.chance(queries / one.largest)
    return (
        pl.DataFrame({"queries": queries, "fit": fitted})
        .join(one.points, on="queries", how="left", maintain_order="left")
        .select("fit", "success", cell=pl.lit(one.cell), system=pl.lit(one.system), x="queries")
    )


def _by_cell(frame: pl.DataFrame, key: str, *, as_percent: bool) -> dict[Panel, pl.DataFrame]:
    """Return a panel for each condition, with its rows."""
    return {Panel(key, own["cell"][0], (0, 1), as_percent): own for own in frame.partition_by("cell")}
