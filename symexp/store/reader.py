"""Reads results folders into one table of their finished episodes, and one of those that are missing."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa

from symexp.core.errors import UsageError
from symexp.core.ids import digest
from symexp.core.task import BaseTask
from symexp.store.folder import DEFAULT_OUT, DamagedFile, Folder, batch_file, is_left_out, read_file
from symexp.store.index import is_given_up, last_run, plan_files
from symexp.store.migrations import split_by_thinking
from symexp.store.plays import Same, hidden_plays, orphans
from symexp.store.schemas import SCHEMAS
from symexp.store.versions import Versions
from symexp.tasks.registry import find_task

TRIAL = ["env_id", "seed", "repeat"]
"""The columns that name one run on one world, whoever plays it."""
Config = Mapping[str, Any]
LOSS = "not in the error reasons, curves, replays or exports"
"""Says what a report lacks when a file of steps is damaged."""
SYSTEM_PARTS = ("agent", "model", "prompt")
"""The columns that name a system."""
_CHUNK_BYTES = 16_000_000
_PLAY = {"file": pl.String, "episode_id": pl.String}


@dataclass(frozen=True)
class Results:
    """The finished and the missing episodes of some folders, with their configurations."""

    episodes: pl.DataFrame
    """The episodes table without `config`. Each row has its `file`, that file's name as `batch`, and its `made_by`.

    `stored_id` and `stored_system_id` differ from the ids only where versions have been parted or joined.
    """
    missing: pl.DataFrame
    """Planned episodes that are not finished, each with its `failed_tries` and whether it `is_given_up`."""
    systems: Mapping[str, Config] = field(default_factory=dict)
    envs: Mapping[str, Config] = field(default_factory=dict)
    folders: Sequence[Folder] = ()
    damage: list[str] = field(default_factory=list)
    """Each file that could not be read, and what is lacking for it. Later reads add to it."""
    notes: list[str] = field(default_factory=list)
    models: Sequence[str] = ()
    """Every model in the folders, the first to be stored first. So it keeps its colour whatever is picked or added."""
    sidelined: Collection[str] = ()
    """Versions of systems that are shown, but neither ranked nor fitted."""

    def filter(self, wanted: pl.Expr) -> Self:
        return replace(self, episodes=self.episodes.filter(wanted), missing=self.missing.filter(wanted))

    def with_columns(self, **columns: pl.Expr) -> Self:
        episodes, missing = (rows.with_columns(**columns) for rows in (self.episodes, self.missing))
        return replace(self, episodes=episodes, missing=missing)

    def with_scores(self, **columns: pl.Expr) -> Self:
        """Returns the results with more columns for the finished episodes alone."""
        return replace(self, episodes=self.episodes.with_columns(**columns))

    def planned(self, *columns: str | pl.Expr) -> pl.DataFrame:
        """Returns these columns of the finished and the missing episodes together."""
        return pl.concat([rows.select(columns) for rows in (self.episodes, self.missing)])

    def config(self, episode: Mapping[str, Any]) -> Config:
        return {"env": self.envs[episode["env_id"]], **self.systems[episode["system_id"]]}

    def parts(
        self, table: str, columns: Sequence[str] | None, loss: str
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Yields episodes and their rows of `table`, a few batches at a time.

        A damaged file is noted in `damage`, where `loss` says what is lacking for it.
        """
        chunk: dict[str, pa.Table] = {}
        size = 0
        for file, count in self.episodes.group_by("file", maintain_order=True).len().iter_rows():
            path = batch_file(Path(file), table)
            try:
                chunk[file] = no_rows(table) if is_left_out(path) else read_file(path, columns)
            except DamagedFile as error:
                self.damage.append(f"{error} Its {count:,} episodes are in the means, but {loss}.")
                continue
            if (size := size + chunk[file].nbytes) > _CHUNK_BYTES:
                yield self._part(chunk, columns)
                chunk, size = {}, 0
        if chunk:
            yield self._part(chunk, columns)

    def _part(self, chunk: Mapping[str, pa.Table], columns: Sequence[str] | None) -> tuple[pl.DataFrame, pl.DataFrame]:
        episodes = self.episodes.filter(pl.col("file").is_in(list(chunk)))
        rows = _stacked({file: rows.select(columns) if columns else rows for file, rows in chunk.items()})
        # By the file too, since an episode that is stored twice must not get both sets of rows.
        own = episodes.select(pl.col("file").cast(rows["file"].dtype), episode_id="stored_id", shown="episode_id")
        if own["episode_id"].equals(own["shown"]):
            return episodes, rows.join(own, on=["episode_id", "file"], how="semi", maintain_order="left").drop("file")
        rows = rows.join(own, on=["episode_id", "file"], maintain_order="left")
        return episodes, rows.with_columns(episode_id="shown").drop("file", "shown")

    def require_calls(self, purpose: str) -> None:
        """Refuses if the prompts and replies of some episode were left out of its folder."""
        for file in self.episodes.filter(pl.col("calls") > 0)["file"].unique():
            if is_left_out(batch_file(Path(file), "calls")):
                raise UsageError(
                    f"{purpose} needs the prompts and replies, and {Path(file).parent.parent} has none. Use the folder "
                    "that it was made from, or one from symexp pack --with-calls."
                )

    def world_specs(self, loss: str) -> dict[str, str]:
        """Returns the JSON of each episode's world by `world_id`. `loss` is as in `parts`."""
        wanted, unread = set(self.episodes["world_id"]), []
        specs: dict[str, str] = {}
        for file in (file for folder in self.folders for file in folder.files("worlds")):
            if not wanted:
                break
            try:
                ids = read_file(file, ["world_id"])["world_id"].to_pylist()
                if places := {world_id: at for at, world_id in enumerate(ids) if world_id in wanted}:
                    stored = read_file(file, ["spec"])["spec"]
                    specs |= {world_id: stored[at].as_py() for world_id, at in places.items()}
                    wanted.difference_update(places)
            except DamagedFile as error:
                unread.append(str(error))
        if wanted:
            cause = " ".join(unread) or f"A file is missing from {self.folders[0].path / 'worlds'}. Restore it."
            self.damage.append(f"{cause} The episodes of {len(wanted):,} worlds are in the means, but {loss}.")
        return specs


