"""Times a command and watches its memory."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

_POLL_SECONDS = 0.1


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    """The most that any one of its processes held."""
    output: str


def measure(*arguments: str, cwd: str) -> Usage:
    """Runs Python with these arguments."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen([sys.executable, *arguments], cwd=cwd, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, *(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            time.sleep(_POLL_SECONDS)
        output.seek(0)
        usage = Usage(time.perf_counter() - started, peak / 1e6, output.read())
    assert process.returncode == 0, usage.output
    return usage
