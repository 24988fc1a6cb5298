"""The analysis of results folders, from which `symexp analyze` prints its summary, JSON line and report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import polars as pl

from symexp import __version__
from symexp.analysis.attribution import Symptom
from symexp.analysis.cautions import warnings_on
from symexp.analysis.options import AnalysisOptions, Key, find_key, select
from symexp.analysis.overview import count_terms, profile_findings, profile_table
from symexp.analysis.regression import NO_FIT
from symexp.analysis.tables import Column, Section, Table, cautions_on
from symexp.analysis.task_report import TaskReport, make_reports
from symexp.core.errors import UsageError, suggest
from symexp.io.invocation import current_command
from symexp.io.output_files import safe_name
from symexp.io.terminal import counted, some_of
from symexp.store.commands import read_commands, versions
from symexp.store.reader import Results, load_results
from symexp.store.spend import Spend, spend_by_episode

MOST_HEADLINES = 5
_COMMON_TERMS = "A system is one agent with its model, prompt and settings. Brackets are 95% confidence intervals."
_SEED_TERM = "Each seed draws one world of every kind."
_SIMULATED_TERM = "A simulated model is a script with a planted fault, and says nothing about any real model."
_ALWAYS_IN_JSON = ("systems", "cells", "comparisons", "scaling", "regressions")
_COMMAND_COLUMNS = [Column("time", "first run (UTC)"), Column("command", "command"), Column("versions", "versions")]
_ABOUT_COMMANDS = "The commands that filled the results, without keys."
_ABOUT_OWN_COMMAND = (
    "The last one made this report. It reads nothing but the results, so it rebuilds every table at no cost."
)


class Analysis:
    """Reads the folders, and has each task's report compute its estimates, comparisons and regressions.

    The other members put those results into sentences, tables and sections, or into JSON.
    """

    def __init__(self, options: AnalysisOptions) -> None:
        self.options = options = _with_compared_key(options)
        stored = load_results(options.folders, options.same)
        _require_episodes(stored, "")
        self.results = results = select(stored, options.where, by_outcome=False)
        _require_episodes(results, " that fits --where")
        if not 0 < options.success_at <= 1:
            raise UsageError(f"--success-at cannot be {options.success_at}. It is a reward above 0 and up to 1.")
        if options.control is not None:
            select(results, [f"{options.compare}={options.control}"], by_outcome=False)  # refuses an unknown value
        self.reports = list(make_reports(results, options))
        self.names = {label: name for report in self.reports for label, name in report.grouped.names.items()}
        self._check_labels()
        self._profiles = [profile for report in self.reports if (profile := report.profile())]
        if options.compare and all(report.comparisons.is_empty() for report in self.reports):
            raise UsageError(self._why_no_pairs(find_key(options.compare, results)))

    @property
    def scope(self) -> str:
        """A sentence on how many episodes, systems and worlds were analysed."""
        episodes = counted(self.results.episodes.height, "episode")
        systems = counted(len({one.label for report in self.reports for one in report.grouped.played}), "system")
        worlds = counted(sum(report.world_count for report in self.reports), "world")
        where = f" where {' and '.join(self.options.where)}" if self.options.where else ""
        return f"{episodes} of {systems} on {worlds}{where}."

    @cached_property
    def spend(self) -> Spend:
        return sum(spend_by_episode(self.results).values(), Spend())

    def overviews(self) -> Iterator[tuple[Table, list[str], list[str]]]:
        """Yields each task's table of systems, with the terms that it uses and the notes on its rows."""
        for report in self.reports:
            table = report.as_shown(report.overview())
            yield table, [*report.terms(), *count_terms(table)], report.notes()

    @cached_property
    def regressions(self) -> list[list[str]]:
        """The lines on each task's main fit."""
        found = [(report.title, lines) for report in self.reports if (lines := report.regression())]
        if len(self.reports) == 1:
            return [lines for _, lines in found]
        return [[f"{title.capitalize()}: {lines[0]}", *lines[1:]] for title, lines in found]

    @cached_property
    def next_steps(self) -> list[str]:
        return [line for report in self.reports for line in report.next_steps()]

    @property
    def common_terms(self) -> str:
        has_simulated = any(one.is_simulated for report in self.reports for one in report.grouped.systems.values())
        has_seeds = any(one.grouped.episodes["map_id"].has_nulls() for one in self.reports)
        terms = [_COMMON_TERMS, _SEED_TERM] if has_seeds else [_COMMON_TERMS]
        counts = [one.grouped.episodes.select(pl.col("layout", "cluster").n_unique()).row(0) for one in self.reports]
        worlds, clusters = map(sum, zip(*counts, strict=True))
        if clusters < worlds:
            terms.append(f"Some worlds are variants of one another, so intervals and tests count {clusters:,} groups.")
        return " ".join([*terms, _SIMULATED_TERM] if has_simulated else terms)

    @cached_property
    def headlines(self) -> list[str]:
        """The sentences that open the report. Tasks take turns, and so do the topics within a task."""
        in_turns = _interleaved([_interleaved(topics) for topics in self._topics])
        chosen = set(in_turns[:MOST_HEADLINES])
        return [sentence for sentence in self._candidates if sentence in chosen]

    @cached_property
    def other_findings(self) -> list[str]:
        """The sentences for the details, beginning with those that found no room among the headlines."""
        found = [sentence for sentence in self._candidates if sentence not in self.headlines]
        found += [sentence for report in self.reports for sentence in self._explanations(report, superseded=True)]
        found += [sentence for report in self.reports for sentence in report.other_findings()]
        for table in self._profile_tables:
            found += profile_findings(self._profiles, table.frame, self.names)
        return found

    def findings(self) -> list[str]:
        return [*self.headlines, *(line for lines in self.regressions for line in lines), *self.other_findings]

    def tables(self) -> list[Table]:
        return [table for section in self.sections for table in section.tables]

    @cached_property
    def sections(self) -> list[Section]:
        """The details of all reports. A table or plot whose name is already taken gets its task's name in front."""
        sections: list[Section] = []
        for report in self.reports:
            own = [*report.forks.sections(), *report.diagnoses.sections(), *report.sections()]
            taken, own_prefix = _file_stems(sections), f"{safe_name(report.title.replace(' ', '_'))}_"
            clashes, shared = taken & _file_stems(own), report.shared_sections()
            for section in [*own, *shared]:
                prefix = own_prefix if clashes or taken & _file_stems([section]) else ""
                title = f"{report.title.capitalize()}: {section.title}" if len(self.reports) > 1 else section.title
                plots = [plot._replace(name=prefix + plot.name) for plot in section.plots]
                tables = [replace(report.as_shown(one), name=prefix + one.name) for one in section.tables]
                tables = [one.with_cautions(report.cautions) for one in tables]
                sections.append(replace(section, title=title, plots=plots, tables=tables))
        sections += [Section("Each model across tasks", tables=[table]) for table in self._profile_tables]
        return [*sections, _commands_section(self.results)]

    def warnings(self) -> list[str]:
        own = [warning for report in self.reports for warning in report.warnings()]
        return [*self._cautions, *own, *self.results.notes, *dict.fromkeys(self.results.damage)]

    def lines(self, *, details: bool) -> Iterator[str]:
        """Yields the summary for the terminal."""
        yield from filter(None, [self.scope, self.spend.sentence()])
        for table, terms, notes in self.overviews():
            yield from ("", table.title, *(f"  {line}" for line in table.lines()), "")
            yield from (f"  {line}" for line in (*notes, *terms))
        yield from (f"  {self.common_terms}", "", *(f"- {sentence}" for sentence in self.headlines))
        for title, *lines in self.regressions:
            yield from ("", title, *(f"  {line}" for line in lines))
        if self.next_steps:
            yield from ("", *self.next_steps)
        if details:
            if self.other_findings:
                yield from ("", "More findings", *(f"- {sentence}" for sentence in self.other_findings))
            for section in self.sections:
                if not section.is_empty:
                    yield from ("", *section.lines())

    def as_json(self) -> dict[str, object]:
        parts: dict[str, Any] = {key: [] for key in _ALWAYS_IN_JSON}
        for report in self.reports:
            shared = {"pooled": report.pooled.to_dicts(), "pass_at_k": report.repeats.frame.to_dicts()}
            tables = {**shared, **report.as_json(), **report.forks.as_json(), **report.diagnoses.as_json()}
            for key, rows in tables.items():
                parts.setdefault(key, []).extend({**row, "cautions": cautions_on(row, report.cautions)} for row in rows)
        parts["systems"] = [{**row, "fails_mainly_by": row.get("fails_mainly_by")} for row in parts["systems"]]
        main, *others = parts.pop("regressions") or [{**NO_FIT.as_json(), "cautions": []}]
        spend = self.spend.as_json()
        warnings = self.warnings()  # last, since the others may come upon damage
        return {
            **parts,
            **{"regression": main, "other_regressions": others, "headlines": self.headlines},
            "profiles": [row for table in self._profile_tables for row in table.frame.to_dicts()],
            "spend": spend,
            "rule": self.options.rule,
            "complete": self.results.missing.is_empty() and not self.results.damage,
            "warnings": warnings,
        }

    @cached_property
    def _cautions(self) -> list[str]:
        """Warnings that hold whatever the task: what is missing from the figures, or wrong in them."""
        return warnings_on(self.results, [report.grouped for report in self.reports])

    @cached_property
    def _topics(self) -> list[list[list[str]]]:
        """For each report and each topic, the sentences that could be headlines, the most important first."""
        return [
            [
                report.forks.sentences() or report.who_leads(),
                report.what_helped(),
                [*report.diagnoses.sentences(), *self._explanations(report, superseded=False)],
                report.more_headlines(),
            ]
            for report in self.reports
        ]

    @property
    def _candidates(self) -> list[str]:
        return list(dict.fromkeys(sentence for topics in self._topics for topic in topics for sentence in topic))

    def _explanations(self, report: TaskReport, *, superseded: bool) -> Iterator[str]:
        """Yields the report's sentences on why systems fail: those that a diagnosis supersedes, or the others.

        Beside a diagnosis, what the error rates say of the same system would read as a rival one.
        """
        diagnosed = {one.name for other in self.reports for one in other.diagnoses.systems if one.main_cause}
        for finding in report.why_they_fail():
            name, sentence = finding if isinstance(finding, Symptom) else (None, finding)
            if (name in diagnosed) == superseded:
                yield sentence

    @cached_property
    def _profile_tables(self) -> list[Table]:
        if len(self._profiles) < 2:
            return []
        table = replace(profile_table(self._profiles), names=self.names)
        cautions: dict[str, list[str]] = {}
        for label, own in (item for report in self.reports for item in report.cautions.items()):
            cautions[label] = cautions.get(label, []) + own
        return [table.with_cautions(cautions)] if table.frame.height else []

    def _why_no_pairs(self, key: Key) -> str:
        settings = [name.removeprefix("env.") for report in self.reports for name in report.same_world_keys]
        if key.of_system or key.short in settings:
            return (
                f"--compare {key.short} finds no two runs that differ in that and in nothing else. "
                "Without --compare, the systems and their settings are listed."
            )
        return (
            f"--compare {key.short} has no shared worlds to pair. Use --by {key.short}, or compare "
            f"{', '.join(['agent', 'model', 'prompt', *settings])} or a setting of an agent or a model."
        )

    def _check_labels(self) -> None:
        systems = [system for report in self.reports for system in report.grouped.systems.values()]
        known = {name for one in systems for name in one.aliases}
        for old in self.options.labels:
            if old not in known:
                raise UsageError(f"--label finds no model or system called {old}. {suggest(old, known)}")
        known |= {*self.options.labels.values(), *(part for one in systems for part in (one.agent, one.prompt) if part)}
        for name in self.options.order:
            if name not in known:
                raise UsageError(
                    f"--order finds no model, agent, prompt or system called {name}. {suggest(name, known)}"
                )


