"""`symexp status`."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from symexp.io.terminal import counted, listed, printable, warn
from symexp.store.commands import RecordedCommand, read_commands
from symexp.store.folder import DEFAULT_OUT, DamagedFile, read_rows
from symexp.store.index import is_given_up, plan_files, plan_id_of, removals
from symexp.store.reader import Results, load_results
from symexp.store.running import COMMAND, running_in
from symexp.store.spend import Spend, spend_by_episode

_SHORT_ID = 8


def show_status(out: Path | None) -> int:
    results = load_results([out] if out else [])
    print(printable("\n".join(_Status(results, shlex.quote(str(out or DEFAULT_OUT))).lines())))
    for problem in dict.fromkeys(results.damage):
        warn(problem)
    return 1 if results.damage else 0


class _Status:
    def __init__(self, results: Results, out: str) -> None:
        self._results, self._out = results, out
        self._folder = folder = results.folders[0]
        running = running_in(folder)
        self._running = {state.flag(COMMAND) for state in running}
        self._done = set(results.episodes["episode_id"]).union(*(state.progress("done") for state in running))
        self._left = set(results.missing.filter(~pl.col("is_given_up"))["episode_id"]) - self._done
        self._failures = dict.fromkeys(set().union(*(state.progress("failed") for state in running)), "")
        columns = ("time", "episode_id", "status", "message")
        tries = sorted(row for file in folder.files("attempts") for row in _readable_rows(file, *columns))
        self._failures |= {episode_id: f"{status}: {message}" for _, episode_id, status, message in tries}
        journalled = {file.stem for file in (folder.path / "journal").glob("[!.]*.jsonl")}
        self._spends = spend_by_episode(results, journalled - set(results.episodes["episode_id"]))
        self._plans: dict[str, set[str]] = {}
        for file in (file for file in plan_files(folder) if not is_given_up(file)):
            self._plans.setdefault(plan_id_of(file), set()).update(row[0] for row in _readable_rows(file, "episode_id"))

    def lines(self) -> Iterator[str]:
        left = f", {len(self._left):,} to go" if self._left else ""
        whole = sum(self._spends.values(), Spend())
        yield f"{self._folder.path}: {counted(len(self._done), 'episode')} done{left}; cost {whole.amount()}."
        yield from filter(None, [whole.beyond_the_tables()])
        commands = read_commands(self._folder)
        for plan in sorted(self._plans.keys() - {plan for command in commands for plan in command.plans}):
            yield from ("", f"(command not recorded) {self._summary(self._plans[plan])}")
            yield from (f"  {line}" for line in self._progress([plan], is_running=False))
        for command in commands:
            yield from ("", command.text, *(f"  {line}" for line in self._about(command)))
        for removed in removals(self._folder):
            if not (removed.path / "episodes").is_dir() or (removed.plays and not any(removed.plays.values())):
                continue  # it was undone
            aside = load_results([removed.path])
            if count := aside.episodes.height:
                cost = sum(spend_by_episode(aside).values(), Spend()).amount()
                where = f"{counted(count, 'episode')} in {removed.path}"
                yield from ("", f"Set aside, and in none of the figures above: {where}; cost {cost}.")

    def _about(self, command: RecordedCommand) -> Iterator[str]:
        yield f"First run {command.time[:16].replace('T', ' ')} UTC, with symexp {command.versions['symexp']}."
        is_running = command.text in self._running
        if plans := [plan for plan in command.plans if plan in self._plans]:
            yield from self._progress(plans, is_running=is_running)
        elif command.plans:
            yield "Its plan has been set aside."
        elif command.stored:
            yield f"Stored {counted(command.stored, 'episode')}."
        elif is_running:
            yield "Running."

    def _progress(self, plans: Collection[str], *, is_running: bool) -> Iterator[str]:
        ids = set().union(*(self._plans[plan] for plan in plans))
        left = ids & self._left
        state = "Running" if is_running else "Unfinished" if left else "Finished"
        done = len(ids & self._done)
        yield f"{state}: {done:,} of {counted(done + len(left), 'episode')} done; {self._cost(ids)}."
        if failed := [reason for episode_id, reason in self._failures.items() if episode_id in left]:
            latest = next((reason for reason in reversed(failed) if reason), "")
            why = f" One of them: {latest.splitlines()[0][:200]}" if latest else ""
            yield f"{counted(len(failed), 'unfinished episode')} failed when last tried.{why}"
        if mended := len(ids & self._done & self._failures.keys()):
            yield f"{counted(mended, 'episode')} failed at first, and finished on a later try."
        if left and not is_running:
            flags = " ".join(f"--plan {plan[:_SHORT_ID]}" for plan in plans if self._plans[plan] & left)
            yield f"Run it again to go on, or give it up: symexp remove {self._out} {flags}"

    def _cost(self, ids: Collection[str]) -> str:
        spends = (replace(self._spends[episode_id], diagnoses=0) for episode_id in self._spends.keys() & ids)
        return f"cost {sum(spends, Spend()).amount()}"

    def _summary(self, ids: Collection[str]) -> str:
        rows = self._results.filter(pl.col("episode_id").is_in(list(ids))).planned("agent", "model", "env")
        names = {column.name: column.drop_nulls().unique().sort().to_list() for column in rows}
        return "; ".join(f"{part} {listed(values, 3)}" for part, values in names.items() if values)


def _readable_rows(file: Path, *columns: str) -> Iterator[tuple[str, ...]]:
    try:
        return read_rows(file, *columns)
    except DamagedFile:  # `results.damage` names it
        return iter(())
