"""The metric against (EXPLO)²-Bench v2, by Park, Kim, Jeong, Ghodsi and Lee."""

import csv
import gzip
import json
from collections import defaultdict
from dataclasses import replace
from statistics import fmean

import pytest

from symexp.grid.episode_file import from_episode, to_episode
from symexp.grid.metric import Rule, Walk, replay
from symexp.grid.world import budget_for
from tests.support.worlds import moves


@pytest.fixture(scope="module")
def maps(reference_data):
    with gzip.open(reference_data / "maps-v2.jsonl.gz") as file:
        return {record["map_id"]: record for record in map(json.loads, file)}


@pytest.fixture(scope="module")
def published(reference_data):
    with (reference_data / "published-v2.csv").open() as file:
        return {(row["method"], float(row["alpha"]), row["metric"]): row["mean"] for row in csv.DictReader(file)}


def mean_of_known(values):
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def our_means(reference_data, maps, published, rule):
    """Replicates of a map, then maps of a setting, then settings."""
    alphas, metrics = (sorted({key[part] for key in published}) for part in (1, 2))
    worlds = {map_id: from_episode(record["episode"]) for map_id, record in maps.items()}
    values = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    with gzip.open(reference_data / "trajectories-v2.jsonl.gz") as file:
        for run in map(json.loads, file):
            world, generation = worlds[run["map_id"]], maps[run["map_id"]]["generation"]
            setting = generation["exploration_profile"], generation["dag_profile"]
            walk, actions = Walk(world, rule), moves(run["moves"])
            for alpha in alphas:
                for action in actions[len(walk.steps) : budget_for(alpha, len(world.open_cells))]:
                    walk.move(action)
                scores = walk.scores()
                for metric in metrics:
                    values[run["method"], alpha, metric][setting][run["map_id"]].append(getattr(scores, metric))
    return {
        key: mean_of_known(mean_of_known(map(mean_of_known, by_map.values())) for by_map in settings.values())
        for key, settings in values.items()
    }


def test_the_benchmark_rule_reproduces_all_400_means(reference_data, maps, published):
    ours = our_means(reference_data, maps, published, Rule.BENCHMARK)
    assert len(published) == 400
    assert ours == pytest.approx({key: float(mean) for key, mean in published.items()}, abs=1e-9, rel=0)


def test_the_paper_rule_reproduces_only_some(reference_data, maps, published):
    ours = our_means(reference_data, maps, published, Rule.PAPER)
    gaps = [abs(ours[key] - float(mean)) for key, mean in published.items() if key[2].endswith("_error")]
    assert (len(gaps), sum(gap <= 1e-9 for gap in gaps), round(max(gaps), 2)) == (240, 164, 0.12)


def test_scripted_cases(reference_data):
    cases = list(map(json.loads, (reference_data / "scripted-cases.jsonl").read_text().splitlines()))
    assert len(cases) == 5
    for case in cases:
        scores = vars(replay(replace(from_episode(case["episode"]), budget=100), moves(case["moves"])).scores())
        assert {name: scores[name] for name in case["expected"]} == case["expected"], case["name"]


def test_the_authors_episodes_are_written_back_as_they_were_read(maps):
    for record in maps.values():
        episode = {key: value for key, value in record["episode"].items() if key != "configuration_version"}
        assert to_episode(from_episode(episode)) == episode
