"""Names each system by what sets it apart."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from symexp.core.digest import digest

_LONGEST_VALUE = 40


def system_labels(rows: pl.DataFrame) -> dict[str, str]:
    """Agent, model and prompt, then each other setting that differs among the systems with those three."""
    alike: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for row in rows.unique("system_id").iter_rows(named=True):
        name = " ".join(row[part] for part in ("agent", "model", "prompt") if row[part])
        config = json.loads(row["config"])
        alike[name][row["system_id"]] = dict(_leaves({key: config[key] for key in config.keys() - {"env"}}))
    labels = {}
    for name, systems in alike.items():
        keys = sorted({key for settings in systems.values() for key in settings})
        differing = [key for key in keys if len({repr(settings.get(key)) for settings in systems.values()}) > 1]
        for system_id, settings in systems.items():
            shown = [f"{_short_key(key, keys)}={_short_value(settings.get(key))}" for key in differing]
            labels[system_id] = " ".join([name, *shown])
    return labels


def _leaves(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _short_key(key: str, keys: list[str]) -> str:
    last = key.rpartition(".")[2]
    return last if sum(other.endswith(f".{last}") for other in keys) == 1 else key


def _short_value(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    # The hash keeps apart two long texts that begin alike.
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 8]}…#{digest(text)[:6]}"
