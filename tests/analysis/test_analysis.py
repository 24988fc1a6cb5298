"""What the analysis makes of rows with known figures."""

import warnings

import pytest

import symexp
from symexp.core.protocols import FAILED_TRIES_BIAS
from tests.support.results import episode, store, summary


@pytest.fixture
def analysis(cli):
    def of(episodes, missing=(), *flags):
        store(episodes, missing)
        return cli.json("analyze", *flags)[0]

    return of


def report(**options):
    with warnings.catch_warnings(action="ignore"):
        return symexp.analyze(**options)


def test_means_go_by_repeat_then_world_then_cell_and_drop_nulls(analysis):
    counts = {"exploration_steps": 10, "exploration_error_count": 1, "cost": 0.5}
    found = analysis(
        [
            *(
                episode("s", "a", 0, False, error, repeat, steps=30, **counts)
                for repeat, error in enumerate((0.0, 0.2, None))
            ),
            episode("s", "a", 1, error=0.5, steps=10, **counts),
            episode("s", "a", 2, error=None, steps=20, **counts),
            episode("s", "b", 0, error=0.9, steps=6, invalid_actions=3, **counts | {"exploration_error_count": 7}),
        ]
    )
    assert [row["exploration_error"] for row in found["cells"]] == pytest.approx([0.3, 0.9])
    expected = {
        **{"episodes": 6, "worlds": 4, "steps": 13, "solved_steps": 10.5, "invalid_share": 0.25, "success": 5 / 6},
        **{"exploration_error": 0.6, "exploitation_error": None, "pooled_exploration_error": 0.2},
        **{"cost": 3, "input_tokens": None},
    }
    assert {key: found["systems"][0][key] for key in expected} == pytest.approx(expected)


def test_a_fit_uses_only_shared_worlds_and_the_families_do_not_narrow_each_other(analysis):
    episodes = [episode(f"walk{n}", seed=seed, success=seed == 0) for n in range(3) for seed in range(4 - n)]
    found = analysis(episodes + [episode(system, cell) for system in ("llm1", "llm2") for cell in "xy"])
    models, (scripted,) = found["regression"], found["other_regressions"]
    assert (models["family"], models["point"], models["exploration"]["n"]) == ("language models", "system and cell", 4)
    assert (scripted["shared_worlds"], scripted["all_worlds"], scripted["point"]) == (2, 4, "system")
    assert report().table("points").filter(family="scripted agents")["success"].to_list() == [0.5] * 3


def test_a_repeat_that_one_system_has_not_finished_is_left_out_for_all(cli):
    episodes = [episode(f"walk{n}", success=False) for n in range(3)]
    store(episodes + [episode(f"walk{n}", repeat=1) for n in (1, 2)], [episode("walk0", repeat=1)])
    assert report().table("points")["success"].to_list() == [0, 0, 0]


def test_a_system_that_never_finished_an_episode_is_listed_and_narrows_no_fit(analysis):
    found = analysis([episode(f"walk{n}") for n in range(3)], [episode("walk9")])
    assert found["regression"]["shared_worlds"] == 1
    assert [found["systems"][-1][key] for key in ("system", "planned", "episodes", "success")] == ["walk9", 1, 0, None]
    assert "in no ranking or fit: walk9" in found["warnings"][-1]


def test_families_too_small_to_fit_alone_are_fitted_together(analysis):
    assert (
        analysis([episode(name) for name in ("llm1", "llm2", "walk1", "walk2")])["regression"]["family"]
        == "all systems"
    )


def test_a_half_done_sweep_is_not_ranked_on_its_early_winners(analysis):
    """The hare has finished only worlds that it solved. The tortoise solved those too, and more."""
    tortoise = [episode("llm_tortoise", seed=seed, success=seed < 15) for seed in range(20)]
    hare = [episode("llm_hare", seed=seed) for seed in range(20)]
    found = analysis(tortoise + hare[:10], hare[10:])
    assert [(row["success"], row["episodes"], row["planned"]) for row in found["systems"]] == [
        (1, 10, 20),
        (0.75, 20, 20),
    ]
    assert (found["complete"], "unfinished: only 30 of 40" in found["warnings"][0]) == (False, True)
    assert (
        report().findings[0] == "So far, on the 10 worlds that both have finished, no system leads in success: "
        "each has 100.0%."
    )
    with pytest.warns(UserWarning, match="unfinished.*`symexp remove multirun/default --unfinished`"):
        symexp.analyze()


