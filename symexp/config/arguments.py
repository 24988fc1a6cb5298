"""The few steps before Hydra reads the arguments of `symexp run`."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NoReturn

from symexp.config.composer import CONF, Composer, quoted
from symexp.config.overrides import Axis, parse_axes
from symexp.config.sweeps import GROUPS, HydraSettings, Sweep, expand_axes, read_hydra_settings, with_own_name
from symexp.core.errors import UsageError
from symexp.io.secrets import refuse_known_keys, refuse_secrets

_INFO = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
_FOLDER_KEYS = ("out", "hydra.run.dir", "hydra.sweep.dir")
_HYDRAS_KEY = re.compile(r"[+~]*hydra[./]")
_EXAMPLES = """\
examples:
  python -m symexp.run agent=lapse env=high_hard seed=7
  python -m symexp.run -m 'env=glob(*)' agent=llm,llm_memory 'seed=range(3)'
  python -m symexp.run model=api model.name=my-model model.api_base=http://127.0.0.1:8000/v1

--cfg job shows every setting of the options that you choose. Running a command again does only what is missing."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized"):  # only the flag: its value could be a key
            flag = message.partition(": ")[2].split()[0].partition("=")[0]
            key = flag.lstrip("-").replace("-", "_")
            is_setting = key in (*GROUPS, "experiment", *Composer.usual_settings())
            message = f"there is no flag {flag}"
            if is_setting:
                message += f". Write {key}={'true' if key == 'dry_run' else 'VALUE'}"
        raise UsageError(f"{message[0].upper()}{message[1:]}. See --help.")


def make_parser() -> argparse.ArgumentParser:
    """Returns a parser of Hydra's flags, whose errors never repeat a value."""
    parser = _Parser(
        prog="symexp run",
        description="Play episodes and store them as Parquet tables.",
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="an option of a group, or a setting")
    parser.add_argument("-m", "--multirun", action="store_true", help="run every combination of the values given")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="show the configuration and stop")
    parser.add_argument("--resolve", action="store_true", help="with --cfg: resolve interpolations")
    parser.add_argument("-p", "--package", metavar="KEY", help="with --cfg: show only this part")
    parser.add_argument("-cd", "--config-dir", type=Path, metavar="DIR", help="a folder of your own options")
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="a config of your own in place of symexp's")
    parser.add_argument("-cp", "--config-path", type=Path, metavar="DIR", help="a folder that is searched first")
    parser.add_argument("-i", "--info", nargs="?", const="all", choices=_INFO, help="show what Hydra found and stop")
    parser.add_argument("-sc", "--shell-completion", action="store_true", help="with install=bash: print its script")
    parser.add_argument("--hydra-help", action="store_true", help="show Hydra's own help and stop")
    parser.add_argument("-h", "--help", action="store_true", help="show this help and stop")
    return parser


def help_text(composer: Composer) -> str:
    usual = composer.compose([])
    chosen = usual["hydra"]["runtime"]["choices"]
    groups = [
        f"  {group}: "
        + ", ".join(f"{name} (default)" if name == chosen[group] else name for name in composer.all_options(group))
        for group in (*GROUPS, "experiment")
        if composer.options(group)
    ]
    # The file, not the composed values, since its comments explain each setting.
    lines = (CONF / "config.yaml").read_text(encoding="utf-8").rpartition("\n\n")[2].splitlines()
    settings = [f"  {line}" for line in lines]
    return "\n".join([make_parser().format_help(), "groups:", *groups, "", "settings:", *settings, "", _EXAMPLES])


class PreparedArguments(NamedTuple):
    arguments: list[str]
    """For Hydra to read."""
    sweep: Sweep | None = None
    """The settings of every combination. It is None if Hydra only shows something, or if another sweeper runs."""
    multirun: bool = False


