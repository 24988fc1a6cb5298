"""The players that are no Python class."""

from enum import StrEnum


class Player(StrEnum):
    """Stored as the agent's `class` in an episode's configuration."""

    RECORDED = "recorded"
    MCP_CLIENT = "mcp"
    PERSON = "human"
