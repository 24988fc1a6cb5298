"""`symexp import`: finds walks and Inspect logs in files and folders, scores them, and stores them as episodes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from symexp.core.errors import UsageError
from symexp.core.ids import canonical, digest
from symexp.core.protocols import Player, Scored, StoredWorld
from symexp.io.input_files import Place, json_records, read_text
from symexp.io.terminal import counted, listed, tell, warn
from symexp.store.batch import BatchBuilder
from symexp.store.folder import Folder, next_command
from symexp.store.index import Index
from symexp.store.reader import load_results
from symexp.store.writer import Writer
from symexp.sweep.spec import shared_columns
from symexp.tasks.walks import balrog
from symexp.tasks.walks.records import NAMELESS, ScoredWalk, WalkRecord
from symexp.tasks.walks.task import WalksTask

_BATCH_STEPS = 200_000
_MOST_NAMED = 20
_TRY = ("system_id", "cell", "map_id", "seed", "repeat")
_SUFFIXES = (".jsonl", ".jsonl.gz", ".csv", ".csv.gz", ".eval")


class _Skipped:
    """What could not be read."""

    def __init__(self) -> None:
        self.faults: list[str] = []
        self.other_tasks: Counter[str] = Counter()

    def lines(self) -> Iterator[str]:
        if self.other_tasks:
            runs, tasks = counted(self.other_tasks.total(), "run"), listed(sorted(self.other_tasks))
            yield f"Skipped {runs} of {tasks}, since of BALROG's tasks only {listed(balrog.GAMES)} can be read."
        yield from (f"Skipped {fault}" for fault in self.faults[:_MOST_NAMED])
        if len(self.faults) > _MOST_NAMED:
            yield f"Skipped {len(self.faults) - _MOST_NAMED:,} more."


class _GoalCheck:
    """Notices walks that seem to end at their goal, under another name than `goal` gives it.

    That is no proof, since a player may stop after any task. A task after which some walk went on is not suspected.
    """

    def __init__(self) -> None:
        self._endings: list[tuple[Place, str, str]] = []
        self._went_on: set[tuple[str, str | None]] = set()

    def add(self, record: WalkRecord, place: Place) -> None:
        if record.goal is None or not record.steps:
            return
        *earlier, last = [step.done for step in record.steps]
        self._went_on.update((record.goal, task) for task in earlier)
        may_have_won = len(record.steps) < record.budget if record.success is None else record.success
        if may_have_won and last and record.goal not in (*earlier, last):
            self._endings.append((place, record.goal, last))

    def lines(self) -> Iterator[str]:
        if endings := [(place, goal, last) for place, goal, last in self._endings if (goal, last) not in self._went_on]:
            place, goal, last = endings[0]
            yield (
                f"The goal of {counted(len(endings), 'walk')} may be misnamed. At {place}, the walk ends as {last!r} "
                f"is done, and its goal {goal!r} never is. Unless success is given, it counts as unsolved. If the two "
                "are one task, name them alike and import into a new folder."
            )


def import_walks(paths: Sequence[Path], out: Path) -> int:
    """Runs the command. Its exit code is 1 if a file or a walk was broken, and the others are stored all the same."""
    skipped, goals = _Skipped(), _GoalCheck()
    seen, results = set[str](), BatchBuilder()
    files, folder = _files(paths), Folder(out.absolute())
    stored, writer, added, again = Index(folder), None, 0, 0
    tries = set(load_results([out]).episodes.select(_TRY).rows()) if folder.files("episodes") else set()
    for columns, world, env in _episodes(files, skipped, goals):
        if columns["episode_id"] not in stored and columns["episode_id"] not in seen:
            added, writer = added + 1, writer or Writer(folder, stored)
            again += tuple(columns[key] for key in _TRY) in tries
            results.add_episode(columns, world, env)
            if len(results.rows["steps"]) >= _BATCH_STEPS:
                writer.commit(results.batch())
                results = BatchBuilder()
        seen.add(columns["episode_id"])
    if not seen:
        raise UsageError(" ".join(["Nothing could be read.", *skipped.lines()]))
    if writer:
        writer.commit(results.batch())
    for line in (*skipped.lines(), *goals.lines()):
        warn(line)
    if again:
        warn(
            f"{out} already had other episodes of the same system, world and repeat as {again:,} of these, and "
            "both now count. If these are corrections, import them into a new folder."
        )
    before = f"; {len(seen) - added:,} were there already" if added < len(seen) else ""
    tell(f"Stored {counted(added, 'episode')} in {out}{before}.")
    tell(next_command(str(out)))
    return 1 if skipped.faults else 0


def _files(paths: Sequence[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in map(Path.expanduser, paths):
        if not path.exists():
            raise UsageError(f"{path} does not exist. Check the path.")
        inside = (file for file in sorted(path.rglob("[!.]*")) if file.name.lower().endswith(_SUFFIXES))
        own = list(inside) if path.is_dir() else [path]
        if not own:
            raise UsageError(
                f"{path} holds no walks (.jsonl), BALROG runs (.csv) or Inspect logs (.eval). Name any other."
            )
        found |= {file.resolve(): file for file in own}
    return list(found.values())


def _episodes(
    files: Sequence[Path], skipped: _Skipped, goals: _GoalCheck
) -> Iterator[tuple[dict[str, Any], StoredWorld, Scored]]:
    for file in (file for file in files if file.suffix == ".eval"):
        from symexp.integrations.inspect_episode import read_samples

        try:
            for columns, episode in read_samples(file, skipped.faults.append):
                yield columns, episode.rollout.world, episode.rollout.env
        except UsageError as error:
            skipped.faults.append(str(error))
    times = Counter[str]()
    for scored, place in _walks([file for file in files if file.suffix != ".eval"], skipped):
        goals.add(scored.record, place)
        columns = _columns(scored.record, place.path.name)
        # All that is known of a walk is in its id. Two that are the same in every field are two runs.
        content = digest(canonical([columns, scored.record.model_dump()]))
        yield {**columns, "episode_id": digest(f"{content}/{times[content]}"), "status": scored.status}, scored, scored
        times[content] += 1


def _walks(files: Sequence[Path], skipped: _Skipped) -> Iterator[tuple[ScoredWalk, Place]]:
    """Yields each walk that can be read."""
    for file in files:
        if task := balrog.other_task(file):
            skipped.other_tasks[task] += 1
            continue
        try:
            is_run = ".csv" in file.name.lower()
            records = [(Place(file), balrog.read_run(file))] if is_run else _records(file, skipped)
        except UsageError as error:
            skipped.faults.append(str(error))
            continue
        for place, values in records:
            try:
                yield ScoredWalk.of(WalkRecord.read(values, place), place), place
            except UsageError as error:
                skipped.faults.append(str(error))


def _records(file: Path, skipped: _Skipped) -> list[tuple[Place, dict[str, Any]]]:
    """If some lines are whole objects, a broken one costs only itself."""
    text = read_text(file)
    try:
        return list(json_records(text, file))
    except UsageError:
        records, faults = list[tuple[Place, dict[str, Any]]](), []
        for number, line in enumerate(text.split("\n"), 1):
            if not line.strip():
                continue
            place = Place(file).at(f"line {number}")
            try:
                records += [(place, values) for _, values in json_records(line, file) if "steps" in values]
            except UsageError:
                faults.append(str(place.error("it is no whole JSON object. Put each walk on one line.")))
        if not records:
            raise
    skipped.faults += faults
    return records


def _columns(record: WalkRecord, file_name: str) -> dict[str, Any]:
    """Returns the columns of the episodes table that say who played, and in which condition."""
    usual_name = re.sub(r"(\.(jsonl?|csv))?(\.gz)?$", "", file_name, flags=re.IGNORECASE)
    agent = record.agent or ("llm" if record.model else usual_name)
    system: dict[str, object] = {"agent": {**record.settings, "name": agent, "class": Player.RECORDED}}
    system |= {part: {"name": name} for part, name in (("model", record.model), ("prompt", record.prompt)) if name}
    task, name = WalksTask.name, record.condition
    condition: Any = SimpleNamespace(
        task=task, env=name, label=name, identity={"task": task, "name": name}, map_id=record.world or NAMELESS
    )
    names = {"agent": agent, "model": record.model, "prompt": record.prompt}
    return {**shared_columns(condition, system), **names, "seed": 0, "repeat": record.repeat}
