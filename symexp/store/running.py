"""The commands that are at work in a results folder, and the small files through which each talks to its workers.

Threads, processes and other machines all see that folder, so one mechanism serves all three.
"""

import os
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from symexp.core.errors import StorageError, UsageError
from symexp.io.append_log import Tail, append_lines
from symexp.io.invocation import current_command
from symexp.io.terminal import tell
from symexp.store.folder import Folder

STOP_ALL = "stop"
COMMAND = "command"
_ROOT = ".running"
_BEAT_SECONDS = 1.0
_BEATS_AWAITED = 5
_RECENT_SECONDS = 600  # allows for machines whose clocks differ
_KEPT_SECONDS = 86_400  # a job on another machine may only be suspended


class RunState:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._flags: dict[str, str] = {}
        self._tails: dict[Path, Tail] = {}
        self._heartbeat = path / "heartbeat"
        self._outbox = path / f"events-{socket.gethostname()}-{os.getpid()}"

    def post(self, kind: str, **fields: object) -> None:
        with suppress(OSError):  # progress is never worth an episode
            append_lines(self._outbox, [{"kind": kind, **fields}])

    def events(self) -> list[dict[str, Any]]:
        """Returns those posted since the last call. Any that cannot be read now come with a later call."""
        events = []
        with suppress(OSError):
            for file in self.path.glob("events-*"):
                events += self._tails.setdefault(file, Tail(file)).read()
        return events

    def raise_flag(self, name: str, reason: str = "") -> None:
        """The first reason given stands."""
        if self.flag(name) is None:
            self._flags[name] = reason
            with suppress(OSError), (self.path / name).open("x", encoding="utf-8") as file:
                file.write(reason)

    def flag(self, name: str) -> str | None:
        """The flag's reason, if it is up."""
        if name in self._flags:
            return self._flags[name]
        if not os.access(f"{self.path}/{name}", os.F_OK):  # asked before every call, so it must be cheap
            return None
        try:
            return (self.path / name).read_text(encoding="utf-8")
        except OSError:
            return None

    def note_progress(self, done: Sequence[str], failed: Sequence[str]) -> None:
        """Tells `symexp status` of these episodes, since the tables are written only now and then."""
        with suppress(OSError):
            append_lines(self.path / "progress", [{"done": done, "failed": failed}])

    def progress(self, kind: str) -> set[str]:
        """The episodes that are `done`, or that have `failed`."""
        try:
            return {episode_id for entry in Tail(self.path / "progress").read() for episode_id in entry[kind]}
        except OSError:
            return set()

    def abandoned(self) -> bool:
        """Whether its lock is free, as it is after kill -9. Where locks do not reach other machines, see `beats`."""
        if not self.path.is_dir():
            return True
        try:
            # One asks at a time, or the lock of another that is asking would pass for the sweep's.
            with FileLock(self.path / "asking"), FileLock(self.path / "alive", blocking=False):
                return True
        except Timeout:
            return False
        except FileNotFoundError:  # it has just ended, and removed its files
            return True

    def beats(self) -> bool:
        """Whether its command shows that it is alive without a lock. It may take some seconds to tell."""
        with suppress(OSError):
            first = self._heartbeat.read_bytes()
            if not self.may_have_beaten_within(_RECENT_SECONDS):
                return False
            for _ in range(_BEATS_AWAITED * 10):
                time.sleep(_BEAT_SECONDS / 10)
                if self._heartbeat.read_bytes() != first:
                    return True
        return False

    def may_have_beaten_within(self, seconds: float) -> bool:
        """Returns False for a process of this machine that is known to be gone."""
        try:
            host, pid, _ = self._heartbeat.read_text(encoding="utf-8").split("\n")
            is_gone = host == socket.gethostname() and not psutil.pid_exists(int(pid))
            return not is_gone and time.time() - self._heartbeat.stat().st_mtime < seconds
        except (OSError, ValueError):
            return False

    @contextmanager
    def beating(self) -> Iterator[None]:
        done, beats = threading.Event(), count()

        def beat() -> None:
            # Written over, and opened each time, so that another machine sees each beat and never an empty file.
            with suppress(OSError), self._heartbeat.open("r+b") as file:
                file.write(f"{socket.gethostname()}\n{os.getpid()}\n{next(beats)}".encode())

        def keep_beating() -> None:
            while not done.wait(_BEAT_SECONDS):
                beat()

        self._heartbeat.touch()
        beat()
        threading.Thread(target=keep_beating, name="heartbeat", daemon=True).start()
        try:
            yield
        finally:
            done.set()
            with suppress(OSError):
                self._heartbeat.unlink()


def running_in(folder: Folder) -> list[RunState]:
    states = []
    for state in map(RunState, (folder.path / _ROOT).glob("*")):
        with suppress(OSError):  # it has just ended, or the folder is a read-only copy
            if not state.abandoned() or state.beats():
                states.append(state)
    return states


@contextmanager
def open_state(folder: Folder) -> Iterator[RunState]:
    """Marks this command as running in the folder. It waits for a removal to end, and none can begin meanwhile."""
    state = RunState(folder.path / _ROOT / secrets.token_hex(6))
    alive = FileLock(state.path / "alive", thread_local=False)
    with StorageError.guard(folder.path), FileLock(folder.lock("boards")):
        _clear_ended(folder)
        state.path.mkdir(parents=True)
        alive.acquire()
        state.raise_flag(COMMAND, current_command() or "")
    try:
        with state.beating():
            yield state
    finally:
        state.raise_flag(STOP_ALL, "The sweep has ended.")
        alive.release()
        shutil.rmtree(state.path, ignore_errors=True)


@contextmanager
def alone_in(folder: Folder, own: RunState | None = None) -> Iterator[None]:
    """Refuses if any command but `own` is running in the folder, and keeps others from starting."""
    with StorageError.guard(folder.path), FileLock(folder.lock("boards")):
        if others := [state for state in running_in(folder) if own is None or state.path != own.path]:
            command = f" ({text})" if (text := others[0].flag(COMMAND)) else ""
            raise UsageError(
                f"A sweep is running in {folder.path}{command}, so nothing can be set aside. "
                "Stop it with Ctrl-C, or wait for it, and try again."
            )
        yield


@contextmanager
def one_at_a_time(folder: Folder, name: str, waiting: str) -> Iterator[None]:
    """Waits for any other command that holds this name, such as one that would spend under the same cap."""
    lock = FileLock(folder.lock(name))
    with ExitStack() as stack:
        with StorageError.guard(folder.path):
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                tell(waiting)
                stack.enter_context(lock)
        yield


def _clear_ended(folder: Folder) -> None:
    for old in map(RunState, (folder.path / _ROOT).glob("*")):
        if not old.abandoned():
            continue
        if old.beats():
            raise UsageError(
                f"Another job is running in {folder.path}, and its file locks do not reach this machine, so the two "
                "could pay twice and damage each other's files. Mount that file system with locking on (flock on "
                "Lustre), or give each job its own out= and pass all the folders to symexp analyze."
            )
        if not old.may_have_beaten_within(_KEPT_SECONDS):
            shutil.rmtree(old.path, ignore_errors=True)
