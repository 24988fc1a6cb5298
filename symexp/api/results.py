"""Results as polars frames and matplotlib figures."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from symexp.analysis.analyze import Analysis
from symexp.analysis.episode_view import EpisodeView
from symexp.analysis.figures.style import styled
from symexp.analysis.html.page import write_report
from symexp.analysis.measures import Function
from symexp.analysis.options import AnalysisOptions, select
from symexp.analysis.task_report import view_of
from symexp.core.errors import UsageError, suggest
from symexp.io.options import RuleName
from symexp.store.episodes import load_episodes
from symexp.store.reader import load_results

Folder = str | os.PathLike[str]
Words = str | Sequence[str]
_FUNCTION = pl.Struct({"name": pl.String, "arguments": pl.String})
_MESSAGE = {
    **dict.fromkeys(("role", "content", "tool_call_id"), pl.String()),
    "tool_calls": pl.List(pl.Struct({"id": pl.String, "type": pl.String, "function": _FUNCTION})),
}


class Report:
    """What `symexp analyze` computes. Made by `analyze`."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    @property
    def findings(self) -> list[str]:
        """The report's opening sentences, then those of its details."""
        return self._analysis.findings()

    def table(self, name: str) -> pl.DataFrame:
        """One of the tables that the command saves, such as `systems`, `cells`, `regression` or `comparisons`."""
        tables = {table.name: table.frame for table in self._analysis.tables()}
        if name not in tables:
            raise UsageError(f"There is no table called {name}. {suggest(name, tables)}")
        return tables[name]

    def figure(self, name: str) -> Figure:
        """One of the figures that the command saves. Of one in parts, `heat_maps` is `heat_maps_1`."""
        plots = {plot.name: plot for section in self._analysis.sections for plot in section.plots}
        plot = plots.get(name) or plots.get(f"{name}_1")
        if plot is None:
            raise UsageError(f"These results have no figure called {name}. {suggest(name, plots)}")
        with styled():
            return plot.draw()

    def save(self, folder: Folder | None = None) -> Path:
        """Writes the page, figures and tables as the command does, and returns the page's path."""
        usual = self._analysis.results.folders[0].path / "report"
        return write_report(self._analysis, usual if folder is None else Path(folder).expanduser())


class Replay:
    """One episode. Made by `replay`."""

    def __init__(self, view: EpisodeView) -> None:
        self._view = view

    @property
    def steps(self) -> pl.DataFrame:
        """A row for each step, with its verdict in words."""
        return self._view.steps()

    @property
    def calls(self) -> pl.DataFrame:
        """A row for each model call, with the whole prompt in `messages`."""
        episode = self._view.episode
        messages = [call["messages"] for call in episode.exchanges()]
        used = {"role", "content", *(key for prompt in messages for message in prompt for key in message)}
        fields = {key: kind for key, kind in _MESSAGE.items() if key in used}
        prompts = pl.Series("messages", messages, pl.List(pl.Struct(fields)))
        return episode.calls.drop("episode_id", "prompt_keep", "prompt_tail").with_columns(prompts)

    def figure(self, t: int | None = None) -> Figure:
        """The whole episode, or the moment of step `t`."""
        count = self._view.episode.steps.height
        if t is not None and not 1 <= t <= count:
            raise UsageError(f"t cannot be {t}. This episode has {count} steps, and they count from 1.")
        with styled():
            return self._view.figure(t)


def analyze(
    *folders: Folder,
    where: Words = (),
    by: Words = (),
    compare: str | None = None,
    rule: str = "benchmark",
    success_at: float = 0.9,
    label: Mapping[str, str] | None = None,
    same: Mapping[str, str] | None = None,
    control: str | None = None,
    order: Words = (),
    metrics: Mapping[str, Function] | Sequence[Function] = (),
    published: bool = False,
) -> Report:
    """Works as the command does, but writes nothing. What the command warns of comes as Python warnings.

    Each argument is the flag of that name. `metrics` are functions from an episode's steps to a number:

        report = symexp.analyze(metrics={"walls": lambda steps: (~steps["valid"]).sum()})
    """
    functions = metrics if isinstance(metrics, Mapping) else {getattr(one, "__name__", ""): one for one in metrics}
    options = AnalysisOptions(
        folders=list(map(Path, folders)),
        where=listed_words(where),
        by=listed_words(by),
        compare=compare,
        rule=_rule(rule),
        success_at=success_at,
        labels=label or {},
        same=same or {},
        control=control,
        order=listed_words(order),
        metrics=functions,
        published=published,
    )
    analysis = Analysis(options)
    for warning in analysis.warnings():
        warnings.warn(warning, stacklevel=2)
    return Report(analysis)


def replay(*folders: Folder, where: Words, rule: str = "benchmark") -> Replay:
    """The one episode that fits `where`, such as `id=3fa9`."""
    results = select(load_results(list(map(Path, folders))), listed_words(where), by_outcome=True)
    ids = results.episodes["episode_id"]
    if len(ids) != 1:
        hint = f" Add a condition, such as id={ids[0][:8]}." if len(ids) else ""
        raise UsageError(f"{len(ids):,} finished episodes fit, and a replay is of one.{hint}")
    for episode in load_episodes(results):
        return Replay(view_of(episode, AnalysisOptions(rule=_rule(rule))))
    raise UsageError(" ".join(results.damage))


def listed_words(words: Words) -> list[str]:
    return [words] if isinstance(words, str) else list(words)


def _rule(name: str) -> str:
    if name not in list(RuleName):
        raise UsageError(f"rule cannot be {name!r}. {suggest(str(name), RuleName)}")
    return name
