"""The `symexp` command. Each subcommand imports its work only when it runs, and returns its exit code."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from symexp import __version__
from symexp.io.invocation import invoked_with
from symexp.io.options import ConfigDir, Multirun, RuleName, RuleOption, Where
from symexp.io.terminal import exit_code
from symexp.tasks.registry import task_modules

__all__: list[str] = []

_Out = Annotated[Path | None, typer.Argument(help="A results folder. [default: multirun/default]")]
_OWN_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}


class _Commands(TyperGroup):
    """Notes the command line for the folder's records, and turns a subcommand's result or error into the exit code."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.with_resource(invoked_with(args))
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> None:
        raise typer.Exit(exit_code(partial(super().invoke, ctx)))


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"symexp {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Tells why a language-model agent fails: exploration or exploitation."""


@app.command("run", add_help_option=False, context_settings=_OWN_FLAGS)
def _run(context: typer.Context) -> None:
    """Play episodes and store them. The same as python -m symexp.run."""
    from symexp.run import main

    main(context.args)


@app.command("analyze")
def _analyze(
    out: Annotated[list[Path] | None, typer.Argument(help="Results folders. [default: multirun/default]")] = None,
    where: Where = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEYS", help="Name rows by model, or split them by dag, alpha and so on."),
    ] = None,
    compare: Annotated[
        str | None, typer.Option(metavar="KEY", help="Test the pairs that differ only in this, such as model.")
    ] = None,
    control: Annotated[
        str | None, typer.Option(metavar="KEY=VALUE", help="Test every other value against this, as in prompt=default.")
    ] = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODULE:FUNCTION", help="Add a score of your own, from an episode's steps. Repeat for more."
        ),
    ] = None,
    rule: RuleOption = RuleName.benchmark,
    success_at: Annotated[
        float, typer.Option(metavar="REWARD", help="On a task with a reward, the one that is a success.")
    ] = 0.9,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the report goes. [default: OUT/report]")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one line of JSON, and write nothing without --report.")
    ] = False,
    details: Annotated[bool, typer.Option("--details", help="Print every table and finding too.")] = False,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Show a model or a system by this name. Repeat for more."),
    ] = None,
    same: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Count two models, or two versions, as one. Repeat for more."),
    ] = None,
    order: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Show these models, agents or prompts first, in this order."),
    ] = None,
    published: Annotated[
        bool, typer.Option("--published", help="Put the authors' rows into the LaTeX tables too.")
    ] = False,
) -> int:
    """Print a table of the systems and the main findings, and write the HTML report."""
    from symexp.analysis.options import AnalysisOptions
    from symexp.cli.analyze import analyze, read_metrics, read_pairs

    options = AnalysisOptions(
        folders=out or [],
        where=where or [],
        by=by or [],
        compare=compare,
        rule=rule.value,
        success_at=success_at,
        labels=read_pairs(label or [], "--label", "a model or a system"),
        same=read_pairs(same or [], "--same", "a model or a version"),
        control=control,
        order=[name.strip() for names in order or [] for name in names.split(",")],
        metrics=read_metrics(metric or []),
        published=published,
    )
    return analyze(options, report, as_json=as_json, details=details)


@app.command("diagnose")
def _diagnose(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OUT] [OVERRIDES]...",
            help="A results folder [default: multirun/default], then max_cost=2, dry_run=true, seed=1 and so on.",
        ),
    ] = None,
    where: Where = None,
    steps: Annotated[int, typer.Option(help="How many steps to sample of each system. Each takes 6 calls.")] = 400,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each system.")] = False,
    config_dir: ConfigDir = None,
) -> int:
    """Say why each model errs, by asking it stored steps again with more and more help."""
    from symexp.cli.diagnose import run_diagnosis

    return run_diagnosis(arguments or [], where or [], steps, config_dir, as_json=as_json)


@app.command("fork")
def _fork(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OUT] [OVERRIDES]...",
            help="A results folder [default: multirun/default], then what to change, such as agent=llm_memory.",
        ),
    ] = None,
    where: Where = None,
    at: Annotated[
        str, typer.Option(metavar="first_error|STEP", help="The first step that is played anew.")
    ] = "first_error",
    config_dir: ConfigDir = None,
    _: Multirun = False,
) -> int:
    """Play stored episodes on from a step with another agent, prompt or model, beside a control.

    The forks go into OUT-forks, unless out= names another folder. symexp analyze on it gives the effect.
    """
    from symexp.cli.diagnose import run_fork

    return run_fork(arguments or [], where or [], at, config_dir)


@app.command("export")
def _export(
    out: _Out = None,
    where: Where = None,
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMATS", help="png, pdf, gif and json (the default), or sft and preference."),
    ] = None,
    with_test_worlds: Annotated[
        bool, typer.Option("--include-test-worlds", help="Also train on the seeds that sweeps usually test on.")
    ] = False,
    in_pairs: Annotated[
        bool, typer.Option("--side-by-side", help="Write one GIF of the two chosen episodes on each world.")
    ] = False,
) -> int:
    """Write pictures, animations, JSON files or training data of chosen episodes into OUT/exports."""
    from symexp.cli.export import export_chosen

    formats = ",".join(to or ["all"])
    return export_chosen(out, where or [], formats, with_test_worlds=with_test_worlds, in_pairs=in_pairs)


