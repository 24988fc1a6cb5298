"""Names each system by what sets it apart, and groups the episodes by system as `--by` asks.

A system is one agent with its model, prompt and settings.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from symexp.analysis.options import OUTCOMES, Key, system_settings
from symexp.core.errors import UsageError
from symexp.core.ids import digest
from symexp.core.protocols import Player
from symexp.store.episodes import as_simulated, gate_words, is_simulated
from symexp.store.reader import SYSTEM_PARTS, TRIAL, Results
from symexp.store.versions import VERSION

GATE = "agent.gate"
ASSIST = "agent.assist"
TOOL_CALLS = "agent.tool_calls"
REWORDED_FOR_TOOLS = frozenset({"prompt.reply_format", "prompt.rules"})
LANGUAGE_MODELS = "language models"
SIMULATED = "simulated models"
SCRIPTED = "scripted agents"
_MOCK = "mockllm/"
_LONGEST_VALUE = 40
_AGENT_WORDS = {"llm": "", "llm_memory": "memory", "llm_summary": "summaries"}
_UNSHOWN = (GATE, ASSIST, "fork.arm", "fork.parent")
_WAYS_OF_PLAYING = {
    "agent.window": None,
    "agent.moves_per_reply": 1,
    "agent.keep_thinking": True,
    "agent.splits": 1,
    TOOL_CALLS: False,
}
"""Settings that agents of different names share, with their defaults."""
_WORDINGS = ("prompt.reasoning", "prompt.strategy")
_OF_MODEL = ("model.sampling.", "model.strength", "model.on_overflow")
_USUAL_WORLDS = 27
_FEWER_WORLDS = 0.75
"""Systems are set aside only if the others would keep less than this share of their worlds with them."""
_SEED = pl.col("seed").cast(pl.String)
_SEEDED_WORLD = pl.concat_str("world_id", _SEED, separator="/")
# What played these is not known, or is no script, so they must not pass for part of the null model.
_OWN_CLASSES = "own agents"
_OUTSIDERS: dict[str, str] = {
    Player.RECORDED: "recorded agents",
    Player.MCP_CLIENT: "served agents",
    Player.PERSON: "people",
}


@dataclass(frozen=True)
class System:
    """One row of an analysis: a configuration of agent, model and prompt, with the names that it goes by."""

    label: str
    """The full name, as in the saved tables and the JSON line."""
    system_id: str
    agent: str
    model: str | None
    prompt: str | None
    settings: Mapping[str, Any]
    """The settings that differ among the systems with this agent, model and prompt, by their dotted paths."""
    all_settings: Mapping[str, Any]
    extras: str = ""
    """What a short name adds to the model's name."""
    is_renamed: bool = False
    """Whether `--by` has chosen its label."""
    worlds: Mapping[str, str | None] = field(default_factory=dict)
    """The settings of the worlds that `--by` gives this row."""
    version: Mapping[str, Any] = field(default_factory=dict)
    """What tells it from other plays with the same settings, such as the model that the server named."""

    @property
    def part(self) -> str:
        """The settings in `worlds` as text, such as `alpha=3`. Only rows with the same part are compared."""
        return " ".join(f"{key.rpartition('.')[2]}={value or 'null'}" for key, value in self.worlds.items())

    @property
    def is_informed(self) -> bool:
        return bool(self.all_settings.get("agent.informed"))

    @property
    def assist(self) -> str | None:
        """The kind of move that was made for it, if any."""
        return self.all_settings.get(ASSIST)

    @property
    def plays_alone(self) -> bool:
        """Whether it made every move of its episodes, as an assisted system or a fork did not."""
        return not (self.assist or "fork.arm" in self.all_settings)

    @property
    def family(self) -> str:
        if self.model is not None:
            return SIMULATED if self.is_simulated else LANGUAGE_MODELS
        kind = str(self.all_settings.get("agent.class"))
        # Built-in classes are stored without their module, and a plug-in's with it.
        return _OUTSIDERS.get(kind, _OWN_CLASSES if {".", ":"} & set(kind) else SCRIPTED)

    @property
    def is_scripted(self) -> bool:
        return self.family == SCRIPTED

    @property
    def is_mock(self) -> bool:
        """Whether its model is Inspect's mock, which gives the replies that it was handed."""
        return (self.model or "").startswith(_MOCK)

    @property
    def is_simulated(self) -> bool:
        return self.is_mock or is_simulated(self.model, self.all_settings.get("model.backend"))

    @property
    def aliases(self) -> list[str]:
        """The names by which `--label` can refer to it."""
        return [self.label, self.short_name({}), *([self.model, _short_model(self.model)] if self.model else [])]

    def player_name(self, chosen: Mapping[str, str]) -> str:
        """Returns the short name of its model alone, or of its agent if it has no model."""
        if self.model is None:
            return self.agent
        name = chosen.get(self.model) or chosen.get(_short_model(self.model), _short_model(self.model))
        return as_simulated(name) if self.is_simulated else name

    def differences(self, other: "System") -> set[str]:
        """Returns the paths of the settings in which the two differ."""
        mine, theirs = self.all_settings, other.all_settings
        return {path for path in mine.keys() | theirs.keys() if mine.get(path) != theirs.get(path)}

    def short_name(self, chosen: Mapping[str, str], *, whole_model: bool = False) -> str:
        """Returns the name for sentences and figures: `llm_memory openai/gpt-4.1 default` is `gpt-4.1 + memory`."""
        if self.model is None:
            name = self.label
        elif self.is_renamed:
            name = self.label.replace(self.model, chosen.get(self.model, self.model))
        else:
            model = self.model if whole_model else _short_model(self.model)
            name = " ".join(filter(None, [chosen.get(self.model) or chosen.get(model, model), self.extras, self.part]))
        if chosen:
            name = chosen.get(self.label) or chosen.get(self.short_name({}, whole_model=whole_model), name)
        return as_simulated(name) if self.is_simulated else name


