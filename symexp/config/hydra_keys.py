"""Gives each `hydra.*` setting its effect, or refuses it. None is ignored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from symexp.core.errors import UsageError

_UNSET: Any = object()
_BOOKKEEPING = ("runtime.", "overrides.", "job.override_dirname", "job.name", "job.config_name", "searchpath")
_ALWAYS_SO = {"job.chdir": False, "output_subdir": None}
_SUPPORTED = (
    "hydra/launcher, hydra.launcher.n_jobs, hydra.sweep.dir, hydra.run.dir, hydra.mode and hydra.sweeper.params"
)


@dataclass
class HydraChoices:
    multirun: bool = False
    sweep_params: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, tuple[str, object]] = field(default_factory=dict)
    """For `out` and `workers`: the Hydra key that sets it, and the value."""


def read_hydra_keys(
    chosen: Mapping[str, Any], usual: Mapping[str, Any], given: list[str], multirun: bool
) -> HydraChoices:
    """`chosen` and `usual` are the `hydra` node with and without the user's settings; `given` are their keys."""
    now, before = dict(_leaves(chosen)), dict(_leaves(usual))
    for key in given:
        if key.startswith("hydra.") and key.removeprefix("hydra.").startswith(_BOOKKEEPING):
            raise _refusal(key)
    choices = HydraChoices(multirun or getattr(now["mode"], "name", None) == "MULTIRUN")
    if chosen["runtime"]["choices"]["hydra/launcher"] == "basic":
        choices.aliases["workers"] = ("hydra/launcher=basic", 1)
        now.pop("launcher._target_")
    for key, value in now.items():
        if value == before.get(key, _UNSET) or value == _ALWAYS_SO.get(key, _UNSET) or key.startswith(_BOOKKEEPING):
            continue
        if key.startswith("sweeper.params."):
            choices.sweep_params[key.removeprefix("sweeper.params.")] = str(value)
        elif key == "launcher.n_jobs":
            choices.aliases["workers"] = ("hydra.launcher.n_jobs", None if value == -1 else value)
        elif key == ("sweep.dir" if choices.multirun else "run.dir"):
            choices.aliases["out"] = (f"hydra.{key}", value)
        elif key in ("sweep.dir", "run.dir"):
            choices.aliases.setdefault("out", (f"hydra.{key}", value))
        elif key != "mode":
            raise _refusal(f"hydra.{key}")
    return choices


def _refusal(key: str) -> UsageError:
    return UsageError(
        f"{key} would have no effect on symexp. Remove it. The Hydra settings that work are {_SUPPORTED}."
    )


def _leaves(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