def load_results(paths: Sequence[Path], same: Mapping[str, str] | None = None) -> Results:
    """Reads the episodes and plans of these folders, which is safe while a sweep is writing.

    Each version of a system is a system of its own, but for the models or versions that `same` makes one.
    """
    folders = list(dict.fromkeys(results_folder(path) for path in paths or [Path(DEFAULT_OUT)]))
    reader = _Reader(folders)
    plays, plans = reader.episodes(), reader.plans()
    stored = split_by_thinking(Results(plays, reader.missing(plays, plans), reader.systems))
    episodes = stored.episodes.with_columns(stored_id="episode_id", stored_system_id="system_id")
    versions = Versions(episodes, stored.missing, dict(stored.systems), Same(folders))
    for old, new in (same or {}).items():
        versions.join(old, new)
    versions.part(reader.envs, plans)
    episodes, missing = _each_once(versions.episodes), versions.missing
    notes = []
    if twice := versions.episodes.height - episodes.height:
        notes.append(f"{twice:,} episodes are stored more than once. Each counts once, as the first folder has it.")
    models = _models_by_age(episodes, missing, folders)
    return Results(
        episodes, missing, versions.systems, reader.envs, folders, reader.damage, notes, models, versions.sidelined
    )


def _models_by_age(episodes: pl.DataFrame, missing: pl.DataFrame, folders: Sequence[Folder]) -> list[str]:
    places = {folder.path: place for place, folder in enumerate(folders)}
    stored = episodes.select("file", "model").drop_nulls().unique().rows()
    in_order = sorted((places[Path(file).parents[1]], Path(file).name, model) for file, model in stored)
    return list(dict.fromkeys([*(model for *_, model in in_order), *missing["model"].drop_nulls().unique().sort()]))


def _each_once(stored: pl.DataFrame) -> pl.DataFrame:
    """Keeps one play of an episode for each version. Further versions get other ids, since all else joins on those."""
    episodes = stored.sort("place").unique(["episode_id", "system_id"], keep="first", maintain_order=True).drop("place")
    further = episodes.filter(~pl.col("episode_id").is_first_distinct()).select("episode_id", "system_id").rows()
    if further:
        ids = {"".join(pair): digest("".join(pair)) for pair in further}
        own_id = pl.concat_str("episode_id", "system_id").replace_strict(ids, default=pl.col("episode_id"))
        episodes = episodes.with_columns(episode_id=own_id)
    return episodes.sort("episode_id")  # so that sums do not depend on the order in which workers finished


def no_rows(table: str) -> pa.Table:
    """Returns the table with no rows. `Schema.empty_table` would import pandas, wherever that is installed."""
    return pa.Table.from_batches([], SCHEMAS[table])


def results_folder(path: Path) -> Folder:
    path = path.expanduser()
    if (path / "episodes").is_dir():
        return Folder(path)
    if str(path).startswith("out=") and not path.exists():
        raise UsageError(f"{path} does not exist. Give the folder alone, without out=.")
    nearby = sorted({str(found.parent) for root in (path, path.parent) for found in root.glob("*/episodes")})
    hint = f"These hold results: {', '.join(nearby)}." if nearby else "Run a sweep first: python -m symexp.run --help."
    raise UsageError(f"{path} {'holds no results' if path.exists() else 'does not exist'}. {hint}")


