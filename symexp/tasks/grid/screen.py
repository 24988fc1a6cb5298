"""A grid episode in a terminal, played with the arrow keys."""

import curses
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress

from symexp.core.errors import UsageError
from symexp.core.rollout import TextRollout
from symexp.io.terminal import printable
from symexp.tasks.grid.knowledge import Knowledge
from symexp.tasks.grid.terminal import KNOWN_KEY, known_map, known_tasks

_ARROWS = {curses.KEY_UP: "up", curses.KEY_DOWN: "down", curses.KEY_LEFT: "left", curses.KEY_RIGHT: "right"}
_CTRL_C, _ESCAPE = 3, 27
_ARROW_ENDINGS = dict(zip(b"ABDC", _ARROWS, strict=True))
_ESCAPE_MILLISECONDS = 50
_KEYS = "Arrows: move   r: rules   Space: more text   q: give up   Ctrl-C: pause"
_CONFIRM = "Giving up is for good, and counts as unsolved. q: give up   other keys: go on"


def check_terminal() -> None:
    try:
        curses.setupterm()
        is_capable = curses.tigetstr("cup") is not None
    except curses.error:
        is_capable = False
    if not is_capable:
        raise UsageError("This terminal cannot draw a map. Use another, or set TERM=xterm.")


def play_on_screen(rollout: TextRollout, answer: Callable[[object], None], give_up: Callable[[], None]) -> None:
    """Show the episode and take the player's keys until it is over."""
    curses.wrapper(lambda window: _Window(window, rollout).play(answer, give_up))


class _Window:
    def __init__(self, window: curses.window, rollout: TextRollout) -> None:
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
            if key in _ARROWS:
                answer(_ARROWS[key])
                self._known.learn(self._rollout.observations[-1])
                self._shows_rules, self._page = False, 0
            elif key == ord("r"):
                self._shows_rules, self._page = not self._shows_rules, 0
            elif key == ord(" "):
                self._page += 1
            elif key == ord("q") and self._ask(_CONFIRM) == ord("q"):
                give_up()
        curses.flushinp()

    def _ask(self, keys: str) -> int:
        self._draw(keys)
        key = self._window.getch()
        if key in (_CTRL_C, curses.ERR):  # the latter when the terminal is gone
            raise KeyboardInterrupt
        if key != _ESCAPE:
            return key
        # Some terminals send arrows in the form that curses did not ask for.
        self._window.timeout(_ESCAPE_MILLISECONDS)
        opening, ending = self._window.getch(), self._window.getch()
        self._window.timeout(-1)
        return _ARROW_ENDINGS.get(ending, key) if opening in (ord("["), ord("O")) else key

    def _draw(self, keys: str) -> None:
        height, width = self._window.getmaxyx()
        turn = _wrapped([self._rollout.turns[-1]], width)
        rows = known_map(self._known, self._rollout.observations[-1].position)
        top = [*_around_player(rows, max(3, height // 2), width - 1), KNOWN_KEY, "", *turn, ""]
        text = _wrapped([self._rollout.opening] if self._shows_rules else list(known_tasks(self._known)), width)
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
