"""One sample of an Inspect evaluation as an episode. Its settings and its answers are enough to play it again."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from symexp.core.errors import UsageError
from symexp.core.protocols import EnvConfig, Status
from symexp.core.rollout import TextRollout
from symexp.core.task import prompt_for_tools
from symexp.tasks.registry import get_task, read_conditions, read_prompt

SETUP = "symexp"
"""The key in a sample's metadata."""
ANSWERS, ENDING = "symexp:answers", "symexp:ending"
"""The keys in its store."""

_conditions: dict[str, Sequence[EnvConfig]] = {}


def conditions_of(env: Mapping[str, Any]) -> Sequence[EnvConfig]:
    """Returns the conditions of these settings, which are read once, since every sample of a map file needs them."""
    if (key := repr(env)) not in _conditions:
        _conditions[key] = read_conditions(env)
    return _conditions[key]


def forget_conditions() -> None:
    """Call it before each task or log, since a map file may have been edited since the last."""
    _conditions.clear()


class InspectEpisode:
    def __init__(self, setup: Mapping[str, Any], answers: Iterable[object] = ()) -> None:
        """`setup` has the `env` and `prompt` settings, `memory`, and the `condition`, `seed` and `world_id`."""
        self.setup, self.answers = setup, list[object]()
        conditions, number = conditions_of(setup["env"]), setup["condition"]
        world = conditions[number].world(setup["seed"]) if number < len(conditions) else None
        if world is None or world.world_id != setup["world_id"]:
            raise UsageError("its settings now give another world. Use the symexp and the files that it was run with.")
        self.condition = conditions[number]
        self.task = get_task(self.condition.task)
        self.prompt = prompt_for_tools(self.task, read_prompt(setup["prompt"], self.task.name))
        memory = {"keep_all": True} if setup["memory"] else None  # a solver owns its history, so none is taken out
        self.rollout = TextRollout(world, self.condition.dialogue(self.prompt, memory))
        for answer in answers:
            self.answer(answer)

    @classmethod
    def ended(cls, setup: Mapping[str, Any], stored: Mapping[str, Any]) -> "InspectEpisode":
        """A solver that stops before the end has given the episode up."""
        episode = cls(setup, stored.get(ANSWERS) or ())
        episode.rollout.end(Status(stored.get(ENDING) or Status.ABANDONED))
        return episode

    def answer(self, answer: object) -> str:
        """Plays an answer, and returns what the model is told."""
        if self.rollout.status is not None:
            return "The episode is over, so nothing was played."
        self.answers.append(answer)
        text = self.rollout.answer(answer)
        return text if self.rollout.status is None else f"{text}\n\nThe episode is over."
