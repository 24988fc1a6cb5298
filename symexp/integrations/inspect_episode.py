"""One sample of an Inspect evaluation as an episode. Its settings and its answers are enough to play it again."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from symexp.core.errors import UsageError
from symexp.core.prompts import without_reasoning
from symexp.core.protocols import Status
from symexp.core.rollout import TextRollout
from symexp.tasks.registry import get_task, read_conditions, read_prompt

SETUP = "symexp"
"""The key in a sample's metadata."""
ANSWERS, ENDING = "symexp:answers", "symexp:ending"
"""The keys in its store."""


class InspectEpisode:
    def __init__(self, setup: Mapping[str, Any], answers: Iterable[object] = ()) -> None:
        """`setup` has the `env` and `prompt` settings, `memory`, and the `condition`, `seed` and `world_id`."""
        self.setup, self.answers = setup, list[object]()
        self.condition = read_conditions(setup["env"])[setup["condition"]]
        self.task = get_task(self.condition.task)
        world, prompt = self.condition.world(setup["seed"]), read_prompt(setup["prompt"], self.task.name)
        if world.world_id != setup["world_id"]:
            raise UsageError("its settings now give another world. Use the symexp and the files that it was run with.")
        # Tools take the place of the reply format.
        rules, name = self.task.rules_for_tools(prompt.rules), without_reasoning(prompt.name)
        self.prompt = replace(prompt, name=name, rules=rules, reply_format="")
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
