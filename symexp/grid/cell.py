"""The `env` settings of a generated grid, and the worlds that they give."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from symexp.core.chat import Prompt
from symexp.core.digest import canonical
from symexp.core.errors import UsageError, suggest
from symexp.core.settings import Settings
from symexp.grid import episode_file
from symexp.grid.agents import Lapse
from symexp.grid.dialogue import DIALOGUE_VERSION, GridDialogue
from symexp.grid.env import GridEnv
from symexp.grid.generator import GENERATOR_VERSION, generate
from symexp.grid.knobs import DAG_LEVELS, EXPLORATION_LEVELS, Knobs
from symexp.grid.memory import MemoryFields
from symexp.grid.world import GridWorld


@dataclass(frozen=True)
class GridInstance:
    world: GridWorld

    @property
    def world_id(self) -> str:
        return episode_file.world_id(self.world)

    @property
    def budget(self) -> int:
        return self.world.budget

    @property
    def spec(self) -> Mapping[str, object]:
        return episode_file.to_episode(self.world)

    def make_env(self) -> GridEnv:
        return GridEnv(self.world)


class _Levels(Settings):
    name: str | None = None
    exploration: Literal["low", "medium", "high"]
    dag: Literal["easy", "medium", "hard"]
    alpha: float = Field(gt=0, le=1000)


@dataclass(frozen=True)
class GridCell:
    task: ClassVar[str] = "grid"
    sampling: ClassVar[Mapping[str, float]] = {"temperature": 0.0}
    dialogue_version: ClassVar[int] = DIALOGUE_VERSION

    env: str
    exploration: str
    dag: str
    alpha: float
    knobs: Knobs

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        """A knob that is null or absent takes the value of its level."""
        known = [*_Levels.model_fields, *Knobs.model_fields]
        for key in values:
            if key not in known:
                raise UsageError(f"There is no setting env.{key}. {suggest(key, known)}")
        levels = _Levels.read({key: values[key] for key in _Levels.model_fields if key in values}, "env")
        chosen = {key: values[key] for key in Knobs.model_fields if values.get(key) is not None}
        knobs = Knobs.read(_level_knobs(levels.exploration, levels.dag) | chosen, "env")
        name = levels.name or f"{levels.exploration}_{levels.dag}"
        return cls(name, levels.exploration, levels.dag, levels.alpha, knobs)

    @cached_property
    def label(self) -> str:
        usual = {"name": f"{self.exploration}_{self.dag}", "alpha": episode_file.DEFAULT_ALPHA}
        changed = {key: value for key, value in (("name", self.env), ("alpha", self.alpha)) if value != usual[key]}
        settings = " ".join(f"{key}={canonical(value)}" for key, value in (changed | self._changed_knobs).items())
        return f"{self.exploration}_{self.dag} {settings}".strip()

    @cached_property
    def identity(self) -> Mapping[str, object]:
        # Without defaults, so that a knob added later leaves every stored id as it is.
        levels = {"name": self.env, "exploration": self.exploration, "dag": self.dag, "alpha": self.alpha}
        knobs = self.knobs.model_dump(exclude_defaults=True)
        return {"task": self.task, **levels, **knobs, "generator": GENERATOR_VERSION}

    def world(self, seed: int) -> GridInstance:
        custom = bool(self._changed_knobs)
        origin = {
            "episode_id": f"exploration_level_{self.exploration}-task_dag_{self.dag}-s{seed:04}",
            "exploration_level": "custom" if custom else self.exploration,
            "task_dag_difficulty": "custom" if custom else self.dag,
            "seed": seed,
            "knobs": self._authors_knobs,
            "metadata": {"generator": f"symexp/{GENERATOR_VERSION}", "cell": self.label},
        }
        return GridInstance(generate(self.knobs, self.alpha, seed, origin))

    def sound_agent(self) -> Lapse:
        return Lapse(explore_lapse=0, exploit_lapse=0)

    def dialogue(self, prompt: Prompt, memory: Mapping[str, object] | None) -> GridDialogue:
        return GridDialogue(prompt, None if memory is None else MemoryFields.read(memory, "agent.memory"))

    @cached_property
    def _changed_knobs(self) -> dict[str, Any]:
        usual = Knobs.read(_level_knobs(self.exploration, self.dag))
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


def _level_knobs(exploration: str, dag: str) -> dict[str, Any]:
    return EXPLORATION_LEVELS[exploration] | DAG_LEVELS[dag]


def _uniform(low: int, high: int) -> dict[str, float]:
    return {str(count): 1 / (high - low + 1) for count in range(low, high + 1)}
