"""Scripted agents. They see only observations."""

from symexp.core.rng import Stream
from symexp.grid.knowledge import Knowledge
from symexp.grid.observation import Observation


class RandomWalk:
    """Takes any legal move."""

    def reset(self, seed: int) -> None:
        self._rng = Stream(seed)

    def act(self, observation: Observation) -> str | None:
        return self._rng.choice(observation.legal_moves)


class FrontierRevisit:
    """Goes to the nearest ready task, or else to the nearest frontier cell."""

    def reset(self, seed: int) -> None:
        self._known = Knowledge()

    def act(self, observation: Observation) -> str | None:
        known = self._known
        known.learn(observation)
        targets = set(known.ready.values()) or known.frontier
        return known.first_move(observation.position, targets, cross_frontier=False)


class Lapse:
    """Makes no error, but for random moves at two set rates. It calibrates the metric."""

    def __init__(self, explore_lapse: float, exploit_lapse: float) -> None:
        for name, rate in (("explore_lapse", explore_lapse), ("exploit_lapse", exploit_lapse)):
            if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate <= 1:
                raise ValueError(f"agent.{name} is a probability from 0 to 1, so it cannot be {rate!r}.")
        self._explore_lapse = explore_lapse
        self._exploit_lapse = exploit_lapse

    def reset(self, seed: int) -> None:
        self._rng = Stream(seed)
        self._known = Knowledge()

    def act(self, observation: Observation) -> str | None:
        known = self._known
        known.learn(observation)
        if self._rng.chance(self._exploit_lapse if known.ready else self._explore_lapse):
            return self._rng.choice(observation.legal_moves)
        if observation.goal in known.ready:
            targets = {known.ready[observation.goal]}
        else:
            targets = set(known.ready.values()) or known.frontier
        return known.first_move(observation.position, targets, cross_frontier=True)
