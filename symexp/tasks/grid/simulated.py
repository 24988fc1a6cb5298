"""The grid's simulated models: a sound player, and a fault for each cause of error. See docs/models.md.

A simulated model knows only the text of its prompt, which it parses back into observations.
"""

import json
import random
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from symexp.core.chat import Message, SimulatedPlayer
from symexp.core.rng import Stream
from symexp.tasks.grid.env import Chart, GridObservation, Sighting
from symexp.tasks.grid.knowledge import Knowledge, Routes
from symexp.tasks.grid.world import MOVES, Position, Prerequisites, neighbours

FAULTS = {"forgetful": 0.1, "confused": 0.4, "aimless": 0.5, "lost": 0.7, "clumsy": 0.5}
"""Each fault's usual strength. `forgetful` remembers 1/strength turns. The others strike at that share of steps."""

_PLACE = r"\((-?\d+),(-?\d+)\)"
_FACTS = r"(activated|not activated)\. Requires: (.*)\. Leads to: (.*)\.$"
_OBSERVATION = re.compile(
    rf"Step (\d+)\. Position {_PLACE}\. Legal moves: ([a-z, ]+)\. Goal: (.*)\.$(?:\nTask here: (.*?), {_FACTS})?", re.M
)
_TASK_LINE = re.compile(rf"^- (.*?) at {_PLACE}, {_FACTS}", re.M)


@dataclass(frozen=True)
class ParsedPrompt:
    """What a prompt tells its reader. The last three are None unless a note states them."""

    now: GridObservation
    known: Knowledge
    ready: Sequence[str] | None
    target: Position | None
    next_cell: Position | None


def player_named(name: str) -> SimulatedPlayer | None:
    """Return the player called `sound`, or after a fault or several joined by +. Any other name gives None."""
    faults = [] if name == "sound" else name.split("+")
    return partial(_reply, faults) if FAULTS.keys() >= set(faults) else None


def _reply(faults: Sequence[str], messages: Sequence[Message], strength: float | None, seeded: random.Random) -> str:
    strengths = {fault: FAULTS[fault] if strength is None else strength for fault in faults}
    forgetting = strengths.get("forgetful")
    parsed = _parse_prompt(messages, round(1 / forgetting) if forgetting else None)
    if parsed is None or not parsed.now.legal_moves:
        return "I see no move to make."
    # Seeded by what it sees, or all worlds of one seed would go wrong at the same steps.
    stream = Stream(seeded.random(), parsed.now.position, parsed.now.goal)
    moves = _moves(parsed, strengths, stream)
    return json.dumps({"actions": moves} if '"actions"' in messages[0]["content"] else {"action": moves[0]})


def _moves(parsed: ParsedPrompt, strengths: Mapping[str, float], stream: Stream) -> list[str]:
    """Return the player's whole way to its target if it knows one, or else one random move."""
    now, known = parsed.now, parsed.known
    # All are drawn, so that a note changes the move only by what it says.
    strikes = {fault for fault in FAULTS if stream.chance(strengths.get(fault, 0))}
    at_random = stream.choice(now.legal_moves)
    ahead = {move: cell for move, cell in zip(MOVES, neighbours(now.position), strict=True) if move in now.legal_moves}
    if "clumsy" in strikes:
        return [at_random]
    if parsed.next_cell is not None:
        return [move for move, cell in ahead.items() if cell == parsed.next_cell] or [at_random]
    routes = Routes(now.position, known.visited, known.frontier, cross_frontier=True)
    nearest = routes.nearest(_targets(parsed, strikes, stream))
    if not nearest:
        return [at_random]
    target = stream.choice(nearest)
    if "lost" in strikes and target not in ahead.values():
        return [at_random]
    return routes.to([target]) or [at_random]


def _targets(parsed: ParsedPrompt, strikes: Collection[str], stream: Stream) -> Collection[Position]:
    now, known = parsed.now, parsed.known
    if parsed.target is not None:
        return [parsed.target]
    if "aimless" in strikes:
        return [stream.choice(sorted(known.visited))]
    ready = known.ready
    if parsed.ready is not None:
        ready = {task.name: cell for cell, task in known.tasks.items() if task.name in parsed.ready}
    elif "confused" in strikes:
        waiting = (item for item in known.tasks.items() if not item[1].active and item[0] != now.position)
        ready = {task.name: cell for cell, task in waiting}
    return [ready[now.goal]] if now.goal in ready else set(ready.values()) or known.frontier


def _parse_prompt(messages: Sequence[Message], memory: int | None = None) -> ParsedPrompt | None:
    """Return what the messages tell, or None if they hold no observation. `memory` keeps only the latest so many."""
    seen: list[GridObservation] = []
    for message in reversed(messages):
        if message["role"] in ("user", "tool"):
            seen += _observations(message["content"])
            if memory is not None and len(seen) >= memory:
                break
    if not seen:
        return None
    known, system, last = Knowledge(), messages[0]["content"], messages[-1]["content"]
    if chart := _chart(system):
        known.learn(seen[0]._replace(chart=chart))
    for observation in reversed(seen[:memory]):
        known.learn(observation)
    if "\nMemory:\n" in last:
        _learn_summary(known, last)
    ready = _line("Ready to activate", last)
    target, next_cell = (next(iter(_places(_line(label, last))), None) for label in ("Target", "Next cell"))
    return ParsedPrompt(seen[0], known, None if ready is None else _names(ready), target, next_cell)


@lru_cache(maxsize=8192)
def _observations(text: str) -> tuple[GridObservation, ...]:
    """Return the observations in a message, the latest first."""
    found = []
    for step, x, y, moves, goal, *task in _OBSERVATION.findall(text):
        sighting = _sighting(*task) if task[0] else None
        found.append(GridObservation(int(step), (int(x), int(y)), _names(moves), goal, sighting, None, True))
    return tuple(reversed(found))


@lru_cache(maxsize=16)
def _chart(system: str) -> Chart | None:
    cells = _places(_line("Open cells", system))
    return Chart(frozenset(cells), _tasks(system)) if cells else None


def _learn_summary(known: Knowledge, text: str) -> None:
    known.visited.update(_places(_line("Visited", text)))
    if (frontier := _line("Open, not yet visited", text)) is not None:
        known.visited |= known.frontier.difference(_places(frontier))
        known.frontier = set(_places(frontier))
    known.frontier -= known.visited
    known.tasks |= _tasks(text)
    known.update_tasks(also_active=_names(_line("Activated", text) or "none"))


def _tasks(text: str) -> dict[Position, Sighting]:
    return {(int(x), int(y)): _sighting(name, *facts) for name, x, y, *facts in _TASK_LINE.findall(text)}


def _sighting(name: str, state: str, needs: str, leads_to: str) -> Sighting:
    return Sighting(name, state == "activated", _prerequisites(needs), _names(leads_to))


def _prerequisites(needs: str) -> Prerequisites:
    groups = needs[1:-1].split(") or (") if ") or (" in needs else [needs]
    return tuple(() if group == "nothing" else tuple(group.split(" and ")) for group in groups)


def _line(label: str, text: str) -> str | None:
    """Return what follows the label, on the last line that begins with it."""
    _, found, rest = text.rpartition(f"\n{label}: ")
    return rest.partition("\n")[0] if found else None


def _places(text: str | None) -> list[Position]:
    return [(int(x), int(y)) for x, y in re.findall(_PLACE, text or "")]


def _names(listed: str) -> tuple[str, ...]:
    return () if listed == "none" else tuple(listed.split(", "))