class Units(NamedTuple):
    """How a task's episodes depend on each other, as text made from their columns."""

    unit: pl.Expr = _SEEDED_WORLD
    """What repeats are averaged over, and two systems are paired on."""
    layout: pl.Expr = _SEEDED_WORLD
    """What counts as one world. Its units are that world under other conditions."""
    cluster: pl.Expr = pl.coalesce("graph_id", _SEED)
    """What counts as one independent piece of evidence, in intervals and tests."""
    which_seeds: pl.Expr = pl.lit(None, pl.String)
    """Words for the seeds that add clusters, where the next ones may not."""


@dataclass(frozen=True)
class Grouped:
    """Results in which every episode is assigned to a system. Every estimate starts from this."""

    results: Results
    """Both frames have the column `system`, a label, and `episodes` also has the columns of `Units`."""
    systems: Mapping[str, System]
    """The systems by label, in the order of display."""
    chosen_names: Mapping[str, str] = field(default_factory=dict)
    fits_on_shared: bool = True
    """If false, the regression has each system on its own worlds."""

    @cached_property
    def names(self) -> dict[str, str]:
        """The short name that people are shown for each label."""
        return _short_names(self.systems, self.chosen_names)

    @property
    def episodes(self) -> pl.DataFrame:
        return self.results.episodes

    @cached_property
    def played(self) -> list[System]:
        """The systems that have a finished episode."""
        labels = set(self.episodes["system"].unique())
        return [system for label, system in self.systems.items() if label in labels]

    def episodes_of(self, labels: Sequence[str]) -> pl.DataFrame:
        return self.episodes.filter(pl.col("system").is_in(labels))

    def with_episodes(self, episodes: pl.DataFrame) -> "Grouped":
        """Returns the same systems with other finished episodes, such as fewer or with more columns."""
        return replace(self, results=replace(self.results, episodes=episodes))

    def in_order(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Returns the rows sorted into the systems' order of display."""
        return rows.sort(pl.col("system").cast(pl.Enum(list(self.systems))), maintain_order=True)

    def shared(self, labels: Sequence[str]) -> pl.DataFrame:
        """Returns these systems' episodes on the worlds that all of them have finished.

        A system with no finished episode does not narrow the others.
        """
        episodes = self.episodes_of(labels)
        # A repeat that one system lacks is left out for all: those that are there tend to be the ones solved early.
        lacking = self.results.missing.join(episodes, on="system_id", how="semi")
        finished = episodes.join(lacking, on=TRIAL, how="anti", maintain_order="left")
        return finished.filter(pl.col("system_id").n_unique().over("unit") == episodes["system_id"].n_unique())

    def comparable(self, labels: Sequence[str], fewest: int = 2) -> list[str]:
        """Returns these systems, less any that have finished so few of the others' worlds that little would be shared.

        Of all the groups round one system, it takes that with the most systems times shared worlds, and keeps at
        least `fewest`. Worlds beyond the usual number count less and less.
        """
        ids = {label: self.systems[label].system_id for label in labels}
        own = self.episodes_of(labels).group_by("system_id").agg(pl.col("unit").unique())
        alike: dict[frozenset[str], set[str]] = defaultdict(set)
        for system_id, units in own.sort("system_id").iter_rows():
            alike[frozenset(units)].add(system_id)
        if len(alike) < 2:
            return list(labels)
        choices = []
        for anchor in alike:
            shared, members = anchor, set[str]()
            for units in sorted(alike, key=lambda units: (-len(units & anchor), units != anchor)):
                shared, members = shared & units, members | alike[units]
                choices.append(
                    (len(members) * min(len(shared), math.sqrt(_USUAL_WORLDS * len(shared))), len(shared), members)
                )
        _, worlds, kept = max((one for one in choices if len(one[2]) >= fewest), key=lambda one: (one[0], -one[1]))
        if len(frozenset.intersection(*alike)) >= _FEWER_WORLDS * worlds:
            return list(labels)
        return [label for label in labels if ids[label] in kept]


def group(
    results: Results, by: Sequence[Key], units: Units, names: Mapping[str, str], order: Sequence[str] = ()
) -> Grouped:
    """Assigns each episode to its system. Keys in `by` rename the systems, or split them by a setting of the world."""
    if outcomes := [key.name for key in by if key.name in (*OUTCOMES, "episode_id")]:
        raise UsageError(f"--by {outcomes[0]} would group episodes by how they ended. Use a setting, such as model.")
    systems = _relabel_by(_name_systems(results), [key for key in by if key.of_system], results)
    systems.sort(key=lambda system: _place_in(order, system, names))
    splitting = {key.name: key.text for key in by if not key.of_system}
    present = results.planned(pl.col("system_id"), *(text.alias(name) for name, text in splitting.items())).unique()
    by_system = present.partition_by("system_id", as_dict=True)
    rows: dict[str, System] = {}
    labels: dict[str, str] = {}
    for system in systems:
        own = by_system[system.system_id,].to_dicts()
        parts = [replace(system, worlds={name: row[name] for name in splitting}) for row in own]
        for one in sorted(parts, key=lambda one: natural_order(one.part)):
            label = f"{one.label} {one.part}" if splitting else one.label
            rows[label] = replace(one, label=label)
            labels["\0".join([one.system_id, *(value or "" for value in one.worlds.values())])] = label
    row_key = pl.concat_str("system_id", *(text.fill_null("") for text in splitting.values()), separator="\0")
    results = results.with_columns(system=row_key.replace_strict(labels, return_dtype=pl.String))
    return Grouped(results.with_scores(**units._asdict()), rows, names)


def families(grouped: Grouped) -> dict[str, list[str]]:
    """Returns the labels of the systems with episodes in each family, language models first.

    Families are ranked and fitted apart. Informed or assisted agents are in none, nor is a sidelined version.
    """
    found: dict[str, list[str]] = {LANGUAGE_MODELS: []}
    for system in grouped.played:
        if not (system.is_informed or system.assist or system.system_id in grouped.results.sidelined):
            found.setdefault(system.family, []).append(system.label)
    return {family: labels for family, labels in found.items() if labels}


def natural_order(text: str) -> list[tuple[str, float]]:
    """Returns a sort key under which 2 comes before 10, and low before medium before high."""
    for rank, level in enumerate(("lower|easier", "low|easy", "medium", "high|hard", "higher|harder")):
        text = re.sub(rf"(?<![a-z])(?:{level})(?![a-z])", f"level{rank}", text)
    return [(words, float(number or -1)) for words, number in re.findall(r"(\D*)(\d+(?:\.\d+)?)?", text)]


def _place_in(order: Sequence[str], system: System, chosen: Mapping[str, str]) -> list[int]:
    """Returns a sort key from the user's order: by the system or its model, then by its agent, then by its prompt."""
    own = [*system.aliases, system.short_name(chosen), system.player_name(chosen) if system.model else None]
    return [
        min((order.index(name) for name in names if name is not None and name in order), default=len(order))
        for names in (own, [system.agent], [system.prompt])
    ]


def _name_systems(results: Results) -> list[System]:
    """Returns the systems with unique labels: language models first, then by label."""
    alike: dict[tuple[Any, ...], dict[str, dict[str, Any]]] = defaultdict(dict)
    for system_id, *parts in results.planned("system_id", *SYSTEM_PARTS).unique("system_id").iter_rows():
        alike[tuple(parts)][system_id] = system_settings(results.systems[system_id])
    systems = []
    everyone = [settings for members in alike.values() for settings in members.values()]
    for (agent, model, prompt), members in alike.items():
        paths = sorted({path for settings in members.values() for path in settings})
        differing = [path for path in paths if len({repr(settings.get(path)) for settings in members.values()}) > 1]
        unshown = {*_UNSHOWN, *(REWORDED_FOR_TOOLS if TOOL_CALLS in differing else ())}
        versions = {system_id: results.systems[system_id].get(VERSION, {}) for system_id in members}
        of_versions = {path for version in versions.values() for path in version}
        for system_id, settings in members.items():
            wider = [path for path in _unlike_peers(settings, everyone) if path not in differing]
            own = {path: settings.get(path) for path in (*differing, *wider)} | versions[system_id]
            hidden = unshown | (of_versions - versions[system_id].keys())
            shown = [_setting_text(path, value, paths) for path, value in own.items() if path not in hidden]
            shown += _marks(settings)
            label = " ".join(filter(None, [agent, model, prompt, *shown]))
            extras = " ".join([*_extras(agent, prompt), *shown])
            system = System(label, system_id, agent, model, prompt, own, settings, extras, version=versions[system_id])
            systems.append(replace(system, label=as_simulated(label)) if system.is_simulated else system)
    uses = Counter(system.label for system in systems)
    unique = [
        replace(one, label=f"{one.label} #{one.system_id[:6]}") if uses[one.label] > 1 else one for one in systems
    ]
    return sorted(unique, key=lambda system: (system.model is None, natural_order(system.label)))


def _marks(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yields what is shown even if all systems have it, or the system would pass for the agent alone."""
    if gate := settings.get(GATE):
        yield gate_words(gate)
    if assist := settings.get(ASSIST):
        yield f"+ assisted {assist}"
    if arm := settings.get("fork.arm"):
        yield f"({arm})"


def _unlike_peers(settings: Mapping[str, Any], everyone: Sequence[Mapping[str, Any]]) -> list[str]:
    """Returns the settings that set a system apart from others of its model or its forks, and that no name implies.

    Without them, `prompt=reasoning agent.window=3` would pass for the prompt alone.
    """

    def sharing(path: str, others: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
        return [other for other in others if path in settings and other.get(path) == settings[path]]

    namesakes = sharing("model.name", everyone)
    peers = [*namesakes, *sharing("fork.parent", everyone)]
    among = {path: peers for path, usual in _WAYS_OF_PLAYING.items() if settings.get(path, usual) != usual}
    among |= {path: sharing("prompt.name", peers) for path in _WORDINGS if settings.get(path)}
    among |= {path: namesakes for path in settings if path.startswith(_OF_MODEL)}
    return [path for path, others in among.items() if any(other.get(path) != settings[path] for other in others)]


def _relabel_by(systems: list[System], keys: Sequence[Key], results: Results) -> list[System]:
    """Labels each system by its values of the keys. One that has none, as a script under `--by model`, is unchanged."""
    if not keys:
        return systems
    texts = (key.text.alias(str(number)) for number, key in enumerate(keys))
    values = {row[0]: row[1:] for row in results.planned("system_id", *texts).unique().iter_rows()}
    named: dict[str, System] = {}
    for system in systems:
        pairs = [(key, value) for key, value in zip(keys, values[system.system_id], strict=True) if value is not None]
        words = (value if key.name in SYSTEM_PARTS else f"{key.short}={value}" for key, value in pairs)
        label = " ".join(words) or system.label
        label = as_simulated(label) if system.is_simulated else label
        if label in named:
            apart = _first_difference(named[label], system)
            raise UsageError(
                f"--by {','.join(key.short for key in keys)} would average two configurations into the row {label}: "
                f"they differ in {apart}. Keep one with --where {apart}=VALUE, or add {apart} to --by."
            )
        named[label] = system
    return [replace(system, label=label, is_renamed=label != system.label) for label, system in named.items()]


def _first_difference(one: System, other: System) -> str:
    parts = [part for part in SYSTEM_PARTS if getattr(one, part) != getattr(other, part)]
    paths = [path for path, value in one.settings.items() if other.settings.get(path) != value]
    return [*parts, *paths, "system_id"][0]


def _short_names(systems: Mapping[str, System], chosen: Mapping[str, str]) -> dict[str, str]:
    """Returns a short name for each label. Systems that would share a name get longer ones."""
    names = {label: system.short_name(chosen) for label, system in systems.items()}
    for longer in ({label: one.short_name(chosen, whole_model=True) for label, one in systems.items()}, {}):
        uses = Counter(names.values())
        names = {label: name if uses[name] == 1 else longer.get(label, label) for label, name in names.items()}
    return names


def _setting_text(path: str, value: object, paths: Sequence[str]) -> str:
    """Returns KEY=VALUE, with the last part of the path as the key if that tells it from the other `paths`."""
    last = path.rpartition(".")[2]
    key = last if sum(other.endswith(f".{last}") for other in paths) == 1 else path
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > _LONGEST_VALUE:  # the hash keeps apart two long texts that begin alike
        text = f"{text[: _LONGEST_VALUE - 8]}…#{digest(text)[:6]}"
    return f"{key}={text}"


def _short_model(model: str) -> str:
    """Returns a model's name without its provider, unless that shows it to be no real model."""
    is_path = re.fullmatch(r"[\w.-]+(/[\w.:@-]+)+", model)
    is_real = not (is_simulated(model, None) or model.startswith(_MOCK))
    return model.rpartition("/")[2] if is_path and is_real else model


def _extras(agent: str, prompt: str | None) -> list[str]:
    words = [_AGENT_WORDS.get(agent, agent)]
    if prompt not in (None, "default"):
        words.append(f"{str(prompt).removeprefix('default-')} prompt")
    return [f"+ {word}" for word in words if word]
