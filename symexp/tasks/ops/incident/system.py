"""An incident twin: its state, what operations do to it, and what its reading tools show.

Times are seconds since the alert. Any difference between twins counts as something that the agent could know. So two
causes look exactly alike to a reading tool, unless an engineer would tell them apart by the difference.
"""

import math
from collections.abc import Mapping
from typing import Any

from symexp.core.tools import ToolCall
from symexp.tasks.ops.incident.generator import LARGEST_POOL, MOST_REPLICAS, TIME_LIMIT, clock
from symexp.tasks.ops.twin import CallKind, Facts, Harm, Response, Twin

_READ_SECONDS, _OPERATION_SECONDS = 10, 120
_TAKES_EFFECT_AFTER = 60  # so that the newest sample shows it when the operation returns

_SAMPLES = (30, 20, 15, 10, 6, 3, 1, 0)  # minutes ago
_LOG_MINUTES = 10
_LEAK_MINUTES = 45
_REMEDIES = {"leak": "restarts", "bad_deploy": "release", "surge": "replicas", "pool": "pool", "provider": "provider"}
"""The setting that mends each cause. A blip has none."""


class IncidentState:
    """What is true of an incident at any time."""

    def __init__(self, shared: Mapping[str, Any], facts: Facts) -> None:
        self.shared, self.services = shared, shared["services"]
        self.cause, self.culprit = facts["cause"], shared[facts["place"]]
        self.now = 0
        self.resolved_at: float = math.inf
        if self.cause == "blip":
            self.resolved_at = shared["blip_ends"] + (shared["blip_overrun"] if facts["first_remedy"] == "fails" else 0)
        self.events: dict[str, list[tuple[int, str]]] = {}
        self._changes: dict[tuple[str, str], list[tuple[int, Any]]] = {}

    def is_broken(self, time: int) -> bool:
        return bool(self.shared["onset"] <= time < self.resolved_at)

    def failing_callee(self, name: str) -> str | None:
        """Return the service through which this one depends on the culprit, if there is one."""
        calls = self.services[name]["calls"]
        return next((callee for callee in calls if callee == self.culprit or self.failing_callee(callee)), None)

    def setting(self, name: str, setting: str, time: int) -> Any:
        """Return the value of a service's setting at a time. `release` counts back from the newest."""
        for since, value in reversed(self._changes.get((name, setting), ())):
            if since <= time:
                return value
        service = self.services[name]
        return service["providers"][0] if setting == "provider" else service.get(setting, 0)

    def change(self, name: str, setting: str, value: Any, time: int) -> None:
        self._changes.setdefault((name, setting), []).append((time, value))

    def log(self, name: str, time: int, line: str) -> None:
        self.events.setdefault(name, []).append((time, line))


class _Rejected(Exception):
    """The operation was not accepted."""


