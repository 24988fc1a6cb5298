"""CPU and memory for one step, at step 100 and at step 3,000, with all that a sweep does but the model's call."""

import random
import re
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.verdict import judge
from symexp.agents.history import History
from symexp.config.composer import Composer
from symexp.config.sweeps import expand
from symexp.core.chat import Reply, Request
from symexp.models import journalled
from symexp.models.served.model import ServedModel
from symexp.store.folder import Folder
from symexp.store.index import Index
from symexp.store.running import open_state
from symexp.store.writer import Writer
from symexp.sweep.context import RunContext
from symexp.sweep.episode import play_episodes
from symexp.sweep.plan import make_plan

EARLY, LATE, SPAN, SEEDS = 100, 3000, 90, 5
SETTINGS = ["env=scale/8", "env.alpha=7", "model=api", "model.name=none", "model.api_base=http://127.0.0.1:9"]


class HistoryClock:
    """The CPU that goes to sending the history: listing its messages, and finding which are new for the journal."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._lately: deque[object] = deque(maxlen=4)  # so that a list is freed inside a timed call too

    def timed(self, function: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object) -> object:
            started = time.process_time()
            self._lately.append(function(*arguments))
            self.seconds += time.process_time() - started
            return self._lately[-1]

        return call


def gains(seed: int, gauge: Callable[[], float]) -> tuple[float, float]:
    """What the gauge gains in a step of a random walk, round the early step and round the late one."""
    readings, rng = [], random.Random(seed)

    def complete(_: ServedModel, request: Request) -> Reply:
        readings.append(gauge())
        move = rng.choice(re.findall(r"Legal moves: ([^.]+)", request.messages[-1]["content"])[0].split(", "))
        return Reply(f'{{"action": "{move}"}}', "stop", input_tokens=request.characters, output_tokens=6, cost=0.0)

    composer = Composer(None)
    with composer.started():
        sweep = expand(composer, SETTINGS, multirun=False)
    with tempfile.TemporaryDirectory() as out, patch.object(ServedModel, "complete", complete):
        folder = Folder(Path(out))
        Writer(folder, Index(folder))
        with open_state(folder) as state:
            play_episodes(RunContext(folder, state, 1, None, None), list(make_plan(sweep.combinations, [seed], 1)))
    early, late = ((readings[t + SPAN] - readings[t - SPAN]) / (2 * SPAN) for t in (EARLY, LATE))
    return early, late


def main() -> bool:
    whole, clock = np.median([gains(seed, time.process_time) for seed in range(SEEDS)], axis=0), HistoryClock()
    with (
        patch.object(History, "prompt", clock.timed(History.prompt)),
        patch.object(journalled, "_shared_length", clock.timed(journalled._shared_length)),
    ):
        cpu = np.median([gains(seed, lambda: time.process_time() - clock.seconds) for seed in range(SEEDS)], axis=0)
    tracemalloc.start()
    memory = gains(0, lambda: tracemalloc.get_traced_memory()[0])
    print(f"A step at {EARLY} and at {LATE:,}: {whole[0] * 1e6:.0f} and {whole[1] * 1e6:.0f} µs of CPU")
    print(f"Apart from sending the history: {cpu[0] * 1e6:.0f} and {cpu[1] * 1e6:.0f} µs")
    print(f"A step at {EARLY} and at {LATE:,}: {memory[0]:,.0f} and {memory[1]:,.0f} bytes more in memory")
    is_flat = judge("CPU, late / early", cpu[1] / cpu[0], at_most=1.5)
    return judge("Memory, late / early", memory[1] / memory[0], at_most=1.25) and is_flat


if __name__ == "__main__":
    sys.exit(not main())
