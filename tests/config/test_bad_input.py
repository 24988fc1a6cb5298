"""Each mistake gets one message with its fix, and exit 2, before any episode runs."""

from pathlib import Path

import pytest

from symexp.models.local import weights

MISTAKES = [
    ("env=low_esy", "Did you mean low_easy?"),
    ("agent=lapes", "Did you mean lapse?"),
    ("-m agent=lapse,randm_walk", "Did you mean random_walk?"),
    ("model=llama", "model=api model.name=ID"),
    ("prompt=balance", "default-balance"),
    ("experiment=stearing", "Did you mean steering?"),
    ("sead=3", "Did you mean seed?"),
    ("+seeds=3", "Did you mean seed?"),
    ("agnet=lapse", "Did you mean agent?"),
    ("env.alhpa=2", "Did you mean env.alpha?"),
    ("+env.alhpa=2", "Did you mean alpha?"),
    ("model.temprature=1", "Did you mean model.temperature?"),
    ("agent=llm_memory agent.memory.wals=false", "Did you mean agent.memory.walls?"),
    ("agent=llm_memory +agent.memory.wals=false", "Did you mean walls?"),
    ("-m agent=lapse,random_walk agent.explore_lapse=0.1", "no setting agent.explore_lapse for agent=random_walk"),
    ("agent=lapse +agent.explore_laps=0.1", "Did you mean explore_lapse?"),
    ("agent=lapse agent.explore_lapse=2", "probability from 0 to 1"),
    ("agent=lapse agent._target_=no.such.Agent", "Cannot import agent._target_=no.such.Agent"),
    ("env.tasks=10 env.width=3 env.height=3", "Raise env.width and env.height"),
    ("-m agent=lapse env.tasks=3,10 env.width=3 env.height=3", "10 tasks and the start do not fit"),
    ("env.alpha=-1", "env.alpha cannot be -1"),
    ("env.dag=harder", "'easy', 'medium' or 'hard'"),
    ("-m env=glob(tiny*)", "matches nothing. The options are: high_easy"),
    ("-m seed=range(0)", "matches nothing"),
    ("-m seed=range(1e12)", "Narrow it"),
    ("-m seed=glob(*)", "is not one"),
    ("-m env.alpha=interval(1,2)", "Use range"),
    ("seed=range(3)", "Add -m"),
    ("agent=lapse seed=abc", "seed cannot be 'abc'"),
    ("agent=lapse seed=-1", "seed cannot be -1"),
    ("-m agent=lapse seed=1,2 seed=3", "given twice"),
    ("-m out=a,b", "cannot be swept"),
    ("workers=0", "workers cannot be 0"),
    ("repeats=two", "repeats cannot be 'two'"),
    ("max_cost=-1", "max_cost cannot be -1"),
    ("~agent", "agent is not set"),
    ("lapse", "Write KEY=VALUE"),
    ("prompt.strategy=go(left)", "two sets of quotes"),
    ("prompt.strategy=${nothing}", "prompt.strategy cannot be resolved"),
    ("-m seed=1,2 model.params.seed=${seed}", "refers to ${seed}"),
    ("model.api_base=http://127.0.0.1:1", "Add model=api"),
    ("+model.api_base=http://127.0.0.1:1", "Add model=api"),
    ("model=api", "model.name is not set"),
    ("model=api model.name=my-model", "names no provider"),
    ("model=api model.name=m model.api_base=127.0.0.1:8000", "whole address"),
    ("model=api model.name=m model.input_price=1", "Set both"),
    ("model=api model.name=m model.params.num_retries=3", "symexp sets model.params.num_retries itself"),
    ("model=azure model.name=azure/mine", "Add model.api_base=URL"),
    ("hydra.job.chdir=true", "hydra.job.chdir would move a run away"),
    ("-m hydra/launcher=rq", "install its plug-in, such as hydra-rq-launcher"),
    ("-m hydra.launcher.batch_size=4", "add hydra/sweeper=basic"),
    ("-m hydra/launcher=submitit_local max_cost=0", "max_cost holds over a whole sweep"),
    ("-m hydra/launcher=submitit_slurm climb=true", "climb holds over a whole sweep"),
    ("-m hydra/sweeper=optuna max_cost=5 env.alpha=interval(1,2)", "max_cost holds over a whole sweep"),
    ("-m hydra/sweeper=basic max_cost=5", "max_cost holds over a whole sweep"),
    ("+hydra.job.env_set.MY_API_KEY=sk-123", "would write a key to disk"),
    ("agent=lapse +agent.sort_key=sk-0123456789abcdef0123", "would write a key to disk"),
    ("agent=lapse metric=sucess", "Did you mean success?"),
    ("agent=lapse agent._target_=symexp.grid.agents.Lapse", "start from a built-in agent"),
    ("--config-name mine", "There is no config called mine"),
    ("-m hydra.sweep.dir=a out=b", "they disagree"),
    ("--config-dir nowhere", "is not a folder"),
    ("--dry-run", "There is no flag --dry-run. Write dry_run=true"),
    ("agent=mine", "the file DIR/agent/mine.yaml, with --config-dir DIR"),
    ("--api-key=sk-123 sk-456", "There is no flag --api-key. See --help"),
]


@pytest.mark.parametrize(("arguments", "expected"), MISTAKES, ids=[arguments for arguments, _ in MISTAKES])
def test_mistake(cli, arguments, expected):
    assert expected in cli.refused("run", *arguments.split())


def test_a_comma_in_a_strategy_does_not_become_a_paid_sweep(cli):
    assert "two sets of quotes" in cli.refused("run", "-m", "prompt.strategy=Explore first, then exploit")


def test_an_out_that_cannot_be_written(cli, provider):
    Path("taken").write_text("a file")
    assert "Set out= to a writable folder" in cli.refused("run", "out=taken/results", *provider.model())
    assert not provider.calls


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setattr(weights, "find_spec", lambda _: None)
    assert "pip install '.[local]'" in cli.refused("run", "-m", "agent=random_walk,llm")


def test_a_broken_yaml_file_is_named(cli):
    Path("mine/agent").mkdir(parents=True)
    Path("mine/agent/broken.yaml").write_text("name: [unclosed")
    assert "broken.yaml" in cli.refused("run", "--config-dir", "mine", "agent=broken")


def test_an_override_that_hydra_would_quote_never_shows_a_key(cli, monkeypatch):
    key = "made-up-key-0123456789abcdef"
    monkeypatch.setenv("MY_API_KEY", key)
    result = cli("run", "model=api", f"+model.backend={key}")
    assert result.code == 2
    assert "holds the value of MY_API_KEY" in result.err
    assert key not in result.err
