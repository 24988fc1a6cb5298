"""The `env` settings of grid worlds, generated or read from a file, and the worlds that they give."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field

from symexp.core.errors import Mismatch, UsageError
from symexp.core.ids import digest
from symexp.core.prompts import Prompt
from symexp.core.rng import Stream
from symexp.core.settings import Settings, condition_label, refuse_unknown
from symexp.core.task import Rung
from symexp.tasks.grid.dialogue import GridDialogue, MemoryFields
from symexp.tasks.grid.env import GridInstance
from symexp.tasks.grid.generator import (
    DAG_LEVELS,
    EXPLORATION_LEVELS,
    GENERATOR_VERSION,
    RUNGS,
    Knobs,
    draw_names,
    generate,
)
from symexp.tasks.grid.map_files import Map, read_maps
from symexp.tasks.grid.world import DEFAULT_ALPHA, MOST_ALPHA, budget_for

_LADDER = "scale"
_LADDER_LEVELS = {"exploration": "high", "dag": "hard"}

_Texts = Annotated[tuple[str, ...], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
_MOST_SHOWN = 5


class GridRules:
    """How a model plays any grid world, whether generated or read from a file."""

    def check_splits(self, splits: int) -> None:
        if splits > 1:
            raise Mismatch("splits are for the search tasks")

    def dialogue(self, prompt: Prompt, memory: Mapping[str, object] | None, splits: int = 1) -> GridDialogue:
        return GridDialogue(prompt, read_memory(memory))


@dataclass(frozen=True)
class StoredGridRules(GridRules):
    """The rules of a stored episode, whose world is not drawn again."""

    stream_name: str


def read_memory(memory: Mapping[str, object] | None) -> MemoryFields | None:
    if memory and "summaries" in memory:
        raise Mismatch("summaries are for the search tasks; for the grid there is llm_memory")
    return None if memory is None else MemoryFields.read(memory, "agent.memory")


class BaseGridConfig(GridRules, ABC):
    task: ClassVar[str] = "grid"

    @abstractmethod
    def world(self, seed: int) -> GridInstance: ...

    def secret_id(self, seed: int) -> str:
        return self.world(seed).world.layout_id


class _Levels(Settings):
    name: str | None = None
    exploration: Literal["low", "medium", "high"]
    dag: Literal["easy", "medium", "hard"]
    alpha: float = Field(gt=0, le=MOST_ALPHA)
    exploit_only: bool = False
    rung: int | None = Field(default=None, ge=min(RUNGS), le=max(RUNGS), strict=True)


@dataclass(frozen=True)
class GridConfig(BaseGridConfig):
    """A condition of generated worlds, with one world for each seed."""

    env: str
    exploration: str
    dag: str
    alpha: float
    knobs: Knobs
    exploit_only: bool
    rung_number: int | None = None

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        """Return the condition that the `env` settings give. A knob that is null or absent takes its level's value."""
        refuse_unknown(values, "env", _Levels, Knobs)
        levels = _Levels.read({key: values[key] for key in _Levels.model_fields if key in values}, "env")
        chosen = {key: values[key] for key in Knobs.model_fields if values.get(key) is not None}
        if levels.rung and "tasks" in chosen:
            raise UsageError("A rung of the ladder has a fixed number of tasks. For your own, use env=high_hard.")
        knobs = Knobs.read(_level_knobs(levels.exploration, levels.dag, levels.rung) | chosen, "env")
        name = levels.name or _usual_name(levels.exploration, levels.dag, levels.rung)
        return cls(name, levels.exploration, levels.dag, levels.alpha, knobs, levels.exploit_only, levels.rung)

    @cached_property
    def label(self) -> str:
        name = _usual_name(self.exploration, self.dag, self.rung_number)
        usual = {"name": name, "alpha": DEFAULT_ALPHA, **(_LADDER_LEVELS if self.rung_number else {})}
        own = {"name": self.env, "alpha": self.alpha, "exploration": self.exploration, "dag": self.dag}
        changed = {key: own[key] for key, value in usual.items() if own[key] != value}
        return condition_label(name, changed | self._changed_knobs | self._mode)

    @property
    def rung(self) -> Rung | None:
        return Rung(ladder_of(self.label), self.rung_number) if self.rung_number else None

    @property
    def map_id(self) -> None:
        return None

    @property
    def stream_name(self) -> str:
        return self.env

    @cached_property
    def identity(self) -> Mapping[str, object]:
        # Without defaults, so that a knob added later leaves every stored id as it is.
        levels = {"name": self.env, "exploration": self.exploration, "dag": self.dag, "alpha": self.alpha}
        knobs = self.knobs.model_dump(exclude_defaults=True) | ({"rung": self.rung_number} if self.rung_number else {})
        return {"task": self.task, **levels, **knobs, **self._mode, "generator": GENERATOR_VERSION}

    def world(self, seed: int) -> GridInstance:
        custom = bool(self._changed_knobs or self.rung_number)
        variant = f"-{digest(self.label)[:6]}" if " " in self.label or custom else ""
        origin = {
            "episode_id": f"exploration_level_{self.exploration}-task_dag_{self.dag}{variant}-s{seed:04}",
            "exploration_level": "custom" if custom else self.exploration,
            "task_dag_difficulty": "custom" if custom else self.dag,
            "seed": seed,
            "knobs": self._authors_knobs,
            "metadata": {"generator": f"symexp/{GENERATOR_VERSION}", "cell": self.label},
        }
        return GridInstance(generate(self.knobs, self.alpha, seed, origin, self.exploit_only))

    @property
    def _mode(self) -> dict[str, object]:
        return {"exploit_only": True} if self.exploit_only else {}

    @cached_property
    def _changed_knobs(self) -> dict[str, Any]:
        usual = Knobs.read(_level_knobs(self.exploration, self.dag, self.rung_number))
        return {key: value for key, value in self.knobs if value != getattr(usual, key)}

    @cached_property
    def _authors_knobs(self) -> Mapping[str, object]:
        knobs = self.knobs
        options = {"1": round(1 - knobs.or_probability, 12), "2": knobs.or_probability}
        return {
            "alpha_budget": self.alpha,
            "num_nodes": knobs.tasks,
            "max_nodes_per_layer": knobs.layer_cap,
            "option_count_probs": {count: share for count, share in options.items() if share},
            "dependency_count_probs": _uniform(*knobs.group_size),
            "goal_dependency_count_probs": _uniform(*knobs.goal_arity),
            "parent_depth_bias": knobs.depth_bias,
            "dag_density_over_grid": knobs.density,
            "path_width_probs": _uniform(*knobs.corridor_width),
            "grid_aspect_ratio": knobs.aspect_ratio,
        }


