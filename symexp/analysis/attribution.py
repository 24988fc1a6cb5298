"""Why each system fails: by its lost steps or by assisted play, or else by its error rates. See docs/causes.md."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import polars as pl

from symexp.analysis.aggregate import ENDS, Scale, estimates, with_ends
from symexp.analysis.compare import FEWEST_ALIKE, compare_pairs
from symexp.analysis.measures import ERROR_KINDS, LOST_STEPS, SUCCESS
from symexp.analysis.pairs import Pair
from symexp.analysis.systems import ASSIST, Grouped, System
from symexp.analysis.tables import SYSTEM, Column, Row, Section, Table, count, percent, points, rate
from symexp.core.errors import UsageError
from symexp.core.metric import LOST, LOST_UNREADABLE
from symexp.core.protocols import Player, Status
from symexp.io.terminal import counted, listed
from symexp.store.commands import read_commands
from symexp.store.folder import read_file
from symexp.store.index import plan_files, plan_id_of

_NEARLY_ALL = 0.95
_LEAST_LOSS = 0.02
"""A smaller share of the budget explains no failure."""
_LIMITS = [Status.CONTEXT_OVERFLOW.value, Status.OUTPUT_EXHAUSTED.value]
_GAINS = ("gain_exploration", "gain_exploitation", "gain_gap")
_GAIN_SCHEMA = {
    **{"system": pl.String, "assisted_worlds": pl.Int64, "gain_clusters": pl.Int64, "due_to_both": pl.Float64},
    **dict.fromkeys(with_ends(*_GAINS), pl.Float64),
}


class Failing(StrEnum):
    """The values of `fails_mainly_by`."""

    EXPLORATION = "exploration"
    EXPLOITATION = "exploitation"
    BOTH = "both"
    FORMAT = "format"
    LIMITS = "limits"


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
_MOST_ALONE, _MOST_DESCRIBED = 2, 6
_FAILURE_MODES = {
    "exploration": "errs more often when it explores",
    "exploitation": "errs more often when it uses what it knows",
    "both": "makes errors of both kinds",
    "neither": "fails without an error, for lack of steps",
}
"""The two rates are shares of different steps, so the larger one need not be the larger cause."""


class Symptom(NamedTuple):
    """A sentence on how one system fails, going by its moves alone. A diagnosis of that system takes its place."""

    name: str
    """The system's short name."""
    sentence: str


class Causes(NamedTuple):
    """The sentences on why systems fail."""

    headlines: list[str | Symptom]
    """These are on each model's plainest system, or on the scripted agents if there is no model."""
    others: list[str]


def _choose_causes(
    rows: pl.DataFrame, told: Mapping[str, str | Symptom], jointly: Callable[[pl.DataFrame], str], has_models: bool
) -> Causes:
    """Divides the sentences on these systems. If many would be headlines, `jointly` gives one for their rows."""
    main = rows.drop_nulls("model").unique("model", keep="first", maintain_order=True) if has_models else rows
    rest = dict(told)
    headlines = [jointly(main)] if main.height > _MOST_ALONE else [rest.pop(system) for system in main["system"]]
    others = [one.sentence if isinstance(one, Symptom) else one for one in rest.values()]
    if len(others) > _MOST_DESCRIBED:
        others[_MOST_DESCRIBED:] = [f"The tables have the other {counted(len(others) - _MOST_DESCRIBED, 'system')}."]
    return Causes(list(headlines), others)


def error_causes(grouped: Grouped, rows: pl.DataFrame, endings: Mapping[str, str]) -> Causes:
    """Returns sentences on which kind of error each failing system makes more often.

    `rows` have each system's success and error rates. `endings` add a clause to a system's sentence.
    """
    gap = pl.col("exploration_error") - pl.col("exploitation_error")
    gaps = estimates(grouped.episodes.with_columns(gap=gap), ["system"], {"gap": Scale.DIFFERENCE})
    played = rows.filter(pl.col("episodes") > 0).join(gaps, on="system", how="left", maintain_order="left")
    failing = played.filter(pl.col("success") < 1 - 1e-12)
    told = {row["system"]: _failure_sentence(row, endings.get(row["system"])) for row in failing.to_dicts()}
    return _choose_causes(failing, told, _joint_failure_sentence, played["model"].is_not_null().any())


def _failure_mode(row: Row) -> str:
    """Returns the key of `_FAILURE_MODES`: the kind of error that is clearly the commoner, if either is."""
    exploration, exploitation = row["exploration_error"], row["exploitation_error"]
    if not exploration or not exploitation:
        return "exploration" if exploration else "exploitation" if exploitation else "neither"
    if row["gap_low"] is not None and row["gap_low"] > 0 and exploration > exploitation:
        return "exploration"
    if row["gap_high"] is not None and row["gap_high"] < 0 and exploration < exploitation:
        return "exploitation"
    return "both"


