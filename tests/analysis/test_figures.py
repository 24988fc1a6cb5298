import pytest

import symexp
from symexp.analysis.figures.charts import Panel, forest
from symexp.analysis.figures.style import styled
from tests.analysis.figures import LARGEST, assert_all_readable, store_models
from tests.support.figures import assert_readable

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("models", [1, 20])
def test_sweep_figures_are_readable_with_2_systems_and_with_40(cli, models):
    store_models(cli, models)
    assert assert_all_readable() == {
        "attribution",
        "systems",
        "regression",
        "leaderboard",
        "heat_maps",
        "reasons",
        "budgets",
        "comparisons",
        "errors_by_age",
        "errors_by_history",
    }


@pytest.mark.filterwarnings("ignore:Some rows average")
def test_cells_outside_the_3x3_are_drawn_too(cli):
    cli.run("experiment=semantic", "agent=lapse", "agent.explore_lapse=0.5", "repeats=1")
    assert "heat_maps" in assert_all_readable()
    assert "semantic/pasta names=codes" in [
        text.get_text() for text in symexp.analyze().figure("heat_maps").axes[0].texts
    ]


@pytest.mark.parametrize(
    "env", [("env.tasks=2", "env.layer_cap=1"), ("env=semantic/garden",), ("env.height=1",), LARGEST], ids=" ".join
)
def test_episode_pictures_are_readable_on_the_smallest_and_largest_worlds(cli, env):
    cli.run(*env, "agent=lapse", "agent.explore_lapse=0.5", "agent.exploit_lapse=0.5")
    replay = symexp.replay(where=[])
    assert_readable(replay.figure())
    assert_readable(replay.figure(replay.steps.height))


def test_a_cell_heads_its_rows_on_each_page_that_they_reach():
    rows = [{"heading": cell, "label": f"system {n}", "reward": 0.5} for cell in ("hill", "tree") for n in range(21)]
    with styled():
        pages = [plot.draw() for plot in forest("search", "", rows, [Panel("reward", "Reward", (0, 1))])]
    labels = [[text for text in page.texts if text.get_text()] for page in pages]
    headings = [[text.get_text() for text in page if text.get_fontweight() == "bold"] for page in labels]
    assert (headings, sum(map(len, labels))) == ([["hill", "tree"], ["tree"]], 45)


def test_each_panel_of_curves_spans_its_own_budget(cli):
    cli.run("-m", "env=search/hill", "env.queries=10,100", "agent=uniform")
    panels = symexp.analyze().figure("best_so_far").axes
    assert [panel.get_xlim()[1] for panel in panels] == pytest.approx([10.3, 103])


def test_a_caption_counts_the_parts_that_are_left_out_too():
    rows = [{"label": f"system {n}", "reward": 0.5} for n in range(400)]
    plots = forest("search", "Rewards.", rows, [Panel("reward", "Reward", (0, 1))])
    assert plots[-1].description.startswith("Rewards. Part 8 of 10. The rest are in the table")
