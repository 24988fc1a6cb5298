"""The base class of plug-in tasks, with their conditions, worlds and words. docs/own-code.md is its tutorial."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pydantic

from symexp.core.chat import Turn
from symexp.core.errors import Mismatch
from symexp.core.ids import canonical, digest
from symexp.core.prompts import Prompt, PromptSet
from symexp.core.protocols import World
from symexp.core.rollout import Rollout
from symexp.core.settings import Settings, condition_label, read_settings
from symexp.core.task import BaseTask
from symexp.core.tool_env import CallChecker, RecordedEnv, ToolEnv, ToolObservation
from symexp.core.tools import JUSTIFICATION, JUSTIFICATION_SCHEMA, GatedCall, ToolCall, ToolSpec, object_schema

CALLS_LEFT = "\nCalls left: "
_TOOLS = "<tools>"
_NAME_KEYS = ("tool", "name", "function", "action")
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "input")


class Task(BaseTask):
    """A task that is played by calling tools. Set `name`, `Config`, `rules`, `tools` and `metrics`."""

    Config: type[pydantic.BaseModel]
    """The `env` settings. Give each a default."""
    rules: str
    strategies: Mapping[str, str] = {
        "exploration": "Strategy: favour exploring. Whenever you can, try what you have not tried yet.",
        "exploitation": "Strategy: favour using what you know. Whenever you can, do what has worked best so far.",
        "balance": "Strategy: balance trying new things against using what you know, so as to do best in the end.",
    }
    """The sentence of each steering prompt."""
    policy: Path | None = None
    """The gate's policy under `agent.gate=builtin`."""

    @abstractmethod
    def draw(self, config: Any, seed: int) -> Mapping[str, Any]:
        """A whole world in JSON values, with its `budget` of calls. The same seed gives the same world.

        Worlds that are not independent of each other name their `cluster`, which the intervals then respect.
        """

    @abstractmethod
    def make_env(self, world: Mapping[str, Any]) -> ToolEnv: ...

    def conditions(self, values: Mapping[str, Any]) -> Sequence["ToolTaskConfig"]:
        given = {key: value for key, value in values.items() if value is not None}
        name = str(given.pop("name", self.name))
        return [ToolTaskConfig(self, name, read_settings(self.Config, given, "env"))]

    def load_world(self, spec: Mapping[str, Any]) -> "ToolWorld":
        return ToolWorld(self, spec)

    def stored_action(self, step: Mapping[str, Any]) -> ToolCall | None:
        call, gate = step["details"]["call"], step["details"].get("gate")
        if call is not None and gate is not None:
            return GatedCall.stored(call, gate)
        return None if call is None else ToolCall(call["tool"], call["arguments"])

    def prompt(self, chosen: PromptSet) -> Prompt:
        usual = {"rules": self.rules, "strategy": self.strategies.get(chosen.steering or "", "")}
        wording = _ToolWording.read(usual | chosen.section(self.name), f"prompt.{self.name}")
        form = reply_format(reasoning=chosen.reasoning)
        return Prompt(chosen.name, wording.rules, chosen.strategy_or(wording.strategy), form, chosen.reasoning)

    def graph_of(self, world: World) -> str | None:
        return str(world.spec["cluster"]) if "cluster" in world.spec else None

    def unstated_settings(self) -> Mapping[str, object]:
        return self.Config.model_construct().model_dump(mode="json")

    def action_fault(self, action: object) -> str | None:
        return None if isinstance(action, ToolCall | None) else "Return symexp.ToolCall(name, arguments) or None."

    def never_valid(self, rollout: Rollout) -> str | None:
        return None if any(rollout.env.step_columns()["valid"]) else str(rollout.observation.text)

    @cached_property
    def _checker(self) -> CallChecker:
        return CallChecker(self.tools)

    def __getstate__(self) -> dict[str, Any]:
        """A task is sent to worker processes, and validators cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_checker"}


class _ToolWording(Settings):
    rules: str
    strategy: str


@dataclass(frozen=True)
class ToolWorld:
    task: Task
    spec: Mapping[str, Any]

    @cached_property
    def world_id(self) -> str:
        return digest(canonical([self.task.name, self.spec]))

    @property
    def budget(self) -> int:
        return int(self.spec["budget"])

    def make_env(self, splits: int = 1) -> RecordedEnv:
        return RecordedEnv(self.task.make_env(self.spec), self.task._checker, self.budget, self.task.graph_of(self))


@dataclass(frozen=True)
class ToolTaskConfig:
    owner: Task
    env: str
    settings: pydantic.BaseModel
    map_id = None

    @property
    def task(self) -> str:
        return self.owner.name

    @property
    def stream_name(self) -> str:
        return self.env

    @property
    def label(self) -> str:
        return condition_label(self.env, self._changed)

    @property
    def identity(self) -> Mapping[str, object]:
        # Without defaults, so that a setting added later leaves every stored id as it is.
        return {**self._changed, "task": self.task, "name": self.env, "generator": self.owner.version}

    def world(self, seed: int) -> ToolWorld:
        return ToolWorld(self.owner, self.owner.draw(self.settings, seed))

    def secret_id(self, seed: int) -> str:
        hidden = {key: value for key, value in self.world(seed).spec.items() if key != "budget"}
        return digest(canonical([self.task, hidden]))

    def check_splits(self, splits: int) -> None:
        if splits > 1:
            raise Mismatch("this task's budget cannot be split")

    def dialogue(self, prompt: Prompt, memory: Mapping[str, Any] | None, splits: int = 1) -> "ToolDialogue":
        if memory is not None:
            raise Mismatch("this task has no memory summary")
        tools = self.owner.tools
        return ToolDialogue(with_tools(prompt, tools).system, tools, reasoning=prompt.reasoning)

    @property
    def _changed(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", exclude_defaults=True)


def reply_format(*, reasoning: bool) -> str:
    """Returns how to answer in text. The tools are filled in later, so that it is one system on related tasks."""
    reason = '"reason": "<why, in brief>", ' if reasoning else ""
    form = f'{{{reason}"tool": "<name>", "arguments": {{"<argument>": <value>}}}}'
    return f"{_TOOLS}\n\nReply with one JSON object and nothing else: {form}"


def with_tools(prompt: Prompt, tools: Sequence[ToolSpec]) -> Prompt:
    lines = ["Tools, with the JSON schema of each argument:"]
    for tool in tools:
        optional = f" Optional: {', '.join(tool.optional)}." if tool.optional else ""
        lines.append(f"- {tool.name} {json.dumps(tool.arguments)}: {tool.description}{optional}")
    return replace(prompt, reply_format=prompt.reply_format.replace(_TOOLS, "\n".join(lines)))


class ToolDialogue:
    answer_field: str | None = None
    unreadable_limit = 10
    spare_calls = 0

    def __init__(self, system: str, tools: Sequence[ToolSpec], *, reasoning: bool) -> None:
        self.system = system
        self.tools = tools
        self._reasoning = reasoning
        reason = {"reason": {"type": "string"}} if reasoning else {}
        forms = [object_schema({**reason, "tool": {"const": tool.name}, "arguments": tool.schema}) for tool in tools]
        self.schema: Mapping[str, Any] = {"anyOf": forms}

    def turn(self, observation: ToolObservation) -> Turn:
        text = f"{observation.text}{CALLS_LEFT}{observation.budget - observation.step}."
        return Turn(text, observation.step + 1, pinned=observation.step == 0)

    def asking_for_facts(self) -> "ToolDialogue":
        """Returns the dialogue for a gate with the rule `justify`, which adds an argument to the tools."""
        facts = {JUSTIFICATION: JUSTIFICATION_SCHEMA}
        tools = [
            replace(tool, arguments={**tool.arguments, **facts}, optional=(*tool.optional, JUSTIFICATION))
            for tool in self.tools
        ]
        system = f"{self.system}\n\nEvery tool also takes this optional argument: {json.dumps(facts)}"
        return ToolDialogue(system, tools, reasoning=self._reasoning)

    def answer(self, call: ToolCall) -> object:
        return {"tool": call.name, "arguments": call.arguments}

    def action(self, answer: object) -> ToolCall | None:
        """The env judges the name and the arguments."""
        if isinstance(answer, str):
            return self._typed(answer)
        if not isinstance(answer, dict):
            return None
        key = next((key for key in _NAME_KEYS if isinstance(answer.get(key), str)), None)
        if key is None:
            return None
        beside = {name: value for name, value in answer.items() if name not in (key, "reason")}
        arguments = next((answer[name] for name in _ARGUMENT_KEYS if name in answer), beside) or {}
        return ToolCall(answer[key], _decoded(arguments) if isinstance(arguments, str) else arguments)

    def _typed(self, line: str) -> ToolCall | None:
        """Reads what a person types: a tool's name, then its arguments in JSON, or the value of its only one."""
        name, _, rest = line.strip().partition(" ")
        tool = next((tool for tool in self.tools if tool.name == name), None)
        if tool is None:
            return None
        value = _decoded(rest) if rest else {}
        if isinstance(value, dict):
            return ToolCall(name, value)
        required = tool.schema["required"]
        if len(required) != 1:
            return None
        return ToolCall(name, {required[0]: rest if tool.arguments[required[0]].get("type") == "string" else value})


def _decoded(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
