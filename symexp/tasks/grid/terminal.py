"""The grid in a terminal: maps drawn in characters, and the screen on which `symexp play` takes the arrow keys."""

import shutil
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from string import ascii_lowercase
from typing import Any, cast

from symexp.core.errors import UsageError
from symexp.core.rollout import TextRollout
from symexp.io.terminal import counted, printable
from symexp.tasks.grid.dialogue import task_facts
from symexp.tasks.grid.env import GridEnv
from symexp.tasks.grid.knowledge import Knowledge
from symexp.tasks.grid.metric import Walk
from symexp.tasks.grid.world import MOVES, Position, format_position

with suppress(ImportError):  # not every Python has it, and Gymnasium draws its maps without
    import curses

_KNOWN_KEY = "@ you  . visited  ? open  # wall  a task  A activated"
_WHOLE_KEY = "@ agent  . visited  ! an error was made from here  ? not visited  # wall"
_KEYS = "Arrows: move   r: rules   Space: more text   q: give up   Ctrl-C: pause"
_CONFIRM = "Giving up is for good, and counts as unsolved. q: give up   other keys: go on"
_CTRL_C, _ESCAPE = 3, 27
_ESCAPE_MILLISECONDS = 50
_ARROW_ENDINGS = {ord("A"): "up", ord("B"): "down", ord("C"): "right", ord("D"): "left"}


class GridScreen:
    def check(self) -> None:
        if find_spec("_curses") is None:
            raise UsageError("symexp play needs Python's curses module. On Windows, pip install windows-curses.")
        with suppress(curses.error):
            curses.setupterm()
            if curses.tigetstr("cup") is not None:
                return
        raise UsageError("This terminal cannot draw a map. Use another, or set TERM=xterm.")

    def play(self, rollout: TextRollout, answer: Callable[[object], None], give_up: Callable[[], None]) -> None:
        curses.wrapper(lambda window: _Window(window, rollout).play(answer, give_up))

    def review(self, rollout: TextRollout, steps: Sequence[Mapping[str, Any]]) -> Iterator[str]:
        seen, errors = rollout.observations, [step for step in steps if step["error"]]
        for step in errors:
            line = f"Step {step['t']}, from {format_position(seen[step['t'] - 1].position)}. {step['verdict']}"
            yield textwrap.fill(line, max(20, shutil.get_terminal_size().columns), subsequent_indent="  ")
        yield from ("", *whole_map(cast(GridEnv, rollout.env).walk, Knowledge.of(seen).tasks), "")
        yield f"You made {counted(len(errors), 'error')}."


class _Window:
    def __init__(self, window: "curses.window", rollout: TextRollout) -> None:
        self._window, self._rollout = window, rollout
        self._known = Knowledge.of(self._rollout.observations)
        self._shows_rules = len(self._rollout.turns) == 1
        self._page = 0

    def play(self, answer: Callable[[object], None], give_up: Callable[[], None]) -> None:
        with suppress(curses.error):
            curses.use_default_colors()
        with suppress(curses.error):
            curses.curs_set(0)
        curses.raw()  # Ctrl-C is then a key, and waits its turn behind the moves
        while self._rollout.status is None:
            key = self._ask(_KEYS)
            if key in MOVES:
                answer(key)
                self._known.learn(self._rollout.observations[-1])
                self._shows_rules, self._page = False, 0
            elif key == ord("r"):
                self._shows_rules, self._page = not self._shows_rules, 0
            elif key == ord(" "):
                self._page += 1
            elif key == ord("q") and self._ask(_CONFIRM) == ord("q"):
                give_up()
        curses.flushinp()

    def _ask(self, keys: str) -> int | str:
        """Return the code of the next key, or the move if it is an arrow."""
        self._draw(keys)
        key = self._window.getch()
        if key in (_CTRL_C, curses.ERR):  # the latter when the terminal is gone
            raise KeyboardInterrupt
        if key != _ESCAPE:
            arrows = {curses.KEY_UP: "up", curses.KEY_DOWN: "down", curses.KEY_LEFT: "left", curses.KEY_RIGHT: "right"}
            return arrows.get(key, key)
        # Some terminals send arrows in the form that curses did not ask for.
        self._window.timeout(_ESCAPE_MILLISECONDS)
        opening, ending = self._window.getch(), self._window.getch()
        self._window.timeout(-1)
        return _ARROW_ENDINGS.get(ending, key) if opening in (ord("["), ord("O")) else key

    def _draw(self, keys: str) -> None:
        height, width = self._window.getmaxyx()
        turn = _wrapped([self._rollout.turns[-1]], width)
        rows = _known_map(self._known, self._rollout.observations[-1].position)
        top = [*_around_player(rows, max(3, height // 2), width - 1), _KNOWN_KEY, "", *turn, ""]
        text = _wrapped([self._rollout.opening] if self._shows_rules else list(_known_tasks(self._known)), width)
        room = max(1, height - len(top) - 2)
        pages = [text[at : at + room] for at in range(0, len(text), room)] or [[]]
        number = self._page % len(pages)
        more = f"Page {number + 1} of {len(pages)}" if len(pages) > 1 else ""
        self._window.erase()
        for y, line in [*enumerate([*top, *pages[number], more]), (height - 1, keys)]:
            with suppress(curses.error, UnicodeEncodeError):  # off the edge, or beyond the locale
                self._window.addnstr(y, 0, line, width - 1, curses.A_REVERSE if line is keys else curses.A_NORMAL)


def _wrapped(texts: Sequence[str], width: int) -> list[str]:
    lines = printable("\n".join(texts)).splitlines()
    return [part for line in lines for part in textwrap.wrap(line, max(8, width - 1), subsequent_indent="  ")]


def _around_player(rows: Sequence[str], height: int, width: int) -> list[str]:
    y, x = next((y, row.index("@")) for y, row in enumerate(rows) if "@" in row)
    top = max(0, min(y - height // 2, len(rows) - height))
    left = max(0, min(x - width // 2, len(rows[0]) - width))
    return [row[left : left + width] for row in rows[top : top + height]]


def _known_map(known: Knowledge, position: Position) -> list[str]:
    """Return the rows of the map as the observations have shown it, with the highest y on top."""
    tasks = {cell: _letter(number, task.active) for number, (cell, task) in enumerate(known.tasks.items())}
    cells = {"#": known.walls, "?": known.frontier, ".": known.visited}
    return _rows({cell: mark for mark, group in cells.items() for cell in group} | tasks | {position: "@"})


def _known_tasks(known: Knowledge) -> Iterator[str]:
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
    return [*_rows(marks), _WHOLE_KEY, f"Tasks, in capitals if activated: {', '.join(names)}"]


def _letter(number: int, is_active: bool) -> str:
    letter = ascii_lowercase[number % len(ascii_lowercase)]
    return letter.upper() if is_active else letter


def _rows(marks: Mapping[Position, str]) -> list[str]:
    xs, ys = (range(min(axis), max(axis) + 1) for axis in zip(*marks, strict=True))
    return [" ".join(marks.get((x, y), " ") for x in xs) for y in reversed(ys)]
