"""The one episode loop, for every task and agent."""

from typing import TypeVar

from symexp.core.protocols import Agent, Env
from symexp.core.status import EpisodeEnd, Status

Observed = TypeVar("Observed")
Action = TypeVar("Action")
_SEEDS_APART = 2**32


def play(env: Env[Observed, Action], agent: Agent[Observed, Action], seed: int) -> Status:
    """Play to the end. Any error passes through, so that a failure never becomes a move.

    Each split begins with a fresh agent. If one ends early, that is the episode's status, and the others still run.
    """
    statuses = [_play_split(env, agent, env.reset(), seed)]
    while (observation := env.next_split()) is not None:
        statuses.append(_play_split(env, agent, observation, seed + _SEEDS_APART * len(statuses)))
    return next((status for status in statuses if status is not Status.BUDGET_EXHAUSTED), Status.BUDGET_EXHAUSTED)


def _play_split(env: Env[Observed, Action], agent: Agent[Observed, Action], observation: Observed, seed: int) -> Status:
    agent.reset(seed)
    while (status := env.status) is None:
        try:
            action = agent.act(observation)
        except EpisodeEnd as end:
            return end.status
        observation = env.step(action)
    return status
