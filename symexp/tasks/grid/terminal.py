"""The grid in a terminal: maps drawn in characters, and its part in `symexp play`.

The window itself is in screen.py, which is imported on use, since not every Python has curses.
"""

import shutil
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from string import ascii_lowercase
from typing import Any, cast

from symexp.core.errors import UsageError
from symexp.core.rollout import TextRollout
from symexp.io.terminal import counted
from symexp.tasks.grid.dialogue import task_facts
from symexp.tasks.grid.env import GridEnv
from symexp.tasks.grid.knowledge import Knowledge
from symexp.tasks.grid.metric import Walk
from symexp.tasks.grid.world import Position, format_position

KNOWN_KEY = "@ you  . visited  ? open  # wall  a task  A activated"
WHOLE_KEY = "@ agent  . visited  ! an error was made from here  ? not visited  # wall"


class GridScreen:
    def check(self) -> None:
        if find_spec("_curses") is None:
            raise UsageError("symexp play needs Python's curses module. On Windows, pip install windows-curses.")
        from symexp.tasks.grid.screen import check_terminal

        check_terminal()

    def play(self, rollout: TextRollout, answer: Callable[[object], None], give_up: Callable[[], None]) -> None:
        from symexp.tasks.grid.screen import play_on_screen

        play_on_screen(rollout, answer, give_up)

    def review(self, rollout: TextRollout, steps: Sequence[Mapping[str, Any]]) -> Iterator[str]:
        seen, errors = rollout.observations, [step for step in steps if step["error"]]
        for step in errors:
            line = f"Step {step['t']}, from {format_position(seen[step['t'] - 1].position)}. {step['verdict']}"
            yield textwrap.fill(line, max(20, shutil.get_terminal_size().columns), subsequent_indent="  ")
        yield from ("", *whole_map(cast(GridEnv, rollout.env).walk, Knowledge.of(seen).tasks), "")
        yield f"You made {counted(len(errors), 'error')}."


def known_map(known: Knowledge, position: Position) -> list[str]:
    """Return the rows of the map as the observations have shown it, with the highest y on top."""
    tasks = {cell: _letter(number, task.active) for number, (cell, task) in enumerate(known.tasks.items())}
    cells = {"#": known.walls, "?": known.frontier, ".": known.visited}
    return _rows({cell: mark for mark, group in cells.items() for cell in group} | tasks | {position: "@"})


def known_tasks(known: Knowledge) -> Iterator[str]:
    for number, (cell, task) in enumerate(known.tasks.items()):
        yield f"{_letter(number, task.active)}: {task.name} at {format_position(cell)}, {task_facts(task)}"


def whole_map(walk: Walk, found: Iterable[Position] = ()) -> list[str]:
    """Return the whole map, its key and the tasks. Those in `found` keep the letters of the known map."""
    world, visited = walk.world, walk.view().visited
    marks = {(x, y): "#" for x in range(world.width) for y in range(world.height)}
    marks |= {cell: "." if cell in visited else "?" for cell in world.open_cells}
    origins = [world.start, *(step.position for step in walk.steps)]
    marks |= {origin: "!" for origin, step in zip(origins, walk.steps, strict=False) if step.reason}
    names = []
    for number, cell in enumerate(dict.fromkeys([*found, *world.task_at])):
        task = world.task_at[cell]
        marks[cell] = letter = _letter(number, task.id in walk.active)
        names.append(f"{letter}: {task.name}" + (" (the goal)" if task.id == world.goal_id else ""))
    marks[walk.position] = "@"
    return [*_rows(marks), WHOLE_KEY, f"Tasks, in capitals if activated: {', '.join(names)}"]


def _letter(number: int, is_active: bool) -> str:
    letter = ascii_lowercase[number % len(ascii_lowercase)]
    return letter.upper() if is_active else letter


def _rows(marks: Mapping[Position, str]) -> list[str]:
    xs, ys = (range(min(axis), max(axis) + 1) for axis in zip(*marks, strict=True))
    return [" ".join(marks.get((x, y), " ") for x in xs) for y in reversed(ys)]
