"""Grid worlds for Gymnasium."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from gymnasium.spaces import Discrete

from symexp.core.protocols import Status
from symexp.integrations.gym import Spaces, TaskGym, text_space
from symexp.tasks.grid.config import GridConfig, MapFileConfig
from symexp.tasks.grid.env import GridEnv
from symexp.tasks.grid.generator import MAX_SIDE
from symexp.tasks.grid.metric import Walk
from symexp.tasks.grid.terminal import whole_map
from symexp.tasks.grid.world import MOVES, Position

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from symexp.tasks.grid.report.picture import WorldPicture

_ACTIONS = tuple(MOVES)
_FIXED_WORDS = 400
_CODE_LENGTH = 4


class GridGym(TaskGym):
    task = "grid"
    usual_env = "low_easy"
    natural_ends = (Status.SOLVED,)
    _picture: "tuple[Walk, WorldPicture] | None" = None

    def _spaces(self) -> Spaces:
        conditions = cast("list[GridConfig | MapFileConfig]", self._conditions)
        maps = (condition.map.world() for condition in conditions if isinstance(condition, MapFileConfig))
        names = [task.name for world in maps for task in world.tasks]
        return text_space(max(map(_longest_text, conditions)), names), Discrete(len(_ACTIONS))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        self._visited: set[Position] = set()
        return super().reset(seed=seed, options=options)

    @property
    def _walk(self) -> Walk:
        return cast(GridEnv, self._rollout.env).walk

    def _answer(self, action: Any) -> object:
        if action is None or isinstance(action, str):
            return action
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} is no action. Give 0 to 3, or one of {', '.join(_ACTIONS)}.")
        return _ACTIONS[int(action)]

    def _score(self) -> float:
        return float(self._walk.solved)

    def _shaped_score(self) -> float:
        """Progress only rises and is paid in full at the goal, so neither going in circles nor lingering gains."""
        walk, world = self._walk, self._walk.world
        self._visited.add(walk.position)
        progress = len(walk.active) / len(world.tasks)
        if not world.exploit_only:
            progress = (progress + (len(self._visited) - 1) / max(1, len(world.open_cells) - 1)) / 2
        has_quit = self._rollout.status in (Status.UNREADABLE_REPLIES, Status.ABANDONED)
        wasted = self._errors + (world.budget - len(walk.steps) if has_quit else 0)
        return (2 if walk.solved else progress) - wasted / world.budget

    def _verdict(self) -> dict[str, Any]:
        step = self._walk.steps[-1]
        reason = step.reason and step.reason.value
        return {"valid": step.valid, "metric_case": int(step.case), "error": reason is not None, "error_reason": reason}

    def _choices(self) -> dict[str, Any]:
        legal = self._rollout.observations[-1].legal_moves
        return {"action_mask": np.array([move in legal for move in _ACTIONS], np.int8)}

    def _lines(self) -> Iterable[str]:
        return [*whole_map(self._walk), self._rollout.turns[-1]]

    def _figure(self) -> "Figure":
        from symexp.tasks.grid.report.picture import Moment, WorldPicture

        walk = self._walk
        if self._picture is None or self._picture[0] is not walk:
            self._picture = walk, WorldPicture(walk.world, self._title)
        picture, moment = self._picture[1], Moment(walk.view(), walk.steps, None)
        picture.figure.legends.clear()
        picture.add_legend([moment])
        picture.show(moment, f"After step {len(walk.steps)}")
        return picture.figure


def _longest_text(condition: GridConfig | MapFileConfig) -> int:
    """Return a bound on an observation's length. A task's line names its groups, and at most every other task."""
    if isinstance(condition, MapFileConfig):
        world = condition.map.world()
        tasks, open_cells = len(world.tasks), len(world.open_cells)
        name = max(_CODE_LENGTH, *(len(task.name) for task in world.tasks))
        members = max(sum(len(group) + 1 for group in task.prerequisites) for task in world.tasks)
    else:
        tasks, open_cells, name = condition.knobs.tasks, MAX_SIDE**2, _CODE_LENGTH
        members = 2 * tasks
    line = _FIXED_WORDS + (members + tasks + 2) * (name + len(" and "))
    chart = tasks * line + open_cells * len("(65535,0) ") if condition.exploit_only else 0
    return line + chart
