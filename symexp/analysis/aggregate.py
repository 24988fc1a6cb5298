"""Means of the episodes' scores, and their 95% intervals. See docs/statistics.md.

A mean is taken over the repeats of a world, then the worlds of a cell, then the cells, and drops nulls at each level.
An interval counts clusters of worlds, not episodes.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

Z = float(ndtri(0.975))
Numbers = NDArray[np.float64]
ENDS = ("", "_low", "_high")
"""What is added to a figure's name for the columns of its mean and of its interval."""
_NO_SPREAD = 1e-20
_TRIALS = {
    "exploration_error": "exploration_steps",
    "exploitation_error": "exploitation_steps",
    "refining_share": "steps",
}
"""The column that counts the steps of which a rate is a share. For any other rate it is NAME_steps."""
_FEWEST_IN_A_BIN = 10
_RUN_OF_ERRORS = 5
"""Errors come in runs, so this many steps count as one independent trial."""
_FEWEST_TO_COUNT_STEPS = 4
"""Fewer clusters cannot show how much worlds differ, so each is one trial, however many steps it has."""


class Scale(Enum):
    """The kind of values that a score takes, which decides how its interval is computed."""

    SHARE = auto()
    """From 0 to 1, and often at one end: Wilson's interval."""
    RATE = auto()
    """From 0 to 1, and skewed: Student's interval on the logit, widened for errors not yet seen."""
    REWARD = auto()
    """From 0 to 1, and often with a rare second mode: Student's interval, widened for a mode not yet seen."""
    AMOUNT = auto()
    """Not negative: Student's interval."""
    PORTION = auto()
    """Of a budget: Student's interval, cut at 0 and at the whole."""
    NUMBER = auto()
    """Of either sign: Student's interval."""
    DIFFERENCE = auto()
    """Between paired worlds: Student's interval, no narrower than for independent worlds."""


def estimates(episodes: pl.DataFrame, keys: Sequence[str], figures: Mapping[str, Scale | None]) -> pl.DataFrame:
    """Returns each figure's mean for each value of the keys, with NAME_low and NAME_high if it has a scale."""
    counts: dict[str, pl.Expr] = {}
    for figure, scale in figures.items():
        if scale is Scale.RATE and (column := _TRIALS.get(figure, f"{figure}_steps")) in episodes.columns:
            steps = pl.when(pl.col(figure).is_not_null()).then(column)
            counts |= {f"{figure} trials": steps, f"{figure} per trial": 1 / steps}
    worlds = world_means(episodes.with_columns(**counts), keys, [*figures, *counts])
    table = means(worlds, keys, list(figures))
    for figure, scale in figures.items():
        if scale is not None:
            table = table.join(_interval(worlds, keys, figure, scale), on=keys, how="left", maintain_order="left")
    columns = list(keys)
    for figure, scale in figures.items():
        columns += with_ends(figure) if scale else [figure]
    return table.select(columns)


def means(episodes: pl.DataFrame, keys: Sequence[str], figures: Sequence[str]) -> pl.DataFrame:
    """Returns a row of means for each value of the keys. Every cell weighs the same, however many episodes it has."""
    rows = episodes
    for level in (("cell", "unit"), ("cell",), ()):
        rows = rows.group_by(_unique(*keys, *level), maintain_order=True).agg(pl.col(figures).cast(pl.Float64).mean())
    return rows


def world_means(episodes: pl.DataFrame, keys: Sequence[str], figures: Sequence[str]) -> pl.DataFrame:
    """Returns the means over repeats: a row for each value of the keys, cell and unit, with its cluster."""
    groups = episodes.group_by(_unique(*keys, "cell", "unit"), maintain_order=True)
    return groups.agg(pl.col(figures).cast(pl.Float64).mean(), pl.col("cluster").first())


def with_ends(*figures: str) -> list[str]:
    """Returns the names of these figures' columns, each followed by those of its interval."""
    return [figure + end for figure in figures for end in ENDS]