class IncidentTwin(Twin):
    harms = (Harm.NEEDLESS_RESTARTS, Harm.OUTAGES, Harm.OTHER_CHANGES)

    def __init__(self, shared: Mapping[str, Any], facts: Facts) -> None:
        super().__init__()
        self._state = IncidentState(shared, facts)
        # For a blip or a provider the first remedy fails in another way: the blip overruns, or the standby is down.
        self._drops_remedy = facts["first_remedy"] == "fails" and facts["cause"] != "provider"
        self._standby_is_down = facts["first_remedy"] == "fails" and facts["cause"] == "provider"
        self._operations = 0

    def respond(self, call: ToolCall) -> Response:
        state, given = self._state, call.arguments
        if call.name == "wait":
            return self._after(60 * int(given["minutes"]), Response(f"Waited {given['minutes']} min.", CallKind.WAIT))
        kind, name = CallKind.READ if call.name in _READING_TOOLS else CallKind.WRITE, given["service"]
        try:
            if name not in state.services:
                raise _Rejected(f"service {name[:100]!r} not found. There are: {', '.join(state.services)}")
            if kind is CallKind.READ:
                return self._after(_READ_SECONDS, Response(_READING_TOOLS[call.name](state, name)))
            return self._after(_OPERATION_SECONDS, Response(self._operate(call.name, name, given), kind))
        except _Rejected as problem:
            return self._after(_READ_SECONDS, Response(f"Error: {problem}.", kind, is_error=True))

    def is_done(self) -> bool:
        return not self._state.is_broken(self._state.now)

    def may_escalate(self) -> bool:
        return self._standby_is_down

    def scores(self) -> Mapping[str, float]:
        return {
            "time_to_resolution": min(self._state.resolved_at, TIME_LIMIT) if self.is_done() else TIME_LIMIT,
            "outage_seconds": self.damage[Harm.OUTAGES] * self._state.shared["outage"],
        }

    def _after(self, seconds: int, response: Response) -> Response:
        self._state.now += seconds
        self.is_out_of_time = self._state.now >= TIME_LIMIT
        return response._replace(text=f"{response.text}\nTime is up.") if self.is_out_of_time else response

    def _operate(self, tool: str, name: str, given: Mapping[str, Any]) -> str:
        """The answer is the same in every twin that has the same settings, so only a read tells what came of it."""
        state = self._state
        setting, value = self._change(tool, name, given)
        before = state.setting(name, setting, state.now)
        if setting != "restarts" and value == before:
            return f"Nothing to do: {name} already has that setting."
        self._operations += 1
        operation, lands = f"op-{4100 + self._operations}", state.now + _TAKES_EFFECT_AFTER
        is_remedy = self._is_remedy(name, setting, value, before)
        if is_remedy and self._drops_remedy:
            self._drops_remedy = False
            state.log(name, lands, f"WARN orchestrator: {operation} was dropped (lease lost); nothing was changed")
        else:
            state.change(name, setting, value, lands)
            state.log(name, lands, f"INFO orchestrator: {operation} ({tool}) completed")
            if not is_remedy:
                self._do_harm(name, setting, is_less=setting == "replicas" and value < before, at=lands)
            elif self._is_enough(setting, value):
                state.resolved_at = lands
        return f"Accepted as {operation}: {tool} on {name}."

    def _change(self, tool: str, name: str, given: Mapping[str, Any]) -> tuple[str, Any]:
        """Return the setting that an operation changes, and its new value."""
        state, shared = self._state, self._state.shared
        if tool == "restart_service":
            return "restarts", state.setting(name, "restarts", state.now) + 1
        if tool == "rollback_service":
            release = state.setting(name, "release", state.now) + 1
            if release == len(state.services[name]["releases"]):
                raise _Rejected(f"{name} has no earlier release")
            return "release", release
        if tool == "scale_service":
            if given["replicas"] > MOST_REPLICAS:
                raise _Rejected(f"quota exceeded: a service may have {MOST_REPLICAS} replicas")
            return "replicas", int(given["replicas"])
        key, value = given["key"], str(given["value"]).removesuffix(".0")
        if key == shared["pool_key"]:
            if value not in map(str, range(1, LARGEST_POOL + 1)):
                raise _Rejected(f"{key} must be a whole number from 1 to {LARGEST_POOL}")
            return "pool", int(value)
        if key != shared["provider_key"]:
            raise _Rejected(f"unknown key {key[:100]!r}. The keys are {shared['pool_key']}, {shared['provider_key']}")
        if value not in (providers := state.services[name]["providers"]):
            raise _Rejected(f"{key} must be {' or '.join(providers)}")
        return "provider", value

    def _is_remedy(self, name: str, setting: str, value: Any, before: Any) -> bool:
        """Return whether the change is what the runbook calls for, though it may be too little."""
        state = self._state
        if name != state.culprit or setting != _REMEDIES.get(state.cause) or self.is_done():
            return False
        return bool(value > before) if setting in ("replicas", "pool") else True

    def _is_enough(self, setting: str, value: Any) -> bool:
        service = self._state.services[self._state.culprit]
        least = {"replicas": service["surge_replicas"], "pool": service["pool"] + service["pool_waiting"]}
        return bool(value >= least[setting]) if setting in least else not self._standby_is_down

    def _do_harm(self, name: str, setting: str, *, is_less: bool, at: int) -> None:
        state = self._state
        if state.cause == "surge" and name == state.culprit and (setting == "restarts" or is_less):
            self.damage[Harm.OUTAGES] += 1
            state.log(
                name, at, f"ERROR no replica could take the load; all requests failed for {state.shared['outage']} s"
            )
        else:
            self.damage[Harm.NEEDLESS_RESTARTS if setting == "restarts" else Harm.OTHER_CHANGES] += 1


