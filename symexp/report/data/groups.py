"""Gives each episode its row of the analysis: its system, split or named as `--by` asks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from symexp.core.errors import UsageError
from symexp.report.data.keys import OUTCOMES, SYSTEM_PARTS, Key
from symexp.report.data.labels import System, name_systems, natural_order
from symexp.report.data.results import TRIAL, Results


@dataclass(frozen=True)
class Grouped:
    results: Results
    """With the columns `system` (a label), and in `episodes` also `unit`, `layout` and `cluster`."""
    systems: Mapping[str, System]
    """By label, in the order of display."""

    @property
    def episodes(self) -> pl.DataFrame:
        return self.results.episodes

    def in_order(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.sort(pl.col("system").cast(pl.Enum(list(self.systems))), maintain_order=True)

    def shared(self, labels: Sequence[str]) -> pl.DataFrame:
        """These systems' episodes on the worlds that all of them have finished. One with no episode narrows nothing."""
        episodes = self.episodes.filter(pl.col("system").is_in(labels))
        # A repeat that one system lacks is left out for all: those that are there tend to be the ones solved early.
        lacking = self.results.missing.join(episodes, on="system_id", how="semi")
        finished = episodes.join(lacking, on=TRIAL, how="anti", maintain_order="left")
        return finished.filter(pl.col("system_id").n_unique().over("unit") == episodes["system_id"].n_unique())


def group(results: Results, by: Sequence[Key]) -> Grouped:
    for key in (key for key in by if key.name in (*OUTCOMES, "episode_id")):
        raise UsageError(f"--by {key.name} would group episodes by how they ended. Use a setting, such as model.")
    systems = _renamed(name_systems(results), [key for key in by if key.of_system], results)
    splitting = {key.name: key.text for key in by if not key.of_system}
    present = results.planned(pl.col("system_id"), *(text.alias(name) for name, text in splitting.items())).unique()
    by_system = present.partition_by("system_id", as_dict=True)
    rows: dict[str, System] = {}
    for system in systems:
        parts = [
            replace(system, worlds={name: row[name] for name in splitting})
            for row in by_system[system.system_id,].to_dicts()
        ]
        for one in sorted(parts, key=lambda one: natural_order(one.part)):
            label = f"{one.label} {one.part}" if splitting else one.label
            rows[label] = replace(one, label=label)
    labels = {
        "\0".join([one.system_id, *(value or "" for value in one.worlds.values())]): label
        for label, one in rows.items()
    }
    row_key = pl.concat_str("system_id", *(text.fill_null("") for text in splitting.values()), separator="\0")
    results = results.with_columns(system=row_key.replace_strict(labels, return_dtype=pl.String))
    return Grouped(replace(results, episodes=_with_units(results.episodes)), rows)


def _renamed(systems: list[System], keys: Sequence[Key], results: Results) -> list[System]:
    """Systems that have none of the keys, such as scripted agents under `--by model`, keep their labels."""
    if not keys:
        return systems
    texts = (key.text.alias(str(number)) for number, key in enumerate(keys))
    values = {row[0]: row[1:] for row in results.planned("system_id", *texts).unique().iter_rows()}
    named: dict[str, System] = {}
    for system in systems:
        pairs = [(key, value) for key, value in zip(keys, values[system.system_id], strict=True) if value is not None]
        words = (value if key.name in SYSTEM_PARTS else f"{key.short}={value}" for key, value in pairs)
        label = " ".join(words) or system.label
        if label in named:
            apart = _difference(named[label], system)
            raise UsageError(
                f"--by {','.join(key.short for key in keys)} would average two configurations into the row {label}: "
                f"they differ in {apart}. Keep one with --where {apart}=VALUE, or add {apart} to --by."
            )
        named[label] = system
    return [replace(system, label=label) for label, system in named.items()]


def _difference(one: System, other: System) -> str:
    parts = [part for part in SYSTEM_PARTS if getattr(one, part) != getattr(other, part)]
    paths = [path for path, value in one.settings.items() if other.settings.get(path) != value]
    return [*parts, *paths, "system_id"][0]


def _with_units(episodes: pl.DataFrame) -> pl.DataFrame:
    """A unit is what repeats are averaged over. Units of one layout are one world, played under other conditions."""
    on_grid, seed = pl.col("task") == "grid", pl.col("seed").cast(pl.String)
    return episodes.with_columns(
        unit=pl.when(on_grid).then("world_id").otherwise(pl.concat_str("world_id", seed, separator="/")),
        layout=pl.when(on_grid).then("layout_id").otherwise(seed),
        # A symbolic twin's graph has other names, and so another id.
        cluster=pl.when(on_grid).then(pl.col("graph_id").min().over("layout_id")).otherwise(seed),
    )
