"""`python -m symexp.run` is a Hydra app, and works with Hydra's own plug-ins."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import hydra
import pytest
import yaml
from hydra.experimental.callback import Callback

import symexp
from tests.support.commands import finish, python_path
from tests.support.models import KEY
from tests.support.server import Http, Say, error, good_player
from tests.support.tables import OUT, assert_same_results, everything_stored, only_episode, table

SWEEP = ("-m", "env=low_easy,low_hard", "agent=lapse,random_walk", "seed=0,1")
EVENTS = []


class Recording(Callback):
    def on_run_start(self, config, **_):
        EVENTS.append("run")

    def on_multirun_start(self, config, **_):
        EVENTS.append("multirun")

    def on_job_end(self, config, job_return, **_):
        EVENTS.append(job_return.return_value)


class Choice:
    def __init__(self, move):
        self.move = move


class Composed:
    """An agent with a part that Hydra makes."""

    def __init__(self, part, sort_key=None):
        self.part = part

    def reset(self, seed):
        logging.getLogger("my.agent").info("a line of my own")
        logging.getLogger("my.agent").debug("a detail of my own")

    def act(self, seen):
        return self.part.move


COMPOSED = (
    *("agent=random_walk", f"agent._target_={__name__}.Composed", "+agent.sort_key=name"),
    f"+agent.part={{_target_:{__name__}.Choice,move:left}}",
)


def app(cli, *arguments):
    result = cli("run", *arguments)
    assert result.code == 0, result
    return result


def test_info_lists_the_plug_ins_and_the_search_path(cli, bandit):
    shown = app(cli, "--info", "all", "-m", "env=glob(*)").out
    assert all(name in shown for name in ("EpisodeSweeper", "JoblibLauncher", "symexp_bandit", "Defaults List"))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("flag", ["--config-dir", "--config-path"])
def test_a_config_of_ones_own(cli, flag):
    Path("mine").mkdir()
    Path("mine/study.yaml").write_text("defaults: [config, {override agent: lapse}, _self_]\nseed: 7\nout: here")
    app(cli, flag, "mine", "--config-name", "study", "-m", "env=low_easy,low_hard")
    assert table("episodes", "here").select("agent", "seed").rows() == [("lapse", 7)] * 2


def test_a_file_that_two_swept_groups_choose_applies_to_that_combination_alone(cli):
    Path("mine/pair").mkdir(parents=True)
    Path("mine/study.yaml").write_text("defaults:\n  - config\n  - optional pair: ${env}_${agent}\n  - _self_\n")
    Path("mine/pair/low_hard_lapse.yaml").write_text("# @package _global_\nagent:\n  name: special\n")
    app(cli, "-cd", "mine", "-cn", "study", "-m", "env=low_easy,low_hard", "agent=oracle,lapse")
    assert sorted(table("episodes").select("env", "agent").rows()) == [
        ("low_easy", "lapse"),
        ("low_easy", "oracle"),
        ("low_hard", "oracle"),
        ("low_hard", "special"),
    ]


def test_cfg_shows_what_the_run_will_use(cli):
    shown = app(
        cli, "-m", "hydra.sweep.dir=elsewhere", "hydra.launcher.n_jobs=3", "experiment=search_budget", "--cfg", "job"
    )
    settings = yaml.safe_load(shown.out)
    assert (settings["out"], settings["workers"], settings["env"]["queries"]) == ("elsewhere", 3, 12)


def test_keys_that_only_swept_options_have(cli):
    app(cli, "-m", "env=glob(search/*)", "env.queries=3", "agent=uniform")
    app(cli, "experiment=search_budget", "env.queries=4", "agent=uniform", "seed=0", "out=résultats (2)")
    assert set(table("episodes")["budget"]) == {3}
    assert table("episodes", "résultats (2)")["budget"].to_list() == [4] * 3


@pytest.mark.slow
def test_completion_in_bash(cli):
    script = """eval "$(symexp run -sc install=bash)"; COMP_LINE="symexp run agent=llm_"; COMP_POINT=${#COMP_LINE}
    COMP_WORDS=(symexp run agent = llm_); COMP_CWORD=4; hydra_bash_completion; echo "${COMPREPLY[@]}" """
    places = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": python_path()}
    offered = subprocess.run(["bash", "-c", script], env=os.environ | places, capture_output=True, text=True).stdout
    assert sorted(word.removeprefix("agent=") for word in offered.split()) == ["llm_memory", "llm_summary"]


@pytest.mark.parametrize("mode", [[], ["-m"]], ids=["run", "multirun"])
def test_the_config_and_a_verbose_log_are_stored_with_no_key(cli, provider, monkeypatch, mode):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    echo = error(500, f"Bad key {KEY}", {"x-echo": KEY})
    provider.answer = lambda call: echo if call.number == 1 else Say(good_player(call).text)
    model = ["model=claude-haiku-4.5", f"model.api_base={provider.url}", "model.retry_wait=0.001"]
    result = app(cli, *mode, "env.alpha=0.2", *model, "hydra.verbose=true")
    assert yaml.safe_load(Path(OUT, ".hydra/config.yaml").read_text())["model"]["name"] == "anthropic/claude-haiku-4-5"
    assert "env.alpha=0.2" in Path(OUT, ".hydra/overrides.yaml").read_text()
    log = Path(OUT, "symexp.log").read_text()
    assert ("retrying" in log, "[DEBUG]" in log and "step 1" in log) == (True, True)
    assert "LiteLLM" not in result.out + result.err + log
    assert KEY not in result.out + result.err + log + everything_stored()


def test_a_key_that_hydra_would_copy_into_its_files_is_refused(cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert KEY not in cli.refused("run", "agent=lapse", "hydra.job.env_copy=[OPENAI_API_KEY]")


def test_an_agents_parts_are_instantiated_and_its_logging_is_hydras(cli):
    result = app(cli, *COMPOSED)
    assert set(table("steps")["action"]) == {"left"}
    assert ("a line of my own" in result.err, "a detail" in result.err) == (True, False)
    assert "a detail of my own" in app(cli, *COMPOSED, "seed=1", "hydra.verbose=my.agent").err
    assert "my own" not in app(cli, *COMPOSED, "seed=2", "hydra/job_logging=disabled").err


@pytest.mark.parametrize(("mode", "event"), [([], "run"), (["-m"], "multirun")])
def test_callbacks_get_the_metric(cli, mode, event):
    EVENTS.clear()
    app(cli, *mode, "agent=lapse", "metric=steps", f"+hydra.callbacks.mine._target_={__name__}.Recording")
    assert [event, only_episode()["steps"]] == EVENTS


@pytest.mark.parametrize(
    "plug_in",
    [
        ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
        pytest.param(["hydra/sweeper=basic", "hydra.launcher.n_jobs=2"], marks=pytest.mark.slow),
        pytest.param(["hydra/launcher=submitit_local"], marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_stock_plug_in_gives_the_same_results(cli, plug_in):
    cli.run(*SWEEP, "out=ours")
    result = finish(cli.start(*SWEEP, *plug_in))
    assert result.code == 0, result
    assert_same_results(OUT, "ours")
    assert cli.json("analyze")[0]["complete"]


@pytest.mark.slow
def test_a_launched_job_that_fails_leaves_the_sweep_unfinished_and_only_it_is_launched_again(cli, provider):
    sweep = ["-m", "agent=llm,lapse", "seed=0,1", "env.alpha=0.3", "hydra/launcher=submitit_local", *provider.model()]
    provider.answer = lambda _: Http(401)
    result = finish(cli.start(*sweep))
    assert (result.code, "2 of 4 episodes are done" in result.out, "HTTP 401" in result.err) == (1, True, True)
    assert not cli.json("analyze")[0]["complete"]
    provider.answer = good_player
    result = finish(cli.start(*sweep))
    assert (result.code, "#0" in result.out, "#1" in result.out) == (0, True, False)


@pytest.mark.slow
def test_optuna_optimises_the_returned_metric(cli):
    search = [
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=6",
        "hydra.sweeper.n_jobs=1",
        "hydra.sweeper.sampler.seed=0",
    ]
    settings = ["agent=lapse", "agent.explore_lapse=interval(0,1)", "seed=[0,1,2]", "metric=exploration_error"]
    result = finish(cli.start("-m", *search, *settings))
    assert result.code == 0, result
    means = table("episodes").group_by("system_id").agg("exploration_error")["exploration_error"].list.mean()
    assert len(means) == 6
    assert yaml.safe_load(Path(OUT, "optimization_results.yaml").read_text())["best_value"] == pytest.approx(
        means.min()
    )


def test_run_sweep_returns_its_outcome_and_leaves_the_callers_hydra_and_logging_alone(cli, provider):
    Path("theirs").mkdir()
    Path("theirs/config.yaml").write_text("rate: 3")
    handlers = list(logging.getLogger().handlers)
    with hydra.initialize_config_dir(str(Path("theirs").absolute()), version_base="1.3"):
        result = symexp.run_sweep(*SWEEP[1:], "out=résultats")
        assert hydra.compose("config").rate == 3
    assert logging.getLogger().handlers == handlers
    assert (result.folder, result.planned, result.done, result.complete) == (Path("résultats").absolute(), 8, 8, True)
    assert result.metric == table("episodes", "résultats")["success"].mean()

    provider.answer = lambda _: Http(401)
    stopped = symexp.run_sweep(*provider.model())
    assert (stopped.complete, "HTTP 401" in stopped.problems[0]) == (False, True)
    with pytest.raises(symexp.UsageError, match="Did you mean lapse"):
        symexp.run_sweep("agent=lapes")


def test_another_hydra_app_sees_none_of_symexps_configs(cli, bandit):
    Path("theirs").mkdir()
    with hydra.initialize_config_dir(str(Path("theirs").absolute()), version_base="1.3"):
        sources = hydra.compose(return_hydra_config=True).hydra.runtime.config_sources
    assert [source.provider for source in sources] == ["hydra", "main", "schema"]
