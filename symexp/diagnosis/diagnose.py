"""A diagnosis from start to end. See docs/causes.md."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from symexp.analysis.cautions import of_unfinished_parents, unfinished_beside
from symexp.analysis.diagnoses import Diagnoses
from symexp.analysis.options import select
from symexp.analysis.systems import Grouped, Units, group
from symexp.config.subset import read_changes
from symexp.core.errors import StorageError, UsageError
from symexp.core.rng import checked_seed
from symexp.diagnosis.asking import Row, ask, describe_sample, from_journal
from symexp.diagnosis.restore import ACCESS
from symexp.diagnosis.sample import SampledEpisode, diagnosable, draw_sample
from symexp.io.terminal import dollars, listed, tell
from symexp.models.backends import backend_of
from symexp.models.failures import ProviderError, Stopped
from symexp.models.keys import ENV_FILE, load_env_file
from symexp.store.folder import DEFAULT_OUT, Folder
from symexp.store.reader import load_results, results_folder
from symexp.store.running import STOP_ALL, RunState, one_at_a_time, open_state
from symexp.store.writer import write_diagnosis
from symexp.sweep import preflight
from symexp.sweep.context import RunContext, recorded_model
from symexp.sweep.estimate import past_spend
from symexp.sweep.plan import RunOptions
from symexp.sweep.progress import Display, RunStats
from symexp.sweep.runner import Runner, pools_for

_KEYS = ("seed", "max_cost", "dry_run", "on_change", "concurrency", "workers", *(f"model.{key}" for key in ACCESS))


@dataclass
class Diagnosed:
    found: Diagnoses
    """Of the systems whose every sampled step has been asked."""
    estimate: list[str] = field(default_factory=list)
    """Of a dry run."""
    spending: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Empty if all is done."""
    cautions: list[str] = field(default_factory=list)


@dataclass
class Answers:
    rows: dict[str, list[Row]] = field(default_factory=dict)
    """By episode, for those whose every step is done."""
    problems: list[str] = field(default_factory=list)
    spending: list[str] = field(default_factory=list)


def diagnose(
    out: Path | None, where: Sequence[str], steps: int, overrides: Sequence[str], config_dir: Path | None = None
) -> Diagnosed:
    if isinstance(steps, bool) or not isinstance(steps, int) or steps < 1:
        raise UsageError(f"The number of steps cannot be {steps!r}. It is a whole number from 1.")
    _refuse_other_systems(overrides)
    changes = read_changes("diagnose", _KEYS, overrides, config_dir)
    if len(changes.variants) > 1 or len(changes.seeds) > 1:
        raise UsageError("A diagnosis takes one value for each setting. Choose among the stored systems with --where.")
    options = RunOptions.read(changes.options)
    folder = results_folder(out or Path(DEFAULT_OUT))
    load_env_file(ENV_FILE)
    with ExitStack() as stack:
        # From the start, so that no episode is removed between being read and being diagnosed.
        state = None if options.dry_run else stack.enter_context(open_state(folder))
        stored = load_results([folder.path])
        results = diagnosable(select(stored, where, by_outcome=False))
        seed, access = checked_seed(changes.seeds[0]), changes.variants[0]["model"].patch
        sample = draw_sample(results, steps, seed, access, accepts_changes=options.on_change == "accept")
        grouped = group(results, [], Units(), {})
        names = {system.system_id: grouped.names[label] for label, system in grouped.systems.items()}
        if state is None:
            estimate = describe_sample(sample, folder.of_diagnoses, names, options.max_cost)
            outcome = Diagnosed(Diagnoses(grouped, []), list(estimate))
        else:
            answers = _answers_to(list(chain.from_iterable(sample.values())), folder.of_diagnoses, state, options)
            outcome = _store(sample, answers, grouped, names)
    return replace(outcome, cautions=list(of_unfinished_parents(unfinished_beside(results, stored), "sampled steps")))


def _answers_to(episodes: Sequence[SampledEpisode], journals: Folder, state: RunState, options: RunOptions) -> Answers:
    """Takes what the journals have, and asks for the rest with a sweep's runner, cap and retries."""
    answers = Answers()
    for sampled in episodes:
        if (rows := from_journal(sampled, journals)) is not None:
            answers.rows[sampled.episode_id] = rows
    if to_do := [sampled for sampled in episodes if sampled.episode_id not in answers.rows]:
        setups = [sampled.setup for sampled in to_do]
        if options.max_cost is not None:
            preflight.check_prices(setups)
        for notice in preflight.check_models(setups):
            tell(notice)
        with (
            one_at_a_time(journals, "diagnosis", "Another diagnosis is running on this folder. Waiting for it."),
            closing(RunContext(journals, state, options.concurrency, options.max_cost, None)) as context,
        ):
            if context.ledger:
                context.ledger.start(past_spend(episodes, journals))
            _run(to_do, context, options, answers)
    return answers


