"""Compares each kind of fork with its control, on the episodes that both played on from."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import polars as pl

from symexp.analysis.aggregate import Scale
from symexp.analysis.compare import Certainty, compare_pairs, comparison_table, judged
from symexp.analysis.findings import sureness
from symexp.analysis.measures import SUCCESS, Measure, whole_table
from symexp.analysis.pairs import Pair
from symexp.analysis.systems import Grouped, System
from symexp.analysis.tables import Section, amount, number, rate
from symexp.io.terminal import counted
from symexp.store.reader import installed_task, no_rows

_ERRORS = Measure("errors_after_fork", "errors after the fork", Scale.AMOUNT, amount, "lower")
_ERROR_RATE = Measure("error_rate_after_fork", "error rate after the fork", Scale.RATE, rate, "lower")
_LOSS = "not in the comparison of forks"
_ABOUT = (
    "A fork replays a stored episode up to a step, and another system plays on. Its control is the stored system, "
    "which plays on from the same step, since a second try alone rescues some episodes. Each difference is the fork's "
    "figure minus its control's. Elsewhere in this report, a fork's figures include the steps of its parent."
)


class Forks:
    """The forks among one report's systems. Without any, it gives no sentence, section or JSON."""

    def __init__(self, grouped: Grouped) -> None:
        self.grouped = grouped
        self.pairs = [
            Pair(fork.label, control.label)
            for fork in _of_arm(grouped, "fork")
            for control in _of_arm(grouped, "control")
            if _origin(fork) == _origin(control) and _is_same_version(fork, control)
        ]

    @cached_property
    def origins(self) -> pl.DataFrame:
        """The rows of the forks table."""
        return whole_table(self.grouped.results, "forks", _LOSS) if self.pairs else pl.DataFrame(no_rows("forks"))

    @cached_property
    def comparisons(self) -> pl.DataFrame:
        return judged(compare_pairs(self._scored, self.pairs, self._measures))

    def sentences(self) -> list[str]:
        """Returns a sentence on each fork. Clear gains come first, then the larger ones, since few are headlines."""
        if not (self.pairs and self._measures):
            return []
        main = self.comparisons.filter(metric=self._measures[0].key)
        is_clear_gain = (pl.col("verdict") == Certainty.CLEAR.value) & (pl.col("difference") > 0)
        pairs = main.sort(is_clear_gain, "difference", descending=True, nulls_last=True, maintain_order=True)
        return [text for pair in pairs.select("first", "second").rows() if (text := self._sentence(Pair(*pair)))]

    def sections(self) -> list[Section]:
        if not self.pairs:
            return []
        table = comparison_table("forks", "Forks: each minus its control", self.comparisons)
        return [Section("Forks", [_ABOUT], tables=[table])]

    def as_json(self) -> Mapping[str, Any]:
        return {"forks": self.comparisons.to_dicts()} if self.pairs else {}

    @cached_property
    def _scored(self) -> Grouped:
        """The episodes, with their errors after the step at which they were forked."""
        results, counts = self.grouped.results, []
        for _, steps in results.parts("steps", ["episode_id", "split", "t", "error"], _LOSS):
            numbered = steps.sort("split", "t").with_columns(number=pl.int_range(1, pl.len() + 1).over("episode_id"))
            after = numbered.join(self.origins, on="episode_id").filter(pl.col("number") >= pl.col("step"))
            errors = pl.when(pl.col("error").count() > 0).then(pl.col("error").sum()).alias(_ERRORS.key)
            counts.append(after.group_by("episode_id").agg(errors, pl.col("error").mean().alias(_ERROR_RATE.key)))
        episodes = results.episodes.join(pl.concat(counts), on="episode_id", how="left") if counts else results.episodes
        return self.grouped.with_episodes(episodes)

    @cached_property
    def _measures(self) -> list[Measure]:
        episodes = self._scored.episodes

        def stored(*measures: Measure) -> list[Measure]:
            return [one for one in measures if one.key in episodes.columns and episodes[one.key].count()]

        outcomes = stored(Measure("reward", "reward", Scale.NUMBER, number), SUCCESS)
        if not outcomes and episodes.height and (task := installed_task(episodes["task"][0])):
            outcomes = stored(*(Measure(key, key, Scale.NUMBER, number) for key in task.metrics))[:1]
        return [*outcomes, *stored(_ERRORS, _ERROR_RATE)]

    def _sentence(self, pair: Pair) -> str | None:
        of_pair = self.comparisons.filter(first=pair.first, second=pair.second).to_dicts()
        rows = {row["metric"]: row for row in of_pair if row["worlds"]}
        main = next((one for one in self._measures if one.key in rows), None)
        if main is None:
            return None
        names, at = self.grouped.names, self.grouped.systems[pair.first].all_settings["fork.at"]
        start = "the first error" if isinstance(at, str) else f"step {at}"
        row, shared = rows[main.key], self.grouped.shared(pair[:2])
        sides, is_weighted = [], False
        for side in ("first", "second"):
            mean, own = row[f"{side}_mean"], shared.filter(system=row[side])[main.key]
            tally = f" ({own.sum():,} of {len(own):,})" if main is SUCCESS else ""
            sides.append(f"{main.form(mean)}{tally} for {names[row[side]]}")
            is_weighted |= main is SUCCESS and main.form(int(own.sum()) / len(own)) != main.form(mean)
        weights = ", with every condition weighing the same," if is_weighted else ""
        text = (
            f"Playing on from {start} in {counted(row['worlds'], 'world')}, {main.title}{weights} is "
            f"{' and '.join(sides)}; {sureness(row)}."
        )
        if errors := rows.get(_ERRORS.key):
            means = (amount(errors[key]) for key in ("first_mean", "second_mean"))
            text += " After the fork they make {} and {} errors an episode.".format(*means)
        return text


def _of_arm(grouped: Grouped, arm: str) -> Iterator[System]:
    return (one for one in grouped.systems.values() if one.all_settings.get("fork.arm") == arm)


def _is_same_version(fork: System, control: System) -> bool:
    """Whether the two agree on the version of all that they share."""
    shared = {"protocol": True, "agent": fork.agent == control.agent, "model": fork.model == control.model}
    paths = fork.version.keys() | control.version.keys()
    return all(fork.version.get(path) == control.version.get(path) for path in paths if shared.get(path.split(".")[0]))


def _origin(system: System) -> tuple[object, ...]:
    """Returns what a fork and its control have in common."""
    return *(system.all_settings.get(f"fork.{key}") for key in ("parent", "at", "parent_served_by")), system.part
