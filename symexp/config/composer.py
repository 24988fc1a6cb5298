"""Composes one configuration with Hydra, and words Hydra's errors for a user."""

import copy
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from hydra.version import VersionBase, setbase
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from symexp.core.errors import UsageError, suggest
from symexp.core.protocols import is_built_in
from symexp.tasks.registry import plugin_config_folders

_REFERENCE = re.compile(r"(?<!\\)\$\{hydra:\s*([^\s${}]*)\s*\}")


def with_hydra_values(settings: Mapping[str, Any], choices: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with a `hydra` node, to which each `${hydra:a.b}` now points as `${hydra.a.b}`."""
    runtime = {"cwd": str(Path.cwd()).replace("${", r"\${"), "output_dir": "${out}"}
    node: dict[str, dict[str, Any]] = {
        "runtime": runtime,
        "job": {"name": "symexp", "config_name": "config"},
        "run": {"dir": "${out}"},
        "sweep": {"dir": "${out}"},
    }
    chosen = {group: option for group, option in choices.items() if not group.startswith("hydra/")}
    known = [f"{part}.{key}" for part in node for key in node[part]] + [f"runtime.choices.{group}" for group in chosen]
    node["runtime"] = {**runtime, "choices": chosen}

    def pointer(reference: re.Match[str]) -> str:
        if reference[1] not in known:
            raise UsageError(f"{reference[0]} has no value in symexp. {suggest(reference[1], known)}")
        return f"${{hydra.{reference[1]}}}"

    def pointed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: pointed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(pointed, value))
        return _REFERENCE.sub(pointer, value) if isinstance(value, str) else value

    return {**pointed(settings), "hydra": node}


_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package in a wheel, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_hydra_in_use = threading.RLock()
_is_ours: ContextVar[bool] = ContextVar("is_ours", default=False)


@contextmanager
def own_hydra_state() -> Iterator[None]:
    """Hydra has one state for a process, and a user's training script may be a Hydra app itself."""
    with _hydra_in_use:
        their_hydra, their_version = copy.copy(GlobalHydra.instance()), copy.copy(VersionBase.instance())
        GlobalHydra.instance().clear()
        setbase("1.3")
        token = _is_ours.set(True)
        try:
            yield
        finally:
            _is_ours.reset(token)
            GlobalHydra.set_instance(their_hydra)
            VersionBase.set_instance(their_version)


def further_folders() -> list[Path]:
    """Returns what the search-path plug-in adds: nothing for another app. CONF is for a `--config-path` elsewhere."""
    return [CONF, *plugin_config_folders()] if _is_ours.get() else []


class Composer:
    """Composes as the Hydra app does, from the same folders in the same order."""

    def __init__(
        self, config_dir: Path | None, config_name: str | None = None, config_path: Path | None = None
    ) -> None:
        for flag, folder in (("--config-dir", config_dir), ("--config-path", config_path)):
            if folder is not None and not folder.is_dir():
                raise UsageError(f"{flag} {folder} is not a folder. Give the folder that holds env/, agent/ and so on.")
        self.config_name = config_name or "config"
        self.user_folders = [folder.absolute() for folder in (config_path, config_dir) if folder]
        self._main = config_path.absolute() if config_path else CONF
        self._config_dir = config_dir and config_dir.absolute()
        self._roots = list(dict.fromkeys([self._main, CONF, *plugin_config_folders(), *self.user_folders]))
        self._composed: dict[tuple[str, ...], dict[str, Any]] = {}

    @staticmethod
    @cache
    def usual_settings() -> dict[str, Any]:
        """Returns the top level of symexp's own config file, whatever config the user has named."""
        return cast(dict[str, Any], yaml.safe_load((CONF / "config.yaml").read_text(encoding="utf-8")))

    @staticmethod
    def folders_in(hydra_node: Any) -> list[Path]:
        """Returns the folders of config files that a job's `hydra` node lists."""
        return [Path(source.path) for source in hydra_node.runtime.config_sources if source.schema == "file"]

    @contextmanager
    def started(self) -> Iterator[None]:
        with own_hydra_state(), hydra.initialize_config_dir(str(self._main), job_name="symexp", version_base="1.3"):
            if self._config_dir:
                loader = GlobalHydra.instance().config_loader()
                before_schemas = SearchPathQuery(provider="schema")
                loader.get_search_path().prepend("command-line", f"file://{self._config_dir}", before_schemas)
                loader.repository.initialize_sources(loader.get_search_path())  # type: ignore[attr-defined]
            yield

    def compose(self, overrides: Sequence[str]) -> dict[str, Any]:
        """Returns the settings, with Hydra's own under `hydra`. Interpolations stay as they are written."""
        key = tuple(overrides)
        with self.explaining(overrides):
            if not self.has_other_files:
                return copy.deepcopy(_compose_installed((self.config_name, *key)))
            if key not in self._composed:
                self._composed[key] = _compose(self.config_name, key)
            return copy.deepcopy(self._composed[key])

    def sources(self, overrides: Sequence[str]) -> set[tuple[str, str]]:
        """Returns each file that the overrides select, with the top-level key that it writes to ("" for any).

        An optional file that is missing is among them, since its name may rest on several groups: `${env}_${agent}`.
        """
        loader = GlobalHydra.instance().config_loader()
        with self.explaining(overrides):
            chosen = loader.compute_defaults_list(self.config_name, list(overrides), RunMode.RUN)
        found = {(str(file.config_path), (file.package or "").partition(".")[0]) for file in chosen.defaults}
        named = chosen.overrides.known_choices.items()
        return found | {(f"{group}={option}", re.split("[/@]", group)[0]) for group, option in named}

    @property
    def has_other_files(self) -> bool:
        return len(self._roots) > 1

    def options(self, group: str) -> list[str]:
        return sorted({file.stem for root in self._roots for file in (root / group).glob("*.yaml")})

    def nested_options(self, group: str) -> list[str]:
        """Returns the options in subfolders, such as semantic/pasta, which a glob without a slash leaves out."""
        files = (file for root in self._roots for file in (root / group).glob("*/*.yaml"))
        return sorted({f"{file.parent.name}/{file.stem}" for file in files if file.parent.name != "base"})

    def all_options(self, group: str) -> list[str]:
        return self.options(group) + self.nested_options(group)

    def is_group(self, key: str) -> bool:
        return any((root / key).is_dir() for root in self._roots)

    def shadowed_files(self) -> list[Path]:
        """The files that Hydra ignores, because symexp or a plug-in before them has one of the same name."""
        owners: dict[Path, Path] = {}
        roots = [root for root in self._roots if root == CONF or root != self._main]
        files = ((root, file) for root in roots for file in sorted(root.rglob("*.yaml")))
        return [file for root, file in files if owners.setdefault(file.relative_to(root), root) != root]

    @contextmanager
    def explaining(self, overrides: Sequence[str], *, only_hydras: bool = False) -> Iterator[None]:
        """Turns an error of composing into a `UsageError`. Round more than composing, it takes only Hydra's own."""
        others = () if only_hydras else (yaml.YAMLError, OSError, ValueError)
        kinds: tuple[type[Exception], ...] = (HydraException, OmegaConfBaseException, *others)
        try:
            yield
        except kinds as error:
            raise UsageError(
                f"Hydra cannot go on: {error}" if only_hydras else self._explain(error, overrides)
            ) from None

    def _explain(self, error: Exception, overrides: Sequence[str]) -> str:
        message = str(error).partition("Config search path")[0].strip()
        if missing := re.search(r"Could not find '(hydra/\w+|\w+)/(.+)'", message):
            group, option = missing.groups()
            if group in ("hydra/launcher", "hydra/sweeper"):
                package = f"hydra-{option.partition('_')[0]}-{group.removeprefix('hydra/')}"
                return f"{group}={option} is not installed. Check its name, or install its plug-in, such as {package}."
            if not group.startswith("hydra/") and (options := self.all_options(group)):
                served = " For any other model, use model=api model.name=ID." if group == "model" else ""
                own = f" Your own is the file DIR/{group}/{option}.yaml, with --config-dir DIR."
                return f"There is no {group} called {option}. {suggest(option, options)}{served}{own}"
            return f"{group}={option} is not available. Leave it out."
        if "Cannot find primary config" in message:
            return f"There is no config called {self.config_name}. Add --config-dir with the folder that holds it."
        if unknown := re.search(r"Could not override '([^']+)'", message):
            return self._unknown_key(unknown[1], overrides)
        if isinstance(error, HydraException) and error.__cause__:
            message = f"{message}: {str(error.__cause__).splitlines()[0]}".lstrip(": ")
        return f"The configuration cannot be composed. {message}"

    def _unknown_key(self, key: str, overrides: Sequence[str]) -> str:
        choices = [line for line in overrides if self.is_group(line.partition("=")[0])]
        node: Any = self.compose(choices) if not self.is_group(key) else {}
        path = key.split(".")
        depth = 0
        while depth < len(path) - 1 and isinstance(node.get(path[depth]), dict):
            node, depth = node[path[depth]], depth + 1
        known = [".".join([*path[:depth], name]) for name in node if name not in ("hydra", "_target_")]
        if key == "env.path":
            return "env.path is a setting of worlds that are read from a file. Add env=custom/file."
        if path[0] == "model" and path[-1] in self.compose(["model=api"])["model"]:
            return f"{key} is a setting of served models, and this one is local. Add model=api."
        chosen = next((f" for {line}" for line in choices if line.startswith(f"{path[0]}=")), "")
        is_own_class = path[0] == "agent" and "_target_" in node and not is_built_in(node["_target_"])
        new = f" If your class takes it, add it to the agent's file, or write +{key}=VALUE." if is_own_class else ""
        return f"There is no setting {key}{chosen}. {suggest(key, known)}{new}"


def quoted(text: str) -> str:
    """Returns the text quoted as the value of an override."""
    return QuotedString(text, Quote.single).with_quotes()


@lru_cache(256)
def _compose_installed(name_and_overrides: tuple[str, ...]) -> dict[str, Any]:
    """Composing takes a tenth of a second, and installed files do not change."""
    name, *overrides = name_and_overrides
    if not any("hydra" in line for line in overrides):  # these take a sixth of the time, and only Hydra reads them
        overrides += [f"~hydra/{group}" for group in ("help", "hydra_help", "hydra_logging", "job_logging")]
    return _compose(name, overrides)


def _compose(config_name: str, overrides: Sequence[str]) -> dict[str, Any]:
    config = hydra.compose(config_name, list(overrides), return_hydra_config=True)
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=False))