class _Reader:
    """Reads one table of several folders. It keeps each configuration once: a prompt in every row takes gigabytes."""

    def __init__(self, folders: Sequence[Folder]) -> None:
        self._folders = folders
        self.systems: dict[str, Config] = {}
        self.envs: dict[str, Config] = {}
        self.damage: list[str] = []

    def episodes(self) -> pl.DataFrame:
        """Returns every play that counts, with the `place` that it has in the order of the folders."""
        stored = self._table("episodes", "Its episodes are left out of every figure.").with_row_index("place")
        hidden = [
            (str(folder.path / "episodes" / batch), episode_id)
            for folder in self._folders
            for batch, ids in hidden_plays(folder).items()
            for episode_id in ids
        ]
        if hidden:
            stored = stored.join(pl.DataFrame(hidden, _PLAY, orient="row"), on=list(_PLAY), how="anti")
        plays = self._table("plays", "So it is not known which version played its episodes.")
        of_episodes = {file: str(batch_file(Path(file), "episodes")) for file in plays["file"].unique()}
        plays = plays.with_columns(pl.col("file").replace(of_episodes))
        batches = {file: Path(file).name for file in stored["file"].unique()}
        stored = stored.with_columns(batch=pl.col("file").replace(batches))
        return stored.join(plays, on=list(_PLAY), how="left", maintain_order="left")

    def plans(self) -> pl.DataFrame:
        files = [file for folder in self._folders for file in plan_files(folder)]
        plans = self._table("plans", "So it is not known whether that sweep is finished.", files)
        without_parents = [episode_id for folder in self._folders for _, episode_id in orphans(folder)]
        return plans.filter(~pl.col("episode_id").is_in(without_parents)).with_columns(
            is_given_up=pl.col("file").is_in([str(file) for file in files if is_given_up(file)]),
            last_run=pl.col("file").replace_strict({"": "", **{str(file): last_run(file) for file in files}}),
        )

    def missing(self, episodes: pl.DataFrame, plans: pl.DataFrame) -> pl.DataFrame:
        """A given-up plan counts for a system only if it left that system episodes which no other plan asked for.

        Those are the ones that happened to end first, so they would flatter it.
        """
        wanted, given_up = plans.filter(~pl.col("is_given_up")), plans.filter("is_given_up")
        if given_up.height:
            survivors = given_up.join(episodes, on="episode_id", how="semi").join(wanted, on="episode_id", how="anti")
            wanted = pl.concat([wanted, given_up.join(survivors, on=["file", "system_id"], how="semi")])
        tries = self._table("attempts", "Its failed tries are not counted.").group_by("episode_id").len("failed_tries")
        return (
            wanted.join(episodes, on="episode_id", how="anti", maintain_order="left")
            .unique("episode_id", keep="first")
            .join(tries, on="episode_id", how="left")
            .with_columns(pl.col("failed_tries").fill_null(0))
            .sort("episode_id")
        )

    def _table(self, name: str, loss: str, files: Sequence[Path] | None = None) -> pl.DataFrame:
        schema = SCHEMAS[name]
        columns = ["episode_id"] if name == "attempts" else [column for column in schema.names if column != "config"]
        parts = {"": no_rows(name).select(columns)}
        if files is None:
            files = [file for folder in self._folders for file in folder.files(name)]
        for file in files:
            try:
                rows = read_file(file, columns)
                if "config" in schema.names:
                    self._learn_configs(file, rows)
                parts[str(file)] = rows
            except DamagedFile as error:
                self.damage.append(f"{error} {loss}")
        return _stacked(parts).with_columns(pl.col("file").cast(pl.String))

    def _learn_configs(self, file: Path, rows: pa.Table) -> None:
        configs: pa.ChunkedArray | None = None
        ids = zip(rows["system_id"].to_pylist(), rows["env_id"].to_pylist(), strict=True)
        for at, (system_id, env_id) in enumerate(ids):
            if system_id not in self.systems or env_id not in self.envs:
                configs = read_file(file, ["config"], coded=["config"])["config"] if configs is None else configs
                config = json.loads(configs[at].as_py())
                self.envs[env_id] = config.pop("env")
                self.systems[system_id] = config


def _stacked(files: Mapping[str, pa.Table]) -> pl.DataFrame:
    """Returns one frame with the `file` of each row. Converting each small file alone costs more than reading it."""
    places = np.repeat(np.arange(len(files)), [len(rows) for rows in files.values()])
    names = pl.Series("file", list(files), pl.Enum(list(files)))
    return pl.DataFrame(pa.concat_tables(files.values()).combine_chunks()).with_columns(names.gather(places))


def installed_task(name: str) -> BaseTask | None:
    """Returns the task, or None if it is not installed or cannot be loaded. Results outlive their plug-in."""
    try:
        return find_task(name)
    except UsageError:
        return None


def why_absent(name: str) -> str | None:
    """Returns a sentence on why the task cannot be had, or None if it can."""
    try:
        return None if find_task(name) else f"The task {name} is not installed."
    except UsageError as error:
        return str(error)
