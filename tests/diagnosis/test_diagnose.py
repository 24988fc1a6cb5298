"""`symexp diagnose`: what it sends, stores, spends and refuses."""

import re
import shutil
from pathlib import Path

import polars as pl
import psutil
import pytest

import symexp
from symexp.sweep.runner import WorkerPool
from tests.diagnosis.players import faulty
from tests.support.commands import finish, wait_until
from tests.support.reader import play
from tests.support.server import HANG, Say, error
from tests.support.tables import OUT, rebuilt_prompts, table

pytestmark = pytest.mark.slow

PRICES = ("model.input_price=10", "model.output_price=30")
FORGETFUL = ("-m", "env=low_hard", "seed=range(6)", "model=simulated/forgetful", "model.strength=0.3", "workers=1")
SHORT = "env.alpha=1"


def files():
    found = (file for file in Path(OUT).rglob("*") if file.is_file() and "diagnoses" not in file.parts)
    return {file: file.read_bytes() for file in found}


def bill(provider):
    return sum(10 * sent + 30 * said for sent, said in provider.billed) / 1e6


@pytest.fixture
def played(cli, provider):
    """Two short episodes behind a server, whose record of calls is then cleared."""
    provider.answer = faulty("execution")
    cli.run("-m", "seed=0,1", SHORT, *provider.model("model.temperature=0.3", "model.params.seed=7"))
    first = provider.calls[0].body
    provider.calls.clear()
    provider.billed.clear()
    return {key: value for key, value in first.items() if key != "messages"}


def test_it_names_the_cause_and_what_to_try_and_changes_no_episode(cli):
    cli.run(*FORGETFUL)
    before, shown = files(), cli("diagnose", OUT, "--steps", 100)
    assert "simulated/forgetful go away when it is reminded of the map" in shown.out
    assert "Try agent=llm_memory" in shown.out
    (found,) = cli.json("diagnose", "--steps", 100)
    assert (found["agent"], found["prompt"], found["steps"], found["main_cause"]) == ("llm", "default", 100, "memory")
    assert max(0, found["placebo"]["share"]) + sum(
        cause["share"] for cause in found["causes"].values()
    ) == pytest.approx(found["wrong"])
    after = files()
    assert {file: after[file] for file in before} == before
    assert {file.parent.name for file in after.keys() - before.keys()} == {"commands"}

    report = symexp.analyze()
    assert report.table("commands")["command"][1] == f"symexp diagnose {OUT} --steps 100"
    assert any("main cause is memory" in sentence for sentence in report.findings[:5])
    assert report.table("diagnosis")["memory_low"].item() == found["causes"]["memory"]["low"]
    assert "simulated/forgetful" in [text.get_text() for text in report.figure("diagnosis").texts]
    assert symexp.analyze(where="seed=0").table("diagnosis")["worlds"].item() == 1

    steps = pl.concat(symexp.replay(where=f"seed={seed}").steps for seed in range(6))
    assert report.table("forced_steps").select("steps", "forced", "error").row(0) == pytest.approx(
        (steps.height, steps["forced"].mean(), steps["error"].mean())
    )
    assert steps.filter(~pl.col("error"), ~pl.col("acceptable").list.contains(pl.col("action"))).is_empty()
    by_age = report.table("errors_by_age").filter(against="age")["wrong"]
    assert by_age[0] < by_age[-1]


def test_it_sends_the_stored_prompts_with_the_runs_settings_in_an_order_that_suits_caches(cli, provider, played):
    assert cli("diagnose", "--steps", 8, "concurrency=1").code == 0
    stored, places = list(rebuilt_prompts(table("calls"))), []
    for call in provider.calls:
        *earlier, last = call.messages
        places.append(stored.index([*earlier, {**last, "content": last["content"].partition("\n\n")[0]}]))
        assert {key: value for key, value in call.body.items() if key != "messages"} == played
    assert (places, len(places), len(set(places))) == (sorted(places), 48, 8)
    assert cli.json("diagnose", "--steps", 12)[0]["steps"] == 12
    assert (len(provider.calls), provider.repeats()) == (72, 0)


def test_it_is_priced_capped_and_resumed(cli, provider, played):
    assert "price of" in cli("diagnose", "max_cost=1").err
    estimate = cli("diagnose", "--steps", 10, "dry_run=true", *PRICES).out
    assert ("60 calls to make" in estimate, provider.calls, list(Path(OUT, "diagnoses").iterdir())) == (True, [], [])
    for _ in range(2):
        stopped = cli("diagnose", "--steps", 10, "max_cost=0.15", "--json", *PRICES)
        assert (stopped.code, stopped.out, "Stopped at max_cost=0.15" in stopped.err) == (1, "", True)
        assert 0.08 < bill(provider) <= 0.15
    assert f"{60 - len(provider.calls)} calls to make" in cli("diagnose", "--steps", 10, "dry_run=true").out
    assert cli.json("diagnose", "--steps", 10, "max_cost=5", *PRICES)[0]["steps"] == 10
    assert (len(provider.calls), table("diagnoses")["cost"].sum()) == (60, pytest.approx(bill(provider)))
    assert f"That includes ${bill(provider):.2f} for diagnoses." in cli("status").out
    ends = re.findall(r"\$(\d+\.\d+)", re.search("Still to spend.*", estimate)[0])
    assert 0.85 * float(ends[0]) < bill(provider) < 1.15 * float(ends[-1])


def test_it_goes_on_after_being_killed(cli, provider, played):
    provider.answer = lambda call: HANG if len(provider.calls) > 17 else faulty()(call)
    process = cli.spawn("-m", "symexp", "diagnose", "--steps", "10", "concurrency=1")
    wait_until(lambda: len(provider.calls) > 17)
    process.kill()
    finish(process)
    provider.answer = faulty()
    assert (cli.json("diagnose", "--steps", 10)[0]["steps"], len(provider.calls)) == (10, 61)