def ladder_of(label: str) -> str:
    """Return a rung's label without its number: `scale/3 alpha=2` is on the ladder `scale alpha=2`."""
    return " ".join([_LADDER, *label.split(" ")[1:]])


def _usual_name(exploration: str, dag: str, rung: int | None) -> str:
    return f"{_LADDER}/{rung}" if rung else f"{exploration}_{dag}"


def _level_knobs(exploration: str, dag: str, rung: int | None) -> dict[str, Any]:
    return EXPLORATION_LEVELS[exploration] | DAG_LEVELS[dag] | (RUNGS[rung] if rung else {})


def _uniform(low: int, high: int) -> dict[str, float]:
    return {str(count): 1 / (high - low + 1) for count in range(low, high + 1)}


class _FileSettings(Settings):
    name: str = Field(min_length=1)
    path: str | None
    split: _Texts | None = None
    ids: _Texts | None = None
    alpha: float | None = Field(default=None, gt=0, le=MOST_ALPHA)
    names: Literal["own", "codes"] = "own"
    exploit_only: bool | None = None


@dataclass(frozen=True, eq=False)
class MapFileConfig(BaseGridConfig):
    """A condition of one world, which is read from a file."""

    env: str
    map: Map
    alpha: float | None
    """None for the map's own number of steps."""
    coded: bool
    exploit_only: bool

    @classmethod
    def read_all(cls, values: Mapping[str, Any]) -> list[Self]:
        """Return a condition for each map that the `env` settings choose."""
        settings = _FileSettings.read(values, "env")
        if not settings.path:
            raise UsageError("env.path is not set. Add env.path=FILE: an episode, a collection or a drawn map.")
        return [
            cls.of(one, settings.name, settings.alpha, settings.names == "codes", settings.exploit_only)
            for one in _chosen_maps(settings.path, settings)
        ]

    @classmethod
    def of(
        cls, one: Map, env: str, alpha: float | None = None, coded: bool = False, exploit_only: bool | None = None
    ) -> Self:
        """Return the condition of one map. None leaves a setting as the map has it."""
        return cls(
            env, one, alpha or one.alpha, coded or one.coded, one.exploit_only if exploit_only is None else exploit_only
        )

    @property
    def map_id(self) -> str:
        return self.map.map_id

    @property
    def stream_name(self) -> str:
        return self.map.content_id

    @cached_property
    def label(self) -> str:
        changed = {key: value for key, value in self._settings.items() if (key, value) != ("alpha", DEFAULT_ALPHA)}
        return condition_label(self.map.setting, changed)

    @cached_property
    def identity(self) -> Mapping[str, object]:
        """What goes into episode ids. It names the map by its content, so that the file can move."""
        content = {"map": self.map.declared_id, "content": self.map.content_id, **self.map.levels}
        return {"task": self.task, "name": self.env, **content, **self._settings}

    def world(self, seed: int) -> GridInstance:
        world = self.map.world()
        origin: dict[str, Any] = dict(world.origin)
        origin["metadata"] = {**origin["metadata"], "generator": "symexp", "cell": self.label}
        if self.alpha is not None:
            origin["knobs"] = {**origin["knobs"], "alpha_budget": self.alpha}
            world = replace(world, budget=budget_for(self.alpha, len(world.open_cells)))
        if self.coded and not self.map.coded:
            codes = draw_names(len(world.tasks), Stream("names", world.graph_id))
            tasks = tuple(replace(task, name=code) for task, code in zip(world.tasks, codes, strict=True))
            world = replace(world, tasks=tasks)
        return GridInstance(replace(world, origin=origin, exploit_only=self.exploit_only))

    @property
    def _settings(self) -> dict[str, object]:
        budget = {"budget": self.map.budget} if self.alpha is None else {"alpha": self.alpha}
        modes = {"names": "codes" if self.coded else None, "exploit_only": self.exploit_only}
        return {**budget, **{key: value for key, value in modes.items() if value}}


def _chosen_maps(path: str, settings: _FileSettings) -> list[Map]:
    splits: dict[str, str | None] = {}

    def matches(map_id: str, pattern: str) -> bool:
        return map_id == pattern or fnmatchcase(map_id, pattern)

    def wanted(map_id: str, split: str | None) -> bool:
        splits[map_id] = split
        in_split = settings.split is None or split in settings.split
        return in_split and (settings.ids is None or any(matches(map_id, pattern) for pattern in settings.ids))

    maps = read_maps(path, wanted)
    for split in settings.split or ():
        if split not in splits.values():
            there = ", ".join(sorted({name for name in splits.values() if name})) or "none"
            raise UsageError(f"{path} has no split called {split}. Its splits are: {there}.")
    for pattern in settings.ids or ():
        if not any(matches(map_id, pattern) for map_id in splits):
            raise UsageError(f"{path} has no map {pattern}. Its ids begin: {', '.join(list(splits)[:_MOST_SHOWN])}.")
    if not maps:
        raise UsageError(f"{path} has no map that fits env.split and env.ids. Widen or remove them.")
    return maps