def _failure_sentence(row: Row, ending: str | None) -> str | Symptom:
    way = _failure_mode(row)
    kinds = ["exploitation", "exploration"] if way == "exploitation" else ["exploration", "exploitation"]
    rates = [f"{kind} error {rate(value)}" for kind in kinds if (value := row[f"{kind}_error"]) is not None]
    if not rates:
        return f"{row['label']} made no step that could be judged."
    figures = ", ".join([*rates, "neither clearly the larger"] if way == "both" else rates)
    more = f"; {ending}" if ending else ""
    return Symptom(row["label"], f"{row['label']} {_FAILURE_MODES[way]} ({figures}){more}.")


def _joint_failure_sentence(rows: pl.DataFrame) -> str:
    names: dict[str, list[str]] = {words: [] for words in _FAILURE_MODES.values()}
    for row in rows.to_dicts():
        names[_FAILURE_MODES[_failure_mode(row)]].append(row["label"])
    return f"Going by the two error rates, {_clauses(names)}."


def _clauses(names: Mapping[str, Sequence[str]]) -> str:
    """Returns a clause for each way of failing, from the names of the systems that fail so."""
    subjects = {words: f"each of {listed(own)}" if len(own) > 1 else own[0] for words, own in names.items() if own}
    return "; ".join(f"{subject} {words}" for words, subject in subjects.items())


def attribute(grouped: Grouped, rows: pl.DataFrame) -> pl.DataFrame:
    """Returns the systems' rows with where their budget went, the gains from assisted play, and `fails_mainly_by`."""
    exploring, exploiting = map(pl.col, LOST)
    episodes = grouped.episodes.with_columns(
        lost_gap=exploring - exploiting, useful=pl.col("steps") / pl.col("budget").clip(1) - exploring - exploiting
    )
    shares = estimates(episodes, ["system"], {"lost_gap": Scale.DIFFERENCE, "useful": None, LOST_UNREADABLE: None})
    endings = episodes.group_by("system").agg(
        clusters=pl.col("cluster").n_unique().cast(pl.Int64),
        ended_on_limits=pl.col("status").is_in(_LIMITS).sum().cast(pl.Int64),
        ended_early=(pl.col("status") == Status.FINISHED.value).sum().cast(pl.Int64),
        ended_unreadable=(pl.col("status") == Status.UNREADABLE_REPLIES.value).sum().cast(pl.Int64),
    )
    gains = pl.DataFrame([row for one in grouped.systems.values() if (row := _gains(grouped, one))], _GAIN_SCHEMA)
    for part in (shares, endings, gains):
        rows = rows.join(part, on="system", how="left", maintain_order="left")
    verdicts = [None if grouped.systems[row["system"]].assist else _failing_of(row) for row in rows.to_dicts()]
    return rows.with_columns(pl.Series("fails_mainly_by", [one and one.value for one in verdicts], pl.String))


def _failing_of(row: Row) -> Failing | None:
    """Returns the verdict on one row of `attribute`, by assisted play if it has any, and else by its lost steps."""
    if not row["episodes"] or row["success"] >= _NEARLY_ALL:
        return None
    if row["ended_on_limits"] > (row["episodes"] - row["solved"]) / 2:
        return Failing.LIMITS
    if row["lost_gap"] is None or _mostly_ends_early(row):
        return None
    lost = [row[key] for key in LOST]
    if row[LOST_UNREADABLE] > sum(lost) / 2 and (sum(lost) >= _LEAST_LOSS or row["ended_unreadable"]):
        return Failing.FORMAT
    if row["assisted_worlds"]:
        return _larger(row, _GAINS, row["gain_clusters"], 0)
    return _larger(row, (*LOST, "lost_gap"), row["clusters"], _LEAST_LOSS) if max(lost) >= _LEAST_LOSS else None


def _mostly_ends_early(row: Row) -> bool:
    """Whether most failures came before the budget ran out, as by a fatal choice. Lost steps do not explain those."""
    return bool(row["ended_early"] > (row["episodes"] - row["solved"]) / 2)


def _larger(row: Row, keys: tuple[str, ...], clusters: int, least: float) -> Failing | None:
    """`keys` name the figure for exploration, that for exploitation, and their paired difference."""

    def ends(key: str) -> tuple[float, float]:
        if row[f"{key}_low"] is not None:
            return row[f"{key}_low"], row[f"{key}_high"]
        # With no interval, all clusters agree. A few may do so by luck.
        return (row[key], row[key]) if clusters >= FEWEST_ALIKE else (-1, 1)

    exploration, exploitation, gap = keys
    if ends(gap)[0] > 0 and ends(exploration)[0] > 0:
        return Failing.EXPLORATION
    if ends(gap)[1] < 0 and ends(exploitation)[0] > 0:
        return Failing.EXPLOITATION
    return Failing.BOTH if min(ends(exploration)[0], ends(exploitation)[0]) > least else None


