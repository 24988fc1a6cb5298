"""`python -m tests.promises.make_study NAME` stores a study of this version, for every later version to open.

Never make an existing folder again.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.server import Provider, Say, error, slipping_player

STUDIES = Path(__file__).parent / "studies"
MODEL = ["model=api", "model.name=m", "model.label=loopback", "model.input_price=1", "model.output_price=2"]
SWEEPS = [
    ["-m", "env=glob(ops/*)", "agent=careful,reckless", "agent.gate=null,builtin"],
    ["-m", "env=scale/1", "model=simulated/forgetful", "model.strength=0.3", "agent.moves_per_reply=3", "env.alpha=1"],
    ["-m", "env.alpha=1", "seed=0,1", "agent.window=4", *MODEL],
    ["-m", "env=ops/database", "env.budget=5", "agent.tool_calls=true", "seed=0,1", "concurrency=1", *MODEL],
]
DIAGNOSE = ["diagnose", "results", "--where", "model=loopback", "--where", "task=grid", "--steps", "6"]
FORK = ["fork", "results", "--where", "model=loopback", "--where", "task=grid", "--at", "8", "agent=llm_memory"]


def answer(call):
    if "tools" in call.body:
        return Say(None, calls=[("list_tables", {})] * 2)
    return Say('{"action": "up"}') if len(call.messages) > 8 else slipping_player(call)


def _symexp(*arguments):
    return subprocess.run([sys.executable, "-m", "symexp", *arguments], stdout=subprocess.PIPE, text=True).stdout


def main(name):
    (STUDIES / name).mkdir(parents=True)
    os.chdir(STUDIES / name)
    with_tools = []

    def failing(call):
        with_tools.extend([call] if "tools" in call.body else [])
        return error(400, "refused") if len(with_tools) == 5 and "tools" in call.body else answer(call)

    with Provider(failing) as provider:
        address = f"model.api_base={provider.url}/v1"
        for sweep in SWEEPS:
            _symexp("run", *sweep, *[address] * ("model=api" in sweep), "out=results")
        _symexp(*DIAGNOSE, address)
        _symexp(*FORK, address)
    _symexp("run", "agent=oracle", "out=results")
    _symexp("remove", "results", "--where", "agent=oracle")
    for folder in [*Path().rglob(".locks"), *Path().rglob(".running"), *Path().rglob(".hydra")]:
        shutil.rmtree(folder)
    Path("results/symexp.log").unlink()
    made = {out: json.loads(_symexp("analyze", out, "--json")) for out in ("results", "results-forks")}
    kept = {out: {key: one.get(key, []) for key in ("systems", "diagnoses", "forks")} for out, one in made.items()}
    Path("made.json").write_text(json.dumps(kept, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
