import json
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import linregress
from symexp.report.fits import ALL_SYSTEMS, LANGUAGE_MODELS, SCRIPTED, fit_families
from symexp.report.labels import system_labels
from symexp.report.means import cell_means, system_means
from symexp.report.regression import Line, NoLine, Point, Regression
from symexp.report.results import Results

from symexp.store.batch import Rows
from tests.support.commands import finish


def episode(system, cell="a", seed=0, success=True, error=0.1, **more):
    return {
        **{
            "system_id": system,
            "cell": cell,
            "seed": seed,
            "repeat": 0,
            "world_id": f"{cell}{seed}",
            "success": success,
        },
        **{"exploration_error": error, "steps": 10, "invalid_actions": 0, "model": "m" if "llm" in system else None},
        **more,
    }


def frame(episodes):
    rows = Rows("episodes")
    for row in episodes:
        rows.add(row)
    return pl.DataFrame(rows.to_arrow())


def fits_of(episodes, missing=()):
    labels = {row["system_id"]: row["system_id"] for row in episodes}
    return {fit.family: fit for fit in fit_families(Results(frame(episodes), frame(missing)), labels)}


def test_means_go_by_repeat_then_world_then_cell_and_drop_nulls():
    episodes = [
        *(episode("s", "a", 0, error=error, success=False, steps=30) for error in (0.0, 0.2, None)),
        episode("s", "a", 1, error=0.5, steps=10),
        episode("s", "a", 2, error=None, steps=20),
        episode("s", "b", 0, error=0.9, steps=6, invalid_actions=3),
    ]
    cells = cell_means(frame(episodes))
    assert cells["exploration_error"].to_list() == pytest.approx([0.3, 0.9])
    (total,) = system_means(cells).to_dicts()
    assert total == {
        **{"system_id": "s", "episodes": 6, "steps": 13, "solved_steps": 10.5, "invalid_share": 0.25},
        **{"success": pytest.approx(5 / 6), "exploration_error": pytest.approx(0.6), "exploitation_error": None},
    }


def test_both_fits_agree_with_scipy_and_treat_zeros_and_nulls_apart():
    rng = random.Random(0)
    pairs = [(rng.uniform(0.01, 0.6), rng.random()) for _ in range(12)]
    regression = Regression([Point("s", None, *pair) for pair in [*pairs, (0.0, 1.0), (None, 0.5)]])
    errors, successes = np.array(pairs).T
    for line, n, expected in [
        (regression.logarithmic, 12, linregress(np.log10(errors), successes)),
        (regression.linear, 13, linregress([*errors, 0], [*successes, 1])),
    ]:
        assert line == Line(*map(pytest.approx, (expected.slope, expected.intercept, expected.rvalue**2)), n)
    assert (len(regression.zeros), len(regression.undefined)) == (1, 1)


@pytest.mark.parametrize(
    ("pairs", "reason"),
    [
        ([(0.1, 1), (0.2, 0)], "it needs 3 points and has 2"),
        ([(0.1, 0), (0.2, 0), (0.3, 0)], "success is 0% at every point"),
        ([(0.3, 0), (0.1 + 0.2, 1), (0.3, 1)], "the error rate is the same at every point"),
    ],
)
def test_no_fit_comes_with_its_reason(pairs, reason):
    assert Regression([Point("s", None, *pair) for pair in pairs]).logarithmic == NoLine(reason)


def test_a_fit_uses_only_shared_worlds_and_the_families_do_not_narrow_each_other():
    episodes = [episode(f"walk{n}", seed=seed, success=seed == 0) for n in range(3) for seed in range(4 - n)]
    episodes += [episode(system, cell) for system in ("llm1", "llm2") for cell in "xy"]
    fits = fits_of(episodes)
    assert (fits[SCRIPTED].shared_worlds, fits[SCRIPTED].all_worlds, fits[SCRIPTED].per_cell) == (2, 4, False)
    assert [point.success for point in fits[SCRIPTED].regressions["exploration"].points] == [0.5] * 3
    points = fits[LANGUAGE_MODELS].regressions["exploration"].points
    assert [point.name for point in points] == ["llm1 on x", "llm1 on y", "llm2 on x", "llm2 on y"]


