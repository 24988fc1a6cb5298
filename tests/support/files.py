"""Small files of worlds and trajectories."""

import json
from pathlib import Path

KITCHEN = """\
name: kitchen
map: |
  p.#g
  .@..
tasks:
  p: pasta
  g: {name: dinner, requires: pasta}
goal: dinner
"""
SOLUTION = "ULDRRRU"
"""Of the kitchen, with no error."""


def episode(**changes):
    """A corridor: the start, A, then the goal. A key such as grid__start changes a nested value."""
    values = {
        "grid": {"width": 4, "height": 2, "blocked": [[0, 1], [1, 1], [2, 1], [3, 1]], "start": [0, 0]},
        "task_graph": {"goal_id": "G", "nodes": {"A": {"prerequisites": [[]]}, "G": {"prerequisites": [["A"]]}}},
        "discovery_map": {"1,0": ["A"], "3,0": ["G"]},
    }
    for path, value in changes.items():
        *parents, last = path.split("__")
        node = values
        for parent in parents:
            node = node[parent]
        node[last] = value
    return values


def save(name, content):
    """A list becomes JSON Lines, and a dict a JSON document."""
    if isinstance(content, list):
        content = "".join(json.dumps(line) + "\n" for line in content)
    elif isinstance(content, dict):
        content = json.dumps(content, indent=1)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name
