"""What produced each stored play, and which differences in that the user has accepted as none.

An episode's id covers its settings. A *play* is one playing of an episode, and its `made_by` covers the rest.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from symexp.core.ids import canonical, digest
from symexp.store.folder import DamagedFile, Folder, read_record, read_rows, write_record
from symexp.store.index import removed_plays

MadeBy = Mapping[str, Any]
"""The keys are in docs/tables.md. One that is lacking is not known, and counts as matching."""
Differences = dict[str, tuple[str, str]]
"""The stored value and today's, by key."""
AND = " + "
"""Joins the names of the models that answered within one episode."""
FORKS_SUFFIX = "-forks"


class Same:
    """Values that count as one, such as two hashes of an agent's code."""

    def __init__(self, folders: Sequence[Folder] = ()) -> None:
        self._instead: dict[str, str] = {}
        for file in (file for folder in folders for file in folder.records("accepted")):
            record = read_record(file)
            self.add(record["old"], record["new"])

    def add(self, old: str, new: str) -> None:
        if self.of(old) != self.of(new):
            self._instead[self.of(old)] = self.of(new)

    def of(self, value: str) -> str:
        """Returns the value that stands for all that are the same as this one."""
        while value in self._instead:
            value = self._instead[value]
        return value

    def differences(self, stored: MadeBy, now: MadeBy) -> Differences:
        both = ((key, stored[key], now[key]) for key in now if key in stored)
        return {key: (old, new) for key, old, new in both if self.of(old) != self.of(new)}


def accept(folder: Folder, differences: Iterable[Differences]) -> None:
    for key, old, new in {(key, *values) for one in differences for key, values in one.items()}:
        write_record(folder.path / "accepted" / f"{digest(canonical([old, new]))}.json", what=key, old=old, new=new)


def read_plays(folder: Folder) -> dict[tuple[str, str], MadeBy]:
    """Returns what made each play, by its batch's name and its episode's id."""
    plays: dict[tuple[str, str], MadeBy] = {}
    parsed = cache(json.loads)
    for file in folder.files("plays"):
        if (folder.path / "episodes" / file.name).exists():
            plays |= {(file.name, key): parsed(text) for key, text in read_rows(file, "episode_id", "made_by")}
    return plays


def note_parents(forks: Folder, parents: Folder, chosen_by: Sequence[str], unfinished: int) -> None:
    """Records where forks came from, and how many of the parents that `chosen_by` picks were not finished."""
    here, there = forks.path.resolve(), parents.path.resolve()
    # The usual place goes by name, so that it holds when both folders are renamed or copied.
    path = None if there == _usual_parents(here) else Path(os.path.relpath(there, here)).as_posix()
    file = forks.path / "parents" / f"{digest(canonical([path, sorted(chosen_by)]))}.json"
    write_record(file, folder=path, unfinished=unfinished)


def _usual_parents(forks: Path) -> Path:
    return forks.with_name(forks.name.removesuffix(FORKS_SUFFIX))


def unfinished_parents(forks: Folder) -> int:
    return max((read_record(file)["unfinished"] for file in forks.records("parents")), default=0)


def is_orphan(made_by: MadeBy, parent_id: str, removed: Mapping[str, set[str]]) -> bool:
    """Whether a fork's parent has been removed, or a later play of it, which was its replay from the journal."""
    return any(parent_id in ids for batch, ids in removed.items() if batch >= made_by.get("parent", ""))


def hidden_plays(folder: Folder) -> dict[str, set[str]]:
    """Returns, by batch, the episodes that count in no figure: removed ones, and forks of removed ones."""
    hidden = removed_plays(folder)
    for batch, episode_id in orphans(folder):
        hidden.setdefault(batch, set()).add(episode_id)
    return hidden


def orphans(folder: Folder) -> Iterator[tuple[str, str]]:
    """Yields the batch and the id of each fork whose parent has been removed."""
    if not (files := folder.files("forks")):
        return
    here = folder.path.resolve()
    paths = {read_record(file)["folder"] for file in folder.records("parents")} or {None}
    for parents in (here / path if path else _usual_parents(here) for path in paths):
        if removed := removed_plays(Folder(parents), as_parents=True):
            with suppress(DamagedFile):  # the analysis names it
                plays = read_plays(folder)
                for file in files:
                    for episode_id, parent_id in read_rows(file, "episode_id", "parent_id"):
                        if is_orphan(plays.get((file.name, episode_id), {}), parent_id, removed):
                            yield file.name, episode_id
