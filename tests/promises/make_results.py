"""`python -m tests.promises.make_results NAME` stores results of this version, for every later one to open.

Run it once for a release that changes a stored format. Never make an existing folder again.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.clients import next_call, play_through, toolbox
from tests.support.search import searching_player
from tests.support.server import Provider, error, slipping_player

STORED = Path(__file__).parent / "stored"
_MODEL = ["model=api", "model.name=m", "model.label=loopback", "model.input_price=1", "model.output_price=2"]
_SEARCHES = ["env=search/hill,search/tree,search/maxsat", "env.queries=6"]
_SWEEPS = [
    ["-m", "env=low_easy,semantic/pasta", "agent=lapse", "agent.explore_lapse=0.3", "seed=0,1"],
    ["-m", *_SEARCHES, "agent=explore_exploit", "agent.splits=2"],
    ["-m", *_SEARCHES, "agent=llm_summary", "agent.summaries=2", *_MODEL],
    ["-m", "env.alpha=1", "agent=llm,llm_memory", "prompt=reasoning-balance", *_MODEL],
]
_SERVED = ["agent.name=harness", "model.label=theirs", "env=search/hill,low_easy", "seed=2"]


def answer(call):
    return (slipping_player if "You are on a grid" in call.messages[0]["content"] else searching_player)(call)


def _failing(call):
    return error(400, "refused") if call.step == 5 and "Memory:" in call.messages[-1]["content"] else answer(call)


def _symexp(*arguments):
    return subprocess.run([sys.executable, "-m", "symexp", *arguments], stdout=subprocess.PIPE, text=True).stdout


def _play_as_a_person():
    from symexp.cli.players import invite
    from symexp.core.protocols import Player
    from symexp.integrations.external import Session

    invitation = invite(Player.PERSON, ["out=results"], None)
    session = Session(invitation.assignments, invitation.options.folder)
    session.begin()
    for move in ("up", "up", "left"):
        session.answer(move)
    session.give_up()


def main(name):
    (STORED / name).mkdir(parents=True)
    os.chdir(STORED / name)
    with Provider(_failing) as provider:
        for sweep in _SWEEPS:
            _symexp("run", *sweep, *[f"model.api_base={provider.url}/v1"] * ("model=api" in sweep), "out=results")
    Path("runs.csv").write_text("map_id,agent,moves\nsemantic/pasta,theirs,UU?LDR\n")
    score = ["score", "builtin:semantic/pasta", "runs.csv", "--out", "results"]
    _symexp(*score)
    _play_as_a_person()
    tools = toolbox(*_SERVED, "out=results")
    play_through(tools)
    texts = [tools.call("start_episode", {})]
    for _ in range(3):
        texts.append(tools.call(*next_call(texts)))
    for folder in (".locks", ".running"):
        shutil.rmtree(Path("results", folder))
    systems = json.loads(_symexp("analyze", "results", "--json"))["systems"]
    made = {"sweeps": _SWEEPS, "score": score, "served": _SERVED, "seen": texts[1:], "systems": systems}
    Path("made.json").write_text(json.dumps(made, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