def _run(episodes: Sequence[SampledEpisode], context: RunContext, options: RunOptions, answers: Answers) -> None:
    stats = RunStats(len(episodes))
    display = Display(stats)

    def collect(result: tuple[str, list[Row] | None]) -> None:
        episode_id, rows = result
        if rows is not None:
            answers.rows[episode_id] = rows
        display.episodes_over([episode_id], [] if rows is None else ["asked"])

    def give_up(sampled: SampledEpisode, reason: str) -> None:
        answers.problems.append(f"Episode {sampled.episode_id[:8]} was not diagnosed. {reason}")

    runner = Runner(context, display, _ask_about, collect, give_up)
    with runner.running():
        for together in _in_turns(episodes, is_capped=options.max_cost is not None):
            (pool,) = pools_for([sampled.setup for sampled in together], options)
            if backend_of(pool.setups[0].model).parallelism == "processes":  # done before a worker would have started
                pool = replace(pool, slots=1)
            runner.run(pool, together, len(together))
    answers.problems += stats.problems(is_complete=False, at_the_cap="Raise it, or lower --steps.")
    answers.spending.append(f"This run: {stats.usage}.")
    if stats.cap:
        answers.spending.append(
            f"Spent {dollars(stats.cap.spent)} of {dollars(stats.cap.limit)}, with earlier diagnoses."
        )


def _in_turns(episodes: Sequence[SampledEpisode], *, is_capped: bool) -> Iterable[list[SampledEpisode]]:
    """Served models run together. Under a cap they take turns, since only a whole sample gives a diagnosis."""
    turns: dict[str, list[SampledEpisode]] = defaultdict(list)
    for sampled in episodes:
        shares_threads = backend_of(sampled.setup.model).parallelism == "threads" and not is_capped
        turns["" if shares_threads else sampled.row["system_id"]].append(sampled)
    return turns.values()


def _ask_about(context: RunContext, job: list[SampledEpisode]) -> tuple[str, list[Row] | None]:
    """Runs in a worker. Returns the episode's id, and its rows unless the calls stopped early."""
    (sampled,) = job  # only scripted agents get several episodes in a job
    episode_id, title = sampled.episode_id, sampled.setup.model.title
    calls = max(1, sum(note is not None for step in sampled.steps for note in step.probe.notes))
    try:
        with recorded_model(context, sampled.setup, episode_id, calls, "any") as (recorder, warn):
            return episode_id, ask(sampled, recorder, warn)
    except Stopped:
        pass
    except StorageError as error:
        context.state.raise_flag(STOP_ALL, str(error))
    except ProviderError as error:
        context.state.post("failure", topic=title, text=f"{title}, episode {episode_id[:8]}: {error}")
    return episode_id, None


def _store(
    sample: Mapping[str, Sequence[SampledEpisode]], answers: Answers, grouped: Grouped, names: Mapping[str, str]
) -> Diagnosed:
    """Writes the diagnosis of each system whose every sampled step has its answers."""
    results = grouped.results
    done = [key for key, own in sample.items() if all(sampled.episode_id in answers.rows for sampled in own)]
    for system_id in done:
        drawn_from = results.episodes.filter(system_id=system_id).height
        rows = (row | {"drawn_from": drawn_from} for one in sample[system_id] for row in answers.rows[one.episode_id])
        write_diagnosis(results.folders[0], system_id, rows)
    problems = []
    if unfinished := [names[key] for key in sample if key not in done]:
        # The steps that were asked first are the early ones, so a part of the sample would mislead.
        problems = [
            *answers.problems,
            f"There is no diagnosis of {listed(unfinished)} yet, since some of the sampled steps have no answer. "
            "Run the same command again to go on. Every reply so far is kept, and is not paid for twice.",
        ]
    return Diagnosed(Diagnoses(grouped, done), spending=answers.spending, problems=problems)


def _refuse_other_systems(overrides: Sequence[str]) -> None:
    for key in (line.partition("=")[0].lstrip("+~") for line in overrides):
        if key == "out":
            raise UsageError("A diagnosis is stored beside its episodes. Give their folder alone, without out=.")
        if key.partition(".")[0] in ("agent", "prompt", "model", "env") and key not in _KEYS:
            raise UsageError(
                f"{key} cannot be set, since a diagnosis asks each stored system as it was. To choose among them, use "
                f"--where {key}=VALUE. To try another agent, prompt or model on these episodes, use symexp fork."
            )
