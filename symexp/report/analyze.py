"""`symexp analyze`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from symexp.core.errors import UsageError
from symexp.core.terminal import printable, tell
from symexp.report.figures import save_regression_plot
from symexp.report.fits import fit_families
from symexp.report.labels import system_labels
from symexp.report.results import load_results
from symexp.report.text import fit_text, matrix_text, unfinished_text
from symexp.store.folder import DEFAULT_OUT

_SYSTEM_COLUMNS = ["system_id", "agent", "model", "prompt", "config"]


def analyze(paths: Sequence[Path]) -> int:
    """The plot goes into the first folder."""
    paths = [path.expanduser() for path in paths] or [Path(DEFAULT_OUT)]
    results = load_results(paths)
    if results.episodes.is_empty():
        raise UsageError(
            f"{', '.join(map(str, paths))} holds no finished episode ({results.missing.height:,} planned, "
            f"{results.missing['failed_tries'].sum():,} failed tries). Run the sweep to its end first."
        )
    labels = system_labels(pl.concat([rows.select(_SYSTEM_COLUMNS) for rows in (results.episodes, results.missing)]))
    fits = fit_families(results, labels)
    _show(matrix_text(results, labels))
    for fit in fits:
        _show(fit_text(fit))
    if results.missing.height:
        tell(f"Warning: {unfinished_text(results)}")
    files = save_regression_plot(fits, paths[0] / "report" / "regression")
    print(printable(f"Plot: {', '.join(map(str, files))}"))
    return 0


def _show(lines: Iterable[str]) -> None:
    print(printable("\n".join(lines)), end="\n\n", flush=True)
