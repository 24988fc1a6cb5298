"""Writes a results folder so that a crash, or a second sweep, leaves it whole.

A batch lacks a file after a crash, or while another folder is being copied in. The two cannot be told apart, so nothing
of such a batch is ever deleted. Its rows stay in the tables until another batch stores the same episode. The file then
moves to `set-aside/`, and a `.rest` file takes its place with the other episodes' rows. So a plain glob finds each
episode's rows once, whether or not the `episodes` file ever comes.
"""

import os
import re
import secrets
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from symexp.core.errors import StorageError, UsageError, open_files_advice
from symexp.io.output_files import move, sync
from symexp.io.terminal import some_of, tell
from symexp.store.batch import Batch, BatchBuilder, Rows, among
from symexp.store.commands import CommandLog
from symexp.store.folder import LAST_RUNS, DamagedFile, Folder, is_left_out, read_file, write_record
from symexp.store.index import FILES, Index, removals
from symexp.store.schemas import EPISODE_PARTS, SCHEMAS, SIDE_TABLES

_UNFINISHED = ".symexp-partial"
_IN_EVERY_BATCH = ("steps", "calls")
_BATCH_FILE = re.compile(r"(batch-\d{8}T\d{6}-[0-9a-f]{8})(\.rest)?\.parquet")
_BATCH_NAME = re.compile(r"[^/\\]+\.parquet")  # a record can come from anyone, and must not name a path


class Writer:
    def __init__(self, folder: Folder, episodes: Index) -> None:
        self.folder = folder
        self._episodes = episodes
        self._commands = CommandLog(folder)
        self._has_plan = False
        make_folders(folder)
        self.finish_removals()
        with _locked(self.folder):
            self._worlds = Index(folder, "worlds")
            self._tidy()
            for notice in _incomplete_batches(folder, self._worlds):
                tell(notice)

    def commit(self, batch: Batch) -> None:
        """Add the batch, less any episode or world that the folder has by now."""
        name = _batch_name()
        with _locked(self.folder):
            self._tidy(set(batch["episodes"]["episode_id"].to_pylist()))
            episodes = _unseen(batch["episodes"], "episode_id", self._episodes)
            if len(episodes):
                self._worlds.refresh()
                parts = {table: batch[table] for table in EPISODE_PARTS}
                if len(episodes) < len(batch["episodes"]):
                    is_new = among(episodes["episode_id"].to_pylist())
                    parts = {table: rows.filter(is_new) for table, rows in parts.items()}
                worlds = _unseen(batch["worlds"], "world_id", self._worlds)
                self._write_batch(name, {"worlds": worlds, **parts, "episodes": episodes})
                self._episodes.refresh()
                if not self._has_plan:
                    self._commands.note(stored=len(episodes))
            if len(batch["attempts"]):
                self._write("attempts", name, [batch["attempts"]])

    def save_plan(self, plan_id: str, chunks: Iterable[pa.Table]) -> None:
        name = f"plan-{plan_id}.parquet"
        with _locked(self.folder):
            if not (self.folder.path / "plans" / name).exists():
                self._write("plans", name, chunks)
            write_record(self.folder.path / LAST_RUNS / f"{plan_id}.json", at=_batch_name())
            self._commands.note(plan=plan_id)
            self._has_plan = True

    def amend_plays(self, made_by: Mapping[str, Mapping[str, object]]) -> None:
        """Replaces what is recorded of these stored episodes, by their ids."""
        by_batch: dict[str, BatchBuilder] = defaultdict(BatchBuilder)
        for episode_id, own in made_by.items():
            for batch in self._episodes.batches_of(episode_id):
                by_batch[batch].add_play(episode_id, own)
        with _locked(self.folder):
            for batch, rows in by_batch.items():
                file = self.folder.path / "plays" / batch
                others = [read_file(file).filter(~among(made_by))] if file.exists() else []
                write_table(file, [*others, rows.batch()["plays"]])

    def finish_removals(self) -> None:
        """Takes out all that the records of removals name. A copied folder may hold it again."""
        with _locked(self.folder):
            for removal in removals(self.folder):
                for batch, ids in removal.plays.items():
                    strip(self.folder, batch, ids)
                for file in list(removal.leftovers()):
                    if removal.is_undone:
                        file.unlink()
                    else:
                        move(file, removal.path / FILES / file.relative_to(self.folder.path))

    def _write(self, table: str, name: str, chunks: Iterable[pa.Table]) -> None:
        write_table(self.folder.path / table / name, chunks)

    def _write_batch(self, name: str, tables: Batch) -> None:
        """`episodes` comes last, since its file is the batch's commit mark."""
        try:
            for table, rows in tables.items():
                if len(rows) or table not in SIDE_TABLES:
                    self._write(table, name, [rows])
        finally:
            if not (self.folder.path / "episodes" / name).exists():
                for table in tables:
                    (self.folder.path / table / name).unlink(missing_ok=True)

    def _tidy(self, coming: Collection[str] = ()) -> None:
        """Clears up after a killed sweep or a copy, either of which may have happened since the last commit."""
        for table in SCHEMAS:
            (self.folder.path / table / _UNFINISHED).unlink(missing_ok=True)
        self._episodes.refresh()
        marks = _marks(self.folder)
        for table in EPISODE_PARTS:
            for file in self.folder.set_aside.files(table):
                if file.name in marks:  # its `episodes` file has come
                    file.replace(self.folder.path / table / file.name)
            for file, batch in _batch_files(self.folder, table):
                if batch not in marks and file.exists():
                    self._set_aside_repeats(file, batch, coming)
                elif batch in marks and file.name != batch and file.with_name(batch).exists():
                    file.unlink()  # a `.rest` file, whose whole file is back

    def _set_aside_repeats(self, file: Path, batch: str, coming: Collection[str]) -> None:
        """Moves a file of an incomplete batch away, if another batch has or will have one of its episodes."""
        table = file.parent.name
        try:
            ids = read_file(file, ["episode_id"])["episode_id"].unique().to_pylist()
            repeats = [episode_id for episode_id in ids if episode_id in coming or episode_id in self._episodes]
            if not repeats:
                return
            others = read_file(file).filter(~among(repeats))
        except DamagedFile:  # it may still be arriving
            return
        rest = file.with_name(batch).with_suffix(".rest.parquet")
        if len(others):
            self._write(table, rest.name, [others])
        else:
            rest.unlink(missing_ok=True)
        if file != rest:
            aside = self.folder.set_aside.path / table
            move(file, aside / batch)
            sync(aside)


