"""`symexp import` on JSON Lines, and the report on what it stores."""

import gzip
import json
from pathlib import Path

import polars as pl
import pytest

import symexp
from symexp.analysis.analyze import Analysis
from symexp.analysis.html.replay import replay_sample
from symexp.analysis.options import AnalysisOptions
from symexp.tasks.grid.world import from_episode
from tests.analysis.browser import ATTACK
from tests.support.commands import ROOT
from tests.support.files import save
from tests.support.tables import table
from tests.tasks.walks.walks import as_walk, house

SCORES = ["success", "exploration_error", "exploitation_error", "lost_exploring", "lost_exploiting"]


def with_step(number, step):
    steps = house()["steps"]
    steps[number - 1] = step
    return house(steps=steps)


def test_a_sweep_written_as_walks_gets_the_same_report(cli):
    cli.run("-m", "env=glob(low*)", "seed=0,1", "agent=lapse", "agent.explore_lapse=0.2,0.5,0.9", "out=grid")
    worlds = {key: from_episode(json.loads(spec)) for key, spec in table("worlds", "grid")["world_id", "spec"].rows()}
    steps, walks = table("steps", "grid"), []
    for row in table("episodes", "grid").to_dicts():
        actions = steps.filter(episode_id=row["episode_id"])["action"]
        model = str(json.loads(row["config"])["agent"]["explore_lapse"])
        walks.append(as_walk(worlds[row["world_id"]], actions, model=model, condition=row["cell"]))
    assert cli("import", save("walks.jsonl", walks), "--out", "graph").code == 0
    (grid,), (graph,) = cli.json("analyze", "grid"), cli.json("analyze", "graph")
    for ours, theirs in zip(graph["systems"], grid["systems"], strict=True):
        assert [ours[key] for key in SCORES] == pytest.approx([theirs[key] for key in SCORES])
    assert graph["regression"]["exploration"]["r2"] == pytest.approx(grid["regression"]["exploration"]["r2"])
    assert sum(row["steps"] for row in graph["errors_by_age"]) > 0.8 * steps.height


def test_importing_again_adds_only_what_is_new_and_equal_walks_are_two_runs(cli):
    assert "Stored 2 episodes" in cli("import", save("a.jsonl", [house(), house()])).err
    Path("logs").mkdir()
    Path("logs/b.jsonl.gz").write_bytes(gzip.compress(json.dumps(house(model=None)).encode()))
    assert "Stored 1 episode in multirun/default; 2 were there already" in cli("import", "a.jsonl", "logs", "logs").err
    assert sorted(table("episodes")["agent"]) == ["b", "llm", "llm"]
    assert symexp.replay(where="agent=b").steps.height == 11


def test_the_replay_and_the_picture_name_a_walk_by_its_world_or_run(cli):
    walks = [house(), house(repeat=2), house(world=None, landmarks={"hall": "red"}, condition="coins")]
    assert cli("import", save("a.jsonl", walks)).code == 0
    episodes = replay_sample(Analysis(AnalysisOptions()), 0).data["episodes"]
    assert sorted(one["place"] for one in episodes) == ["coins, run 0", "imported, house", "imported, house, run 2"]
    assert symexp.replay(where="env=coins").figure().texts[0].get_text().endswith(" on coins, run 0")


def test_walks_share_a_folder_with_a_sweep(cli):
    cli.run("agent=lapse")
    assert cli("import", save("a.jsonl", [house()])).code == 0
    cli.run("agent=random_walk")
    shown = cli("analyze").out
    assert [name in shown for name in ("Systems on imported walks", "lapse", "random_walk")] == [True] * 3


