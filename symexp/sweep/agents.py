"""The `agent` settings."""

import inspect
import pkgutil
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from pydantic import Field

from symexp.agents.chat import ChatAgent
from symexp.agents.own import WantsModel
from symexp.core.errors import Mismatch, UsageError, suggest
from symexp.core.ids import digest
from symexp.core.protocols import Agent, Informed, World, is_built_in
from symexp.core.settings import Settings
from symexp.core.several_moves import MOST_MOVES
from symexp.core.task import Assist, BaseTask, HasAssistance
from symexp.sweep.source import code_hash, refuse_if_edited

if TYPE_CHECKING:
    from symexp.sweep.gating import GateSpec


USUAL_PLAY = {"window": None, "keep_thinking": True, "moves_per_reply": 1}
"""A chat agent's settings that are in no id while they have these values."""
_built_in_class = cache(pkgutil.resolve_name)  # it is needed for every episode; a user's module may be reloaded


class ChatSettings(Settings):
    memory: dict[str, Any] | None = None
    summaries: int | None = Field(default=None, ge=1, strict=True)
    tool_calls: bool | None = Field(default=None, strict=True)
    window: int | None = Field(default=None, ge=0, strict=True)
    keep_thinking: bool = Field(default=True, strict=True)
    moves_per_reply: int = Field(default=1, ge=1, le=MOST_MOVES, strict=True)


class _SharedSettings(Settings):
    """Those that any agent can have. Its class never sees them."""

    splits: int = Field(default=1, ge=1, strict=True)
    assist: Assist | None = None


@dataclass(frozen=True)
class AgentSpec:
    name: str
    target: str
    settings: Mapping[str, Any]
    splits: int = 1
    assist: Assist | None = None
    gate: "GateSpec | None" = None

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        settings = dict(values)
        target = settings.pop("_target_", None)
        if not isinstance(target, str):
            raise UsageError("agent._target_ is not set. It names the agent's class, as in my_module.MyAgent.")
        given = {key: settings.pop(key) for key in _SharedSettings.model_fields if key in settings}
        shared = _SharedSettings.read(given, "agent")
        name = str(settings.pop("name", None) or target.rpartition(".")[2])
        spec = cls(name, target, settings, shared.splits, shared.assist)
        if (gate := settings.pop("gate", None)) is not None:
            from symexp.sweep.gating import GateSpec  # slow to import

            spec = replace(spec, gate=GateSpec.read(gate))
        if spec.is_chat:
            ChatSettings.read(settings, "agent")
        else:
            spec._try_building()
        for own in spec._targets:
            refuse_if_edited(own)
        return spec

    @cached_property
    def is_chat(self) -> bool:
        return self._class is ChatAgent

    @cached_property
    def chat_settings(self) -> ChatSettings:
        """Any other agent has the defaults, whatever its own class calls its settings."""
        return ChatSettings.read(self.settings if self.is_chat else {}, "agent")

    @cached_property
    def uses_model(self) -> bool:
        return self.is_chat or isinstance(self._class, WantsModel)

    @property
    def is_built_in(self) -> bool:
        return is_built_in(self.target)

    @cached_property
    def is_informed(self) -> bool:
        return isinstance(self._class, Informed)

    @property
    def follows_own_plan(self) -> bool:
        """Whether its class says that it cannot take over an episode that another began."""
        return bool(getattr(self._class, "follows_own_plan", False))

    @property
    def _targets(self) -> list[str]:
        return [self.target, *_nested_targets(self.settings)]

    @property
    def code(self) -> str | None:
        """The hash of a user's class, and of any that its settings name."""
        known = list(filter(None, map(code_hash, self._targets)))
        return digest(" ".join(known))[:12] if known else None

    @property
    def identity(self) -> dict[str, Any]:
        # Our own classes go by their bare names, so that moving one changes no id.
        kind = self.target.rpartition(".")[2] if self.is_built_in else self.target
        unusual: dict[str, object] = {"informed": self.is_informed, "splits": self.splits > 1 and self.splits}
        unusual |= {"gate": self.gate and self.gate.name, "assist": self.assist}
        settings = dict(self.settings)
        if self.is_chat:
            settings.pop("tool_calls", None)  # `EpisodeSpec` adds it, where it is in effect
            for key, usual in USUAL_PLAY.items():
                if settings.get(key) == usual:
                    settings.pop(key, None)
        return {
            **settings,
            "name": self.name,
            "class": kind,
            **{key: value for key, value in unusual.items() if value},
        }

    @property
    def memory(self) -> Mapping[str, Any] | None:
        """What a chat agent is told beside its history, in the task's own terms."""
        memory, summaries = self.chat_settings.memory, self.chat_settings.summaries
        return memory if summaries is None else {**(memory or {}), "summaries": summaries}

    @property
    def moves_per_reply(self) -> int:
        return self.chat_settings.moves_per_reply

    def check_task(self, task: BaseTask) -> None:
        check_task(self._class, task.name)
        if self.gate:
            self.gate.check_task(task)
        if self.assist and not isinstance(task, HasAssistance):
            raise Mismatch("agent.assist does not apply to this task")
        if self.assist and self.follows_own_plan:
            raise Mismatch("it follows a plan of its own, and cannot be assisted")

    def build(self, world: World) -> Agent[Any, Any]:
        agent: Agent[Any, Any] = self._instance()
        if self.is_informed:
            cast(Informed, agent).receive_world(world)
        return agent

    @property
    def _class(self) -> Any:
        try:
            return _built_in_class(self.target) if self.is_built_in else pkgutil.resolve_name(self.target)
        except (ImportError, AttributeError, ValueError) as error:
            advice = "Check the name. The module goes in the working folder, in --config-dir or on PYTHONPATH."
            if self.is_built_in:
                advice = "Modules of symexp move. In your file, start from a built-in agent: defaults: [llm, _self_]."
            raise UsageError(f"Cannot import agent._target_={self.target} ({error}). {advice}") from None
        except Exception as error:
            raise UsageError(f"Importing agent._target_={self.target} raised {_located(error)}. Mend it.") from None

    def _instance(self) -> Any:
        """A setting with a `_target_` of its own is made anew for each agent, as Hydra's `instantiate` makes it."""
        settings = dict(self.settings)
        for name, value in settings.items():
            if "_target_" in repr(value):
                from hydra.utils import instantiate

                settings[name] = instantiate(value, _convert_="all")
        return self._class(**settings)

    def _try_building(self) -> None:
        try:
            agent = self._instance()
        except UsageError:
            raise
        except (TypeError, ValueError) as error:
            takes = inspect.signature(self._class).parameters if callable(self._class) else {}
            open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values())
            if not open_ended and (unknown := [key for key in self.settings if key not in takes]):
                options = suggest(unknown[0], takes) if takes else "It has none."
                raise UsageError(f"The agent {self.name} has no setting agent.{unknown[0]}. {options}") from None
            raise UsageError(f"Cannot make the agent {self.name}: {error}") from None
        except Exception as error:
            raise UsageError(f"Making the agent {self.name} raised {_located(error)}. Mend it.") from None
        checked_instance(agent)


