"""The sentences and the section on which failing costs the wins."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from symexp.analysis.attribution import NEARLY_ALL, Failing, mostly_ends_early
from symexp.analysis.findings import Causes, Symptom, choose_causes
from symexp.analysis.measures import LOST_STEPS
from symexp.analysis.overview import SYSTEM
from symexp.analysis.systems import Grouped
from symexp.analysis.tables import Column, Section, Table, count, percent, points
from symexp.core.errors import UsageError
from symexp.core.metric import LOST, LOST_UNREADABLE
from symexp.core.protocols import Player
from symexp.io.terminal import counted, listed
from symexp.store.commands import read_commands
from symexp.store.folder import read_file
from symexp.store.removed import plan_files, plan_id_of

Row = Mapping[str, Any]
_ABOUT = (
    "A leg is the walk from one progress to the next. Its steps beyond the shortest known way are lost: while "
    "exploring if no task was ready, and otherwise while exploiting. Both are shares of the step budget."
)
_ABOUT_GAINS = (
    "In assisted play, an error-free agent makes one kind of move for the player. Gains are in points of success."
)
_ARMS = "agent.assist=null,exploration,exploitation"
_BY_LOST_STEPS = {
    Failing.EXPLORATION: "loses most of its wasted steps while exploring",
    Failing.EXPLOITATION: "loses most of its wasted steps while exploiting",
    Failing.BOTH: "loses steps both while exploring and while exploiting, with neither clearly the more",
    Failing.FORMAT: "loses most of its wasted steps to replies that name no move",
    Failing.LIMITS: "mostly fails by running out of context or of output tokens",
    None: "shows no clear cause for its failures",
}
_BY_ASSISTED_PLAY = {
    **_BY_LOST_STEPS,
    Failing.EXPLORATION: "would gain most by exploring well",
    Failing.EXPLOITATION: "would gain most by using what it knew",
    Failing.BOTH: "would gain about as much by exploring well as by using what it knew",
}
_EARLY = "mostly fails with steps left, so that lost steps do not explain it"
_IF = {"exploration": "if it explored well", "exploitation": "if it used what it knew"}


def causes(grouped: Grouped, rows: pl.DataFrame, endings: Mapping[str, str]) -> Causes:
    """Return the sentences on each unassisted system that fails. `endings` add a clause to a system's sentence."""
    plain = [label for label, one in grouped.systems.items() if not one.assist]
    played = rows.filter(pl.col("episodes") > 0, pl.col("system").is_in(plain))
    failing = played.filter(pl.col("success") < NEARLY_ALL).sort(
        pl.col("assisted_worlds").is_null(), maintain_order=True
    )
    told = {row["system"]: _sentence(row, endings.get(row["system"])) for row in failing.to_dicts()}
    return choose_causes(failing, told, _joint_sentence, played["model"].is_not_null().any())


def _sentence(row: Row, ending: str | None) -> str | Symptom:
    name, failing = row["label"], row["fails_mainly_by"]
    if failing == Failing.LIMITS:
        unsolved = counted(row["episodes"] - row["solved"], "unsolved episode")
        return f"{name} {_BY_LOST_STEPS[failing]}: {row['ended_on_limits']:,} of its {unsolved} ended so."
    if failing == Failing.FORMAT:
        share = row[LOST_UNREADABLE] / sum(row[key] for key in LOST)
        return f"{name} {_BY_LOST_STEPS[failing]} ({share:.0%} of them). Read some in the replay."
    if mostly_ends_early(row):
        unsolved = counted(row["episodes"] - row["solved"], "unsolved episode")
        return f"{name} {_EARLY} ({row['ended_early']:,} of {unsolved})."
    if row["assisted_worlds"]:
        return _by_assisted_play(row)
    if row["lost_gap"] is None:
        return f"{name} has no stored moves from which to tell why it fails."
    if not any(row[key] for key in LOST):
        return f"{name} loses no step, and fails for lack of them."
    figures = "{} of its budget is lost exploring and {} exploiting".format(*(percent(row[key]) for key in LOST))
    return Symptom(name, f"{name} {_BY_LOST_STEPS[failing]} ({figures}){f'; {ending}' if ending else ''}.")


