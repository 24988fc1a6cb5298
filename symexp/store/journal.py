"""An episode's journal: every request before it leaves, and every reply before it is used. See docs/tables.md."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from symexp.core.chat import Reply
from symexp.io import output_files as disk
from symexp.io.append_log import AppendLog, Entry

JOURNAL_VERSION = 3
_SYNC_SECONDS = 0.5
_REPLY_FIELDS = (
    *("text", "finish_reason", "reasoning", "served_by", "params", "latency"),
    *("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "cost"),
)
_REPLY_FIELDS_IF_SET = ("tool_calls", "state", "continuation")


@dataclass
class Record:
    """What a journal holds."""

    answers: list[Entry] = field(default_factory=list)
    billed: float = 0.0
    """Dollars for the requests whose cost is known, played or not."""
    unknown: list[float] = field(default_factory=list)
    """The most that each other request can have cost. The last may still be in flight."""
    unpriced: list[Entry] = field(default_factory=list)
    """Replies that came while the model had no known price."""
    longest_unplayed: int = 0
    """In tokens. A resumed episode must not buy a reply that would be cut off sooner still."""
    _is_waiting: bool = False

    def most_spent(self, cost_of: Callable[[int, int], float]) -> float:
        """Returns the dollars that a cap must count. `cost_of` prices input and output tokens at today's price."""
        priced_now = sum(cost_of(reply["input_tokens"] or 0, reply["output_tokens"] or 0) for reply in self.unpriced)
        return self.billed + sum(self.unknown) + priced_now

    def add(self, entry: Entry) -> None:
        event = entry["event"]
        reserved = self.unknown.pop() if self._is_waiting and event != "sent" else None
        self._is_waiting = event in ("sent", "revised")
        if self._is_waiting:
            self.unknown.append(entry["estimate"])
        if event in ("reply", "broken"):
            reply = entry["reply"]
            if event == "broken":
                self.longest_unplayed = max(self.longest_unplayed, reply["output_tokens"] or 0)
            if reply["cost"] is not None:
                self.billed += reply["cost"]
            elif reserved is not None:
                self.unknown.append(reserved)
            else:
                self.unpriced.append(reply)
        if event in ("reply", "overflow"):
            self.answers.append(entry)


def reply_in(entry: Entry) -> Reply:
    """Returns the reply of a `reply` entry."""
    return Reply(**entry["reply"], legacy_version=writer_of(entry))


def writer_of(entry: Entry) -> str | None:
    """Returns the earlier version of symexp that wrote an answer, or None if it is in today's format."""
    if "version" in entry:
        return None
    return "0.2.0" if "key" in entry else "0.1.0"


class Journal:
    """To append, the caller must hold the episode's lock. A new journal begins with `made_by`."""

    def __init__(self, path: Path, made_by: Mapping[str, object] | None = None) -> None:
        self.path = path
        self._header = {"made_by": made_by} if made_by else {}
        self.record = Record()
        self._log = AppendLog(path, "symexp_journal", JOURNAL_VERSION, self.record.add, durable=False)
        self._is_new = self._log.header is None
        self._sync: threading.Timer | None = None

    @property
    def made_by(self) -> dict[str, Any]:
        """What began the episode, as in the plays table."""
        return dict((self._log.header or {}).get("made_by", {}))

    @property
    def has_gap(self) -> bool:
        return self._log.has_gap

    def append(self, event: str, reply: Reply | None = None, **fields: object) -> None:
        entry: dict[str, Any] = {"event": event, **fields}
        if event in ("reply", "overflow"):
            entry["version"] = JOURNAL_VERSION  # a journal that an earlier version began keeps its first line
        if reply is not None:
            names = (*_REPLY_FIELDS, *(name for name in _REPLY_FIELDS_IF_SET if getattr(reply, name)))
            entry["reply"] = {name: getattr(reply, name) for name in names}
        if self._log.header is None:
            self._log.begin(**self._header)
        self._log.append(entry)
        if self._sync is None:  # in the background, so that no call waits for the disk
            self._sync = threading.Timer(_SYNC_SECONDS, self._sync_pending)
            self._sync.daemon = True
            self._sync.start()

    @contextmanager
    def opened(self) -> Iterator["Journal"]:
        try:
            yield self
        finally:
            self._log.close()
            if timer := self._sync:
                timer.cancel()
                self._sync_pending()

    def sync(self) -> None:
        """Makes all that was appended survive a power cut."""
        disk.sync(self.path)
        if self._is_new:
            self._is_new = False
            disk.sync(self.path.parent)

    def _sync_pending(self) -> None:
        self._sync = None
        self.sync()
