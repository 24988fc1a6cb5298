"""Expands a command's overrides into plain settings for each combination."""

import difflib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product, repeat, zip_longest
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from symexp.config.composer import Composer, with_hydra_values
from symexp.config.overrides import Axis, parse_axes
from symexp.core.errors import UsageError, suggest
from symexp.io.secrets import refuse_secrets
from symexp.io.terminal import warn

GROUPS = ("env", "agent", "prompt", "model")
OWN_LAUNCHERS = ("joblib", "basic")
"""With these, symexp's sweeper plays the episodes itself, on joblib."""
_WHOLE_SWEEP = ("max_cost", "climb")
_OUT = "${out}"
_MOST_COMBINATIONS = 1_000_000

Values = dict[str, Any]
Choice = dict[int, str | None]
"""The values of some axes, by their positions."""


@dataclass(frozen=True)
class Sweep:
    options: Values
    """The settings of the whole run."""
    combinations: list[Values]
    seeds: Sequence[object]
    overrides: Sequence[list[str]] = ()
    """Those that give each combination."""

    @property
    def envs(self) -> list[Values]:
        return list({repr(settings["env"]): settings["env"] for settings in self.combinations}.values())

    def refuse_shared_settings(self, cause: str) -> None:
        """Jobs that run apart know nothing of each other's spend or results."""
        for key in _WHOLE_SWEEP:
            if self.options.get(key) is not None and self.options[key] is not False:
                raise UsageError(
                    f"{key} holds over a whole sweep, and this {cause} runs its jobs apart. Remove one of the two. "
                    "For a sweep with a cap on Slurm, use launch/slurm.sbatch."
                )


@dataclass(frozen=True)
class HydraSettings:
    """What the `hydra` node says of a run."""

    node: Values
    multirun: bool
    declared: list[Axis]
    """The sweeps of `hydra.sweeper.params`, less those that the command line replaces."""
    aliases: dict[str, tuple[str, object]]
    """For `out`, `workers` and `concurrency`: the Hydra key that sets it, and the value."""

    def choice(self, group: str) -> str:
        return str(self.node["runtime"]["choices"][f"hydra/{group}"])


def read_hydra_settings(composer: Composer, axes: Sequence[Axis], multirun: bool) -> HydraSettings:
    given = [axis.key for axis in axes]
    if composer.has_other_files or any(axis.section in ("hydra", "experiment") for axis in axes):
        # Another setting may belong to an option that only a declared sweep chooses.
        chosen = [axis for axis in axes if axis.section == "hydra" or composer.is_group(axis.key)]
    else:
        chosen = [axis for axis in axes if not axis.sweeps_seed]  # the first combination, which is composed anyway
    node = composer.compose([axis.first for axis in chosen])["hydra"]
    if node["job"]["chdir"]:
        raise UsageError("hydra.job.chdir would move a run away from its .env, classes and maps. Remove it.")
    multirun = multirun or getattr(node["mode"], "name", None) == "MULTIRUN"
    params = (node["sweeper"].get("params") or {}) if multirun else {}
    declared = parse_axes([f"{key}={values}" for key, values in params.items()], composer)
    settings = HydraSettings(node, multirun, [axis for axis in declared if axis.key not in given], {})
    for part in ("run", "sweep") if multirun else ("sweep", "run"):  # the one for this mode has the last word
        if node[part]["dir"] != _OUT:
            settings.aliases["out"] = (f"hydra.{part}.dir", node[part]["dir"])
    if settings.choice("sweeper") == "symexp" or not multirun:
        at_once = 1 if settings.choice("launcher") == "basic" else node["launcher"].get("n_jobs", -1)
        if at_once not in (-1, None):  # there, Hydra's jobs are episodes
            key = "hydra/launcher=basic" if settings.choice("launcher") == "basic" else "hydra.launcher.n_jobs"
            settings.aliases["workers"] = (key, at_once)
            if "concurrency" not in given:
                settings.aliases["concurrency"] = (key, at_once)
    return settings


