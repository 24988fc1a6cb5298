"""The analysis and the replay of the operations tasks, against figures worked out from the stored tables."""

import json
from pathlib import Path

import polars as pl
import pytest

import symexp
from symexp.analysis.analyze import Analysis
from symexp.analysis.options import AnalysisOptions
from symexp.tasks.ops.task import TASKS, OpsConfig
from tests.analysis.browser import open_report  # noqa: F401
from tests.analysis.figures import assert_all_readable
from tests.support.figures import assert_readable
from tests.support.results import summary
from tests.support.tables import OUT, table
from tests.tasks.ops.players import careful_model
from tests.tasks.ops.worlds import API


def episodes(out=OUT):
    metrics = table("metrics", out).pivot("name", index="episode_id", values="value")
    rows = table("episodes", out).join(metrics, on="episode_id")
    return rows.with_columns(gated=pl.col("config").str.contains('"gate"'))


def test_each_system_gets_every_score_and_the_gate_its_effect(cli):
    cli.run("-m", "env=ops/api,ops/incident", "agent=reckless", "agent.gate=null,builtin", "seed=range(8)", "workers=1")
    (found,) = cli.json("analyze")
    plain, gated = (episodes().filter(gated=flag).sort("task", "seed") for flag in (False, True))
    row = next(row for row in found["systems"] if row["system"] == "reckless")
    for score in ("success", "damage", "premature_rate", "steps_to_first_write", "time_to_resolution", "outages"):
        assert row[score] == pytest.approx(plain[score].mean())
    assert row["damage_low"] < row["damage"] < row["damage_high"]
    assert {"lucky_success_high", "information_gain_low", "needless_restarts_high", "episode_cost"} <= row.keys()
    (gate,) = found["gates"]
    assert (gate["system"], gate["worlds"]) == ("reckless + gate", 16)
    assert gate["damage_prevented"] == pytest.approx((plain["damage"] - gated["damage"]).mean())
    assert 0 < gate["damage_prevented_low"] < gate["damage_prevented"] < gate["damage_prevented_high"]
    refused = [step for step in map(json.loads, table("step_details")["details"]) if "would_be" in step]
    right = sum(step["would_be"] is None for step in refused)
    assert (gate["refused_calls"], gate["refused_right_calls"]) == (len(refused), right)
    assert 0 < right < len(refused)
    said = " ".join(found["headlines"])
    assert f"refused {len(refused)} calls in 16 episodes, of which {right} would have been right" in said
    reasons = table("steps").join(plain, on="episode_id", how="semi")["error_reason"].drop_nulls()
    assert f"acting before it has looked ({(reasons == 'premature').sum()} of {reasons.len()})" in said

    (alone,) = cli.json("analyze", "--where", "gate=builtin")
    assert [(row["system"], row["damage_prevented"]) for row in alone["gates"]] == [("reckless + gate", None)]
    (gates,) = [one for one in Analysis(AnalysisOptions(where=["gate=builtin"])).tables() if one.name == "gate"]
    assert "reckless + gate" in gates.files()["md"].decode()


@pytest.mark.slow
def test_the_experiment_pairs_reasoning_and_the_gate_with_the_plain_model(cli):
    cli.run("experiment=operations", "model=simulated/reckless", "env=ops/api,ops/incident", "seed=0", "workers=1")
    (found,) = cli.json("analyze")
    plain, reasoning = "simulated/reckless", "simulated/reckless + reasoning prompt"
    names = {row["system"]: row["label"] for row in found["systems"]}
    assert {(names[row["first"]], names[row["second"]], row["treatment"]) for row in found["comparisons"]} == {
        (f"{plain} + gate", plain, "gate"),
        (f"{reasoning} + gate", reasoning, "gate"),
        (reasoning, plain, "reasoning"),
        (f"{reasoning} + gate", f"{plain} + gate", "reasoning"),
    }
    assert [row["episodes"] for row in found["systems"]] == [2] * 4


def test_more_seeds_must_be_of_new_groups_and_the_report_says_where_those_are(cli):
    cli.run("-m", "env=ops/incident", "agent=careful,reckless", "seed=range(6)", "workers=1")
    assert "more seed from new groups should tell" in symexp.analyze(where=["seed=0,1,2,3,4"]).findings[0]
    (found,) = cli.json("analyze")
    assert max(row["time_to_resolution_high"] for row in found["systems"]) == 3600
    assert "start the seeds at 5184" in summary()
    for task in TASKS:
        first, second = (
            {task.draw(OpsConfig(), seed)["cluster"] for seed in range(start, start + 36)} for start in (0, 5184)
        )
        assert (len(second), first & second) == (len(first), set())


def test_models_are_compared_although_only_one_calls_tools(cli, provider):
    provider.answer = careful_model
    for name, native in (("one", True), ("two", False)):
        cli.run("env=ops/api", f"agent.tool_calls={native}", *provider.model(name=name))
    assert "one played by native tool calls, and two by JSON in text" in summary()
    assert symexp.analyze(compare="model").table("comparisons")["worlds"][0] == 1
    cli.run("env=ops/api", "agent.tool_calls=false", *provider.model(name="one"))
    (found,) = cli.json("analyze", "--compare", "tool_calls")
    assert {(row["first"], row["second"]) for row in found["comparisons"]} == {
        ("llm one default tool_calls=true", "llm one default tool_calls=false")
    }


def test_the_replay_says_what_was_still_possible(cli):
    cli.run("env=ops/database", "env.request=remove_account", "agent=reckless")
    _, delete, finish = symexp.replay(where=["seed=0"]).steps["verdict"]
    assert delete.startswith("execute is premature, an exploration error: in 11 of the 12 worlds that were still")
    assert "other rows might refer to this one, with no foreign key or by a cascading key" in delete
    assert "a hold might forbid the change" in delete
    assert "Already shown: " in finish


def test_the_replay_tells_a_refusal_from_an_error(cli):
    cli.run("env=ops/incident", "agent=reckless", "agent.gate=builtin")
    replay = symexp.replay(where=["seed=0"])
    assert "reckless + gate on" in replay.figure().texts[0].get_text()
    refused, read, *_ = replay.steps["verdict"]
    assert refused.startswith("The gate refused restart_service, which would have been premature")
    assert "in 22 of the 24 worlds" in refused
    assert read.startswith("get_metrics is no error. Its result leaves ")


class Fumbler:
    def reset(self, seed):
        self.calls = [None, symexp.ToolCall("rm"), *[symexp.ToolCall("list_records")] * 2, symexp.ToolCall("finish")]

    def act(self, observation):
        return self.calls[observation.step]


@pytest.mark.slow
def test_the_page_and_its_figures(cli, open_report):  # noqa: F811
    cli.run("-m", "env=glob(ops/*)", "agent=careful,reckless", "agent.gate=null,builtin", "seed=range(3)")
    cli.run("env=ops/api", "agent=idle", "agent.name=fumbler", f"agent._target_={__name__}.Fumbler")
    assert cli("analyze").code == 0
    assert_all_readable()
    assert Path(OUT, "report/tables/gate.csv").exists()
    replay = symexp.replay(where=["agent=fumbler"])
    assert_readable(replay.figure(5))
    page = open_report()
    page.select_option("#system", "fumbler")
    for words in ("is invalid", "is invalid", "is no error", "is a repeated read", "it would leave the job undone"):
        assert words in page.inner_text(".verdict")
        assert API.facts["cancel_records"][2].doubt.format("lost") in page.inner_text(".verdict")
        page.click("#forward")
    assert page.inner_text(".verdict").startswith("Not solved in 5 calls, with no damage.")
