"""Runs the work of a sweep or a diagnosis on joblib: processes for computing, threads for waiting on a server."""

import math
import os
import signal
import threading
import time
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Generic, TypeVar, get_args

import joblib
import psutil

from symexp.io.terminal import tell
from symexp.models.backend import Parallelism
from symexp.models.backends import backend_of
from symexp.models.failures import Stopped
from symexp.store.running import STOP_ALL
from symexp.sweep.context import RunContext, model_key
from symexp.sweep.plan import Plan, RunOptions, chunks
from symexp.sweep.progress import Cap, Display
from symexp.sweep.spec import EpisodeSpec, WorkItem

if TYPE_CHECKING:
    from symexp.sweep.cluster import Cluster

_SMALLEST_BATCH = 250  # fewer scripted episodes take less time than starting a process
_LARGEST_BATCH = 1000
_WATCH_SECONDS = 0.2
_DEATHS_TO_ISOLATE = 3
_DEATHS_TO_FAIL = 2
_FILES_WANTED = 65_536
_FILES_RESERVED = 24  # for imports, tables, the ledger and progress
_FILES_PER_SLOT = 3  # an episode's journal, its lock and a passing write; or a worker process's pipes

Item = TypeVar("Item", bound=WorkItem)
Result = TypeVar("Result")
Backend = str | Callable[[], object]
"""The name of one of joblib's, or a function that makes one."""


@dataclass(frozen=True)
class WorkerPool:
    """Setups that need the same kind of worker, and how many of their jobs run at once."""

    setups: Sequence[EpisodeSpec]
    backend: Backend
    slots: int

    @property
    def is_scripted(self) -> bool:
        return self.setups[0].chat is None

    def part_of(self, plan: Plan) -> Plan:
        return plan.only(set(self.setups).__contains__)


def pools_for(
    setups: Sequence[EpisodeSpec], options: RunOptions, cluster: "Cluster | None" = None
) -> Iterator[WorkerPool]:
    """Yields a pool for each kind of work, the quickest first."""
    for parallelism in (None, *get_args(Parallelism)):  # None stands for scripted agents
        own = [setup for setup in setups if (setup.chat and backend_of(setup.model).parallelism) == parallelism]
        if not own:
            continue
        if parallelism == "threads":
            slots = options.concurrency
        elif options.workers:
            slots = options.workers
        elif cluster:
            slots = cluster.threads
        elif parallelism == "engines":
            models = {model_key(setup.model): setup.model for setup in own}
            slots = min(backend_of(model).most_workers() for model in models.values())
        else:
            slots = joblib.cpu_count()
        here = "threading" if parallelism == "threads" else "loky"
        yield WorkerPool(own, cluster.backend if cluster else here, slots)


