"""Which episodes and plans a folder holds: those in its tables, less those that the record of a removal names.

A removal holds from the moment that its record exists. So it does not matter if the command was killed before it had
moved everything, or if a copy of the folder still has the old files: readers leave them out, and writers move them.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from symexp.store.folder import LAST_RUNS, DamagedFile, Folder, read_file, read_record
from symexp.store.migrations import was_undone_by_renaming
from symexp.store.schemas import SCHEMAS

RECORD = "removal.json"
UNDONE = "undone.json"
FILES = "files"
"""Holds the files that were moved whole, under the paths that they had."""
GIVEN_UP = ".given-up"


@dataclass(frozen=True)
class Removal:
    """One folder in `removed/`, which is a results folder itself."""

    path: Path
    plays: Mapping[str, Sequence[str]]
    """By the name of their batch, the episodes that are removed."""
    files: Mapping[str, Sequence[object]]
    """By path, the episode that each file belongs to, and its `stamp`."""
    from_journal: Sequence[str]
    """Those that a run removed only to play them again on the same replies. Their forks still stand."""
    is_undone: bool

    @classmethod
    def at(cls, path: Path) -> "Removal":
        is_undone = (path / UNDONE).exists()
        file = path / (UNDONE if is_undone else RECORD)
        record = read_record(file) if file.exists() else {}
        plays, files, from_journal = record.get("plays", {}), record.get("files", {}), record.get("from_journal", ())
        return cls(path, plays, files, from_journal, is_undone or was_undone_by_renaming(path))

    def leftovers(self, within: str = "") -> Iterator[Path]:
        """Yields the files that it should have taken from the folder, and that are still or again there."""
        folder = self.path.parent.parent
        if self.is_undone:
            yield from (folder / "plans").glob(f"plan-*.{self.path.name}.*")
        for name, (_, *its_stamp) in self.files.items():
            if not name.startswith(within) or ".." in Path(name).parts or Path(name).is_absolute():
                continue
            with suppress(OSError):
                if stamp(folder / name) == its_stamp:
                    yield folder / name


def stamp(file: Path) -> list[int]:
    """Returns what tells a file from a later one of the same name, and is kept by `rsync -a` and `cp -a`."""
    about = file.stat()
    return [about.st_size, about.st_mtime_ns]


def removals(folder: Folder) -> list[Removal]:
    """Returns them oldest first."""
    return [Removal.at(path) for path in sorted((folder.path / "removed").glob("[!.]*")) if path.is_dir()]


def removal_records(folder: Folder) -> list[Path]:
    return sorted((folder.path / "removed").glob("[!.]*/*.json"))


def removed_plays(folder: Folder, *, as_parents: bool = False) -> dict[str, set[str]]:
    """Returns, by the name of their batch, the episodes that do not count, or else those whose forks do not."""
    plays: dict[str, set[str]] = {}
    for removal in removals(folder):
        for batch, ids in removal.plays.items():
            plays.setdefault(batch, set()).update(set(ids).difference(removal.from_journal if as_parents else ()))
    return plays


def plan_files(folder: Folder) -> list[Path]:
    """Returns those that count, the given-up ones included."""
    leftovers = {file for removal in removals(folder) for file in removal.leftovers("plans/")}
    return [file for file in folder.files("plans") if file not in leftovers]


def plan_id_of(file: Path) -> str:
    return file.name.removeprefix("plan-").partition(".")[0]


def last_run(plan_file: Path) -> str:
    """Returns when its command was last run, as a name that sorts among those of batches."""
    record = plan_file.parents[1] / LAST_RUNS / f"{plan_id_of(plan_file)}.json"
    return str(read_record(record)["at"]) if record.exists() else ""


def is_given_up(plan_file: Path) -> bool:
    return plan_file.stem.endswith(GIVEN_UP)


class Index:
    """The ids that a table holds, kept up to date while other commands write to it."""

    def __init__(self, folder: Folder, table: str = "episodes") -> None:
        self._folder = folder
        self._table = table
        self._read: set[Path] = set()
        self._batches: dict[str, tuple[str, ...]] = {}
        self._records: list[Path] = []
        self._removed: dict[str, set[str]] = {}
        self.refresh()

    def __contains__(self, key: str) -> bool:
        return key in self._batches

    def batches_of(self, key: str) -> tuple[str, ...]:
        """Returns the names of the files that hold it. There are several only where folders were merged."""
        return self._batches.get(key, ())

    def refresh(self) -> None:
        if (records := removal_records(self._folder)) != self._records:  # only a removal or its undoing changes a file
            self._records, self._removed = records, removed_plays(self._folder)
            self._read, self._batches = set(), {}
        column = SCHEMAS[self._table].names[0]
        for file in self._folder.files(self._table):
            if file in self._read:
                continue
            try:
                keys = set(read_file(file, [column])[column].to_pylist()) - self._removed.get(file.name, set())
            except DamagedFile:
                if (self._folder.path / "episodes" / file.name).exists():  # else it may still be arriving
                    raise
                continue
            again = {key: (*self._batches[key], file.name) for key in self._batches.keys() & keys}
            self._batches |= dict.fromkeys(keys, (file.name,)) | again
            self._read.add(file)