def prepare_arguments(composer: Composer, flags: argparse.Namespace) -> PreparedArguments:
    """Rewrites what Hydra would refuse, and refuses a key before Hydra could store it.

    Paths with accents get quotes, `glob(search/*)` becomes a list, and a key that only swept options have gets `++`.
    """
    if (flags.resolve or flags.package) and not flags.cfg:
        raise UsageError("--resolve and --package go with --cfg. Add --cfg job.")
    if flags.shell_completion or flags.hydra_help:
        return PreparedArguments([*_hydras_flags(flags), *flags.overrides])
    given = with_own_name(parse_axes(flags.overrides, composer))
    hydra = read_hydra_settings(composer, given, flags.multirun)
    refuse_secrets({"hydra.job.env_set": hydra.node["job"]["env_set"]})
    refuse_known_keys(hydra.node["job"]["env_set"])
    axes = [*hydra.declared, *given]
    only_shows = bool(flags.cfg or flags.info)
    is_ours = hydra.choice("sweeper") == "symexp" or not hydra.multirun
    firsts = [Axis(axis.key, axis.prefix, axis.values[:1], swept=False) for axis in axes]
    if only_shows:  # a sweep is shown at its first values
        first = expand_axes(composer, firsts, hydra)
        return PreparedArguments([*_hydras_flags(flags), *_pinned([axis.whole for axis in firsts], first, hydra)])
    sweep = expand_axes(composer, axes if is_ours else firsts, hydra)
    if not is_ours:
        sweep.refuse_shared_settings("hydra/sweeper")
    elif hydra.multirun and hydra.choice("launcher") == "joblib":
        _refuse_settings_of_joblib(given)
    # Hydra first composes without any swept option, and would not find the keys that those bring.
    unseen = {axis.key for axis in axes if composer.is_group(axis.key) and (axis.swept or axis in hydra.declared)}
    forced = [
        replace(axis, prefix="++") if axis.section in unseen and axis.key not in unseen and not axis.prefix else axis
        for axis in given
    ]
    arguments = [*_hydras_flags(flags), *_pinned([axis.whole for axis in forced], sweep, hydra)]
    if not is_ours:
        return PreparedArguments(arguments)
    of_jobs = [
        [line for line in _pinned(lines, sweep, hydra) if not _HYDRAS_KEY.match(line)] for lines in sweep.overrides
    ]
    return PreparedArguments(arguments, replace(sweep, overrides=of_jobs), hydra.multirun)


def _pinned(overrides: Sequence[str], sweep: Sweep, hydra: HydraSettings) -> list[str]:
    """Returns the overrides with the values that Hydra's own keys give, and one folder for Hydra and symexp."""
    pinned = {key: sweep.options[key] for key in ("workers", "concurrency") if key in hydra.aliases}
    lines = [line for line in overrides if line.partition("=")[0].lstrip("+~") not in (*_FOLDER_KEYS, *pinned)]
    lines += [f"{key}={value}" for key, value in pinned.items()]
    out = str(sweep.options["out"])
    folder = quoted((str(Path(out).expanduser()) if out.startswith("~") else out).replace("${", r"\${"))
    return [*lines, *(f"{key}={folder}" for key in _FOLDER_KEYS)]


def _refuse_settings_of_joblib(axes: Sequence[Axis]) -> None:
    for axis in axes:
        if axis.key.startswith("hydra.launcher.") and axis.key != "hydra.launcher.n_jobs":
            raise UsageError(
                f"{axis.key} would have no effect, since symexp's sweeper drives joblib itself. Remove it, or add "
                "hydra/sweeper=basic for one Hydra job for each episode."
            )


def _hydras_flags(flags: argparse.Namespace) -> list[str]:
    shows = [f"--cfg={flags.cfg}"] if flags.cfg else [f"--info={flags.info}"] if flags.info else []
    switches = {"--multirun": flags.multirun and not shows, "--resolve": flags.resolve}
    switches |= {"--shell-completion": flags.shell_completion, "--hydra-help": flags.hydra_help}
    values = {"--package": flags.package, "--config-name": flags.config_name, "--config-dir": flags.config_dir}
    values["--config-path"] = flags.config_path and flags.config_path.absolute()
    return [
        *shows,
        *(flag for flag, is_on in switches.items() if is_on),
        *(f"{flag}={value}" for flag, value in values.items() if value),
    ]
