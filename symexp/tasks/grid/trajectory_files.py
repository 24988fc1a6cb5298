"""Reads and checks trajectories from outside, and writes ours in the format of (EXPLO)²-Bench. See docs/worlds.md.

They come as JSON Lines, as CSV, as the benchmark authors' files, or as a folder of those.
"""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from symexp.core.errors import UsageError
from symexp.core.protocols import Status
from symexp.io.input_files import Place, brief, csv_records, json_records, looks_like_json, plain_key, read_text
from symexp.io.input_shapes import Shape
from symexp.io.terminal import warn
from symexp.tasks.grid.map_files import Map, stem
from symexp.tasks.grid.metric import Walk
from symexp.tasks.grid.world import MOVES, GridWorld, Position, format_position, neighbours

_IN_FOLDERS = re.compile(r"[^.].*\.trajectory\.json(\.gz)?", re.IGNORECASE)
_COUNTS = ("seed", "repeat", "replicate")
_LARGEST_COUNT = {"seed": 2**63 - 1, "repeat": 2**31 - 1, "replicate": 2**31 - 1}
_OUR_KEYS = ("map_id", "moves", "agent", "method", "model", "prompt", *_COUNTS)

_LETTERS: dict[str, str | None] = {move[0]: move for move in MOVES} | {"?": None}
_WORDS: dict[str, str | None] = {move: move for move in MOVES} | {"invalid": None}
_TOKEN = re.compile(r"""[^\s,;|\[\]'"]+""")

START, MOVE, INVALID, AGENT_FAILURE = "START", "MOVE", "INVALID", "AGENT_FAILURE"
_MOVE_TO = re.compile(rf"{MOVE}\s*\(?\s*(-?\d{{1,9}})\s*,\s*(-?\d{{1,9}})\s*\)?")
_OTHER_MAP = "Check that the trajectory belongs to this map."


@dataclass(frozen=True)
class Trajectory:
    place: Place
    map: Map
    moves: Sequence[str | None]
    fields: Mapping[str, Any]
    """The record's own fields, less its moves."""
    usual_name: str
    """The name of its agent, if the record names none."""


def read_trajectories(paths: Sequence[Path], maps: Sequence[Map], source: str) -> Iterator[Trajectory]:
    """Yield the trajectories in these files and folders, each with its map. Errors call the maps `source`."""
    index = _MapIndex(maps, source)
    for file in dict.fromkeys(file for path in paths for file in _files(path.expanduser())):
        text = read_text(file)
        is_json = looks_like_json(text) or ".json" in file.name.lower()
        records = json_records(text, file) if is_json else csv_records(text, file, ("map_id", "moves"), spills="moves")
        found = False
        for place, values in records:
            found = True
            yield _trajectory(values, place, index)
        if not found:
            raise UsageError(f"{file} holds no trajectory.")


class _MapIndex:
    """Looks a map up by its id, or else by the id inside its episode file, or else in any case."""

    def __init__(self, maps: Sequence[Map], source: str) -> None:
        self.only_map = maps[0] if len(maps) == 1 else None
        self._source = source
        self._by_id = {one.map_id: one for one in maps}
        self._by_alias: dict[str, dict[object, Map]] = defaultdict(dict)
        for one in maps:
            for alias in filter(None, (one.map_id, one.declared_id)):
                self._by_alias[alias.casefold()].setdefault((one.content_id, one.budget, one.exploit_only), one)

    def find(self, name: str, place: Place) -> Map:
        if name in self._by_id:
            return self._by_id[name]
        found = list(self._by_alias.get(name.casefold(), {}).values())
        if len(found) == 1:
            return found[0]
        if found:
            raise place.error(f"{name} could be {found[0].map_id} or {found[1].map_id}. Use one of those as map_id.")
        near = difflib.get_close_matches(name[:200], self._by_id, n=1)
        hint = f"The nearest id there is {near[0]}." if near else f"Its ids look like {next(iter(self._by_id))}."
        raise place.error(f"the map {brief(name)} is not in {self._source}. {hint}")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(file for file in path.iterdir() if _IN_FOLDERS.fullmatch(file.name)):
        return files
    raise UsageError(f"{path} holds no *.trajectory.json. Name JSON Lines or CSV by its file.")


def _trajectory(values: Mapping[str, Any], place: Place, index: _MapIndex) -> Trajectory:
    fields = {plain_key(key) if plain_key(key) in _OUR_KEYS else key: value for key, value in values.items()}
    if len(fields) < len(values):
        raise place.error("two of its keys differ only in case or spacing. Keep one.")
    for key in fields.keys() & _COUNTS:
        fields[key] = _count(fields[key], key, place)
    name = fields.get("map_id")
    if "moves" in fields:
        one = index.only_map if name in (None, "") else index.find(str(name).strip(), place)
        if one is None:
            raise place.error("map_id is missing. Add it, since there are several maps.")
        return Trajectory(place, one, read_moves(fields.pop("moves"), place), fields, stem(place.path))
    if "records" not in fields:
        what = "this is a world, not a trajectory" if fields.keys() & {"grid", "episode"} else "moves is missing"
        raise place.error(f"{what}. A trajectory has map_id and moves, or records. Worlds come first in the command.")
    one = index.only_map if name is None else index.find(str(name), place)
    one = one or index.find(stem(place.path), place)
    moves = _recorded_moves(fields, one.world(), place)
    own = {key: value for key, value in fields.items() if key not in ("records", "success")}
    return Trajectory(
        place, one, moves, {"map_id": one.map_id, "source": place.path.name, **own}, place.path.absolute().parent.name
    )


