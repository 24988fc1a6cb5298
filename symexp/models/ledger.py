"""Shares out `max_cost` among the episodes of a run, over all its processes."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from symexp.core.errors import StorageError
from symexp.io.append_log import Tail, append_lines
from symexp.models.failures import Stopped

_SHARE_IN_FLIGHT = 0.2  # of the money left; a crash forfeits what is reserved, so calls get more only if they need it
_OUTLOOK_DRIFT = 0.1  # a waiting episode writes its outlook again when that has changed by this share
_SAFETY_FACTOR = 3  # one episode can cost several times its outlook, which is a mean
_ROLL_CALL_SECONDS = 2
_GATHERING_SECONDS = 0.3


class Need(NamedTuple):
    """The dollars that an episode asks for, to cover its next call in full."""

    least: float
    """Enough for a short reply. It is accepted only for the cap's last calls."""
    usual: float
    """Enough that the reply is very unlikely to be cut off."""
    most: float
    """Enough for the longest reply that the model may give."""
    outlook: float
    """What the rest of the episode is likely to cost."""
    is_first_call: bool = False
    """Nothing is known of this model's costs yet, so `outlook` is the worst case. One call will tell more."""


class _Account(NamedTuple):
    spent: float
    reserved: float = 0
    outlook: float | None = None
    """None unless the episode is under way."""


class _Place(NamedTuple):
    """Episodes stand in the order in which they began, and those yet to begin behind them."""

    is_yet_to_begin: bool
    line_number: int


class Ledger:
    """Two rules. Spend and reservations together never pass the cap. And episodes stand in line: one may call only if
    the money left is likely to finish it and all those ahead of it, so that a small cap buys finished episodes.

    The file is a shared log. Each line replaces one episode's account, so an episode that is played again after its
    worker died is never counted twice. `is_playing` tells whether some live process still holds an episode.
    """

    def __init__(self, path: Path, cap: float, is_playing: Callable[[str], bool]) -> None:
        self.cap = cap
        self._path, self._closed = path, path.with_suffix(".closed")
        self._is_playing = is_playing
        self._tail = Tail(path)
        self._threads = threading.Lock()
        self._processes = FileLock(path.with_suffix(".lock"), thread_local=False)
        self._places: dict[str, _Place] = {}
        self._lines = 0
        self._last_arrival = 0.0
        self._has_gathered = False
        self._accounts: dict[str, _Account] = {}
        self._under_way: dict[str, _Account] = {}
        self._spent = 0.0
        self._next_roll_call = time.monotonic() + _ROLL_CALL_SECONDS

    @property
    def is_used_up(self) -> bool:
        """Whether the first episode in line has found too little money for its next call."""
        return self._closed.exists()

    def start(self, spent: Mapping[str, float]) -> None:
        """Takes each episode's spend so far, in the plan's order."""
        with StorageError.guard(self._path):
            append_lines(self._path, spent.items())

    def reserve(self, episode_id: str, spent: float, need: Need) -> float | None:
        """Returns the dollars that are set aside for one call, or None if it must wait. Raises `Stopped` at the cap."""
        with self._up_to_date():
            if self.is_used_up:
                raise Stopped
            known = self._accounts.get(episode_id, _Account(-1))
            drift = need.outlook if known.outlook is None else abs(need.outlook - known.outlook)
            if known[:2] != (spent, 0) or drift >= _OUTLOOK_DRIFT * need.outlook:
                self._write(episode_id, _Account(spent, 0, need.outlook))
            amount = self._amount_for(episode_id, need)
            if amount is None:
                self._drop_dead_episodes()
            else:
                self._write(episode_id, _Account(spent, amount, need.outlook))
            return amount

    def settle(self, episode_id: str, spent: float, *, is_over: bool = False) -> None:
        """Replaces an episode's reservation with what it has spent in all."""
        with self._up_to_date():
            outlook = None if is_over else self._accounts.get(episode_id, _Account(0)).outlook
            self._write(episode_id, _Account(spent, 0, outlook))

    def total(self) -> float:
        """Returns the dollars that count against the cap, with each request in flight at its reservation."""
        with self._threads:
            self._catch_up()
            return self._spent + sum(account.reserved for account in self._under_way.values())

    def _amount_for(self, episode_id: str, need: Need) -> float | None:
        left = self.cap - self._spent
        if self._is_gathering():
            return None
        ahead = self._outlooks_ahead_of(episode_id, left)
        if ahead and sum(ahead) + (need.least if need.is_first_call else need.outlook) > left:
            return None
        in_flight = sum(account.reserved for account in self._under_way.values())
        free = left - in_flight
        if need.usual <= free:
            spare = left * _SHARE_IN_FLIGHT / (1 if need.is_first_call else len(self._under_way))
            return min(need.most, free, max(need.usual, spare))
        if in_flight or ahead:
            return None
        if need.least <= free:
            return free
        self._closed.touch()
        raise Stopped

    def _outlooks_ahead_of(self, episode_id: str, left: float) -> list[float]:
        """If the money might not finish even the first in line, the episode that is nearest its end goes first."""
        outlooks = {other: account.outlook or 0 for other, account in self._under_way.items()}
        line = sorted(outlooks, key=self._places.__getitem__)
        if _SAFETY_FACTOR * outlooks[line[0]] > left:
            # One that has begun counts half, or episodes of one size would take turns and none would end.
            line.sort(key=lambda other: outlooks[other] * (1 if self._places[other].is_yet_to_begin else 0.5))
        return [outlooks[other] for other in line[: line.index(episode_id)]]

    def _is_gathering(self) -> bool:
        """Whether episodes are still getting in line at the start of a run. Their threads come in any order."""
        has_come_lately = time.monotonic() < self._last_arrival + _GATHERING_SECONDS
        self._has_gathered |= not has_come_lately or len(self._under_way) == len(self._accounts)
        return not self._has_gathered

    def _drop_dead_episodes(self) -> None:
        """An episode whose worker died would hold its place for ever. Its last request may have been billed."""
        if time.monotonic() >= self._next_roll_call:
            for episode_id, account in list(self._under_way.items()):
                if not self._is_playing(episode_id):
                    self._write(episode_id, _Account(account.spent + account.reserved))
            self._next_roll_call = time.monotonic() + _ROLL_CALL_SECONDS

    @contextmanager
    def _up_to_date(self) -> Iterator[None]:
        with self._threads, StorageError.guard(self._path), self._processes:
            self._catch_up()
            yield

    def _write(self, episode_id: str, account: _Account) -> None:
        append_lines(self._path, [[episode_id, *account]])
        self._catch_up()

    def _catch_up(self) -> None:
        for episode_id, *fields in self._tail.read():
            account = _Account(*fields)
            self._spent += account.spent - self._accounts.get(episode_id, _Account(0)).spent
            self._lines += 1
            has_begun = bool(account.spent or account.reserved)
            if episode_id not in self._places or (has_begun and self._places[episode_id].is_yet_to_begin):
                self._places[episode_id] = _Place(not has_begun, self._lines)
            self._accounts[episode_id] = account
            if account.outlook is None:
                self._under_way.pop(episode_id, None)
                continue
            if episode_id not in self._under_way:
                self._last_arrival = time.monotonic()
            self._under_way[episode_id] = account
