"""`symexp.check_task`, and the rollout that rebuilds a stored episode."""

import json
import random

import pytest

import symexp
from symexp.core.errors import UsageError
from symexp.core.rollout import Rollout
from symexp.core.tool_env import CallChecker
from symexp.store.episodes import load_episodes
from symexp.store.reader import load_results
from symexp.tasks.registry import built_in_tasks, get_task
from tests.support.plugins import installed
from tests.support.tables import has_rows, table


@pytest.mark.parametrize("name", [*(task.name for task in built_in_tasks() if task.tools), "bandit"])
def test_the_shipped_tasks_keep_the_contract(bandit, name):
    assert symexp.check_task(name) is None


def faulty(fault):
    from symexp_bandit import Bandit, BanditEnv

    class Unseeded(BanditEnv):
        def __init__(self, world):
            super().__init__({**world, "seed": random.random()})

    class CountsOtherSteps(BanditEnv):
        def scores(self):
            return {**super().scores(), "steps": 55}

    changes = {
        "a taken score": {"make_env": lambda _, world: CountsOtherSteps(world)},
        "no rules": {"rules": ""},
        "a taken tool name": {"tools": (symexp.ToolSpec("give_up", "", {}),)},
        "a bad schema": {"tools": (symexp.ToolSpec("pull", "", {"arm": {"type": "whole"}}),)},
        "a missing score": {"metrics": {"fame": symexp.Metric("Fame")}},
        "a share above 1": {"metrics": {"payout": symexp.Metric("Payout", scale="share")}},
        "no budget": {"draw": lambda *_: {"chances": [0.5], "seed": 0}},
        "a set in the world": {"draw": lambda *_: {"chances": {0.5}, "budget": 3}},
        "an unseeded world": {"draw": lambda *_: {"chances": [random.random()], "seed": 0, "budget": 3}},
        "an unseeded env": {"make_env": lambda _, world: Unseeded(world)},
        "a crash": {"make_env": lambda *_: 1 / 0},
    }
    return type("Faulty", (Bandit,), changes[fault])


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("no rules", "Faulty.rules is not set"),
        ("a taken tool name", "cannot be called 'give_up'"),
        ("a bad schema", "no JSON schema"),
        ("a missing score", "the metric fame"),
        ("a share above 1", "declared a share"),
        ("no budget", "budget"),
        ("a set in the world", "JSON"),
        ("an unseeded world", "two different worlds"),
        ("an unseeded env", "played out differently"),
        ("a taken score", "counts the score steps itself"),
        ("a crash", "ZeroDivisionError"),
    ],
)
def test_the_checker_names_the_fault(bandit, fault, said):
    with pytest.raises(UsageError, match=said):
        symexp.check_task(faulty(fault))


def test_a_whole_number_reaches_the_env_as_its_schema_says():
    number = {"type": "integer"}
    tool = symexp.ToolSpec("buy", "", {"a": number, "b": {"type": "array", "items": number}, "c": {"type": "number"}})
    call = CallChecker([tool]).typed(symexp.ToolCall("buy", {"a": 1.0, "b": [2.0], "c": 3.0}))
    assert json.dumps(call.arguments) == '{"a": 1, "b": [2], "c": 3.0}'


def test_a_broken_plug_in_is_named_and_stops_no_other_task(cli, tmp_path_factory):
    with installed(tmp_path_factory.mktemp("site"), broken="no_such_module:Task"):
        cli.run("env=bandit/default", "agent=ucb")
        assert "no_such_module" in cli.refused("run", "env=bandit/default", "env.task=broken", "agent=ucb")


@pytest.mark.parametrize(
    "overrides",
    [
        ["agent=random_walk"],
        ["env=search/hill", "agent=explore_exploit", "agent.splits=2"],
        ["env=ops/incident", "agent=careful"],
        ["env=bandit/default", "agent=ucb"],
    ],
    ids=lambda overrides: overrides[0],
)
def test_a_stored_episode_is_rebuilt_up_to_any_step(cli, bandit, overrides):
    cli.run(*overrides)
    (world,), steps = table("worlds").to_dicts(), table("steps")
    task, (stored,) = get_task(world["task"]), load_episodes(load_results([]))
    rollout = Rollout(task.load_world(json.loads(world["spec"])).make_env(steps["split"].max() + 1))
    for done, _ in enumerate(rollout.replay(stored.actions(task))):
        so_far = {name: list(values) for name, values in rollout.env.step_columns().items() if name != "details"}
        assert so_far == {name: steps[name].head(done).to_list() for name in so_far}
    assert done + 1 == steps.height
    assert rollout.outcome == table("episodes")["status"].item()


def odd_task(**changes):
    from symexp_bandit import Bandit, BanditEnv

    env = type("OddEnv", (BanditEnv,), changes)
    return type("Odd", (Bandit,), {"make_env": lambda _, world: env(world)})()


def play_odd(cli, monkeypatch, task, expect=0):
    monkeypatch.setattr(get_task("bandit"), "make_env", task.make_env)
    return cli.run("-m", "env=bandit/default", "env.pulls=2", "agent=ucb", "seed=0,1", "workers=1", expect=expect)


def test_a_detail_that_does_not_fit_its_column_stays_a_detail(cli, bandit, monkeypatch):
    details = {"error": "not found", "value": [1], "error_reason": "gone"}
    play_odd(cli, monkeypatch, odd_task(call=lambda *_: symexp.ToolResult("Arm 1 paid 0.", details=details)))
    assert set(table("steps").select("error", "value", "error_reason").rows()) == {(None, None, "gone")}
    assert json.loads(table("step_details")["details"][0]).items() >= {"error": "not found", "value": [1]}.items()


@pytest.mark.parametrize(
    ("scores", "named"), [({"success": 0.1}, "must be true or false"), ({"reward": "high"}, "reward")]
)
def test_a_score_of_the_wrong_kind_is_a_failed_try(cli, bandit, monkeypatch, scores, named):
    assert named in play_odd(cli, monkeypatch, odd_task(scores=lambda _: scores), expect=1).err
    assert not has_rows("episodes")
