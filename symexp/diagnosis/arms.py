"""The systems that play on from a stored episode: its own, as the control, and those that the overrides make of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from symexp.config.subset import GroupChange, Values
from symexp.core.errors import UsageError
from symexp.core.task import BaseTask
from symexp.diagnosis.restore import ACCESS, agent_values, is_chat, model_values, stored_chat, with_runs_access
from symexp.models.backends import read_model
from symexp.models.spec import ModelSpec
from symexp.store.reader import Config
from symexp.sweep.agents import USUAL_PLAY, AgentSpec
from symexp.sweep.spec import Chat, chat_for
from symexp.tasks.registry import read_prompt

_WAY_OF_PLAYING = {"tool_calls": False, **USUAL_PLAY}


class Arm(NamedTuple):
    agent: AgentSpec
    chat: Chat | None


@dataclass(frozen=True)
class Arms:
    """Of one stored system on one task."""

    config: Config
    task: BaseTask
    control_settings: Mapping[str, object]
    """What the user gave as control.KEY."""
    prices: Mapping[str, object]
    """Those that the user gave the stored run."""
    prompt_option: Callable[[str], Values | None]

    def control(self, changes: Mapping[str, GroupChange]) -> Arm:
        agent = AgentSpec.read(self._agent_values())
        if agent.identity.get("gate") != self.config["agent"].get("gate"):
            raise UsageError(
                f"control.gate is not the policy {self.config['agent'].get('gate')} that these episodes had."
            )
        if not agent.uses_model:
            return Arm(agent, None)
        model = read_model(self._model_values(changes["model"], of_control=True))
        return Arm(agent, stored_chat(self.config, model))

    def fork(self, changes: Mapping[str, GroupChange]) -> Arm:
        stored, change = self._agent_values(), changes["agent"]
        values = change.applied_to(stored)
        if "splits" in change.patch and values["splits"] != stored.get("splits", 1):
            raise UsageError("A fork keeps its parent's splits, since they have shared out the budget. Leave that out.")
        kept: Values = {key: stored[key] for key in ("splits", "gate") if key in stored}
        if is_chat(self.config) and values["_target_"].endswith(".ChatAgent"):
            # Or agent=llm_memory would change these too, and their effect would pass for the summary's.
            unset = {key: usual for key, usual in _WAY_OF_PLAYING.items() if values.get(key) in (None, usual)}
            kept |= {key: stored.get(key, usual) for key, usual in unset.items()}
        kept = {key: value for key, value in kept.items() if key not in change.patch}
        if "_target_" in change.patch and not change.is_replaced:  # the parent's settings are not this class's
            values = {key: value for key, value in values.items() if key in change.patch}
        agent = AgentSpec.read(values | kept)
        if not agent.uses_model:
            if unused := [name for name in ("model", "prompt") if _is_changed(name, changes[name])]:
                raise UsageError(f"{agent.name} uses no {unused[0]}, so that change would do nothing. Add agent=llm.")
            return Arm(agent, None)
        model = read_model(changes["model"].applied_to(self._model_values(changes["model"], of_control=False)))
        return Arm(agent, self._chat(agent, model, changes))

    def _chat(self, agent: AgentSpec, model: ModelSpec, changes: Mapping[str, GroupChange]) -> Chat:
        change = changes["prompt"]
        if "prompt" not in self.config or change.is_replaced:
            return chat_for(self.task, agent, read_prompt(change.composed, self.task.name), model)
        stored = stored_chat(self.config, model)
        prompt = stored.prompt
        if not change.patch and chat_for(self.task, agent, prompt, model).tool_calls == stored.tool_calls:
            return stored
        # Only the finished wording is stored, so it is worded again from its option.
        option = self.prompt_option(prompt.name)
        usual = option and read_prompt(option, self.task.name)
        if not usual or prompt.rules not in (usual.rules, self.task.rules_for_tools(usual.rules)):
            raise UsageError(
                f"The stored prompt {prompt.name} must be worded anew for this fork, and no option gives its rules. "
                "Add prompt=NAME, with --config-dir if it is your own."
            )
        own = {"strategy": prompt.strategy} if prompt.strategy != usual.strategy else {}
        values = change.applied_to({**(option or {}), **own, "reasoning": prompt.reasoning})
        return chat_for(self.task, agent, read_prompt(values, self.task.name), model)

    def _agent_values(self) -> Values:
        values = agent_values(self.config)
        if gate := self.control_settings.get("gate"):
            return {**values, "gate": gate}
        if values.get("gate", "builtin") != "builtin" and values["_target_"].startswith("symexp."):
            raise UsageError(f"These episodes ran behind the policy {values['gate']}. Add control.gate=ITS_FILE.")
        return values

    def _model_values(self, change: GroupChange, *, of_control: bool) -> Values | None:
        """An address, key or price serves both arms only if they have the same model."""
        if "model" not in self.config or (change.is_replaced and not of_control):
            return None
        controls, forks = (
            {key: value for key, value in given.items() if key in ACCESS}
            for given in (self.control_settings, change.patch)
        )
        stored = self.config["model"]
        is_renamed = any(change.patch[key] != stored.get(key) for key in ("name", "label") if key in change.patch)
        if not (change.is_replaced or is_renamed):
            return model_values(self.config, self.task, with_runs_access(forks | controls, self.prices))
        if of_control:
            return model_values(self.config, self.task, with_runs_access(controls, self.prices, "control"), "control")
        return model_values(self.config, self.task, forks)


def _is_changed(group: str, change: GroupChange) -> bool:
    return change.is_replaced or any(group != "model" or key not in ACCESS for key in change.patch)
