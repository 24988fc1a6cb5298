"""The one episode loop, for every task and agent."""

from typing import TypeVar

from symexp.core.protocols import Agent, Env
from symexp.core.status import EpisodeEnd, Status

Observed = TypeVar("Observed")
Action = TypeVar("Action")


def play(env: Env[Observed, Action], agent: Agent[Observed, Action], seed: int) -> Status:
    """Play to the end. Any error passes through, so that a failure never becomes a move."""
    observation = env.reset()
    agent.reset(seed)
    while (status := env.status) is None:
        try:
            action = agent.act(observation)
        except EpisodeEnd as end:
            return end.status
        observation = env.step(action)
    return status