def check_task(kind: object, task: str) -> None:
    tasks = getattr(kind, "tasks", None)
    if isinstance(tasks, tuple) and task not in tasks:
        raise Mismatch(f"it plays only {', '.join(map(str, tasks))}")


def checked_instance(agent: object) -> Agent[Any, Any]:
    if isinstance(agent, type):
        raise UsageError(f"{agent.__name__} is a class. Pass an instance: {agent.__name__}().")
    if isinstance(agent, str):
        raise UsageError(f"An agent is an object here, not a name. For a built-in one: symexp run agent={agent}")
    if inspect.isroutine(agent):
        raise UsageError("A function has no reset(seed) or act(observation). Write a class, or use symexp.play.")
    for method, argument in (("reset", "seed"), ("act", "observation")):
        try:
            inspect.signature(getattr(agent, method)).bind(argument)
        except (AttributeError, TypeError):
            raise UsageError(f"{type(agent).__name__} needs a method {method}(self, {argument}). Add it.") from None
        except ValueError:  # a compiled method need not tell its signature
            continue
    return cast(Agent[Any, Any], agent)


def look_for_classes_in(folders: Iterable[Path], agents: Iterable[Mapping[str, Any]]) -> None:
    """Last on the path, so that they hide nothing. Worker processes inherit it."""
    if not all(is_built_in(settings.get("_target_")) for settings in agents):
        sys.path += [path for folder in folders if (path := str(folder.absolute())) not in sys.path]


def _nested_targets(settings: object) -> Iterator[str]:
    if isinstance(settings, Mapping):
        if isinstance(target := settings.get("_target_"), str):
            yield target
        settings = list(settings.values())
    for value in settings if isinstance(settings, list) else ():
        yield from _nested_targets(value)


def _located(error: Exception) -> str:
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
