"""What worlds and agents must provide, and how an episode can end. `task.py` is for tasks, and `chat.py` for models."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, runtime_checkable

from symexp.core.chat import Dialogue

if TYPE_CHECKING:  # pydantic is slow to import
    from symexp.core.prompts import Prompt

Observed_co = TypeVar("Observed_co", covariant=True)
Observed_contra = TypeVar("Observed_contra", contravariant=True)
Action_co = TypeVar("Action_co", covariant=True)
Action_contra = TypeVar("Action_contra", contravariant=True)

FAILED_TRIES_BIAS = (
    "The means may be biased until those episodes are finished: a long episode makes more calls, so it is likelier "
    "to fail, and long episodes are more often the unsolved ones."
)


class Status(StrEnum):
    """The end of a finished episode. All of these count in the means."""

    SOLVED = "solved"
    FINISHED = "finished"
    """The task ended before its budget, and is not solved."""
    BUDGET_EXHAUSTED = "budget_exhausted"
    UNREADABLE_REPLIES = "unreadable_replies"
    CONTEXT_OVERFLOW = "context_overflow"
    OUTPUT_EXHAUSTED = "output_exhausted"
    """The model used up its output limit, usually on thinking, several times in a row without giving an answer."""
    ABANDONED = "abandoned"


class Failure(StrEnum):
    """The end of a failed try. It counts in no mean, and the next run continues the episode."""

    PROVIDER_ERROR = "provider_error"
    AGENT_ERROR = "agent_error"


class EpisodeEnd(Exception):
    """Raised by an agent that cannot go on. The steps so far are kept."""

    def __init__(self, status: Status) -> None:
        super().__init__(status)
        self.status = status


class Scored(Protocol):
    """An episode, as the tables take it."""

    def scores(self) -> Mapping[str, object]:
        """Columns of the episodes table. A number under any other name goes to the metrics table."""

    def step_columns(self) -> Mapping[str, Sequence[object]]:
        """Columns of the steps table, and optionally `details`: a JSON object for each step."""


class Env(Scored, Protocol[Observed_co, Action_contra]):
    """One world in play. Scores are read from here and never appear in an observation."""

    @property
    def status(self) -> Status | None:
        """Why the episode is over, or None while it runs."""

    def reset(self) -> Observed_co: ...

    def next_split(self) -> Observed_co | None:
        """Begin the next independent run on this world, if the budget is split and one is left."""

    def step(self, action: Action_contra | None) -> Observed_co:
        """None stands for a reply that could not be read."""


class Agent(Protocol[Observed_contra, Action_co]):
    """A class may name the `tasks` that it can play. A sweep then skips the others."""

    def reset(self, seed: int) -> None:
        """Forget the last episode. All of the agent's randomness comes from `seed`."""

    def act(self, observation: Observed_contra) -> Action_co | None: ...


class Player(StrEnum):
    """A player that is no Python class. It is stored as the agent's `class` in an episode's configuration."""

    RECORDED = "recorded"
    MCP_CLIENT = "mcp"
    PERSON = "human"


def is_built_in(target: object) -> bool:
    """Whether an agent's `_target_` names a class of ours."""
    return str(target).startswith("symexp.")


class StoredWorld(Protocol):
    """A world, as the tables take it."""

    @property
    def world_id(self) -> str: ...

    @property
    def budget(self) -> int: ...

    @property
    def spec(self) -> Mapping[str, object]:
        """Everything needed to rebuild the world, as JSON values."""


class World(StoredWorld, Protocol):
    """One instance of a task."""

    def make_env(self, splits: int = 1) -> Env[Any, Any]: ...


@runtime_checkable
class Informed(Protocol):
    """An agent that is given the world. It is a yardstick, and is left out of regressions."""

    def receive_world(self, world: Any) -> None:
        """Cheap. Raises `UsageError` for a world that the agent cannot play."""


class PlayRules(Protocol):
    """How a condition's worlds are played, whichever they are."""

    @property
    def stream_name(self) -> str:
        """With the seed and the repeat, it seeds the agent. It is free of the budget."""

    def check_splits(self, splits: int) -> None:
        """Raises `Mismatch`."""

    def dialogue(self, prompt: "Prompt", memory: Mapping[str, Any] | None, splits: int = 1) -> Dialogue[Any, Any]:
        """Raises `Mismatch` for a kind of memory that this task does not have."""


class EnvConfig(PlayRules, Protocol):
    """A condition: an env with all its world settings. Each seed draws one world from it."""

    @property
    def task(self) -> str: ...

    @property
    def env(self) -> str: ...

    @property
    def label(self) -> str:
        """A readable name that differs whenever the settings do. Maps of one setting in a file share it."""

    @property
    def map_id(self) -> str | None:
        """The map's id, for a world that is read from a file."""

    @property
    def identity(self) -> Mapping[str, object]:
        """All that decides, with the seed, which world is drawn."""

    def world(self, seed: int) -> World: ...

    def secret_id(self, seed: int) -> str:
        """The same for worlds that hide the same answer, such as one map under two budgets."""
