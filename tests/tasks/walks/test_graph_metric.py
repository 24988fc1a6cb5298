"""The metric on graphs, and the grid's fast path held equal to it."""

import gzip
import json
from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from symexp.core.rng import Stream
from symexp.io.input_files import Place
from symexp.tasks.grid.guidance import GuidedWalk
from symexp.tasks.grid.metric import lost_scores, replay
from symexp.tasks.grid.world import MOVES, from_episode
from symexp.tasks.walks.records import ScoredWalk, WalkRecord
from tests.support.commands import ALL_CASES
from tests.support.worlds import moves, random_worlds
from tests.tasks.grid.worlds import world_of
from tests.tasks.walks.walks import as_walk, house


def scored(values):
    return ScoredWalk.of(WalkRecord(**values), Place("walk"))


def assert_same_verdicts(grid):
    graph = scored(as_walk(grid.world, [step.action for step in grid.steps]))
    assert [(step.case, step.reason) for step in graph.walk.steps] == [(step.case, step.reason) for step in grid.steps]
    theirs = {**vars(grid.scores()), **lost_scores(grid)}
    del theirs["coverage"]
    assert {name: graph.scores()[name] for name in theirs} == theirs


@settings(max_examples=100)
@given(random_worlds() | st.integers(0, 40).map(world_of), st.sampled_from([0, 0.3, 1]), st.sampled_from([0, 5, 60]))
def test_any_grid_run_gets_the_same_verdicts_and_lost_steps_as_a_graph(world, slips, most):
    assume(len(world.tasks) > 1)
    walk, stream = GuidedWalk(replace(world, exploit_only=False)), Stream(most)
    while not walk.solved and len(walk.steps) < most:
        walk.move(stream.choice([*MOVES, None]) if stream.chance(slips) else walk.guidance().best)
    assert_same_verdicts(walk)


@pytest.mark.slow
def test_so_do_the_benchmarks_3000_baseline_runs(reference_data):
    with gzip.open(reference_data / "maps-v2.jsonl.gz") as file:
        worlds = {record["map_id"]: from_episode(record["episode"]) for record in map(json.loads, file)}
    with gzip.open(reference_data / "trajectories-v2.jsonl.gz") as file:
        runs = list(map(json.loads, file))
    assert len(runs) == 3000
    for run in runs[:: 1 if ALL_CASES else 7]:
        assert_same_verdicts(replay(worlds[run["map_id"]], moves(run["moves"])[: worlds[run["map_id"]].budget]))


def test_a_walk_whose_exits_have_no_known_end():
    walk = scored(house())
    verdicts = [(step.case, step.reason if step.is_judged else "look") for step in walk.walk.steps]
    assert verdicts == [
        *[(1, None), (1, "look"), (1, None), (1, None), (3, None)],
        *[(2, None), (2, "no_gain"), (2, None), (2, "invalid"), (2, None), (2, None)],
    ]
    scores = walk.scores()
    assert (scores["success"], scores["exploration_error"], scores["exploitation_error"]) == (True, 0, 2 / 7)
    assert (scores["lost_exploring"], scores["lost_exploiting"]) == (1 / 20, 3 / 20)
    assert [step.age for step in walk.walk.steps][:6] == [0, 1, 2, 0, 0, 3]


def test_an_exit_may_lead_one_way_or_back_to_a_known_place():
    steps = [
        {"action": "slide", "place": "pit", "exits": {"door": None}},
        {"action": "door", "place": "top"},
        {"action": "slide", "place": "pit"},
        {"action": "door", "place": "top"},
        {"action": "stairs", "place": "roof", "exits": {}},
    ]
    start = {"place": "top", "exits": {"slide": None, "stairs": None}}
    walk = scored(house(start=start, steps=steps)).walk
    assert [step.reason for step in walk.steps] == [None, None, "no_gain", None, None]
    assert [leg.lost for leg in walk.losses()] == [2]


def test_a_step_is_not_judged_while_no_known_way_leads_to_the_goal():
    start = {"place": "top", "exits": {"slide": None}, "ready": {"open the safe": "vault"}}
    steps = [{"action": "slide", "place": "pit", "exits": {"door": "vault"}}, {"action": "door", "place": "vault"}]
    walk = scored(house(start=start, steps=[*steps, {"done": "open the safe"}]))
    assert [step.is_judged for step in walk.walk.steps] == [False, True, True]
    assert (walk.scores()["exploitation_error"], walk.walk.losses()) == (0, [])


def test_a_task_is_done_once_and_an_exit_may_lead_back_to_its_own_place():
    start = {"place": "hall", "exits": {"mirror": None, "east": None}, "ready": {"ring": "hall"}}
    ring, mirror = {"action": "ring", "done": "ring"}, {"action": "mirror"}
    steps = scored(house(start=start, steps=[ring, ring, mirror, mirror])).walk.steps
    assert [(step.case, step.reason) for step in steps] == [(4, None), (1, "no_gain"), (1, None), (1, "no_gain")]
