"""Sets plays and plans aside in `removed/TIME/`, and brings them back. Call these within `running.alone_in`."""

import json
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from symexp.core.errors import UsageError
from symexp.io.output_files import TRAINING_FORMATS, move, sync
from symexp.store.batch import among
from symexp.store.folder import EXPORTS, Folder, batch_file, read_file, write_record
from symexp.store.index import (
    FILES,
    GIVEN_UP,
    RECORD,
    UNDONE,
    Index,
    Removal,
    is_given_up,
    plan_files,
    plan_id_of,
    removals,
    stamp,
)
from symexp.store.schemas import EPISODE_PARTS, SCHEMAS
from symexp.store.writer import Writer, strip, write_table

Plays = Mapping[str, Collection[str]]
"""Ids of episodes, by the name of the batch that holds them."""
_EPISODE_ID = re.compile(rb'"episode_id": "(\w+)"')


@dataclass(frozen=True)
class Restored:
    episodes: int
    plans: int
    kept_in: Path | None
    """Where the rest lies, if newer results have taken the place of some."""


def set_aside(
    folder: Folder,
    plays: Plays,
    *,
    journals: Collection[str] = (),
    from_journal: Collection[str] = (),
    unplanned: Collection[str] = (),
    given_up: Collection[Path] = (),
) -> Path:
    """Removes these plays with their diagnoses and exports, and returns where they now are.

    The episodes in `journals` lose their journals and move logs, so that they are played afresh, and those in
    `from_journal` keep their forks. The `unplanned` ones leave every plan, and `given_up` plans are marked so.
    """
    writer = Writer(folder, Index(folder))
    place = folder.path / "removed" / f"{datetime.now(UTC):%Y%m%dT%H%M%S-%f}"
    staging = Folder(place.with_name(".partial"))
    shutil.rmtree(staging.path, ignore_errors=True)
    (staging.path / "episodes").mkdir(parents=True)
    for batch, ids in plays.items():
        _copy_rows(folder, staging, batch, ids)
    owners: dict[Path, str | None] = {
        **dict(_made_from(folder, {episode_id for ids in plays.values() for episode_id in ids})),
        **dict(_logs_of(folder, set(journals))),
        **dict.fromkeys(_replace_plans(folder, place.name, unplanned, given_up)),
    }
    files = {file.relative_to(folder.path).as_posix(): [owner, *stamp(file)] for file, owner in owners.items()}
    listed = {batch: sorted(ids) for batch, ids in plays.items()}
    write_record(staging.path / RECORD, plays=listed, files=files, from_journal=sorted(from_journal))
    staging.path.rename(place)
    sync(place.parent)
    writer.finish_removals()
    return place


def undo(folder: Folder) -> Restored:
    """Brings back the latest removal. An episode that has been played again since keeps its newer result."""
    removal = next((one for one in reversed(removals(folder)) if not one.is_undone), None)
    if removal is None:
        raise UsageError(f"Nothing has been removed from {folder.path}, so there is nothing to undo.")
    stored, removed = Index(folder), Folder(removal.path)
    Writer(folder, stored)  # which finishes a removal that was killed
    plays = {file.name: read_file(file, ["episode_id"])["episode_id"].to_pylist() for file in removed.files("episodes")}
    newer = {key for ids in plays.values() for key in ids if key in stored}
    coming = {batch: set(ids) - newer for batch, ids in plays.items()}
    for batch, ids in coming.items():
        _copy_rows(removed, folder, batch, ids)
    plans = _move_files_back(folder, removal, set().union(*coming.values()), stored)
    staying = {batch: sorted(newer.intersection(ids)) for batch, ids in plays.items()}
    write_record(removal.path / UNDONE, plays=staying, from_journal=removal.from_journal)

    Writer(folder, stored)  # which clears away the plans that stood in for those that are back
    for batch, ids in coming.items():
        strip(removed, batch, ids)
    is_whole = not newer and not any(path.is_file() for path in removal.path.glob(f"{FILES}*/**/*"))
    if is_whole:  # the records stay, since a copy of the folder must learn of the undoing
        for path in filter(Path.is_dir, list(removal.path.iterdir())):
            shutil.rmtree(path)
    return Restored(sum(map(len, coming.values())), plans, None if is_whole else removal.path)


