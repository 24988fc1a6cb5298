"""How one episode is shown in the replay and in exports."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import polars as pl
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from symexp.analysis.figures.animation import frame_stride, gif, move_marks
from symexp.analysis.figures.style import (
    EPISODE_WIDTH,
    ERROR_COLOURS,
    GREY,
    LINE,
    ORANGE,
    line_count,
    new_figure,
    wrapped,
)
from symexp.analysis.measures import measures_of
from symexp.analysis.systems import natural_order
from symexp.core.metric import Case
from symexp.io.terminal import printable
from symexp.store.episodes import StoredEpisode

_MOST_ROWS, _ROW_WIDTH, _TEXT_WIDTH = 16, 34, 120
_OTHERS = "(others)"


class Mark(IntEnum):
    """How a step stands out. The page's script has the same order."""

    NONE = 0
    EXPLORATION = 1
    EXPLOITATION = 2
    BOTH = 3
    OTHER = 4
    """Worth a look, and of neither kind."""


MARK_OF_CASE = {
    Case.NOTHING_READY: Mark.EXPLORATION,
    Case.GOAL_READY: Mark.EXPLOITATION,
    Case.NO_FRONTIER: Mark.EXPLOITATION,
    Case.READY_AND_FRONTIER: Mark.BOTH,
}


class Verdict(NamedTuple):
    words: str
    mark: Mark = Mark.NONE


class Picture(Protocol):
    """The figure of an episode, which is made once and then shown at any step."""

    figure: Figure
    moving: Sequence[Artist]
    """The parts that differ between steps."""

    def show(self, t: int | None, caption: str) -> None:
        """Shows the steps up to number `t`, or all."""


class EpisodeView:
    """Shows a stored episode of any task as its calls and their results.

    A task overrides `verdict` to judge each step, and more to draw its episodes in a way of its own.
    """

    viewer = "transcript"
    """Its entry among the `viewers` of the page's script, which `html/assets/svg.js` describes."""
    assets: Sequence[Path] = (Path(__file__).parent / "html/assets/transcript.js",)
    """The .js file that makes that entry, and any .css."""
    step_name = "Step"

    def __init__(self, episode: StoredEpisode) -> None:
        self.episode = episode

    def verdict(self, step: Mapping[str, Any]) -> Verdict:
        """Judges a step, given as its row of the steps table with its details, such as `call` and `result`."""
        said = f"It called {step['action']}" if step["action"] else "It made no call"
        if step["error"]:
            reason = f" ({step['error_reason']})" if step["error_reason"] else ""
            return Verdict(f"{said}, which is an error{reason}.", Mark.OTHER)
        if step["valid"] is False:
            return Verdict(f"{said}, which is not valid and cost a step.", Mark.OTHER)
        return Verdict(f"{said}.")

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return list(map(self.verdict, self._steps))

    @property
    def place(self) -> str:
        """What tells the episode from its system's others."""
        return self.episode.place

    @property
    def outcome(self) -> str:
        """A sentence on how the episode ended."""
        row = self.episode.row
        scores = {**row, **self.episode.metrics}
        shown = [
            f"{measure.title} {measure.form(scores[name])}"
            for name, measure in measures_of([row["task"]], scores).items()
            if scores.get(name) is not None and name != "success"
        ]
        ending = f"{row['status'].replace('_', ' ').capitalize()} after {row['steps']:,} of {row['budget']:,} steps"
        return f"{ending}; {', '.join(shown)}." if shown else f"{ending}."

    def steps(self) -> pl.DataFrame:
        """Returns a row for each step, with its `verdict` in words."""
        stored = self.episode.steps.select("split", "t", "action", "valid", "error", "error_reason", "value")
        return stored.with_columns(
            pl.Series("call", list(map(_call, self._steps)), pl.String),
            pl.Series("result", list(map(_result, self._steps)), pl.String),
            pl.Series("verdict", [verdict.words for verdict in self.verdicts], pl.String),
        )

    def picture(self) -> Picture:
        calls, tools = list(map(_call, self._steps)), [step["action"] or _call(step) for step in self._steps]
        marks = [verdict.mark for verdict in self.verdicts]
        return Timeline(calls, tools, marks, self.episode.row["budget"], f"{self.episode.system} on {self.place}")

    def caption(self, t: int | None) -> str:
        return self.outcome if t is None else f"{self.step_name} {t}. {self.verdicts[t - 1].words}"

    def figure(self, t: int | None = None) -> Figure:
        """Draws the whole episode, or the moment of step `t`, counted across splits."""
        picture = self.picture()
        picture.show(t, self.caption(t))
        return picture.figure

    def gif(self) -> bytes:
        picture, count = self.picture(), len(self.verdicts)
        shown = [*range(1, count + 1, frame_stride(count)), None]
        return gif(picture.figure, picture.moving, shown, lambda t: picture.show(t, self.caption(t)))

    def trajectory(self) -> Mapping[str, object]:
        """Returns the content of the exported `.trajectory.json`."""
        places = self.episode.steps.select("split", "t", "valid").to_dicts()
        records = [{**place, **details} for place, details in zip(places, self.episode.details, strict=True)]
        return {"terminated_reason": self.episode.row["status"], "total_steps": len(records), "records": records}

    def world_data(self) -> Mapping[str, Any]:
        """Returns the page script's data that all the episodes on this world share."""
        return {}

    def replay_data(self) -> Mapping[str, Any]:
        """Returns the page script's data on this episode."""
        steps = [(step["split"], step["t"], _call(step), _result(step)) for step in self._steps]
        return {**self.with_verdicts(steps), "opening": self._steps[0].get("opening", "") if steps else ""}

    def with_verdicts(self, steps: Iterable[Sequence[object]]) -> dict[str, Any]:
        """Returns `steps` and `verdicts` for the page script. A step begins with its mark and its verdict's place."""
        places: dict[str, int] = {}
        judged = zip(self.verdicts, steps, strict=True)
        rows = [[mark, places.setdefault(words, len(places)), *step] for (words, mark), step in judged]
        return {"steps": rows, "verdicts": list(places)}

    @cached_property
    def _steps(self) -> list[dict[str, Any]]:
        rows = zip(self.episode.steps.to_dicts(), self.episode.details, strict=True)
        return [{**row, **details} for row, details in rows]


