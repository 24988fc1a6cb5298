"""`symexp diagnose` and `symexp fork`, which ask a model about its stored episodes again."""

import json
import shlex
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path

from symexp.analysis.diagnoses import PLACEBO_MEANING, SystemDiagnosis
from symexp.analysis.tables import percent
from symexp.core.errors import UsageError
from symexp.diagnosis.diagnose import diagnose
from symexp.diagnosis.forks import fork
from symexp.io.columns import aligned
from symexp.io.terminal import counted, printable, tell, warn
from symexp.store.folder import DEFAULT_OUT, next_command

_KEY = "Shares are of the sampled steps, with 95% intervals. A negative share means that the help did harm."


def run_diagnosis(
    arguments: Sequence[str], where: Sequence[str], steps: int, config_dir: Path | None, *, as_json: bool
) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    out, overrides = _folder_and_overrides(arguments)
    outcome, folder = diagnose(out, where, steps, overrides, config_dir), str(out or DEFAULT_OUT)
    systems = outcome.found.systems
    # A fork needs the same address, key and prices, and a label or a key's name keeps them out of the results.
    access = [line for line in overrides if line.lstrip("+").startswith("model.") or line == "on_change=accept"]
    access += ["--config-dir", str(config_dir)] if config_dir else []
    if as_json:
        for line in (*outcome.estimate, *outcome.found.notes(), *outcome.spending):
            tell(line)
        lines = [json.dumps({**one.as_json(), "cautions": outcome.cautions}, allow_nan=False) for one in systems]
    else:
        lines = [*outcome.estimate, *(line for one in systems for line in _lines(one, folder, access))]
        lines += [_KEY, *outcome.spending, next_command(folder)] if systems else outcome.spending
    if lines:
        print(printable("\n".join(lines)), flush=True)
    for caution in outcome.cautions:
        warn(caution)
    for problem in outcome.problems:
        tell(problem)
    return 1 if outcome.problems else 0


def run_fork(arguments: Sequence[str], where: Sequence[str], at: str, config_dir: Path | None) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    out, overrides = _folder_and_overrides(arguments)
    result = fork(out, where, at, overrides, config_dir)
    return 0 if result.complete or result.is_dry_run else 1


def _folder_and_overrides(arguments: Sequence[str]) -> tuple[Path | None, list[str]]:
    """The first argument is the folder, unless it reads as an override."""
    folder, overrides = None, list(arguments)
    if overrides and ("=" not in overrides[0] or Path(overrides[0]).is_dir()):
        folder = Path(overrides.pop(0))
    if stray := [word for word in overrides if "=" not in word and not word.startswith("~")]:
        raise UsageError(f"{stray[0][:40]!r} is not an override. Give one folder, first, and then KEY=VALUE.")
    return folder, overrides


def _lines(one: SystemDiagnosis, folder: str, access: Sequence[str]) -> Iterator[str]:
    yield one.sentence()
    if one.split and (one.split.wrong.share or any(cause.share for cause in one.split.causes)):
        sample = f"of {counted(one.steps, 'step')} on {counted(one.worlds, 'world')}"
        shares = [one.split.wrong, *one.split.causes]
        words = [("wrong moves", sample), *((f"  {cause.name}", cause.meaning) for cause in one.hints.causes)]
        if one.split.placebo:
            shares.append(one.split.placebo)
            words.append(("  placebo", PLACEBO_MEANING))
        rows = [
            (name, percent(share), "" if low == high else f"[{percent(low)}, {percent(high)}]", meaning)
            for (name, meaning), (share, low, high) in zip(words, shares, strict=True)
        ]
        yield from (f"  {line}" for line in aligned(rows, right=[1]))
    yield from (f"  {note}" for note in one.notes())
    if remedy := one.remedy:
        chosen = ["--where", f"system_id={one.system.system_id[:8]}", "--at", "first_error"]
        yield f"  To test that: {shlex.join(['symexp', 'fork', folder, *chosen, *remedy.override.split(), *access])}"
    yield ""
