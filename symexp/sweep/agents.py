"""The `agent` and `prompt` settings."""

import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

from pydantic import Field

from symexp.core.chat import Prompt
from symexp.core.errors import UsageError, suggest
from symexp.core.protocols import Agent, Informed, World
from symexp.core.settings import Settings
from symexp.llm.agent import ChatAgent


class _ChatSettings(Settings):
    memory: dict[str, Any] | None = None


@dataclass(frozen=True)
class AgentSpec:
    name: str
    target: str
    settings: Mapping[str, Any]

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        settings = dict(values)
        target = settings.pop("_target_", None)
        if not isinstance(target, str):
            raise UsageError("agent._target_ is not set. It names the agent's class, as in my_module.MyAgent.")
        spec = cls(str(settings.pop("name", None) or target.rpartition(".")[2]), target, settings)
        if spec.uses_model:
            _ChatSettings.read(settings, "agent")
        else:
            spec._try_building()
        return spec

    @property
    def uses_model(self) -> bool:
        return self._class is ChatAgent

    @cached_property
    def is_informed(self) -> bool:
        return isinstance(self._class, Informed)

    @property
    def identity(self) -> dict[str, Any]:
        # Our own classes go by their bare names, so that moving one changes no id.
        kind = self.target.rpartition(".")[2] if self.target.startswith("symexp.") else self.target
        return {**self.settings, "name": self.name, "class": kind} | ({"informed": True} if self.is_informed else {})

    def build(self, world: World) -> Agent[Any, Any]:
        agent: Agent[Any, Any] = self._class(**self.settings)
        if self.is_informed:
            cast(Informed, agent).receive_world(world)
        return agent

    @property
    def _class(self) -> Any:
        try:
            return pkgutil.resolve_name(self.target)
        except (ImportError, AttributeError, ValueError) as error:
            raise UsageError(
                f"Cannot import agent._target_={self.target} ({error}). Check the name and PYTHONPATH."
            ) from None

    def _try_building(self) -> None:
        try:
            self._class(**self.settings)
        except (TypeError, ValueError) as error:
            takes = inspect.signature(self._class).parameters if callable(self._class) else {}
            open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values())
            if not open_ended and (unknown := [key for key in self.settings if key not in takes]):
                options = suggest(unknown[0], takes) if takes else "It has none."
                raise UsageError(f"The agent {self.name} has no setting agent.{unknown[0]}. {options}") from None
            raise UsageError(f"Cannot make the agent {self.name}: {error}") from None


class _Wording(Settings):
    rules: str
    strategy: str
    reply_format: str
    reasoning_format: str


class _PromptSettings(Settings):
    name: str = Field(min_length=1)
    strategy: str | None
    reasoning: bool
    grid: dict[str, Any]


def read_prompt(values: Mapping[str, Any], task: str) -> Prompt:
    settings = _PromptSettings.read(values, "prompt")
    wording = _Wording.read(getattr(settings, task), f"prompt.{task}")
    return Prompt(
        name=settings.name,
        rules=wording.rules,
        strategy=wording.strategy if settings.strategy is None else settings.strategy,
        reply_format=wording.reasoning_format if settings.reasoning else wording.reply_format,
        reasoning=settings.reasoning,
    )
