"""Results made up row by row, for tests that need exact figures."""

import json
from pathlib import Path

from symexp.analysis.analyze import Analysis
from symexp.analysis.options import AnalysisOptions
from symexp.store.batch import Rows
from symexp.store.folder import Folder
from symexp.store.index import Index
from symexp.store.schemas import BATCH_TABLES, SCHEMAS
from symexp.store.writer import Writer

CORRIDOR = json.dumps(
    {
        "grid": {"width": 4, "height": 1, "blocked": [], "start": [1, 0]},
        "task_graph": {"goal_id": "G", "nodes": {"G": {"prerequisites": [[]]}}},
        "discovery_map": {"3,0": ["G"]},
    }
)
"""The world of every made-up episode on the grid."""


def episode(agent, cell="a", seed=0, success=True, error=0.1, repeat=0, prompt="default", settings=None, **more):
    """An agent with `llm` in its name has a model."""
    model = more.pop("model", "m" if "llm" in agent else None)
    strategy = {"name": prompt, "strategy": prompt.partition("-")[2]}
    system = {"agent": {"name": agent}} | (
        {"model": {"name": model, **(settings or {})}, "prompt": strategy} if model else {}
    )
    return {
        **{"episode_id": repr((system, cell, seed, repeat)), "system_id": repr(system), "task": "grid"},
        **{"env": cell, "cell": cell, "env_id": cell, "agent": agent, "model": model, "prompt": model and prompt},
        **{
            "seed": seed,
            "repeat": repeat,
            "config": json.dumps({"env": {"task": "grid", "alpha": 3, "name": cell}, **system}),
        },
        **{
            "world_id": f"{cell}{seed}",
            "layout_id": f"{cell}{seed}",
            "graph_id": f"{cell}{seed}",
            "open_cells": 10,
            "budget": 30,
        },
        **{"success": success, "exploration_error": error, "steps": 10, "invalid_actions": 0},
        "status": "solved" if success else "budget_exhausted",
        **more,
    }


def store(episodes, missing=(), out="multirun/default"):
    """A missing episode whose `status` is an error has had a failed try."""
    rows = {name: Rows(name) for name in (*BATCH_TABLES, "plans")}
    for row in episodes:
        rows["episodes"].add(row)
    for world_id in dict.fromkeys(row["world_id"] for row in episodes if row["task"] == "grid"):
        rows["worlds"].add({"world_id": world_id, "task": "grid", "spec": CORRIDOR})
    for row in [*episodes, *missing]:
        rows["plans"].add({name: row.get(name) for name in SCHEMAS["plans"].names})
    for row in missing:
        if row["status"].endswith("_error"):
            rows["attempts"].add({name: row[name] for name in ("episode_id", "system_id", "status")})
    folder = Folder(Path(out))
    writer = Writer(folder, Index(folder))
    writer.save_plan("made-up", [rows["plans"].to_arrow()])
    writer.commit({name: rows[name].to_arrow() for name in BATCH_TABLES})


def summary():
    """What `symexp analyze` prints, without the time that its report takes."""
    return "\n".join(Analysis(AnalysisOptions()).lines(details=False))
