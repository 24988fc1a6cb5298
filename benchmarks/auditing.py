"""Audits the reference logs beside merely unzipping and parsing them, and a trace beside one ten times as long."""

import gzip
import json
import os
import random
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from benchmarks.verdict import judge
from symexp.cli.audit import audit
from tests.audit.traces import bash, chat

ROUNDS = 3
SHORT = 1000  # calls


def parse_plainly(file: Path) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            for name in archive.namelist():
                json.loads(archive.read(name))
        return
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    for document in data.splitlines() if {".jsonl", ".log"} & set(file.suffixes) else [data]:
        with suppress(ValueError):  # the banners of a traffic log
            json.loads(document)


def audit_as_json(files: list[Path], cores: int = 1) -> None:
    """On one core, all the work is in this process, whose CPU time is what is measured."""
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)
    for name, module in list(sys.modules.items()):  # a user's run starts cold
        for value in vars(module).values() if name.startswith("symexp.audit") else ():
            if hasattr(value, "cache_clear"):
                value.cache_clear()
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        audit(files, None, [], [], None, as_json=True)


def least_seconds(*works: Callable[[], object]) -> list[float]:
    """In turns, so that a busy spell slows all alike."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(ROUNDS):
        for work, taken in zip(works, times, strict=True):
            started = time.process_time()
            work()
            taken.append(time.process_time() - started)
    return [min(taken) for taken in times]


def write_long_trace(calls: int, folder: Path) -> Path:
    """Its files and its text are ever new, so all that the audit remembers keeps growing."""
    rng, steps = random.Random(0), []
    for number in range(calls // 5):
        file, text = f"pkg{number}/module{number}.py", " ".join(f"w{rng.randrange(10**5)}" for _ in range(200))
        steps += [
            bash(f"ls pkg{number}", f"__init__.py\nmodule{number}.py"),
            bash(f"cat {file} pkg{number}/__init__.py", text),
            bash(f"cat > try{number}.py <<EOF\nprint({number})\nEOF\npython try{number}.py", str(number)),
            bash(f"sed -i s/a/b/ {file} pkg{number}/__init__.py"),
            bash(f"pytest pkg{number}", f"{number} passed"),
        ]
    (folder / f"{calls}.json").write_text(json.dumps(chat(*steps)))
    return folder / f"{calls}.json"


def main() -> bool:
    if not os.environ.get("SYMEXP_REFERENCE_DATA"):
        sys.exit("Set SYMEXP_REFERENCE_DATA to the folder that holds traces/.")
    folder = Path(os.environ["SYMEXP_REFERENCE_DATA"], "traces")
    listed = [one for one in json.loads((folder / "manifest.json").read_text())["files"] if one["traces"]]
    files = [folder / one["path"] for one in listed]
    parsing, auditing = least_seconds(lambda: list(map(parse_plainly, files)), lambda: audit_as_json(files))
    print(f"{len(files)} logs: audited in {auditing:.2f} s of CPU, and unzipped and parsed in {parsing:.2f} s")
    (left,) = least_seconds(lambda: audit_as_json(files, os.cpu_count() or 1))
    print(f"With a worker for each core, {left:.2f} s of CPU are left in the main process")
    with tempfile.TemporaryDirectory() as scratch:
        short, long = (write_long_trace(calls, Path(scratch)) for calls in (SHORT, 10 * SHORT))
        ten_short, one_long = least_seconds(
            lambda: [audit_as_json([short]) for _ in range(10)], lambda: audit_as_json([long])
        )
    print(f"{SHORT:,} calls: {ten_short / 10:.2f} s; {10 * SHORT:,} calls: {one_long:.2f} s")
    is_fast = judge("audit / parse", auditing / parsing, at_most=15)
    is_fast &= judge("share of the work that no other core takes", left / auditing, at_most=0.1)
    return judge("ten times longer / short", one_long / (ten_short / 10), at_most=12) and is_fast


if __name__ == "__main__":
    sys.exit(not main())
