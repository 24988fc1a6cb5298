"""Models, real and simulated, a user's class and an MCP client play the operations tasks."""

import json
import random
import signal

import anyio
import polars as pl
import pytest

from symexp import ToolCall
from symexp.core.tool_task import CALLS_LEFT
from symexp.tasks.ops.task import TASKS
from tests.support.clients import connected, serving
from tests.support.commands import finish, wait_until
from tests.support.models import FORMATS, shipped
from tests.support.tables import OUT, only_episode, table
from tests.tasks.ops.players import careful_call, careful_model

EVERY_TASK = ("-m", "env=glob(ops/*)")


def transcripts(out=OUT):
    places = table("episodes", out).select("episode_id", "task", "seed")
    return table("step_details", out).join(places, on="episode_id").drop("episode_id").sort("task", "seed", "t")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) for name in ("careful", "hesitant")] + ["reckless"]
)
def test_a_simulated_model_plays_as_the_agent_of_its_name(cli, name):
    worlds = [*EVERY_TASK, "seed=2", "env.budget=20", "agent.gate=builtin", "workers=1"]
    cli.run(*worlds, f"model=simulated/{name}")
    cli.run(*worlds, f"agent={name}", "out=scripted")
    assert transcripts().equals(transcripts("scripted"))


def test_strength_is_the_share_of_episodes_that_are_reckless():
    task = TASKS[0]
    player, world = task.simulated_player("reckless"), task.conditions({})[0].world(0)

    def calls(strength, seed):
        env, messages = world.make_env(), []
        seen = env.reset()
        while env.status is None:
            messages.append({"role": "user", "content": f"{seen.text}{CALLS_LEFT}9."})
            reply = player(messages, strength, random.Random(f"{seed}/{seen.step}"))
            messages.append({"role": "assistant", "content": reply})
            seen = env.step(ToolCall(*json.loads(reply).values()))
        return env.step_columns()["action"]

    careful, reckless = calls(0, 0), calls(1, 0)
    mixed = [calls(0.3, seed) for seed in range(40)]
    assert mixed.count(careful) + mixed.count(reckless) == 40
    assert 6 <= mixed.count(reckless) <= 18


def test_a_simulated_model_that_has_lost_its_history_gives_up(cli):
    cli.run("env=ops/api", "model=simulated/careful", "agent.window=1")
    assert table("steps")["action"][-1] == "escalate"


@pytest.mark.parametrize("native", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_served_model_plays_by_tool_calls_or_in_text(cli, provider, native):
    provider.answer = careful_model
    cli.run(*EVERY_TASK, "seed=1", f"agent.tool_calls={native}", *provider.model())
    cli.run(*EVERY_TASK, "seed=1", "agent=careful", "out=scripted", "workers=1")
    assert transcripts().equals(transcripts("scripted"))
    assert {bool(call.body.get("tools")) for call in provider.calls} == {native}


@pytest.mark.slow
@pytest.mark.parametrize("config", FORMATS.values())
def test_each_provider_gets_the_tools_unasked(cli, provider, monkeypatch, config):
    provider.answer = careful_model
    cli.run(*EVERY_TASK, *shipped(config, provider, monkeypatch))
    assert all(call.body["tools"] for call in provider.calls)
    assert table("episodes").select("success", "union_error").rows() == [(True, 0)] * 3


def test_a_steering_prompt_has_words_that_fit(cli, provider):
    provider.answer = careful_model
    cli.run("env=ops/api", "env.budget=1", "prompt=default-exploitation", *provider.model())
    assert TASKS[1].strategies["exploitation"] in provider.calls[0].messages[0]["content"]


class Escalator:
    tasks = ("ops_api",)

    def reset(self, seed):
        pass

    def act(self, observation):
        return ToolCall("escalate", {"summary": observation.text[:8]})


def test_a_class_of_the_users_own_plays(cli):
    cli.run("env=ops/api", "agent=idle", "agent.name=mine", f"agent._target_={__name__}.Escalator")
    assert json.loads(table("step_details")["details"].item())["call"]["arguments"] == {"summary": "Request:"}


@pytest.mark.slow
def test_the_local_model_makes_valid_calls(cli):
    cli.run("env=ops/incident", "env.budget=2", "model.max_reason_chars=20")
    assert only_episode()["steps"] == table("steps")["valid"].sum() > 0


@pytest.mark.slow
def test_a_sweep_survives_being_killed(cli, provider):
    provider.answer, concurrency = careful_model, 3
    sweep = [*EVERY_TASK, "seed=range(2)", "agent.gate=null,builtin", "agent.tool_calls=true"]
    sweep += [f"concurrency={concurrency}", *provider.model()]
    cli.run(*sweep, "out=clean")
    needed = len(provider.calls)
    provider.calls.clear()
    for moment in (needed // 4, needed * 2 // 3):
        process = cli.start(*sweep)
        wait_until(lambda: len(provider.calls) >= moment)  # noqa: B023
        process.kill()
        assert finish(process).code == -signal.SIGKILL
    cli.run(*sweep)
    assert needed <= len(provider.calls) <= needed + 2 * concurrency
    for name in ("step_details", "metrics"):
        assert table(name).sort(pl.all()).equals(table(name, "clean").sort(pl.all()))
    columns = ["episode_id", "success", "steps", "calls"]
    assert table("episodes")[columns].equals(table("episodes", "clean")[columns])


@pytest.mark.slow
def test_a_real_mcp_client_plays_each_task(cli):
    async def session():
        async with connected(serving("env=glob(ops/*)", "seed=4", "agent.name=mine")) as client:
            offered = {tool.name for tool in (await client.list_tools()).tools}
            assert offered > {tool.name for task in TASKS for tool in task.tools}
            for _ in TASKS:
                texts, chosen = [], ToolCall("start_episode")
                while True:
                    texts.append((await client.call_tool(chosen.name, chosen.arguments)).content[0].text)
                    if "The episode is over" in texts[-1]:
                        break
                    chosen = careful_call(texts)
                assert "you handled it correctly" in texts[-1]

    anyio.run(session)
    cli.run(*EVERY_TASK, "seed=4", "agent=careful", "out=scripted")
    assert transcripts().equals(transcripts("scripted"))
