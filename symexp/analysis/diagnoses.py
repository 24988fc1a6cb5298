"""What stored diagnoses show: each cause's share of a system's wrong moves. See docs/causes.md."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from symexp.analysis.aggregate import Numbers, Z, wilson, with_ends
from symexp.analysis.systems import TOOL_CALLS, Grouped
from symexp.analysis.tables import SYSTEM, Column, Section, Table, count, percent
from symexp.core.task import Cause, HasHints, Hints, Remedy
from symexp.io.terminal import counted, listed
from symexp.store.folder import DamagedFile, read_file
from symexp.store.reader import no_rows
from symexp.store.schemas import PLACEBO, Asked
from symexp.tasks.registry import get_task

_SKIPS = {
    Asked.TOO_LONG: "a note would not fit in the model's context, so late steps count for less than they should",
    Asked.CUT_OFF: "the model kept using up its output limit without an answer",
    Asked.WITHHELD: "the provider's content filter withheld a reply",
    Asked.NO_RIGHT_MOVE: "nothing was left to do in that world",
}
_FEW_WORLDS = 5
_METHOD = (
    "The model was given stored steps again, with more and more help. Wrong: the share of those steps at which it "
    "made a wrong move without help. Placebo: what a long note without facts mends, which is credited to no cause. "
    "Each share is of the same steps. They add up to the wrong moves, unless the placebo did harm. "
    "A negative share means that the help did harm."
)
_ROUNDING = 1e-15
_SURE, _POWER = 0.95, 0.8
_LEAST_GROWTH, _MOST_GROWTH = 1.25, 25
PLACEBO_MEANING = "any long note mends it, even one that holds no facts"


class Share(NamedTuple):
    share: float
    low: float
    high: float


class Split(NamedTuple):
    """The share of wrong moves, split by cause. A cause goes by its place on the ladder of hints."""

    wrong: Share
    placebo: Share | None
    """What a long note without facts removes, or None if there was none."""
    causes: list[Share]
    main: int | None
    """The cause that stands out from all the others."""
    close: tuple[int, int] | None
    """The largest cause and its nearest rival, if it is clearly there and does not stand out from that one."""
    more_steps: int | None
    """How many more steps should let the largest cause stand out, if it does not and that is within reach."""

    @property
    def is_placebo_effect(self) -> bool:
        """Whether the note without facts clearly helps, and by more than any cause explains."""
        return bool(self.placebo and self.placebo.low > 0 and self.placebo.share >= max(self.causes).share)


def split_by_cause(
    wrong: Numbers, worlds: NDArray[np.intp], asked: NDArray[np.bool_], after_placebo: Numbers | None = None
) -> Split:
    """Returns each cause's share of the steps, and which cause is the main one.

    `wrong` has a row of 0s and 1s for each step, and a column for each rung. A rung not `asked` repeats the last.
    `after_placebo` is such a column for the note without facts, which the first cause must also beat.
    """
    ladder = wrong
    if after_placebo is not None and after_placebo.sum() < wrong[:, 0].sum():
        ladder = np.column_stack([after_placebo, wrong[:, 1:]])
    parts = ladder - np.pad(ladder[:, 1:], ((0, 0), (0, 1)))
    causes = [
        _net_share(parts[:, at], worlds) if is_asked else Share(0.0, 0.0, 0.0) for at, is_asked in enumerate(asked[1:])
    ]
    # Held to the same standard as the others, or a single slip would be a main cause.
    remainder = _net_share(parts[:, -1], worlds)
    causes.append(remainder._replace(low=max(0.0, remainder.low)))
    placebo = None if after_placebo is None else _net_share(wrong[:, 0] - after_placebo, worlds)
    split = Split(_proportion(wrong[:, 0], worlds), placebo, causes, None, None, None)
    if split.is_placebo_effect:
        return split
    first = max(range(len(causes)), key=lambda at: causes[at].share)
    # One-sided tests against every other cause, all of which must pass. That allows for having picked the largest.
    lead, rival = min(
        (max(_lead(parts[:, first] - share, worlds) for share in (parts[:, at], _at_most(ladder, at, first))), at)
        for at in range(len(causes))
        if at != first
    )
    needed = float(stdtrit(int(worlds.max()), _SURE)) if worlds.max() else float(ndtri(_SURE))
    is_there = causes[first].low > 0
    if is_there and lead > needed:
        return split._replace(main=first)
    growth = max(((needed + float(ndtri(_POWER))) / lead) ** 2, _LEAST_GROWTH) if lead > 0 else math.inf
    more = math.ceil((growth - 1) * len(wrong) / 50) * 50 if growth <= _MOST_GROWTH else None
    return split._replace(close=(first, rival) if is_there and causes[rival].share > 0 else None, more_steps=more)


def _at_most(ladder: Numbers, cause: int, leader: int) -> Numbers:
    """Returns a less noisy stand-in for a cause's share: the mean of the rungs before it, less that of those after.

    It is no smaller than the share as long as help does no harm. It stops at the leader, whose share it would include.
    """
    first, last = (0, leader) if cause < leader else (leader + 1, ladder.shape[1] - 1)
    after = ladder[:, cause + 1 : last + 1]
    bound: Numbers = ladder[:, first : cause + 1].mean(axis=1) - (after.mean(axis=1) if after.size else 0)
    return bound


def _lead(gaps: Numbers, worlds: NDArray[np.intp]) -> float:
    """Returns the mean gap in standard errors. Those count each world as one cluster, or each step if that is wider."""
    count, variance = int(worlds.max()) + 1, float(np.sum((gaps - gaps.mean()) ** 2))
    if count > 1:
        variance = max(variance, float(np.sum(_residuals(gaps, worlds) ** 2)) * count / (count - 1))
    return float(gaps.sum()) / math.sqrt(max(variance, _ROUNDING))


def _net_share(changes: Numbers, worlds: NDArray[np.intp]) -> Share:
    """Returns the share of 1s less that of -1s, with Newcombe's interval for a difference.

    A symmetric interval would miss a fault that traps the model in a few worlds, and claim too much for a rare one.
    """
    sides = [(changes == sign).astype(float) for sign in (1, -1)]
    up, down = (_proportion(side, worlds) for side in sides)
    one, other = (_residuals(side, worlds) for side in sides)
    scale = float(np.linalg.norm(one) * np.linalg.norm(other))
    # Only where it widens the interval, since a few worlds can agree by luck.
    correlation = min(0.0, float(one @ other) / scale) if scale > _ROUNDING else 0.0

    def reach(first: float, second: float) -> float:
        return math.sqrt(first**2 + second**2 - 2 * correlation * first * second)

    net = float(changes.mean())
    below, above = reach(up.share - up.low, down.high - down.share), reach(up.high - up.share, down.share - down.low)
    return Share(net, max(-1.0, net - below), min(1.0, net + above))


def _proportion(flags: Numbers, worlds: NDArray[np.intp]) -> Share:
    """Returns a share with Wilson's interval, on Korn and Graubard's effective number of steps for these worlds."""
    share, size, count = float(flags.mean()), float(len(flags)), int(worlds.max()) + 1
    if count > 1:
        variance = float(np.sum(_residuals(flags, worlds) ** 2)) * count / (count - 1) / size**2
        if variance > _ROUNDING:
            size = min(size, share * (1 - share) / variance)
        size *= (Z / float(stdtrit(count - 1, 0.975))) ** 2
    low, high = wilson(np.array(share), np.array(size))
    return Share(share, float(low), float(high))


def _residuals(flags: Numbers, worlds: NDArray[np.intp]) -> Numbers:
    return np.bincount(worlds, flags - flags.mean()).astype(float)


class SystemDiagnosis:
    """The diagnosis of one system from its rows of `Diagnoses.answers`, with its sentence and its row of the table."""

    def __init__(self, grouped: Grouped, label: str, rows: pl.DataFrame) -> None:
        self.system, self.name, self.hints = grouped.systems[label], grouped.names[label], hints_of(rows["task"][0])
        self._episodes, self._rows = grouped.episodes_of([label]), rows
        is_skipped, rungs = pl.col("status").is_in(list(_SKIPS)), len(self.hints.rungs)
        self.skipped = Counter(rows.filter(is_skipped)["status"])
        scored = rows.filter(~is_skipped, pl.col("rung") != PLACEBO)
        wrong = (~scored["acceptable"].forward_fill()).cast(pl.Float64).to_numpy().reshape(-1, rungs)
        self._asked = np.asarray((scored["status"] == Asked.ANSWERED).to_numpy().reshape(-1, rungs).any(axis=0))
        placebo = (~rows.filter(rung=PLACEBO, status=Asked.ANSWERED.value)["acceptable"]).cast(pl.Float64).to_numpy()
        worlds, places = np.unique(scored["world"].to_numpy()[::rungs], return_inverse=True)
        self.steps, self.worlds = len(wrong), len(worlds)
        self.split: Split | None = None
        """The shares by cause, or None if every step was skipped."""
        if self.steps:
            self.split = split_by_cause(wrong, places, self._asked, placebo if len(placebo) else None)

    @property
    def main_cause(self) -> Cause | None:
        return None if self.split is None or self.split.main is None else self.hints.causes[self.split.main]

    @property
    def remedy(self) -> Remedy | None:
        """The first setting that helps with the main cause and that the system does not have yet."""
        remedies = self.main_cause.remedies if self.main_cause else ()
        has = self.system.all_settings.get
        return next(
            (one for one in remedies if not has(one.setting) and (not one.only_with or has(one.only_with))), None
        )

    def sentence(self) -> str:
        text, setting = self._verdict(), self.system.all_settings.get
        may_hold_several = setting(TOOL_CALLS) or setting("agent.moves_per_reply", 1) > 1
        if self.split and may_hold_several and (self._episodes["steps"] > self._episodes["calls"]).any():
            text += " Only the first move of each reply was judged, and its later moves may be worse."
        if self.split and self._asked[1:3].any() and PLACEBO not in self._rows["rung"]:
            text += " This diagnosis had no placebo. Run it again to add one; its stored answers are reused."
        return text

    def _verdict(self) -> str:
        split, cause = self.split, self.main_cause
        if split is None:
            return f"{self.name} could not be diagnosed, since all of its sampled steps were skipped."
        wrong = round(split.wrong.share * self.steps)
        if not wrong:
            return f"{self.name} made no wrong move at the {counted(self.steps, 'step')} that it was asked again."
        sample = f"it was wrong at {wrong:,} of {counted(self.steps, 'sampled step')}"
        if split.placebo and split.is_placebo_effect:
            return (
                f"{_portion(split.placebo.share / split.wrong.share)} of the wrong moves of {self.name} go away after "
                f"a long note that holds no facts, so none of the causes explains them ({sample})."
            )
        if cause is None or split.main is None:
            return f"No cause stands out for {self.name} ({sample}). {self._what_would_tell(split)}"
        portion = _portion(split.causes[split.main].share / split.wrong.share)
        text = (
            f"{portion} of the wrong moves of {self.name} {cause.effect}, so the main cause is {cause.name} ({sample})"
        )
        if remedy := self.remedy:
            return f"{text}. Try {remedy.override}, which {remedy.purpose}."
        return f"{text}. It has the settings that help with that, so try another model."

    def _what_would_tell(self, split: Split) -> str:
        text = ""
        if split.close:
            first, second = (self.hints.causes[at].name for at in split.close)
            text = f"The largest is {first}, but {second} cannot be told apart from it. "
        if 1 < self.worlds < _FEW_WORLDS:
            return f"{text}More worlds may tell."
        if split.more_steps is None:
            return f"{text}The largest causes are about equal, so more steps are unlikely to single one out."
        return f"{text}About {split.more_steps:,} more steps should tell: --steps {self.steps + split.more_steps}."

    def notes(self) -> Iterator[str]:
        for status, number in self.skipped.items():
            yield f"{counted(number, 'sampled step')} skipped and not scored, since {_SKIPS[Asked(status)]}."
        unasked = [one.name for one, is_asked in zip(self.hints.causes, self._asked[1:], strict=False) if not is_asked]
        if self.split and unasked:
            yield f"Its prompt already has the help for {listed(unasked)}, which is why that is 0."
        if self.worlds == 1:
            yield "The steps come from one world, so the intervals say nothing about others."
        if (left_out := self._episodes.height - self._rows["drawn_from"][0]) > 0:
            yield f"The steps were not drawn from {left_out:,} of its episodes. Diagnose it again to include them."

    def as_json(self) -> dict[str, Any]:
        system, split, causes = self.system, self.split, self.hints.causes
        unknown = dict.fromkeys(("share", "low", "high"))
        return {
            **{"agent": system.agent, "model": system.model, "prompt": system.prompt},
            **{"steps": self.steps, "wrong": split and split.wrong.share},
            "main_cause": self.main_cause and self.main_cause.name,
            "causes": {one.name: split.causes[at]._asdict() if split else unknown for at, one in enumerate(causes)},
            "close_second": causes[split.close[1]].name if split and split.close else None,
            "more_steps": split and split.more_steps,
            "placebo": split.placebo._asdict() if split and split.placebo else unknown,
            "try_next": self.remedy and self.remedy.override,
            **{"skipped": self.skipped.total(), "worlds": self.worlds},
            **{"system": system.label, "system_id": system.system_id},
        }

    def row(self) -> dict[str, Any]:
        row = {key: value for key, value in self.as_json().items() if key not in ("causes", "placebo")}
        keys, split = ["wrong", "placebo", *(cause.name for cause in self.hints.causes)], self.split
        shares = [split.wrong, split.placebo, *split.causes] if split else [None] * len(keys)
        for key, share in zip(keys, shares, strict=True):
            row |= dict(zip(with_ends(key), share or [None] * 3, strict=True))
        return {"system": self.system.label, **row}


class Diagnoses:
    """The diagnoses of one report's systems: those in `system_ids`, or else all that have one."""

    def __init__(self, grouped: Grouped, system_ids: Collection[str] | None = None) -> None:
        self.grouped = grouped
        self._system_ids = grouped.episodes["system_id"].unique().to_list() if system_ids is None else system_ids

    @cached_property
    def answers(self) -> pl.DataFrame:
        """The rows of the diagnoses table, each with its `system`, `task` and `world`."""
        results = self.grouped.results
        episodes = self.grouped.episodes.filter(pl.col("system_id").is_in(list(self._system_ids))).select(
            *("episode_id", "system", "task"),
            episode_seconds="seconds",
            world=pl.coalesce("layout_id", "world_id"),
            owner="system_id",
        )
        parts = [pl.DataFrame(no_rows("diagnoses")).with_columns(place=0)]
        for file in (file for folder in results.folders for file in folder.files("diagnoses")):
            try:
                parts.append(pl.DataFrame(read_file(file)).with_columns(place=len(parts)))
            except DamagedFile:
                results.damage.append(f"{file} cannot be read. Run symexp diagnose again: it will cost nothing.")
        rows = pl.concat(parts).join(episodes, on=["episode_id", "episode_seconds"])
        # A system has another id once its versions are parted. A diagnosis under today's id is the later one.
        best = pl.col("place").sort_by(pl.col("system_id") != pl.col("owner"), "place").first().over("owner")
        return rows.filter(pl.col("place") == best).drop("place", "owner").sort("episode_id", "t", "rung")

    @cached_property
    def systems(self) -> list[SystemDiagnosis]:
        own = {label: rows for (label,), rows in self.answers.partition_by("system", as_dict=True).items()}
        return [SystemDiagnosis(self.grouped, label, own[label]) for label in self.grouped.systems if label in own]

    def sentences(self) -> list[str]:
        """Returns a sentence on each system. Those that name a cause come first."""
        return [one.sentence() for one in sorted(self.systems, key=lambda one: one.main_cause is None)]

    def notes(self) -> list[str]:
        return [f"{one.name}: {note[0].lower()}{note[1:]}" for one in self.systems for note in one.notes()]

    def as_json(self) -> dict[str, Any]:
        return {"diagnoses": [one.as_json() for one in self.systems]} if self.systems else {}

    def table(self) -> Table:
        shares = [Column(name, name, percent) for name in ("wrong", "placebo", *(cause.name for cause in self._causes))]
        columns = [SYSTEM, Column("steps", "steps", count), *shares, Column("main_cause", "main cause")]
        texts = dict.fromkeys(("main_cause", "close_second", "try_next"), pl.String)
        numbers = {**dict.fromkeys(with_ends("placebo"), pl.Float64), "more_steps": pl.Int64}
        rows = [one.row() for one in self.systems]
        frame = pl.DataFrame(rows, schema_overrides={**texts, **numbers}, infer_schema_length=None)
        title = "Wrong moves by cause, as shares of the sampled steps"
        return Table("diagnosis", title, frame, columns, names=self.grouped.names)

    def sections(self) -> list[Section]:
        if not self.systems:
            return []
        from symexp.analysis.figures.charts import cause_plots

        meanings = " ".join(f"{cause.name.capitalize()}: {cause.meaning}." for cause in self._causes)
        table = self.table()
        plots = cause_plots(self.grouped, table.frame, [cause.name for cause in self._causes])
        return [Section("Why the models err", [_METHOD, meanings, *self.notes()], plots, [table])]

    @property
    def _causes(self) -> list[Cause]:
        return list(self.systems[0].hints.causes)


def hints_of(task: str) -> Hints:
    """Returns the hints of a task that has been diagnosed, and so must have them."""
    found = get_task(task)
    assert isinstance(found, HasHints)
    return found.hints()


def _portion(share: float) -> str:
    """Returns a share of the wrong moves in words. The share is above 1 when other help did harm."""
    return "All" if share >= 1 else "Nearly all" if share >= 0.975 else f"About {round(share * 20) * 5}%"
