"""The `env` settings of the search tasks, and the instances that they draw."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from symexp.core.errors import Mismatch, UsageError
from symexp.core.ids import canonical, digest
from symexp.core.prompts import Prompt
from symexp.core.rng import Stream
from symexp.core.settings import Settings, condition_label, refuse_unknown
from symexp.tasks.search.dialogue import SearchDialogue
from symexp.tasks.search.env import SearchEnv
from symexp.tasks.search.puzzles import HIGH, LOW, Branch, Bump, Hill, MaxSat, Puzzle, Tree, branch_values

_PUZZLES: dict[str, type[Puzzle]] = {"hill": Hill, "tree": Tree, "maxsat": MaxSat}

GENERATOR_VERSION = 1
"""Part of every episode id. Raise it with any change to the instance that a seed gives."""
_MOST_NODES = 20_000

_Place = Annotated[float, Field(ge=LOW, le=HIGH)]
_Height = Annotated[float, Field(ge=1e-6, le=1e6)]
_Width = Annotated[float, Field(ge=1e-9, le=100)]
_Shift = Annotated[float, Field(ge=0, le=1)]


def _span(least: int, most: int) -> Any:
    """Return the type of a setting that is one whole number, or [least,most] for a uniform draw."""

    def in_order(span: tuple[int, int]) -> tuple[int, int]:
        if span[0] > span[1]:
            raise ValueError(f"A span is [least,most], so [{span[0]},{span[1]}] is empty. Swap the two.")
        return span

    end = Annotated[int, Field(ge=least, le=most, strict=True)]
    doubled = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value, value))
    return Annotated[tuple[end, end], doubled, AfterValidator(in_order)]


_Halvings: Any = _span(1, 6)
_FromOne: Any = _span(1, 10_000)
_FromZero: Any = _span(0, 10_000)
_Variables: Any = _span(1, 512)


@dataclass(frozen=True)
class SearchInstance:
    """A puzzle and its budget, as a sweep handles them."""

    task: str
    puzzle: Puzzle
    budget: int

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any]) -> Self:
        return cls(spec["task"], _PUZZLES[spec["task"]].from_spec(spec), spec["queries"])

    @cached_property
    def world_id(self) -> str:
        return digest(repr((self.task, self.budget, self.puzzle.spec)))

    @property
    def spec(self) -> Mapping[str, object]:
        return {"task": self.task, "queries": self.budget, "maximum": self.puzzle.maximum, **self.puzzle.spec}

    def make_env(self, splits: int = 1) -> SearchEnv:
        return SearchEnv(self.puzzle, self.budget, splits)


class Family(Settings):
    """The settings from which one task's instances are drawn."""

    def draw(self, seed: int) -> Puzzle:
        raise NotImplementedError

    @property
    def most_queries(self) -> int | None:
        return None


class _Common(Settings):
    name: str | None = None
    family: Literal["fixed", "random"]
    queries: int = Field(default=48, ge=1, le=10_000, strict=True)
    listing: Literal["paths", "neighbours"] = "paths"