def _copy_rows(source: Folder, target: Folder, batch: str, ids: Collection[str]) -> None:
    """Adds these episodes' rows to the target's batch of the same name. That name tells one play from another."""
    if not ids:
        return
    episodes = source.path / "episodes" / batch
    if not (worlds := target.path / "worlds" / batch).exists():
        is_needed = pc.field("world_id").isin(read_file(episodes).filter(among(ids))["world_id"].unique())
        parts = [read_file(file).filter(is_needed) for file in source.files("worlds")]
        write_table(worlds, [pa.concat_tables([SCHEMAS["worlds"].empty_table(), *parts])])
    for table in (*EPISODE_PARTS, "episodes"):
        if (file := batch_file(episodes, table)).exists():
            place = target.path / table / batch
            others = [read_file(place).filter(~among(ids))] if place.exists() else []
            write_table(place, [pa.concat_tables([*others, read_file(file).filter(among(ids))])])


def _made_from(folder: Folder, ids: set[str]) -> Iterator[tuple[Path, str]]:
    """Yields the exports and the diagnoses' journals that rest on these episodes, each with one of them."""
    if not ids:
        return
    yield from _journals_of(folder.of_diagnoses, ids)
    by_start = {episode_id[:10]: episode_id for episode_id in ids}
    for file in (folder.path / EXPORTS).glob("[!.]*"):
        named = [by_start[part] for part in re.split(r"[-.]", file.name) if part in by_start]
        if not named and file.name.partition(".")[0] in TRAINING_FORMATS:
            with file.open("rb") as examples:
                found = (match.decode() for line in examples for match in _EPISODE_ID.findall(line))
                named = list(islice(filter(ids.__contains__, found), 1))
        if named and file.is_file():
            yield file, named[0]


def _logs_of(folder: Folder, ids: set[str]) -> Iterator[tuple[Path, str]]:
    yield from _journals_of(folder, ids)
    for file in (folder.path / "moves").glob("[!.]*.jsonl") if ids else ():
        with file.open("rb") as log, suppress(ValueError):
            if (episode_id := json.loads(log.readline()).get("episode_id")) in ids:
                yield file, episode_id


def _journals_of(folder: Folder, ids: set[str]) -> Iterator[tuple[Path, str]]:
    return ((file, episode_id) for episode_id, file in folder.journals().items() if episode_id in ids)


def _replace_plans(folder: Folder, name: str, unplanned: Collection[str], given_up: Collection[Path]) -> Iterator[Path]:
    """Yields each plan that changes, having written what is left of it.

    That gets another name, so that its command saves the whole plan if it is run again.
    """
    for file in plan_files(folder) if unplanned else given_up:
        rows = read_file(file)
        left = rows.filter(~among(unplanned))
        if len(left) < len(rows) or file in given_up:
            mark = GIVEN_UP if file in given_up or is_given_up(file) else ""
            if len(left):
                write_table(file.with_name(f"plan-{plan_id_of(file)}.{name}{mark}.parquet"), [left])
            yield file


def _move_files_back(folder: Folder, removal: Removal, coming: Collection[str], stored: Index) -> int:
    """Returns the number of plans among them. A finished play takes the place of one that has only been begun."""
    plans = 0
    for file in sorted(path for path in (removal.path / FILES).rglob("*") if path.is_file()):
        name = file.relative_to(removal.path / FILES).as_posix()
        owner = str(removal.files[name][0]) if name in removal.files else file.stem
        place = folder.path / name
        if owner in coming and place.exists():
            move(place, removal.path / f"{FILES}-begun-since" / name)
        is_plan = name.startswith("plans/")
        if is_plan or owner in coming or not (owner in stored or place.exists()):
            move(file, place)
            plans += is_plan
    return plans
