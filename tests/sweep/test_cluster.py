"""A real Dask scheduler and workers, each a process of its own on 127.0.0.1."""

import json
import shutil
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import pytest

from symexp.core.errors import UsageError
from symexp.store.folder import Folder
from symexp.store.running import RunState
from symexp.sweep.cluster import connect
from symexp.sweep.context import RunContext
from tests.support.commands import ROOT, finish, wait_until
from tests.support.server import slipping_player
from tests.support.tables import OUT, assert_same_results, everything_stored, table
from tests.support.worlds import cell

pytestmark = pytest.mark.slow

SWEEP = ("-m", "env=glob(low*)", "agent=llm,llm_memory,random_walk", "seed=0,1")
PRICES = ("model.input_price=10", "model.output_price=30")
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Dask:
    def __init__(self, cli):
        self._cli = cli
        self.scheduler = cli.spawn(
            "-m", "distributed.cli.dask_scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", "dask.json", **QUIET
        )
        wait_until(lambda: Path("dask.json").exists() and Path("dask.json").read_text().strip().endswith("}"))
        self.address = json.loads(Path("dask.json").read_text())["address"]
        self._started = 0

    def add_workers(self, count, threads=4, nanny=False, **env):
        command = ["-m", "distributed.cli.dask_worker", self.address, *LOOPBACK, "--nthreads", str(threads)]
        Path("elsewhere").mkdir(exist_ok=True)
        nanny = "--nanny" if nanny else "--no-nanny"
        workers = [self._cli.spawn(*command, nanny, env=env, cwd="elsewhere", **QUIET) for _ in range(count)]
        self._started += count
        with distributed.Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(self._started, timeout=120)
        return workers


@pytest.fixture
def dask(cli):
    return Dask(cli)


def test_a_worker_killed_midway_changes_nothing_and_the_cap_holds(cli, provider, dask):
    Path(".env").write_text("MY_KEY=a-key-for-the-workers")
    sweep = [*SWEEP, *provider.model(*PRICES, "model.api_key_env=MY_KEY")]
    provider.answer = slipping_player
    cli.run(*sweep, "out=one-machine")
    needed = Counter(call.key for call in provider.calls)
    provider.calls.clear()
    provider.billed.clear()
    workers = dask.add_workers(2)

    cli.run(*sweep, f"cluster={dask.address}", "max_cost=0.5", expect=1)
    assert 0.41 < sum(10 * sent + 30 * said for sent, said in provider.billed) / 1e6 <= 0.5

    def answer(call):
        if call.number == needed.total() // 2:
            workers[0].kill()
        return slipping_player(call)

    provider.answer = answer
    cli.run(*sweep, f"cluster={dask.address}", "max_cost=50")
    assert workers[0].wait() < 0
    assert needed.total() <= len(provider.calls) <= needed.total() + 4
    assert {call.headers["authorization"] for call in provider.calls} == {"Bearer a-key-for-the-workers"}
    assert "a-key-for-the-workers" not in everything_stored()
    assert_same_results(OUT, "one-machine", is_capped=True)


def test_workers_that_ask_at_once_all_learn_that_the_sweep_is_gone(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(RunState.abandoned, [RunState(tmp_path)] * 400))


@pytest.mark.parametrize("victim", ["sweep", "scheduler"])
def test_workers_stop_paying_when_the_sweep_or_the_scheduler_dies(cli, provider, dask, victim):
    dask.add_workers(1)
    killed = threading.Event()

    def answer(call):
        if call.step == 3:
            killed.wait()
        return slipping_player(call)

    provider.answer = answer
    sweep = ["-m", "seed=0,1", *provider.model()]
    process = cli.start(*sweep, f"cluster={dask.address}")
    try:
        wait_until(lambda: len(provider.calls) == 6)
        (process if victim == "sweep" else dask.scheduler).kill()
        result = finish(process)
    finally:
        killed.set()
    time.sleep(3)
    assert len(provider.calls) == 6
    if victim == "scheduler":
        assert (result.code, "Dask scheduler was lost" in result.err, "Traceback" in result.err) == (1, True, False), (
            result
        )
    cli.run(*sweep)
    assert provider.repeats() <= (0 if victim == "sweep" else 2)


def test_an_episode_that_kills_every_worker_fails_and_does_not_hang(cli, dask, monkeypatch):
    monkeypatch.setattr("symexp.sweep.runner._DEATHS_TO_ISOLATE", 1)
    monkeypatch.setattr("symexp.sweep.runner._DEATHS_TO_FAIL", 1)
    dask.add_workers(1, threads=1, nanny=True)
    goal = cell().world(0).world.goal.name
    dying = ["agent=random_walk", "agent._target_=tests.support.agents.Dying", f"+agent.goal='{goal}'"]
    cli.run(*dying, f"cluster={dask.address}", expect=1)
    assert "died again and again" in table("attempts")["message"][0]


def test_workers_are_checked_before_any_episode(cli, provider, dask, monkeypatch, tmp_path):
    dask.add_workers(1)
    monkeypatch.setenv("MY_KEY", "only-on-this-machine")
    result = cli("run", f"cluster={dask.address}", *provider.model("model.api_key_env=MY_KEY"))
    assert (result.code, "On Dask worker" in result.err, "MY_KEY is not set" in result.err) == (2, True, True)

    unseen = RunContext(
        Folder(tmp_path / "unmounted"), RunState(tmp_path / "unmounted/state"), 1, None, tmp_path / ".env"
    )
    with connect(dask.address) as cluster, pytest.raises(UsageError, match="unmounted is not visible"):
        cluster.check_workers(unseen, [])

    shutil.copytree(ROOT / "symexp", "older/symexp")
    with Path("older/symexp/tasks/grid/metric.py").open("a") as file:
        file.write("# another version\n")
    dask.add_workers(1, PYTHONPATH=str(tmp_path / "older"))
    result = cli("run", f"cluster={dask.address}", *provider.model())
    assert (result.code, "Install the same symexp" in result.err) == (2, True)
    assert not provider.calls


def test_a_scheduler_that_is_not_there_is_named(cli, provider):
    provider.stop()
    assert "dask scheduler" in cli.refused("run", "agent=lapse", f"cluster=tcp://127.0.0.1:{provider.port}")
