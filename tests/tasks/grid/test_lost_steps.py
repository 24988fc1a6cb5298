"""Lost steps, against a plain reading of their definition."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import symexp
from symexp.core.metric import LOST
from symexp.core.rng import Stream
from symexp.tasks.grid.guidance import GuidedWalk
from symexp.tasks.grid.metric import losses, lost_scores
from symexp.tasks.grid.world import MOVES
from tests.support.plain_scorer import PlainScorer, case_and_targets, distances
from tests.support.tables import OUT, table
from tests.tasks.grid.worlds import world_of


def plain_budget(world, actions):
    """The useful steps, and those lost while exploring and while exploiting."""
    scorer, totals, left = PlainScorer(world), [0, 0, 0], list(actions)
    while left:
        start, known, state = (
            scorer.position,
            scorer.visited | scorer.frontier,
            (len(scorer.visited), len(scorer.active)),
        )
        case, targets = case_and_targets(scorer.frontier, scorer.ready, world.goal.position)
        steps = 0
        while left and state == (len(scorer.visited), len(scorer.active)):
            scorer.move(left.pop(0))
            steps += 1
        before, after = distances(start, known), distances(scorer.position, known)
        if state == (len(scorer.visited), len(scorer.active)):
            useful = max(0, *(before[target] - after[target] for target in targets))
        elif case == 2:
            useful = before[world.goal.position] - after[world.goal.position]
        else:
            useful = before[scorer.position]
        totals[0] += useful
        totals[1 if case == 1 else 2] += steps - useful
    return totals


@settings(max_examples=150)
@given(st.integers(0, 40), st.sampled_from([0, 0.2, 0.5, 1]), st.integers(0, 150), st.booleans())
def test_steps_are_useful_or_lost(seed, slips, most, exploit_only):
    world, stream = world_of(seed, exploit_only=exploit_only), Stream(seed, most)
    walk = GuidedWalk(world)
    while not walk.solved and len(walk.steps) < most:
        walk.move(stream.choice([*MOVES, None]) if stream.chance(slips) else walk.guidance().best)
    useful, *lost = plain_budget(world, [step.action for step in walk.steps])
    shares = lost_scores(walk)
    assert [shares[key] * world.budget for key in LOST] == pytest.approx(lost)
    assert useful + sum(loss.lost for loss in losses(walk)) == len(walk.steps)
    assert shares["lost_unreadable"] * world.budget == pytest.approx(sum(step.action is None for step in walk.steps))
    assert slips or lost == [0, 0]


def test_one_kind_of_slip_loses_no_step_to_the_other(cli):
    cli.run("-m", "env=glob(*)", "agent=lapse", "agent.explore_lapse=0,0.5", "agent.exploit_lapse=0,0.5")
    for row in cli.json("analyze")[0]["systems"]:
        assert (row["lost_exploring"] > 0) == (row["settings"]["agent.explore_lapse"] > 0)
        assert (row["lost_exploiting"] > 0) == (row["settings"]["agent.exploit_lapse"] > 0)


def test_episodes_that_were_stored_without_lost_steps_get_the_same(cli):
    cli.run("-m", "env=glob(low*)", "seed=0,1", "agent=lapse,random_walk", "agent.assist=null")
    stored = symexp.analyze().table("attribution")
    shutil.rmtree(Path(OUT, "metrics"))
    assert_frame_equal(symexp.analyze().table("attribution"), stored)


def test_the_replay_has_each_legs_loss(cli):
    cli.run("agent=lapse", "agent.explore_lapse=0.5", "agent.exploit_lapse=0.5", "env=low_hard")
    shares = table("metrics").filter(pl.col("name").is_in(LOST))["value"].sum()
    assert symexp.replay(where="seed=0").steps["lost"].sum() == pytest.approx(shares * table("episodes")["budget"][0])
    assert shares > 0
