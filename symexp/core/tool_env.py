"""The env of a task that is played by tool calls: it checks calls, keeps the budget and records the steps."""

import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

from symexp.core.protocols import Status
from symexp.core.tools import JUSTIFICATION, CallGate, GatedCall, ToolCall, ToolSpec, probe_note

_STEP_COLUMNS: dict[str, type] = {"valid": bool, "error": bool, "error_reason": str, "value": Real}
"""The details that have a column in the steps table, if they are of its type."""
_LONGEST_PROBLEM = 300


@dataclass(frozen=True)
class ToolResult:
    """The agent sees only `text`. `details` are JSON values to store with the step."""

    text: str
    done: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)
    is_error: bool = False
    """The tool failed. The gate and the audit then take the call to have shown and changed nothing."""


class ToolObservation(NamedTuple):
    text: str
    """The opening, or the result of the last call."""
    step: int
    budget: int


class ToolEnv(ABC):
    """One world in play. A new one is made for each episode."""

    @abstractmethod
    def opening(self) -> str:
        """What the agent is told before its first call."""

    @abstractmethod
    def call(self, call: ToolCall) -> ToolResult:
        """Its name and arguments fit one of the task's tools."""

    @abstractmethod
    def scores(self) -> Mapping[str, float | None]:
        """Returns the scores so far, by their names in the task's `metrics`. `success` decides whether it is solved."""

    def invalid(self, problem: str) -> ToolResult:
        """A step went to a reply with no call, an unknown tool or bad arguments."""
        return ToolResult(problem)

    def refused(self, call: ToolCall, refusal: str) -> ToolResult:
        """A step went to a call that a gate did not let through."""
        return ToolResult(refusal)

    def probe(self, call: ToolCall) -> ToolResult:
        """A gate makes this call after a write, and shows the agent its result. It costs no step."""
        return self.call(call)


class CallChecker:
    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        from jsonschema import Draft202012Validator  # slow to import, and only tool tasks need it

        self._schemas = {tool.name: tool.schema for tool in tools}
        self._validators = {tool.name: Draft202012Validator(tool.schema) for tool in tools}

    def problem(self, call: ToolCall | None) -> str | None:
        if call is None:
            return "Your reply held no tool call that could be read."
        if call.name not in self._validators:
            return f"There is no such tool. The tools are: {', '.join(self._validators)}."
        for error in self._validators[call.name].iter_errors(call.arguments):
            where = "".join(f"{part}: " for part in error.path)
            return f"Bad arguments for {call.name}: {where}{error.message[:_LONGEST_PROBLEM]}."
        return None

    def typed(self, call: ToolCall) -> ToolCall:
        """Converts the arguments of a valid call. To JSON Schema 1.0 is an integer, and to Python it is not."""
        return ToolCall(call.name, _typed(call.arguments, self._schemas[call.name]))