def write_diagnosis(folder: Folder, system_id: str, rows: Iterable[Mapping[str, object]]) -> None:
    """Replaces a system's file in the diagnoses table, and records the command."""
    table = Rows("diagnoses", rows).to_arrow()
    with _locked(folder):
        write_table(folder.path / "diagnoses" / f"{system_id}.parquet", [table])
        CommandLog(folder).note()


def make_folders(folder: Folder) -> None:
    try:
        for name in (*SCHEMAS, "journal", ".locks"):
            (folder.path / name).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder.path / name).close()
    except OSError as error:
        fix = open_files_advice(error) or "Set out= to a writable folder."
        raise UsageError(f"Cannot write results to {folder.path} ({error.strerror}). {fix}") from None


def write_table(path: Path, chunks: Iterable[pa.Table], compression_level: int | None = None) -> None:
    """Writes a file of the table that its folder is named after, whole or not at all. One writes there at a time."""
    partial = path.with_name(_UNFINISHED)
    path.parent.mkdir(exist_ok=True)
    options = {"compression": "zstd", "compression_level": compression_level, "write_page_checksum": True}
    try:
        with partial.open("wb") as file:
            with pq.ParquetWriter(file, SCHEMAS[path.parent.name], **options) as writer:
                for chunk in chunks:
                    writer.write_table(chunk)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        sync(path.parent)  # or a power cut could keep a commit mark and lose its rows
    finally:
        partial.unlink(missing_ok=True)


def strip(folder: Folder, batch: str, episode_ids: Collection[str]) -> None:
    """Writes a batch again without these episodes.

    Each file keeps its name, even when empty. So no row is ever there twice, and a new copy mends an older one.
    """
    if not (episode_ids and _BATCH_NAME.fullmatch(batch)):
        return
    for table in ("episodes", *EPISODE_PARTS):
        with suppress(DamagedFile):  # it is absent, or still arriving
            file = folder.path / table / batch
            if len(read_file(file, ["episode_id"]).filter(among(episode_ids))):
                write_table(file, [read_file(file).filter(~among(episode_ids))])


@contextmanager
def _locked(folder: Folder) -> Iterator[None]:
    with StorageError.guard(folder.path), FileLock(folder.lock("tables")):
        yield


def _batch_name() -> str:
    """Returns a name that sorts by time, to the microsecond, so that the analysis knows which version came last."""
    now = datetime.now(UTC)
    return f"batch-{now:%Y%m%dT%H%M%S}-{now.microsecond:05x}{secrets.token_hex(2)[:3]}.parquet"


def _unseen(rows: pa.Table, key: str, stored: Index) -> pa.Table:
    first_rows: dict[str, int] = {}
    for row, value in enumerate(rows[key].to_pylist()):
        if value not in stored:
            first_rows.setdefault(value, row)
    return rows if len(first_rows) == len(rows) else rows.take(pa.array(first_rows.values(), pa.int64()))


def _incomplete_batches(folder: Folder, worlds: Index) -> Iterator[str]:
    """Yields what the user must know of batches that lack a file."""
    marks = _marks(folder)
    present = {table: {file.name for file in folder.files(table)} for table in (*_IN_EVERY_BATCH, "worlds")}
    absent = [(table, name) for table in _IN_EVERY_BATCH for name in sorted(marks - present[table])]
    lacking = [f"{table}/{name}" for table, name in absent if not is_left_out(folder.path / table / name)]
    for name in sorted(marks - present["worlds"]):
        needed = read_file(folder.path / "episodes" / name, ["world_id"])["world_id"].to_pylist()
        if not all(world_id in worlds for world_id in needed):
            lacking.append(f"worlds/{name}")
    if lacking:
        yield (
            f"Warning: {folder.path} has finished episodes that lack {some_of(lacking)}. They count as done, but have "
            "no replays or exports until those files are copied in. If the files are lost, move the file of the same "
            "name out of episodes/ and run its sweep again: replies that are in journal/ come back at no cost."
        )
    if waiting := sorted({name for table in EPISODE_PARTS for _, name in _batch_files(folder, table)} - marks):
        yield (
            f"Note: {folder.path} holds rows whose file in episodes/ is missing ({some_of(waiting)}), from a crash or "
            "an unfinished copy. They are kept, but their episodes do not count as done. If you are copying results "
            "in, finish that first, so that those episodes are not played again."
        )


def _marks(folder: Folder) -> set[str]:
    """Returns the names of the batches that are committed."""
    return {file.name for file in folder.files("episodes")}


def _batch_files(folder: Folder, table: str) -> list[tuple[Path, str]]:
    """Returns the table's files, each with the name of its batch's `episodes` file."""
    matches = ((file, _BATCH_FILE.fullmatch(file.name)) for file in folder.files(table))
    return [(file, f"{match[1]}.parquet") for file, match in matches if match]
