"""Reads single episodes in full, with their worlds, steps and calls, and names them and their files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from symexp.core.task import BaseTask
from symexp.io.output_files import safe_name
from symexp.store.batch import Batch
from symexp.store.plays import AND
from symexp.store.reader import LOSS, SYSTEM_PARTS, Config, Results
from symexp.store.schemas import SCHEMAS

_REPLAY_LOSS = "not in the replays or exports"
_EPISODE_TABLES = ("calls", "steps", "step_details", "metrics")
_SIMULATED = "simulated"


@dataclass(frozen=True)
class StoredEpisode:
    """One episode in full: its row, configuration, world, steps and model calls."""

    row: Mapping[str, Any]
    config: Config
    spec: Mapping[str, Any]
    steps: pl.DataFrame
    calls: pl.DataFrame
    details: Sequence[Mapping[str, Any]]
    """The details of each step, which are empty for a step that has none."""
    metrics: Mapping[str, float | None]
    """Its rows of the metrics table."""

    @property
    def system(self) -> str:
        """The system's name in an analysis, or else one made of its agent, model, prompt, numbers and gate."""
        agent = self.config["agent"]
        settings = [f"{key}={value}" for key, value in agent.items() if type(value) in (int, float)]
        if isinstance(agent.get("gate"), str):
            settings.append(gate_words(agent["gate"]))
        if agent.get("assist"):
            settings.append(f"+ assisted {agent['assist']}")
        name = self.row.get("system") or " ".join(filter(None, [*(self.row[part] for part in SYSTEM_PARTS), *settings]))
        backend = self.config.get("model", {}).get("backend")
        return as_simulated(name) if is_simulated(self.row["model"], backend) else name

    @property
    def title(self) -> str:
        return f"{self.system} on {self.place}"

    @property
    def place(self) -> str:
        row = self.row
        named = row["map_id"] and not row["cell"].startswith(row["map_id"])
        repeat = f", repeat {row['repeat']}" if row["repeat"] else ""
        return f"{row['cell']}{', ' + row['map_id'] if named else ''}, seed {row['seed']}{repeat}"

    @property
    def made_by(self) -> dict[str, Any]:
        return dict(json.loads(self.row["made_by"] or "{}"))

    @property
    def served_by(self) -> list[str]:
        return list(filter(None, self.made_by.get("served_by", "").split(AND)))

    @property
    def stem(self) -> str:
        return stem_of(self.row)

    def actions(self, task: BaseTask) -> list[tuple[int, object]]:
        """Returns the action of each step with its split, as a rollout can replay them."""
        steps = zip(self.steps.iter_rows(named=True), self.details, strict=True)
        return [(step["split"], task.stored_action({**step, "details": details})) for step, details in steps]

    def exchanges(self) -> Iterator[dict[str, Any]]:
        """Yields each model call, with the whole prompt that was sent."""
        messages: list[Any] = []
        for call in self.calls.iter_rows(named=True):
            messages = messages[: call.pop("prompt_keep")] + json.loads(call.pop("prompt_tail"))
            yield {**call, "params": json.loads(call["params"] or "{}"), "messages": messages}


def load_episodes(results: Results) -> Iterator[StoredEpisode]:
    """Yields each episode in full. Those that a damaged file makes unreadable are noted in `results.damage`."""
    specs = results.world_specs(_REPLAY_LOSS)

    def load(some: Results, parts: dict[str, pl.DataFrame]) -> Iterator[StoredEpisode]:
        """Reads the next table for these episodes, a few batches at a time, until they have all their parts."""
        if len(parts) == len(_EPISODE_TABLES):
            rows = [(row, results.config(row)) for row in some.episodes.to_dicts() if row["world_id"] in specs]
            yield from _assemble(rows, specs, parts)
            return
        table = _EPISODE_TABLES[len(parts)]
        for episodes, part in some.parts(table, None, LOSS if table == "steps" else _REPLAY_LOSS):
            yield from load(replace(some, episodes=episodes), {**parts, table: part})

    return load(results, {})


def episodes_in(batch: Batch) -> Iterator[StoredEpisode]:
    """Yields each episode of a batch that a worker has just returned."""
    rows = [(row, json.loads(row["config"])) for row in batch["episodes"].to_pylist()]
    specs = {row["world_id"]: row["spec"] for row in batch["worlds"].to_pylist()}
    return _assemble(rows, specs, {table: pl.DataFrame(batch[table]) for table in _EPISODE_TABLES})


def _assemble(
    rows: list[tuple[dict[str, Any], Config]], specs: Mapping[str, str], parts: Mapping[str, pl.DataFrame]
) -> Iterator[StoredEpisode]:
    in_order = [
        parts[table].sort(pl.selectors.by_name("split", "t", "attempt", require_all=False))
        for table in _EPISODE_TABLES[:3]
    ]
    tables = [(part.partition_by("episode_id", as_dict=True), part.clear()) for part in (*in_order, parts["metrics"])]
    for row, config in rows:
        calls, steps, details, metrics = (by_id.get((row["episode_id"],), none) for by_id, none in tables)
        by_step = {(split, t): json.loads(text) for _, split, t, text in details.iter_rows()}
        own_details = [by_step.get(step) or {} for step in zip(steps["split"], steps["t"], strict=True)]
        scores = {name: value for _, name, value in metrics.iter_rows()}
        yield StoredEpisode(row, config, json.loads(specs[row["world_id"]]), steps, calls, own_details, scores)


def stored_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: row[name] for name in SCHEMAS["episodes"].names if name != "config"}


def stem_of(row: Mapping[str, Any]) -> str:
    """Returns the name, without a suffix, of the files that an episode is exported to."""
    name = f"{row['map_id'] or row['env']}-{row['agent']}".replace("/", "_")
    return f"{safe_name(name)}{model_part(row)}-s{row['seed']}-{safe_name(row['episode_id'][:10])}"


def model_part(row: Mapping[str, Any]) -> str:
    return f"-{safe_name(row['model'].replace('/', '_'))}" if row["model"] else ""


def is_simulated(model: str | None, backend: object) -> bool:
    return backend == _SIMULATED or (model or "").startswith(f"{_SIMULATED}/")


def as_simulated(name: str) -> str:
    """Returns the name marked as simulated, so that a simulated model never passes for a real one."""
    return name if _SIMULATED in name else f"{name} ({_SIMULATED})"


def gate_words(policy: str) -> str:
    return "+ gate" if policy == "builtin" else f"+ gate {policy}"