class RecordedEnv:
    """A `ToolEnv` as the `Env` that a rollout steps. An invalid call costs a step, and so does a refused one."""

    def __init__(self, inner: ToolEnv, checker: CallChecker, budget: int, cluster: str | None = None) -> None:
        self.inner = inner
        self._checker = checker
        self._budget = budget
        self._cluster = cluster
        self._gate: CallGate | None = None
        self._opening = inner.opening()
        self._steps: list[dict[str, Any]] = []
        self.status: Status | None = None

    @property
    def steps(self) -> Sequence[Mapping[str, Any]]:
        """The steps so far, each with its call, its result and its details."""
        return self._steps

    def put_behind(self, gate: CallGate) -> None:
        """Puts the tools behind a gate. Call it before the first step."""
        self._gate = gate
        gate.hear(self._opening)

    def reset(self) -> ToolObservation:
        return ToolObservation(self._opening, 0, self._budget)

    def next_split(self) -> None:
        return None

    def step(self, action: object) -> ToolObservation:
        if action is not None and not isinstance(action, ToolCall):
            raise ValueError(f"{action!r} is no action. An agent returns symexp.ToolCall(name, arguments) or None.")
        call = action and _storable(action)
        gate = self._gate or (action if isinstance(action, GatedCall) else None)
        plain = _without_justification(call) if call and gate else call
        problem = self._checker.problem(plain)
        record: dict[str, Any] = {}
        if problem or not (call and plain):
            result = self.inner.invalid(problem or "")
        elif gate:
            result, record = self._through(gate, call, self._checker.typed(plain))
        else:
            result = self.inner.call(self._checker.typed(plain))
        step = {"valid": problem is None, **result.details, "call": call and _as_json(call), "result": result.text}
        if result.is_error:
            step["is_error"] = True
        if gate:
            step["gate"] = record
        self._steps.append(step)
        if result.done or len(self._steps) >= self._budget:
            unsolved = Status.FINISHED if result.done else Status.BUDGET_EXHAUSTED
            self.status = Status.SOLVED if _is_solved(self.inner.scores()) else unsolved
        return ToolObservation(result.text, len(self._steps), self._budget)

    def _through(self, gate: CallGate, call: ToolCall, plain: ToolCall) -> tuple[ToolResult, dict[str, Any]]:
        """The result, and a record of what the gate did."""
        if refusal := gate.refusal(call):
            return self.inner.refused(plain, refusal), {"refusal": refusal}
        result = self.inner.call(plain)
        probe = gate.see_result(result.text, result.is_error)
        if probe is None or result.done:
            return result, {}
        problem = self._checker.problem(probe)
        answer = ToolResult(problem, is_error=True) if problem else self.inner.probe(probe)
        gate.see_probe(answer.text, answer.is_error)
        text = f"{result.text}\n{probe_note(probe.name, answer.text, failed=answer.is_error)}"
        record = {"probe": {**_as_json(probe), "result": answer.text, "is_error": answer.is_error}}
        return replace(result, text=text, done=answer.done), record

    def scores(self) -> Mapping[str, object]:
        invalid = sum(not step["valid"] for step in self._steps)
        scores: dict[str, object] = dict(self.inner.scores())
        for name, counted in (("steps", len(self._steps)), ("invalid_actions", invalid)):
            if scores.setdefault(name, counted) != counted:
                raise ValueError(f"symexp counts the score {name} itself. Give the task's own score another name.")
            scores[name] = counted
        if "success" in scores:
            scores["success"] = _is_solved(scores)
        if self._cluster is not None:
            scores["graph_id"] = self._cluster  # the column by which worlds are clustered
        return scores

    def step_columns(self) -> Mapping[str, Sequence[object]]:
        steps = self._steps
        details = [{key: value for key, value in step.items() if not _fits_column(key, value)} for step in steps]
        if details:
            details[0]["opening"] = self._opening
        return {
            "split": [0] * len(steps),
            "t": range(1, len(steps) + 1),
            "action": [step["call"] and step["call"]["tool"] for step in steps],
            **{name: [_for_column(name, step.get(name)) for step in steps] for name in _STEP_COLUMNS},
            "details": details,
        }


def _fits_column(name: str, value: object) -> bool:
    """Whether a detail goes into the steps table. One of another type, such as `error="not found"`, stays a detail."""
    return name in _STEP_COLUMNS and (value is None or _for_column(name, value) is not None)


def _for_column(name: str, value: Any) -> object:
    kind = _STEP_COLUMNS[name]
    if kind is bool:
        return bool(value) if isinstance(value, Hashable) and value in (True, False) else None
    if kind is Real:
        return float(value) if isinstance(value, Real) else None
    return value if isinstance(value, str) else None


def _is_solved(scores: Mapping[str, object]) -> bool | None:
    success = scores.get("success")
    if success not in (None, True, False):
        raise ValueError(f"the score success is {success!r}, and must be true or false. Give a share another name.")
    return None if success is None else bool(success)


def _typed(value: Any, schema: object) -> Any:
    if not isinstance(schema, Mapping):
        return value
    if isinstance(value, dict):
        return {key: _typed(item, schema.get("properties", {}).get(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, schema.get("items")) for item in value]
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and "integer" in schema.get("type", ()) else value


def _as_json(call: ToolCall) -> dict[str, Any]:
    return {"tool": call.name, "arguments": call.arguments}


def _without_justification(call: ToolCall) -> ToolCall:
    if not isinstance(call.arguments, dict):
        return call
    return ToolCall(call.name, {key: value for key, value in call.arguments.items() if key != JUSTIFICATION})


def _storable(call: ToolCall) -> ToolCall | None:
    """A copy in plain JSON and whole characters, so that the stored call is the one that was played."""
    try:
        text = json.dumps([str(call.name), call.arguments], allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return None
    return ToolCall(*json.loads(text.encode(errors="replace")))
