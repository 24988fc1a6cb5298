"""The record of the commands that filled a results folder, and of the versions that they ran on."""

import json
import platform
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path

from symexp import __version__
from symexp.core.ids import digest
from symexp.io.append_log import AppendLog, Entry
from symexp.io.invocation import current_command
from symexp.store.folder import Folder

COMMAND_LOG_VERSION = 1
_PACKAGES = ("hydra-core", "litellm", "networkx", "numpy", "polars", "pyarrow", "torch", "transformers")


@dataclass(frozen=True)
class RecordedCommand:
    text: str
    time: str
    """Of its first run with these versions, in UTC."""
    versions: dict[str, str]
    plans: list[str]
    stored: int
    """The episodes that it stored without a plan."""


class CommandLog:
    """A command that is repeated on the same versions has one log. To write, hold the folder's lock on its tables."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._text = current_command()

    def note(self, **entry: object) -> None:
        if self._text is None:
            return
        name = digest(json.dumps([self._text, versions()]))
        log, entries = _open(self._folder.path / "commands" / f"{name}.jsonl")
        if log.header is None:
            log.begin(command=self._text, time=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}", versions=versions())
        if entry and not ("plan" in entry and entry in entries):
            log.append(entry)


def read_commands(folder: Folder) -> list[RecordedCommand]:
    """Returns the folder's commands, oldest first."""
    commands = []
    for file in (folder.path / "commands").glob("[!.]*.jsonl"):
        log, entries = _open(file)
        if header := log.header:
            plans = [entry["plan"] for entry in entries if "plan" in entry]
            stored = sum(entry.get("stored", 0) for entry in entries)
            commands.append(RecordedCommand(header["command"], header["time"], header["versions"], plans, stored))
    return sorted(commands, key=lambda command: command.time)


@cache
def versions() -> dict[str, str]:
    """Returns the versions of Python, symexp, its plug-ins, and the packages that can change a result."""
    found = {"symexp": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    plug_ins = (point.dist for point in metadata.entry_points(group="symexp.tasks"))
    return found | {package.name: package.version for package in plug_ins if package}


def _open(file: Path) -> tuple[AppendLog, list[Entry]]:
    entries: list[Entry] = []
    fix = "Restore it, or move it away: it is only a record of a command, and holds no result."
    return AppendLog(file, "symexp_command", COMMAND_LOG_VERSION, entries.append, durable=True, fix=fix), entries