def _by_assisted_play(row: Row) -> str:
    def gain(kind: str) -> str:
        mean, *ends = (row[f"gain_{kind}{end}"] for end in ("", "_low", "_high"))
        scale = -100 if mean < 0 else 100
        interval = "" if None in ends else " [{:z.0f}, {:z.0f}]".format(*sorted(scale * end for end in ends))
        return f"{scale * mean:.0f}{interval} {'fewer' if mean < 0 else 'more'}"

    first, second = sorted(_IF, key=lambda kind: -row[f"gain_{kind}"])
    text = f"{row['label']} would solve {gain(first)} worlds in 100 {_IF[first]}"
    text += f", and {gain(second)} {_IF[second]}"
    if row["fails_mainly_by"] in _IF:
        text += f", so it fails mainly by {row['fails_mainly_by']}."
    else:
        text += "; neither gain is clearly the larger." if row["fails_mainly_by"] else ". That shows no clear cause."
    if (rest := round(100 * row["due_to_both"])) > 0:
        text += f" Another {rest} in 100 need both kinds of help, or more steps."
    return text


def _joint_sentence(rows: pl.DataFrame) -> str:
    names: dict[str, list[str]] = {}
    for row in rows.to_dicts():
        words = _BY_ASSISTED_PLAY if row["assisted_worlds"] else _BY_LOST_STEPS
        names.setdefault(_EARLY if mostly_ends_early(row) else words[row["fails_mainly_by"]], []).append(row["label"])
    clauses = [f"{'each of ' if len(own) > 1 else ''}{listed(own)} {words}" for words, own in names.items()]
    return f"Of the systems that fail, {'; '.join(clauses)}."


def advice_to_assist(grouped: Grouped, rows: pl.DataFrame) -> Iterator[str]:
    """Yield the command that tests a verdict from lost steps, for the first system that has one and can be run."""
    untested = rows.filter(
        pl.col("assisted_worlds").is_null(), pl.col("fails_mainly_by").is_in([*_IF, Failing.BOTH.value])
    )
    for system_id in untested["system_id"].head(1):
        system = grouped.systems[untested["system"][0]]
        if not system.plays_alone or system.all_settings.get("agent.class") in list(Player):
            return
        command = _command_behind(grouped, system_id)
        how = f"run: {command}" if command else f"repeat the sweep with {_ARMS}"
        yield f"Lost steps show where the budget went. To test what causes the failures, at up to twice the cost, {how}"


def _command_behind(grouped: Grouped, system_id: str) -> str | None:
    """Return the latest sweep that planned this system, with the assisted arms added."""
    for folder in grouped.results.folders:
        try:
            files = {plan_id_of(file): file for file in plan_files(folder)}
            for command in reversed(read_commands(folder)):
                plans = (read_file(files[plan], ["system_id"])["system_id"] for plan in command.plans if plan in files)
                words = shlex.split(command.text)
                if words[:2] == ["symexp", "run"] and any(system_id in ids.unique().to_pylist() for ids in plans):
                    kept = [
                        word for word in words[2:] if word not in ("-m", "--multirun") and "agent.assist=" not in word
                    ]
                    return shlex.join(["symexp", "run", "-m", *kept, _ARMS])
        except (UsageError, ValueError):  # the report names a damaged file elsewhere
            continue
    return None


def attribution_section(grouped: Grouped, rows: pl.DataFrame, *more: Column) -> Section:
    from symexp.analysis.figures.budget import budget_bars

    table = _table(rows, more)
    about = [_ABOUT, *([_ABOUT_GAINS] if rows["assisted_worlds"].count() else [])]
    return Section("Which failing costs the wins", about, budget_bars(grouped, table.frame), [table], is_open=True)


def _table(rows: pl.DataFrame, more: Sequence[Column]) -> Table:
    columns = [SYSTEM, Column("useful", "useful", percent), *(one.column for one in LOST_STEPS), *more]
    if rows["assisted_worlds"].count():
        columns += [Column("assisted_worlds", "assisted worlds", count)]
        columns += [Column(f"gain_{kind}", f"gain from help with {kind}", points) for kind in _IF]
        columns += [Column("due_to_both", "due to both", points)]
    columns.append(Column("fails_mainly_by", "fails mainly by"))
    ends = [column.key + end for column in columns for end in ("", "_low", "_high", "_episodes")]
    frame = rows.select(*(name for name in ends if name in rows.columns), "episodes", "planned")
    return Table("attribution", "Where the budget went, and what help gains", frame, columns)
