"""Paired comparisons: tests each pair of systems on the worlds that it shares, and gives a verdict.

`compare` and `judged` together give the table of comparisons. The sentences are in `findings`. See docs/statistics.md.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from scipy.special import bdtr, nbdtrik, ndtr, ndtri

from symexp.analysis.aggregate import Numbers, Scale, estimates, means, total, world_means
from symexp.analysis.measures import Measure
from symexp.analysis.options import Key
from symexp.analysis.pairs import Pair, against_control, change_in, pairs_by_key, planned_systems, treatment_pairs
from symexp.analysis.systems import Grouped, natural_order
from symexp.analysis.tables import CONDITION, WORLDS, Column, Row, Table, count, p_value, rate, signed
from symexp.core.ids import canonical, digest
from symexp.io.terminal import dollars
from symexp.store.reader import TRIAL

SIGNIFICANT = 0.05
_ROUNDING = 1e-12
_TEST_SCHEMA = {
    **dict.fromkeys(("first", "second", "metric"), pl.String),
    "worlds": pl.Int64,
    **dict.fromkeys(("first_mean", "second_mean", "difference", "difference_low", "difference_high"), pl.Float64),
    **{"first_higher": pl.Int64, "second_higher": pl.Int64, "test": pl.String, "p": pl.Float64},
    **{"treatment": pl.String, "clusters": pl.Int64, "differing_clusters": pl.Int64, "cluster_sd": pl.Float64},
    **{"seeds": pl.Int64, "which_seeds": pl.String, "cost": pl.Float64},
}
_COLUMNS = [
    *(Column("first", "first"), Column("second", "second"), Column("metric", "score")),
    *(WORLDS, Column("clusters", "clusters", count)),
    *(Column("first_mean", "first", rate), Column("second_mean", "second", rate)),
    *(Column("difference", "difference", signed), Column("p", "p", p_value), Column("p_holm", "adjusted p", p_value)),
    *(Column("verdict", "verdict"), Column("more_seeds", "more seeds", count), Column("more_cost", "cost", dollars)),
]
_MOST_ENUMERATED = 16
_MOST_SAMPLED = 300
_SAMPLES = 19_999
_POWER = 0.8
_MOST_WORTH_ADDING = 100
"""Times the data in hand. A gap that needs more is too small to estimate anything from."""
FEWEST_ALIKE = 4
"""Fewer clusters often agree by chance: three coins fall alike one time in four."""
_VERDICT_SCHEMA = {
    **{"p_holm": pl.Float64, "tests": pl.Int64, "verdict": pl.String},
    **{"more_worlds": pl.Int64, "more_seeds": pl.Int64, "more_cost": pl.Float64},
}


class Certainty(StrEnum):
    """The verdict on one comparison, from its test and its interval together."""

    CLEAR = "clear"
    TOO_FEW = "too few worlds to test"
    """The interval leaves out 0, but no outcome on so few clusters could have passed the test."""
    UNADJUSTED = "clear only before adjustment"
    BORDERLINE = "borderline"
    """The interval and the test disagree."""
    UNCLEAR = "unclear"
    SAME = "no difference"
    UNPAIRED = "no shared world"


LIKELY = (Certainty.TOO_FEW, Certainty.UNADJUSTED, Certainty.BORDERLINE)


def compare(
    grouped: Grouped, key: Key | None, measures: Sequence[Measure], same_world_keys: Collection[str] = ()
) -> pl.DataFrame:
    """Returns a tested row for each measure and each pair that differs in `key` alone. `judged` adds the verdicts.

    Without a key, the pairs are each system with a treatment against the same system without it.
    """
    if key is None:
        return compare_pairs(grouped, list(treatment_pairs(planned_systems(grouped))), measures)
    if key.name in same_world_keys:
        return _compare_worlds(grouped, key, measures)
    return compare_pairs(grouped, pairs_by_key(grouped, key), measures)


def pooled(grouped: Grouped, rows: pl.DataFrame, measures: Sequence[Measure]) -> pl.DataFrame:
    """Returns a judged row for each measure and each change that several models were tried with, in `compare`'s rows.

    Every model weighs the same, on the worlds that all have finished. The effect is that on these models.
    """
    alike: dict[tuple[Any, ...], list[Pair]] = defaultdict(list)
    tested = rows.filter(pl.col("worlds") > 0).select(Pair._fields).unique(maintain_order=True)
    for pair in map(Pair._make, tested.rows()):
        one, base = (grouped.systems.get(label) for label in pair[:2])
        if one and base and one.model and one.model == base.model:
            without = "" if pair.treatment else change_in(base, one)
            alike[one.family, one.part, pair.treatment, change_in(one, base), without].append(pair)
    found = [pl.DataFrame(schema={**_TEST_SCHEMA, "models": pl.Int32})]
    for (family, part, treatment, change, without), all_pairs in alike.items():
        kept = grouped.comparable([label for pair in all_pairs for label in pair[:2]])
        pairs = [pair for pair in all_pairs if pair.first in kept and pair.second in kept]
        if (models := len({grouped.systems[pair.first].model for pair in pairs})) > 1:
            who = f"the {models} {family} on average{f' at {part}' if part else ''}"
            whole = Pair(f"{who} with {change}", f"{who} with {without}" if without else who, treatment)
            shared = grouped.shared([label for pair in pairs for label in pair[:2]])
            episodes = pl.concat(_as_part_of(whole, shared, pair) for pair in pairs)
            found.append(compare_pairs(grouped.with_episodes(episodes), [whole], measures).with_columns(models=models))
    return judged(pl.concat(found))


def _as_part_of(whole: Pair, shared: pl.DataFrame, pair: Pair) -> pl.DataFrame:
    """Returns a pair's shared episodes under the labels of `whole`. Each model's conditions count as further ones."""
    return shared.filter(pl.col("system").is_in(pair[:2])).with_columns(
        pl.col("system").replace(pair[:2], whole[:2]),
        cell=pl.concat_str("model", "cell", separator="/"),
        unit=pl.concat_str(pl.lit(pair.first), "unit", separator="/"),
    )


def comparison_table(name: str, title: str, rows: pl.DataFrame) -> Table:
    where = [CONDITION] if "cell" in rows.columns else []
    return Table(name, title, rows, [*where, *_COLUMNS])


def _compare_worlds(grouped: Grouped, key: Key, measures: Sequence[Measure]) -> pl.DataFrame:
    """Compares each system with itself under a setting, which is taken out of what identifies a world."""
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
        Pair(later, earlier)
        for _, labels in sorted(sides.rows(), key=lambda row: natural_order(row[0]))
        for earlier, later in combinations(sorted(labels, key=natural_order), 2)
    ]
    values = results.episodes.select("system", pl.col("system").str.extract(rf" {key.short}=(\S+)$").alias("value"))
    pairs = against_control(pairs, key, {label for label, value in values.unique().rows() if key.is_control(value)})
    results = results.with_scores(unit=pl.format("{}/{}", "cell", "layout"))
    return compare_pairs(replace(grouped, results=results), pairs, measures)


def compare_pairs(grouped: Grouped, pairs: Sequence[Pair], measures: Sequence[Measure]) -> pl.DataFrame:
    """Returns a tested row for each measure and each of these pairs."""
    if not pairs or not measures:
        return pl.DataFrame(schema=_TEST_SCHEMA)
    sides = pl.DataFrame(
        [(number, side, label) for number, pair in enumerate(pairs) for side, label in enumerate(pair[:2])],
        {"pair": pl.Int32, "side": pl.Int8, "system": pl.String},
        orient="row",
    )
    keys = [measure.key for measure in measures]
    played = grouped.episodes.select(
        *("system", "cell", "unit", "layout", "cluster", "which_seeds", "map_id", *TRIAL, *keys),
        cost=pl.when(pl.col("model").is_null()).then(0.0).otherwise("cost"),
    )
    lacking = grouped.results.missing.select("system", *TRIAL).join(sides, on="system")
    rows = played.join(sides, on="system", maintain_order="left")
    rows = rows.join(lacking, on=["pair", *TRIAL], how="anti", maintain_order="left")
    # One world can come under two labels, as when its file was renamed.
    rows = rows.filter(pl.col("side").n_unique().over("pair", "unit") == 2).with_columns(
        cell=pl.col("cell").min().over("pair", "unit"), runs=pl.len().over("pair", "side", "cluster")
    )
    worlds = world_means(rows, ["pair", "side", "layout"], [*keys, "runs"])
    first, second = (worlds.filter(side=side) for side in (0, 1))
    paired = first.join(second, on=["pair", "cell", "unit"], suffix="_second", maintain_order="left")
    tests = {measure.key: _test_measure(paired, measure) for measure in measures}
    spent = rows.group_by("pair").agg(
        # A world from a file is the same under every seed, so more seeds would add no evidence.
        seeds=pl.when(pl.col("map_id").is_null().all()).then(pl.col("seed").n_unique()),
        which_seeds=pl.col("which_seeds").first(),
        cost=total("cost"),
    )
    spending = {row.pop("pair"): row for row in spent.to_dicts()}
    return pl.DataFrame(
        [
            {**pair._asdict(), "metric": key, "worlds": 0, **spending.get(number, {}), **tests[key].get(number, {})}
            for number, pair in enumerate(pairs)
            for key in keys
        ],
        _TEST_SCHEMA,
    )


def _test_measure(paired: pl.DataFrame, measure: Measure) -> Mapping[int, Mapping[str, Any]]:
    """Returns each pair's difference, interval and p by the pair's number. Both count the same clusters."""
    difference, weight = pl.col("difference"), pl.col("weight")
    worlds = (
        paired.rename({measure.key: "first_mean", f"{measure.key}_second": "second_mean"})
        .with_columns(difference=pl.col("first_mean") - pl.col("second_mean"))
        .drop_nulls("difference")
        .with_columns(weight=1 / (pl.len().over("pair", "cell") * pl.col("cell").n_unique().over("pair")))
    )
    intervals = estimates(worlds, ["pair"], {"difference": Scale.DIFFERENCE})
    if measure.scale not in (Scale.AMOUNT, Scale.NUMBER):
        intervals = intervals.with_columns(pl.col("difference_low", "difference_high").clip(-1, 1))
    counts = (
        worlds.group_by("pair", "layout")
        .agg((difference * weight).sum())
        .group_by("pair")
        .agg(
            worlds=pl.len(), first_higher=(difference > _ROUNDING).sum(), second_higher=(difference < -_ROUNDING).sum()
        )
    )
    summary = means(worlds, ["pair"], ["first_mean", "second_mean"]).join(intervals, on="pair").join(counts, on="pair")
    tests = {row.pop("pair"): row for row in summary.to_dicts()}
    clusters = worlds.group_by("pair", "cluster").agg(
        (difference * weight).sum(), weight.sum(), runs=pl.max_horizontal("runs", "runs_second").max()
    )
    for (pair,), own in clusters.sort("cluster").group_by("pair"):
        sums, weights, n = own["difference"].to_numpy(), own["weight"].to_numpy(), own.height
        higher, lower = (int(side.sum()) for side in (sums > _ROUNDING, sums < -_ROUNDING))
        if measure.key == "success" and own["runs"].max() == 1:
            test, p = "McNemar", mcnemar(higher, lower)
        else:
            test, p = "sign-flip", sign_flip(sums)
        spread = n * float(np.sqrt(np.sum((sums - weights * sums.sum()) ** 2) / (n - 1))) if n > 1 else None
        tests[pair] |= {"test": test, "p": p, "clusters": n, "differing_clusters": higher + lower, "cluster_sd": spread}
    return tests


def judged(rows: pl.DataFrame) -> pl.DataFrame:
    """Returns the rows with their adjusted p, their verdict, and the worlds, seeds and cost that would settle it.

    Holm's adjustment runs over the pairs that test one treatment on one metric.
    """
    found = rows.to_dicts()
    questions: dict[tuple[str, str | None], list[dict[str, Any]]] = defaultdict(list)
    for row in found:
        questions[row["metric"], row["treatment"]].append(row)
    for own in questions.values():
        tests = sum(row["p"] is not None for row in own)
        for row, adjusted in zip(own, holm([row["p"] for row in own]), strict=True):
            row |= {"p_holm": adjusted, "tests": tests}
            row["verdict"] = _certainty(row)
            row |= _more_needed(row)
    return pl.DataFrame(found, {**rows.schema, **_VERDICT_SCHEMA})


def _certainty(row: Row) -> Certainty:
    if row["p"] is None:
        return Certainty.UNPAIRED
    if not row["differing_clusters"]:
        return Certainty.SAME
    # With no interval, every cluster has the same difference.
    if row["difference_low"] is None and row["clusters"] < FEWEST_ALIKE:
        return Certainty.UNCLEAR
    leaves_out_0 = row["difference_low"] is None or row["difference_low"] * row["difference_high"] > 0
    if row["p"] >= SIGNIFICANT:
        if not leaves_out_0:
            return Certainty.UNCLEAR
        return Certainty.TOO_FEW if 2 / 2 ** min(row["differing_clusters"], 64) >= SIGNIFICANT else Certainty.BORDERLINE
    if row["p_holm"] >= SIGNIFICANT:
        return Certainty.UNADJUSTED
    return Certainty.CLEAR if leaves_out_0 else Certainty.BORDERLINE


def _more_needed(row: Row) -> dict[str, object]:
    """Returns how many more worlds and seeds would settle an open comparison, and their cost."""
    if row["verdict"] not in (Certainty.UNCLEAR, *LIKELY) or row["clusters"] == 1 or not row["difference"]:
        return {}
    have = row["clusters"]
    needed = clusters_needed(
        row["difference"], row["cluster_sd"], row["differing_clusters"] / have, SIGNIFICANT / row["tests"]
    )
    growth = max(needed - have, 1) / have
    if growth > _MOST_WORTH_ADDING:
        return {}
    seeds = row["seeds"] and math.ceil(row["seeds"] * growth - 1e-9)
    if seeds:
        growth = seeds / row["seeds"]
    cost = row["cost"] and row["cost"] * growth
    return {"more_worlds": math.ceil(row["worlds"] * growth - 1e-9), "more_seeds": seeds, "more_cost": cost}


def mcnemar(only_first: int, only_second: int) -> float:
    """Returns the exact two-sided p, from the numbers of worlds that one system solved and the other did not."""
    return min(1.0, 2 * float(bdtr(min(only_first, only_second), only_first + only_second, 0.5)))


def sign_flip(differences: Numbers) -> float:
    """Returns the two-sided p: how often the sum is as far from 0 when each difference takes a random sign."""
    sizes = np.sort(np.abs(differences[np.abs(differences) > _ROUNDING]))
    count, observed = len(sizes), abs(differences.sum()) - _ROUNDING
    if count <= _MOST_ENUMERATED:
        sums = np.zeros(1)
        for size in sizes:
            sums = np.concatenate([sums - size, sums + size])
        return float(np.mean(np.abs(sums) >= observed))
    if count > _MOST_SAMPLED:
        return min(1.0, 2 * float(ndtr(-observed / np.sqrt(np.sum(sizes**2)))))
    signs = np.random.default_rng(0).integers(0, 2, (_SAMPLES, count), np.int8) * 2 - 1
    return float((1 + np.sum(np.abs(signs @ sizes) >= observed)) / (1 + _SAMPLES))


def clusters_needed(gap: float, spread: float, differing_share: float, level: float) -> int:
    """Returns the clusters that the test needs to find a true gap of this size four times in five.

    `spread` is the standard deviation of one cluster's difference.
    """
    z = float(ndtri(1 - level / 2))
    for_the_noise = ((z + float(ndtri(_POWER))) * spread / gap) ** 2 + z**2 / 2  # Guenther's allowance for Student's t
    # So many must differ at all, however large the gap is.
    fewest = fewest_clusters(level)
    ties = max(0.0, float(nbdtrik(_POWER, fewest, differing_share))) if differing_share < 1 else 0
    return math.ceil(max(for_the_noise, fewest + ties))


def fewest_clusters(level: float) -> int:
    """Returns the fewest clusters with which the exact test can give a p below this level."""
    return math.floor(math.log2(2 / level)) + 1


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Returns the p values after Holm's adjustment. A test that could not be made does not count against the others."""
    made = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, at) in enumerate(made):
        adjusted[at] = highest = min(1.0, max(highest, (len(made) - rank) * p))
    return adjusted
