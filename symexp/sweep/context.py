"""What the workers of a run share, and the model as one episode calls it: journalled, retried and capped."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from symexp.core.chat import Reply, Request
from symexp.core.errors import StorageError
from symexp.core.ids import digest
from symexp.core.task import BaseTask
from symexp.io.terminal import listed
from symexp.models.backends import backend_of
from symexp.models.budget import BudgetedModel
from symexp.models.failures import Kind, Stopped
from symexp.models.journalled import JournalledModel, Order
from symexp.models.keys import load_env_file
from symexp.models.ledger import Ledger
from symexp.models.pool import ModelPool, RateLimiter
from symexp.models.retrying import RetryingModel
from symexp.models.spec import ModelSpec
from symexp.store.folder import Folder
from symexp.store.journal import Journal
from symexp.store.running import STOP_ALL, RunState
from symexp.sweep.spec import EpisodeSpec

_POLL_SECONDS = 0.05


def model_key(model: ModelSpec) -> str:
    return digest(model.model_dump_json())


class RunContext:
    def __init__(
        self, folder: Folder, state: RunState, concurrency: int, max_cost: float | None, env_file: Path | None
    ) -> None:
        """`env_file` is set for a cluster, whose workers do not inherit this process's keys."""
        self.folder = folder
        self.state = state
        self.concurrency = concurrency
        self.max_cost = max_cost
        self.env_file = env_file
        self.ledger = None if max_cost is None else Ledger(state.path / "ledger", max_cost, self._is_playing)
        self._pools: dict[tuple[object, ...], ModelPool] = {}
        self._making = threading.Lock()

    @property
    def on_cluster(self) -> bool:
        return self.env_file is not None

    def pool(self, model: ModelSpec, task: BaseTask) -> ModelPool:
        """A provider limits a model's calls whatever their task, so those of one model share a limiter."""
        key = model_key(model)
        with self._making:
            if (key, task.name) not in self._pools:
                if self.env_file:
                    load_env_file(self.env_file)
                backend = backend_of(model)
                limiters = (pool.limiter for (other, _), pool in self._pools.items() if other == key)
                limiter = next(limiters, None) or RateLimiter(self.concurrency)
                pool = ModelPool(model, backend.connect(task), backend.price(), limiter, backend.weights())
                self._pools[key, task.name] = pool
            return self._pools[key, task.name]

    def close(self) -> None:
        for pool in self._pools.values():
            pool.connection.close()

    def _is_playing(self, episode_id: str) -> bool:
        try:
            with FileLock(self.folder.lock(episode_id), blocking=False):
                return False
        except Timeout:
            return True

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_this_worker, (self.folder, self.state.path, self.concurrency, self.max_cost, self.env_file)


@lru_cache(maxsize=8)
def _in_this_worker(folder: Folder, state_path: Path, *settings: Any) -> RunContext:
    """A worker is sent the context with every job, and its jobs must share one."""
    return RunContext(folder, RunState(state_path), *settings)


@contextmanager
def recorded_model(
    context: RunContext,
    setup: EpisodeSpec,
    episode_id: str,
    most_calls: int,
    order: Order,
    made_by: Mapping[str, str] | None = None,
) -> Iterator[tuple[JournalledModel, Callable[[str], None]]]:
    """Yields the model and a way to warn the user. Its calls raise `Stopped`, `ProviderError` and `ContextOverflow`."""
    model = setup.model
    supervisor = EpisodeSupervisor(context, model, episode_id)
    pool, path = context.pool(model, setup.task), context.folder.journal(episode_id)
    if context.ledger and context.ledger.is_used_up and pool.is_paid and not path.exists():
        raise Stopped
    with backend_of(model).exclusive(), supervisor.claim(), Journal(path, made_by).opened() as journal:
        # The model itself is `pool.connection`, which the process's episodes share.
        budgeted = BudgetedModel(pool, journal, supervisor, context.ledger, episode_id, most_calls)
        retrying = RetryingModel(budgeted, pool, supervisor, has_answered=bool(journal.record.answers))

        def on_new_reply(request: Request, reply: Reply) -> None:
            budgeted.settle()
            supervisor.replied(reply, min(1, (len(journalled.calls) + 1) / most_calls))
            if not journalled.is_wanted(reply):
                supervisor.stop_model(
                    f"The server now answers as {reply.served_by}, and these episodes were played by "
                    f"{listed(journalled.only_from)}. If the two are one model, add on_change=accept."
                )

        journalled = JournalledModel(retrying, journal, on_new_reply, order)
        journalled.only_from = setup.only_from
        try:
            yield journalled, supervisor.warn
        finally:
            budgeted.settle(is_over=True)


class EpisodeSupervisor:
    def __init__(self, context: RunContext, model: ModelSpec, episode_id: str) -> None:
        self._context = context
        self._state = context.state
        self._episode_id = episode_id
        self._title = model.title
        self._stop_flag = f"stop-{model_key(model)}"
        self._reached_flag = f"reached-{model_key(model)}"
        self._reached = False
        self._warned: set[str] = set()

    @property
    def model_reached(self) -> bool:
        return self._state.flag(self._reached_flag) is not None

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Wait while another sweep plays this episode. Its replies are then replayed, not bought again."""
        path = self._context.folder.lock(self._episode_id)
        lock = FileLock(path)
        self.check()
        while True:
            with StorageError.guard(path), suppress(Timeout):
                lock.acquire(timeout=_POLL_SECONDS)
                break
            self.warn("waiting for episodes that another sweep on this folder is playing.")
            self.check()
        try:
            yield
        finally:
            lock.release()

    def check(self) -> None:
        state = self._state
        if self._context.on_cluster and state.abandoned():  # a Dask worker outlives the sweep
            state.raise_flag(STOP_ALL)
        if state.flag(STOP_ALL) is not None or state.flag(self._stop_flag) is not None:
            raise Stopped

    def replied(self, reply: Reply, share_of_budget: float) -> None:
        self._state.post("reply", episode=self._episode_id, cost=reply.cost, share=share_of_budget)
        if not self._reached:
            self._reached = True
            self._state.raise_flag(self._reached_flag)

    def billed(self, cost: float | None) -> None:
        self._state.post("reply", episode=self._episode_id, cost=cost, share=0)

    def retrying(self, kind: Kind, message: str) -> None:
        action = "paused until it is back" if kind is Kind.UNREACHABLE else "retrying"
        self._state.post("retry", topic=f"{self._title} {kind.name}", text=f"{self._title}: {message}; {action}.")

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._state.post("notice", text=f"{self._title}: {message}")

    def stop_model(self, reason: str) -> None:
        self._state.raise_flag(self._stop_flag, reason)
        self._state.post("model_stopped", model=self._title, text=reason)