def test_a_repeat_that_one_system_has_not_finished_is_left_out_for_all():
    episodes = [episode(f"walk{n}", success=False) for n in range(3)]
    early_winners = [episode(f"walk{n}", repeat=1) for n in (1, 2)]
    fit = fits_of(episodes + early_winners, missing=[episode("walk0", repeat=1)])[SCRIPTED]
    assert [point.success for point in fit.regressions["exploration"].points] == [0, 0, 0]


def test_a_system_that_never_finished_an_episode_narrows_no_fit():
    episodes = [episode(f"walk{n}") for n in range(3)]
    assert fits_of(episodes, missing=[episode("walk9")])[SCRIPTED].shared_worlds == 1


def test_families_too_small_to_fit_alone_are_fitted_together():
    assert list(fits_of([episode(system) for system in ("llm1", "llm2", "walk1", "walk2")])) == [ALL_SYSTEMS]


def test_labels_show_the_settings_that_differ():
    def system(number, agent, **config):
        return {"system_id": str(number), "agent": agent, "config": json.dumps({"env": {"alpha": number}, **config})}

    long = "Explore every corner of the map before anything "
    rows = [
        system(0, "a", model={"sampling": {"temperature": 0}, "name": "m"}),
        system(1, "a", model={"sampling": {"temperature": 1}, "name": "m"}),
        system(2, "b", model={"sampling": {"temperature": 2}}),
        *(system(3 + number, "c", prompt={"strategy": long + end}) for number, end in enumerate(["else", "more"])),
    ]
    labels = system_labels(frame(rows))
    assert [labels[key] for key in "012"] == ["a temperature=0", "a temperature=1", "b"]
    assert labels["3"] != labels["4"]
    assert labels["3"].startswith('c strategy="Explore every')


def test_two_configurations_and_two_budgets_are_never_averaged(cli):
    cli.run("-m", "agent=lapse", "agent.explore_lapse=0,0.5", "env.alpha=1,3", "seed=0,1")
    lines = cli("analyze").out.splitlines()
    assert [line for line in lines if line.startswith("lapse")] == ["lapse explore_lapse=0", "lapse explore_lapse=0.5"]
    assert sum(line.startswith("  low_easy alpha=1 ") for line in lines) == 2


def test_several_folders_count_a_shared_episode_once(cli):
    cli.run("-m", "agent=lapse", "seed=0,1", "out=one")
    assert "Next: symexp analyze 'the other'" in cli.run("-m", "agent=lapse", "seed=1,2", "out=the other").out
    result = cli("analyze", "one", "the other")
    assert next(line for line in result.out.splitlines() if "all cells" in line).split()[2:4] == ["3", "100.0%"]
    assert Path("one/report/regression.pdf").read_bytes().startswith(b"%PDF")


def test_a_single_episode_and_odd_names_still_give_a_report(cli):
    cli.run("agent=lapse", "env.alpha=0.01", "agent.name='$\\frac{$ [bold]'")
    result = cli("analyze")
    assert (result.code, "$\\frac{$ [bold]" in result.out, "nan" in result.out.lower()) == (0, True, False)
    assert "no fit, since it needs 3 points and has 0" in result.out


def test_a_folder_without_results_says_what_to_do(cli):
    assert "Run a sweep first" in cli.refused("analyze")
    cli.run("agent=random_walk", "agent._target_=tests.support.agents.Raising", "out=multirun/mine", expect=1)
    assert "These hold results: multirun/mine" in cli.refused("analyze")
    assert "no finished episode (1 planned, 1 failed tries)" in cli.refused("analyze", "multirun/mine")


def test_a_terminal_that_knows_only_ascii(cli):
    cli.run("-m", "agent=lapse", "agent.explore_lapse=0.2,0.6,1", "seed=0,1")
    result = finish(cli.spawn("-m", "symexp", "analyze", env={"PYTHONIOENCODING": "ascii"}))
    assert (result.code, "R\\xb2" in result.out) == (0, True), result