@app.command("status")
def _status(out: _Out = None) -> int:
    """List the commands that were run, with their progress, failures and cost."""
    from symexp.cli.status import show_status

    return show_status(out)


@app.command("remove")
def _remove(
    out: _Out = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Set these runs aside: agent=llm. Repeat to narrow.")
    ] = None,
    misread: Annotated[
        bool, typer.Option("--misread", help="Set aside the episodes that an earlier version misread.")
    ] = False,
    plan: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Give up one unfinished sweep. symexp status shows its id.")
    ] = None,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Give up every unfinished sweep.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Bring back what was removed last.")] = False,
) -> int:
    """Set runs or an abandoned sweep aside. Nothing is deleted."""
    from symexp.cli.remove import remove

    return remove(out, where or [], plan or [], misread=misread, unfinished=unfinished, undoing=undo)


@app.command("pack")
def _pack(
    out: _Out = None,
    to: Annotated[Path | None, typer.Argument(help="A new folder. [default: OUT-pack]")] = None,
    with_calls: Annotated[bool, typer.Option("--with-calls", help="Include every prompt and reply.")] = False,
) -> int:
    """Write a compact copy to publish, with a data card. symexp analyze rebuilds every table and figure from it."""
    from symexp.cli.pack import pack

    return pack(out, to, with_calls=with_calls)


@app.command("play")
def _play(
    overrides: Annotated[
        list[str] | None, typer.Argument(help="env, seed and out as for a run, and agent.name: who you are.")
    ] = None,
    config_dir: ConfigDir = None,
    _: Multirun = False,
) -> int:
    """Play in the terminal, see your errors, and be stored as a human baseline."""
    from symexp.cli.play import play

    return play(overrides or [], config_dir)


@app.command("serve")
def _serve(
    overrides: Annotated[
        list[str] | None,
        typer.Argument(help="agent.name: who plays. model.label: its model. env, seed, prompt and out as for a run."),
    ] = None,
    config_dir: ConfigDir = None,
    repeat_graphs: Annotated[
        bool, typer.Option("--repeat-graphs", help="Let one conversation meet a task graph again. It may remember it.")
    ] = False,
    _: Multirun = False,
) -> int:
    """Offer episodes as MCP tools, so that any harness can play.

    In a terminal, or with dry_run=true, it prints a client configuration and a prompt to paste:

    symexp serve agent.name=my-harness 'env=glob(*)' 'seed=range(3)'
    """
    from symexp.cli.serve import serve

    return serve(overrides or [], config_dir, repeat_graphs=repeat_graphs)


@app.command("models")
def _models(
    overrides: Annotated[list[str] | None, typer.Argument(help="Choose models as for a run. [default: all]")] = None,
    check: Annotated[bool, typer.Option("--check", help="Make one tiny call to each model that has a key.")] = False,
    refresh: Annotated[bool, typer.Option("--refresh", help="Download today's price table first.")] = False,
    config_dir: ConfigDir = None,
) -> int:
    """List the configured models, their prices and which have a key."""
    from symexp.cli.models import show_models

    return show_models(overrides or [], config_dir, check=check, refresh=refresh)


@app.command("audit")
def _audit(
    paths: Annotated[list[Path], typer.Argument(help="Agents' logs, or folders of them. Formats may be mixed.")],
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your tools, scratch paths and thresholds. Its gate rules are replayed."),
    ] = None,
    outcomes: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="JSON or CSV with id and success, for each metric's AUC. Repeat for more."),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Exit with 1 on: critical, warning, a finding's name, or any. May repeat."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the HTML report and Parquet here.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each trace.")] = False,
) -> int:
    """Find where real agents destroyed things unseen, ended on failing checks, or went in circles."""
    from symexp.cli.audit import audit

    return audit(paths, policy, outcomes or [], fail_on or [], out, as_json)


@app.command("gate", context_settings={"allow_interspersed_args": False})
def _gate(
    command: Annotated[list[str], typer.Argument(help="After --, the command that starts the server, or its URL.")],
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The rules. [default: read the target before a mutation]")
    ] = None,
) -> int:
    """Stand in front of an MCP server, refuse careless calls, and log all calls for an audit."""
    from symexp.cli.gate import gate

    return gate(command, policy)


@app.command("hook", add_help_option=False, context_settings=_OWN_FLAGS)
def _hook(context: typer.Context) -> int:
    """Stop a coding agent before a blind destructive call, or an end on failing checks."""
    from symexp.audit.hook.command import hook

    return hook(context.args)


for _module in task_modules("commands"):
    _module.add_commands(app)
