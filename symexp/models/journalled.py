"""The layer that replays an episode's journal, journals what comes after, and builds the rows of the calls table."""

import json
import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any, Literal

from symexp.core.chat import ContextOverflow, Message, Model, Reply, Request
from symexp.core.errors import UsageError
from symexp.core.ids import canonical, digest
from symexp.io.append_log import Entry
from symexp.models.failures import Stopped
from symexp.store.journal import Journal, reply_in, writer_of

_log = logging.getLogger(__name__)
_SUMMED = ("cost", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")
_COLUMNS = ("params", "reasoning", "finish_reason", "served_by", "latency", *_SUMMED)
_OVERFLOW = Reply(
    None, "context_overflow", input_tokens=0, cached_tokens=0, output_tokens=0, reasoning_tokens=0, cost=0.0
)
_as_json = json.JSONEncoder(ensure_ascii=False).encode
Order = Literal["calls", "steps", "any"]
"""What comes in the same order on every run. A new prompt out of that order means that the journal is of other play."""


class NotAsked(Exception):
    """The journal has no answer, and no model may be called."""


class NoModel:
    """Stands behind a journal that is only read."""

    was_asked = False

    def complete(self, request: Request) -> Reply:
        self.was_asked = True
        raise NotAsked


class JournalledModel:
    """A reply is found by its prompt. One prompt may be asked several times, and gets its replies in turn."""

    def __init__(
        self, model: Model, journal: Journal, on_new_reply: Callable[[Request, Reply], None], order: Order = "calls"
    ) -> None:
        self._model = model
        self._journal = journal
        self._on_new_reply = on_new_reply
        self._order = "any" if journal.has_gap else order  # the lost replies are missing from any order
        self._last_prompt: Sequence[Message] = ()
        self._keys = [""]
        """Of each beginning of the last prompt, so that a new one costs only the hashing of what it adds."""
        self._legacy = deque(entry for entry in journal.record.answers if "key" not in entry)
        self._unused: dict[str, deque[Entry]] = defaultdict(deque)
        for entry in journal.record.answers[len(self._legacy) :]:
            self._unused[entry["key"]].append(entry)
        self.calls: list[dict[str, Any]] = []
        self.only_from: Sequence[str] = ()
        """The names that a new reply's `served_by` may have. Without any, it may have all."""
        self.replayed_seconds = 0.0
        self.replayed_from: Counter[str] = Counter()
        """The calls that each earlier version had journalled."""

    @property
    def begun_by(self) -> str | None:
        """The earlier version of symexp that began the journal, if one did."""
        answers = self._journal.record.answers
        return writer_of(answers[0]) if answers else None

    def complete(self, request: Request) -> Reply:
        keep = _shared_length(self._last_prompt, request.messages)
        added = [_as_json(message) for message in request.messages[keep:]]
        del self._keys[keep + 1 :]
        for message in added:
            self._keys.append(digest(self._keys[-1] + message))
        self._last_prompt, tail = request.messages, f"[{', '.join(added)}]"
        key = digest(
            f"{self._keys[-1]}/{request.split}/{request.t}{canonical(request.sampling) if request.sampling else ''}"
        )
        reply = self._replayed(request, key, f"{keep}{tail}") or self._call_and_record(request, key)
        retried = self.calls and (self.calls[-1]["split"], self.calls[-1]["t"]) == (request.split, request.t)
        row = {"split": request.split, "t": request.t, "attempt": self.calls[-1]["attempt"] + 1 if retried else 1}
        row |= {"prompt_keep": keep, "prompt_tail": tail, "reply": _as_text(reply)}
        self.calls.append(row | {name: getattr(reply, name) for name in _COLUMNS})
        if reply is _OVERFLOW:
            raise ContextOverflow
        return reply

    def is_wanted(self, reply: Reply) -> bool:
        """Whether it comes from the right model. Any other reply is paid for, and never used."""
        return not self.only_from or reply.served_by in (None, *self.only_from)

    def totals(self, first_call: int = 0) -> dict[str, object]:
        """Returns the cost and the tokens of the calls from this one on. A sum with an unknown part is None."""
        columns = {name: [call[name] for call in self.calls[first_call:]] for name in _SUMMED}
        return {name: None if None in values else sum(values) for name, values in columns.items()}

    def bill(self) -> dict[str, object]:
        """Returns the episode's row of the bills table, less its id and prices."""
        record = self._journal.record
        unknown = {"unknown_requests": len(record.unknown) + len(record.unpriced)}
        return {"billed": record.billed, **unknown, "unknown_at_most": None if record.unpriced else sum(record.unknown)}

    def _replayed(self, request: Request, key: str, change: str) -> Reply | None:
        if self._legacy:  # 0.1.0 kept replies by position, each with a hash of how its prompt differed from the last
            entry = self._legacy.popleft()
            if entry["prompt"] != digest(change):
                raise self._mismatch(request)
        elif key in self._unused:
            entry = self._unused[key].popleft()
            if not self._unused[key]:
                del self._unused[key]
        else:
            self._check_nothing_was_skipped(request)
            return None
        if version := writer_of(entry):
            self.replayed_from[version] += 1
        if entry["event"] == "overflow":
            return _OVERFLOW
        self.replayed_seconds += entry["reply"]["latency"]
        return reply_in(entry)

    def _check_nothing_was_skipped(self, request: Request) -> None:
        if self._unused and self._order != "any":
            places = {(entry["split"], entry["t"]) for entries in self._unused.values() for entry in entries}
            if self._order == "calls" or places != {(request.split, request.t)}:
                raise self._mismatch(request)

    def _mismatch(self, request: Request) -> UsageError:
        return UsageError(
            f"The journal {self._journal.path} answers another prompt at step {request.t}, so going on would pay for "
            "its replies again. Move it away to play this episode afresh."
        )

    def _call_and_record(self, request: Request, key: str) -> Reply:
        place = {"split": request.split, "t": request.t, "key": key}
        try:
            reply = self._model.complete(request)
        except ContextOverflow:
            self._journal.append("overflow", None, **place)
            return _OVERFLOW
        if not self.is_wanted(reply):
            self._journal.append("broken", reply)
            self._on_new_reply(request, reply)
            raise Stopped
        self._journal.append("reply", reply, **place)
        _log.debug("%s, step %d: %s in %.1f s.", self._journal.path.stem, request.t, reply.finish_reason, reply.latency)
        self._on_new_reply(request, reply)
        return reply


def _as_text(reply: Reply) -> str | None:
    """Returns the text, and then a line of JSON for each tool call."""
    if not reply.tool_calls:
        return reply.text
    calls = (_as_json(call["function"]) for call in reply.tool_calls)
    return "\n".join(filter(None, [reply.text, *calls]))


def _shared_length(old: Sequence[Message], new: Sequence[Message]) -> int:
    usual = max(0, len(old) - 1)
    start = usual if old[:usual] == new[:usual] else 0
    ends = min(len(old), len(new))
    return next((at for at in range(start, ends) if old[at] != new[at]), ends)
