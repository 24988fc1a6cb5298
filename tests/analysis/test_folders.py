"""The analysis of real results folders, sound and damaged."""

import json
import re
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import symexp
from symexp.analysis.analyze import Analysis
from symexp.analysis.options import AnalysisOptions
from symexp.core.protocols import EpisodeEnd, Status
from symexp.tasks.grid.world import from_episode
from tests.support.commands import finish
from tests.support.files import KITCHEN, save
from tests.support.plain_scorer import PlainScorer
from tests.support.tables import OUT, table

pytestmark = pytest.mark.slow

SWEEP = (
    "-m",
    "agent=lapse",
    "agent.explore_lapse=0.3,1",
    "agent.exploit_lapse=0.6",
    "env=low_easy,high_easy",
    "seed=range(4)",
)
FIGURES = ["success", "steps", "exploration_error", "exploitation_error"]


class GivingUp:
    def reset(self, seed):
        pass

    def act(self, observation):
        raise EpisodeEnd(Status.ABANDONED)


@pytest.mark.filterwarnings("ignore:Some rows average")
def test_budget_curves_equal_runs_at_the_smaller_budgets(cli):
    cli.run(*SWEEP)
    cli.run(*SWEEP, "env.alpha=0.25,1.75,3", "out=cut")
    curves = symexp.analyze().table("budgets").filter(pl.col("alpha").is_in([0.25, 1.75, 3]))
    assert_frame_equal(curves.select(FIGURES), symexp.analyze("cut", by="alpha").table("systems").select(FIGURES))
    assert symexp.analyze("cut").table("budgets")["alpha"].unique().to_list() == [0.25]
    assert "Add --by alpha" in cli.json("analyze", "cut")[0]["warnings"][0]
    pairs = symexp.analyze("cut", by="alpha", compare="alpha").table("comparisons")
    assert (pairs.height, pairs.filter(metric="success")["worlds"].unique().to_list()) == (18, [8])


@pytest.mark.parametrize("rule", ["benchmark", "paper"])
def test_either_rule_agrees_with_the_plain_scorer(cli, rule):
    cli.run("-m", "agent=random_walk", "env=high_hard", "seed=range(6)")
    worlds, rates, loops, searching = dict(table("worlds").select("world_id", "spec").rows()), [], [], 0
    for row in table("episodes").to_dicts():
        scorer = PlainScorer(from_episode(json.loads(worlds[row["world_id"]])), rule)
        verdicts = list(map(scorer.move, table("steps").filter(episode_id=row["episode_id"])["action"]))
        rates.append(pl.Series([reason is not None for case, reason in verdicts if case in (1, 4)]).mean())
        loops.append(pl.Series([reason == "loop" for _, reason in verdicts]).mean())
        searching += verdicts[-1][0] == 1 and not scorer.solved
    assert cli.json("analyze", "--rule", rule)[0]["systems"][0]["exploration_error"] == pytest.approx(sum(rates) / 6)
    assert (sum(rates) == pytest.approx(table("episodes")["exploration_error"].sum())) == (rule == "benchmark")
    reasons = symexp.analyze(rule=rule).table("reasons")
    assert reasons.select("loop", "nothing_ready").row(0) == pytest.approx((sum(loops) / 6, searching))


def test_the_oracle_is_shown_but_not_fitted_or_ranked(cli):
    cli.run("-m", "agent=oracle,lapse,random_walk,frontier_revisit", "seed=0,1")
    report = symexp.analyze()
    assert "oracle" in report.table("systems")["system"]
    assert ("oracle" in report.table("points")["system"], "oracle" in report.findings[0]) == (False, False)
    assert cli.json("analyze", "--where", "agent=oracle")[0]["regression"]["exploration"]["r2"] is None
    assert symexp.analyze(where="agent=oracle").findings[-1].startswith("There is no regression of success")


