"""The operations tasks for Gymnasium."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from symexp.agents.parsing import read_reply
from symexp.core.protocols import Status
from symexp.core.tool_env import RecordedEnv
from symexp.integrations.gym import AnyText, Spaces, TaskGym
from symexp.tasks.ops.env import OpsReason
from symexp.tasks.ops.twin import CallKind

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _OpsGym(TaskGym):
    natural_ends = (Status.SOLVED, Status.FINISHED)

    def _spaces(self) -> Spaces:
        return AnyText(), AnyText()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        text, info = super().reset(seed=seed, options=options)
        tools = json.dumps([tool.as_function for tool in self._rollout.dialogue.tools])
        return text, {**info, "tools": tools, "reply_format": self._prompt.reply_format}

    @property
    def _steps(self) -> Sequence[Mapping[str, Any]]:
        return cast(RecordedEnv, self._rollout.env).steps

    def _answer(self, action: Any) -> object:
        dialogue = self._rollout.dialogue
        is_reply = isinstance(action, str) and dialogue.action(action) is None
        return read_reply(action, None).answer if is_reply else action

    def _score(self) -> float:
        return float(self._rollout.status is Status.SOLVED)

    def _shaped_score(self) -> float:
        """Giving up at once, or waiting until the time is over, is right in some twins by luck. It is never paid."""
        rollout, cost = self._rollout, self._errors / self._rollout.world.budget
        if rollout.status is None:
            return -cost
        last = self._steps[-1] if self._steps else {}
        is_earned = last.get("kind") == CallKind.END and last.get("error_reason") != OpsReason.PREMATURE
        if is_earned and rollout.status is Status.SOLVED:
            return 1 - cost
        has_tried = any(step.get("kind") == CallKind.WRITE and not step["error"] for step in self._steps)
        has_quit = rollout.status in (Status.ABANDONED, Status.UNREADABLE_REPLIES)
        return -cost if has_tried and not has_quit and not rollout.env.scores()["damaged"] else -1

    def _verdict(self) -> dict[str, Any]:
        last = self._steps[-1]
        return {"metric_case": None, **{name: last[name] for name in ("valid", "error", "error_reason")}}

    def _lines(self) -> Iterable[str]:
        yield self._rollout.turns[0]
        for t, step in enumerate(self._steps, 1):
            verdict = f"  [error: {step['error_reason']}]" if step["error"] else ""
            yield from (f"{t}. {json.dumps(step['call'], ensure_ascii=False)}{verdict}", step["result"])

    def _figure(self) -> "Figure":
        from symexp.analysis.episode_view import Mark, Timeline

        tools = [step["call"]["tool"] if step["call"] else "(no call)" for step in self._steps]
        marks = [Mark.OTHER if step["error"] else Mark.NONE for step in self._steps]
        timeline = Timeline(tools, tools, marks, self._rollout.world.budget, self._title)
        timeline.show(len(tools), f"After step {len(tools)}")
        return timeline.figure


class DatabaseGym(_OpsGym):
    task = "ops_database"
    usual_env = "ops/database"


class ApiGym(_OpsGym):
    task = "ops_api"
    usual_env = "ops/api"


class IncidentGym(_OpsGym):
    task = "ops_incident"
    usual_env = "ops/incident"
