"""How long does Ctrl-C take to stop a busy sweep?"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.verdict import judge
from tests.support.commands import HEADLINE, wait_until
from tests.support.server import HANG, Provider, slipping_player

ALLOWED_SECONDS = 2
SCRIPTED = ["-m", "env=glob(*)", "agent=lapse", "seed=range(5000)"]


def seconds_to_stop(overrides: list[str], has_started: Callable[[Path], object]) -> float:
    """Interrupts the whole process group, as a terminal does, a few seconds after the sweep has started."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "symexp.run", *overrides, f"out={out}"]
        sweep = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)
        wait_until(lambda: has_started(Path(out)))
        time.sleep(5)
        interrupted = time.monotonic()
        os.killpg(sweep.pid, signal.SIGINT)
        _, errors = sweep.communicate()
        assert (sweep.returncode, b"Traceback" in errors, b"again to go on" in errors) == (1, False, True), errors
        return time.monotonic() - interrupted


def main() -> bool:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it is ignored
    with Provider(slipping_player) as busy, Provider(lambda _: HANG) as silent:
        seconds = {
            "a quick server": seconds_to_stop([*HEADLINE, *busy.model()], lambda _: busy.calls),
            "a server that hangs": seconds_to_stop([*HEADLINE, *silent.model()], lambda _: silent.calls),
            "scripted agents": seconds_to_stop(SCRIPTED, lambda out: any(out.glob("plans/plan*"))),
        }
    for name, value in seconds.items():
        print(f"{name}: {value:.2f} s")
    return judge(f"slowest stop / {ALLOWED_SECONDS} s", max(seconds.values()) / ALLOWED_SECONDS, at_most=1)


if __name__ == "__main__":
    sys.exit(not main())
