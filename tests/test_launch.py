import os
import subprocess
import sys

import pytest

from tests.support.commands import ROOT

pytestmark = pytest.mark.slow


def launch(script, *arguments, cwd):
    environment = {**os.environ, "PYTHON": sys.executable}
    return subprocess.run(
        [ROOT / "launch" / script, *arguments], capture_output=True, text=True, env=environment, cwd=cwd
    )


@pytest.mark.parametrize(("name", "episodes"), [("matrix", 96), ("steering", 48), ("memory", 12)])
def test_each_experiment_takes_a_list_of_models(tmp_path, name, episodes):
    result = launch(f"{name}.sh", "gpt-4.1", "claude-haiku-4.5", "env=low_easy", "dry_run=true", cwd=tmp_path)
    assert f"Dry run: {episodes} episodes" in result.stdout, result
    assert f"anthropic/claude-haiku-4-5: {episodes // 2} to do" in result.stdout


def test_the_semantic_experiment_plays_four_worlds_and_their_twins(tmp_path):
    assert "Dry run: 40 episodes" in launch("semantic.sh", "gpt-4.1", "dry_run=true", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("command", "episodes"),
    [
        *((f"search_{name}.sh", count) for name, count in (("budget", 480), ("splits", 480), ("summaries", 600))),
        *((f"search_difficulty.sh {task}", 160) for task in ("hill", "tree", "maxsat")),
    ],
)
def test_the_search_experiments(tmp_path, command, episodes):
    result = launch(*command.split(), "gpt-4.1", "seed=0", "dry_run=true", cwd=tmp_path)
    assert f"gpt-4.1: {episodes // 40} to do" in result.stdout, result


def test_an_experiment_without_a_model_says_how_to_name_one(tmp_path):
    result = launch("memory.sh", cwd=tmp_path)
    assert (result.returncode, "memory.sh MODEL" in result.stderr) == (2, True)
