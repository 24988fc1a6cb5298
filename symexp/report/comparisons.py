"""Chooses pairs to compare, and tests each on the worlds that it shares."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations
from typing import Any

import polars as pl

from symexp.core.digest import canonical, digest
from symexp.core.errors import UsageError
from symexp.report.data.groups import Grouped
from symexp.report.data.keys import Key
from symexp.report.data.labels import System, natural_order
from symexp.report.data.results import TRIAL
from symexp.report.stats.intervals import Scale, estimates
from symexp.report.stats.means import means, world_means
from symexp.report.stats.paired import holm, mcnemar, sign_flip
from symexp.report.tables import Column, Table, count, p_value, rate, signed

SAME_WORLD_KEYS = ("env.names", "env.exploit_only", "env.alpha", "env.queries")
"""Settings under which one world can be played in two ways."""
_SCHEMA = {
    **dict.fromkeys(("first", "second", "metric"), pl.String),
    "worlds": pl.Int64,
    **dict.fromkeys(("first_mean", "second_mean", "difference", "difference_low", "difference_high"), pl.Float64),
    **{"first_higher": pl.Int64, "second_higher": pl.Int64, "test": pl.String, "p": pl.Float64},
}
_COLUMNS = [
    *(Column("first", "first"), Column("second", "second"), Column("metric", "metric")),
    *(Column("worlds", "worlds", count), Column("first_mean", "first", rate), Column("second_mean", "second", rate)),
    *(Column("difference", "difference", signed), Column("test", "test")),
    *(Column("p", "p", p_value), Column("p_holm", "p, Holm", p_value)),
]

Pair = tuple[str, str]


def comparison_table(name: str, rows: pl.DataFrame) -> Table:
    return Table(name, "Paired comparisons", rows, [*[Column("cell", "cell")] * ("cell" in rows.columns), *_COLUMNS])


def comparison_lines(rows: pl.DataFrame) -> Iterator[str]:
    if rows.height:
        yield "Paired comparisons on shared worlds: first minus second, with Holm's p for each metric"
    if "cell" in rows.columns:
        columns = [column for column in comparison_table("", rows).columns if column.key not in ("metric", "test")]
        yield from (f"  {line}" for line in Table("", "", rows, columns).lines())
        return
    for (first, second), own in rows.group_by("first", "second", maintain_order=True):
        yield f"  {first} against {second}"
        yield from (f"    {line}" for line in Table("", "", own, _COLUMNS[2:]).lines())


def compare(grouped: Grouped, key: Key | None, twins: Key | None, figures: Sequence[str]) -> pl.DataFrame:
    """Without a key: memory, summaries, splits and steering against none, and a world against its twin."""
    if key is not None and not key.of_system:
        if key.name not in SAME_WORLD_KEYS:
            settings = ", ".join(name.removeprefix("env.") for name in SAME_WORLD_KEYS)
            raise UsageError(
                f"--compare {key.short} has no shared worlds to pair. Use --by {key.short}, or compare agent, model, "
                f"prompt, a setting of theirs, or one of {settings}."
            )
        rows = _compare_worlds(grouped, key, figures)
    else:
        rows = compare_pairs(grouped, _system_pairs(_planned_systems(grouped), key), figures)
        rows = pl.concat([rows, _compare_worlds(grouped, twins, figures)]) if twins and key is None else rows
    return adjusted(rows)


def adjusted(rows: pl.DataFrame) -> pl.DataFrame:
    by_holm = pl.col("p").map_batches(lambda p: pl.Series(holm(p.to_list()), dtype=pl.Float64), pl.Float64)
    return rows.with_columns(p_holm=by_holm.over("metric") if rows.height else pl.col("p"))


def compare_pairs(grouped: Grouped, pairs: Sequence[Pair], figures: Sequence[str]) -> pl.DataFrame:
    return _test_pairs(grouped.episodes, grouped.results.missing, pairs, figures)


def _planned_systems(grouped: Grouped) -> list[System]:
    planned = set(grouped.results.planned("system")["system"].unique())
    return [system for label, system in grouped.systems.items() if label in planned]


def _system_pairs(systems: Sequence[System], key: Key | None) -> list[Pair]:
    if key is None:
        found = [(one, base) for one, base in permutations(systems, 2) if _varies_on(one, base)]
    else:
        found = [
            (later, earlier) for earlier, later in combinations(systems, 2) if _differ_only_in(earlier, later, key)
        ]
    return [(first.label, second.label) for first, second in found if first.part == second.part]


def _varies_on(one: System, base: System) -> bool:
    paths = _differences(one, base)
    if paths in ({"agent.splits"}, {"agent.summaries"}):
        return base.all_settings.get(min(paths)) == 1
    if base.agent == "llm" and one.agent in ("llm_memory", "llm_summary"):
        return all(path.startswith("agent.") for path in paths) and "agent.splits" not in paths
    is_steered = one.all_settings.get("prompt.strategy") and base.all_settings.get("prompt.strategy") == ""
    return bool(is_steered) and paths <= {"prompt.name", "prompt.strategy"}


def _differ_only_in(one: System, other: System, key: Key) -> bool:
    paths = _differences(one, other)
    if key.name == "agent" and None in (one.model, other.model):  # a scripted agent has no model or prompt to match
        paths = {path for path in paths if path.startswith("agent.")}
    return bool(paths) and all(key.name in (path, "system_id") or path.startswith(f"{key.name}.") for path in paths)


def _differences(one: System, other: System) -> set[str]:
    mine, theirs = one.all_settings, other.all_settings
    return {path for path in mine.keys() | theirs.keys() if mine.get(path) != theirs.get(path)}


def _compare_worlds(grouped: Grouped, key: Key, figures: Sequence[str]) -> pl.DataFrame:
    """Each system against itself, with the setting taken out of what identifies a world."""
    envs = grouped.results.envs
    bases = {env_id: digest(canonical({**config, key.short: None})) for env_id, config in envs.items()}
    base = pl.col("env_id").replace_strict(bases, return_dtype=pl.String)
    own_part = rf" {key.short}=\S+"
    results = grouped.results.filter(key.text.is_not_null()).with_columns(
        owner=pl.col("system").str.replace(own_part, ""),
        system=pl.format(f"{{}} {key.short}={{}}", pl.col("system").str.replace(own_part, ""), key.text),
        cell=pl.col("cell").str.replace(own_part, ""),
        env_id=base,
    )
    sides = results.episodes.group_by("owner").agg(pl.col("system").unique())
    pairs = [
        (later, earlier)
        for _, labels in sorted(sides.rows(), key=lambda row: natural_order(row[0]))
        for earlier, later in combinations(sorted(labels, key=natural_order), 2)
    ]
    episodes = results.episodes.with_columns(unit=pl.format("{}/{}", "cell", "layout"))
    return _test_pairs(episodes, results.missing, pairs, figures)


def _test_pairs(
    episodes: pl.DataFrame, missing: pl.DataFrame, pairs: Sequence[Pair], figures: Sequence[str]
) -> pl.DataFrame:
    sides = pl.DataFrame(
        [(number, side, label) for number, pair in enumerate(pairs) for side, label in enumerate(pair)],
        {"pair": pl.Int32, "side": pl.Int8, "system": pl.String},
        orient="row",
    )
    played = episodes.select("system", "cell", "unit", "layout", "cluster", *TRIAL, *figures)
    lacking = missing.select("system", *TRIAL).join(sides, on="system")
    rows = played.join(sides, on="system", maintain_order="left")
    rows = rows.join(lacking, on=["pair", *TRIAL], how="anti", maintain_order="left")
    # One world can come under two labels, as when its file was renamed.
    rows = rows.with_columns(
        cell=pl.col("cell").min().over("pair", "unit"), runs=pl.len().over("pair", "side", "layout")
    )
    worlds = world_means(rows, ["pair", "side", "layout"], [*figures, "runs"])
    first, second = (worlds.filter(side=side) for side in (0, 1))
    paired = first.join(second, on=["pair", "cell", "unit"], suffix="_second", maintain_order="left")
    tests = {figure: _test_figure(paired, figure) for figure in figures}
    return pl.DataFrame(
        [
            {"first": first, "second": second, "metric": figure, "worlds": 0, **tests[figure].get(number, {})}
            for number, (first, second) in enumerate(pairs)
            for figure in figures
        ],
        _SCHEMA,
    )


def _test_figure(paired: pl.DataFrame, figure: str) -> Mapping[int, Mapping[str, Any]]:
    worlds = (
        paired.rename({figure: "first_mean", f"{figure}_second": "second_mean"})
        .with_columns(difference=pl.col("first_mean") - pl.col("second_mean"))
        .drop_nulls("difference")
        .with_columns(weight=1 / pl.len().over("pair", "cell"))
    )
    summary = means(worlds, ["pair"], ["first_mean", "second_mean"]).join(
        estimates(worlds, ["pair"], {"difference": Scale.DIFFERENCE}), on="pair"
    )
    tests = {row.pop("pair"): row for row in summary.to_dicts()}
    # One map at several budgets, or under other names, is a single piece of evidence.
    layouts = worlds.group_by("pair", "layout").agg(
        (pl.col("difference") * pl.col("weight")).sum(), pl.col("runs", "runs_second").max()
    )
    for (pair,), own in layouts.sort("layout").group_by("pair"):
        differences = own["difference"].to_numpy()
        higher, lower = (int(side.sum()) for side in (differences > 1e-12, differences < -1e-12))
        if figure == "success" and own["runs"].max() == own["runs_second"].max() == 1:
            test, p = "McNemar", mcnemar(higher, lower)
        else:
            test, p = "sign-flip", sign_flip(differences)
        tests[pair] |= {"worlds": own.height, "first_higher": higher, "second_higher": lower, "test": test, "p": p}
    return tests
