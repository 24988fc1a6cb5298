"""What the episodes of one process share about one model: how many calls may be in flight, and its notices."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import fmean
from typing import Protocol

from symexp.core.chat import Reply
from symexp.models.backend import Connection
from symexp.models.failures import Kind
from symexp.models.pricing import Price
from symexp.models.spec import ModelSpec

_CUT = 0.7
_LEAST_RISE = 0.05
_POLL_SECONDS = 0.1
_SHARE_OF_CALLS = 0.75  # until episodes have ended
_FADING = 0.98  # older calls count less, since the first prompts are too short for a cache


class RateLimiter:
    """The limit falls by a share when the provider pushes back, and rises a little with each reply."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.limit = float(most)
        self._in_flight = 0
        self._cuts = 0
        self._opens_at = 0.0
        self._changed = threading.Condition()

    @contextmanager
    def slot(self, check: Callable[[], None]) -> Iterator[int]:
        """Wait for a turn, calling `check` meanwhile. Yields a ticket for `slow_down`."""
        with self._changed:
            while self._in_flight >= int(self.limit) or time.monotonic() < self._opens_at:
                check()
                self._changed.wait(_POLL_SECONDS)
            self._in_flight += 1
            ticket = self._cuts
        try:
            yield ticket
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify(2)

    def slow_down(self, ticket: int) -> None:
        """A burst of refusals counts once: only a call that began after the last cut makes another."""
        with self._changed:
            if ticket == self._cuts:
                self._cuts += 1
                self.limit = max(1.0, min(self.limit, self._in_flight) * _CUT)

    def close_for(self, seconds: float) -> None:
        """A rate limit is on the model, so its other episodes must not take the refused one's turn."""
        with self._changed:
            self._opens_at = max(self._opens_at, time.monotonic() + seconds)

    def speed_up(self) -> None:
        with self._changed:
            self.limit = min(self._most, self.limit + max(1 / self.limit, _LEAST_RISE))


class Supervisor(Protocol):
    """The run, as one episode's calls see it."""

    @property
    def model_reached(self) -> bool:
        """Whether this model has answered any episode of the run."""

    def check(self) -> None:
        """Raises `Stopped` if the episode must stop."""

    def billed(self, cost: float | None) -> None:
        """Counts a request that brought no reply to play."""

    def retrying(self, kind: Kind, message: str) -> None: ...

    def stop_model(self, reason: str) -> None: ...


@dataclass
class CallStats:
    """The sizes and costs of a model's recent calls, summed, from which later ones are foreseen."""

    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost: float = 0
    growth: float = 0
    """The tokens by which prompts were longer than the one before them."""
    longest_reply: int = 0
    accepted_limit: int = 32_768
    """An output limit to try on a server whose own is not known."""
    shares_used: deque[float] = field(default_factory=lambda: deque([_SHARE_OF_CALLS] * 2, maxlen=16))
    """Of the calls that they were allowed, by the latest episodes to end."""

    @property
    def share_of_calls(self) -> float:
        """The share of the calls that an episode has left which it is expected to use."""
        return min(_SHARE_OF_CALLS, fmean(tuple(self.shares_used)))

    def add(self, reply: Reply, last_prompt: int | None) -> None:
        """`reply` must have its counts and its cost. `last_prompt` is the tokens of its episode's last prompt."""
        sent, written = reply.input_tokens or 0, reply.output_tokens or 0
        growth = written if last_prompt is None else max(0, sent - last_prompt)
        self.input_tokens = _FADING * self.input_tokens + sent
        self.output_tokens = _FADING * self.output_tokens + written
        self.cost = _FADING * self.cost + (reply.cost or 0)
        self.growth = _FADING * self.growth + growth
        self.longest_reply = max(self.longest_reply, written)
        self.calls = _FADING * self.calls + 1

    def cost_of(self, calls: float, last_prompt: int, price: Price) -> float:
        """Returns the likely dollars for so many further calls, whose prompts go on growing."""
        output = price.of(0, self.output_tokens)
        input_rate = max(0, self.cost - output) / max(1, self.input_tokens)  # as paid, so with the cache's discount
        mean_prompt = last_prompt + self.growth / self.calls * calls / 2
        return calls * (output / self.calls + input_rate * mean_prompt)


@dataclass
class ModelPool:
    spec: ModelSpec
    connection: Connection
    price: Price | None
    limiter: RateLimiter
    weights: str | None = None
    """The hash of the weights that the connection uses, if they are on this machine."""
    stats: CallStats = field(default_factory=CallStats)
    replies: int = 0
    failed_episodes: int = 0
    """Since the last reply."""

    @property
    def is_paid(self) -> bool:
        return not (self.price and self.price.free)
