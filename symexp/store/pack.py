"""Writes a compact copy of a results folder, from which the analysis gives the same figures."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from symexp.store.batch import among
from symexp.store.folder import LAST_RUNS, Folder, batch_file, read_file, read_rows, write_record
from symexp.store.index import plan_files
from symexp.store.migrations import record_findings
from symexp.store.plays import hidden_plays, note_parents, orphans, unfinished_parents
from symexp.store.reader import Results
from symexp.store.schemas import EPISODE_PARTS
from symexp.store.spend import Spend, spend_by_episode
from symexp.store.writer import write_table

_COMPRESSION_LEVEL = 12


def write_pack(results: Results, target: Folder, *, with_calls: bool) -> None:
    """`results` are those of one whole folder. What only its journals tell, the spend, goes into `pack.json`."""
    (folder,) = results.folders
    for path, rows in _tables(folder, results, with_calls):
        write_table(target.path / path.parent.name / path.name, [rows], _COMPRESSION_LEVEL)
    for name in ("commands", "accepted", LAST_RUNS):
        if (folder.path / name).is_dir():
            shutil.copytree(folder.path / name, target.path / name)
    if unfinished := unfinished_parents(folder):
        note_parents(target, target, [], unfinished)
    record_findings(folder, target)
    spends = spend_by_episode(results).items()
    write_record(target.pack_record, spend={key: asdict(spend) for key, spend in spends if spend != Spend()})


def _tables(folder: Folder, results: Results, with_calls: bool) -> Iterator[tuple[Path, pa.Table]]:
    """Yields each file with the rows to publish. Nothing that was removed is among them."""
    hidden, worlds = hidden_plays(folder), set()
    for file in folder.files("episodes"):
        kept = ~among(hidden.get(file.name, ()))
        if not len(episodes := read_file(file).filter(kept)):
            continue
        worlds.update(episodes["world_id"].to_pylist())
        yield file, episodes
        for table in (table for table in EPISODE_PARTS if with_calls or table != "calls"):
            if (part := batch_file(file, table)).exists():
                yield part, read_file(part).filter(kept)
    for file in folder.files("worlds"):
        if len(rows := read_file(file).filter(pc.field("world_id").isin(pa.array(list(worlds), pa.string())))):
            yield file, rows
    is_orphan = among([episode_id for _, episode_id in orphans(folder)])
    for file in plan_files(folder):
        yield file, read_file(file).filter(~is_orphan)
    for file in folder.files("attempts"):  # a traceback names the author's files
        if len(rows := read_file(file).filter(among(results.missing["episode_id"].to_list()))):
            place = rows.schema.get_field_index("traceback")
            yield file, rows.set_column(place, "traceback", pa.nulls(len(rows), pa.string()))
    plays = set(results.episodes.select("episode_id", "seconds").rows())
    for file in folder.files("diagnoses"):
        is_current = [play in plays for play in read_rows(file, "episode_id", "episode_seconds")]
        if any(is_current):
            yield file, read_file(file).filter(is_current)
