"""The `symexp` command. Each subcommand imports its work only when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from symexp import __version__
from symexp.core.terminal import exit_code

__all__: list[str] = []

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"symexp {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Tells why a language-model agent fails: exploration or exploitation."""


@app.command("run", add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def _run(context: typer.Context) -> None:
    """Play episodes and store them. The same as python -m symexp.run."""
    from symexp.run import main

    main(context.args)


@app.command("analyze")
def _analyze(
    out: Annotated[list[Path] | None, typer.Argument(help="Results folders. [default: multirun/default]")] = None,
) -> None:
    """Print the matrix and the regression, and save the regression plot."""

    def work() -> int:
        from symexp.report.analyze import analyze

        return analyze(out or [])

    raise typer.Exit(exit_code(work))


@app.command("models")
def _models(
    overrides: Annotated[list[str] | None, typer.Argument(help="Choose models as for a run. [default: all]")] = None,
    check: Annotated[bool, typer.Option("--check", help="Make one tiny call to each model that has a key.")] = False,
    config_dir: Annotated[Path | None, typer.Option(help="A folder of your own options.")] = None,
) -> None:
    """List the configured models, their prices and which have a key."""

    def work() -> int:
        from symexp.models import show_models

        return show_models(overrides or [], config_dir, check)

    raise typer.Exit(exit_code(work))
