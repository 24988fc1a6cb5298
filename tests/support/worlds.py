"""Worlds for tests: drawn as text, generated, or random."""

from hypothesis import strategies as st

from symexp.tasks.grid.config import GridConfig
from symexp.tasks.grid.knowledge import Routes
from symexp.tasks.grid.world import GridWorld, TaskNode

LETTERS = {"U": "up", "D": "down", "L": "left", "R": "right", "?": None}
NINE_CELLS = [(exploration, dag) for exploration in ("low", "medium", "high") for dag in ("easy", "medium", "hard")]


def moves(letters):
    return [LETTERS[letter] for letter in letters]


def cell(exploration="low", dag="easy", **knobs):
    return GridConfig.read({"exploration": exploration, "dag": dag, "alpha": 3, **knobs})


def drawn(picture, budget=1000, **needs):
    """`@` is the start, `#` a wall, a letter a task and G the goal. `G="AB|C"` needs A and B, or C."""
    rows = picture.split()[::-1]
    marks = {(x, y): mark for y, row in enumerate(rows) for x, mark in enumerate(row) if mark != "#"}
    tasks = tuple(
        TaskNode(mark, mark * 4, place, tuple(tuple(group) for group in needs.get(mark, "").split("|")), 0)
        for place, mark in sorted(marks.items(), key=lambda item: item[1])
        if mark.isalpha()
    )
    start = next(place for place, mark in marks.items() if mark == "@")
    return GridWorld(len(rows[0]), len(rows), frozenset(marks), start, tasks, "G", budget)


@st.composite
def random_worlds(draw):
    """Any connected map and any acyclic graph, with a task on the start at times: wider than the generator's."""
    width, height = draw(st.integers(2, 6)), draw(st.integers(1, 6))
    cells = [(x, y) for x in range(width) for y in range(height)]
    start = draw(st.sampled_from(cells))
    walls = draw(st.sets(st.sampled_from(cells), max_size=len(cells) // 3))
    open_cells = sorted(Routes(start, set(cells) - walls, set()).distances())
    places = draw(st.permutations(open_cells))[: draw(st.integers(2, 6))]
    tasks = []
    for number, place in enumerate(places):
        earlier = [task.id for task in tasks]
        group = st.lists(st.sampled_from(earlier), unique=True, max_size=3) if earlier else st.just([])
        groups = draw(st.lists(group.map(tuple), min_size=1, max_size=2))
        tasks.append(TaskNode(f"T{number}", f"N{number}", place, tuple(groups), 0))
    if len(tasks) > 1:
        tasks[-1] = TaskNode(tasks[-1].id, tasks[-1].name, places[-1], (tuple(task.id for task in tasks[:-1]),), 0)
    return GridWorld(
        width, height, frozenset(open_cells), start, tuple(tasks), tasks[-1].id, 1000, {}, draw(st.integers(0, 5)) == 5
    )