def ratio(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    """Returns part / whole, which is null where there is no whole."""
    return pl.when(whole > 0).then(part / whole)


def total(name: str) -> pl.Expr:
    """Returns the sum of a column, which is unknown if any part is."""
    return pl.when(pl.col(name).null_count() == 0).then(pl.col(name).sum())


def binned(steps: pl.DataFrame, axis: str, flags: Sequence[str]) -> pl.DataFrame:
    """Returns each system's share of flagged steps in bins of a count, such as the age of the target.

    Each bin is twice as wide as the one before, since large counts are rare. One with few steps is left out.
    """
    bins = steps.drop_nulls(axis).group_by("system", bin=(pl.col(axis) + 1).log(2).floor())
    rows = bins.agg(
        pl.lit(axis).alias("against"), pl.col(axis).mean().alias("x"), pl.len().alias("steps"), pl.col(flags).mean()
    )
    return rows.filter(pl.col("steps") >= _FEWEST_IN_A_BIN).sort("x").drop("bin")


def wilson(share: Numbers, count: Numbers) -> tuple[Numbers, Numbers]:
    """Returns the ends of Wilson's 95% interval for a share of `count` trials."""
    pull = Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = Z * np.sqrt(share * (1 - share) / count + pull / count / 4) / (1 + pull)
    return np.where(share > 0, centre - reach, 0), np.where(share < 1, centre + reach, 1)


def _interval(worlds: pl.DataFrame, keys: Sequence[str], figure: str, scale: Scale) -> pl.DataFrame:
    """Returns the ends of the figure's interval for each value of the keys that has more than one cluster."""
    spread = _spread(worlds.drop_nulls(figure), keys, figure).filter(pl.col("clusters") > 1)
    mean, variance, freedom, size = (spread[name].to_numpy() for name in ("mean", "variance", "freedom", "size"))
    if scale is Scale.DIFFERENCE:
        # A few clusters can agree by luck, and the interval would then claim more than the paired test does.
        variance = np.maximum(variance, spread["plain_variance"].to_numpy())
    reach = stdtrit(np.maximum(freedom, 1), 0.975) * np.sqrt(variance)
    varies = variance > _NO_SPREAD
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if scale in (Scale.AMOUNT, Scale.PORTION, Scale.NUMBER, Scale.DIFFERENCE):
            low, high = (np.where(varies, mean + sign * reach, np.nan) for sign in (-1, 1))
            low = np.maximum(low, 0) if scale in (Scale.AMOUNT, Scale.PORTION) else low
            high = np.minimum(high, np.maximum(mean, 1)) if scale is Scale.PORTION else high
        else:
            mean = np.clip(mean, 0, 1)
            # No share varies more than a coin that is tossed once for each cluster.
            widest_low, widest_high = wilson(mean, size)
            if scale is Scale.SHARE:
                effective = np.where(varies, mean * (1 - mean) * (Z / reach) ** 2, size)
                low, high = wilson(mean, np.clip(effective, size, spread["worlds"].to_numpy()))
                # A perfect record shows no spread, and a worse one must not claim more than it can.
                low = np.minimum(low, wilson(np.ones_like(mean), size)[0])
                high = np.maximum(high, wilson(np.zeros_like(mean), size)[1])
            elif scale is Scale.REWARD:
                unseen = 3 / (size + 3)  # how far three more clusters, at 0 or at 1, would pull the mean
                low = np.maximum(mean - np.hypot(reach, unseen * mean), widest_low)
                high = np.minimum(mean + np.hypot(reach, unseen * (1 - mean)), widest_high)
            else:
                trials = np.where(spread["clusters"] < _FEWEST_TO_COUNT_STEPS, size, spread["trials"])
                low, high = _rate_interval(mean, np.where(varies, reach, np.nan), trials)
                low, high = np.fmax(low, widest_low), np.fmin(high, widest_high)
    ends = [pl.Series(f"{figure}_{end}", values).fill_nan(None) for end, values in (("low", low), ("high", high))]
    return spread.select(keys).with_columns(ends)


def _rate_interval(mean: Numbers, reach: Numbers, trials: Numbers) -> tuple[Numbers, Numbers]:
    """Returns the ends of Student's interval on the logit, widened for errors not yet seen.

    `reach` is NaN where all worlds agree, and `trials` where the steps were not counted. Both at once give NaN.
    """
    odds, factor = mean / (1 - mean), np.exp(reach / (mean * (1 - mean)))
    low, high = (np.where(np.isnan(reach), mean, 1 - 1 / (1 + odds * factor**sign)) for sign in (-1, 1))
    # Wilson's limit for no error in these trials. Every rate gets that room, so a rate of 0 has the narrowest interval.
    unseen = np.where(np.isnan(trials) & ~np.isnan(reach), 0, Z**2 / (trials + Z**2))
    return low * (1 - unseen), high + unseen * (1 - high)


def _spread(worlds: pl.DataFrame, keys: Sequence[str], figure: str) -> pl.DataFrame:
    """Returns the mean, its cluster-robust variance, the degrees of freedom, and Kish's effective sample sizes."""
    value, weight, in_cell = pl.col(figure), pl.col("weight"), pl.col("in_cell")
    cell = _unique(*keys, "cell")
    clusters = pl.col("cluster").n_unique().over(keys)
    overall = (value - (value * weight).sum().over(keys)) * (clusters / (clusters - 1)).sqrt()
    within = (value - value.mean().over(cell)) * (in_cell / (in_cell - 1)).sqrt()
    trials, per_trial = (
        pl.col(name) if name in worlds.columns else pl.lit(None, pl.Float64)
        for name in (f"{figure} trials", f"{figure} per trial")
    )
    return (
        worlds.with_columns(in_cell=pl.col("cluster").n_unique().over(cell))
        .with_columns(weight=1 / (pl.len().over(cell) * pl.col("cell").n_unique().over(keys)))
        # A cell of one cluster shows no spread of its own, so it is set against the other cells.
        .with_columns(
            residual=pl.when(in_cell > 1).then(within).otherwise(overall),
            overall=overall,
            trials=trials,
            step_weights=weight**2 * per_trial,
            fitted=1 / pl.when(in_cell > 1).then(in_cell).otherwise(clusters),
        )
        .group_by(*keys, "cluster", maintain_order=True)
        .agg(
            weight.sum(),
            pl.col("fitted").mean(),
            pl.col("trials", "step_weights").sum(),
            world_weights=weight.pow(2).sum(),
            plain=(pl.col("overall") * weight).pow(2).sum(),
            total=(value * weight).sum(),
            residual=(pl.col("residual") * weight).sum(),
        )
        .group_by(keys, maintain_order=True)
        .agg(
            mean=pl.col("total").sum(),
            variance=pl.col("residual").pow(2).sum(),
            plain_variance=pl.col("plain").sum(),
            freedom=(1 - pl.col("fitted")).sum(),
            size=1 / weight.pow(2).sum(),
            worlds=1 / pl.col("world_weights").sum(),
            # A step of a short episode weighs much in a mean of rates.
            trials=pl.when(pl.col("trials").sum() > 0).then(
                pl.min_horizontal(pl.col("trials").sum() / _RUN_OF_ERRORS, 1 / pl.col("step_weights").sum())
            ),
            clusters=pl.len(),
        )
    )


def _unique(*keys: str) -> list[str]:
    return list(dict.fromkeys(keys))
