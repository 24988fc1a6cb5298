"""A run after an edit never reuses what no longer matches, and never pays unasked."""

import json
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest

from symexp.sweep.source import code_hash, refuse_if_edited
from symexp.tasks import registry
from tests.support.editing import MINE, figures, player, save_harness, save_module, save_walker
from tests.support.models import PRICES
from tests.support.plugins import installed
from tests.support.server import Say, error
from tests.support.tables import OUT, assert_same_results, table

SHORT = ("-m", "env.alpha=0.5", "workers=1")


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # or a refused command would leave __pycache__ behind


def test_an_edited_class_that_may_spend_stops_the_run_and_both_ways_on_work(cli):
    save_walker("up", "left")
    cli.run(*SHORT, *MINE, "seed=0,1")
    save_walker("down", "right", "right")
    said = cli.run(*SHORT, *MINE, "seed=range(3)", expect=2).err
    assert "the code of the agent mine (edited_agent.Mine) (2 episodes)" in said
    assert re.findall(r"on_change=(\w+)", said) == ["replay", "accept"]
    assert len(table("episodes")) == 2
    assert "3 to do" in cli.run(*SHORT, *MINE, "seed=range(3)", "dry_run=true").out

    cli.run(*SHORT, *MINE, "seed=range(3)", "on_change=replay")
    cli.run(*SHORT, *MINE, "seed=range(3)", "out=fresh")
    assert_same_results(OUT, "fresh")

    save_walker("down", "right", "right", "down", "right", "right")
    cli.run(*SHORT, *MINE, "seed=range(4)", "on_change=accept")
    cli.run(*SHORT, *MINE, "seed=range(5)")
    assert [row[0] for row in figures(cli).values()] == [5]


def test_versions_that_no_run_met_together_are_shown_apart(cli):
    for number, moves in enumerate([("up", "left"), ("down", "right", "right")]):
        save_walker(*moves)
        cli.run(*SHORT, *MINE, f"seed={number}")
        cli.run(*SHORT, *MINE, "seed=0,1", f"out=v{number}")
    hashes = [json.loads(table("plays", out)["made_by"][0])["code"] for out in ("v0", "v1")]
    old, new = (f'mine code_hash="{one}"' for one in hashes)
    assert set(figures(cli)) == {old, new}
    assert figures(cli, "v0", "v1") == {old: figures(cli, "v0")["mine"], new: figures(cli, "v1")["mine"]}
    assert list(figures(cli, "--same", "=".join(hashes))) == ["mine"]
    cli("remove", "--where", f"code_hash={hashes[0]}")
    assert list(figures(cli)) == ["mine"]


def test_an_edit_that_changes_no_prompt_is_replayed_from_the_journal(cli, provider):
    sweep = (*SHORT, *MINE, *provider.model(*PRICES), "seed=0,1")
    save_harness()
    cli.run(*sweep)
    cli("fork", "--at", "2")
    calls, forks = len(provider.calls), figures(cli, f"{OUT}-forks")
    save_harness(ending="self.last = reply")
    assert "played again, at no cost" in cli.run(*sweep).err
    assert figures(cli, f"{OUT}-forks") == forks
    assert cli("fork", "--at", "2").code == 0
    assert (len(provider.calls), len(table("episodes"))) == (calls, 2)

    save_harness(advice=" Take care.")
    cli.run(*sweep, expect=2)
    assert len(provider.calls) == calls


def test_a_half_played_episode_goes_on_only_if_its_journal_still_fits(cli, provider):
    sweep, good = (*SHORT, *MINE, *provider.model(*PRICES)), provider.answer
    provider.answer = lambda call: error(400, "No.") if call.step == 3 else good(call)
    save_harness()
    cli.run(*sweep, expect=1)
    provider.answer = good
    save_harness(advice=" Take care.")
    assert "(1 episode)" in cli.run(*sweep, expect=2).err
    save_harness(ending="self.last = reply")
    cli.run(*sweep)
    assert provider.repeats() == 1  # the one that was refused


def test_an_edit_that_this_process_has_not_imported_is_refused(cli):
    save_walker("up")
    cli.run(*SHORT, *MINE)
    Path("edited_agent.py").write_text(Path("edited_agent.py").read_text().replace("up", "down"))
    assert "Restart Python" in cli.run(*SHORT, *MINE, expect=2).err


