"""The flags of `symexp score` and `symexp generate`. Each imports its work only when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from symexp.io.options import ConfigDir, Multirun, RuleName, RuleOption


def add_commands(app: typer.Typer) -> None:
    app.command("score")(_score)
    app.command("generate")(_generate)


def _score(
    worlds: Annotated[str, typer.Argument(help="An episode file, a collection, a drawn map, or a folder.")],
    trajectories: Annotated[
        list[Path], typer.Argument(help="JSON Lines or CSV with map_id and moves, *.trajectory.json, or a folder.")
    ],
    alpha: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Budgets, such as 1,3. [default: each map's own]")
    ] = None,
    rule: RuleOption = RuleName.benchmark,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who played. [default: the agent or method field]")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Its language model. [default: the field]")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="NAME", help="Its prompt. [default: the field]")] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD", help="Keep runs apart that differ in this field, as with temperature. May repeat."
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also store the runs in this results folder.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON for each trajectory and alpha.")
    ] = False,
) -> int:
    """Score trajectories that were played elsewhere."""
    from symexp.tasks.grid.commands.score import score
    from symexp.tasks.grid.metric import Rule

    names = {"agent": agent, "model": model, "prompt": prompt}
    return score(worlds, trajectories, alpha or [], Rule(rule), names, setting or [], out, as_json=as_json)


def _generate(
    overrides: Annotated[
        list[str] | None, typer.Argument(help="env and seed as for a run, and out: a folder, a .json or a .jsonl.gz.")
    ] = None,
    config_dir: ConfigDir = None,
    _: Multirun = False,
) -> int:
    """Write worlds as episode files, or as one collection."""
    from symexp.tasks.grid.commands.generate import generate

    return generate(overrides or [], config_dir)