def expand(composer: Composer, lines: Sequence[str], multirun: bool) -> Sweep:
    """Returns every combination's settings, with interpolations resolved."""
    given = parse_axes(lines, composer)
    hydra = read_hydra_settings(composer, given, multirun)
    return expand_axes(composer, with_own_name([*hydra.declared, *given]), hydra)


def with_own_name(axes: Sequence[Axis]) -> list[Axis]:
    """Another class must not pass for the chosen agent."""
    keys = {axis.key for axis in axes}
    is_unnamed = "agent._target_" in keys and "agent.name" not in keys
    return [*axes, Axis("agent.name", "++", ["null"], swept=False)] if is_unnamed else list(axes)


def expand_axes(composer: Composer, axes: Sequence[Axis], hydra: HydraSettings) -> Sweep:
    usual = Composer.usual_settings()
    _check_sweeps(axes, _run_keys(usual), hydra.multirun)
    given = {axis.key for axis in axes}
    seed_axis = next((axis for axis in axes if axis.sweeps_seed), None)
    overrides, composed = zip(*_compose_all(composer, [axis for axis in axes if axis is not seed_axis]), strict=True)
    _check_top_level(composed[0], usual)
    for key, (alias, value) in hydra.aliases.items():
        if key in given and composed[0][key] != value:
            raise UsageError(f"{alias} and {key} both set {key}, and they disagree. Keep one.")
    aliased = {key: value for key, (_, value) in hydra.aliases.items()}
    combinations = _resolve([settings | aliased for settings in composed], seed_is_swept=seed_axis is not None)
    _check_home_folders(combinations)
    for key in (*_run_keys(usual), "seed"):
        if any(settings.get(key) != combinations[0].get(key) for settings in combinations):
            raise UsageError(f"{key} differs within this sweep, but it applies to the whole run. Give it one value.")
    first = single_job(combinations[0])
    seeds = first.seeds if seed_axis is None else [_number(value) for value in seed_axis.values]
    return Sweep(first.options, combinations, seeds, overrides)


def single_job(settings: Any) -> Sweep:
    """Returns the sweep of one resolved config. Its `seed` may be a list, so that a job can play several worlds."""
    seed = settings.get("seed")
    options = {key: settings[key] for key in _run_keys(Composer.usual_settings()) if key in settings}
    return Sweep(options, [settings], seed if isinstance(seed, list) and seed else [seed])


def _run_keys(usual: Values) -> list[str]:
    return [key for key in usual if key not in (*GROUPS, "defaults", "hydra", "seed")]


def _check_sweeps(axes: Sequence[Axis], run_keys: Sequence[str], multirun: bool) -> None:
    for axis in axes:
        if axis.is_interval:
            raise UsageError(
                f"{axis.key} cannot be swept over an interval. Use range(start,stop,step), or hydra/sweeper=optuna."
            )
        if axis.swept and axis.section in (*run_keys, "hydra", "experiment"):
            raise UsageError(f"{axis.key} applies to the whole run and cannot be swept. Give it one value.")
        if axis.swept and not multirun:
            raise UsageError(
                f"{axis.key} is given as a sweep. Add -m to run every value, or quote a value with commas."
            )
    if math.prod(len(axis.values) for axis in axes if axis.key != "seed") > _MOST_COMBINATIONS:
        raise UsageError(f"This sweep has more than {_MOST_COMBINATIONS:,} combinations, seeds aside. Narrow it.")