@dataclass(frozen=True)
class Runner(Generic[Item, Result]):
    """Runs jobs despite workers that die. A job is a list of items, such as episodes to play or to diagnose."""

    context: RunContext
    display: Display
    work: Callable[[RunContext, list[Item]], Result]
    """Called in a worker, for each job."""
    collect: Callable[[Result], None]
    """Called here, and perhaps on several threads at once."""
    give_up: Callable[[Item, str], None]
    """Called, with the reason, for an item that kills its worker every time."""

    @contextmanager
    def running(self, on_tick: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Shows the progress, and takes Ctrl-C as a stop. Afterwards the display's stats tell how the run ended."""
        state, stats = self.context.state, self.display.stats
        with self.display.showing(state, on_tick):
            try:
                yield
            except (KeyboardInterrupt, Stopped) as stop:
                state.raise_flag(STOP_ALL, str(stop) or "Interrupted.")
        stats.stop_reason = state.flag(STOP_ALL)
        if ledger := self.context.ledger:
            stats.cap = Cap(ledger.cap, ledger.total(), ledger.is_used_up)

    def run(self, pool: WorkerPool, items: Iterable[Item], count: int) -> None:
        """Works through `count` items of the pool's setups. Call it while `running`."""
        self.display.begin_pool()
        slots, size = _slots_within_open_files(pool, count), 1
        if pool.is_scripted:
            size = max(_SMALLEST_BATCH, min(_LARGEST_BATCH, math.ceil(count / slots / 4)))
        slots = min(slots, math.ceil(count / size))
        if pool.backend == "threading":
            self._run_on_threads(items, slots)
        else:
            self._run_on_processes(pool.backend, chunks(items, size), slots)

    def _run_on_threads(self, items: Iterable[Item], slots: int) -> None:
        # Under a cap, a quick model that ran ahead would spend on worlds that the others will never reach.
        queue = FairQueue(items, keep_order=self.context.max_cost is not None)

        def work_on() -> None:
            for item in queue:
                if self.context.state.flag(STOP_ALL) is not None:
                    return
                self.collect(self.work(self.context, [item]))

        joblib.Parallel(slots, "threading", batch_size=1)(joblib.delayed(work_on)() for _ in range(slots))

    def _run_on_processes(self, backend: Backend, jobs: Iterator[list[Item]], slots: int) -> None:
        """One dead process breaks joblib's whole pool, so another is started on what had not come back."""
        lost: list[list[Item]] = []
        deaths = 0
        while lost := self._run_pool(backend, chain(lost, jobs), slots):
            self.context.state.post("notice", text="A worker process died. Its work is being done again.")
            deaths += 1
            if deaths % _DEATHS_TO_ISOLATE == 0:
                for job in lost:
                    self._isolate(backend, job)
                lost = []

    def _isolate(self, backend: Backend, job: list[Item]) -> None:
        """Runs a job alone, and halves it while it kills its worker, until one item is to blame."""
        if len(job) == 1:
            if all(self._run_pool(backend, iter([job]), 2) for _ in range(_DEATHS_TO_FAIL)):
                self.give_up(job[0], "Its worker process died again and again. If memory is short, lower workers=.")
        elif self._run_pool(backend, iter([job]), 2):
            self._isolate(backend, job[: len(job) // 2])
            self._isolate(backend, job[len(job) // 2 :])

    def _run_pool(self, backend: Backend, jobs: Iterator[list[Item]], slots: int) -> list[list[Item]]:
        """Returns the jobs that were handed out and lost."""
        out: dict[int, list[Item]] = {}

        def calls() -> Iterator[object]:
            for number, job in enumerate(jobs):
                if self.context.state.flag(STOP_ALL) is not None:
                    return
                out[number] = job
                yield joblib.delayed(_numbered_job)(number, self.work, self.context, job)

        try:
            with warnings.catch_warnings(), closing(_parallel(backend, slots)(calls())) as results:
                warnings.filterwarnings("ignore", module="joblib")  # it warns of every early stop
                for number, result in results:
                    del out[number]
                    self.collect(result)
        except BrokenExecutor:
            return list(out.values())
        return []


def _parallel(backend: Backend, slots: int) -> joblib.Parallel:
    options: dict[str, object] = {}
    if backend == "loky":
        options = {"initializer": _follow_parent, "initargs": (os.getpid(),)}
    elif callable(backend):
        options = {"pre_dispatch": slots}  # a cluster starts all that it is handed
    chosen = backend() if callable(backend) else backend
    return joblib.Parallel(slots, chosen, "generator_unordered", batch_size=1, **options)


def _numbered_job(
    number: int, work: Callable[[RunContext, list[Item]], Result], context: RunContext, job: list[Item]
) -> tuple[int, Result]:
    return number, work(context, job)


def _follow_parent(parent_id: int) -> None:
    """Runs in each new worker. Left alone, loky's workers go on working after their parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        try:
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_SECONDS)
        finally:
            os._exit(1)

    threading.Thread(target=watch, name="follow-parent", daemon=True).start()


class FairQueue(Generic[Item]):
    """The next episode is of the model with the fewest under way, so a paused model holds only its share."""

    def __init__(self, episodes: Iterable[Item], *, keep_order: bool) -> None:
        self._waiting: dict[str | None, deque[tuple[int, Item]]] = defaultdict(deque)
        for place, episode in enumerate(episodes):
            self._waiting[None if keep_order else episode.setup.columns["model"]].append((place, episode))
        self._under_way: Counter[str | None] = Counter()
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[Item]:
        """Yields episodes to one thread. Each is under way until the thread asks for the next."""
        while True:
            with self._lock:
                models = [model for model, queue in self._waiting.items() if queue]
                if not models:
                    return
                model = min(models, key=lambda model: (self._under_way[model], self._waiting[model][0][0]))
                self._under_way[model] += 1
                _, episode = self._waiting[model].popleft()
            yield episode
            with self._lock:
                self._under_way[model] -= 1


def _slots_within_open_files(pool: WorkerPool, count: int) -> int:
    """Raises the limit on open files as far as allowed. If that is too little, it returns fewer slots, and says so."""
    limit = _raised_limit()
    if limit is None or callable(pool.backend):  # a cluster's workers have limits of their own
        return pool.slots
    on_threads = pool.backend == "threading"
    # Each slot may also keep a connection to each server.
    models = [setup.model for setup in pool.setups if on_threads]
    per_slot = _FILES_PER_SLOT + len({model.api_base or model.model_id.partition("/")[0] for model in models})
    taken = psutil.Process().num_fds() + _FILES_RESERVED
    slots, wanted = max(1, (limit - taken) // per_slot), min(pool.slots, count)
    if slots >= wanted:
        return pool.slots
    tell(
        f"{'concurrency' if on_threads else 'workers'} is lowered from {pool.slots} to {slots}, since this process "
        f"may have only {limit} files open. To keep it, raise that limit (ulimit -n) to {taken + wanted * per_slot}."
    )
    return slots


def _raised_limit() -> int | None:
    try:
        import resource
    except ImportError:  # Windows
        return None
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports no hard limit, and refuses more than 10,240 in some versions.
    for wanted in (_FILES_WANTED, 10_240):
        allowed = wanted if hard == resource.RLIM_INFINITY else min(hard, wanted)
        if 0 <= soft < allowed:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
                soft = allowed
    return None if soft == resource.RLIM_INFINITY else soft
