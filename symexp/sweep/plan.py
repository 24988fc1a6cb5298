"""Turns composed settings into the options of a run and the list of episodes to play."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pyarrow as pa
from pydantic import BeforeValidator, Field

from symexp.core.errors import Mismatch, UsageError
from symexp.core.ids import digest
from symexp.core.rng import checked_seed
from symexp.core.settings import Settings
from symexp.io.output_files import read_formats
from symexp.io.terminal import some_of, tell, warn
from symexp.models.backends import read_model
from symexp.models.local.weights import DEFAULT_MODEL
from symexp.store.batch import Rows
from symexp.store.folder import Folder
from symexp.sweep.agents import AgentSpec
from symexp.sweep.source import refuse_if_edited, target_of
from symexp.sweep.spec import Episode, EpisodeSpec, chat_for
from symexp.tasks.registry import get_task, read_conditions, read_prompt

Item = TypeVar("Item")
_PLAN_CHUNK = 20_000


class RunOptions(Settings):
    """The settings that apply to a whole run."""

    out: str = Field(min_length=1)
    repeats: int = Field(ge=1, le=1_000_000, strict=True)
    export: Annotated[tuple[str, ...], BeforeValidator(lambda value: read_formats(value or (), "export"))]
    workers: int | None = Field(ge=1, strict=True)
    concurrency: int = Field(ge=1, le=4096, strict=True)
    cluster: str | None = Field(min_length=1)
    max_cost: float | None = Field(ge=0, strict=True)
    dry_run: bool
    on_change: Literal["stop", "replay", "accept"] = "stop"
    climb: bool = False
    metric: str | None = None

    @property
    def folder(self) -> Folder:
        return Folder(Path(self.out).expanduser().absolute())


@dataclass(frozen=True)
class Plan:
    setups: Sequence[EpisodeSpec]
    seeds: Sequence[int]
    repeats: int
    origins: Mapping[str, int] = field(default_factory=dict)
    """For each setup's id, the number of the first combination that gave it."""

    def __len__(self) -> int:
        return len(self.setups) * len(self.seeds) * self.repeats

    def __iter__(self) -> Iterator[Episode]:
        """World by world across systems, so that a sweep stopped early still compares like with like."""
        for repeat in range(self.repeats):
            for seed in self.seeds:
                for setup in self.setups:
                    yield Episode(setup, seed, repeat)

    @cached_property
    def plan_id(self) -> str:
        return digest(repr((sorted(setup.setup_id for setup in self.setups), sorted(self.seeds), self.repeats)))

    def only(self, wanted: Callable[[EpisodeSpec], bool]) -> "Plan":
        return Plan([setup for setup in self.setups if wanted(setup)], self.seeds, self.repeats)

    def with_models(self) -> "Plan":
        return self.only(lambda setup: setup.chat is not None)

    def tables(self) -> Iterator[pa.Table]:
        return plan_tables(episode.columns for episode in self)


def make_plan(combinations: Iterable[Mapping[str, Any]], seeds: Sequence[object], repeats: int) -> Plan:
    """Check every setting. Combinations that cannot differ in their results are played once.

    Pairs of an agent and an env that cannot go together are listed and skipped.
    """
    conditions_of, agents = _once(read_conditions), _once(AgentSpec.read)
    models, unedited = _once(read_model), _once(refuse_if_edited)
    unheard: dict[str, None] = {}
    by_condition: dict[str, dict[str, EpisodeSpec]] = {}
    skipped: dict[tuple[str, str], dict[str, None]] = {}
    origins: dict[str, int] = {}
    for number, settings in enumerate(combinations):
        agent = agents(settings["agent"])
        conditions = conditions_of(settings["env"])
        task, chat = conditions[0].task, None
        if agent.uses_model:
            chat = chat_for(get_task(task), agent, read_prompt(settings["prompt"], task), models(settings["model"]))
        elif not agent.is_built_in and settings["model"].get("name") != DEFAULT_MODEL:
            unheard[agent.name] = None
        unedited(target_of(get_task(task)))
        try:
            for condition in conditions:
                setup = EpisodeSpec(condition, agent, chat)
                setup_id = _checked_id(setup)
                setup.check()
                by_condition.setdefault(setup.columns["env_id"], {}).setdefault(setup_id, setup)
                origins.setdefault(setup_id, number)
        except Mismatch as reason:
            env = conditions[0].env if len(conditions) > 1 else conditions[0].label
            skipped.setdefault((agent.name, str(reason)), {})[env] = None
    notices = [f"{agent} on {some_of(list(envs))}, since {reason}." for (agent, reason), envs in skipped.items()]
    if not by_condition:
        raise UsageError(
            f"Nothing is left to play. These cannot go together: {' '.join(notices)} Choose another agent or env."
        )
    for notice in notices:
        tell(f"Skipping {notice}")
    for name in unheard:
        warn(f"{name} does not ask for a model, so model= has no effect on it. Give its class receive_model.")
    setups = [setup for group in by_condition.values() for setup in group.values()]
    return Plan(setups, list(dict.fromkeys(map(checked_seed, seeds))), repeats, origins)


def plan_tables(episodes: Iterable[Mapping[str, object]]) -> Iterator[pa.Table]:
    return (Rows("plans", chunk).to_arrow() for chunk in chunks(episodes, _PLAN_CHUNK))


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def _once(read: Callable[[Any], Item]) -> Callable[[Any], Item]:
    results: dict[str, Item] = {}

    def cached(values: Any) -> Item:
        key = repr(values)
        if key not in results:
            results[key] = read(values)
        return results[key]

    return cached


def _checked_id(setup: EpisodeSpec) -> str:
    try:
        return setup.setup_id
    except (TypeError, ValueError) as error:
        raise UsageError(f"A setting cannot be stored as JSON ({error}). Use finite numbers and text.") from None
