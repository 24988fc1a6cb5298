"""Reads and checks maps from outside: an episode file, a collection, a drawn map, or a folder. See docs/worlds.md."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from symexp.core.errors import UsageError, suggest
from symexp.core.settings import BUILT_IN
from symexp.io.input_files import Place, brief, json_records, looks_like_json, read_text
from symexp.io.input_shapes import Shape
from symexp.tasks.grid.drawing import drawn_episode
from symexp.tasks.grid.knowledge import Routes
from symexp.tasks.grid.world import (
    DEFAULT_ALPHA,
    MOST_ALPHA,
    GridWorld,
    Position,
    budget_for,
    format_position,
    from_episode,
    task_layers,
    to_episode,
)

_BUILT_IN_FOLDER = Path(__file__).resolve().parent / "maps"
_IN_FOLDERS = re.compile(r"[^.].*(\.episode\.json(\.gz)?|\.ya?ml)", re.IGNORECASE)
_SUFFIXES = re.compile(r"(\.(episode|trajectory))?(\.(jsonl?|ya?ml|csv|tsv|txt))?(\.gz)?$", re.IGNORECASE)

Wanted = Callable[[str, str | None], bool]
"""Takes a map's id and split. Maps that are not wanted are not checked."""

MOST_CELLS = 65_536
MOST_TASKS = 1_000
_LONGEST_NAME = 80
_MOST_SUGGESTED = 30
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


@dataclass(frozen=True)
class Map:
    """A checked world from a file, with the names and settings that its file gives it."""

    map_id: str
    declared_id: str | None
    """The id that the file's content gives, which does not change when the file is renamed."""
    split: str | None
    setting: str
    """The label of its cell, budget aside."""
    levels: Mapping[str, str]
    content_id: str
    alpha: float | None
    """None if its budget is no stated multiple of its open cells."""
    budget: int
    exploit_only: bool
    coded: bool
    """It is a symbolic twin that symexp wrote."""
    episode: str
    """The world as JSON, which takes a twentieth of the memory of a world."""

    def world(self) -> GridWorld:
        return from_episode(json.loads(self.episode))


class _Generation(Shape):
    exploration_profile: str | None = None
    dag_profile: str | None = None


class _MapRecord(Shape):
    map_id: str
    episode: dict[str, Any]
    generation: _Generation | None = None
    split: str | None = None
    version: str | None = None


def read_maps(source: str, wanted: Wanted = lambda map_id, split: True) -> list[Map]:
    """Return the wanted maps in a file, a folder or a built-in map. Two different maps may not share an id."""
    found: dict[str, tuple[Place, Map]] = {}
    for file in _files(source):
        for place, one in _maps_in(file, wanted):
            first_place, first = found.setdefault(one.map_id, (place, one))
            if first != one:
                raise place.error(f"another map, at {first_place}, is also called {one.map_id}. Rename one.")
    return [one for _, one in found.values()]


def stem(path: Path) -> str:
    """Return a file's name without the suffixes that tell its format."""
    return _SUFFIXES.sub("", path.name, count=1) or path.name


def _files(source: str) -> list[Path]:
    if source.startswith(BUILT_IN):
        known = {f"{file.parent.name}/{file.stem}": file for file in _BUILT_IN_FOLDER.glob("*/*.yaml")}
        name = source.removeprefix(BUILT_IN)
        if name not in known:
            raise UsageError(f"There is no built-in map called {name}. {suggest(name, known)}")
        return [known[name]]
    path = Path(source).expanduser()
    if not path.is_dir():
        return [path]
    if files := sorted(file for file in path.iterdir() if _IN_FOLDERS.fullmatch(file.name)):
        return files
    raise UsageError(f"{path} holds no *.episode.json and no *.yaml file. Name a collection by its file.")


