"""Tool calls, open metrics, diagnoses, forks, commands and removals, as a released version stored them.

If one of these fails, add a migration: never make the folder again.
"""

import json
import shutil
from pathlib import Path

import pytest

import symexp
from tests.promises.make_study import DIAGNOSE, FORK, STUDIES, SWEEPS, answer
from tests.support.tables import table


@pytest.fixture(params=sorted(STUDIES.iterdir()), ids=lambda folder: folder.name)
def made(request, cli):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    return json.loads(Path("made.json").read_text())


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def test_the_analysis_gives_the_figures_that_it_gave(cli, made):
    assert all([made["results"]["diagnoses"], made["results-forks"]["forks"]])
    for out, figures in made.items():
        then, now = dict(leaves(figures)), dict(leaves(cli.json("analyze", out)[0]))
        assert {path: now[path] for path in then} == pytest.approx(then)


def test_every_step_can_be_replayed(made):
    for episode_id, steps, calls in table("episodes", "results").select("episode_id", "steps", "calls").rows():
        replay = symexp.replay("results", where=f"id={episode_id}")
        assert (replay.steps.height, replay.calls.height) == (steps, calls)


def test_every_command_resumes_and_buys_no_reply_twice(cli, provider, made, request):
    provider.answer, address = answer, f"model.api_base={provider.url}/v1"
    for sweep in SWEEPS:
        cli.run(*sweep, *[address] * ("model=api" in sweep), "out=results", "workers=1")
    assert [cli(*command, address).code for command in (DIAGNOSE, FORK)] == [0, 0]
    assert [len(call.messages) for call in provider.calls[:2]] == [5, 8]  # the rest of the one half-played episode
    placebos = 6 if request.node.callspec.id == "0.2.0" else 0  # its diagnosis had none
    assert ["This note holds no information" in one.messages[-1]["content"] for one in provider.calls[2:]] == [
        True
    ] * placebos


def test_its_commands_are_listed_and_its_removal_can_be_undone(cli, made):
    shown = cli("status", "results").out
    assert [shown.count(f"\nsymexp {name} ") for name in ("run", "diagnose", "remove")] == [len(SWEEPS) + 1, 1, 1]
    assert cli("remove", "results", "--undo").code == 0
    assert table("episodes", "results").filter(agent="oracle")["success"].to_list() == [True]
