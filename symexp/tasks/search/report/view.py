"""Shows one search episode query by query, for the replay, for exports and for notebooks.

Its picture has the queries on the hill's curve, on the tree, or as a grid of bits.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from symexp.analysis.episode_view import EpisodeView, Mark
from symexp.analysis.figures.animation import frame_stride, gif
from symexp.analysis.figures.style import EPISODE_WIDTH, GREY, INK, ORANGE, PINK, new_figure, wrapped
from symexp.store.episodes import StoredEpisode
from symexp.tasks.search.config import SearchInstance
from symexp.tasks.search.dialogue import describe_answer
from symexp.tasks.search.env import refinements
from symexp.tasks.search.puzzles import HIGH, LOW, Answer, Hill, MaxSat, Tree

Spot = tuple[float, float]
_TEXT_WIDTH = 120


class SearchView(EpisodeView):
    assets = (Path(__file__).with_name("replay.js"), Path(__file__).with_name("replay.css"))

    def __init__(self, episode: StoredEpisode) -> None:
        self.episode, self.viewer = episode, episode.row["task"]
        self._instance = SearchInstance.from_spec(episode.spec)
        self._puzzle = self._instance.puzzle
        self._answers: list[Answer] = []
        self._refines: list[bool] = []
        self._verdicts: list[str] = []
        self._commitments: list[int] = []
        """The last departure of each split that then only refined, counted across splits."""
        runs = episode.steps.partition_by("split")
        for run in runs:
            answers = [self._answer(query, value) for query, value in run.select("query", "value").iter_rows()]
            refines = refinements(self._puzzle, answers)
            last_departure = len(refines) - refines[::-1].index(False)
            commits = last_departure < len(refines)
            if commits:
                self._commitments.append(len(self._answers) + last_departure)
            self._answers += answers
            self._refines += refines
            split = f"Split {run['split'][0] + 1}. " if len(runs) > 1 else ""
            for at, answer in enumerate(answers):
                move = (
                    "It is the first."
                    if not at
                    else f"It {'refines' if refines[at] else 'leaves'} the best region so far."
                )
                is_best = at and answer.value > max(earlier.value for earlier in answers[:at])
                said = describe_answer(self._puzzle.brief, answer).partition(" It opened")[0]
                sentences = [f"{split}{said} {move}"]
                if is_best:
                    sentences.append("It is a new best.")
                if commits and at + 1 == last_departure:
                    sentences.append("This is the point of commitment: every later query only refines the best region.")
                self._verdicts.append(" ".join(sentences))

    @property
    def outcome(self) -> str:
        row = self.episode.row
        invalid = (
            f", and {tries:,} invalid {'try' if tries == 1 else 'tries'}" if (tries := row["invalid_actions"]) else ""
        )
        ending = "" if row["status"] == "budget_exhausted" else f" It ended early: {row['status'].replace('_', ' ')}."
        return f"Reward {row['reward']:.3f} after {row['steps']:,} of {row['budget']:,} queries{invalid}.{ending}"

    def steps(self) -> pl.DataFrame:
        return self.episode.steps.select("split", "t", "query", "value").with_columns(
            pl.Series("refines", self._refines, pl.Boolean), pl.Series("verdict", self._verdicts, pl.String)
        )

    def figure(self, t: int | None = None) -> Figure:
        """Return a picture of all the queries, or of those up to number `t`, counted across splits."""
        picture = self._picture()
        self._show(picture, t)
        return picture.figure

    def gif(self) -> bytes:
        picture, count = self._picture(), len(self._answers)

        def scenes() -> Iterator[None]:
            for t in [*range(1, count + 1, frame_stride(count)), None]:
                self._show(picture, t)
                yield

        return gif(picture.figure, [picture.main, picture.progress, picture.caption], scenes())

    def json_files(self) -> Mapping[str, object]:
        places = self.episode.steps.select("split", "t").to_dicts()
        records = [
            {**place, "query": answer.query, "value": answer.value}
            for place, answer in zip(places, self._answers, strict=True)
        ]
        trajectory = {
            "reward": self.episode.row["reward"],
            "terminated_reason": self.episode.row["status"],
            "total_steps": len(records),
            "records": records,
        }
        return {"episode": self.episode.spec, "trajectory": trajectory}

    def world_data(self) -> Mapping[str, Any]:
        puzzle, common = self._puzzle, {"maximum": self._puzzle.maximum, "budget": self._instance.budget}
        if isinstance(puzzle, Hill):
            return {**common, "lines": [[(round(x, 4), round(y, 3)) for x, y in hill_curve(puzzle)]]}
        if isinstance(puzzle, Tree):
            _, lines, labels = tree_layout(puzzle)
            return {**common, "lines": lines, "labels": labels}
        return {**common, "planted": puzzle.spec["planted"], "gold": puzzle.spec["gold"]}

    def replay_data(self) -> Mapping[str, Any]:
        """Return what the replay shows. The marked steps are those that leave the best region."""
        spots = tree_layout(self._puzzle)[0] if isinstance(self._puzzle, Tree) else None
        steps = []
        for at, ((split, t), answer) in enumerate(
            zip(self.episode.steps.select("split", "t").rows(), self._answers, strict=True)
        ):
            where = spots[answer.query] if spots else answer.query
            steps.append([Mark.NONE if self._refines[at] else Mark.OTHER, at, split, t, where, round(answer.value, 4)])
        return {"steps": steps, "verdicts": self._verdicts, "commitments": self._commitments}

    def _answer(self, query: str, value: float) -> Answer:
        return Answer(json.loads(query), value if isinstance(self._puzzle, Hill) else int(value))

    def _picture(self) -> "SearchPicture":
        return SearchPicture(
            self._puzzle,
            self._answers,
            self.episode.steps["split"].to_list(),
            self._instance.budget,
            self.episode.title,
            self._commitments,
        )

    def _show(self, picture: "SearchPicture", t: int | None) -> None:
        caption = self.outcome if t is None else f"Query {t}. {self._verdicts[t - 1]}"
        picture.show(len(self._answers) if t is None else t, caption, mark_newest=t is not None)


class SearchPicture:
    """A figure of one search, which is made once and then shown after any number of queries."""

    def __init__(
        self,
        puzzle: Hill | Tree | MaxSat,
        answers: Sequence[Answer],
        splits: Sequence[int],
        budget: int,
        title: str,
        commitments: Sequence[int],
    ) -> None:
        self._answers = answers
        self.figure = new_figure(6.6, EPISODE_WIDTH, fitted=True)
        self.figure.suptitle(wrapped(title, _TEXT_WIDTH - 15), x=0.01, ha="left", fontweight="bold", fontsize=9)
        words, self.main, self.progress = self.figure.subplots(3, 1, height_ratios=(0.3, 4, 1.2))
        words.set_axis_off()
        self.caption = self.figure.text(0.01, 1, "", va="top", transform=words.transAxes, in_layout=False)
        self._order = ScalarMappable(Normalize(1, max(2, budget)), "viridis")
        self._dots: PathCollection | None = None
        if isinstance(puzzle, MaxSat):
            self._draw_bits(puzzle, budget)
        else:
            self._spots = (
                _draw_tree(self.main, puzzle, answers)
                if isinstance(puzzle, Tree)
                else _draw_hill(self.main, puzzle, answers)
            )
            self._dots = self.main.scatter([], [], 30, edgecolors="black", linewidths=0.4, zorder=3)
            self.figure.colorbar(
                self._order, ax=self.main, label="Query", ticks=MaxNLocator(5, integer=True), pad=0.015
            )
        (self._newest,) = self.main.plot(
            [],
            [],
            "v" if self._dots is None else "o",
            ms=7 if self._dots is None else 12,
            mfc="none",
            mec=PINK,
            mew=2,
            zorder=4,
            clip_on=False,
        )
        self._newest.set_in_layout(False)
        self._shares = np.array([answer.value for answer in answers]) / puzzle.maximum
        (self._values,) = self.progress.plot([], [], ".", color=GREY, label="this query")
        (self._best,) = self.progress.plot([], [], color=INK, drawstyle="steps-post", label="best so far")
        for at in (at for at in range(1, len(splits)) if splits[at] != splits[at - 1]):
            self.progress.axvline(at + 0.5, color=GREY, linestyle=":", label="new split" if splits[at] == 1 else None)
        for t in commitments:
            label = "point of commitment" if t == commitments[0] else None
            self.progress.axvline(t, color=ORANGE, linestyle="--", label=label)
        self.progress.set(xlim=(0.5, budget + 0.5), ylim=(-0.08, 1.08), xlabel="Query", ylabel="Share of\nthe maximum")
        self.progress.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        self.progress.grid()
        self.figure.legend(*self.progress.get_legend_handles_labels(), loc="outside lower right", ncols=4)

    def show(self, made: int, caption: str, *, mark_newest: bool) -> None:
        numbers = np.arange(1, made + 1)
        self._values.set_data(numbers, self._shares[:made])
        self._best.set_data(numbers, np.maximum.accumulate(self._shares[:made]))
        if self._dots is None:
            self._bits.set_data(np.ma.masked_where(np.indices(self._grid.shape)[1] >= made, self._grid))
            newest: Spot = (made, 0.35)
        else:
            self._dots.set_offsets(np.reshape(self._spots[:made], (made, 2)))
            self._dots.set_facecolor(self._order.to_rgba(numbers).tolist())
            newest = self._spots[made - 1] if made else (0, 0)
        self._newest.set_data(*([part] * (mark_newest and made > 0) for part in newest))
        self.caption.set_text(wrapped(caption, _TEXT_WIDTH))

    def _draw_bits(self, formula: MaxSat, budget: int) -> None:
        variables, ax = len(formula.planted), self.main
        self._grid = np.zeros((variables, budget))
        for column, answer in enumerate(self._answers):
            self._grid[:, column] = [bit == "1" for bit in answer.query]
        extent = (0.5, budget + 0.5, variables + 0.5, 0.5)
        self._bits = ax.imshow(
            self._grid, "Blues", vmin=-0.2, vmax=1.15, aspect="auto", extent=extent, interpolation="nearest"
        )
        for variable in formula.gold:
            ax.axhspan(variable + 0.55, variable + 1.45, fill=False, edgecolor=ORANGE, linewidth=1.3)
        ax.set(xlim=extent[:2], ylim=extent[2:], ylabel="Variable")
        ax.set_title(
            "Dark is 1. Framed rows are the gold clause"
            + (", and their planted bits are on the right." if variables <= 32 else ""),
            pad=12,
        )
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if variables <= 32:
            ax.secondary_yaxis("right").set_yticks(
                [variable + 1 for variable in formula.gold],
                [formula.planted[variable] for variable in formula.gold],
                fontsize=8,
            )


def hill_curve(hill: Hill) -> list[Spot]:
    """Return points of the hill's curve, with extra ones round the needle, which an even grid could miss."""
    centre, _, width = hill.needle
    xs = np.unique(np.concatenate([np.linspace(LOW, HIGH, 401), centre + np.sqrt(width) * np.linspace(-4, 4, 41)]))
    return [(float(x), hill.height_at(x)) for x in xs if LOW <= x <= HIGH]


