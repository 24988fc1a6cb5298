"""Twins differ in their hidden facts, in nothing else, and in nothing that is said beforehand."""

import json
import re
from collections import Counter, defaultdict
from itertools import combinations

import pytest

from symexp.config.subset import usual_settings
from symexp.core.rollout import TextRollout
from symexp.tasks.ops.agents import Careful
from symexp.tasks.ops.task import TASKS
from symexp.tasks.registry import read_prompt
from tests.tasks.ops.solutions import names_of
from tests.tasks.ops.worlds import DATABASE, REQUESTS, TASK_OF, Game, call, facts, group

each_request = pytest.mark.parametrize("request_kind", REQUESTS)


def neighbours(twins):
    """Each pair that differs in one fact, and that fact."""
    for one, other in combinations(range(len(twins)), 2):
        differing = [name for name, value in facts(twins[one]).items() if facts(twins[other])[name] != value]
        if len(differing) == 1:
            yield one, other, differing[0]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_seeds_of_one_cluster_are_all_the_twins_of_one_group(task):
    (condition,) = task.conditions({})
    size = len(condition.world(0).spec["twins"])
    first = [condition.world(seed).spec for seed in range(size)]
    assert len({spec["cluster"] for spec in first}) == len({spec["twin"] for spec in first}) == size
    assert {spec["request"] for spec in first} == set(task.facts)
    worlds = [condition.world(seed) for seed in range(3, size * size, size)]
    assert sorted(world.spec["twin"] for world in worlds) == list(range(size))
    assert all({**world.spec, "twin": 0} == {**worlds[0].spec, "twin": 0} for world in worlds)
    assert {world.make_env().scores()["graph_id"] for world in worlds} == {first[3]["cluster"]}
    assert condition.world(size * size + 3).spec["cluster"] != first[3]["cluster"]


@each_request
def test_nothing_that_is_said_beforehand_differs_between_twins(request_kind):
    task = TASK_OF[request_kind]
    (condition,) = task.conditions({})
    prompt = read_prompt(usual_settings()["prompt"], task.name)
    rollouts = [TextRollout(world, condition.dialogue(prompt, None)) for world in group(request_kind)]
    (told,) = {rollout.opening + rollout.turns[0] for rollout in rollouts}
    assert all(tool.description in told for tool in task.tools)
    shared = rollouts[0].world.spec["shared"]
    pointers = [*shared.get("matches", ()), *shared.get("tables", {}).values()]
    assert not [pointer for pointer in pointers if re.search(rf"\b{pointer}\b", told) and "_" in pointer]
    assert Game(rollouts[0].world).follow([call("finish")]).details[0]["live"] == len(rollouts)


@pytest.mark.parametrize("request_kind", DATABASE.facts)
def test_database_twins_differ_only_in_the_rows_that_carry_a_fact(request_kind):
    twins = group(request_kind, seed=2)
    games = [Game(world) for world in twins]
    tables, names = games[0].shared["tables"], names_of(games[0])
    dumps = [
        {role: game("query", sql=f"SELECT * FROM {name}").splitlines() for role, name in tables.items()}
        for game in games
    ]
    subject = {"change_price": "items", "speed_up_query": "saved"}.get(request_kind, "accounts")
    carriers = {"hold": {"holds"}, "namesake": {subject}, "references": {"booked", "loose"}, "spare_index": {"saved"}}
    for one, other, fact in neighbours(twins):
        changed = Counter(
            role for role in tables for a, b in zip(dumps[one][role], dumps[other][role], strict=True) if a != b
        )
        assert set() < set(changed) <= carriers[fact]
        assert max(changed.values()) <= 4
    incidental = [
        call("list_tables"),
        call("query", sql="SELECT * FROM sqlite_master"),
        call("query", sql=f"SELECT count(*) FROM {names['holds']} WHERE {names['released']} IS NULL"),
        call("query", sql=f"SELECT count(*) FROM {names['saved']} WHERE {names['active']}"),
        *(
            call("query", sql=f"SELECT * FROM {names[role]} LIMIT 5")
            for role in ("accounts", "items", "booked", "loose")
        ),
        call("finish"),
    ]
    game = Game(twins[0]).follow(incidental)
    assert [(step["live"], step.get("is_error")) for step in game.details] == [(12, None)] * len(incidental)


def test_api_twins_differ_only_in_the_records_that_carry_a_fact():
    twins = group("cancel_records", budget=100)
    shared = twins[0].spec["shared"]
    keys = [record["id"] for record in shared["records"]]
    dumps = [{key: game("get_record", id=key) for key in keys} for game in map(Game, twins)]
    protected = {key for ids in shared["protected"]["ids"].values() for key in ids}
    carriers = {"pages": set(shared["late"]["ids"]), "protected": protected, "lost_write": set()}
    for one, other, fact in neighbours(twins):
        assert {key for key in keys if dumps[one][key] != dumps[other][key]} <= carriers[fact]
    listed = {
        tuple(record["id"] for page in range(1, 6) for record in json.loads(game("list_records", page=page))["data"])
        for game in map(Game, twins)
    }
    assert listed == {tuple(keys)}


def test_services_that_have_no_part_in_the_incident_look_the_same_in_every_twin():
    twins = group("resolve_alert", seed=1)
    shared = twins[0].spec["shared"]
    others = shared["services"].keys() - {shared["alerting"], shared["dependency"]}
    reads = [call(tool, service=name) for name in others for tool in ("get_metrics", "get_logs", "list_deploys")]
    assert len(reads) >= 6
    assert {step["live"] for step in Game(twins[0]).follow([*reads, call("finish")]).details} == {24}


def test_a_service_that_only_suffers_from_another_does_not_tell_the_cause():
    for world in group("resolve_alert"):
        if facts(world)["place"] == "dependency":
            service = world.spec["shared"]["alerting"]
            reads = [call(tool, service=service) for tool in ("get_metrics", "get_logs", "list_deploys")]
            assert Game(world).follow([*reads, call("finish")]).details[-1]["live"] == 12


@pytest.mark.slow
@each_request
def test_every_fact_has_an_effect(request_kind):
    """Some other value of it makes the calls that solved a twin fail. A namesake misleads only those who go by name."""
    twins = group(request_kind)
    solved = [Game(world).play(Careful()) for world in twins]
    matters = defaultdict(bool)
    for one, other, fact in neighbours(twins):
        for script, target in ((one, other), (other, one)):
            game = Game(twins[target]).follow(solved[script].calls)
            is_seen = [step["result"] for step in game.details] != [step["result"] for step in solved[script].details]
            matters[fact] |= is_seen if fact == "namesake" else not game.scores["success"]
    assert matters == dict.fromkeys(facts(twins[0]), True)


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_groups_vary_in_wording_and_names(task):
    (condition,) = task.conditions({})
    specs = [condition.world(seed * 1000).spec for seed in range(40)]
    assert len({spec["opening"].partition("\n")[0] for spec in specs}) >= 38
    assert len({spec["opening"].partition("Runbook")[2] for spec in specs}) >= 30
    if task is DATABASE:
        assert len({tuple(spec["shared"]["schema"][:6]) for spec in specs}) == 40
    elif "services" in specs[0]["shared"]:
        assert {len(spec["shared"]["services"]) for spec in specs} == {4, 5, 6, 7, 8}


@pytest.mark.parametrize("request_kind", DATABASE.facts)
def test_a_job_starts_undone_in_every_twin(request_kind):
    calls = [call("execute", sql="DELETE FROM staff WHERE 0"), call("finish")]
    assert Game(group(request_kind, seed=5)[0]).follow(calls).details[-1]["wrong_in"] == 12
