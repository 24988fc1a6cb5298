"""Shows how a sweep is going: a bar on a terminal, plain lines elsewhere."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from symexp.io.terminal import dollars, tell
from symexp.store.running import RunState

_TICK_SECONDS = 0.2
_LINE_SECONDS = 15
_SHOWN_PER_TOPIC = {"retry": 1, "warning": 3, "failure": 3, "notice": 1}


class Cap(NamedTuple):
    limit: float
    spent: float
    is_reached: bool


@dataclass
class RunStats:
    """What this run has done so far."""

    to_do: int
    has_own_classes: bool = False
    """They may call models unseen."""
    statuses: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    calls: int = 0
    unpriced_calls: int = 0
    cost: float = 0.0
    retries: int = 0
    stopped_models: dict[str, str] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)
    stop_reason: str | None = None
    cap: Cap | None = None
    """This and `stop_reason` are set when the run ends."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def spend(self) -> str:
        if not (self.unpriced_calls or self.has_own_classes):
            return dollars(self.cost)
        return f"over {dollars(self.cost)}" if self.cost else "cost unknown"

    @property
    def usage(self) -> str:
        return f"{self.calls:,} calls, {self.spend}, {_clock(self.seconds)}"

    def problems(self, *, is_complete: bool, at_the_cap: str = "Raise it.") -> list[str]:
        """Returns a line for each cause of an early stop."""
        lines = [f"Stopped {model}: {reason}" for model, reason in self.stopped_models.items()]
        if self.stop_reason:
            lines.append(self.stop_reason)
        if self.cap and self.cap.is_reached and not is_complete:
            lines.append(
                f"Stopped at max_cost={self.cap.limit:g}, which leaves no room for the next call. {at_the_cap}"
            )
        return lines


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Display:
    def __init__(self, stats: RunStats) -> None:
        self.stats = stats
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=stats.to_do)
        self._on_terminal = self._console.is_interactive
        self._next_line = 0.0
        self._shown: Counter[str] = Counter()
        self._pool_start = (0.0, 0.0)
        self._under_way: dict[str, float] = {}
        self._over: set[str] = set()
        self._busy = threading.Lock()

    @contextmanager
    def showing(self, state: RunState, on_tick: Callable[[], None]) -> Iterator[None]:
        """Shows the workers' events as they come. `on_tick` is called a few times a second, on another thread."""
        done = threading.Event()

        def hear_all() -> None:
            with self._busy:
                for event in state.events():
                    self._hear(event)

        def keep_listening() -> None:
            while not done.wait(_TICK_SECONDS):
                hear_all()
                on_tick()
                with self._busy:
                    self._refresh()

        listener = threading.Thread(target=keep_listening, name="progress", daemon=True)
        with self._bar if self._on_terminal else nullcontext():
            listener.start()
            try:
                yield
            finally:
                done.set()
                listener.join()
                hear_all()
                if self.stats.to_do and not self._on_terminal:
                    self._console.print(self._line())

    def begin_pool(self) -> None:
        """Scripted episodes say nothing of how long a model's will take, so the estimate starts again."""
        self._under_way.clear()
        self._pool_start = (self._progress, self.stats.seconds)

    def _hear(self, event: Mapping[str, Any]) -> None:
        stats, kind = self.stats, event["kind"]
        if kind == "reply":
            stats.calls += 1
            if event["episode"] not in self._over:
                self._under_way[event["episode"]] = event["share"]
            stats.cost += event["cost"] or 0
            stats.unpriced_calls += event["cost"] is None
        elif kind == "model_stopped":
            stats.stopped_models.setdefault(event["model"], event["text"])
        else:
            stats.retries += kind == "retry"
            topic = event.get("topic", event["text"])
            self._shown[topic] += 1
            if self._shown[topic] <= _SHOWN_PER_TOPIC[kind]:
                tell(event["text"])

    def episodes_over(self, episode_ids: Iterable[str], statuses: Iterable[str], failures: Iterable[str] = ()) -> None:
        """Counts how some episodes ended. The ids are of those with a model, whose last replies may be heard later."""
        with self._busy:
            self.stats.statuses.update(statuses)
            self.stats.failures.update(failures)
            self._over.update(episode_ids)
            self._under_way = {key: share for key, share in self._under_way.items() if key not in self._over}

    def _refresh(self) -> None:
        if self._on_terminal:
            self._bar.update(self._task, total=self.stats.to_do, completed=self._progress, description=self._line())
        elif self.stats.to_do and self.stats.seconds >= self._next_line:
            self._next_line = self.stats.seconds + _LINE_SECONDS
            self._console.print(self._line())

    @property
    def _progress(self) -> float:
        """The episodes that have ended, and a share of each that is under way, by the budget that it has used."""
        return self.stats.statuses.total() + self.stats.failures.total() + sum(self._under_way.values())

    def _line(self) -> str:
        stats = self.stats
        parts = [f"{stats.statuses.total():,}/{stats.to_do:,} episodes", f"{stats.calls:,} calls", stats.spend]
        if stats.retries:
            parts.append(f"{stats.retries:,} retries")
        if stats.failures:
            parts.append(f"{stats.failures.total():,} failed")
        ended, seconds = self._progress - self._pool_start[0], stats.seconds - self._pool_start[1]
        left = _clock(seconds / ended * max(0, stats.to_do - self._progress)) if ended > 0 else "?"
        return ", ".join([*parts, f"{left} left"])
