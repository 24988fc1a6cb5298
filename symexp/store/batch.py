"""Collects rows into Arrow tables of the declared schemas."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from symexp import __version__
from symexp.core.protocols import Env, World
from symexp.store.schemas import SCHEMAS

BATCH_TABLES = ("worlds", "steps", "calls", "episodes", "attempts")
Batch = dict[str, pa.Table]
"""One table for each name in `BATCH_TABLES`."""


class Rows:
    """Rows of one table. A column that is left out is null; one that is not declared is an error."""

    def __init__(self, table: str) -> None:
        self._schema = SCHEMAS[table]
        self._columns: dict[str, list[object]] = {name: [] for name in self._schema.names}
        self._count = 0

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

    def add_episode(self, columns: Mapping[str, Any], world: World, env: Env[Any, Any]) -> None:
        """`columns` say who played and how it ended. The env gives the scores and the steps."""
        world_id, steps = world.world_id, env.step_columns()
        if world_id not in self._world_ids:
            self._world_ids.add(world_id)
            spec = json.dumps(world.spec, separators=(",", ":"))
            self.rows["worlds"].add({"world_id": world_id, "task": columns["task"], "spec": spec})
        about = {"world_id": world_id, "budget": world.budget, "symexp_version": __version__}
        self.rows["episodes"].add({**columns, **about, **env.scores()})
        count = len(steps["t"])
        self.rows["steps"].extend({"episode_id": [columns["episode_id"]] * count, **steps}, count)

    def batch(self) -> Batch:
        return {table: rows.to_arrow() for table, rows in self.rows.items()}


def merge(batches: Iterable[Batch]) -> Batch:
    parts = list(batches)
    return {table: pa.concat_tables([part[table] for part in parts]) for table in BATCH_TABLES}