def test_several_folders_count_a_shared_episode_once(cli):
    cli.run("-m", "agent=lapse", "seed=0,1", "out=one")
    assert "Next: symexp analyze 'the other'" in cli.run("-m", "agent=lapse", "seed=1,2", "out=the other").out
    (found,) = cli.json("analyze", "one", "the other")
    assert (found["systems"][0]["episodes"], "stored more than once" in found["warnings"][0]) == (3, True)
    assert not Path("one/report").exists()


def test_a_single_failed_episode_with_no_rate_and_an_odd_name_still_gives_a_report(cli):
    name = "=$\\frac{$ [bold] | <b>_%"
    cli.run("agent=lapse", "env.alpha=0.01", f"agent.name='{name}'")
    Path(OUT, "report").mkdir()
    for earlier in ("heat_maps_2.png", "mine.png"):
        Path(OUT, "report", earlier).touch()
    result = cli("analyze", "--details")
    assert (result.code, name in result.out, re.search(r"\bnan\b", result.out, re.I)) == (0, True, None)
    assert "no regression of success on error, since it needs 3 points and has 0" in result.out
    assert [Path(OUT, "report", file).exists() for file in ("heat_maps_2.png", "mine.png", "regression.pdf")] == [
        False,
        True,
        True,
    ]
    systems = Path(OUT, "report/tables/systems")
    assert pl.read_parquet(systems.with_suffix(".parquet"))["system"].item() == name
    assert pl.read_csv(systems.with_suffix(".csv"))["system"].item() == f"'{name}"
    assert r"| =\$\\frac{\$ \[bold\] \| \<b\>\_% | 1 | 1 | 0.0% |" in systems.with_suffix(".md").read_text()
    assert (
        r"=\$\textbackslash{}frac\{\$ {[}bold{]} \textbar{} \textless{}b\textgreater{}\_\% & 1 & 1 & 0.0\% &"
        in systems.with_suffix(".tex").read_text()
    )


def test_a_folder_without_results_says_what_to_do(cli):
    assert "Run a sweep first" in cli.refused("analyze")
    cli.run("agent=random_walk", "agent._target_=tests.support.agents.Raising", "out=multirun/mine", expect=1)
    assert "These hold results: multirun/mine" in cli.refused("analyze")
    assert "no finished episode (1 planned, 1 failed tries)" in cli.refused("analyze", "multirun/mine")


def two_batches(cli, table_name):
    cli.run("-m", "agent=lapse", "seed=0,1")
    (first,) = Path(OUT, table_name).iterdir()
    cli.run("-m", "agent=lapse", "seed=2,3,4")
    return first


@pytest.mark.parametrize(
    ("name", "episodes", "loss"),
    [
        ("episodes", 3, "Its episodes are left out of every figure"),
        ("steps", 5, "Its 2 episodes are in the means, but not in the error reasons"),
        ("plans", 5, "it is not known whether that sweep is finished"),
    ],
)
def test_a_damaged_file_is_named_with_what_it_costs(cli, name, episodes, loss):
    file = two_batches(cli, name)
    file.write_bytes(file.read_bytes()[:-20])
    (found,) = cli.json("analyze", expect=1)
    assert (found["systems"][0]["episodes"], found["systems"][0]["planned"], found["complete"]) == (episodes, 5, False)
    assert (str(file) in found["warnings"][-1], loss in found["warnings"][-1]) == (True, True)


def test_damaged_worlds_stop_a_rescoring_and_shorten_the_replay(cli):
    file = two_batches(cli, "worlds")
    file.write_bytes(b"not Parquet")
    assert str(file) in cli.refused("analyze", "--rule", "paper")
    result = cli("analyze")
    assert (result.code, "2 worlds are in the means, but not in the replays" in result.err) == (1, True)
    page = Path(OUT, "report/report.html").read_text()
    assert ("3 of 5 episodes" in page, file.name in page) == (True, True)