def test_it_outlives_a_worker_that_dies(cli, provider, played, monkeypatch):
    # As for a local model.
    monkeypatch.setattr("symexp.diagnosis.diagnose.pools_for", lambda setups, _: [WorkerPool(setups, "loky", 2)])
    answer = provider.answer

    def kill_the_workers_once(call):
        if len(provider.calls) >= 3 and provider.answer is not answer:
            provider.answer = answer
            for child in psutil.Process().children():
                if "popen_loky" in " ".join(child.cmdline()):
                    child.kill()
        return answer(call)

    provider.answer = kill_the_workers_once
    result = cli("diagnose", "--steps", 10)
    assert result.code == 0, result
    assert "A worker process died" in result.err
    assert table("diagnoses").select("episode_id", "t").n_unique() == 10


def test_a_model_that_is_gone_loses_nothing(cli, provider, played):
    (found,) = cli.json("diagnose", "--steps", 4)
    provider.stop()
    result = cli("diagnose", "--steps", 9, "model.max_outage=0")
    assert (result.code, "Check model.api_base" in result.err, "no diagnosis of" in result.err) == (1, True, True)
    assert cli.json("analyze")[0]["diagnoses"] == cli.json("diagnose", "--steps", 4) == [found]


def test_a_step_that_a_note_pushes_over_the_context_is_counted_and_not_scored(cli, provider, played):
    too_long = error(400, "prompt is too long: 9 tokens > 8 maximum", code="context_length_exceeded")
    provider.answer = lambda call: too_long if call.step > 5 else faulty()(call)
    (found,) = cli.json("diagnose", "--steps", 1000)
    late = table("steps").filter(pl.col("t") > 5).height
    assert (found["steps"], found["skipped"], found["wrong"], len(provider.calls)) == (10, late, 0, 60 + late)
    assert f"{late} sampled steps skipped and not scored" in cli("diagnose", "--steps", 1000).out
    provider.answer = lambda _: too_long
    shutil.rmtree(f"{OUT}/diagnoses")
    assert cli.json("diagnose")[0]["wrong"] is None
    assert any("could not be diagnosed" in sentence for sentence in symexp.analyze().findings)


def test_a_step_whose_reply_is_withheld_is_skipped_and_paid_for_once(cli, provider, played):
    provider.answer = lambda call: Say(None, finish="content_filter") if call.step == 2 else faulty()(call)
    (found,) = cli.json("diagnose", "--steps", 1000, *PRICES)
    assert (found["steps"], found["skipped"], found["wrong"]) == (table("steps").height - 2, 2, 0)
    assert "content filter withheld" in cli("diagnose", "--steps", 1000).out
    estimate = cli("diagnose", "--steps", 1000, "dry_run=true", *PRICES).out
    assert (provider.repeats(), ": 0 calls to make" in estimate) == (0, True)
    assert f"so far: ${bill(provider):.2f}" in estimate


@pytest.mark.parametrize(("settings", "rungs"), [((), [0, 3, 4]), (("agent.memory.ready=false",), [-1, 0, 2, 3, 4])])
def test_an_agent_with_a_summary_is_not_asked_what_it_has(cli, settings, rungs):
    cli.run("agent=llm_memory", "model=simulated/clumsy", SHORT, *settings)
    found = symexp.diagnose(steps=6)
    assert found.answers.filter(status="answered")["rung"].to_list() == rungs * 6
    assert found.table.select("memory", "memory_high").row(0) == (0, 0)
    assert any("already has the help for memory" in note for note in found.findings)


def test_tool_calls_and_several_moves_are_asked_as_they_were_played(cli, provider):
    provider.answer = lambda call: Say(None, calls=(("move", {"direction": play(call.as_told)}),))
    cli.run("agent.tool_calls=true", SHORT, *provider.model())
    cli.run("model=simulated/sound", "env=low_hard", "agent.moves_per_reply=5")
    calls = table("episodes")["calls"]
    assert sorted((one["steps"], one["wrong"]) for one in cli.json("diagnose")) == [(n, 0) for n in sorted(calls)]
    assert calls.sum() < table("steps").height
    assert ["Only the first move" in line for line in symexp.diagnose().findings if "no wrong" in line].count(True) == 1
    assert all("tools" in call.body for call in provider.calls)


def test_a_diagnosis_of_episodes_that_were_played_again_is_not_shown(cli):
    cli.run("model=simulated/clumsy", SHORT)
    cli.json("diagnose", "--steps", 3)
    cli("remove", "--where", "agent=llm")
    cli.run("model=simulated/clumsy", SHORT)
    assert "diagnoses" not in cli.json("analyze")[0]


def test_bad_input(cli, provider):
    assert "does not exist" in cli.refused("diagnose")
    cli.run("agent=lapse")
    assert "These results have lapse on grid" in cli.refused("diagnose")
    cli.run(SHORT, *provider.model("model.label=mine"))
    for arguments, advice in {
        (): "Add model.api_base=URL",
        ("--steps", 0): "whole number from 1",
        ("agent=llm_memory",): "use symexp fork",
        ("model.temperature=1",): "--where model.temperature=VALUE",
        ("out=here",): "without out=",
        (OUT, "other"): "Give one folder",
        ("seed=0,1",): "one value",
        ("--where", "success=false"): "biases",
    }.items():
        assert advice in cli.refused("diagnose", *arguments)
    assert cli.json("diagnose", "--steps", 2, f"model.api_base={provider.url}/v1")[0]["model"] == "mine"
