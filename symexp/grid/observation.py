"""All that an agent sees of a grid world."""

from typing import NamedTuple

from symexp.grid.geometry import Position
from symexp.grid.world import Prerequisites


class Sighting(NamedTuple):
    """The task on the agent's cell. Other tasks appear by name only."""

    name: str
    active: bool
    prerequisites: Prerequisites
    leads_to: tuple[str, ...]


class Observation(NamedTuple):
    step: int
    position: Position
    legal_moves: tuple[str, ...]
    goal: str
    task: Sighting | None
    last_action: str | None
    last_valid: bool
