"""Playing one world with an agent of one's own, without a sweep."""

from collections.abc import Callable
from typing import Any

from symexp.config.subset import option_settings
from symexp.core import loop
from symexp.core.errors import Mismatch, UsageError
from symexp.core.protocols import Agent, Informed
from symexp.sweep.agents import check_task, checked_instance
from symexp.sweep.plan import checked_seed
from symexp.sweep.setup import agent_seed, read_cells


def play(
    agent: Callable[[Any], object] | Agent[Any, Any], env: str = "low_easy", seed: int = 0, **settings: object
) -> dict[str, Any]:
    """Plays one world with a function from an observation to an action, or with an agent. Gives its scores."""
    cells = read_cells(option_settings("env", env, settings))
    if len(cells) > 1:
        raise UsageError(f"That file has {len(cells):,} maps, and play is of one. Add ids={cells[0].map_id!r}.")
    cell, world = cells[0], cells[0].world(checked_seed(seed))
    player = _Function(agent) if callable(agent) and not hasattr(agent, "act") else checked_instance(agent)
    try:
        check_task(type(player), cell.task)
    except Mismatch as reason:
        raise UsageError(f"{type(player).__name__} cannot play {env}, since {reason}. Choose another env.") from None
    if isinstance(player, Informed):
        player.receive_world(world)
    game = world.make_env()
    status = loop.play(game, player, agent_seed(cell, seed, 0))
    return {"status": status.value, **game.scores()}


class _Function:
    def __init__(self, function: Any) -> None:
        self.act = function

    def reset(self, seed: int) -> None:
        pass
