"""What all cells of grid worlds have in common, whether generated or read from a file."""

from collections.abc import Mapping
from typing import ClassVar

from symexp.core.chat import Prompt
from symexp.core.digest import canonical
from symexp.grid.agents import Lapse
from symexp.grid.dialogue import DIALOGUE_VERSION, GridDialogue
from symexp.grid.memory import MemoryFields


class GridTask:
    task: ClassVar[str] = "grid"
    sampling: ClassVar[Mapping[str, float]] = {"temperature": 0.0}
    dialogue_version: ClassVar[int] = DIALOGUE_VERSION

    def sound_agent(self) -> Lapse:
        return Lapse(explore_lapse=0, exploit_lapse=0)

    def dialogue(self, prompt: Prompt, memory: Mapping[str, object] | None) -> GridDialogue:
        return GridDialogue(prompt, None if memory is None else MemoryFields.read(memory, "agent.memory"))


def cell_label(name: str, changed: Mapping[str, object]) -> str:
    texts = (
        value if isinstance(value, str) and value.isidentifier() else canonical(value) for value in changed.values()
    )
    return " ".join([name, *(f"{key}={text}" for key, text in zip(changed, texts, strict=True))])