@pytest.mark.parametrize(
    ("wins", "verdict"), [(8, "unlikely to be chance, p = 0.0078"), (3, "could be chance, p = 0.25;")]
)
def test_the_finding_says_who_leads_and_whether_the_data_can_tell(cli, wins, verdict):
    store([episode(name, seed=seed, success=name == "b" or seed >= wins) for name in "ab" for seed in range(10)])
    assert "b has the highest success, 100.0% against" in report().findings[0]
    assert verdict in report().findings[0]


def test_a_clear_difference_in_error_is_a_finding_though_success_ties(cli):
    rates = {"llm": 0.3, "llm_memory": 0.1}
    store([episode(agent, seed=seed, error=error) for agent, error in rates.items() for seed in range(10)])
    assert "though its exploration error is clearly lower (0.100 against 0.300)" in report().findings[1]


def test_memory_and_steering_are_compared_by_default_each_adjusted_alone(analysis):
    systems = [("llm", "default", 0), ("llm_memory", "default", 8), ("llm", "default-explore", 6)]
    episodes = [
        episode(agent, "a", seed, seed < wins, prompt=prompt) for agent, prompt, wins in systems for seed in range(12)
    ]
    found = analysis([*episodes, episode("llm", model="other"), episode("llm_memory", "b")])
    tests = [
        [row[key] for key in ("first", "second", "worlds", "test", "p", "p_holm")]
        for row in found["comparisons"]
        if row["metric"] == "success"
    ]
    assert tests == [
        ["llm m default-explore", "llm m default", 12, "McNemar", pytest.approx(2 / 64), pytest.approx(2 / 64)],
        ["llm_memory m default", "llm m default", 12, "McNemar", pytest.approx(2 / 256), pytest.approx(2 / 256)],
    ]


def test_repeats_are_paired_by_world(analysis):
    episodes = [
        episode(agent, "a", seed, agent != "llm", repeat=repeat)
        for agent in ("llm", "llm_memory")
        for seed in range(4)
        for repeat in range(5)
    ]
    success = analysis(episodes)["comparisons"][0]
    assert [success[key] for key in ("worlds", "test", "p", "difference")] == [4, "sign-flip", 2 / 16, 1]


def test_compare_pairs_systems_that_differ_in_one_key_only(cli, analysis):
    episodes = [episode("llm", model=model, settings={"temperature": heat}) for model in "xy" for heat in (0, 1)]
    pairs = {(row["first"], row["second"]) for row in analysis(episodes, (), "--compare", "temperature")["comparisons"]}
    assert pairs == {(f"llm {model} default temperature=1", f"llm {model} default temperature=0") for model in "xy"}
    assert "finds no two runs" in cli.refused("analyze", "--compare", "prompt")
    assert "no shared worlds to pair" in cli.refused("analyze", "--compare", "cell")


def test_systems_with_many_invalid_steps_are_marked_and_the_fit_is_shown_without_them(analysis):
    sound = [
        episode(f"llm{n}", seed=seed, success=seed < 2 + n % 2, error=0.1 + n / 100)
        for n in range(4)
        for seed in range(4)
    ]
    broken = [episode("llm_broken", seed=seed, success=False, error=0.9, invalid_actions=9) for seed in range(4)]
    fit = analysis(sound + broken)["regression"]
    assert fit["many_invalid"] == ["llm_broken m default"]
    assert fit["exploration"]["r2"] > 0.7 > 0.3 > fit["exploration"]["without_many_invalid"]["r2"]


def test_labels_show_the_settings_that_differ(analysis):
    long = "Explore every corner of the map before anything "
    settings = [{"note": long + "else"}, {"note": long + "more"}]
    systems = analysis([episode("llm", model="x"), *(episode("llm", model="y", settings=one) for one in settings)])[
        "systems"
    ]
    assert (systems[0]["system"], systems[0]["settings"]) == ("llm x default", {})
    assert systems[1]["system"] != systems[2]["system"]
    assert systems[1]["system"].startswith('llm y default note="Explore every')
    assert {row["settings"]["model.note"] for row in systems[1:]} == {one["note"] for one in settings}


