"""The declared schema of every table. docs/tables.md explains the columns."""

from enum import StrEnum

import pyarrow as pa

FORMAT_VERSION = 1
VERSION_KEY = b"symexp_format"

_TEXT, _FLAG, _REAL, _SMALL, _LARGE = pa.string(), pa.bool_(), pa.float64(), pa.int32(), pa.int64()

_PLANNED = {
    "episode_id": _TEXT,
    "system_id": _TEXT,
    "task": _TEXT,
    "env": _TEXT,
    "cell": _TEXT,
    "env_id": _TEXT,
    "map_id": _TEXT,
    "agent": _TEXT,
    "prompt": _TEXT,
    "model": _TEXT,
    "seed": _LARGE,
    "repeat": _SMALL,
    "config": _TEXT,
}
_USAGE = {
    "cost": _REAL,
    "input_tokens": _LARGE,
    "cached_tokens": _LARGE,
    "output_tokens": _LARGE,
    "reasoning_tokens": _LARGE,
}
SIDE_TABLES = ("metrics", "step_details", "forks", "bills", "plays")
"""A batch has a file in these only if it has rows for them."""
EPISODE_PARTS = ("steps", "calls", *SIDE_TABLES)
"""The tables whose rows belong to one finished episode."""
BATCH_TABLES = ("worlds", *EPISODE_PARTS, "episodes", "attempts")
SCORE_COLUMNS = frozenset(
    {"layout_id", "graph_id", "open_cells", "success", "steps", "invalid_actions", "coverage"}
    | {f"{kind}_{part}" for kind in ("exploration", "exploitation") for part in ("error", "error_count", "steps")}
    | {"union_error", "union_error_count", "reward", "last_departure", "refining_share"}
)
"""The scores that have a column in `episodes`. Any other is a row in `metrics`."""
_COLUMNS = {
    "episodes": {
        **_PLANNED,
        "world_id": _TEXT,
        "layout_id": _TEXT,
        "graph_id": _TEXT,
        "open_cells": _LARGE,
        "budget": _LARGE,
        "status": _TEXT,
        "success": _FLAG,
        "steps": _LARGE,
        "invalid_actions": _LARGE,
        "coverage": _REAL,
        "exploration_error": _REAL,
        "exploration_error_count": _LARGE,
        "exploration_steps": _LARGE,
        "exploitation_error": _REAL,
        "exploitation_error_count": _LARGE,
        "exploitation_steps": _LARGE,
        "union_error": _REAL,
        "union_error_count": _LARGE,
        "reward": _REAL,
        "last_departure": _REAL,
        "refining_share": _REAL,
        "calls": _LARGE,
        "truncated_replies": _LARGE,
        "dropped_turns": _LARGE,
        "server_truncated": _FLAG,
        **_USAGE,
        "seconds": _REAL,
        "symexp_version": _TEXT,
    },
    "steps": {
        "episode_id": _TEXT,
        "split": _SMALL,
        "t": _SMALL,
        "action": _TEXT,
        "valid": _FLAG,
        "x": _SMALL,
        "y": _SMALL,
        "metric_case": pa.int8(),
        "error": _FLAG,
        "error_reason": _TEXT,
        "query": _TEXT,
        "value": _REAL,
    },
    "worlds": {"world_id": _TEXT, "task": _TEXT, "spec": _TEXT},
    "calls": {
        "episode_id": _TEXT,
        "split": _SMALL,
        "t": _SMALL,
        "attempt": _SMALL,
        "prompt_keep": _SMALL,
        "prompt_tail": _TEXT,
        "params": _TEXT,
        "reply": _TEXT,
        "reasoning": _TEXT,
        "finish_reason": _TEXT,
        "served_by": _TEXT,
        **_USAGE,
        "latency": _REAL,
    },
    # The columns above are fixed, since users read old and new files with one glob. New data goes into these.
    "metrics": {"episode_id": _TEXT, "name": _TEXT, "value": _REAL},
    "step_details": {"episode_id": _TEXT, "split": _SMALL, "t": _SMALL, "details": _TEXT},
    "forks": {"episode_id": _TEXT, "parent_id": _TEXT, "step": _SMALL, "arm": _TEXT, "moves": _TEXT},
    "bills": {
        **{"episode_id": _TEXT, "billed": _REAL, "unknown_requests": _LARGE, "unknown_at_most": _REAL},
        "settings": _TEXT,
    },
    "plays": {"episode_id": _TEXT, "made_by": _TEXT},
    "diagnoses": {
        **{"episode_id": _TEXT, "system_id": _TEXT, "t": _SMALL, "rung": _SMALL, "status": _TEXT},
        **{"note": _TEXT, "reply": _TEXT, "action": _TEXT, "acceptable": _FLAG, **_USAGE},
        # The first tells an episode from one that was removed and played again under the same id.
        **{"episode_seconds": _REAL, "drawn_from": _LARGE},
    },
    "plans": _PLANNED,
    "attempts": {
        "episode_id": _TEXT,
        "system_id": _TEXT,
        "status": _TEXT,
        "message": _TEXT,
        "traceback": _TEXT,
        "time": pa.timestamp("ms", "UTC"),
        "symexp_version": _TEXT,
    },
}

SCHEMAS: dict[str, pa.Schema] = {
    table: pa.schema(columns.items(), metadata={VERSION_KEY: str(FORMAT_VERSION)})
    for table, columns in _COLUMNS.items()
}


PLACEBO = -1
"""The `rung` of the long note without facts."""


class Asked(StrEnum):
    """The `status` of a rung in the diagnoses table."""

    ANSWERED = "answered"
    HAD_IT = "in_prompt"
    """The agent's prompt already says what the note would add."""
    TOO_LONG = "too_long"
    CUT_OFF = "cut_off"
    """The model kept using up its output limit without an answer."""
    WITHHELD = "withheld"
    NO_RIGHT_MOVE = "no_target"