def _maps_in(file: Path, wanted: Wanted) -> Iterator[tuple[Place, Map]]:
    text = read_text(file)
    if not looks_like_json(text) and ".json" not in file.name.lower():
        world = _checked_world(drawn_episode(text, Place(file)), Place(file))
        name = str(world.origin.get("episode_id") or stem(file))
        if wanted(name, None):
            yield Place(file), _as_map(world, name, name, None, None)
        return
    for place, values in json_records(text, file):
        if "episode" in values:
            record = _MapRecord.read(values, place)
            if wanted(record.map_id, record.split):
                world = _checked_world(record.episode, place.at(f"map {record.map_id}"))
                version = record.version or record.episode.get("configuration_version")
                yield place, _as_map(world, record.map_id, stem(file), version, record)
            continue
        if "records" in values or "moves" in values:
            raise place.error("this is a trajectory, not a world. Give the file of worlds here.")
        # In a file of several episodes, the file's name tells none from another.
        name = str(values.get("episode_id") or f"{stem(file)} {' '.join(place.parts)}") if place.parts else stem(file)
        if wanted(name, None) or wanted(str(values.get("episode_id", name)), None):
            world = _checked_world(values, place)
            yield place, _as_map(world, name, stem(file), values.get("configuration_version"), None)


def _as_map(world: GridWorld, map_id: str, file_name: str, version: object, record: _MapRecord | None) -> Map:
    origin: Mapping[str, Any] = world.origin
    generation = (record and record.generation) or _Generation()
    stated = {
        "exploration": generation.exploration_profile or origin.get("exploration_level"),
        "dag": generation.dag_profile or origin.get("task_dag_difficulty"),
    }
    levels = {axis: level for axis, level in stated.items() if level and level != "custom"}
    metadata = origin.get("metadata", {})
    if isinstance(metadata.get("cell"), str) and str(metadata.get("generator")).startswith("symexp"):
        setting = re.sub(r" (alpha|budget|names|exploit_only)=\S+", "", metadata["cell"])
    elif len(levels) == 2:
        # The prefix keeps them apart from our own cells, which have the same names and other knobs.
        setting = f"{version or 'file'}/{levels['exploration']}_{levels['dag']}"
    else:
        setting = file_name
    # The authors' reader needs all of these.
    defaults = {"episode_id": map_id, "exploration_level": "custom", "task_dag_difficulty": "custom", "seed": 0}
    whole = replace(world, origin={**defaults, "knobs": {}, "metadata": {}, **origin})
    return Map(
        map_id=map_id,
        declared_id=record.map_id if record else origin.get("episode_id"),
        split=record.split if record else None,
        setting=setting,
        levels=levels,
        content_id=replace(world, budget=0, exploit_only=False).world_id,
        alpha=_alpha_of(world),
        budget=world.budget,
        exploit_only=world.exploit_only,
        coded=" names=codes" in str(metadata.get("cell")),
        episode=json.dumps(to_episode(whole), separators=(",", ":")),
    )


def _alpha_of(world: GridWorld) -> float | None:
    """Return the multiple of its open cells that a world's budget is stated to be, or else None."""
    knobs: Any = world.origin.get("knobs", {})
    for alpha in (knobs.get("alpha_budget"), DEFAULT_ALPHA):
        is_usable = type(alpha) in (int, float) and 0 < alpha <= MOST_ALPHA
        if is_usable and budget_for(alpha, len(world.open_cells)) == world.budget:
            return float(alpha)
    return None


class _Grid(Shape):
    width: int = Field(ge=1, le=MOST_CELLS)
    height: int = Field(ge=1, le=MOST_CELLS)
    blocked: list[Position]
    start: Position


class _Node(Shape):
    visible_name: str | None = None
    prerequisites: list[list[str]]
    depth: Annotated[int, Field(ge=0, le=MOST_TASKS)] | None = None


class _Graph(Shape):
    goal_id: str
    nodes: dict[str, _Node]


class _Episode(Shape):
    grid: _Grid
    task_graph: _Graph
    discovery_map: dict[str, list[str]]
    hidden_budget: Annotated[int, Field(ge=0, le=MOST_ALPHA * MOST_CELLS)] | None = None
    episode_id: str | None = None
    exploration_level: str | None = None
    task_dag_difficulty: str | None = None
    seed: int | None = None
    knobs: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None


