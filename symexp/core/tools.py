"""Tools, as a task offers them to function calls and MCP clients alike, and the gate that may stand before them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

REFUSED = "Refused by symexp gate"
JUSTIFICATION = "symexp_facts"
"""The gate's own argument. No tool ever gets it."""
JUSTIFICATION_SCHEMA = {
    "type": "array",
    "items": {"type": "string"},
    "description": "Needed if this call changes anything: exact quotes from earlier tool results that justify it.",
}


def object_schema(fields: Mapping[str, object], optional: Sequence[str] = ()) -> dict[str, Any]:
    """The JSON schema of an object that has these fields and no other."""
    required = [name for name in fields if name not in optional]
    return {"type": "object", "properties": dict(fields), "required": required, "additionalProperties": False}


@dataclass(frozen=True)
class ToolSpec:
    """`arguments` has the JSON schema of each argument. All are required, but for those named in `optional`."""

    name: str
    description: str
    arguments: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    optional: Sequence[str] = ()

    @property
    def schema(self) -> dict[str, Any]:
        return object_schema(self.arguments, self.optional)

    @property
    def as_function(self) -> dict[str, Any]:
        """The tool in OpenAI's format."""
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


def is_refusal(result: str) -> bool:
    return result.startswith(REFUSED)


def probe_note(tool: str, output: str, *, failed: bool) -> str:
    return f"After this call, the gate's check ({tool}) {'failed' if failed else 'shows'}:\n{output}"


class CallGate(Protocol):
    def hear(self, opening: str) -> None: ...

    def refusal(self, call: ToolCall) -> str | None:
        """What to tell the agent, if the call may not run."""

    def see_result(self, text: str, is_error: bool) -> ToolCall | None:
        """Takes the result of the call that it let through, and returns the probe, if one is due."""

    def see_probe(self, text: str, is_error: bool) -> None: ...


@dataclass(frozen=True)
class GatedCall(ToolCall):
    """A stored call, with what the gate made of it. It stands in for the gate, so a replay needs no policy."""

    refused_with: str | None = None
    probe: ToolCall | None = None

    @classmethod
    def stored(cls, call: Mapping[str, Any], gate: Mapping[str, Any]) -> Self:
        probe = gate.get("probe")
        return cls(
            call["tool"], call["arguments"], gate.get("refusal"), probe and ToolCall(probe["tool"], probe["arguments"])
        )

    def hear(self, opening: str) -> None:
        pass

    def refusal(self, call: ToolCall) -> str | None:
        return self.refused_with

    def see_result(self, text: str, is_error: bool) -> ToolCall | None:
        return self.probe

    def see_probe(self, text: str, is_error: bool) -> None:
        pass