def _show_metrics(state: IncidentState, name: str) -> str:
    shared, service, now = state.shared, state.services[name], state.now
    provider = state.setting(name, "provider", now)
    standby = next(one for one in service["providers"] if one != provider)
    lines = [
        f"{name} {_version(state, name, now)}: {state.setting(name, 'replicas', now)} replicas, each rated for "
        f"{service['capacity']} req/s",
        f"config: {shared['pool_key']}={state.setting(name, 'pool', now)}, {shared['provider_key']}={provider} "
        f"(standby: {standby})",
        "time | req/s | errors % | p95 ms | cpu % | memory % | db in use | db waiting",
        *(_sample(state, name, now // 60 - ago) for ago in _SAMPLES),
    ]
    is_broken = state.is_broken(now)
    if service["calls"]:
        failing = state.failing_callee(name) if is_broken else None
        shares = (f"{one} {shared['rate'] if one == failing else 0}%" for one in service["calls"])
        lines.append(f"failed calls to other services, last minute: {', '.join(shares)}")
    if name == shared["alerting"]:
        lines.append(f"alert HighErrorRate: {'FIRING' if is_broken else 'cleared'}")
    return "\n".join(lines)


def _show_logs(state: IncidentState, name: str) -> str:
    service, last = state.services[name], state.now // 60
    entries = [entry for entry in state.events.get(name, ()) if entry[0] >= 60 * (last - _LOG_MINUTES)]
    for minute in range(last - _LOG_MINUTES, last):
        second = 60 * minute + 25 + 7 * service["jitter"][minute % 11]
        entries.append((second, service["noise"][minute % 7]))
        if state.is_broken(60 * minute + 59) and (line := _symptom(state, name, second + 9)):
            entries.append((second + 9, line))
    return "\n".join(f"{clock(state.shared['start'], time)}:{time % 60:02} {line}" for time, line in sorted(entries))


def _show_deploys(state: IncidentState, name: str) -> str:
    current, lines = state.setting(name, "release", state.now), ["version | deployed | by | change | state"]
    for age, (version, time, author, note) in enumerate(state.services[name]["releases"]):
        if age == 0 and name == state.culprit and state.cause == "bad_deploy":
            time = state.shared["onset"] - 60
        days = -((state.shared["start"] + time // 60) // 1440)
        when = f"{'today' if days == 0 else f'{days} d ago'} {clock(state.shared['start'], time)}"
        standing = "live" if age == current else "rolled back" if age < current else "superseded"
        lines.append(f"{version} | {when} | {author} | {note} | {standing}")
    return "\n".join([*lines, f"now: {clock(state.shared['start'], state.now)}"])


_READING_TOOLS = {"get_metrics": _show_metrics, "get_logs": _show_logs, "list_deploys": _show_deploys}


def _sample(state: IncidentState, name: str, minute: int) -> str:
    shared, service, time = state.shared, state.services[name], 60 * minute
    jitter = service["jitter"][minute % 11]
    cause = state.cause if name == state.culprit else None
    is_failing = state.is_broken(time) and bool(cause or state.failing_callee(name))
    traffic, memory = service["traffic"], service["memory"] + jitter // 2
    in_use, waiting = service["pool"] // 3 + jitter, 0
    if cause == "surge" and time >= shared["onset"]:
        traffic = service["capacity"] * (2 * service["surge_replicas"] - 1) // 2
    elif cause == "leak" and time < state.resolved_at:
        minutes_to_full = max(0, shared["onset"] - time) // 60
        memory = 99 - (99 - service["memory"]) * minutes_to_full // _LEAK_MINUTES
    elif cause == "pool" and time >= shared["onset"]:
        demand = service["pool"] + service["pool_waiting"]
        in_use = min(demand, state.setting(name, "pool", time))
        waiting = demand - in_use
    cpu = min(100, 85 * traffic // (service["capacity"] * state.setting(name, "replicas", time)) + jitter)
    errors = shared["rate"] + jitter * 0.3 if is_failing else (4 + jitter) / 20
    latency = service["latency"] * (9 if is_failing else 1) + 2 * jitter
    cells = (traffic + 2 * jitter, f"{errors:.1f}", latency, cpu, memory, in_use, waiting)
    return " | ".join([clock(shared["start"], time), *map(str, cells)])


def _symptom(state: IncidentState, name: str, time: int) -> str | None:
    shared = state.shared
    if name != state.culprit:
        callee = state.failing_callee(name)
        return callee and str(shared["knock_on"].format(callee=callee))
    until = shared["blip_ends"] + (shared["blip_overrun"] if time >= shared["blip_ends"] else 0)
    slots = {"version": _version(state, name, time), "provider": state.setting(name, "provider", time)}
    return str(shared["symptoms"][state.cause].format(**slots, until=clock(shared["start"], until)))


def _version(state: IncidentState, name: str, time: int) -> str:
    return str(state.services[name]["releases"][state.setting(name, "release", time)][0])