def _call(step: Mapping[str, Any]) -> str:
    call = step.get("call")
    if not isinstance(call, dict):
        return step["action"] or "(no call)"
    arguments = call.get("arguments")
    if isinstance(arguments, dict):
        shown = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    else:
        shown = json.dumps(arguments, ensure_ascii=False)
    return f"{call.get('tool')}({shown})"


def _result(step: Mapping[str, Any]) -> str:
    return str(step.get("result") or "")


_MARKERS = {
    Mark.NONE: ("o", GREY, "call"),
    Mark.EXPLORATION: ("X", ERROR_COLOURS["exploration"], "exploration error"),
    Mark.EXPLOITATION: ("X", ERROR_COLOURS["exploitation"], "exploitation error"),
    Mark.BOTH: ("X", ERROR_COLOURS["both"], "error of both kinds"),
    Mark.OTHER: ("X", ORANGE, "invalid, refused or in error"),
}


class Timeline(Picture):
    """The figure of which call an agent made at each step."""

    def __init__(
        self, calls: Sequence[str], tools: Sequence[str], marks: Sequence[Mark], budget: int, title: str
    ) -> None:
        """Makes a row for each whole call if they are few and short, and else for each tool."""
        are_few = len(set(calls)) <= _MOST_ROWS and all(len(call) <= _ROW_WIDTH for call in calls)
        names = [printable(name).replace("\n", " ")[:_ROW_WIDTH] for name in (calls if are_few else tools)]
        rows = sorted((name for name, _ in Counter(names).most_common(_MOST_ROWS)), key=natural_order)
        if len(set(names)) > len(rows):
            rows.append(_OTHERS)
        self._steps = [
            (t, rows.index(name if name in rows else _OTHERS), mark)
            for t, (name, mark) in enumerate(zip(names, marks, strict=True), 1)
        ]
        title = wrapped(title, _TEXT_WIDTH - 15)
        head, body = LINE * (line_count(title) + 4.5), 0.24 * max(len(rows), 2)
        height = head + body + 0.85
        self.figure = new_figure(height, EPISODE_WIDTH)
        left = 0.03 + 0.0078 * max(map(len, rows), default=0)
        ax = self.figure.add_axes((left, 0.85 / height, 0.98 - left, body / height))
        self.figure.text(0.01, 1 - 0.1 / height, title, va="top", fontweight="bold")
        self._caption = self.figure.text(0.01, 1 - (head - 3.4 * LINE) / height, "", va="top")
        self._dots = {
            mark: ax.plot([], [], shape, color=colour, ms=7 if mark else 5, label=label)[0]
            for mark, (shape, colour, label) in _MARKERS.items()
            if mark in marks
        }
        ax.set(xlim=(0.5, max(budget, len(calls)) + 0.5), ylim=(max(len(rows), 1) - 0.5, -0.5), xlabel="Step")
        ax.set_yticks(range(len(rows)), rows, fontsize=8)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.grid()
        if any(marks):
            self.figure.legend(loc="lower center", ncols=len(self._dots))
        self.moving = [ax, self._caption]

    def show(self, t: int | None, caption: str) -> None:
        for kind, dots in self._dots.items():
            move_marks(dots, [(step, row) for step, row, mark in self._steps[:t] if mark is kind])
        self._caption.set_text(textwrap.fill(printable(caption), _TEXT_WIDTH, max_lines=3))
