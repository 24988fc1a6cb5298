"""Sets systems beside the 29 models on the leaderboard of (EXPLO)²-Bench. See docs/results.md.

`leaderboard.csv` has the figures that Park, Kim, Jeong, Ghodsi and Lee publish. `leaderboard_worlds.txt` has the
start of the `world_id` of each of their 250 v2 maps, which is a hash of its content and its budget.
"""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from symexp.analysis.aggregate import ratio
from symexp.analysis.measures import ERROR_KINDS, ERROR_RATES, SUCCESS
from symexp.analysis.regression import Line, least_squares
from symexp.analysis.systems import Grouped
from symexp.analysis.tables import SYSTEM, Column, Plot, Section, Table, count, percent, rate
from symexp.io.terminal import listed

_FOLDER = Path(__file__).parent
MAPS, ID_LENGTH = 250, 10
_MOST_TOLD = 2
_ON_MAPS, _ELSEWHERE, _THEIRS = "these results, on their maps", "these results, on other maps", "published"
_ABOUT = (
    "Park, Kim, Jeong, Ghodsi and Lee publish results for 29 open-weight models on the 250 v2 maps of (EXPLO)²-Bench, "
    "without and with a reasoning output. As there, the rates here are pooled over all steps. Their prompts differ "
    "from ours. A system that has finished all those maps is ranked among their models in the same mode."
)


@cache
def published() -> pl.DataFrame:
    """Return the authors' rows, with the rates that follow from their counts."""
    return pl.read_csv(_FOLDER / "leaderboard.csv").select(
        "mode",
        "episodes",
        system="model",
        success=pl.col("successes") / pl.col("episodes"),
        exploration_error=pl.col("exploration_errors") / pl.col("exploration_steps"),
        exploitation_error="exploitation_error",
    )


def published_line(rows: pl.DataFrame, kind: str) -> Line:
    """Return our fit of success on the logarithm of one rate, for some of the published rows."""
    line = least_squares([(np.log10(error), y) for error, y in rows.select(f"{kind}_error", "success").rows()])
    assert isinstance(line, Line)
    return line


