"""What all the Gymnasium environments share: seeds, text, the end of an episode and rendering."""

import string
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import gymnasium
import numpy as np
from gymnasium.vector.utils import create_shared_memory
from numpy.typing import NDArray

from symexp.config.subset import option_settings
from symexp.core.errors import UsageError, suggest
from symexp.core.protocols import Status
from symexp.core.rng import checked_seed
from symexp.core.rollout import TextRollout
from symexp.core.tools import ToolCall
from symexp.tasks.registry import read_conditions, read_prompt

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Spaces = tuple[gymnasium.Space[str], gymnasium.Space[Any]]
_DRAWN_SEEDS = (2**32, 2**63)  # far from the small seeds that sweeps test on
_DPI = 80
_LONGEST_SAMPLE = 100
_REWARDS = ("task", "shaped")


class TaskGym(gymnasium.Env[str, Any], ABC):
    metadata: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 3}
    task: ClassVar[str]
    usual_env: ClassVar[str]
    natural_ends: ClassVar[Collection[Status]]
    """Any other end is a truncation."""

    def __init__(
        self, env: str | None = None, render_mode: str | None = None, *, reward: str = "task", **settings: object
    ) -> None:
        if reward not in _REWARDS:
            raise UsageError(f"reward cannot be {reward!r}. {suggest(str(reward), _REWARDS)}")
        self._is_shaped = reward == "shaped"
        self._errors = 0
        if render_mode not in (None, *(modes := self.metadata["render_modes"])):
            raise UsageError(f"render_mode cannot be {render_mode!r}. {suggest(str(render_mode), modes)}")
        self.render_mode = render_mode
        self._conditions = read_conditions(option_settings("env", env or self.usual_env, settings))
        if self._conditions[0].task != self.task:
            raise UsageError(f"This environment is for the task {self.task}, and {env} is not. Try {self.usual_env}.")
        self._prompt = prompt = read_prompt(option_settings("prompt", "default", {}), self.task)
        self._rules, self._no_prompt = prompt.rules, replace(prompt, rules="", reply_format="")
        self._open_rollout: TextRollout | None = None
        self._title = ""
        self.observation_space, self.action_space = self._spaces()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """A seed gives the world that it gives in a sweep."""
        super().reset(seed=seed)
        seed = int(self.np_random.integers(*_DRAWN_SEEDS)) if seed is None else checked_seed(seed)
        condition = self._conditions[seed % len(self._conditions)]
        self._open_rollout = rollout = TextRollout(condition.world(seed), condition.dialogue(self._no_prompt, None))
        self._errors = 0
        self._title = f"{condition.map_id or condition.label}, seed {seed}"
        text = "\n\n".join(filter(None, [rollout.opening, rollout.turns[0]]))
        return text, {"seed": seed, "rules": self._rules, **self._choices()}

    def step(self, action: Any) -> tuple[str, float, bool, bool, dict[str, Any]]:
        rollout, earned = self._rollout, self._earned()
        text = rollout.answer(rollout.dialogue.answer(action) if isinstance(action, ToolCall) else self._answer(action))
        info = {**self._verdict(), **self._choices()}
        self._errors += bool(info["error"])
        if (status := rollout.status) is not None:
            info["scores"] = {"status": status.value, **rollout.env.scores()}
        is_natural = status in self.natural_ends
        return text, self._earned() - earned, is_natural, status is not None and not is_natural, info

    def give_up(self) -> float:
        """Ends the episode if it is not over, and returns the reward for that."""
        earned = self._earned()
        self._rollout.end(Status.ABANDONED)
        return self._earned() - earned

    def render(self) -> Any:
        if self.render_mode != "rgb_array":
            return None if self.render_mode is None else "\n".join([*self._lines(), ""])
        from symexp.analysis.figures.style import styled

        with styled():
            return _pixels(self._figure())

    @property
    def _rollout(self) -> TextRollout:
        if self._open_rollout is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        return self._open_rollout

    def _earned(self) -> float:
        return self._shaped_score() if self._is_shaped else self._score()

    @abstractmethod
    def _spaces(self) -> Spaces:
        """Returns the space of observations, and that of actions."""

    @abstractmethod
    def _answer(self, action: Any) -> object:
        """A member of the action space as a model would name it. Anything else passes, for the task to judge."""

    @abstractmethod
    def _score(self) -> float:
        """Returns the score so far. A step's reward is its rise."""

    def _shaped_score(self) -> float:
        """Returns the score so far. An early end must get no more than any way of playing on would give."""
        return self._score()

    @abstractmethod
    def _verdict(self) -> dict[str, Any]:
        """Returns the verdict on the last step."""

    def _choices(self) -> dict[str, Any]:
        return {}

    @abstractmethod
    def _lines(self) -> Iterable[str]: ...

    @abstractmethod
    def _figure(self) -> "Figure": ...


class _Words(gymnasium.spaces.Text):
    """Gymnasium decodes text in shared memory only once, so every observation would come back blank."""


class AnyText(_Words):
    """For text without a bound on its length or its characters. Samples are short and in ASCII."""

    def __init__(self) -> None:
        super().__init__(_LONGEST_SAMPLE, charset=string.printable)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    @property
    def is_np_flattenable(self) -> bool:
        return False


@create_shared_memory.register(_Words)
def _refuse_shared_memory(space: _Words, n: int = 1, ctx: object = None) -> NoReturn:
    raise UsageError('Text cannot be passed in shared memory. Add vector_kwargs={"shared_memory": False}.')


def text_space(longest: int, names: Iterable[str] = ()) -> gymnasium.spaces.Text:
    characters = {*string.ascii_letters, *string.digits, *string.punctuation, " ", "\n", *"".join(names)}
    return _Words(longest, charset="".join(sorted(characters)))


def _pixels(figure: "Figure") -> NDArray[np.uint8]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure.set_dpi(_DPI)
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