def _with_compared_key(options: AnalysisOptions) -> AnalysisOptions:
    """`--control KEY=VALUE` stands for `--compare KEY --control VALUE`."""
    if options.control is None:
        return options
    key, has_key, value = options.control.partition("=")
    if has_key and options.compare in (None, key):
        return replace(options, compare=key, control=value)
    if has_key and re.fullmatch(r"[\w.]+", key):
        raise UsageError(f"--control is of {key}, and --compare of {options.compare}. Leave out --compare.")
    if not options.compare:
        raise UsageError(f"--control {options.control} names no key. Write KEY=VALUE, as in --control prompt=default.")
    return options


def _require_episodes(results: Results, fitting: str) -> None:
    if results.episodes.is_empty():
        folders = ", ".join(str(folder.path) for folder in results.folders)
        advice = some_of(results.damage, 2) or "Run the sweep to its end first."
        raise UsageError(
            f"{folders} holds no finished episode{fitting} ({results.missing.height:,} planned, "
            f"{results.missing['failed_tries'].sum():,} failed tries), so nothing can be computed. {advice}"
        )


def _interleaved(lists: Sequence[Sequence[str]]) -> list[str]:
    """Returns the first item of each list, then the second of each, and so on."""
    return [item for turn in zip_longest(*lists) for item in turn if item is not None]