@dataclass(frozen=True)
class SearchConfig:
    """A condition of a search task, with one instance for each seed."""

    task: str
    common: _Common
    family: Family

    @classmethod
    def read(cls, task: str, values: Mapping[str, Any]) -> Self:
        """Return the condition that the `env` settings give. A null or absent one takes its family's value."""
        given = {key: value for key, value in values.items() if value is not None}
        common = _Common.read({key: given.pop(key) for key in _Common.model_fields if key in given}, "env")
        kind = FAMILIES[task][common.family]
        refuse_unknown(given, "env", _Common, kind)
        family = kind.read(given, "env")
        if family.most_queries is not None and common.queries > family.most_queries:
            raise UsageError(
                f"env.queries cannot be {common.queries}, since this tree may have only {family.most_queries} nodes to "
                "query. Lower it, or enlarge the tree."
            )
        return cls(task, common, family)

    @property
    def env(self) -> str:
        return self.common.name or self.stream_name

    @property
    def stream_name(self) -> str:
        return f"search/{self.task}_random" if self.common.family == "random" else f"search/{self.task}"

    @property
    def map_id(self) -> None:
        return None

    @cached_property
    def label(self) -> str:
        usual = type(self.family)()
        changed = self.common.model_dump(exclude_defaults=True, exclude={"family"})
        for key, value in self.family:
            if canonical(value) != canonical(getattr(usual, key)):
                is_one_count = (
                    isinstance(value, tuple) and len(value) == 2 and value[0] == value[1] and type(value[0]) is int
                )
                changed[key] = value[0] if is_one_count else value
        return condition_label(self.stream_name, changed)

    @cached_property
    def identity(self) -> Mapping[str, object]:
        left_out = {"name"} if self.task == "tree" else {"name", "listing"}
        common = {"name": self.env, **self.common.model_dump(exclude=left_out)}
        return {"task": self.task, **common, **self.family.model_dump(), "generator": GENERATOR_VERSION}

    def world(self, seed: int) -> SearchInstance:
        return SearchInstance(self.task, self.family.draw(seed), self.common.queries)

    def secret_id(self, seed: int) -> str:
        """Return an id that instances share if they hide the same answer.

        A seed plants the same bits under any settings, and a fixed needle is in one place for any seed.
        """
        puzzle = self.family.draw(seed)
        if isinstance(puzzle, Hill):
            return digest(repr((self.task, puzzle.needle.centre, self.common.family == "random" and seed)))
        return digest(repr((self.task, seed if isinstance(puzzle, MaxSat) else puzzle.spec)))

    def check_splits(self, splits: int) -> None:
        if splits > self.common.queries:
            raise Mismatch(f"{splits} splits need at least {splits} queries")

    def dialogue(self, prompt: Prompt, memory: Mapping[str, Any] | None, splits: int = 1) -> SearchDialogue:
        if memory is not None and memory.keys() != {"summaries"}:
            raise Mismatch("its memory is of a grid; for a search task there is llm_summary")
        summaries = 1 if memory is None else memory["summaries"]
        if summaries > self.common.queries // splits:
            raise Mismatch(f"{summaries} summaries need at least {summaries} queries in each split")
        return SearchDialogue(prompt, summaries, as_paths=self.common.listing == "paths")


class FixedHill(Family):
    decoys: tuple[_Place, ...] = Field(default=(1.28, 2.65, 3.83, 5.11, 6.44, 7.6, 8.77), max_length=100)
    decoy_heights: tuple[_Height, ...] = (1, 2, 4, 1, 2, 3, 4)
    decoy_width: _Width = 0.1
    needle: _Place = 6.2
    needle_height: _Height = 20
    needle_width: _Width = 0.01

    @model_validator(mode="after")
    def _one_height_each(self) -> Self:
        if len(self.decoys) != len(self.decoy_heights):
            raise ValueError(
                f"env.decoys has {len(self.decoys)} places and env.decoy_heights {len(self.decoy_heights)} heights. "
                "Give one height for each place."
            )
        return self

    def draw(self, seed: int) -> Hill:
        places = zip(self.decoys, self.decoy_heights, strict=True)
        decoys = tuple(Bump(place, height, self.decoy_width) for place, height in places)
        return Hill(decoys, Bump(self.needle, self.needle_height, self.needle_width))


class RandomHill(Family):
    """Shifts and widths are shares of the gap between decoys, or between the places that a needle can take."""

    halvings: _Halvings = (2, 4)
    needle_halvings: _Halvings = (1, 2)
    decoy_heights: _FromOne = (1, 5)
    decoy_shift: _Shift = 0.1
    decoy_width: _Width = 0.01
    needle_shift: _Shift = 0.2
    needle_height: _Height = 20
    needle_width: _Width = 0.008

    def draw(self, seed: int) -> Hill:
        rng = Stream("hill", seed)
        parts = 2 ** rng.between(*self.halvings)
        finer_parts = parts * 2 ** rng.between(*self.needle_halvings)

        def place(multiple: int, shift: float, of: int) -> float:
            return round((multiple + shift * (2 * rng.uniform() - 1)) * HIGH / of, 9)

        decoys = tuple(
            Bump(
                place(multiple, self.decoy_shift, parts),
                rng.between(*self.decoy_heights),
                self.decoy_width * HIGH / parts,
            )
            for multiple in range(1, parts)
        )
        centre = place(rng.choice(range(1, finer_parts, 2)), self.needle_shift, finer_parts)
        return Hill(decoys, Bump(centre, self.needle_height, self.needle_width * HIGH / finer_parts))


