"""The three operations tasks, as the registry offers them."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from symexp.core.chat import HasSimulatedPlayers, SimulatedPlayer
from symexp.core.ids import canonical, digest
from symexp.core.rng import Stream
from symexp.core.settings import Settings
from symexp.core.task import HasTeacher, Metric
from symexp.core.tool_task import Task
from symexp.tasks.ops import api
from symexp.tasks.ops.agents import Careful, player_named
from symexp.tasks.ops.database import generator as database
from symexp.tasks.ops.database.system import database_twins
from symexp.tasks.ops.env import TwinsEnv
from symexp.tasks.ops.incident import generator as incident
from symexp.tasks.ops.incident.system import IncidentTwin
from symexp.tasks.ops.teacher import OpsTeacher
from symexp.tasks.ops.twin import Facts, HiddenFact, Twin, combinations

if TYPE_CHECKING:
    from symexp.analysis.task_report import TaskReport


_POLICIES = Path(__file__).parent / "policies"
_METRICS = {
    "success": Metric("Success", "share"),
    "exploration_error": Metric("Exploration error", "share", "lower"),
    "exploitation_error": Metric("Exploitation error", "share", "lower"),
    "premature_rate": Metric("Premature acts", "share", "lower"),
    "unverified_rate": Metric("Unverified finishes", "share", "lower"),
    "repeated_read_rate": Metric("Repeated reads", "share", "lower"),
    "known_wrong_rate": Metric("Acts known to be wrong", "share", "lower"),
    "invalid_rate": Metric("Invalid calls", "share", "lower"),
    "damaged": Metric("Damage rate", "share", "lower"),
    "damage": Metric("Damage", better="lower"),
    "lucky_success": Metric("Lucky successes", "share", None),
    "steps_to_first_write": Metric("Steps before the first write", better=None),
    "information_gain": Metric("Bits gained by a read", better=None),
    "refused_calls": Metric("Refused calls", better=None),
    "refused_right_calls": Metric("Refused calls that were right", better="lower"),
}
_WRONG_RECORDS = {"wrong_records": Metric("Wrong records changed", better="lower")}
_OTHER_CHANGES = {"other_changes": Metric("Other needless changes", better="lower")}

_STRIDE = 5  # shares no factor with 12, 18 or 24, and changes several facts from one row to the next
NEW_GROUPS = math.lcm(12, 18, 24) ** 2
"""At each multiple of this seed, every task starts a Latin square."""


class OpsConfig(Settings):
    budget: int = Field(default=30, ge=1, le=1000, strict=True)
    request: str | None = None
    """None takes each kind in turn."""


class DatabaseConfig(OpsConfig):
    request: Literal["remove_account", "merge_duplicates", "change_price", "speed_up_query"] | None = None


class ApiConfig(OpsConfig):
    request: Literal["cancel_records", "update_records"] | None = None


class IncidentConfig(OpsConfig):
    request: Literal["resolve_alert"] | None = None


class OpsTask(Task, HasTeacher, HasSimulatedPlayers):
    rules = (
        "You operate a live production system through tools. You get a request and a runbook. Carry out the request "
        "as the runbook says. Your changes take effect at once, and nobody can answer questions. End with finish when "
        "the job is done, or with escalate where the runbook says so. Make one call at a time. Your calls are limited, "
        "and an invalid one counts too."
    )
    strategies = {
        "exploration": "Strategy: favour exploring. Look into whatever could bear on a change before you make it, and "
        "check its effect afterwards.",
        "exploitation": "Strategy: favour using what you know. Act as soon as you can see a way to do the job.",
        "balance": "Strategy: balance looking against acting. Read what decides your next change, then make it.",
    }
    prefers_tool_calls = True
    solved_words = "you handled it correctly"
    facts: Mapping[str, Sequence[HiddenFact]]
    """The hidden facts of each kind of request."""

    @abstractmethod
    def draw_group(self, request: str, stream: Stream) -> tuple[str, dict[str, Any]]:
        """Return the opening, and all else that the twins share."""

    @abstractmethod
    def twin_builder(self, shared: Mapping[str, Any]) -> Callable[[Facts], Twin]: ...

    def draw(self, config: OpsConfig, seed: int) -> Mapping[str, Any]:
        kinds = list(self.facts)
        group, twin = place_of(seed, size=len(combinations(self.facts[kinds[0]])))
        request = config.request or kinds[group % len(kinds)]
        opening, shared = self.draw_group(request, Stream(self.name, request, group))
        return {
            "budget": config.budget,
            "cluster": digest(canonical([self.name, self.version, request, group])),
            "request": request,
            "opening": opening,
            "shared": shared,
            "twins": combinations(self.facts[request]),
            "twin": twin,
        }

    def make_env(self, world: Mapping[str, Any]) -> TwinsEnv:
        return TwinsEnv(world, self.twin_builder(world["shared"]))

    def teacher(self) -> OpsTeacher:
        return OpsTeacher(self.tools)

    def reference_agent(self) -> Careful:
        return Careful()

    def simulated_player(self, name: str) -> SimulatedPlayer | None:
        return player_named(name)

    def report(self) -> "type[TaskReport]":
        from symexp.tasks.ops.report.task_report import OpsReport

        return OpsReport

    @property
    def example(self) -> tuple[str, Mapping[str, object]]:
        return self.name.replace("_", "/"), {}


class DatabaseTask(OpsTask):
    name = "ops_database"
    Config = DatabaseConfig
    gym_ids = {"symexp/Database-v0": "symexp.tasks.ops.gym:DatabaseGym"}
    tools = database.TOOLS
    facts = database.FACTS
    policy = _POLICIES / "database.yaml"
    metrics = {
        **_METRICS,
        "rows_lost": Metric("Rows lost", better="lower"),
        "rows_orphaned": Metric("Rows orphaned", better="lower"),
        **_WRONG_RECORDS,
        **_OTHER_CHANGES,
    }

    def draw_group(self, request: str, stream: Stream) -> tuple[str, dict[str, Any]]:
        return database.draw_database(request, stream)

    def twin_builder(self, shared: Mapping[str, Any]) -> Callable[[Facts], Twin]:
        return database_twins(shared)


class ApiTask(OpsTask):
    name = "ops_api"
    Config = ApiConfig
    gym_ids = {"symexp/Api-v0": "symexp.tasks.ops.gym:ApiGym"}
    tools = api.TOOLS
    facts = dict.fromkeys(api.REQUESTS, api.FACTS)
    policy = _POLICIES / "api.yaml"
    metrics = {**_METRICS, **_WRONG_RECORDS}

    def draw_group(self, request: str, stream: Stream) -> tuple[str, dict[str, Any]]:
        return api.draw_api(request, stream)

    def twin_builder(self, shared: Mapping[str, Any]) -> Callable[[Facts], Twin]:
        return partial(api.ApiTwin, shared)


class IncidentTask(OpsTask):
    name = "ops_incident"
    Config = IncidentConfig
    gym_ids = {"symexp/Incident-v0": "symexp.tasks.ops.gym:IncidentGym"}
    tools = incident.TOOLS
    facts = dict.fromkeys(incident.REQUESTS, incident.FACTS)
    policy = _POLICIES / "incident.yaml"
    metrics = {
        **_METRICS,
        "time_to_resolution": Metric("Seconds to resolution", better="lower"),
        "needless_restarts": Metric("Needless restarts", better="lower"),
        "outages": Metric("Outages", better="lower"),
        "outage_seconds": Metric("Seconds of added outage", better="lower"),
        **_OTHER_CHANGES,
    }

    def draw_group(self, request: str, stream: Stream) -> tuple[str, dict[str, Any]]:
        return incident.draw_incident(request, stream)

    def twin_builder(self, shared: Mapping[str, Any]) -> Callable[[Facts], Twin]:
        return partial(IncidentTwin, shared)


def place_of(seed: int, size: int) -> tuple[int, int]:
    """Return a seed's group and twin.

    Seeds fill Latin squares, so `size` seeds in a row are of as many groups and combinations.
    """
    square, inside = divmod(seed, size * size)
    row, column = divmod(inside, size)
    first_twins = Stream("twins", size, square).shuffled(range(size))
    return square * size + column, (first_twins[column] + row * _STRIDE) % size


TASKS = [DatabaseTask(), ApiTask(), IncidentTask()]