def _file_stems(sections: Sequence[Section]) -> set[str]:
    plots = {plot.name.rstrip("_0123456789") for section in sections for plot in section.plots}
    return plots | {table.name for section in sections for table in section.tables}


def _commands_section(results: Results) -> Section:
    """Returns the section on the commands behind the report, from which a reviewer can make it again."""
    rows: list[tuple[str | None, ...]] = []
    for folder in results.folders:
        try:
            for one in read_commands(folder):
                rows.append((one.time[:19], one.text, _version_text(one.versions), str(folder.path)))
        except UsageError as error:
            results.damage.append(f"{error} The report lists no command of {folder.path}.")
    paragraphs = [_ABOUT_COMMANDS]
    if own := current_command():
        # With no time, so that the same command gives the same files.
        rows.append((None, own, _version_text(versions()), None))
        paragraphs.append(_ABOUT_OWN_COMMAND)
    if others := sorted(set(results.episodes["symexp_version"].drop_nulls().unique()) - {__version__}):
        paragraphs.append(
            f"Some episodes were stored by symexp {', '.join(others)}. Even if no command is listed for it, every "
            "episode has its whole configuration in the column config."
        )
    schema = dict.fromkeys((*(column.key for column in _COMMAND_COLUMNS), "folder"), pl.String)
    table = Table("commands", "Commands", pl.DataFrame(rows, schema, orient="row"), _COMMAND_COLUMNS)
    return Section("Commands and versions", [" ".join(paragraphs)], tables=[table])


def _version_text(by_package: dict[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in by_package.items())
