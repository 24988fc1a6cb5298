"""One command's episodes: planned and checked first, then played and summed up."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from symexp.core.errors import StorageError, UsageError, suggest
from symexp.core.protocols import FAILED_TRIES_BIAS
from symexp.io.terminal import dollars, printable, tell, warn
from symexp.models.keys import ENV_FILE, load_env_file
from symexp.store.batch import Batch, merge
from symexp.store.folder import Folder, next_command
from symexp.store.index import Index, removal_records
from symexp.store.migrations import legacy_notices, record_findings
from symexp.store.running import STOP_ALL, one_at_a_time, open_state
from symexp.store.writer import Writer, make_folders
from symexp.sweep import preflight
from symexp.sweep.agents import look_for_classes_in
from symexp.sweep.climb import Climb
from symexp.sweep.context import RunContext
from symexp.sweep.episode import failed_job, play_episodes
from symexp.sweep.estimate import describe_plan, past_spend
from symexp.sweep.plan import Plan, RunOptions, make_plan
from symexp.sweep.progress import Display, RunStats
from symexp.sweep.runner import Runner, pools_for
from symexp.sweep.spec import Episode
from symexp.sweep.stale import Stale

if TYPE_CHECKING:
    from symexp.sweep.cluster import Cluster

_log = logging.getLogger(__name__)
# Few large files scan much faster than many small ones. Waiting loses nothing: replies are in the journal.
_FLUSH_SECONDS = 30
_FLUSH_STEPS = 500_000
_COLUMN_METRICS = (
    *("success", "reward", "steps", "invalid_actions", "coverage", "cost"),
    *("exploration_error", "exploitation_error", "union_error"),
)


@dataclass(frozen=True)
class SweepResult:
    """How a sweep ended."""

    folder: Path
    """The results folder, which `symexp.analyze` takes."""
    planned: int
    done: int
    """The planned episodes that are finished, in this run or an earlier one."""
    complete: bool
    metric: float | None
    """The mean, over the finished episodes, of the score that the setting `metric` names."""
    problems: Sequence[str] = ()
    """Why it stopped early."""
    is_dry_run: bool = False


class Study:
    """Making one refuses all that can be refused, before anything is written. A dry run is printed at once."""

    def __init__(self, plan: Plan, options: RunOptions) -> None:
        self.plan, self.options = plan, options
        self.result: SweepResult | None = None
        _check_metric(plan, options.metric)
        _log.debug("Planned %d episodes of %d setups in %s.", len(plan), len(plan.setups), options.out)
        self._stored = Index(options.folder)
        stale = Stale(plan, options, self._stored)
        if options.dry_run:
            print(printable("\n".join(describe_plan(plan, options, self._stored, stale))))
            self.result = self.as_stored(is_dry_run=True)
        else:
            self._prepare(stale)

    @classmethod
    def of(
        cls,
        combinations: Sequence[Mapping[str, Any]],
        seeds: Sequence[object],
        settings: object,
        folders: Sequence[Path],
    ) -> "Study":
        """Plans composed settings. Users' classes are looked for in the working folder and in `folders`."""
        load_env_file(ENV_FILE)
        options = RunOptions.read(settings)
        look_for_classes_in([Path(), *folders], (one["agent"] for one in combinations))
        return cls(make_plan(combinations, seeds, options.repeats), options)

    def play(self) -> SweepResult:
        """Plays the episodes that the folder lacks, writes any exports, and prints the summary."""
        if self.result:
            return self.result
        exports = None
        if self.options.export:
            from symexp.sweep.exports import LiveExport  # slow to import

            exports = LiveExport(self.options.export, self.options.folder.path)
        with self._held:
            stats = self._run(exports.add if exports else None)
        self._stored.refresh()
        self._warn_of_earlier_versions()
        needed = self._climb.needed()
        stats.to_do = self._left_in(needed)
        planned, done = len(needed), sum(episode.episode_id in self._stored for episode in needed)
        is_complete = done == planned
        problems = stats.problems(is_complete=is_complete)
        if not is_complete:
            mended = ", once the cause is mended" if stats.stopped_models else ""
            problems.append(
                f"Run the same command again to go on{mended}. Every reply so far is kept, and is not paid for twice."
            )
        # After Ctrl-C or a full disk, the next run writes the exports that are lacking.
        if exports and not stats.stop_reason and exports.finish(self._ids) != 0:
            problems.append("Some exports could not be written.")
            is_complete = False
        for line in problems:
            tell(line)
        print(printable("\n".join(self._summary(stats, planned, done))), flush=True)
        self.result = SweepResult(self.options.folder.path, planned, done, is_complete, self._metric(), problems)
        return self.result

    def save_plan(self) -> None:
        """Saves the plan of episodes that other processes will play."""
        with self._held:
            self._writer.save_plan(self.plan.plan_id, self.plan.tables())

    def as_stored(self, problems: Sequence[str] = (), *, is_dry_run: bool = False) -> SweepResult:
        """Returns the result by what the folder holds, for episodes that were not played here."""
        self._stored.refresh()
        planned, done = len(self._ids), sum(episode_id in self._stored for episode_id in self._ids)
        return SweepResult(
            self.options.folder.path, planned, done, done == planned, self._metric(), problems, is_dry_run
        )

    def _prepare(self, stale: Stale) -> None:
        """Checks the models that have work, and only then opens the folder and sets stale plays aside."""
        options, folder = self.options, self.options.folder
        stale.refuse_unasked_cost()
        self._count_work()
        setups = list(dict.fromkeys([*self.unfinished.setups, *(episode.setup for episode in stale.afresh)]))
        if options.max_cost is not None:
            preflight.check_prices(self.plan.setups)
        with ExitStack() as stack:
            self._cluster = _connect(options.cluster, stack) if options.cluster and setups else None
            self._notices = [] if self._cluster else preflight.check_models(setups)
            make_folders(folder)
            state = stack.enter_context(open_state(folder))
            self._writer = Writer(folder, self._stored)
            stale.settle(state)
            if removal_records(folder):  # one may have been made since the count
                self._stored.refresh()
                self._count_work()
            self._pools = list(pools_for(self.unfinished.setups, options, self._cluster))
            env_file = ENV_FILE.absolute() if self._cluster else None
            self._context = RunContext(folder, state, options.concurrency, options.max_cost, env_file)
            stack.callback(self._context.close)
            self._held = stack.pop_all()

    def _count_work(self) -> None:
        self._climb = Climb(self.plan, self.options.folder, is_on=self.options.climb)
        self._to_do = Counter(one.setup for one in self._climb.needed() if one.episode_id not in self._stored)
        self.unfinished = self.plan.only(self._to_do.__contains__)

    def _left_in(self, part: Plan) -> int:
        """Returns how many of these episodes the folder lacked at the start."""
        return sum(self._to_do[setup] for setup in part.setups)

    def _run(self, on_batch: Callable[[Batch], None] | None) -> RunStats:
        context, folder = self._context, self.options.folder
        stats = RunStats(self._to_do.total(), any(setup.has_untracked_cost for setup in self._to_do))
        self._tell_notices()
        if context.ledger:
            waiting = "The same command is running on this folder. Waiting for it, so that both keep to one max_cost."
            self._held.enter_context(one_at_a_time(folder, f"plan-{self.plan.plan_id}", waiting))
            context.ledger.start(past_spend(self.plan.with_models(), folder))
        display = Display(stats)
        collector = Collector(self._writer, context, display, on_batch)
        runner = Runner(context, display, play_episodes, collector.collect, collector.give_up)
        try:
            with runner.running(collector.flush_if_due):
                for stage in self._climb.stages():  # one, unless it climbs a ladder
                    self._play_stage(stage, runner)
                    collector.flush()
                    stats.to_do = self._left_in(self._climb.needed())
        finally:
            collector.flush()
        stats.stop_reason = collector.write_error or stats.stop_reason
        return stats

    def _tell_notices(self) -> None:
        notices = self._cluster.check_workers(self._context, self.unfinished.setups) if self._cluster else self._notices
        for pool in self._pools:
            notices += preflight.local_notice(pool.part_of(self.plan), self._stored, pool.slots)
        if self._context.ledger:
            notices += preflight.untracked_costs(self.plan)
        for notice in notices:
            tell(notice)

    def _play_stage(self, stage: Plan, runner: Runner[Episode, Batch]) -> None:
        self._writer.save_plan(stage.plan_id, stage.tables())
        for pool in self._pools:
            part = pool.part_of(stage)
            if count := self._left_in(part):
                episodes = (episode for episode in part if episode.episode_id not in self._stored)
                runner.run(pool, episodes if pool.is_scripted else _by_urgency(episodes, self.options.folder), count)

    def _warn_of_earlier_versions(self) -> None:
        folder, ids = self.options.folder, {episode.episode_id for episode in self.plan.with_models()}
        with suppress(StorageError):  # it only saves time
            record_findings(folder, folder)
        for notice in legacy_notices(folder.files("episodes"), ids, self.options.out):
            warn(notice)

    def _summary(self, stats: RunStats, planned: int, done: int) -> Iterator[str]:
        out, earlier = self.options.out, planned - stats.to_do
        yield f"{done:,} of {planned:,} episodes are done" + (f", {earlier:,} of them earlier." if earlier else ".")
        if stats.to_do:
            yield f"This run: {_counts(stats.statuses) or 'no episode ended'}; {stats.usage}."
        yield from self._climb.notes()
        if stats.cap:
            spent = f"{dollars(stats.cap.spent)} of {dollars(stats.cap.limit)}"
            if any(setup.has_untracked_cost for setup in self.plan.setups):
                seen = f" The calls that it made itself came to {spent}." if stats.cap.spent else ""
                yield f"Spent: unknown, since symexp cannot see what your own agent calls by itself.{seen}"
            else:
                yield f"Spent {spent}, with earlier runs, and with unanswered requests at their most."
        if stats.failures:
            yield f"Failed tries, left out of every mean: {_counts(stats.failures)}. See {out}/attempts."
            if done < planned:
                yield FAILED_TRIES_BIAS
        yield f"Results: {out}"
        if done:
            yield next_command(out)

    @cached_property
    def _ids(self) -> set[str]:
        return {episode.episode_id for episode in self.plan}

    def _metric(self) -> float | None:
        """Returns the mean of `metric`. By default that is success, or the reward on a task that has no success."""
        folder = self.options.folder
        for name in [self.options.metric] if self.options.metric else ["success", "reward"]:
            if name in _COLUMN_METRICS:
                scores = folder.rows("episodes", "episode_id", name)
            else:
                metrics = folder.rows("metrics", "episode_id", "name", "value")
                scores = ((key, value) for key, own_name, value in metrics if own_name == name)
            if values := {key: value for key, value in scores if value is not None and key in self._ids}:
                return fmean(values.values())
        return None