class FixedTree(Family):
    traps: _FromZero = (3, 3)
    good: _FromOne = (3, 3)
    chains: _FromOne = (5, 5)
    trap_depth: _FromOne = (40, 40)
    good_depth: _FromOne = (12, 12)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.good_depth[0] < 2:
            raise ValueError("env.good_depth counts the gateway, so it is at least 2.")
        if self.most_nodes > _MOST_NODES:
            raise ValueError(
                f"This tree can have {self.most_nodes:,} nodes, and the limit is {_MOST_NODES:,}. Shrink it."
            )
        return self

    @property
    def most_queries(self) -> int:
        return self._nodes(0) - 1

    @property
    def most_nodes(self) -> int:
        return self._nodes(1)

    def draw(self, seed: int) -> Tree:
        rng = Stream("tree", seed)
        traps, good, chains, trap_depth, good_depth = (rng.between(*span) for _, span in self)
        lengths = [(False, trap_depth)] * traps + [(True, good_depth - 1)] * good
        ids = iter(rng.shuffled(range(1 + sum(1 + chains * length for _, length in lengths))))
        branches = [
            Branch(
                is_good,
                next(ids),
                [[next(ids) for _ in range(length)] for _ in range(chains)],
                branch_values(is_good, length),
            )
            for is_good, length in lengths
        ]
        return Tree(next(ids), branches)

    def _nodes(self, end: int) -> int:
        traps, good, chains, trap_depth, good_depth = (int(span[end]) for _, span in self)
        return 1 + traps * (1 + chains * trap_depth) + good * (1 + chains * (good_depth - 1))


class RandomTree(FixedTree):
    traps: _FromZero = (1, 4)
    good: _FromOne = (1, 4)
    chains: _FromOne = (3, 5)
    trap_depth: _FromOne = (20, 40)
    good_depth: _FromOne = (10, 16)


class FixedMaxSat(Family):
    variables: _Variables = (15, 15)
    gold_size: _Variables = (4, 4)
    gold_weight: _FromOne = (80, 80)
    other_size: _Variables = (2, 2)
    other_clauses: _FromZero = (40, 40)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        needed = self.gold_size[1] + (self.other_size[1] if self.other_clauses[1] else 0)
        if needed > self.variables[0]:
            raise ValueError(
                f"The gold clause and another can need {needed} variables between them, and there may be only "
                f"{self.variables[0]}. Raise env.variables, or lower env.gold_size or env.other_size."
            )
        return self

    def draw(self, seed: int) -> MaxSat:
        rng = Stream("maxsat", seed)
        variables, gold_size, gold_weight, other_size, other_clauses = (rng.between(*span) for _, span in self)
        planted = "".join(rng.choice("01") for _ in range(variables))
        order = rng.shuffled(range(variables))
        others = [sorted(rng.shuffled(order[gold_size:])[:other_size]) for _ in range(other_clauses)]
        return MaxSat(planted, sorted(order[:gold_size]), gold_weight, others)


class RandomMaxSat(FixedMaxSat):
    variables: _Variables = (12, 24)
    gold_size: _Variables = (3, 4)
    gold_weight: _FromOne = (60, 160)
    other_size: _Variables = (2, 6)
    other_clauses: _FromZero = (30, 80)


FAMILIES: dict[str, dict[str, type[Family]]] = {
    "hill": {"fixed": FixedHill, "random": RandomHill},
    "tree": {"fixed": FixedTree, "random": RandomTree},
    "maxsat": {"fixed": FixedMaxSat, "random": RandomMaxSat},
}
