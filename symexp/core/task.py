"""What every task gives to the rest of symexp. Most tasks extend `tool_task.Task`, which fills much of this in.

A task can offer more by extending `HasHints`, `HasTeacher`, `HasScreen` or `HasAssistance`, which follow `BaseTask`
here, or `HasSeveralMoves` (several_moves.py) or `HasSimulatedPlayers` (chat.py).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

from symexp.core.chat import Dialogue
from symexp.core.prompts import Prompt, PromptSet, without_reasoning
from symexp.core.protocols import Agent, Env, EnvConfig, PlayRules, World
from symexp.core.rollout import Rollout, TextRollout
from symexp.core.tools import ToolCall, ToolSpec

if TYPE_CHECKING:
    from symexp.analysis.task_report import TaskReport


class Rung(NamedTuple):
    ladder: str
    """Equal for conditions that differ only in their rung."""
    number: int


@runtime_checkable
class MayBeOnLadder(Protocol):
    @property
    def rung(self) -> Rung | None: ...


@dataclass(frozen=True)
class Metric:
    """How the report treats a score. A share lies between 0 and 1."""

    title: str
    scale: Literal["share", "amount"] = "amount"
    better: Literal["higher", "lower"] | None = "higher"


class BaseTask(ABC):
    name: str
    version = 1
    """Part of episodes' ids. Raise it with any change to the text that a model is shown."""
    tools: Sequence[ToolSpec]
    """One list for a model's function calls and for MCP."""
    answer_field: str | None = None
    """As in the task's dialogues."""
    metrics: Mapping[str, Metric] = {}
    sampling: Mapping[str, float] = {"temperature": 0.0}
    """What a model gets unless the user sets something else."""
    gym_ids: Mapping[str, str] = {}
    """The entry point of each Gymnasium id."""
    prefers_tool_calls = False
    """Whether a model that has function calls uses them unless it is told not to."""
    solved_words = "you solved it"

    @abstractmethod
    def conditions(self, values: Mapping[str, Any]) -> Sequence[EnvConfig]:
        """Returns the conditions that the `env` settings give. There is one, unless they name a file of worlds."""

    @abstractmethod
    def load_world(self, spec: Mapping[str, Any]) -> World:
        """Returns the world that a `spec` in the worlds table describes."""

    @abstractmethod
    def stored_action(self, step: Mapping[str, Any]) -> object:
        """The action in a row of the steps table. The row has its `details` too, if it has any."""

    @abstractmethod
    def prompt(self, chosen: PromptSet) -> Prompt: ...

    @abstractmethod
    def reference_agent(self) -> Agent[Any, Any]:
        """A scripted agent that plays well. Dry runs and `check_task` play with it."""

    @property
    def example(self) -> tuple[str, Mapping[str, object]]:
        """An option of `env`, and changes to it, that give short episodes for checks."""
        return f"{self.name}/default", {}

    def rules_for_tools(self, rules: str) -> str:
        """The rules as they are put to a player that calls tools, and writes no replies."""
        return rules

    def stored_rules(self, identity: Mapping[str, Any]) -> PlayRules:
        """Returns the rules of the condition that has this `identity`."""
        return self.conditions({key: identity[key] for key in identity if key not in ("task", "generator")})[0]

    def action_fault(self, action: object) -> str | None:
        """Advice, if an agent's action is not even of the right kind."""
        return None

    def never_valid(self, rollout: Rollout) -> str | None:
        """If the env could make nothing of any action in this episode, what it said of the last."""
        return None

    def graph_of(self, world: World) -> str | None:
        """Returns a name that worlds share if a player who remembers one has an advantage in the others."""
        return None

    def unstated_settings(self) -> Mapping[str, object]:
        """The `env` settings that a stored configuration leaves out while they have these values."""
        return {}

    def report(self) -> "type[TaskReport] | None":
        """The task's own `TaskReport` class, imported on use. None stands for the generic one."""
        return None


def prompt_for_tools(task: BaseTask, prompt: Prompt) -> Prompt:
    """Returns the prompt for a player that runs by itself and calls tools, which take the place of the reply format."""
    rules = task.rules_for_tools(prompt.rules)
    return replace(prompt, name=without_reasoning(prompt.name), rules=rules, reply_format="")


class Remedy(NamedTuple):
    override: str
    purpose: str
    """As it follows "which"."""
    setting: str
    """A path in a stored configuration. A system with a value there has this remedy already."""
    only_with: str | None = None
    """The same kind of path. The remedy is for systems that have a value there."""


