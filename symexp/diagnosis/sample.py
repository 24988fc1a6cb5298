"""Draws the steps that a diagnosis asks about."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from symexp.core.chat import Message
from symexp.core.errors import UsageError
from symexp.core.rng import Stream
from symexp.core.task import HasHints, HintedStep
from symexp.diagnosis.restore import (
    StoredCondition,
    access_of_runs,
    agent_values,
    check_one_address,
    is_chat,
    model_values,
    refuse_other_player,
    stored_chat,
    with_runs_access,
)
from symexp.io.terminal import listed, tell
from symexp.models.backends import read_model
from symexp.store.episodes import StoredEpisode, load_episodes
from symexp.store.plays import Same
from symexp.store.reader import Results, installed_task
from symexp.sweep.agents import AgentSpec
from symexp.sweep.spec import Chat, Episode, EpisodeSpec
from symexp.tasks.registry import built_in_tasks, get_task


class SampledStep(NamedTuple):
    probe: HintedStep
    messages: Sequence[Message]
    """As they were sent."""
    call: Mapping[str, Any]
    """What the run paid for them."""


@dataclass(frozen=True)
class SampledEpisode:
    """The sampled steps of one episode, in order, so that each prompt begins as the one before did."""

    episode: Episode
    row: Mapping[str, Any]
    steps: Sequence[SampledStep]

    @property
    def setup(self) -> EpisodeSpec:
        return self.episode.setup

    @property
    def episode_id(self) -> str:
        """The id that the results give it, which the setup that was made again need not have."""
        return str(self.row["episode_id"])


def diagnosable(results: Results) -> Results:
    """The episodes that a model played as a built-in chat agent, on a task that has hints."""
    tasks = [name for name in results.episodes["task"].unique() if isinstance(installed_task(name), HasHints)]
    systems = [system_id for system_id, config in results.systems.items() if is_chat(config)]
    assisted = [system_id for system_id in systems if "assist" in results.systems[system_id]["agent"]]
    if results.episodes["system_id"].is_in(assisted).any():
        if results.episodes["system_id"].is_in(assisted).all():
            raise UsageError("Assisted play cannot be diagnosed. Choose the system that played alone.")
        results = results.filter(~pl.col("system_id").is_in(assisted))
    wanted = results.filter(pl.col("task").is_in(tasks) & pl.col("system_id").is_in(systems))
    if wanted.episodes.is_empty():
        able = listed([task.name for task in built_in_tasks() if isinstance(task, HasHints)])
        found = results.episodes.select(pl.format("{} on {}", "agent", "task")).to_series().unique().sort().to_list()
        raise UsageError(
            f"A diagnosis needs finished episodes of agent=llm or llm_memory on the {able}, since it sends a model its "
            f"prompts again. These results have {listed(found) if found else 'no finished episode'}. "
            "To try it for nothing, first run: symexp run -m 'env=glob(*)' model=simulated/forgetful"
        )
    others = results.episodes.drop_nulls("model").filter(
        pl.col("task").is_in(tasks), ~pl.col("system_id").is_in(systems)
    )
    if others.height:
        tell(
            f"Skipping {listed(sorted(set(others['agent'])))}, since only a built-in agent's prompts can be sent again."
        )
    return wanted


def draw_sample(
    results: Results, steps: int, seed: int, access: Mapping[str, object], *, accepts_changes: bool = False
) -> dict[str, list[SampledEpisode]]:
    """Returns the sampled episodes by `system_id`."""
    results.require_calls("A diagnosis")
    if access.get("api_key_env"):
        check_one_address(results)
    chosen: dict[str, set[int]] = defaultdict(set)
    for own in _draws(results, steps, seed).values():
        for _, episode_id, t in own:
            chosen[episode_id].add(t)
    with_steps = replace(results, episodes=results.episodes.filter(pl.col("episode_id").is_in(list(chosen))))
    systems: dict[str, tuple[AgentSpec, Chat]] = {}
    prices, same = access_of_runs(results), Same(results.folders)
    sample: dict[str, list[SampledEpisode]] = defaultdict(list)
    for episode in load_episodes(with_steps):
        row = episode.row
        if row["system_id"] not in systems:
            systems[row["system_id"]] = _system(episode, with_runs_access(access, prices[row["system_id"]]))
        only_from = () if accepts_changes else episode.served_by
        setup = EpisodeSpec(StoredCondition.of(episode), *systems[row["system_id"]], only_from=only_from)
        own_steps = list(_sampled_steps(episode, setup, chosen[row["episode_id"]]))
        if not accepts_changes:
            refuse_other_player(episode, setup, same, "the model that is asked")
        sample[row["system_id"]].append(SampledEpisode(Episode(setup, row["seed"], row["repeat"]), row, own_steps))
    if results.damage:
        raise UsageError(f"The steps cannot be sampled fairly. {results.damage[0]}")
    if not sample:
        raise UsageError("These episodes all ended before their first step, so there is no move to diagnose.")
    return {system_id: sorted(sample[system_id], key=lambda one: one.episode_id) for system_id in sorted(sample)}


def _draws(results: Results, steps: int, seed: int) -> dict[str, list[tuple[float, str, int]]]:
    """Each step draws a number, and a system's lowest are taken. So a larger sample holds the smaller one."""
    lowest: dict[str, list[tuple[float, str, int]]] = defaultdict(list)
    for episodes, calls in results.parts("calls", ["episode_id", "t"], "cannot be diagnosed"):
        # A reply may hold several moves, and the last call of an episode may have overflowed and made none.
        asked = calls.unique().join(episodes, on="episode_id").filter(pl.col("t") <= pl.col("steps"))
        for system_id, episode_id, places in asked.group_by("system_id", "episode_id").agg(pl.col("t").sort()).rows():
            stream = Stream("diagnosis", seed, episode_id)
            drawn = [(stream.uniform(), episode_id, t) for t in places]
            lowest[system_id] = heapq.nsmallest(steps, lowest[system_id] + drawn)
    return lowest


def _system(episode: StoredEpisode, access: Mapping[str, object]) -> tuple[AgentSpec, Chat]:
    model = read_model(model_values(episode.config, get_task(episode.row["task"]), access))
    return AgentSpec.read(agent_values(episode.config)), stored_chat(episode.config, model)


def _sampled_steps(episode: StoredEpisode, setup: EpisodeSpec, steps: set[int]) -> Iterator[SampledStep]:
    assert isinstance(setup.task, HasHints)
    hints = setup.task.hints()
    # The last call at a step is the one that was answered: any before it overflowed.
    calls = {call["t"]: call for call in episode.exchanges() if call["t"] in steps}
    actions = [action for _, action in episode.actions(setup.task)]
    for probe in hints.probes(setup.condition.world(0), actions, steps, setup.agent.memory):
        yield SampledStep(probe, calls[probe.t].pop("messages"), calls[probe.t])
