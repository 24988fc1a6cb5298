"""The grid's side of a conversation with a model."""

from collections.abc import Mapping
from typing import Any

from symexp.core.chat import Prompt, Turn
from symexp.grid.geometry import MOVES
from symexp.grid.knowledge import Knowledge
from symexp.grid.memory import MemoryFields, summarize
from symexp.grid.observation import Observation
from symexp.grid.text import describe

DIALOGUE_VERSION = 1
"""Part of every model episode's id. Raise it with any change to the observation text or the summary."""


class GridDialogue:
    answer_field = "action"
    unreadable_limit = 10

    def __init__(self, prompt: Prompt, memory: MemoryFields | None) -> None:
        self.system = prompt.system
        # All four moves, legal or not: a narrower schema would choose for the model.
        fields: dict[str, Any] = {"reason": {"type": "string"}} if prompt.reasoning else {}
        fields[self.answer_field] = {"type": "string", "enum": list(MOVES)}
        self.schema: Mapping[str, Any] = {
            "type": "object",
            "properties": fields,
            "required": list(fields),
            "additionalProperties": False,
        }
        self._memory = memory
        self._known = Knowledge()

    def turn(self, observation: Observation) -> Turn:
        text = describe(observation)
        if self._memory is None:
            return Turn(text)
        self._known.learn(observation)
        summary = summarize(self._known, observation.goal, self._memory)
        return Turn(f"{text}\n\n{summary}") if summary and self._memory.keep_all else Turn(text, summary)

    def action(self, answer: object) -> str | None:
        move = answer.strip().lower() if isinstance(answer, str) else None
        return move if move in MOVES else None
