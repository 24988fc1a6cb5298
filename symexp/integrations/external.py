"""Hosts episodes for an MCP client or a person: which worlds it gets, its move log, and storing each episode."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from symexp.core.chat import Dialogue
from symexp.core.errors import StorageError
from symexp.core.ids import digest
from symexp.core.prompts import Prompt
from symexp.core.protocols import EnvConfig, Player, Status
from symexp.core.rollout import TextRollout
from symexp.core.several_moves import several_moves
from symexp.core.task import BaseTask, prompt_for_tools
from symexp.io.append_log import AppendLog, Entry
from symexp.io.output_files import sync
from symexp.store.batch import Batch, BatchBuilder
from symexp.store.folder import Folder
from symexp.store.index import Index
from symexp.store.plays import MadeBy
from symexp.store.running import open_state
from symexp.store.writer import Writer
from symexp.sweep.plan import plan_tables
from symexp.sweep.spec import episode_id_of, made_by_task, shared_columns
from symexp.tasks.registry import get_task, read_prompt

MOVE_LOG_VERSION = 1


@dataclass(frozen=True)
class ExternalPlayer:
    kind: Player
    name: str
    model: str | None
    prompt: Mapping[str, Any]
    """The `prompt` settings."""
    moves_per_reply: int = 1


@dataclass(frozen=True)
class Assignment:
    condition: EnvConfig
    seed: int
    prompt: Prompt
    columns: Mapping[str, Any]
    log_path: Path
    """Named after the player and the world, so it also marks the world as met under any other budget or seed."""
    moves_per_reply: int = 1

    @property
    def episode_id(self) -> str:
        return str(self.columns["episode_id"])

    @property
    def task(self) -> BaseTask:
        return get_task(self.condition.task)

    def dialogue(self) -> Dialogue[Any, Any]:
        if self.moves_per_reply > 1:
            return several_moves(self.task, self.prompt, None, self.moves_per_reply)
        return self.condition.dialogue(self.prompt, None)

    @cached_property
    def graph(self) -> str | None:
        graph = self.task.graph_of(self.condition.world(self.seed))
        return graph and f"{self.task.name}/{graph}"

    def __str__(self) -> str:
        return f"{self.condition.map_id or self.condition.label}, seed {self.seed}"


def assign(
    player: ExternalPlayer, conditions: Sequence[EnvConfig], seeds: Sequence[int], folder: Folder
) -> tuple[list[Assignment], list[Assignment]]:
    """The episodes to offer, world by world, and those that would be a second try."""
    systems = [(condition, *_system(player, condition)) for condition in conditions]
    owners: dict[Path, str] = {}
    offered: dict[str, Assignment] = {}
    second_tries: dict[str, Assignment] = {}
    for seed in seeds:
        for condition, prompt, shared in systems:
            episode_id = episode_id_of(digest(shared["config"]), seed, 0)
            path = folder.move_log(digest(f"{shared['system_id']}/{condition.secret_id(seed)}"))
            if path not in owners:
                owners[path] = MoveLog(path).episode_id or episode_id
            columns = {**shared, "episode_id": episode_id, "seed": seed, "repeat": 0}
            group = offered if owners[path] == episode_id else second_tries
            group[episode_id] = Assignment(condition, seed, prompt, columns, path, player.moves_per_reply)
    return list(offered.values()), list(second_tries.values())


def _system(player: ExternalPlayer, condition: EnvConfig) -> tuple[Prompt, dict[str, Any]]:
    task, written = get_task(condition.task), read_prompt(player.prompt, condition.task)
    prompt = prompt_for_tools(task, written)
    several = {"moves_per_reply": player.moves_per_reply} if player.moves_per_reply > 1 else {}
    system: dict[str, object] = {"agent": {"name": player.name, "class": player.kind, **several}}
    names = {"agent": player.name, "model": player.model}
    if player.model:
        system["model"] = {"name": player.model}
    if player.kind is Player.MCP_CLIENT:
        # Stored ids hold the rules as they are written, and not as they are reworded for tools.
        system["prompt"] = {"name": prompt.name, "rules": written.rules, "strategy": prompt.strategy}
        system["protocol"] = {"dialogue": task.version}
        names["prompt"] = prompt.name
    return prompt, {**shared_columns(condition, system), **names}


class MoveLog:
    def __init__(self, path: Path) -> None:
        self.entries: list[Entry] = []
        self._log = AppendLog(path, "symexp_moves", MOVE_LOG_VERSION, self._take, durable=True)

    @property
    def episode_id(self) -> str | None:
        return None if self._log.header is None else str(self._log.header.get("episode_id"))

    def begin(self, episode_id: str) -> None:
        self._log.begin(episode_id=episode_id)
        sync(self._log.path.parent)

    def append(self, entry: Entry) -> None:
        self._log.append(entry)

    def _take(self, entry: Entry) -> None:
        if not (entry["seconds"] >= 0 and ("answer" in entry or entry["gave_up"])):
            raise ValueError(entry)
        self.entries.append(entry)


class ActiveEpisode:
    """An episode that this process holds. It is where its log leaves it."""

    def __init__(self, assignment: Assignment, log: MoveLog, made_by: MadeBy) -> None:
        self.assignment, self._made_by = assignment, made_by
        self.rollout = TextRollout(assignment.condition.world(assignment.seed), assignment.dialogue())
        self._log = log
        for entry in log.entries:
            self._play(entry)
        self._answered_at = time.monotonic()

    def record(self, **what: object) -> None:
        entry = {**what, "seconds": round(time.monotonic() - self._answered_at, 3)}
        self._log.append(entry)
        self._play(entry)
        self._answered_at = time.monotonic()

    def batch(self) -> Batch:
        results = BatchBuilder()
        outcome = {
            "status": self.rollout.status,
            "seconds": sum(float(entry["seconds"]) for entry in self._log.entries),
        }
        results.add_episode({**self.assignment.columns, **outcome}, self.rollout.world, self.rollout.env)
        results.add_play(self.assignment.episode_id, {**made_by_task(self.assignment.task), **self._made_by})
        return results.batch()

    def _play(self, entry: dict[str, Any]) -> None:
        if self.rollout.status is None and "answer" in entry:
            self.rollout.answer(entry["answer"])
        else:
            self.rollout.end(Status.ABANDONED)


class Session:
    """One conversation, or one sitting of a person. Several may share a folder, and each then holds another episode.

    Without `repeat_graphs`, it is shown each task graph once, since a player would remember where things were.
    """

    def __init__(self, assignments: Sequence[Assignment], folder: Folder, *, repeat_graphs: bool = False) -> None:
        self.assignments = assignments
        self.active: ActiveEpisode | None = None
        self._folder = folder
        self._repeat_graphs = repeat_graphs
        self._met: set[str] = set()
        self._stored = Index(folder)
        self._writer = Writer(folder, self._stored)
        self._held = ExitStack()
        """While an episode is open: its lock, and the mark that keeps `symexp remove` away from its log."""
        self._is_planned = False

    @property
    def left(self) -> int:
        return len(self._unfinished())

    @property
    def has_more(self) -> bool:
        """Whether any episode is left whose graph this session has not met."""
        return not all(map(self._has_met, self._unfinished()))

    def begin(self) -> ActiveEpisode | None:
        """Returns the episode that is open, else one that was started earlier, else a new one."""
        self._store_if_over()
        self._stored.refresh()
        waiting = [] if self.active else self._unfinished()
        for assignment in sorted(waiting, key=lambda assignment: not assignment.log_path.exists()):
            # Storing one refreshes the index.
            if self.active is None and assignment.episode_id not in self._stored and not self._has_met(assignment):
                self.active = self._claim(assignment)
                self._store_if_over()  # it ended just before a crash
        if self.active and not self._repeat_graphs and (graph := self.active.assignment.graph):
            self._met.add(graph)
        return self.active

    def answer(self, answer: object) -> None:
        self._record(answer=answer)

    def give_up(self) -> None:
        self._record(gave_up=True)

    def _record(self, **what: object) -> None:
        assert self.active is not None
        if not self._is_planned:  # not sooner, or a mere look would leave the folder with an unfinished sweep
            plan_id = digest(repr(sorted(assignment.episode_id for assignment in self.assignments)))
            self._writer.save_plan(plan_id, plan_tables(assignment.columns for assignment in self.assignments))
            self._is_planned = True
        if self.active.rollout.status is None:
            self.active.record(**what)
        self._store_if_over()

    def _unfinished(self) -> list[Assignment]:
        return [assignment for assignment in self.assignments if assignment.episode_id not in self._stored]

    def _has_met(self, assignment: Assignment) -> bool:
        return bool(self._met) and assignment.graph in self._met

    def _claim(self, assignment: Assignment) -> ActiveEpisode | None:
        lock = FileLock(self._folder.lock(assignment.log_path.stem), thread_local=False)
        with ExitStack() as held:
            with StorageError.guard(assignment.log_path):
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    return None
            held.enter_context(open_state(self._folder))
            log = MoveLog(assignment.log_path)
            if log.episode_id is None:
                log.begin(assignment.episode_id)
            if log.episode_id != assignment.episode_id:  # another command has shown this world in the meantime
                self.assignments = [other for other in self.assignments if other is not assignment]
                return None
            settings = {"agent.repeat_graphs": True} if self._repeat_graphs else {}
            active = ActiveEpisode(assignment, log, {"settings": settings})
            self._held, self._is_planned = held.pop_all(), False  # a removal may have struck the plan since the last
            return active

    def _store_if_over(self) -> None:
        if self.active is not None and self.active.rollout.status is not None:
            self._writer.commit(self.active.batch())
            self._held.close()
            self.active = None
