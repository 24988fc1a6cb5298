"""A batch: the rows of some episodes, as Arrow tables of the declared schemas."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from symexp import __version__
from symexp.core.ids import canonical
from symexp.core.protocols import Scored, StoredWorld
from symexp.store.schemas import BATCH_TABLES, SCHEMAS, SCORE_COLUMNS

Batch = dict[str, pa.Table]
"""One table for each name in `BATCH_TABLES`."""
_PLAIN_TYPES = {pa.string(): str, pa.bool_(): bool, pa.int64(): int, pa.float64(): float}
_USUAL_TYPES = {name: _PLAIN_TYPES[SCHEMAS["episodes"].field(name).type] for name in SCORE_COLUMNS}


class Rows:
    """Rows of one table. A column that is left out is null; one that is not declared is an error."""

    def __init__(self, table: str, rows: Iterable[Mapping[str, object]] = ()) -> None:
        self._schema = SCHEMAS[table]
        self._columns: dict[str, list[object]] = {name: [] for name in self._schema.names}
        self._count = 0
        for row in rows:
            self.add(row)

    def __len__(self) -> int:
        return self._count

    def add(self, row: Mapping[str, object]) -> None:
        for name, value in row.items():
            column = self._columns[name]
            if len(column) < self._count:
                column += [None] * (self._count - len(column))
            column.append(value)
        self._count += 1

    def extend(self, columns: Mapping[str, Sequence[object]], count: int) -> None:
        for name, values in columns.items():
            column = self._columns[name]
            column += [None] * (self._count - len(column))
            column += values
        self._count += count

    def to_arrow(self) -> pa.Table:
        arrays = [
            pa.array(values + [None] * (self._count - len(values)), field.type)
            if (values := self._columns[field.name])
            else pa.nulls(self._count, field.type)
            for field in self._schema
        ]
        return pa.Table.from_arrays(arrays, schema=self._schema)


class BatchBuilder:
    """The rows of some episodes, however they were played."""

    def __init__(self) -> None:
        self.rows = {table: Rows(table) for table in BATCH_TABLES}
        self._world_ids: set[str] = set()

    def add_episode(self, columns: Mapping[str, Any], world: StoredWorld, env: Scored) -> None:
        """`columns` say who played and how it ended. The env gives the scores and the steps."""
        episode_id, world_id = columns["episode_id"], world.world_id
        scores, steps = env.scores(), dict(env.step_columns())
        # Whatever a task can get wrong comes first, so that a fault leaves no rows behind.
        metrics = {name: _as_metric(name, value) for name, value in scores.items() if name not in SCORE_COLUMNS}
        details = [_as_json(one) for one in steps.pop("details", ())]
        _check_types(scores)
        if world_id not in self._world_ids:
            self.rows["worlds"].add({"world_id": world_id, "task": columns["task"], "spec": _as_json(world.spec)})
            self._world_ids.add(world_id)
        if metrics:
            scores = {name: value for name, value in scores.items() if name not in metrics}
            self.add_metrics(episode_id, metrics)
        about = {"world_id": world_id, "budget": world.budget, "symexp_version": __version__}
        self.rows["episodes"].add({**columns, **about, **scores})
        ids = [episode_id] * len(steps["t"])
        self.rows["steps"].extend({"episode_id": ids, **steps}, len(ids))
        if details:
            place = {"episode_id": ids, "split": steps["split"], "t": steps["t"]}
            self.rows["step_details"].extend({**place, "details": details}, len(ids))

    def add_metrics(self, episode_id: str, metrics: Mapping[str, float | None]) -> None:
        for name, value in metrics.items():
            self.rows["metrics"].add({"episode_id": episode_id, "name": name, "value": value})

    def add_play(self, episode_id: str, made_by: Mapping[str, object]) -> None:
        if made_by:
            self.rows["plays"].add({"episode_id": episode_id, "made_by": canonical(made_by)})

    def batch(self) -> Batch:
        return {table: rows.to_arrow() for table, rows in self.rows.items()}


def merge(batches: Iterable[Batch]) -> Batch:
    parts = list(batches)
    return {table: pa.concat_tables([part[table] for part in parts]) for table in BATCH_TABLES}


def among(episode_ids: Collection[str]) -> pc.Expression:
    """Returns a filter for the rows of these episodes."""
    return pc.field("episode_id").isin(pa.array(list(episode_ids), pa.string()))


def _check_types(scores: Mapping[str, object]) -> None:
    """A value that Arrow refuses later would lose the whole batch."""
    for name in scores.keys() & SCORE_COLUMNS:
        if scores[name] is not None and type(scores[name]) is not _USUAL_TYPES[name]:
            kind = SCHEMAS["episodes"].field(name).type
            try:
                pa.scalar(scores[name], kind)
            except pa.ArrowException:
                raise TypeError(f"the score {name} is {scores[name]!r}, and must be of type {kind} or None") from None


def _as_metric(name: str, value: Any) -> float | None:
    try:
        return None if value is None or not math.isfinite(value) else float(value)
    except TypeError:
        raise TypeError(f"the score {name} is {value!r}, and must be a number or None") from None


def _as_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)
