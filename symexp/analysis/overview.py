"""The tables of who played: each system's totals with their notes, its pass@k, and each model across tasks."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from symexp.analysis.aggregate import Scale, estimates, total, with_ends
from symexp.analysis.cautions import cautions_by
from symexp.analysis.systems import TOOL_CALLS, Grouped
from symexp.analysis.tables import CONDITION, COST, EPISODES, SYSTEM, Column, Table, count, percent
from symexp.io.terminal import some_of

_MOST_NOTES = 6
_USUAL_TRIES = (1, 2, 3, 4, 5, 8, 10, 20, 50, 100)
_VISIBLE = 0.0005
_USAGE = ("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "cost")
_MOST_PROFILES = 4
_MOST_CLAUSES = 4
_PROFILE_COLUMNS = [Column("model", "model"), Column("cell", "task"), SYSTEM, EPISODES]


def with_totals(grouped: Grouped, keys: Sequence[str], figures: pl.DataFrame) -> pl.DataFrame:
    """Returns the figures with who played, how much of the plan is done, and the tokens and cost.

    There is a row for all that was planned, even with no episode done. A sum with an unknown part is unknown.
    """
    scores = [name for name in figures.columns if f"{name}_low" in figures.columns and name in grouped.episodes.columns]
    bases = {f"{name}_episodes": pl.col(name).count().cast(pl.Int64) for name in scores}
    bases["solved"] = pl.when(pl.col("success").count() > 0).then(pl.col("success").sum().cast(pl.Int64))
    done = grouped.episodes.group_by(keys).agg(
        *map(total, _USAGE), episodes=pl.len(), worlds=pl.col("layout").n_unique(), **bases
    )
    failed = grouped.results.missing.group_by(keys).agg(failed=(pl.col("failed_tries") > 0).sum())
    who = ("agent", "model", "prompt", "system_id")
    planned = grouped.results.planned(*keys, *who).group_by(keys).agg(pl.col(who).first(), planned=pl.len())
    rows = planned.join(done, on=keys, how="left").join(failed, on=keys, how="left").join(figures, on=keys, how="left")
    counts = pl.col("planned", "episodes", "failed", "worlds").fill_null(0).cast(pl.Int64)
    name = pl.col("system").replace_strict(grouped.names, return_dtype=pl.String).alias("label")
    return rows.select(*keys, *who, counts, *figures.drop(keys).columns, *_USAGE, name, *bases)


def row_keys(rows: pl.DataFrame) -> list[str]:
    """Returns the columns that name a row of systems. Some tasks have one for each condition too."""
    return ["system", "cell"] if "cell" in rows.columns else ["system"]


def overview_table(task: str, rows: pl.DataFrame, columns: Sequence[Column], *first: Column) -> Table:
    """Returns the table that opens a task's report. `first` are columns that go before the system."""
    cost = [COST] if rows["cost"].is_not_null().any() else []
    shown = [*first, SYSTEM, EPISODES, *columns, *cost]
    return Table("overview", f"Systems on {task}", rows, shown)


def count_terms(table: Table) -> Iterator[str]:
    """Yields what a reader needs in order to square a table's figures with its counts of episodes."""
    rows = table.shown_rows()
    if any(column.basis(row) for row in rows for column in table.columns):
        yield "n: the episodes that a figure rests on. The others had no step that counts towards it."
    if any(column.key == "success" for column in table.columns):
        uneven = [
            f"{row['system']} solved {row['solved']:,} of {row['episodes']:,}"
            for row in rows
            if row.get("solved") is not None and abs(row["solved"] / row["episodes"] - row["success"]) > _VISIBLE
        ]
        if uneven:
            yield f"Conditions and worlds weigh the same, whatever their episodes. By count, {some_of(uneven)}."


def system_notes(grouped: Grouped, rows: pl.DataFrame) -> list[str]:
    """Returns what a reader must know beside the systems' figures."""
    keys = row_keys(rows)
    cautions = cautions_by(grouped, keys)
    notes: dict[str, list[str]] = {}
    for label, *key in rows.select("label", *keys).iter_rows():
        for note in cautions.get(tuple(key), ()):
            notes.setdefault(note, []).append(" on ".join([label, *key[1:]]))
    return [*(f"{some_of(names, _MOST_NOTES)}: {note}" for note, names in notes.items()), *_note_on_tool_calls(grouped)]


