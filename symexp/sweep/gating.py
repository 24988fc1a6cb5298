"""`agent.gate`: the gate's rules as a treatment, between an agent and a task's tools."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from symexp.audit.guard import RULES_VERSION, TaskGate
from symexp.audit.policy import Policy, names_tool
from symexp.core.chat import Dialogue
from symexp.core.errors import Mismatch, UsageError
from symexp.core.ids import canonical, digest
from symexp.core.protocols import Env
from symexp.core.task import BaseTask
from symexp.core.tool_env import RecordedEnv
from symexp.core.tool_task import Task, ToolDialogue

BUILTIN = "builtin"


@dataclass(frozen=True)
class GateSpec:
    name: str
    """In ids and tables. That of a file follows its content, so that an edited policy is a new system."""
    own_policy: Policy | None = None

    @classmethod
    def read(cls, value: object) -> Self:
        if value == BUILTIN:
            return cls(BUILTIN)
        if not isinstance(value, str) or not Path(value).expanduser().is_file():
            raise UsageError(
                f"agent.gate cannot be {value!r}. Give the path of a policy file, {BUILTIN} for the task's own policy, "
                "or null for no gate."
            )
        policy = Policy.load(Path(value))
        return cls(f"{Path(value).stem}-{digest(_content(policy))[:8]}", policy)

    def rules_hash(self, task: BaseTask) -> str:
        return digest(f"{RULES_VERSION}/{_content(self.policy(task))}")[:12]

    def policy(self, task: BaseTask) -> Policy:
        if not isinstance(task, Task):
            raise Mismatch("a gate stands only in front of a task that is played by tool calls")
        if self.own_policy:
            return self.own_policy
        if task.policy is None:
            raise Mismatch(f"this task has no {BUILTIN} policy; give agent.gate the path of one")
        return _shipped(task.policy, task.policy.stat().st_mtime_ns if task.policy.exists() else 0)

    def check_task(self, task: BaseTask) -> None:
        """A policy that was written for other tools would refuse writes for ever, and the agent would get the blame."""
        policy, tools = self.policy(task), [tool.name for tool in task.tools]
        needed = [first for tool in tools for first in policy.tool(tool).after]
        for wanted in [*needed, *([policy.rules.probe.tool] if policy.rules.probe else [])]:
            if not any(names_tool(wanted, tool) for tool in tools):
                raise Mismatch(f"the policy {self.name} needs a tool {wanted}, which this task does not have")

    def guard(self, env: Env[Any, Any], task: BaseTask) -> None:
        assert isinstance(env, RecordedEnv)
        env.put_behind(TaskGate(self.policy(task)))

    def reworded(self, dialogue: Dialogue[Any, Any], task: BaseTask) -> Dialogue[Any, Any]:
        assert isinstance(dialogue, ToolDialogue)
        return dialogue.asking_for_facts() if self.policy(task).rules.justify else dialogue


def _content(policy: Policy) -> str:
    # The first pattern that fits a tool decides, so their order counts.
    return canonical([policy.model_dump(mode="json", exclude_defaults=True), list(policy.tools)])


@cache
def _shipped(path: Path, _changed: int) -> Policy:
    return Policy.load(path)