def test_by_model_never_averages_two_configurations(cli, analysis):
    episodes = [episode(agent, cell, model=model) for agent in ("llm", "llm_memory") for model in "xy" for cell in "ab"]
    found = analysis([*episodes, episode("walk")], (), "--where", "agent!=llm_memory", "--by", "model")
    assert [row["system"] for row in found["systems"]] == ["x", "y", "walk"]
    assert "they differ in agent. Keep one with --where agent=VALUE" in cli.refused("analyze", "--by", "model")
    split = cli.json("analyze", "--where", "model=x", "--by", "agent,cell")[0]
    assert [row["system"] for row in split["systems"]] == [
        f"{agent} cell={cell}" for agent in ("llm", "llm_memory") for cell in "ab"
    ]
    assert {row["first"] for row in split["comparisons"]} == {"llm_memory cell=a", "llm_memory cell=b"}


@pytest.mark.parametrize(
    ("conditions", "count"),
    [
        (["seed=0,2"], 6),
        (["cell=low*"], 6),
        (["model=null"], 3),
        (["model!=m"], 3),
        (["agent=llm", "model!=null"], 6),
        (["alpha=3.0", "seed!=0"], 6),
        (["exploit_only=False"], 9),
    ],
)
def test_where(analysis, conditions, count):
    episodes = [
        episode(agent, cell, seed)
        for agent, cell in (("llm", "low_a"), ("llm", "high"), ("walk", "low_a"))
        for seed in range(3)
    ]
    found = analysis(episodes, (), *(part for condition in conditions for part in ("--where", condition)))
    assert sum(row["episodes"] for row in found["systems"]) == count


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--where", "agnet=llm"], "Did you mean agent?"),
        (["--where", "agent=lm"], "No episode has agent=lm. There are: llm."),
        (["--where", "agent"], "Write KEY=VALUE"),
        (["--where", "agent!=llm"], "leaves no episode"),
        (["--where", "success=true"], "biases every figure"),
        (["--where", "name=llm"], "could be agent.name or env.name"),
        (["--by", "status"], "by how they ended"),
    ],
)
def test_bad_flags(cli, flags, named):
    store([episode("llm")])
    assert named in cli.refused("analyze", *flags)


def test_findings_name_no_family_when_all_are_fitted_together(cli):
    names = ("llm1", "llm2", "walk1", "walk2")
    store([episode(name, success=n < 2, error=0.1 + n / 10) for n, name in enumerate(names)])
    assert "Regression of success on error. 4 systems on 1 world.\n  Exploration: R²" in summary()


def test_systems_that_the_findings_do_not_describe_are_counted(cli):
    store([episode(f"{kind}{n}", success=False) for kind in ("llm", "walk") for n in range(7)])
    assert "The tables have the other 7 systems." in report().findings


def test_failed_tries_are_said_to_bias_the_system_that_had_them(analysis):
    done = [episode(name) for name in ("llm_a", "llm_b")]
    failed = [episode("llm_a", seed=seed, status="provider_error") for seed in (1, 2)]
    found = analysis(done, [*failed, episode("llm_b", seed=1)])
    assert found["warnings"][1:] == [f"Failed tries left out 2 episodes of m + llm_a. {FAILED_TRIES_BIAS}"]


@pytest.mark.parametrize("flags", [(), ("--by", "model"), ("--label", "disguised=GPT")])
def test_simulated_models_are_called_so_and_share_no_fit(analysis, flags):
    simulated = [episode("llm", model="disguised", settings={"backend": "simulated"}, success=False)]
    found = analysis([*simulated, episode("llm", model="real"), episode("walk1"), episode("walk2")], (), *flags)
    (row,) = (row for row in found["systems"] if row["model"] == "disguised")
    assert ("(simulated)" in row["system"], "(simulated)" in row["label"]) == (True, True)
    fits = [(fit["family"], fit["exploration"]["n"]) for fit in (found["regression"], *found["other_regressions"])]
    assert fits == [("systems that are not simulated", 3), ("simulated models", 1)]