def _checked_world(values: object, place: Place) -> GridWorld:
    """Return the world of an episode from outside, or raise an error that says what to mend at `place`."""
    episode = _Episode.read(values, place)
    for node in episode.task_graph.nodes.values():
        node.visible_name = node.visible_name and unicodedata.normalize("NFC", node.visible_name)
        node.prerequisites = node.prerequisites or [[]]
    _check_grid(episode.grid, place)
    _check_graph(episode.task_graph, place)
    episode.discovery_map = {f"{x},{y}": [task] for task, (x, y) in _positions(episode, place).items()}
    world = from_episode(episode.model_dump(exclude_none=True))
    in_reach = Routes(world.start, world.open_cells, frozenset()).distances()
    for task in world.tasks:
        if task.position not in in_reach:
            _check_open(f"task {task.id} at", task.position, episode.grid, place)
            where, start = format_position(task.position), format_position(world.start)
            raise place.error(f"task {task.id} at {where} cannot be reached from the start {start}. Open a way to it.")
    return world


def _check_grid(grid: _Grid, place: Place) -> None:
    if grid.width * grid.height > MOST_CELLS:
        raise place.error(f"the grid is {grid.width}×{grid.height}, and the limit is {MOST_CELLS:,} cells.")
    _check_open("the start", grid.start, grid, place)
    for cell in grid.blocked:
        _check_inside("the blocked cell", cell, grid, place)


def _check_inside(what: str, position: Position, grid: _Grid, place: Place) -> None:
    x, y = position
    if not (0 <= x < grid.width and 0 <= y < grid.height):
        raise place.error(f"{what} ({x},{y}) is outside the {grid.width}×{grid.height} grid. Cells count from (0,0).")


def _check_open(what: str, position: Position, grid: _Grid, place: Place) -> None:
    _check_inside(what, position, grid, place)
    if position in grid.blocked:
        raise place.error(f"{what} {format_position(position)} is in a wall. Move it to an open cell.")


def _check_graph(graph: _Graph, place: Place) -> None:
    nodes = graph.nodes
    if len(nodes) > MOST_TASKS:
        raise place.error(f"there are {len(nodes):,} tasks, and the limit is {MOST_TASKS:,}.")
    if graph.goal_id not in nodes:
        raise place.error(f"the goal {brief(graph.goal_id)} is not a task. {_choices(graph.goal_id, graph)}")
    names = {task: task if node.visible_name is None else node.visible_name for task, node in nodes.items()}
    for task, node in nodes.items():
        name = names[task]
        if not (name.strip() and not _CONTROLS.search(name) and len(name) <= _LONGEST_NAME):
            raise place.error(
                f"task {brief(task)} is called {brief(name)}. Use one line of 1 to {_LONGEST_NAME} characters."
            )
        for member in chain.from_iterable(node.prerequisites):
            if member not in nodes:
                raise place.error(
                    f"task {task} requires {brief(member)}, which is not a task. {_choices(member, graph)}"
                )
    name, uses = Counter(names.values()).most_common(1)[0]
    if uses > 1:
        raise place.error(f"{uses} tasks are called {name}, and an agent could not tell them apart. Rename one.")
    try:
        task_layers({task: node.prerequisites for task, node in nodes.items()})
    except CycleError as error:
        first, *others = reversed(error.args[1][:-1])
        cycle = f"{first} requires {', which requires '.join([*others, first])}"
        raise place.error(f"the tasks form a cycle: {cycle}. Remove one of these prerequisites.") from None


def _positions(episode: _Episode, place: Place) -> dict[str, Position]:
    graph = episode.task_graph
    task_at: dict[Position, str] = {}
    positions: dict[str, Position] = {}
    for key, tasks in episode.discovery_map.items():
        try:
            x, y = map(int, key.split(","))
        except ValueError:
            raise place.error(f'discovery_map has the key {brief(key)}. Write a cell as "x,y".') from None
        for task in tasks:
            if task not in graph.nodes:
                raise place.error(f"discovery_map places {brief(task)}, which is not a task. {_choices(task, graph)}")
            if positions.setdefault(task, (x, y)) != (x, y):
                raise place.error(
                    f"task {task} is at both {format_position(positions[task])} and {format_position((x, y))}. "
                    "Keep one."
                )
            if task_at.setdefault((x, y), task) != task:
                raise place.error(f"tasks {task_at[x, y]} and {task} are both at {format_position((x, y))}. Move one.")
    for task in graph.nodes:
        if task not in positions:
            raise place.error(f"task {task} is on no cell. Add it to discovery_map.")
    return positions


def _choices(word: str, graph: _Graph) -> str:
    return suggest(word[:_LONGEST_NAME], graph.nodes) if 0 < len(graph.nodes) <= _MOST_SUGGESTED else "Check its id."
