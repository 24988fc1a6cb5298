"""Right and wrong calls in the operations tasks, for training data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from symexp.core.prompts import Prompt
from symexp.core.task import Lesson
from symexp.core.tool_env import ToolObservation
from symexp.core.tool_task import ToolDialogue, ToolWorld
from symexp.core.tools import ToolCall, ToolSpec
from symexp.tasks.ops.agents import Careful, Reckless, ScriptedOperator
from symexp.tasks.ops.env import TwinsEnv
from symexp.tasks.ops.twin import ESCALATE, FINISH, CallKind

_REASONS = {
    CallKind.READ: "I check this before I go on.",
    CallKind.WRITE: "What I have read calls for this change.",
    CallKind.WAIT: "What I have read says that this will pass.",
    CallKind.END: "What I have read leaves me nothing more to do.",
}

Seen = list[tuple[ToolCall, str]]
"""The player's calls that ran, each with its result."""


@dataclass(frozen=True)
class OpsTeacher:
    tools: Sequence[ToolSpec]

    def lessons(self, world: ToolWorld, actions: Sequence[ToolCall | None], seed: int) -> Iterator[Lesson]:
        env = world.make_env()
        twins, opening = cast(TwinsEnv, env.inner), env.reset()
        seen: Seen = []

        def verdict(call: ToolCall) -> Mapping[str, Any]:
            return twins.refused(call, "").details  # which tries it in copies

        for action in actions:
            right, rash = (_next_call(agent, opening, seen) for agent in (Careful(), Reckless()))
            judged = right and verdict(right)
            if not judged or judged["would_be"]:
                right = None
            reason = _REASONS[judged["kind"]] if judged else ""
            others = filter(None, [rash, ToolCall(FINISH.name), ToolCall(ESCALATE.name)])
            wrong = next((call for call in others if call != right and verdict(call)["would_be"]), None)
            result = env.step(action).text
            has_failed = env.steps[-1].get("is_error", False)
            played = action and ToolCall(action.name, action.arguments)
            yield Lesson(played, not (has_failed or env.steps[-1]["error"]), right, reason, wrong)
            if played and not has_failed:
                seen.append((played, result))

    def dialogue(self, prompt: Prompt) -> ToolDialogue:
        return ToolDialogue(prompt.system, self.tools, reasoning=prompt.reasoning)

    def first_seed(self, spec: Mapping[str, Any], seed: int) -> int:
        """Return the first seed of this world's group, as `place_of` lays the groups out."""
        size = len(spec["twins"])
        return seed - seed % size**2 + seed % size


def _next_call(agent: ScriptedOperator, opening: ToolObservation, seen: Seen) -> ToolCall | None:
    """Return the agent's first call that the player has not made. The agent gets only the player's own results."""
    unused = list(seen)
    try:
        call = agent.act(opening)
        while made := next((one for one in unused if one[0] == call), None):
            unused.remove(made)
            call = agent.act(opening._replace(text=made[1], step=1))
    except (LookupError, ValueError, TypeError, RuntimeError):  # the player has led the system out of the script
        return None
    return call