def _count(value: object, key: str, place: Place) -> int | None:
    if value in (None, ""):
        return None
    with suppress(ArithmeticError):
        number = Decimal(re.sub(r",0{1,2}$", "", str(value).strip()))  # spreadsheets write 1 as 1.0, 1,0 or 1E+00
        if 0 <= number <= _LARGEST_COUNT[key] and number == int(number):
            return int(number)
    raise place.error(f"{key} cannot be {brief(value)}. It is a whole number from 0.")


def read_moves(written: object, place: Place) -> list[str | None]:
    """Return the moves in `UD?`, `up,down` or a list, with None for each invalid one."""
    if isinstance(written, str):
        tokens = _TOKEN.findall(written)
    elif isinstance(written, list):
        tokens = ["?" if item is None else str(item).strip() for item in written]
    else:
        raise place.error(f'moves cannot be {brief(written)}. Write them as "UDLR", or as a list.')
    moves: list[str | None] = []
    for token in tokens:
        letters = token.lower()
        if letters in _WORDS:
            moves.append(_WORDS[letters])
        elif letters and _LETTERS.keys() >= set(letters):
            moves += map(_LETTERS.__getitem__, letters)
        else:
            # In a long run of letters, point at the stray one.
            stray = next((at for at, letter in enumerate(letters) if letter not in _LETTERS), 0)
            good = stray if len(tokens) == 1 else 0
            raise place.at(f"move {len(moves) + good + 1}").error(
                f"{brief(token[good:])} is not a move. Write U, D, L, R or up, down, left, right; ? is an invalid one."
            )
    return moves


class _Record(Shape):
    t: int | None = None
    position: Position
    action: str


class _AuthorsTrajectory(Shape):
    records: list[_Record]
    success: bool | None = None
    total_steps: int | None = None


def _recorded_moves(values: object, world: GridWorld, place: Place) -> list[str | None]:
    """Return the moves of a trajectory in the authors' format, after checking it against its world."""
    trajectory = _AuthorsTrajectory.read(values, place)
    if not trajectory.records or trajectory.records[0].action.strip().upper() != START:
        raise place.error(f"the first record must have the action {START}.")
    first, *records = trajectory.records
    if first.position != world.start:
        stated, start = format_position(first.position), format_position(world.start)
        raise place.at("t=0").error(f"it starts at {stated}, the map at {start}. {_OTHER_MAP}")
    walk = Walk(world)
    for t, record in enumerate(records, 1):
        if record.t not in (None, t):
            raise place.at(f"t={record.t}").error(f"t={t} was due here, so records are missing or out of order.")
        _follow(record, walk, place.at(f"t={t}"))
    if trajectory.total_steps not in (None, len(records)):
        raise place.error(f"total_steps is {trajectory.total_steps}, but {len(records)} steps are recorded.")
    if trajectory.success not in (None, walk.solved):
        outcome = "activate" if walk.solved else "do not activate"
        raise place.error(
            f"success is {str(trajectory.success).lower()}, but its moves {outcome} the goal. {_OTHER_MAP}"
        )
    if failures := sum(record.action.strip().upper() == AGENT_FAILURE for record in records):
        warn(f"{place}: {failures} of its steps are {AGENT_FAILURE}. They are scored as invalid steps.")
    return [step.action for step in walk.steps]


def _follow(record: _Record, walk: Walk, place: Place) -> None:
    before, action = walk.position, record.action.strip().upper()
    ways = dict(zip(neighbours(before), MOVES, strict=True))
    if target := _MOVE_TO.fullmatch(action):
        move = ways.get((int(target[1]), int(target[2])))
    elif action in (INVALID, AGENT_FAILURE):
        move = None
    else:
        raise place.error(f"{brief(record.action)} is not an action. Use {MOVE} x,y, {INVALID} or {AGENT_FAILURE}.")
    if walk.move(move).position == record.position:
        return
    origin, reached, stated = map(format_position, (before, walk.position, record.position))
    if record.position != before and record.position not in ways:
        cause = f"it teleports from {origin} to {stated}, which are not neighbours"
    elif record.position not in walk.world.open_cells:
        cause = f"it enters {stated}, which is a wall"
    else:
        cause = f"{record.action} from {origin} ends at {reached}, not at {stated}"
    raise place.error(f"{cause}. {_OTHER_MAP}")


def to_trajectory(world: GridWorld, actions: Sequence[str | None], status: str) -> dict[str, object]:
    """Return a walk in the authors' format."""
    walk = Walk(world)
    discovered: set[str] = set()
    active: set[str] = set()

    def record(action: str, note: str) -> dict[str, object]:
        here = world.task_at.get(walk.position)
        seen = set(world.task_by_id) if world.exploit_only else {here.id} if here else set()
        newly = {"newly_discovered": sorted(seen - discovered), "newly_activated": sorted(walk.active - active)}
        discovered.update(seen)
        active.update(walk.active)
        step = {"t": len(walk.steps), "position": list(walk.position), "action": action, "valid": action != INVALID}
        return {**step, **newly, "discovered": sorted(discovered), "activated": sorted(active), "note": note}

    records = [record(START, "")]
    for action in actions:
        if walk.move(action).valid:
            records.append(record("{} {},{}".format(MOVE, *walk.position), ""))
        else:
            records.append(record(INVALID, f"{action} is blocked" if action else "no move was named"))
    return {
        "success": walk.solved,
        "terminated_reason": "goal_activated" if status == Status.SOLVED else str(status),
        "total_steps": len(walk.steps),
        "records": records,
    }
