"""Calls a second of CPU against a user's own server, start-up included, beside bare litellm without its start-up.

The two take turns, so that a busy spell slows both alike, and each counts at its quickest round.
"""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection

from benchmarks.verdict import judge
from symexp.models.served.library import load_litellm
from tests.support.commands import HEADLINE
from tests.support.server import Provider, Say
from tests.support.tables import rebuilt_prompts, table

ANSWER = '{"action": "up"}'
LITELLM_SHARE = 6
"""Bare litellm sends the prompts of every sixth episode."""
ROUNDS = 5
Prompt = list[dict[str, str]]


def serve(parent: Connection) -> None:
    """In a process of its own, so that its CPU is not counted."""
    with Provider(lambda _: Say(ANSWER)) as provider:
        parent.send(provider.url)
        parent.recv()


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def sweep(url: str) -> tuple[float, list[Prompt], int]:
    """Returns the seconds of CPU for a call, some of the prompts, and how often litellm was imported."""
    with tempfile.TemporaryDirectory() as out:
        model = ["model=api", "model.name=Qwen/Qwen3-8B", f"model.api_base={url}"]
        command = [sys.executable, "-X", "importtime", "-m", "symexp.run", *HEADLINE, *model, f"out={out}"]
        started = children_seconds()
        imports = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        seconds = children_seconds() - started
        calls = table("calls", out)
    episodes = calls.partition_by("episode_id")[::LITELLM_SHARE]
    prompts = [prompt for episode in episodes for prompt in rebuilt_prompts(episode)]
    return seconds / calls.height, prompts, sum(line.endswith(" litellm") for line in imports.splitlines())


def bare_litellm(url: str, prompts: list[Prompt]) -> float:
    """Returns the seconds of CPU for a call."""

    def call(prompt: Prompt) -> None:
        load_litellm().completion("openai/Qwen/Qwen3-8B", prompt, api_base=url, api_key="none", temperature=0)

    call(prompts[0])
    started = time.process_time()
    for prompt in prompts:
        call(prompt)
    return (time.process_time() - started) / len(prompts)


def main() -> bool:
    pipe, servers_end = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve, args=(servers_end,), daemon=True).start()
    url = f"{pipe.recv()}/v1"
    ours, theirs, loaded = [], [], 0
    for _ in range(ROUNDS):
        seconds, prompts, imports = sweep(url)
        loaded += imports
        ours.append(seconds)
        theirs.append(bare_litellm(url, prompts))
        print(f"symexp: {ours[-1] * 1000:.2f} ms a call; litellm: {theirs[-1] * 1000:.2f} ms")
    pipe.send("stop")
    is_fast = judge("calls a second, symexp / bare litellm", min(theirs) / min(ours), at_least=4)
    return judge("imports of litellm", loaded, at_most=0) and is_fast


if __name__ == "__main__":
    sys.exit(not main())
