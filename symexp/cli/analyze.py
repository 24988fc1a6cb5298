"""`symexp analyze`."""

import json
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from symexp.analysis.analyze import Analysis
from symexp.analysis.measures import Function
from symexp.analysis.options import AnalysisOptions
from symexp.core.errors import UsageError
from symexp.io.terminal import printable, tell, warn


def read_pairs(given: Sequence[str], flag: str, what: str) -> dict[str, str]:
    """The old name may hold an equals sign, as in `lapse explore_lapse=0.3=Sloppy`."""
    labels = {}
    for text in given:
        old, _, new = (part.strip() for part in text.rpartition("="))
        if not old or not new:
            raise UsageError(f"{flag} cannot be {text!r}. Write OLD=NEW, where OLD is {what}.")
        labels[old] = new
    return labels


def read_metrics(given: Sequence[str]) -> dict[str, Function]:
    """Returns the functions that `--metric` names, as in `mine:walls`, `mine.walls` or `study/mine.py:walls`."""
    if given and "" not in sys.path:
        sys.path.append("")
    functions = {}
    for text in given:
        module, _, name = text.rpartition(":" if ":" in text else ".")
        try:
            is_file = module.endswith(".py")
            function = runpy.run_path(module)[name] if is_file else pkgutil.resolve_name(f"{module}:{name}")
        except Exception as error:  # the user's module may raise anything
            raise UsageError(
                f"--metric {text} cannot be loaded ({type(error).__name__}: {error}). Write MODULE:FUNCTION or "
                "FILE.py:FUNCTION. A module goes in the working folder or on PYTHONPATH."
            ) from None
        if not callable(function) or name in functions:
            raise UsageError(f"--metric {text} must name a function, with a name that no other --metric has.")
        functions[name] = function
    return functions


def analyze(options: AnalysisOptions, report: Path | None, *, as_json: bool, details: bool) -> int:
    """The report goes into the first folder. With `as_json` there is none, unless a place for it is given."""
    analysis = Analysis(options)
    if not as_json:
        print(printable("\n".join(analysis.lines(details=details))), flush=True)
    try:
        if report or not as_json:
            from symexp.analysis.html.page import write_report

            folder = report.expanduser() if report else analysis.results.folders[0].path / "report"
            page = write_report(analysis, folder)
            (tell if as_json else print)(printable(f"\nReport, with figures, tables and a replay: {page}"))
            if not as_json and not details:
                print("Add --details to print the tables here.")
    finally:
        if as_json:
            print(json.dumps(analysis.as_json(), allow_nan=False))
        for warning in analysis.warnings():
            warn(warning)
    return 1 if analysis.results.damage else 0