def _note_on_tool_calls(grouped: Grouped) -> Iterator[str]:
    """Yields a note if models answered in different ways, which names show only where one model did both."""
    native, in_text = (
        {one.model for one in grouped.systems.values() if one.model and one.all_settings.get(TOOL_CALLS) is flag}
        for flag in (True, False)
    )
    if native - in_text and in_text - native:
        yield (
            f"{some_of(sorted(map(str, native - in_text)))} played by native tool calls, and "
            f"{some_of(sorted(map(str, in_text - native)))} by JSON in text, which may explain part of a gap. "
            "Set agent.tool_calls to make all play alike."
        )


def systems_json(grouped: Grouped, rows: pl.DataFrame) -> list[dict[str, Any]]:
    """Returns the rows for the JSON line, each with the settings that set its system apart."""
    settings = {label: {**system.settings, **system.worlds} for label, system in grouped.systems.items()}
    return [{**row, "settings": settings[row["system"]]} for row in rows.to_dicts()]


def pass_at_k(grouped: Grouped, keys: list[str]) -> Table:
    """Returns a row for each value of the keys and each k. It is empty unless some worlds were played repeatedly."""
    tries = pl.col("tries")
    worlds = (
        grouped.episodes.drop_nulls("success")
        .group_by("system", "cell", "unit", maintain_order=True)
        .agg(pl.col("cluster").first(), tries=pl.len(), failures=(~pl.col("success")).sum())
        .with_columns(fewest=tries.min().over(keys))
        .filter(pl.col("fewest") > 1)
    )
    outcomes = worlds.select("tries", "failures", "fewest").unique().rows()
    chances = [
        (n, failures, fewest, k, 1 - math.comb(failures, k) / math.comb(n, k))
        for n, failures, fewest in outcomes
        for k in sorted({*_USUAL_TRIES, fewest})
        if k <= fewest
    ]
    schema = {**worlds.select("tries", "failures", "fewest").schema, "k": pl.Int64(), "pass_at_k": pl.Float64()}
    worlds = worlds.join(
        pl.DataFrame(chances, schema, orient="row"), on=["tries", "failures", "fewest"], maintain_order="left"
    )
    rows = estimates(worlds, [*keys, "k"], {"pass_at_k": Scale.SHARE}).sort(*keys, "k")
    where = [CONDITION] if "cell" in keys else []
    columns = [SYSTEM, *where, Column("k", "k", count), Column("pass_at_k", "pass@k", percent)]
    return Table("pass_at_k", "Success within k tries", grouped.in_order(rows), columns)


class Profile(NamedTuple):
    """One report's part of the table of models across tasks."""

    rows: pl.DataFrame
    """The rows have `model`, `cell` (the name of the task or condition), `system`, `episodes` and the columns."""
    columns: Sequence[Column]
    clauses: Mapping[str, Sequence[str]]
    """Clauses on each system, such as "on the maze, 40% success"."""


def profile_table(profiles: Sequence[Profile]) -> Table:
    """Returns the rows of the models that have played several kinds of task."""
    parts: list[pl.DataFrame] = []
    for rows, columns, _ in profiles:
        ends = with_ends(*(column.key for column in columns))
        played = rows.filter(pl.col("episodes") > 0, pl.col("model").is_not_null())
        parts.append(played.select(*(column.key for column in _PROFILE_COLUMNS), *ends, part=len(parts)))
    rows = pl.concat(parts, how="diagonal").filter(pl.col("part").n_unique().over("model") > 1).drop("part")
    shown = {column.key: column for profile in profiles for column in profile.columns}
    rows = rows.sort("model", maintain_order=True)
    return Table("profiles", "Each model across tasks", rows, [*_PROFILE_COLUMNS, *shown.values()])


def profile_findings(profiles: Sequence[Profile], rows: pl.DataFrame, names: Mapping[str, str]) -> Iterator[str]:
    """Yields a sentence on each model's first system that has played several kinds of task."""
    across = [system for system in rows["system"].unique() if sum(system in one.clauses for one in profiles) > 1]
    firsts = rows.filter(pl.col("system").is_in(across)).unique("model", keep="first", maintain_order=True)
    for system in firsts["system"].head(_MOST_PROFILES):
        clauses = [clause for profile in profiles for clause in profile.clauses.get(system, ())]
        yield f"Profile of {names[system]}: {'; '.join(clauses[:_MOST_CLAUSES])}."