class Collector:
    """Gathers the workers' batches, and has the writer commit their rows now and then."""

    def __init__(
        self, writer: Writer, context: RunContext, display: Display, on_batch: Callable[[Batch], None] | None
    ) -> None:
        self._writer, self._context, self._display, self._on_batch = writer, context, display, on_batch
        self._pending: list[Batch] = []
        self._pending_steps = 0
        self._flush_at = time.monotonic() + _FLUSH_SECONDS
        self._busy = threading.RLock()
        self.write_error: str | None = None

    def collect(self, batch: Batch) -> None:
        done, failed = (batch[table]["episode_id"].to_pylist() for table in ("episodes", "attempts"))
        statuses, failures = (batch[table]["status"].to_pylist() for table in ("episodes", "attempts"))
        with self._busy:
            if done or failed:
                self._pending.append(batch)
                self._pending_steps += len(batch["steps"])
                self._context.state.note_progress(done, failed)
            self._display.episodes_over(
                [*batch["calls"]["episode_id"].unique().to_pylist(), *failed], statuses, failures
            )
            if self._on_batch and done:
                self._on_batch(batch)
            if self._pending_steps >= _FLUSH_STEPS:
                self.flush()

    def give_up(self, episode: Episode, reason: str) -> None:
        self.collect(failed_job(self._context, episode, reason))

    def flush_if_due(self) -> None:
        if time.monotonic() >= self._flush_at:
            self.flush()

    def flush(self) -> None:
        with self._busy:
            try:
                if self._pending:
                    self._writer.commit(merge(self._pending))
                    self._pending, self._pending_steps, self.write_error = [], 0, None
            except (StorageError, UsageError) as error:
                self.write_error = str(error)
                self._context.state.raise_flag(STOP_ALL, self.write_error)
            self._flush_at = time.monotonic() + _FLUSH_SECONDS


def _by_urgency(episodes: Iterable[Episode], folder: Folder) -> list[Episode]:
    """Started episodes first, since money is sunk in them; but last any that keep failing and block others."""
    failures = Counter(episode_id for (episode_id,) in folder.rows("attempts", "episode_id"))

    def urgency(episode: Episode) -> tuple[bool, bool]:
        return failures[episode.episode_id] > 1, not folder.journal(episode.episode_id).exists()

    return sorted(episodes, key=urgency)


def _connect(address: str, stack: ExitStack) -> "Cluster":
    if find_spec("distributed") is None:
        raise UsageError("cluster= needs the extra `cluster`. In a checkout, run pip install '.[cluster]'.")
    from symexp.sweep.cluster import connect

    return stack.enter_context(connect(address))


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def _check_metric(plan: Plan, metric: str | None) -> None:
    known = {*_COLUMN_METRICS, *(name for setup in plan.setups for name in setup.task.metrics)}
    if metric is not None and metric not in known:
        raise UsageError(f"metric cannot be {metric}. {suggest(metric, known)}")