@pytest.mark.parametrize(
    ("walk", "words"),
    [
        (with_step(3, {"action": "west", "place": "attic"}), "step 3: it contradicts itself: the exit west of study"),
        (with_step(3, {"action": "fly", "place": "attic"}), "from study to attic, and fly is no exit there"),
        (with_step(1, {"action": "east", "room": "study"}), "room"),
        (house(budget=5), "11 steps and a budget of 5"),
        (house(goal="Open the\xa0safe"), "Spell both alike"),
        (house(goal=None), "neither goal nor success"),
        (house(world=None), "world is missing"),
        (house(start={}), "start.place is missing"),
        (house(budget=10**6, steps=[{}] * 20_001), "20000"),
    ],
)
def test_a_bad_walk_is_named_and_skipped(cli, walk, words):
    result = cli("import", save("a.jsonl", [house(), walk]))
    assert (result.code, "Skipped a.jsonl, line 2" in result.err, words in result.err) == (1, True, True), result.err
    assert table("episodes").height == 1


def test_a_broken_line_costs_only_itself_and_a_file_keeps_its_whole_name(cli):
    line = json.dumps(house(model=None))
    result = cli("import", save("gpt-4.1.jsonl", f"{line}\n{line[:50]}\n{line}\n"))
    assert (result.code, "gpt-4.1.jsonl, line 2: it is no whole JSON object" in result.err) == (1, True)
    assert table("episodes")["agent"].to_list() == ["gpt-4.1"] * 2


def test_a_corrected_walk_does_not_count_twice_in_silence(cli):
    assert "corrections" not in cli("import", save("a.jsonl", [house()])).err
    assert "If these are corrections" in cli("import", save("a.jsonl", [with_step(2, {"kind": "look"})])).err


@pytest.mark.parametrize("success", [None, True])
def test_a_walk_that_ends_on_a_task_other_than_its_goal_is_stored_with_a_warning(cli, success):
    result = cli("import", save("a.jsonl", [house(), house(goal="crack the vault", success=success)]))
    assert "The goal of 1 walk may be misnamed. At a.jsonl, line 2, the walk ends as 'open the safe'" in result.err
    assert "its goal 'crack the vault' never is" in result.err
    assert result.code == 0
    assert sorted(table("episodes")["success"]) == [bool(success), True]


@pytest.mark.parametrize(
    "walks",
    [
        [house(goal="crack the vault", success=False)],
        [house(goal="crack the vault", budget=11)],
        [house(steps=house()["steps"][:5]), house()],
        [house(steps=house()["steps"][:6])],
        [house(steps=[])],
    ],
    ids=["said to be lost", "out of steps", "another went on", "it went on", "no steps"],
)
def test_a_walk_that_is_merely_unsolved_gets_no_warning(cli, walks):
    result = cli("import", save("a.jsonl", walks))
    assert result.code == 0
    assert "misnamed" not in result.err


def test_nothing_is_written_if_nothing_can_be_read(cli):
    assert "Nothing could be read. Skipped a.jsonl" in cli.refused("import", save("a.jsonl", '{"world": '))
    assert "nowhere does not exist" in cli.refused("import", "nowhere")


def test_the_example_in_the_docs_is_scored_as_they_say(cli):
    example = (ROOT / "docs/metric.md").read_text().split("```json\n")[1].split("```")[0]
    assert cli("import", save("a.jsonl", [json.loads(example)])).code == 0
    assert table("steps").filter(pl.col("error"))["t", "error_reason"].rows() == [(4, "no_gain")]


@pytest.mark.slow
def test_the_replay_draws_the_graph_as_the_agent_knew_it(cli, open_report):
    walk = json.loads(json.dumps(house()).replace('"cellar"', json.dumps(ATTACK)))
    assert (cli("import", save("a.jsonl", [walk])).code, cli("analyze").code) == (0, 0)
    page = open_report()

    def places(step):
        page.fill("#slider", str(step))
        return page.eval_on_selector_all(".places rect.spot", "marks => marks.map(mark => mark.dataset.place)")

    assert (places(1), page.locator(".places circle.aim").count()) == (["hall"], 2)
    assert sorted(places(7)) == [ATTACK, "hall", "study"]
    assert page.get_attribute(".places .aim", "data-place") == "study"
    assert "error (no_gain)" in page.inner_text(".verdict.error")
