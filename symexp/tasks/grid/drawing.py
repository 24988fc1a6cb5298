"""Turns a map that is drawn as text in a YAML file into an episode. See docs/worlds.md."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from symexp.core.errors import suggest
from symexp.io.input_files import MIB, Place, brief
from symexp.io.input_shapes import Shape
from symexp.io.input_yaml import load_yaml
from symexp.tasks.grid.world import MOST_ALPHA, Position, budget_for

_WALL, _FLOOR, _START = "#", ".", "@"


def _as_groups(requires: Any) -> Any:
    """Return `requires` as groups. It may be one task, a list that is all needed, or a choice of such lists."""
    if isinstance(requires, str):
        return [[requires] if requires else []]
    is_flat = isinstance(requires, list) and all(isinstance(member, str) for member in requires)
    return [requires] if is_flat else requires


class _DrawnTask(Shape):
    model_config = ConfigDict(extra="forbid")
    name: str
    requires: Annotated[list[list[str]], BeforeValidator(_as_groups)] = Field(default=[[]])


class _Drawing(Shape):
    model_config = ConfigDict(extra="forbid")
    name: str | None = Field(default=None, min_length=1)
    alpha: float | None = Field(default=None, gt=0, le=MOST_ALPHA)
    map: str
    tasks: dict[str, Any]
    goal: str


def drawn_episode(text: str, file: Place) -> dict[str, Any]:
    """Return the episode that a drawing stands for. It has yet to be checked, like any other from a file."""
    if len(text) > MIB:
        raise file.error("it is not JSON, and a drawn map has a limit of 1 MiB.")
    document = load_yaml(unicodedata.normalize("NFC", text), file)
    if not isinstance(document, dict):
        raise file.error("this is neither JSON nor a drawn map, which is YAML with map, tasks and goal.")
    drawing = _Drawing.read(document, file)
    tasks = {
        mark: _DrawnTask.read({"name": task} if isinstance(task, str) else task, file.at(f"task {mark}"))
        for mark, task in drawing.tasks.items()
    }
    # Ids are the names, so that messages and written files speak the user's words.
    ids = {mark: task.name for mark, task in tasks.items()}
    _check_names(ids, file)
    grid, positions = _read_picture(drawing.map, ids, file)
    nodes = {
        task.name: {"prerequisites": [[ids.get(member, member) for member in group] for group in task.requires]}
        for task in tasks.values()
    }
    episode = {
        "grid": grid,
        "task_graph": {"goal_id": ids.get(drawing.goal, drawing.goal), "nodes": nodes},
        "discovery_map": {f"{x},{y}": [ids[mark]] for mark, (x, y) in positions.items()},
        "episode_id": drawing.name,
    }
    if not drawing.alpha:
        return episode
    budget = budget_for(drawing.alpha, grid["width"] * grid["height"] - len(grid["blocked"]))
    return {**episode, "knobs": {"alpha_budget": drawing.alpha}, "hidden_budget": budget}


def _check_names(names: Mapping[str, str], file: Place) -> None:
    uses = Counter(names.values())
    for mark, name in names.items():
        if len(mark) != 1 or not mark.isalnum():
            raise file.at("tasks").error(f"{brief(mark)} cannot be drawn. A task's key is one letter or digit.")
        if name in names and name != mark:
            raise file.error(f"{name} is one task's name and another's mark. Rename it.")
        if uses[name] > 1:
            raise file.error(f"two tasks are called {name}, and an agent could not tell them apart. Rename one.")


def _read_picture(picture: str, names: Mapping[str, str], file: Place) -> tuple[dict[str, Any], dict[str, Position]]:
    """Return the episode's `grid`, and the position of each task's mark."""
    rows = [row.strip() for row in picture.split("\n") if row.strip()]
    blocked: list[Position] = []
    found: dict[str, Position] = {}
    for number, row in enumerate(rows, 1):
        place, y = file.at(f"map row {number}"), len(rows) - number
        for x, mark in enumerate(row):
            if mark == _WALL:
                blocked.append((x, y))
            elif mark != _FLOOR:
                _check_mark(mark, found, names, place.at(f"column {x + 1}"))
                found[mark] = (x, y)
        if len(row) != len(rows[0]):
            raise place.error(
                f"it has {len(row)} cells, and the first row has {len(rows[0])}. Fill the rows up with {_WALL}."
            )
    for mark in (_START, *names):
        if mark not in found:
            what = "the start" if mark == _START else f"task {names[mark]}"
            raise file.at("map").error(f"{what} is not drawn. Put {mark} on a cell.")
    start = found.pop(_START)
    return {"width": len(rows[0]), "height": len(rows), "blocked": blocked, "start": start}, found


def _check_mark(mark: str, found: Mapping[str, Position], names: Mapping[str, str], place: Place) -> None:
    if mark in found:
        raise place.error(f"{mark} is drawn twice. Keep one.")
    if mark.isspace():
        raise place.error(
            f"a space is not a cell. Begin the map with `map: |`, and draw floor as {_FLOOR} and walls as {_WALL}."
        )
    if mark != _START and mark not in names:
        advice = suggest(mark.swapcase(), [_WALL, _FLOOR, _START, *names])
        raise place.error(f"{mark!r} is not listed under tasks. {advice}")
