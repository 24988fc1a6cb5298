"""With 1 s of latency a call, how close does the 54-episode sweep come to its longest episode?"""

import subprocess
import sys
import tempfile
import time

from benchmarks.verdict import judge
from tests.support.commands import HEADLINE
from tests.support.server import Call, Provider, Say, slipping_player
from tests.support.tables import table

LATENCY = 1.0


def main() -> bool:
    arrivals: list[float] = []

    def answer(call: Call) -> Say:
        arrivals.append(arrived := time.monotonic())
        reply: Say = slipping_player(call)
        time.sleep(max(0, arrived + LATENCY - time.monotonic()))
        return reply

    with Provider(answer) as provider, tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "symexp.run", *HEADLINE, *provider.model(), f"out={out}"]
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.monotonic() - arrivals[0]
        calls = table("episodes", out)["calls"]
    print(f"{calls.sum():,} calls, {calls.max()} in the longest episode; {seconds:.1f} s from first request to exit")
    return judge("sweep / longest episode", seconds / (calls.max() * LATENCY), at_most=1.25)


if __name__ == "__main__":
    sys.exit(not main())
