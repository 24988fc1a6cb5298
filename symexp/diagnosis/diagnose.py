"""A diagnosis from start to end. See docs/causes.md."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from symexp.analysis.cautions import of_unfinished_parents, unfinished_beside
from symexp.analysis.diagnoses import Diagnoses
from symexp.analysis.options import select
from symexp.analysis.systems import Grouped, Units, group
from symexp.config.subset import read_changes
from symexp.core.errors import UsageError
from symexp.core.rng import checked_seed
from symexp.diagnosis.estimate import describe
from symexp.diagnosis.restore import ACCESS
from symexp.diagnosis.running import Answers, get_answers
from symexp.diagnosis.sample import SampledEpisode, diagnosable, draw_visits
from symexp.io.terminal import listed
from symexp.models.keys import ENV_FILE, load_env_file
from symexp.store.folder import DEFAULT_OUT
from symexp.store.reader import load_results, results_folder
from symexp.store.running import open_state
from symexp.store.writer import write_diagnosis
from symexp.sweep.options import RunOptions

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
    journals = folder.of_diagnoses
    load_env_file(ENV_FILE)
    with ExitStack() as stack:
        # From the start, so that no episode is removed between being read and being diagnosed.
        state = None if options.dry_run else stack.enter_context(open_state(folder))
        stored = load_results([folder.path])
        results = diagnosable(select(stored, where, by_outcome=False))
        seed, access = checked_seed(changes.seeds[0]), changes.variants[0]["model"].patch
        visits = draw_visits(results, steps, seed, access, accepts_changes=options.on_change == "accept")
        grouped = group(results, [], Units(), {})
        if state is None:
            estimate = describe(visits, journals, _names(grouped), options.max_cost)
            outcome = Diagnosed(Diagnoses(grouped, []), list(estimate))
        else:
            outcome = _store(visits, get_answers(visits, journals, state, options), grouped)
    return replace(outcome, cautions=list(of_unfinished_parents(unfinished_beside(results, stored), "sampled steps")))


def _names(grouped: Grouped) -> dict[str, str]:
    return {system.system_id: grouped.names[label] for label, system in grouped.systems.items()}


def _store(visits: Sequence[SampledEpisode], answers: Answers, grouped: Grouped) -> Diagnosed:
    """Writes the diagnosis of each system whose every sampled step has its answers."""
    results, folder, names = grouped.results, grouped.results.folders[0], _names(grouped)
    by_system: dict[str, list[SampledEpisode]] = defaultdict(list)
    for visit in visits:
        by_system[visit.row["system_id"]].append(visit)
    done = [key for key, own in by_system.items() if all(visit.row["episode_id"] in answers.rows for visit in own)]
    for system_id in done:
        drawn_from = results.episodes.filter(system_id=system_id).height
        rows = (row for visit in by_system[system_id] for row in answers.rows[visit.row["episode_id"]])
        write_diagnosis(folder, system_id, (row | {"drawn_from": drawn_from} for row in rows))
    problems = []
    if unfinished := [names[key] for key in by_system if key not in done]:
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
