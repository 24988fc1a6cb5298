"""Shows one search episode query by query, for the replay, for exports and for notebooks.

Its picture has the queries on the hill's curve, on the tree, or as a grid of bits.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from symexp.analysis.episode_view import EpisodeView, Mark, Picture, Verdict
from symexp.analysis.figures.animation import move_marks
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
    step_name = "Query"

    def __init__(self, episode: StoredEpisode) -> None:
        super().__init__(episode)
        self.viewer = episode.row["task"]
        self._instance = SearchInstance.from_spec(episode.spec)
        self._puzzle = self._instance.puzzle
        self._answers: list[Answer] = []
        self._commitments: list[int] = []
        """The last departure of each split that then only refined, counted across splits."""
        self.verdicts = []
        splits = episode.steps.partition_by("split")
        for steps in splits:
            self._add_split(steps, f"Split {steps['split'][0] + 1}. " if len(splits) > 1 else "")

    @property
    def outcome(self) -> str:
        row, tries = self.episode.row, self.episode.row["invalid_actions"]
        invalid = f", and {tries:,} invalid {'try' if tries == 1 else 'tries'}" if tries else ""
        ending = "" if row["status"] == "budget_exhausted" else f" It ended early: {row['status'].replace('_', ' ')}."
        return f"Reward {row['reward']:.3f} after {row['steps']:,} of {row['budget']:,} queries{invalid}.{ending}"

    def steps(self) -> pl.DataFrame:
        return self.episode.steps.select("split", "t", "query", "value").with_columns(
            pl.Series("refines", [verdict.mark is Mark.NONE for verdict in self.verdicts], pl.Boolean),
            pl.Series("verdict", [verdict.words for verdict in self.verdicts], pl.String),
        )

    def picture(self) -> Picture:
        splits, budget = self.episode.steps["split"].to_list(), self._instance.budget
        return SearchPicture(self._puzzle, self._answers, splits, budget, self.episode.title, self._commitments)

    def trajectory(self) -> Mapping[str, object]:
        places = zip(self.episode.steps.select("split", "t").to_dicts(), self._answers, strict=True)
        records = [{**place, "query": answer.query, "value": answer.value} for place, answer in places]
        return {**super().trajectory(), "reward": self.episode.row["reward"], "records": records}

    def world_data(self) -> Mapping[str, Any]:
        puzzle, common = self._puzzle, {"maximum": self._puzzle.maximum, "budget": self._instance.budget}
        if isinstance(puzzle, Hill):
            return {**common, "lines": [[(round(x, 4), round(y, 3)) for x, y in hill_curve(puzzle)]]}
        if isinstance(puzzle, Tree):
            _, lines, labels = tree_layout(puzzle)
            return {**common, "lines": lines, "labels": labels}
        return {**common, "planted": puzzle.spec["planted"], "gold": puzzle.spec["gold"]}

    def replay_data(self) -> Mapping[str, Any]:
        spots = tree_layout(self._puzzle)[0] if isinstance(self._puzzle, Tree) else None
        steps = [
            (*place, spots[answer.query] if spots else answer.query, round(answer.value, 4))
            for place, answer in zip(self.episode.steps.select("split", "t").rows(), self._answers, strict=True)
        ]
        return {**self.with_verdicts(steps), "commitments": self._commitments}

    def _add_split(self, steps: pl.DataFrame, lead: str) -> None:
        """Add a split's answers and verdicts. The marked queries are those that leave the best region."""
        kind = float if isinstance(self._puzzle, Hill) else int
        answers = [Answer(json.loads(query), kind(value)) for query, value in steps.select("query", "value").rows()]
        refines = refinements(self._puzzle, answers)
        last_departure = len(refines) - refines[::-1].index(False)
        commits = last_departure < len(refines)
        if commits:
            self._commitments.append(len(self._answers) + last_departure)
        self._answers += answers
        for at, answer in enumerate(answers):
            said = describe_answer(self._puzzle.brief, answer).partition(" It opened")[0]
            move = f"It {'refines' if refines[at] else 'leaves'} the best region so far." if at else "It is the first."
            sentences = [f"{lead}{said} {move}"]
            if at and answer.value > max(earlier.value for earlier in answers[:at]):
                sentences.append("It is a new best.")
            if commits and at + 1 == last_departure:
                sentences.append("This is the point of commitment: every later query only refines the best region.")
            self.verdicts.append(Verdict(" ".join(sentences), Mark.NONE if refines[at] else Mark.OTHER))


