"""Our tasks in the real Inspect AI, with its mock model."""

import json
import math
import os
import subprocess
import sysconfig
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import symexp
from symexp.tasks.grid.task import GridTask
from tests.support.commands import python_path
from tests.support.tables import table

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _own_folders(cli, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(Path("data").absolute()))


def evaluated(task, calls, solver=None, **arguments):
    """A call is a tool and its arguments, or None for a reply in words."""
    from inspect_ai import eval as evaluate
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    def reply(call):
        output = ModelOutput.for_tool_call("m", *call) if call else ModelOutput.from_content("m", "Let me think.")
        return output.model_copy(update={"usage": ModelUsage(input_tokens=7, output_tokens=3, total_tokens=10)})

    model = get_model("mockllm/model", custom_outputs=list(map(reply, calls)), memoize=False)
    (log,) = evaluate(f"symexp/{task}", model, task_args=arguments, solver=solver, display="none", log_dir="logs")
    return log


def stored_calls(task):
    if task == "grid":
        return [("move", {"direction": action}) for action in table("steps")["action"]]
    if task == "search":
        return [("query", {"query": str(json.loads(query))}) for query in table("steps")["query"]]
    calls = (json.loads(details)["call"] for details in table("step_details").sort("t")["details"])
    return [(call["tool"], call["arguments"]) for call in calls]


@pytest.mark.parametrize(
    ("task", "env", "agent"),
    [
        ("grid", "low_medium", ["agent=lapse", "agent.explore_lapse=0.5", "agent.exploit_lapse=0.3"]),
        ("search", "search/hill", ["agent=uniform"]),
        ("operations", "ops/incident", ["agent=ops_lapse", "agent.explore_lapse=0.5"]),
    ],
)
def test_the_same_moves_get_the_same_scores_as_in_a_sweep_and_the_log_is_read_back(cli, task, env, agent):
    cli.run(f"env={env}", "seed=2", *agent)
    calls = stored_calls(task)
    (sample,) = evaluated(task, calls, env=env, seeds=[2]).samples
    (score,) = sample.scores.values()
    swept = table("episodes").row(0, named=True)
    swept |= dict(table("metrics")["name", "value"].rows()) if task != "search" else {}
    ours = {name: None if math.isnan(value) else value for name, value in score.value.items()}
    assert (ours, score.metadata["status"]) == ({name: swept[name] for name in ours}, swept["status"])
    assert [step.get("error") for step in score.metadata["steps"]] == table("steps")["error"].to_list()

    assert cli("import", "logs", "--out", "back").code == 0
    assert_frame_equal(table("steps", "back").drop("episode_id"), table("steps").drop("episode_id"))
    assert table("episodes", "back")["world_id", "input_tokens"].row(0) == (swept["world_id"], 7 * len(calls))
    assert "mockllm/model + inspect (simulated)" in cli("analyze", "back").out
    assert "1 were there already" in cli("import", "logs", "--out", "back").err


def test_a_reply_that_plays_nothing_is_an_invalid_step_and_a_rate_without_steps_is_no_zero():
    log = evaluated("grid", [None, ("move", {"direction": "north"}), ("jump", {})] * 4, env="low_easy", seeds=1)
    (score,) = log.samples[0].scores.values()
    assert (score.metadata["status"], score.metadata["scores"]["invalid_actions"]) == ("unreadable_replies", 10)
    means = {one.name: one.metrics["mean"].value for one in log.results.scores}
    assert (means["exploration_error"], math.isnan(means["exploitation_error"])) == (1, True)


def test_other_solvers_and_agents_play_by_the_tools_and_stay_apart(cli):
    from inspect_ai.agent import react
    from inspect_ai.solver import generate

    from symexp.evals import world_tools

    moves = [("move", {"direction": direction}) for direction in ("up", "down")]
    log = evaluated("grid", [*moves, None], generate(), env="low_easy", seeds=1, memory=True)
    assert "Memory:" in log.samples[0].messages[3].text
    evaluated("grid", [*moves, ("submit", {"answer": "done"})], react(tools=[world_tools()]), env="low_easy", seeds=1)
    evaluated("grid", moves, env="low_easy", seeds=1)  # the mock runs out of replies, which is an error
    Path("logs/broken.eval").write_text("oops")
    result = cli("import", "logs")
    assert (result.code, "ended on an error" in result.err, "Inspect cannot read it" in result.err) == (1, True, True)
    episodes = table("episodes").sort("agent")["agent", "status", "steps"].rows()
    assert episodes == [("generate_memory", "abandoned", 2), ("react", "abandoned", 2)]
    assert symexp.replay(where="agent=react").steps["action"].to_list() == ["up", "down"]


def test_a_map_file_is_read_once_for_a_task_and_again_for_the_next(cli, monkeypatch):
    reads, conditions = [], GridTask.conditions
    monkeypatch.setattr(GridTask, "conditions", lambda task, values: reads.append(values) or conditions(task, values))
    for count in (3, 2):
        assert cli("generate", "-m", f"seed=range({count})", f"out={count}.jsonl").code == 0
        Path(f"{count}.jsonl").replace("maps.jsonl")
        reads.clear()
        log = evaluated("grid", [None] * 30, env="custom/file", settings={"path": "maps.jsonl"})
        assert [sample.error for sample in log.samples] == [None] * count
        assert len(reads) == 1


def test_a_sample_whose_map_has_left_its_file_is_skipped(cli):
    assert cli("generate", "-m", "seed=range(2)", "out=maps.jsonl").code == 0
    evaluated("grid", [None] * 20, env="custom/file", settings={"path": "maps.jsonl"})
    maps = Path("maps.jsonl")
    maps.write_text(maps.read_text().splitlines()[0])
    assert "its settings now give another world" in cli("import", "logs").err
    assert table("episodes").height == 1


def test_the_command_finds_the_task_by_its_entry_point(cli):
    """Its mock counts tokens with a vocabulary from the internet, so a limit on messages ends each sample first."""
    program = Path(sysconfig.get_path("scripts"), "inspect")
    words = ["eval", "symexp/grid", "--model", "mockllm/model", "-T", "env=low_easy,low_hard", "-T", "seeds=2"]
    words += ["--message-limit", "2", "--display", "none"]
    subprocess.run([program, *words], check=True, env={**os.environ, "PYTHONPATH": python_path()})
    assert cli("import", "logs").code == 0
    assert table("episodes").select(pl.struct("env", "seed").n_unique()).item() == 4