def _compose_all(composer: Composer, axes: Sequence[Axis]) -> Iterator[tuple[list[str], Values]]:
    """Yields each combination's overrides and settings, with the chosen options under `hydra`.

    Composing is slow, so the first variants of all groups are composed together, then the second ones and so on, and
    the groups are then combined. That is exact while every swept file and key writes to its own group. Otherwise every
    combination is composed.
    """

    def lines(chosen: Choice) -> list[str]:
        return [axis.line(chosen.get(at, axis.values[0])) for at, axis in enumerate(axes)]

    def variants(positions: Sequence[int]) -> list[Choice]:
        return [dict(zip(positions, values, strict=True)) for values in product(*(axes[at].values for at in positions))]

    def compose(chosen: Choice) -> Values:
        settings = composer.compose(lines(chosen))
        options = settings.pop("hydra")["runtime"]["choices"]
        refuse_secrets(settings)
        return settings | {"hydra": options}

    swept = [at for at, axis in enumerate(axes) if len(axis.values) > 1]
    sections = list(dict.fromkeys(axes[at].section for at in swept))
    by_section = {section: variants([at for at in swept if axes[at].section == section]) for section in sections}
    if len(sections) < 2 or not all(
        section in GROUPS and _is_self_contained(composer, section, list(map(lines, by_section[section])))
        for section in sections
    ):
        yield from ((lines(chosen), compose(chosen)) for chosen in variants(swept))
        return
    rows = zip_longest(*by_section.values(), fillvalue={})
    composed = [compose({at: value for chosen in row for at, value in chosen.items()}) for row in rows]
    base = composed[0]
    parts = [list(zip(repeat(section), by_section[section], composed)) for section in sections]
    for combination in product(*parts):
        options = base["hydra"] | {section: one["hydra"].get(section) for section, _, one in combination}
        settings = base | {section: one[section] for section, _, one in combination} | {"hydra": options}
        yield lines({at: value for _, chosen, _ in combination for at, value in chosen.items()}), settings


def _is_self_contained(composer: Composer, section: str, variants: Sequence[list[str]]) -> bool:
    if not composer.has_other_files:
        return True
    choices = {
        tuple(line for line in variant if composer.is_group(line.partition("=")[0].lstrip("+~")))
        for variant in variants
    }
    sources = [composer.sources(lines) for lines in choices]
    varying = set.union(*sources) - set.intersection(*sources)
    return all(package == section for _, package in varying)


def _check_top_level(settings: Values, usual: Values) -> None:
    for group in GROUPS:
        if not isinstance(settings.get(group), dict) or settings[group].keys() == {"assist"}:
            raise UsageError(f"{group} is not set. Choose one with {group}=NAME; --help lists them.")
    for key in settings.keys() - usual.keys() - set(GROUPS):
        if f"${{{key}" in repr(settings):
            continue
        known = [*GROUPS, "seed", *_run_keys(usual)]
        if difflib.get_close_matches(key, known):
            raise UsageError(f"There is no setting {key}. {suggest(key, known)}")
        warn(f"{key} is not a symexp setting and nothing refers to it, so it has no effect.")


def _check_home_folders(combinations: Sequence[Values]) -> None:
    for path in {str(path) for settings in combinations for path in (settings.get("out"), settings["env"].get("path"))}:
        try:
            Path(path).expanduser()
        except RuntimeError:
            raise UsageError(
                f"{path} names no user's home. Begin it with ~/ for yours, or ./ for this folder."
            ) from None


def _resolve(composed: Sequence[Values], *, seed_is_swept: bool) -> list[Values]:
    resolved = []
    first = None
    for one in composed:
        settings = {key: value for key, value in one.items() if key != "hydra"}
        if "${" not in repr(settings):
            resolved.append(settings)
            continue
        if seed_is_swept and "${seed}" in repr(settings):
            raise UsageError("A setting refers to ${seed}, which would make each seed a system of its own. Remove it.")
        try:
            config = OmegaConf.create(with_hydra_values(settings, one["hydra"]))
            if first is not None:
                OmegaConf.copy_cache(first, config)  # one ${now:...} for the whole sweep
            values: Any = OmegaConf.to_container(config, resolve=True)
        except OmegaConfBaseException as error:
            cause = str(error).splitlines()[0]
            raise UsageError(f"{error.full_key} cannot be resolved: {cause}. For a literal ${{, write \\${{.") from None
        first = first or config
        del values["hydra"]
        resolved.append(values)
    return resolved


def _number(text: str | None) -> object:
    return int(text) if text and text.isdecimal() else text