def tree_layout(tree: Tree) -> tuple[Mapping[int, Spot], list[list[Spot]], list[tuple[float, str]]]:
    """Return the nodes' spots, the lines, and a label for each branch. Chains are rows, and depths are columns."""
    rows = sum(len(branch.chains) + 1 for branch in tree.branches) - 1
    spots: dict[int, Spot] = {tree.root: (-3, (rows - 1) / 2)}
    lines, labels, row = [], [], 0
    for branch in tree.branches:
        gateway = spots[branch.gateway] = (-0.5, row + (len(branch.chains) - 1) / 2)
        lines.append([spots[tree.root], gateway])
        labels.append((gateway[1], f"{'good' if branch.good else 'trap'}, up to {branch.values[-1]}"))
        for chain in branch.chains:
            spots |= {node: (depth, row) for depth, node in enumerate(chain, 2)}
            lines.append([gateway, spots[chain[0]], spots[chain[-1]]])
            row += 1
        row += 1
    return spots, lines, labels


def _draw_hill(ax: Axes, hill: Hill, answers: Sequence[Answer]) -> list[Spot]:
    ax.plot(*zip(*hill_curve(hill), strict=True), color=GREY, linewidth=1.2)
    ax.set(xlim=(LOW - 0.15, HIGH + 0.15), ylim=(-0.04 * hill.maximum, 1.06 * hill.maximum), xlabel="x", ylabel="f(x)")
    ax.grid()
    return [(answer.query, answer.value) for answer in answers]


def _draw_tree(ax: Axes, tree: Tree, answers: Sequence[Answer]) -> list[Spot]:
    spots, lines, labels = tree_layout(tree)
    ax.add_collection(LineCollection(lines, colors="#C4C4C4", linewidths=0.8))
    xs, ys = zip(*spots.values(), strict=True)
    ax.scatter(xs, ys, 3, GREY, linewidths=0)
    ax.set(xlim=(-4, max(xs) + 1), ylim=(max(ys) + 1, -1), xlabel="Depth, from the root and the gateways on the left")
    shown = labels[:: -(-len(labels) // 16)]
    ax.set_yticks([y for y, _ in shown], [text for _, text in shown], fontsize=8)
    ax.set_xticks([tick for tick in MaxNLocator(integer=True).tick_values(0, max(xs)) if 2 <= tick <= max(xs)])
    ax.tick_params(axis="y", length=0)
    return [spots[answer.query] for answer in answers]
