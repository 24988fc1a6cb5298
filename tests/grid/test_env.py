import pytest

from symexp.core.loop import play
from symexp.core.status import Status
from symexp.grid.agents import FrontierRevisit, Lapse, RandomWalk
from symexp.grid.env import GridEnv
from symexp.grid.observation import Sighting
from tests.support.worlds import NINE_CELLS, cell, drawn, moves


def played(world, letters):
    env = GridEnv(world)
    return env, [env.reset(), *map(env.step, moves(letters))]


def test_a_task_found_too_early_needs_a_second_visit():
    env, seen = played(drawn("@GA", G="A"), "RR")
    assert seen[1].task == Sighting("GGGG", False, (("AAAA",),), ())
    assert seen[2].task == Sighting("AAAA", True, ((),), ("GGGG",))
    assert env.status is None
    assert env.step("left").task.active
    assert env.status is Status.SOLVED


def test_one_whole_group_is_enough_and_part_of_one_is_not():
    world = drawn("@AGBC", G="AB|C")
    assert played(world, "RR")[0].status is None
    assert played(world, "RRRL")[0].status is Status.SOLVED
    assert played(drawn("@CGBA", G="AB|C"), "RR")[0].status is Status.SOLVED


def test_the_goal_on_the_last_allowed_step_is_a_success():
    assert played(drawn("@.G", budget=2), "RR")[0].status is Status.SOLVED
    env, _ = played(drawn("@.G", budget=2), "?R")
    assert env.status is Status.BUDGET_EXHAUSTED
    with pytest.raises(RuntimeError, match="over"):
        env.step("right")


def test_up_is_y_plus_one_and_walls_cost_a_step():
    _, seen = played(drawn(".G @#"), "R?U")
    assert [(one.step, one.position, one.last_valid) for one in seen[1:]] == [
        (1, (0, 0), False),
        (2, (0, 0), False),
        (3, (0, 1), True),
    ]
    assert seen[-1].legal_moves == ("down", "right")


def test_reset_starts_afresh():
    env, seen = played(drawn("@.G"), "RR")
    assert (env.reset(), env.status, env.scores()["steps"]) == (seen[0], None, 0)


def actions_of(agent, world, seed=0):
    env = GridEnv(world)
    play(env, agent, seed)
    return env.walk


def test_frontier_revisit_enters_the_smallest_new_cell_and_returns_to_ready_tasks():
    walk = actions_of(FrontierRevisit(), drawn("G@A..", G="A"))
    assert [step.action for step in walk.steps] == moves("LRRLL")
    assert actions_of(FrontierRevisit(), drawn(".G @. ..")).steps[0].action == "down"


def test_a_random_walk_is_legal_and_follows_its_seed():
    world = cell("medium").world(0).world
    first, again, other = (actions_of(RandomWalk(), world, seed).steps for seed in (1, 1, 2))
    assert first == again != other
    assert all(step.valid for step in first)


def test_lapse_makes_no_error_when_both_rates_are_zero():
    for levels in NINE_CELLS:
        for seed in range(20):
            assert actions_of(Lapse(0, 0), cell(*levels).world(seed).world).scores().union_error_count == 0


def test_each_lapse_rate_acts_in_its_own_cases():
    def cases_with_errors(agent):
        walks = (actions_of(agent, cell("medium", "hard").world(seed).world, seed) for seed in range(20))
        return {step.case for walk in walks for step in walk.steps if step.reason}

    assert cases_with_errors(Lapse(0.5, 0)) == {1}
    assert cases_with_errors(Lapse(0, 0.5)) == {2, 3, 4}