def test_a_newer_format_is_refused(cli):
    file = two_batches(cli, "episodes")
    pq.write_table(pq.read_table(file).replace_schema_metadata({"symexp_format": "99"}), file)
    assert f"{file} has format 99" in cli.refused("analyze")


def test_a_terminal_that_knows_only_ascii(cli):
    cli.run("-m", "agent=lapse", "agent.explore_lapse=0.2,0.6,1", "seed=0,1")
    result = finish(cli.spawn("-m", "symexp", "analyze", "--details", env={"PYTHONIOENCODING": "ascii"}))
    assert (result.code, "R\\xb2" in result.out) == (0, True), result


def test_one_map_at_several_budgets_is_one_world_in_a_test(cli):
    cli.run("-m", "env=low_hard", "env.alpha=3,4,5", "agent=random_walk,frontier_revisit", "seed=range(3)")
    success = cli.json("analyze", "--compare", "agent")[0]["comparisons"][0]
    assert [success[key] for key in ("worlds", "test", "p")] == [3, "sign-flip", 0.25]


def test_one_world_under_two_labels_is_still_paired(cli):
    nameless = KITCHEN.replace("name: kitchen\n", "")
    for name, agent in (("a.yaml", "lapse"), ("b.yaml", "random_walk")):
        cli.run("env=custom/file", f"env.path={save(name, nameless)}", f"agent={agent}", "env.alpha=1.5")
    report = symexp.analyze(compare="agent")
    assert (report.table("comparisons")["worlds"][0], "lapse has the highest" in report.findings[0]) == (1, True)


def test_written_twins_are_still_twins(cli):
    cli("generate", "experiment=semantic")
    cli.run("env=custom/file", "env.path=worlds", "agent=lapse")
    (found,) = cli.json("analyze", "--by", "names")
    assert (found["comparisons"][0]["worlds"], found["regression"]["point"]) == (4, "system and names and cell")


def test_a_seed_of_a_search_task_is_one_world_at_any_budget(cli):
    cli.run("-m", "env=search/hill,search/tree", "agent=greedy", "env.queries=4,8,48", "seed=range(4)")
    assert Analysis(AnalysisOptions()).scope == "24 episodes of 1 system on 8 worlds."


def test_each_budget_curve_ends_at_its_own_budget(cli):
    cli.run("agent=oracle", "env.alpha=21")
    cli.run("agent=lapse", "env.alpha=1")
    ends = symexp.analyze().table("budgets").group_by("system").agg(pl.col("alpha").max())
    assert dict(ends.rows()) == {"oracle": 21, "lapse": 1}


def test_an_episode_given_up_at_once_is_counted_among_the_unsolved(cli):
    cli("generate", "seed=0,1", "out=maps.jsonl")
    maps = [json.loads(line)["map_id"] for line in Path("maps.jsonl").read_text().splitlines()]
    runs = [{"map_id": one, "moves": moves} for one, moves in zip(maps, ([], ["?"]), strict=True)]
    cli("score", "maps.jsonl", save("runs.jsonl", runs), "--out", OUT)
    report = symexp.analyze()
    assert report.table("systems").select("success", "steps", "exploration_error").row(0) == (0, 0.5, 1)
    assert "1 of its 2 unsolved episodes ended while it was still exploring" in report.findings[0]


def test_episodes_without_a_step_can_be_reported_exported_and_replayed(cli):
    cli.run("-m", "env=low_easy,search/hill", "agent=uniform", f"agent._target_={__name__}.GivingUp")
    assert (cli("analyze").code, cli("export", "--to", "png,pdf,gif,json").code) == (0, 0)
    assert len(list(Path(OUT, "exports").iterdir())) == 12
    for task in ("grid", "hill"):
        replay = symexp.replay(where=f"task={task}")
        assert replay.steps.is_empty()
        assert any(" after 0 of " in text.get_text() for text in replay.figure().texts)
