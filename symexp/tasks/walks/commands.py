"""The flags of `symexp import`. It imports its work only when it runs."""

from pathlib import Path
from typing import Annotated

import typer

_OUT = Path("multirun/default")


def add_commands(app: typer.Typer) -> None:
    app.command("import")(_import)


def _import(
    paths: Annotated[
        list[Path], typer.Argument(help="Walks in JSON Lines, BALROG's runs, Inspect logs, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder to add them to.")] = _OUT,
) -> int:
    """Score episodes that were played elsewhere, and store them for symexp analyze."""
    from symexp.tasks.walks.importing import import_walks

    return import_walks(paths, out.expanduser())
