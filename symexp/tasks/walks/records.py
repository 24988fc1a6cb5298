"""The JSON Lines format of a walk, and how one is scored. See docs/metric.md."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field, JsonValue

from symexp.core.ids import canonical, digest
from symexp.core.metric import Contradiction, GraphWalk, Kind, Sight, lost_shares
from symexp.core.protocols import Status
from symexp.io.input_files import Place
from symexp.io.input_shapes import Shape

MOST_STEPS, MOST_PLACES = 20_000, 2_000
NAMELESS = ""
"""The `map_id` of a walk that does not name its world."""
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\n]*$")]


class Seen(Shape):
    """What the agent knew at the start. A field that a step leaves out has not changed."""

    model_config = ConfigDict(extra="forbid")
    place: Name | None = None
    exits: dict[Name, Name | None] | None = None
    other_exits: dict[Name, dict[Name, Name | None]] = Field(default_factory=dict)
    ready: dict[Name, Name] | None = None
    text: str | None = None

    def sight(self, last_place: str) -> Sight:
        place = self.place or last_place
        return Sight(place, {**self.other_exits, **({} if self.exits is None else {place: self.exits})}, self.ready)


class WalkStep(Seen):
    action: str | None = None
    done: Name | None = None
    kind: Kind | None = None


class WalkRecord(Shape):
    model_config = ConfigDict(extra="forbid")
    world: Name | None = None
    condition: Name = "imported"
    agent: Name | None = None
    model: Name | None = None
    prompt: Name | None = None
    settings: dict[Name, JsonValue] = Field(default_factory=dict)
    repeat: int = Field(default=0, ge=0, lt=2**31)
    budget: int = Field(ge=1, le=10**9)
    goal: Name | None = None
    success: bool | None = None
    landmarks: dict[Name, Name] = Field(default_factory=dict)
    start: Seen
    steps: list[WalkStep] = Field(max_length=MOST_STEPS)


def replayed(start: Seen, goal: str | None, steps: Sequence[WalkStep]) -> Iterator[GraphWalk]:
    """Yields one walk again and again: at the start, and after each step."""
    walk = GraphWalk(start.sight(""), goal)
    yield walk
    for step in steps:
        is_empty = step.action is None and step.done is None and step.place in (None, walk.place)
        kind = step.kind or ("unreadable" if is_empty else None)
        walk.step(step.action, step.sight(walk.place), done=step.done, kind=kind)
        yield walk


@dataclass(frozen=True)
class ScoredWalk:
    """A walk with its verdicts, in the shape of a world and its env, as the tables take those."""

    record: WalkRecord
    walk: GraphWalk

    @classmethod
    def of(cls, record: WalkRecord, place: Place) -> "ScoredWalk":
        """Raises `UsageError`, which names the step, if the walk contradicts itself."""
        if record.start.place is None:
            raise place.error("start.place is missing. Add it.")
        if record.world is None and "landmarks" not in record.model_fields_set:
            raise place.error("world is missing. Add a name that all walks in the same world share.")
        if record.goal is None and record.success is None:
            raise place.error("it has neither goal nor success, so its outcome is not known. Add one.")
        if len(record.steps) > record.budget:
            raise place.error(f"it has {len(record.steps):,} steps and a budget of {record.budget:,}. Mend either.")
        if len({step.place for step in record.steps}) > MOST_PLACES:
            raise place.error(f"it has more than the limit of {MOST_PLACES:,} places.")
        for done in {step.done for step in record.steps} - {None, record.goal}:
            if record.goal and str(done).casefold().split() == record.goal.casefold().split():
                raise place.error(f"the goal {record.goal!a} is spelt {done!a} where it is done. Spell both alike.")
        try:
            for walk in replayed(record.start, record.goal, record.steps):  # noqa: B007
                pass
        except Contradiction as error:
            raise place.at(f"step {len(walk.steps) + 1}").error(f"it contradicts itself: {error}.") from None
        return cls(record, walk)

    @property
    def spec(self) -> Mapping[str, Any]:
        return self.record.model_dump(include={"world", "budget", "goal", "landmarks", "start"}, exclude_defaults=True)

    @property
    def world_id(self) -> str:
        return digest(canonical(self.spec))

    @property
    def budget(self) -> int:
        return self.record.budget

    @property
    def status(self) -> Status:
        record = self.record
        if record.success or (record.success is None and any(step.done == record.goal for step in record.steps)):
            return Status.SOLVED
        return Status.BUDGET_EXHAUSTED if len(record.steps) == record.budget else Status.FINISHED

    def scores(self) -> Mapping[str, object]:
        record, walk = self.record, self.walk
        invalid = [step for step, judged in zip(record.steps, walk.steps, strict=True) if judged.reason == "invalid"]
        return {
            "success": self.status is Status.SOLVED,
            "steps": len(walk.steps),
            "invalid_actions": len(invalid),
            **walk.scores(),
            **lost_shares(walk.losses(), sum(step.kind != "invalid" for step in invalid), record.budget),
            "layout_id": record.world and digest(canonical([record.condition, record.world])),
            "graph_id": record.world and digest(record.world),
        }

    def step_columns(self) -> Mapping[str, Sequence[object]]:
        given, judged = self.record.steps, self.walk.steps
        return {
            "split": [0] * len(given),
            "t": range(1, len(given) + 1),
            "action": [step.action for step in given],
            "valid": [step.reason != "invalid" for step in judged],
            "metric_case": [int(step.case) for step in judged],
            "error": [step.reason is not None if step.is_judged else None for step in judged],
            "error_reason": [step.reason for step in judged],
            "details": [
                {**step.model_dump(exclude_defaults=True), "target_age": verdict.age}
                for step, verdict in zip(given, judged, strict=True)
            ],
        }
