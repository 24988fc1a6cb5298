from dataclasses import replace

import pytest

from symexp.core.protocols import Status
from symexp.tasks.grid.env import GridEnv, Sighting
from tests.support.worlds import drawn, moves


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


def test_exploit_only_shows_everything_once_and_judges_every_step_as_exploitation():
    env, seen = played(replace(drawn("G@.A", G="A"), exploit_only=True), "LRRRLLL")
    assert (seen[0].chart.open_cells, seen[1].chart) == (env.world.open_cells, None)
    assert seen[0].chart.tasks[3, 0] == Sighting("AAAA", False, ((),), ("GGGG",))
    assert [(step.case, step.reason) for step in env.walk.steps] == [(3, "no_gain"), *[(3, None)] * 3, *[(2, None)] * 3]
    assert (env.status, env.scores()["exploration_error"]) == (Status.SOLVED, None)
