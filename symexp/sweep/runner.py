"""Runs a plan: hands its episodes to workers, collects their rows, and writes the tables."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import joblib

from symexp.core.errors import StorageError, UsageError
from symexp.io.terminal import tell, warn
from symexp.models.backend import Parallelism
from symexp.models.backends import backend_of
from symexp.models.failures import Stopped
from symexp.store.batch import Batch, merge
from symexp.store.index import Index, removal_records
from symexp.store.migrations import record_findings, released_notices
from symexp.store.running import STOP_ALL, RunState, one_at_a_time, open_state
from symexp.store.writer import Writer, make_folders
from symexp.sweep import preflight
from symexp.sweep.climb import Climb
from symexp.sweep.context import RunContext
from symexp.sweep.open_files import fit_to_open_files
from symexp.sweep.options import RunOptions
from symexp.sweep.plan import Plan
from symexp.sweep.progress import Display, RunStats
from symexp.sweep.stale import Stale
from symexp.sweep.summary import Cap, Outcome, past_spend
from symexp.sweep.workers import PoolRunner, WorkerPool

if TYPE_CHECKING:
    from symexp.sweep.cluster import Cluster


class Runner:
    """Plays the episodes of a plan that its folder lacks. Making one refuses all that can be refused."""

    def __init__(self, plan: Plan, options: RunOptions, env_file: Path) -> None:
        self._plan, self._options, self._env_file = plan, options, env_file
        self._stored = Index(options.folder)
        stale = Stale.find(plan, options, self._stored)
        stale.refuse_unasked_cost()
        self._count_work()
        setups = list(dict.fromkeys([*self.unfinished.setups, *(episode.setup for episode in stale.afresh)]))
        if options.max_cost is not None:
            preflight.check_prices(plan.setups)
        with ExitStack() as stack:
            self._cluster = _connect(options.cluster, stack) if options.cluster and setups else None
            self._notices = [] if self._cluster else preflight.check_models(setups)
            make_folders(options.folder)
            self._state = stack.enter_context(open_state(options.folder))
            self._writer = Writer(options.folder, self._stored)
            stale.settle(self._state)
            if removal_records(options.folder):  # one may have been made since the count
                self._stored.refresh()
                self._count_work()
            self._pools = list(_pools(self.unfinished, options, self._cluster))
            self._stack = stack.pop_all()

    def _count_work(self) -> None:
        self._climb = Climb(self._plan, self._options.folder, is_on=self._options.climb)
        self._to_do = Counter(one.setup for one in self._climb.needed() if one.episode_id not in self._stored)
        self.unfinished = self._plan.only(self._to_do.__contains__)

    def save_plan(self) -> None:
        """Saves the plan of episodes that other processes will play."""
        with self._stack:
            self._writer.save_plan(self._plan.plan_id, self._plan.tables())

    def play(self, on_batch: Callable[[Batch], None] | None = None) -> Outcome:
        plan, options = self._plan, self._options
        tally = RunStats(self._to_do.total(), any(setup.has_untracked_cost for setup in self._to_do))
        with self._stack as stack:
            state = self._state
            env_file = self._env_file if self._cluster else None
            context = RunContext(options.folder, state, options.concurrency, options.max_cost, env_file)
            stack.enter_context(closing(context))
            self._tell_notices(context)
            if ledger := context.ledger:
                waiting = (
                    "The same command is running on this folder. Waiting for it, so that both keep to one max_cost."
                )
                stack.enter_context(one_at_a_time(options.folder, f"plan-{plan.plan_id}", waiting))
                ledger.start(past_spend(plan, options.folder))
            with Display(tally) as display:
                collector = Collector(self._writer, state, tally, display, on_batch)
                with collector.running():
                    try:
                        self._play_stages(
                            PoolRunner(context, self._stored, collector.collect), collector, display, tally
                        )
                    except (KeyboardInterrupt, Stopped) as stop:
                        state.raise_flag(STOP_ALL, str(stop) or "Interrupted.")
            stop_reason = collector.write_error or state.flag(STOP_ALL)
            is_whole = not any(setup.has_untracked_cost for setup in plan.setups)
            cap = Cap(ledger.cap, ledger.total(), ledger.is_used_up, is_whole) if ledger else None
        return self._outcome(tally, stop_reason, cap)

    def _tell_notices(self, context: RunContext) -> None:
        notices = self._cluster.check_workers(context, self.unfinished.setups) if self._cluster else self._notices
        for pool in self._pools:
            notices += preflight.local_notice(pool.plan, self._stored, pool.slots)
        if context.ledger:
            notices += preflight.untracked_costs(self._plan)
        for notice in notices:
            tell(notice)

    def _play_stages(self, workers: PoolRunner, collector: "Collector", display: Display, tally: RunStats) -> None:
        """A sweep is one stage, unless it climbs a ladder."""
        for stage in self._climb.stages():
            self._writer.save_plan(stage.plan_id, stage.tables())
            for pool in _parts_in(stage, self._pools):
                if count := sum(self._to_do[setup] for setup in pool.plan.setups):
                    display.begin_pool()
                    workers.run(fit_to_open_files(pool, count), count)
            collector.flush()
            tally.to_do = sum(self._to_do[setup] for setup in self._climb.needed().setups)

    def _outcome(self, tally: RunStats, stop_reason: str | None, cap: Cap | None) -> Outcome:
        folder, out = self._options.folder, self._options.out
        self._stored.refresh()
        with_model = self._plan.only(lambda setup: setup.chat is not None)
        with suppress(StorageError):  # it only saves time
            record_findings(folder, folder)
        for notice in released_notices(folder.files("episodes"), {one.episode_id for one in with_model}, out):
            warn(notice)
        needed = self._climb.needed()
        tally.to_do = sum(self._to_do[setup] for setup in needed.setups)
        done = sum(episode.episode_id in self._stored for episode in needed)
        return Outcome(out, len(needed), done, tally, stop_reason, cap, list(self._climb.notes()))


def _pools(plan: Plan, options: RunOptions, cluster: "Cluster | None") -> Iterator[WorkerPool]:
    """Yields a pool for each kind of work, the quickest first."""
    for parallelism in (None, *get_args(Parallelism)):
        part = plan.only_on(parallelism)
        if not part.setups:
            continue
        if parallelism == "threads":
            slots = options.concurrency
        elif options.workers:
            slots = options.workers
        elif cluster:
            slots = cluster.threads
        elif parallelism == "engines":
            slots = min(backend_of(setup.chat.model).most_workers() for setup in part.setups if setup.chat)
        else:
            slots = joblib.cpu_count()
        here = "threading" if parallelism == "threads" else "loky"
        yield WorkerPool(part, cluster.backend if cluster else here, slots, batched=parallelism is None)


def _parts_in(stage: Plan, pools: Sequence[WorkerPool]) -> list[WorkerPool]:
    return [replace(pool, plan=pool.plan.only(set(stage.setups).__contains__)) for pool in pools]


def _connect(address: str, stack: ExitStack) -> "Cluster":
    if find_spec("distributed") is None:
        raise UsageError("cluster= needs the extra `cluster`. In a checkout, run pip install '.[cluster]'.")
    from symexp.sweep.cluster import connect

    return stack.enter_context(connect(address))


# Few large files scan much faster than many small ones. Waiting loses nothing: replies are in the journal.
_FLUSH_SECONDS = 30
_FLUSH_STEPS = 500_000


class Collector:
    """Gathers the workers' batches and events, and has the writer commit the rows now and then, and at the end."""

    def __init__(
        self,
        writer: Writer,
        state: RunState,
        tally: RunStats,
        display: Display,
        on_batch: Callable[[Batch], None] | None,
    ) -> None:
        self._on_batch = on_batch
        self._writer = writer
        self._state = state
        self._tally = tally
        self._display = display
        self._pending: list[Batch] = []
        self._pending_steps = 0
        self._flush_at = time.monotonic() + _FLUSH_SECONDS
        self._busy = threading.RLock()
        self.write_error: str | None = None

    def collect(self, batch: Batch) -> None:
        with self._busy:
            self._tally.statuses.update(batch["episodes"]["status"].to_pylist())
            self._tally.failures.update(batch["attempts"]["status"].to_pylist())
            for table in ("calls", "attempts"):
                self._display.episodes_over(batch[table]["episode_id"].unique().to_pylist())
            if len(batch["episodes"]) or len(batch["attempts"]):
                self._pending.append(batch)
                self._state.note_progress(*(batch[one]["episode_id"].to_pylist() for one in ("episodes", "attempts")))
                self._pending_steps += len(batch["steps"])
            if self._on_batch and len(batch["episodes"]):
                self._on_batch(batch)
            if self._pending_steps >= _FLUSH_STEPS:
                self._flush()

    def flush(self) -> None:
        with self._busy:
            self._flush()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Whatever has been collected is written on the way out, however that comes about."""
        try:
            with self._display.listening(self._state, self._flush_if_due):
                yield
        finally:
            self.flush()

    def _flush_if_due(self) -> None:
        if time.monotonic() >= self._flush_at:
            self.flush()

    def _flush(self) -> None:
        try:
            if self._pending:
                self._writer.commit(merge(self._pending))
                self._pending, self._pending_steps, self.write_error = [], 0, None
        except (StorageError, UsageError) as error:
            self.write_error = str(error)
            self._state.raise_flag(STOP_ALL, self.write_error)
        self._flush_at = time.monotonic() + _FLUSH_SECONDS
