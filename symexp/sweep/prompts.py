"""The `prompt` settings."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from symexp.core.chat import Prompt
from symexp.core.settings import Settings


class _GridWording(Settings):
    rules: str
    strategy: str
    reply_format: str
    reasoning_format: str


class _SearchWording(Settings):
    rules: str
    hill: str
    tree: str
    maxsat: str
    strategy: str
    reply_format: str


class _PromptSettings(Settings):
    name: str = Field(min_length=1)
    strategy: str | None
    reasoning: bool
    grid: dict[str, Any]
    search: dict[str, Any]


def read_prompt(values: Mapping[str, Any], task: str) -> Prompt:
    settings = _PromptSettings.read(values, "prompt")
    if task == "grid":
        grid = _GridWording.read(settings.grid, "prompt.grid")
        strategy = grid.strategy if settings.strategy is None else settings.strategy
        reply_format = grid.reasoning_format if settings.reasoning else grid.reply_format
        return Prompt(settings.name, grid.rules, strategy, reply_format, settings.reasoning)
    search = _SearchWording.read(settings.search, "prompt.search")
    strategy = search.strategy if settings.strategy is None else settings.strategy
    # A search reply always has a reason, so a `reasoning` set is its `default` twin, and must not be paid for twice.
    name = without_reasoning(settings.name)
    return Prompt(name, f"{search.rules}\n\n{getattr(search, task)}", strategy, search.reply_format, reasoning=True)


def without_reasoning(name: str) -> str:
    """The name of the set that differs from this one only in its reply format."""
    return re.sub(r"^reasoning(?=-|$)", "default", name)
