"""Tells kinds of player apart."""

from enum import StrEnum


class Player(StrEnum):
    """One that is no Python class. It is stored as the agent's `class` in an episode's configuration."""

    RECORDED = "recorded"
    MCP_CLIENT = "mcp"
    PERSON = "human"


def is_built_in(target: object) -> bool:
    """Whether an agent's `_target_` names a class of ours."""
    return str(target).startswith("symexp.")