def _gains(grouped: Grouped, plain: System) -> dict[str, Any] | None:
    """Returns what a system gains by each kind of help, on the worlds that all three arms have finished."""
    assisted = (one for one in grouped.systems.values() if one.assist and one.part == plain.part)
    arms = {one.assist: one.label for one in assisted if not plain.assist and one.differences(plain) == {ASSIST}}
    if len(arms) < len(ERROR_KINDS):
        return None
    explored, exploited = (arms[kind] for kind in ERROR_KINDS)
    shared = grouped.with_episodes(grouped.shared([plain.label, *arms.values()]))
    pairs = [Pair(explored, plain.label), Pair(exploited, plain.label), Pair(explored, exploited)]
    tests = compare_pairs(shared, pairs, [SUCCESS]).to_dicts()
    if not all(test["worlds"] for test in tests):
        return None
    row = {gain + end: test[f"difference{end}"] for gain, test in zip(_GAINS, tests, strict=True) for end in ENDS}
    rest = 1 - tests[0]["second_mean"] - sum(max(0, test["difference"]) for test in tests[:2])
    counts = {"assisted_worlds": tests[0]["worlds"], "gain_clusters": tests[0]["clusters"]}
    return {"system": plain.label, **row, **counts, "due_to_both": rest}


def lost_step_causes(grouped: Grouped, rows: pl.DataFrame, endings: Mapping[str, str]) -> Causes:
    """Returns the sentences on each unassisted system that fails. `endings` add a clause to a system's sentence."""
    plain = [label for label, one in grouped.systems.items() if not one.assist]
    played = rows.filter(pl.col("episodes") > 0, pl.col("system").is_in(plain))
    failing = played.filter(pl.col("success") < _NEARLY_ALL)
    failing = failing.sort(pl.col("assisted_worlds").is_null(), maintain_order=True)
    told = {row["system"]: _sentence(row, endings.get(row["system"])) for row in failing.to_dicts()}
    return _choose_causes(failing, told, _joint_sentence, played["model"].is_not_null().any())


def _sentence(row: Row, ending: str | None) -> str | Symptom:
    name, failing = row["label"], row["fails_mainly_by"]
    unsolved = counted(row["episodes"] - row["solved"], "unsolved episode")
    if failing == Failing.LIMITS:
        return f"{name} {_BY_LOST_STEPS[failing]}: {row['ended_on_limits']:,} of its {unsolved} ended so."
    if failing == Failing.FORMAT:
        share = row[LOST_UNREADABLE] / sum(row[key] for key in LOST)
        return f"{name} {_BY_LOST_STEPS[failing]} ({share:.0%} of them). Read some in the replay."
    if _mostly_ends_early(row):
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
        mean, *ends = (row[f"gain_{kind}{end}"] for end in ENDS)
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
        names.setdefault(_EARLY if _mostly_ends_early(row) else words[row["fails_mainly_by"]], []).append(row["label"])
    return f"Of the systems that fail, {_clauses(names)}."


def advice_to_assist(grouped: Grouped, rows: pl.DataFrame) -> Iterator[str]:
    """Yields the command that tests a verdict from lost steps, for the first system that has one and can be run."""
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
    """Returns the latest sweep that planned this system, with the assisted arms added."""
    for folder in grouped.results.folders:
        try:
            files = {plan_id_of(file): file for file in plan_files(folder)}
            for command in reversed(read_commands(folder)):
                plans = (read_file(files[plan], ["system_id"])["system_id"] for plan in command.plans if plan in files)
                words = shlex.split(command.text)
                if words[:2] == ["symexp", "run"] and any(system_id in ids.unique().to_pylist() for ids in plans):
                    kept = [one for one in words[2:] if one not in ("-m", "--multirun") and "agent.assist=" not in one]
                    return shlex.join(["symexp", "run", "-m", *kept, _ARMS])
        except (UsageError, ValueError):  # the report names a damaged file elsewhere
            continue
    return None


def attribution_section(grouped: Grouped, rows: pl.DataFrame, *more: Column) -> Section:
    from symexp.analysis.figures.charts import budget_bars

    about = [_ABOUT]
    columns = [SYSTEM, Column("useful", "useful", percent), *(one.column for one in LOST_STEPS), *more]
    if rows["assisted_worlds"].count():
        about.append(_ABOUT_GAINS)
        columns += [Column("assisted_worlds", "assisted worlds", count)]
        columns += [Column(f"gain_{kind}", f"gain from help with {kind}", points) for kind in _IF]
        columns += [Column("due_to_both", "due to both", points)]
    columns.append(Column("fails_mainly_by", "fails mainly by"))
    names = [column.key + end for column in columns for end in (*ENDS, "_episodes")]
    frame = rows.select(*(name for name in names if name in rows.columns), "episodes", "planned")
    table = Table("attribution", "Where the budget went, and what help gains", frame, columns)
    return Section("Which failing costs the wins", about, budget_bars(grouped, frame), [table], is_open=True)
