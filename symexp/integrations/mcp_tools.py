"""The tools that an MCP client plays with. Their text comes from observations alone."""

from collections.abc import Mapping, Sequence
from typing import Any

from symexp.core.errors import StorageError, UsageError
from symexp.core.protocols import Status
from symexp.core.rollout import TextRollout
from symexp.core.task import BaseTask
from symexp.core.tools import ToolCall, ToolSpec
from symexp.integrations.external import Assignment, Session
from symexp.io.terminal import counted, tell

CLIENT_PROMPT = (
    "Play every episode that the symexp tools offer. Call start_episode, read the rules that it returns, and play "
    "until the episode is over. Then call start_episode again, until it says that none is left. Use no other tool: "
    "do not read files, run code or search. Do not stop to ask me anything."
)
_ENDINGS = {
    Status.FINISHED: "it has reached its end",
    Status.BUDGET_EXHAUSTED: "its budget is used up",
    Status.UNREADABLE_REPLIES: "too many answers were not valid",
    Status.ABANDONED: "you gave up",
}


START = ToolSpec(
    "start_episode",
    "Begin the next episode, or return to the one under way. Gives its rules and all that you have seen of it.",
)
GIVE_UP = ToolSpec("give_up", "End the episode as it stands, for good. It does not count as solved.")


class Refusal(Exception):
    """The call was not played, and cost nothing. The message is for the client."""


class Toolbox:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.tools = [START, *_task_tools(session.assignments), GIVE_UP]

    def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        try:
            return self._start() if name == START.name else self._play(name, arguments)
        except (StorageError, UsageError) as error:
            tell(f"Error: {error}")  # not to the client, since it names the folder that holds the worlds
            raise Refusal(
                "The results cannot be saved. Tell the user that the server's log has the cause. "
                "Once it is mended, start_episode shows where you are."
            ) from None

    def _start(self) -> str:
        active = self._session.begin()
        if active is None and self._session.has_more:
            return "No episode is left here: the others are open in another client."
        if active is None:
            return self._end()
        rollout, tools = active.rollout, active.rollout.dialogue.tools
        heading, how = "A new episode begins.", f"Play with {_naming(tools)}."
        if len(rollout.turns) > 1:
            heading, how = "This episode is under way.", f"{how} This is all that you have seen, in order:"
        return "\n\n".join([heading, rollout.opening, how, "\n".join(rollout.turns)])

    def _play(self, name: str, arguments: Mapping[str, Any]) -> str:
        session = self._session
        if name not in (tool.name for tool in self.tools):
            raise Refusal(f"There is no such tool. Use {', '.join(tool.name for tool in self.tools)}.")
        # Never opened unasked: a move that was meant for the last world would be scored in the next.
        if session.active is None:
            raise Refusal("No episode is open, so nothing was played. Call start_episode.")
        rollout, task = session.active.rollout, session.active.assignment.task
        if name == GIVE_UP.name:
            session.give_up()
            return self._ending(rollout, task)
        tools = rollout.dialogue.tools
        tool = next((tool for tool in tools if tool.name == name), None)
        answer = rollout.dialogue.answer(ToolCall(name, arguments))
        if tool is None or (answer is None and not tool.arguments.keys() <= arguments.keys()):
            needs = "" if len(tools) > 1 else f", with `{'`, `'.join(tools[0].arguments)}`"
            raise Refusal(f"Nothing was played. This episode takes {_naming(tools)}{needs}.")
        session.answer(answer)
        seen = rollout.turns[-1]
        return seen if rollout.status is None else f"{seen}\n\n{self._ending(rollout, task)}"

    def _ending(self, rollout: TextRollout, task: BaseTask) -> str:
        assert rollout.status is not None
        session = self._session
        onward = f"Call start_episode: {counted(session.left, 'episode')} to go." if session.has_more else self._end()
        return f"The episode is over: {_ENDINGS.get(rollout.status, task.solved_words)}. {onward}"

    def _end(self) -> str:
        if not (left := self._session.left):
            return "No episode is left. You are done."
        return (
            f"No episode is left for this conversation. You are done. Tell the user this: for the other "
            f"{counted(left, 'episode')}, restart the client, so that this server starts again, and give the same "
            "prompt in a new conversation."
        )


def _task_tools(assignments: Sequence[Assignment]) -> list[ToolSpec]:
    """A client is given one list for all its episodes."""
    tools = {tool.name: tool for tool in (START, GIVE_UP)}
    for task, assignment in {assignment.task: assignment for assignment in assignments}.items():
        for tool in assignment.dialogue().tools:
            if tools.setdefault(tool.name, tool) != tool:
                raise UsageError(
                    f"The task {task.name} has a tool called {tool.name}, and so has another that is served here. "
                    "Serve them with separate commands."
                )
    return [tool for tool in tools.values() if tool not in (START, GIVE_UP)]


def _naming(tools: Sequence[ToolSpec]) -> str:
    return f"the tool {tools[0].name}" if len(tools) == 1 else f"the tools {', '.join(tool.name for tool in tools)}"
