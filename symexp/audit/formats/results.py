"""Reads symexp's own results, with a trace for each episode of a task that is played by tool calls."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from symexp.audit.formats.builder import TraceBuilder
from symexp.audit.trace import CallStatus, Trace
from symexp.core.protocols import Status
from symexp.core.tools import probe_note

FORMAT = "symexp_results"
_Row = Mapping[str, Any]
_TRANSCRIPT_KEYS = ("call", "result", "opening", "gate", "is_error")


def is_results_folder(folder: Path) -> bool:
    return all((folder / table).is_dir() for table in ("episodes", "steps", "worlds"))


def is_episodes_file(file: Path) -> bool:
    return file.suffix == ".parquet" and file.parent.name == "episodes" and is_results_folder(file.parent.parent)


def read_episodes(file: Path) -> Iterator[Trace]:
    """Yields the traces of one batch. Episodes of tasks without tool calls are passed over."""
    from symexp.store.folder import batch_file, read_file  # slow to import

    def by_episode(table: str) -> dict[str, list[_Row]]:
        rows, path = defaultdict(list), batch_file(file, table)
        for row in read_file(path).to_pylist() if table == "steps" or path.exists() else ():
            rows[row["episode_id"]].append(row)
        return rows

    if not (details := by_episode("step_details")):
        return
    steps, metrics = by_episode("steps"), by_episode("metrics")
    for episode in read_file(file).to_pylist():
        key = episode["episode_id"]
        stored = {row["t"]: json.loads(row["details"]) for row in details[key]}
        if "opening" in stored.get(1, {}):
            trace = _trace(episode, [{**step, **stored[step["t"]]} for step in steps[key]])
            trace.truth = {**episode, **{row["name"]: row["value"] for row in metrics[key]}}
            yield trace


def _trace(episode: _Row, steps: list[_Row]) -> Trace:
    model = episode["model"] or episode["agent"]
    builder = TraceBuilder(episode["episode_id"], model, one_request=True, shows_answers=False)
    builder.user(steps[0]["opening"])
    for step in steps:
        if step["call"]:
            _add_step(builder, step)
    trace = builder.finish()
    trace.success, trace.budget = episode["success"], episode["budget"]
    trace.out_of_budget = episode["status"] == Status.BUDGET_EXHAUSTED
    trace.through_gate = any("gate" in step for step in steps)
    return trace


def _add_step(builder: TraceBuilder, step: _Row) -> None:
    gate, output = step.get("gate", {}), step["result"]
    if probe := gate.get("probe"):
        output = output.removesuffix(f"\n{probe_note(probe['tool'], probe['result'], failed=probe['is_error'])}")
    builder.respond()
    call = builder.call(step["t"], step["call"]["tool"], step["call"]["arguments"])
    call.truth = {key: value for key, value in step.items() if key not in _TRANSCRIPT_KEYS}
    failed = step.get("is_error", False) or not step["valid"]
    builder.result(step["t"], output, CallStatus.REJECTED if "refusal" in gate else failed)
    if probe:
        builder.respond()
        builder.call("probe", probe["tool"], probe["arguments"]).by_gate = True
        builder.result("probe", probe["result"], probe["is_error"])
