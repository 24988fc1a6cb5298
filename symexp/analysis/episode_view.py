"""How one episode is shown in the replay and in exports: the contract, and the view that serves any task."""

import json
import textwrap
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from symexp.analysis.figures.animation import frame_stride, gif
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


class EpisodeView(ABC):
    """What a task tells of one stored episode."""

    viewer: str
    """Its entry among the `viewers` of the page's script, which `html/assets/svg.js` describes."""
    assets: Sequence[Path]
    """The .js file that makes that entry, and any .css."""
    episode: StoredEpisode

    @property
    @abstractmethod
    def outcome(self) -> str:
        """A sentence on how the episode ended."""

    @abstractmethod
    def steps(self) -> pl.DataFrame:
        """Returns a row for each step, with its `verdict` in words."""

    @abstractmethod
    def figure(self, t: int | None = None) -> Figure:
        """Draws the whole episode, or the moment of step `t`."""

    @abstractmethod
    def gif(self) -> bytes:
        """Returns the episode as an animation."""

    @abstractmethod
    def json_files(self) -> Mapping[str, object]:
        """Returns the content of each exported JSON file, by the word before `.json`."""

    @abstractmethod
    def replay_data(self) -> Mapping[str, Any]:
        """Returns the page script's data. Each of its `steps` begins with a `Mark` and its place in `verdicts`."""

    def world_data(self) -> Mapping[str, Any]:
        """Returns the page script's data that all the episodes on this world share."""
        return {}


class Verdict(NamedTuple):
    words: str
    mark: Mark = Mark.NONE


class TranscriptView(EpisodeView):
    """Shows an episode of any task as its calls and their results. Override `verdict` to judge each step."""

    viewer = "transcript"
    assets: Sequence[Path] = (Path(__file__).parent / "html/assets/transcript.js",)

    def __init__(self, episode: StoredEpisode) -> None:
        self.episode = episode
        self._steps = [
            {**row, **details} for row, details in zip(episode.steps.to_dicts(), episode.details, strict=True)
        ]

    def verdict(self, step: Mapping[str, Any]) -> Verdict:
        """Judges a step, given as its row of the steps table with its details, such as `call` and `result`."""
        said = f"It called {step['action']}" if step["action"] else "It made no call"
        if step["error"]:
            reason = f" ({step['error_reason']})" if step["error_reason"] else ""
            return Verdict(f"{said}, which is an error{reason}.", Mark.OTHER)
        if step["valid"] is False:
            return Verdict(f"{said}, which is not valid and cost a step.", Mark.OTHER)
        return Verdict(f"{said}.")

    @property
    def outcome(self) -> str:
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
        return self.episode.steps.select(
            "split", "t", "action", "valid", "error", "error_reason", "value"
        ).with_columns(
            pl.Series("call", list(map(_call, self._steps)), pl.String),
            pl.Series("result", list(map(_result, self._steps)), pl.String),
            pl.Series("verdict", [verdict.words for verdict in self._verdicts], pl.String),
        )

    def figure(self, t: int | None = None) -> Figure:
        timeline = self._timeline()
        self._show(timeline, t)
        return timeline.figure

    def gif(self) -> bytes:
        timeline, count = self._timeline(), len(self._steps)

        def scenes() -> Iterator[None]:
            for t in [*range(1, count + 1, frame_stride(count)), None]:
                self._show(timeline, t)
                yield

        return gif(timeline.figure, timeline.moving, scenes())

    def json_files(self) -> Mapping[str, object]:
        places = self.episode.steps.select("split", "t", "valid").to_dicts()
        records = [{**place, **details} for place, details in zip(places, self.episode.details, strict=True)]
        trajectory = {"terminated_reason": self.episode.row["status"], "total_steps": len(records), "records": records}
        return {"episode": self.episode.spec, "trajectory": trajectory}

    def replay_data(self) -> Mapping[str, Any]:
        steps = [
            [verdict.mark, at, step["split"], step["t"], _call(step), _result(step)]
            for at, (step, verdict) in enumerate(zip(self._steps, self._verdicts, strict=True))
        ]
        opening = self._steps[0].get("opening", "") if self._steps else ""
        return {"steps": steps, "verdicts": [verdict.words for verdict in self._verdicts], "opening": opening}

    @cached_property
    def _verdicts(self) -> list[Verdict]:
        return list(map(self.verdict, self._steps))

    def _timeline(self) -> "Timeline":
        calls, tools = list(map(_call, self._steps)), [step["action"] or _call(step) for step in self._steps]
        marks = [verdict.mark for verdict in self._verdicts]
        return Timeline(calls, tools, marks, self.episode.row["budget"], self.episode.title)

    def _show(self, timeline: "Timeline", t: int | None) -> None:
        if t is None:
            timeline.show(len(self._steps), self.outcome)
        else:
            timeline.show(t, f"Step {t}. {self._verdicts[t - 1].words}")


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


class Timeline:
    """The figure of which call an agent made at each step. It is made once, and shown after any number of steps."""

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

    def show(self, made: int, caption: str) -> None:
        for kind, dots in self._dots.items():
            own = [(t, row) for t, row, mark in self._steps[:made] if mark is kind]
            dots.set_data([t for t, _ in own], [row for _, row in own])
        self._caption.set_text(textwrap.fill(printable(caption), _TEXT_WIDTH, max_lines=3))