AGENT = """
import helper_of_agent
from helper_of_agent import turn as turned
LIMIT = 3
class Base:
    depth = 1
class Mine(Base):
    def act(self, seen):
        from helper_of_agent import late
        return turned(LIMIT) + helper_of_agent.STEP + late()
class Other:
    speed = 1
if __name__ == "__main__":
    print(1)
"""
HELPER = "STEP = 1\nUNUSED = 1\ndef turn(x):\n    return x + 1\ndef late():\n    return 1\n"


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("LIMIT = 3", "LIMIT = 4", True),
        ("depth = 1", "depth = 2", True),
        ("STEP = 1", "STEP = 2", True),
        ("x + 1", "x + 2", True),
        ("return 1", "return 2", True),
        ("LIMIT = 3", "LIMIT = (3)  # three", False),
        ("\n", "\r\n", False),
        ("speed = 1", "speed = 2", False),
        ("UNUSED = 1", "UNUSED = 2", False),
        ("import helper_of_agent\n", "import re, helper_of_agent\n", False),
        ("print(1)", "print(2)", False),
    ],
)
def test_which_edits_count(tmp_path, monkeypatch, old, new, counts):
    monkeypatch.syspath_prepend(tmp_path)
    hashes = []
    for edit in (("", ""), (old, new)):
        save_module(HELPER.replace(*edit), "helper_of_agent", tmp_path)
        save_module(AGENT.replace(*edit), "edited_agent", tmp_path)
        hashes.append(code_hash("edited_agent.Mine"))
    assert (hashes[0] != hashes[1]) == counts


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("LIMIT = 3", "LIMIT = 4", True),
        ("depth = 1", "depth = 2", True),
        ("x + 1", "x + 2", True),
        ("UNUSED = 1", "UNUSED = 2", False),
    ],
)
def test_which_edits_count_in_a_notebook(monkeypatch, old, new, counts):
    monkeypatch.setitem(sys.modules, "cells", notebook := ModuleType("cells"))
    text = HELPER + "LIMIT = 3\nclass Base:\n depth = 1\nclass Mine(Base):\n def act(self): return turn(LIMIT)\n"
    hashes = []
    for cell in (text, text.replace(old, new)):
        exec(cell, vars(notebook))
        refuse_if_edited("cells.Mine")
        hashes.append(code_hash("cells.Mine"))
    assert (hashes[0] != hashes[1]) == counts


def test_a_class_that_a_function_makes_is_covered_with_its_arguments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    hashes = set()
    for moves in ("up", "down"):
        save_module(f"def make(move):\n    class Made: ...\n    return Made\nMine = make({moves!r})", folder=tmp_path)
        hashes.add(code_hash("edited_agent.Mine"))
    assert len(hashes) == 2


@pytest.mark.parametrize("version", [1, 2])
def test_an_edited_task_is_never_averaged_with_its_earlier_self(cli, tmp_path, version):
    def regrets(*folder):
        return {row["system"]: row["regret"] for row in cli.json("analyze", *folder)[0]["systems"]}

    sweep = ("-m", "env=bandit/default", "agent=ucb", "seed=range(3)", "workers=1")
    with installed(site := tmp_path / "site"):
        cli.run(*sweep)
        before = regrets()["ucb"]
        text = (site / "symexp_bandit/__init__.py").read_text().replace("(1 + config.gap) / 2", "0.99")
        save_module(
            text.replace('name = "bandit"', f'name = "bandit"\n    version = {version}'), "symexp_bandit/__init__", site
        )
        registry.find_task.cache_clear()
        registry.plugin_config_folders.cache_clear()
        if version == 1:
            assert "the code of the task bandit" in cli.run(*sweep, expect=2).err
        cli.run(*sweep, "on_change=replay")
        cli.run(*sweep, "out=fresh")
        assert regrets() == regrets("fresh") | ({"ucb task_version=1": before} if version == 2 else {})


def test_a_gate_whose_rules_changed_is_played_again_where_that_is_free(cli, monkeypatch):
    sweep = ("env=ops/incident", "agent=reckless", "agent.gate=builtin")
    cli.run(*sweep)
    first = table("plays")["made_by"].item()
    assert "played again" not in cli.run(*sweep).err
    monkeypatch.setattr("symexp.sweep.gating.RULES_VERSION", 0)
    said = cli.run(*sweep).err
    assert "the gate's rules" in said
    assert "at no cost" in said
    assert table("plays")["made_by"].item() != first


def test_a_forks_control_never_runs_edited_code(cli):
    save_walker("up", "left")
    cli.run(*SHORT, *MINE)
    save_walker("down")
    fork = ("fork", "--at", "2", "agent=random_walk", "workers=1")
    assert "the control would not be what played them" in cli.refused(*fork)
    assert cli(*fork, "on_change=accept").code == 0


def test_the_fork_that_a_diagnosis_suggests_runs_as_printed_for_a_labelled_model(cli, provider, monkeypatch):
    monkeypatch.setenv("MY_KEY", "0123456789-mine")
    access = [f"model.api_base={provider.url}/v1", "model.api_key_env=MY_KEY"]
    provider.answer = lambda _: Say("up")
    cli.run(*SHORT, *provider.model("model.label=my model", access[1]), "seed=range(6)", "out='my results'")
    said = cli("diagnose", "my results", *access, "--steps", "30").out
    assert cli(*shlex.split(re.search("To test that: symexp (.*)", said)[1])).code == 0