class SearchPicture(Picture):
    """The queries on the puzzle, above their values and the best so far."""

    def __init__(
        self,
        puzzle: Hill | Tree | MaxSat,
        answers: Sequence[Answer],
        splits: Sequence[int],
        budget: int,
        title: str,
        commitments: Sequence[int],
    ) -> None:
        self.figure = new_figure(6.6, EPISODE_WIDTH, fitted=True)
        self.figure.suptitle(wrapped(title, _TEXT_WIDTH - 15), x=0.01, ha="left", fontweight="bold", fontsize=9)
        words, main, progress = self.figure.subplots(3, 1, height_ratios=(0.3, 4, 1.2))
        words.set_axis_off()
        self._caption = self.figure.text(0.01, 1, "", va="top", transform=words.transAxes, in_layout=False)
        self.moving = [main, progress, self._caption]
        if isinstance(puzzle, MaxSat):
            self._spots: list[Spot] = [(t, 0.35) for t in range(1, len(answers) + 1)]
            self._show_queries, shape, size = _draw_bits(main, puzzle, answers, budget), "v", 7
        else:
            self._spots = (
                _draw_tree(main, puzzle, answers) if isinstance(puzzle, Tree) else _draw_hill(main, puzzle, answers)
            )
            self._show_queries, shape, size = _draw_dots(main, self._spots, budget), "o", 12
        (self._newest,) = main.plot([], [], shape, ms=size, mfc="none", mec=PINK, mew=2, zorder=4, clip_on=False)
        self._newest.set_in_layout(False)
        self._shares = np.array([answer.value for answer in answers]) / puzzle.maximum
        (self._values,) = progress.plot([], [], ".", color=GREY, label="this query")
        (self._best,) = progress.plot([], [], color=INK, drawstyle="steps-post", label="best so far")
        for at in (at for at in range(1, len(splits)) if splits[at] != splits[at - 1]):
            progress.axvline(at + 0.5, color=GREY, linestyle=":", label="new split" if splits[at] == 1 else None)
        for t in commitments:
            label = "point of commitment" if t == commitments[0] else None
            progress.axvline(t, color=ORANGE, linestyle="--", label=label)
        progress.set(xlim=(0.5, budget + 0.5), ylim=(-0.08, 1.08), xlabel="Query", ylabel="Share of\nthe maximum")
        progress.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        progress.grid()
        self.figure.legend(*progress.get_legend_handles_labels(), loc="outside lower right", ncols=4)

    def show(self, t: int | None, caption: str) -> None:
        shares = self._shares[:t]
        numbers = np.arange(1, len(shares) + 1)
        self._values.set_data(numbers, shares)
        self._best.set_data(numbers, np.maximum.accumulate(shares))
        self._show_queries(len(shares))
        move_marks(self._newest, [self._spots[t - 1]] if t else [])
        self._caption.set_text(wrapped(caption, _TEXT_WIDTH))


def _draw_dots(ax: Axes, spots: Sequence[Spot], budget: int) -> Callable[[int], None]:
    """Return a function that shows so many queries as dots, coloured by their order."""
    order = ScalarMappable(Normalize(1, max(2, budget)), "viridis")
    dots = ax.scatter([], [], 30, edgecolors="black", linewidths=0.4, zorder=3)
    ax.figure.colorbar(order, ax=ax, label="Query", ticks=MaxNLocator(5, integer=True), pad=0.015)

    def show(made: int) -> None:
        dots.set_offsets(np.reshape(spots[:made], (made, 2)))
        dots.set_facecolor(order.to_rgba(np.arange(1, made + 1)).tolist())

    return show


def _draw_bits(ax: Axes, formula: MaxSat, answers: Sequence[Answer], budget: int) -> Callable[[int], None]:
    """Return a function that shows so many queries as columns of bits."""
    variables = len(formula.planted)
    grid = np.zeros((variables, budget))
    for column, answer in enumerate(answers):
        grid[:, column] = [bit == "1" for bit in answer.query]
    extent = (0.5, budget + 0.5, variables + 0.5, 0.5)
    bits = ax.imshow(grid, "Blues", vmin=-0.2, vmax=1.15, aspect="auto", extent=extent, interpolation="nearest")
    for variable in formula.gold:
        ax.axhspan(variable + 0.55, variable + 1.45, fill=False, edgecolor=ORANGE, linewidth=1.3)
    ax.set(xlim=extent[:2], ylim=extent[2:], ylabel="Variable")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    title = "Dark is 1. Framed rows are the gold clause"
    if variables <= 32:
        title += ", and their planted bits are on the right."
        planted = [formula.planted[variable] for variable in formula.gold]
        ax.secondary_yaxis("right").set_yticks([variable + 1 for variable in formula.gold], planted, fontsize=8)
    ax.set_title(title, pad=12)
    return lambda made: bits.set_data(np.ma.masked_where(np.indices(grid.shape)[1] >= made, grid))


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
    shown = labels[:: math.ceil(len(labels) / 16)]
    ax.set_yticks([y for y, _ in shown], [text for _, text in shown], fontsize=8)
    ax.set_xticks([tick for tick in MaxNLocator(integer=True).tick_values(0, max(xs)) if 2 <= tick <= max(xs)])
    ax.tick_params(axis="y", length=0)
    return [spots[answer.query] for answer in answers]