class Cause(NamedTuple):
    name: str
    meaning: str
    """As a clause: "it lost track of the map"."""
    effect: str
    """What its wrong moves do: "go away when it is reminded of the map"."""
    remedies: Sequence[Remedy]


class HintedStep(NamedTuple):
    """One stored step, ready to be asked again."""

    t: int
    notes: Sequence[str | None]
    """For each rung. None where the prompt already says all that the rung would add."""
    acceptable: Collection[object]
    placebo: str | None = None
    """A note that holds no facts, as long as those that do. None where no long note is added."""


class Hints(ABC):
    rungs: Sequence[str]
    """What each rung's note holds. The first holds nothing."""
    causes: Sequence[Cause]
    """Cause k is what rung k + 1 removes, and the last is what remains."""

    @abstractmethod
    def probes(
        self, world: World, actions: Sequence[Any], steps: Collection[int], memory: Mapping[str, Any] | None
    ) -> Iterator[HintedStep]:
        """Gives the hints for these steps of an episode, in order. `memory` is the agent's."""


@runtime_checkable
class HasHints(Protocol):
    """A task that `symexp diagnose` can work on."""

    def hints(self) -> Hints: ...


class Lesson(NamedTuple):
    """Of one step. It rests only on what the player had seen before that step."""

    played: ToolCall | None
    """None if the player named no action."""
    is_acceptable: bool
    right: ToolCall | None = None
    """An acceptable action in place of one that is not, if any is known."""
    reason: str = ""
    """For `right`."""
    wrong: ToolCall | None = None
    """An error that could have been made here."""


class Teacher(Protocol):
    def lessons(self, world: Any, actions: Sequence[Any], seed: int) -> Iterator[Lesson]:
        """One for each action of an episode."""

    def dialogue(self, prompt: Prompt) -> Dialogue[Any, Any]:
        """That of `agent=llm`."""

    def first_seed(self, spec: Mapping[str, Any], seed: int) -> int:
        """The least seed whose world shares anything with this one."""


@runtime_checkable
class HasTeacher(Protocol):
    """A task whose steps can be judged for `symexp export --to sft,preference`."""

    def teacher(self) -> Teacher: ...


class Screen(Protocol):
    """A way for a person to play, other than by typing lines."""

    def check(self) -> None:
        """Raises `UsageError` if this terminal will not do."""

    def play(self, rollout: TextRollout, answer: Callable[[object], None], give_up: Callable[[], None]) -> None:
        """Lets the person play until the episode is over."""

    def review(self, rollout: TextRollout, steps: Sequence[Mapping[str, Any]]) -> Iterator[str]:
        """Yields the lines to show afterwards, given the steps with their verdicts."""


@runtime_checkable
class HasScreen(Protocol):
    """A task with a screen of its own in `symexp play`."""

    def screen(self) -> Screen: ...


Assist = Literal["exploration", "exploitation"]


def made_for_you(action: object) -> str:
    """Returns the mark that a model sees on a turn that was not its own."""
    return f"A helper made the next move for you: {action}."


@runtime_checkable
class HasAssistance(Protocol):
    """A task whose reference agent can make one kind of move for the player, under `agent.assist`."""

    def check_assistance(self, condition: EnvConfig) -> None:
        """Raises `Mismatch` if the condition has only one kind of move, so that help would show nothing."""

    def assist_in(self, env: Env[Any, Any], assist: Assist) -> None:
        """Has the env leave the assisted moves out of its scores."""

    def is_assisted(self, env: Env[Any, Any]) -> bool:
        """Whether the next move is the reference agent's."""


class AssistedAgent:
    """Both agents see every observation, and each moves in its turn."""

    def __init__(
        self,
        player: Agent[Any, Any],
        helper: Agent[Any, Any],
        is_helpers_turn: Callable[[], bool],
        watch: Callable[[Any, Any], object],
    ) -> None:
        """`watch` shows the player an observation, with the helper's answer to it."""
        self._player, self._helper, self._is_helpers_turn, self._watch = player, helper, is_helpers_turn, watch

    def reset(self, seed: int) -> None:
        self._player.reset(seed)
        self._helper.reset(seed)

    def act(self, observation: object) -> object:
        action = self._helper.act(observation)
        if not self._is_helpers_turn():
            return self._player.act(observation)
        self._watch(observation, action)
        return action