@pytest.mark.parametrize("at_step", [1, 4])
def test_another_served_model_is_another_system(cli, provider, at_step):
    sweep, old, new = (*SHORT, *provider.model(*PRICES)), player("old", 0.5), player("new", 0)
    provider.answer = old
    cli.run(*sweep, "seed=0,1")
    (alone,) = figures(cli).values()
    provider.answer = lambda call: (old if call.step < at_step else new)(call)
    cli.run(*sweep, "seed=range(3)")
    rows = figures(cli)
    later = "new" if at_step == 1 else "new + old"
    assert set(rows) == {f'llm test-model default served_by="{name}"' for name in ("old", later)}
    assert rows['llm test-model default served_by="old"'] == alone
    (line,) = cli.json("analyze")
    assert "differ in served_by" in line["warnings"][0]
    assert ["earlier version, last played 20" in str(row["cautions"]) for row in line["systems"]] == [False, True]
    assert [row[0] for row in figures(cli, "--same", "old=new").values()] == [3]


def test_a_fork_stops_if_another_model_answers_and_is_paired_only_with_its_own_version(cli, provider):
    provider.answer = player("old", 0.5)
    cli.run(*SHORT, *provider.model(*PRICES), "seed=0,1")
    fork = ("fork", "--at", "2", "agent=llm_memory")
    cli(*fork, "--where", "seed=0")
    provider.answer = player("new", 0)
    result = cli(*fork)
    assert (result.code, "now answers as new" in result.err) == (1, True)
    assert cli(*fork, "on_change=accept").code == 0
    pairs = {(row["first"], row["second"]) for row in cli.json("analyze", f"{OUT}-forks")[0]["forks"]}
    assert sorted([name.split('"')[1] for name in pair] for pair in pairs) == [["new", "new"], ["old", "old"]]


def test_two_labels_can_be_declared_one_model(cli, provider):
    for label, seeds in (("mine", "0,1"), ("theirs", "2")):
        provider.answer = player(f"served as {label}", 0.3)
        cli.run(*SHORT, *provider.model(f"model.label={label}"), f"seed={seeds}", f"out={label}")
    cli.run(*SHORT, *provider.model("model.label=mine"), "seed=range(3)")
    assert len(figures(cli, "mine", "theirs")) == 2
    assert figures(cli, "mine", "theirs", "--same", "theirs=mine") == figures(cli)
    assert "Did you mean theirs?" in cli.refused("analyze", "mine", "theirs", "--same", "their=mine")


def test_an_edited_map_leaves_the_figures_of_a_fresh_folder_and_the_old_ones_apart(cli):
    sweep = ("-m", "env=custom/file", "env.path=tea.yaml", "agent=random_walk,lapse", "seed=range(4)", "workers=1")
    Path("tea.yaml").write_text("map: |\n  @....t\n  .#....\ntasks: {t: tea}\ngoal: tea\n")
    cli.run(*sweep)
    before = figures(cli)
    Path("tea.yaml").write_text("map: |\n  @t....\n  .#....\ntasks: {t: tea}\ngoal: tea\n")
    cli.run(*sweep)
    cli.run(*sweep, "out=fresh")
    rows = figures(cli)
    assert {name: row for name, row in rows.items() if "world=" not in name} == figures(cli, "fresh")
    assert {name.split()[0]: row for name, row in rows.items() if "world=" in name} == before
    here, fresh = (cli.json("analyze", folder)[0] for folder in (OUT, "fresh"))
    assert here["headlines"][0] == fresh["headlines"][0]

    Path("tea.yaml").write_text("map: |\n  @....t\n  .#....\ntasks: {t: tea}\ngoal: tea\n")
    cli.run(*sweep)
    assert {name: row for name, row in figures(cli).items() if "world=" not in name} == before


def test_scored_runs_that_differ_in_a_setting_are_two_systems(cli):
    Path("tea.yaml").write_text("map: |\n  @.t\ntasks: {t: tea}\ngoal: tea\n")
    rows = ["tea,RR,0,a,1", "tea,RR,0.0,b,2", "tea,LLRLRL,1,b,3"]
    Path("runs.csv").write_text("\n".join(["map_id,moves,Temperature,variant,run", *rows]))
    assert "runs temperature=1" in cli("score", "tea.yaml", "runs.csv", "--out", OUT).out
    assert {name: row[:2] for name, row in figures(cli).items()} == {
        "runs temperature=0": [2, 1],
        "runs temperature=1": [1, 0],
    }
    (line,) = cli.json("analyze")
    assert line["warnings"] == []
    assert "left out of ranks" not in str(line)
    cli("score", "tea.yaml", "runs.csv", "--setting", "variant", "--out", OUT)
    assert len(figures(cli)) == 3
    assert "no field called variation" in cli.refused("score", "tea.yaml", "runs.csv", "--setting", "variation")
