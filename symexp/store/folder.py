"""Where things are in a results folder, and checked reads of its files."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from symexp.core.errors import UsageError, open_files_advice
from symexp.io.output_files import write_files
from symexp.store.schemas import EPISODE_PARTS, FORMAT_VERSION, SCHEMAS, SIDE_TABLES, VERSION_KEY

DEFAULT_OUT = "multirun/default"
EXPORTS = "exports"
LAST_RUNS = "last-runs"
_RECORD_KEY, _RECORD_VERSION = "symexp_record", 1
_NAMES = {table: schema.names for table, schema in SCHEMAS.items()}


class DamagedFile(UsageError):
    """One file cannot be read. The rest of its folder may be sound."""


@dataclass(frozen=True)
class Folder:
    path: Path

    def files(self, table: str) -> list[Path]:
        # Copying from macOS leaves "._name" files, which are not tables.
        return sorted(file for file in (self.path / table).glob("*.parquet") if not file.name.startswith("."))

    def rows(self, table: str, *columns: str) -> Iterator[tuple[Any, ...]]:
        """Yields these columns of each row of a table, reading one file at a time."""
        for file in self.files(table):
            yield from read_rows(file, *columns)

    @property
    def set_aside(self) -> "Folder":
        """Holds the files of incomplete batches whose episodes were stored again."""
        return Folder(self.path / "set-aside")

    @property
    def of_diagnoses(self) -> "Folder":
        """Holds the journals of diagnoses, which are apart so that a diagnosis never touches the episodes' own."""
        return Folder(self.path / "diagnoses")

    @property
    def pack_record(self) -> Path:
        """The file by which `symexp pack` marks its folders."""
        return self.path / "pack.json"

    def records(self, kind: str) -> list[Path]:
        return sorted((self.path / kind).glob("[!.]*.json"))

    def journal(self, episode_id: str) -> Path:
        return self.path / "journal" / f"{episode_id}.jsonl"

    def journals(self) -> dict[str, Path]:
        """Returns the journals that exist, by their episode's id."""
        return {file.stem: file for file in (self.path / "journal").glob("[!.]*.jsonl")}

    def move_log(self, name: str) -> Path:
        return self.path / "moves" / f"{name}.jsonl"

    def lock(self, name: str) -> Path:
        return self.path / ".locks" / name


def next_command(out: str) -> str:
    return "Next: symexp analyze" + ("" if out == DEFAULT_OUT else f" {shlex.quote(out)}")


def is_left_out(file: Path) -> bool:
    """Whether a batch lacks this file by design: it has no such rows, or was published without its calls."""
    if file.exists():
        return False
    is_published = not file.parent.exists() or Folder(file.parent.parent).pack_record.exists()
    return file.parent.name in SIDE_TABLES or (file.parent.name == "calls" and is_published)


def batch_file(episodes_file: Path, table: str) -> Path:
    """The file of the same batch in another table."""
    folder = Folder(episodes_file.parent.parent)
    aside = folder.set_aside.path / table / episodes_file.name
    return aside if aside.exists() else folder.path / table / episodes_file.name


def read_file(file: Path, columns: Sequence[str] | None = None, coded: Sequence[str] = ()) -> pa.Table:
    """Read one file of the table that its folder is named after. `coded` columns hold each distinct text once."""
    table = file.parent.name
    try:
        # Reading ahead on threads is for remote files, and slows the thousands of small ones that a folder can hold.
        options = {"read_dictionary": coded or None, "page_checksum_verification": True, "pre_buffer": False}
        with pq.ParquetFile(file, **options) as parquet:
            schema = parquet.schema_arrow
            version = (schema.metadata or {}).get(VERSION_KEY, b"")
            if version.isdigit() and int(version) > FORMAT_VERSION:
                raise UsageError(
                    f"{file} has format {int(version)}, and this symexp reads up to {FORMAT_VERSION}. Upgrade symexp."
                )
            if not version.isdigit() or schema.names != _NAMES[table]:
                raise DamagedFile(f"{file} is not a symexp {table} table. Move it out of that folder.")
            return parquet.read(columns, use_threads=False)
    except (pa.ArrowException, OSError, KeyError) as error:
        if advice := open_files_advice(error):
            raise UsageError(f"{file} cannot be opened, since too many files are open. {advice}") from None
        companion = f" and episodes/{file.name}" if table in ("worlds", *EPISODE_PARTS) else ""
        raise DamagedFile(
            f"{file} cannot be read ({str(error).strip()}). Restore it, or move it{companion} away and run "
            "the sweep again: replies come back from the journal at no cost."
        ) from None


def read_rows(file: Path, *columns: str) -> Iterator[tuple[Any, ...]]:
    rows = read_file(file, columns)
    return zip(*(rows[name].to_pylist() for name in columns), strict=True)


def read_record(file: Path) -> dict[str, Any]:
    """Reads one of the small JSON files that a results folder keeps beside its tables."""
    try:
        record = dict(json.loads(file.read_bytes()))
        if record.pop(_RECORD_KEY) > _RECORD_VERSION:
            raise UsageError(f"{file} is from a newer symexp. Upgrade symexp to go on.")
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise UsageError(f"{file} cannot be read ({error}). If it is being copied, wait. If not, restore it.") from None
    return record


def write_record(file: Path, **fields: object) -> None:
    write_files({file: json.dumps({_RECORD_KEY: _RECORD_VERSION, **fields}).encode()}, durable=True)
