"""`symexp pack`, and the data card that it writes."""

import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from symexp import __version__
from symexp.analysis.analyze import Analysis
from symexp.analysis.options import AnalysisOptions
from symexp.analysis.tables import inert_markdown
from symexp.core.errors import StorageError, UsageError
from symexp.io.terminal import printable, warn
from symexp.store.commands import read_commands
from symexp.store.folder import DEFAULT_OUT, Folder, next_command
from symexp.store.pack import write_pack
from symexp.store.reader import load_results, results_folder
from symexp.store.running import running_in

CARD = "README.md"
_HOLDS = {
    "episodes": "One row for each finished episode, with its scores and whole configuration",
    "steps": "Every action, with its verdict",
    "worlds": "Each world in full",
    "calls": "Every prompt and reply",
    "metrics": "Further scores",
    "step_details": "Tool calls and their results",
    "plays": "What played each episode: hashes of code and weights, and the model that the server named",
    "forks": "Each fork's parent and step",
    "bills": "What was billed",
    "diagnoses": "The answers to steps that were asked again with hints",
    "plans": "The episodes that each command meant to play",
    "attempts": "The failed tries of unfinished episodes",
}


def pack(out: Path | None, to: Path | None, *, with_calls: bool) -> int:
    """The folder appears whole or not at all."""
    folder = results_folder(out or Path(DEFAULT_OUT))
    target = to.expanduser() if to else folder.path.resolve().with_name(f"{folder.path.resolve().name}-pack")
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise UsageError(f"{target} exists already. Name a new folder, or delete that one.")
    if running_in(folder):
        raise UsageError(f"A sweep is running in {folder.path}. Wait for it, or stop it with Ctrl-C, and try again.")
    results = load_results([folder.path])
    if with_calls:
        results.require_calls("--with-calls")
    if results.episodes.is_empty() and not results.damage:
        raise UsageError(f"{folder.path} holds no finished episode, so there is nothing to pack.")
    partial = target.absolute().with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with StorageError.guard(target):
            (partial / "episodes").mkdir(parents=True)
            write_pack(results, Folder(partial), with_calls=with_calls)
            _refuse_damage(results.damage)
            analysis = Analysis(AnalysisOptions([partial]))  # of the copy, so that the card shows what readers will get
            card = "\n".join(_card(analysis)).replace(inert_markdown(str(partial)), ".")
            _refuse_damage([problem.replace(str(partial), str(folder.path)) for problem in analysis.results.damage])
            (partial / CARD).write_text(f"{card}\n", encoding="utf-8")
            partial.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    size = sum(file.stat().st_size for file in target.rglob("*") if file.is_file())
    print(printable(f"Packed {analysis.scope.removesuffix('.')} into {target} ({size / 1e6:,.1f} MB)."))
    print(printable(f"Before you publish it, read {target / CARD}, and add your names and a licence."))
    print(printable(next_command(str(target))))
    for warning in analysis.warnings():
        warn(warning.replace(str(partial), str(folder.path)))
    return 0


def _refuse_damage(damage: list[str]) -> None:
    if damage:
        raise UsageError(f"Nothing was packed, since a file cannot be read. {damage[0]}")


def _card(analysis: Analysis) -> Iterator[str]:
    def text(words: str) -> str:
        return inert_markdown(printable(words).replace("\n", " "))

    (folder,) = analysis.results.folders
    yield from ("# Results of symexp", "", text(" ".join(filter(None, [analysis.scope, analysis.spend.sentence()]))))
    for table, terms, notes in analysis.overviews():
        yield from ("", f"## {text(table.title)}", "", table.files()["md"].decode())
        yield from (f"- {text(one)}" for one in notes + terms)
    yield from ("", text(analysis.common_terms))
    if warnings := analysis.warnings():
        yield from ("", "## Cautions", "", *(f"- {text(warning)}" for warning in warnings))
    yield from ("", "## Rebuilding every table and figure", "")
    yield f"Install symexp {__version__} or later, with any plug-in named below, and run `symexp analyze .` here."
    yield "It calls no model. The files are plain Parquet, and symexp's `docs/tables.md` explains their columns."
    yield from ("", "| Folder | Holds |", "|---|---|")
    yield from (f"| `{name}/` | {holds} |" for name, holds in _HOLDS.items() if folder.files(name))
    if not folder.files("calls"):
        yield from ("", "Prompts and replies are left out, so the replays show the moves alone.")
    if commands := read_commands(folder):
        yield from ("", "## Commands", "")
        for command in commands:
            versions = ", ".join(f"{package} {version}" for package, version in command.versions.items())
            yield f"- {text(command.text)} (first run {text(command.time[:10])}, with {text(versions)})"