class Leaderboard:
    """`is_comparable` is false if the errors were not counted by the benchmark's rule. It then has no rows."""

    def __init__(self, grouped: Grouped, *, is_comparable: bool) -> None:
        self._grouped, self._is_comparable = grouped, is_comparable

    @cached_property
    def own(self) -> pl.DataFrame:
        """A row for each system: on the benchmark's maps if it has finished them all, and else on all its worlds.

        Scripted agents have one only in the first case, and a mock has none.
        """
        systems, maps = self._grouped.systems, (_FOLDER / "leaderboard_worlds.txt").read_text().split()
        labels = [label for label, one in systems.items() if one.plays_alone and not one.is_mock]
        is_theirs = pl.col("world_id").str.head(ID_LENGTH).is_in(maps)
        episodes = self._grouped.episodes_of(labels if self._is_comparable else []).with_columns(
            maps=pl.col("world_id").filter(is_theirs).n_unique().over("system").cast(pl.Int64),
            weight=1 / pl.len().over("system", "world_id"),
        )
        is_whole = pl.col("maps") == MAPS
        is_scripted = pl.col("system").is_in([label for label in labels if systems[label].is_scripted])

        def pooled(part: str | pl.Expr, whole: str | pl.Expr) -> pl.Expr:
            return ratio(pl.col("weight").dot(part), pl.col("weight").dot(whole))

        solved = pl.col("success").cast(pl.Float64)
        rows = (
            episodes.filter(pl.when(is_whole).then(is_theirs).otherwise(~is_scripted))
            .group_by("system")
            .agg(
                pl.col("maps").first(),
                *(pooled(f"{kind}_error_count", f"{kind}_steps").alias(f"{kind}_error") for kind in ERROR_KINDS),
                episodes=pl.len().cast(pl.Int64),
                success=pl.col("weight").dot(solved) / pl.col("weight").sum(),
                budget_used_on_success=pooled(solved * pl.col("steps") / pl.col("budget").clip(1), solved),
            )
        )
        modes = {
            label: "reasoning" if systems[label].all_settings.get("prompt.reasoning") else "default" for label in labels
        }
        rows = rows.with_columns(mode=pl.col("system").replace_strict(modes, return_dtype=pl.String))
        ranks = [
            1 + published().filter(pl.col("success") > success + 1e-12, mode=mode).height if maps == MAPS else None
            for success, mode, maps in rows.select("success", "mode", "maps").rows()
        ]
        return self._grouped.in_order(rows.with_columns(rank=pl.Series(ranks, dtype=pl.Int64)))

    def places(self) -> Iterator[str]:
        """Yield a sentence on where the best systems that have finished all the maps would stand."""
        ranked = self.own.drop_nulls("rank").sort("success", descending=True, maintain_order=True)
        for row in ranked.head(_MOST_TOLD).to_dicts():
            used = row["budget_used_on_success"]
            yield (
                f"On the benchmark's {MAPS} maps, {self._grouped.names[row['system']]} solves {percent(row['success'])}"
                f"{f' and uses {used:.0%} of the budget when it does' if used else ''}. That would be place "
                f"{row['rank']} beside the {published().filter(mode=row['mode']).height} published models in "
                f"{row['mode']} mode, which had other prompts."
            )

    def published_fit(self) -> Iterator[str]:
        """Yield the published fit, and where a few systems lie against it."""
        if self.own.is_empty():
            return
        mode = self.own["mode"][0]
        rows = published().filter(mode=mode)
        lines = [published_line(rows, kind) for kind in ERROR_KINDS]
        yield (
            f"Published by the benchmark's authors for {rows.height} real models in {mode} mode, "
            f"{'with other prompts' if self.own['rank'].null_count() == 0 else 'on other maps and prompts'}: "
            f"R² {lines[0].r2:.3f} for exploration and {lines[1].r2:.3f} for exploitation."
        )
        if 0 < (own := self.own.filter(pl.col("exploration_error") > 0, mode=mode)).height <= _MOST_TOLD:
            clauses = [
                f"{np.clip(lines[0].intercept + lines[0].slope * np.log10(error), 0, 1):.0%} at the pooled exploration "
                f"error of {self._grouped.names[system]} ({rate(error)}), which solves {success:.0%}"
                for system, error, success in own.select("system", "exploration_error", "success").rows()
            ]
            yield f"Their line gives {', and '.join(clauses)}."

    def section(self) -> Section:
        source = pl.when(pl.col("rank").is_null()).then(pl.lit(_ELSEWHERE)).otherwise(pl.lit(_ON_MAPS))
        rank = pl.col("success").rank("min", descending=True).over("mode").cast(pl.Int64)
        theirs = published().filter(pl.col("mode").is_in(self.own["mode"].to_list()))
        theirs = theirs.with_columns(source=pl.lit(_THEIRS), rank=rank)
        rows = pl.concat([self.own.with_columns(source=source), theirs], how="diagonal")
        rows = rows.sort("mode", "success", descending=[False, True], maintain_order=True)
        columns = [Column("mode", "mode"), Column("rank", "place", count), SYSTEM]
        columns += [Column("source", "source"), *(one.column for one in (SUCCESS, *ERROR_RATES))]
        columns.append(Column("budget_used_on_success", "budget used on success", percent))
        is_placed = self.own["rank"].count() > 0
        table = Table(
            "leaderboard", "Beside the published models, with pooled error rates", rows, columns, is_long=not is_placed
        )
        begun = [
            f"{self._grouped.names[system]} ({maps})"
            for system, maps in self.own.select("system", "maps").rows()
            if 0 < maps < MAPS
        ]
        about = [_ABOUT, *([f"These have finished only some of the maps: {listed(begun)}."] if begun else [])]
        return Section("The benchmark's leaderboard", about, self._plots(), [table], is_open=is_placed)

    def _plots(self) -> list[Plot]:
        from symexp.analysis.figures.regression import Backdrop, beside_published

        plots: list[Plot] = []
        for (mode,), own in self.own.sort("mode", maintain_order=True).partition_by("mode", as_dict=True).items():
            rows = published().filter(mode=mode)
            where = "other prompts" if own["rank"].null_count() == 0 else "other maps and prompts"
            lines = {kind: published_line(rows, kind) for kind in ERROR_KINDS}
            credit = f"Crosses: the leaderboard of (EXPLO)²-Bench in {mode} mode (Park et al.), from {where}."
            backdrop, description = Backdrop(credit, rows.to_dicts(), lines), "Success against pooled error rates."
            name = f"leaderboard_{mode}" if plots else "leaderboard"
            plots.append(Plot(name, description, partial(beside_published, self._grouped, own.to_dicts(), backdrop)))
        return plots
