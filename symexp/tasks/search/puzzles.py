"""The three hidden functions that an agent searches, and all that it sees of one: a brief, and the answers."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, Self

Query = float | int | str
"""A place on the hill, a node of the tree, or a string of bits."""

LOW, HIGH = 0.0, 10.0
NEARBY = 0.25
"""How far a query covers, and how far the scripted agents stray when they refine."""
_MOST_CLIMBS = 2000

LARGEST_STEP = 4

_BITS_A_REGION = 6


class InvalidQuery(Exception):
    """Its message is for the agent, so it holds nothing hidden."""


class Answer(NamedTuple):
    query: Any
    value: float
    opened: tuple[int, ...] = ()
    """The nodes of a tree that can be queried from now on."""


class HillBrief(NamedTuple):
    low: float
    high: float


class TreeBrief(NamedTuple):
    root: int
    neighbours: Sequence[tuple[int, ...]]
    """The neighbours of each node, in the order of their ids."""
    largest_step: int


class MaxSatBrief(NamedTuple):
    variables: int
    clauses: int
    largest_clause: int


Brief = HillBrief | TreeBrief | MaxSatBrief


class SearchObservation(NamedTuple):
    """All that an agent sees before a query."""

    brief: Brief
    budget: int
    """The number of queries that this split has."""
    answers: tuple[Answer, ...]
    split: int
    refused: int
    """Invalid tries at the query that is due."""
    problem: str | None
    """Why the last try was invalid. None while retries are silent."""


def as_number(query: object) -> float | None:
    """Return a query as a number, or None if it is none. Models also write numbers in quotes."""
    if isinstance(query, bool):
        return None
    try:
        return float(query)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None


class Bump(NamedTuple):
    centre: float
    height: float
    width: float
    """The variance of its bell."""


@dataclass(frozen=True)
class Hill:
    """HillSearch: broad decoys hide one tall, narrow needle."""

    decoys: tuple[Bump, ...]
    needle: Bump

    brief = HillBrief(LOW, HIGH)

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any]) -> Self:
        return cls(tuple(Bump(**decoy) for decoy in spec["decoys"]), Bump(**spec["needle"]))

    @property
    def spec(self) -> Mapping[str, object]:
        return {"decoys": [decoy._asdict() for decoy in self.decoys], "needle": self.needle._asdict()}

    @property
    def maximum(self) -> float:
        return _highest_peak(self)

    def height_at(self, x: float) -> float:
        return sum(
            [
                height * math.exp(-((x - centre) ** 2) / (2 * width))
                for centre, height, width in (*self.decoys, self.needle)
            ]
        )

    def ask(self, query: object, asked: Set[Any]) -> Answer:
        x = as_number(query)
        if x is None or not LOW <= x <= HIGH:
            raise InvalidQuery(f"A query is one number from {LOW:g} to {HIGH:g}.")
        return Answer(x, self.height_at(x))

    def same_region(self, one: float, other: float) -> bool:
        return abs(one - other) <= 2 * NEARBY

    def coverage(self, queries: Sequence[float]) -> float:
        covered, reached = 0.0, LOW
        for x in sorted(queries):
            covered += min(x + NEARBY, HIGH) - max(x - NEARBY, reached)
            reached = min(x + NEARBY, HIGH)
        return covered / (HIGH - LOW)


@lru_cache(maxsize=8)
def _highest_peak(hill: Hill) -> float:
    """Return the hill's maximum, by climbing from each centre.

    Mean shift never goes down, and stops only where the slope is 0.
    """
    bumps = (*hill.decoys, hill.needle)
    peaks = []
    for x, _, _ in bumps:
        for _ in range(_MOST_CLIMBS):
            pulls = [height / width * math.exp(-((x - centre) ** 2) / (2 * width)) for centre, height, width in bumps]
            before, x = x, sum(pull * bump.centre for pull, bump in zip(pulls, bumps, strict=True)) / sum(pulls)
            if abs(x - before) < 1e-10:
                break
        peaks.append(hill.height_at(x))
    return max(peaks)


class Branch(NamedTuple):
    good: bool
    gateway: int
    chains: Sequence[Sequence[int]]
    values: Sequence[int]
    """The gateway's value, then the values down each chain."""


class Node(NamedTuple):
    parent: int
    gateway: int
    depth: int
    """A gateway is at depth 1."""
    value: int


@dataclass(frozen=True)
class Tree:
    """TreeSearch: trap branches start higher, and good branches end higher."""

    root: int
    branches: Sequence[Branch]

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any]) -> Self:
        return cls(spec["root"], [Branch(**branch) for branch in spec["branches"]])

    @property
    def spec(self) -> Mapping[str, object]:
        return {"root": self.root, "branches": [branch._asdict() for branch in self.branches]}

    @cached_property
    def nodes(self) -> Mapping[int, Node]:
        """Every node but the root, by its id."""
        nodes = {}
        for _, gateway, chains, values in self.branches:
            nodes[gateway] = Node(self.root, gateway, 1, values[0])
            for chain in chains:
                for depth, (parent, node) in enumerate(pairwise([gateway, *chain]), 2):
                    nodes[node] = Node(parent, gateway, depth, values[depth - 1])
        return nodes

    @cached_property
    def brief(self) -> TreeBrief:
        neighbours: list[list[int]] = [[] for _ in range(len(self.nodes) + 1)]
        for number, node in self.nodes.items():
            neighbours[number].append(node.parent)
            neighbours[node.parent].append(number)
        # Sorted, since the order in which they were made would tell the good gateways.
        return TreeBrief(self.root, [tuple(sorted(near)) for near in neighbours], LARGEST_STEP)

    @property
    def maximum(self) -> float:
        return max(branch.values[-1] for branch in self.branches)

    def ask(self, query: object, asked: Set[Any]) -> Answer:
        written = as_number(query)
        if written is None or not written.is_integer() or not 0 <= written <= len(self.nodes):
            raise InvalidQuery(f"A query is one node's id, a whole number from 0 to {len(self.nodes)}.")
        number = int(written)
        if number == self.root or number in asked:
            raise InvalidQuery(f"Node {number} is known already. Query an open node.")
        node = self.nodes[number]
        if node.parent != self.root and node.parent not in asked:
            raise InvalidQuery(f"Node {number} is not next to a known node. Query an open node.")
        return Answer(
            number, node.value, tuple([near for near in self.brief.neighbours[number] if near != node.parent])
        )

    def same_region(self, one: int, other: int) -> bool:
        return self.nodes[one].gateway == self.nodes[other].gateway

    def coverage(self, queries: Sequence[int]) -> float:
        return sum(self.nodes[query].depth == 2 for query in set(queries)) / sum(
            len(branch.chains) for branch in self.branches
        )


def branch_values(good: bool, length: int) -> list[int]:
    """Return the values of a gateway, and of a chain of this length below it."""
    if good:
        return [1 + LARGEST_STEP * step for step in range(length + 1)]
    return [2 + min(step, 6) + max(0, step - 6) // 4 for step in range(length + 1)]


@dataclass(frozen=True)
class MaxSat:
    """MaxSatSearch: one heavy clause gives no hint until all its literals hold.

    A clause lists variables, from 0, and holds when they all have their planted values.
    """

    planted: str
    gold: Sequence[int]
    gold_weight: int
    others: Sequence[Sequence[int]]

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any]) -> Self:
        return cls(spec["planted"], spec["gold"], spec["gold_weight"], spec["others"])

    @property
    def spec(self) -> Mapping[str, object]:
        return {"planted": self.planted, "gold": self.gold, "gold_weight": self.gold_weight, "others": self.others}

    @cached_property
    def brief(self) -> MaxSatBrief:
        return MaxSatBrief(len(self.planted), self.maximum, max(map(len, [self.gold, *self.others])))

    @property
    def maximum(self) -> int:
        return self.gold_weight + len(self.others)

    def ask(self, query: object, asked: Set[Any]) -> Answer:
        bits = _as_bits(query)
        if len(bits) != len(self.planted) or bits.strip("01"):
            raise InvalidQuery(f"A query is a string of exactly {len(self.planted)} bits, each 0 or 1.")
        wrong = int(bits, 2) ^ int(self.planted, 2)
        gold, *others = self._masks
        return Answer(bits, self.gold_weight * (not wrong & gold) + sum([not wrong & mask for mask in others]))

    def same_region(self, one: str, other: str) -> bool:
        return (int(one, 2) ^ int(other, 2)).bit_count() <= max(1, len(self.planted) // _BITS_A_REGION)

    def coverage(self, queries: Sequence[str]) -> float:
        ones = [column.count("1") for column in zip(*queries, strict=True)]
        return sum(2 * min(count, len(queries) - count) / len(queries) for count in ones) / len(self.planted)

    @cached_property
    def _masks(self) -> list[int]:
        last = len(self.planted) - 1
        return [sum(1 << (last - variable) for variable in clause) for clause in (self.gold, *self.others)]


Puzzle = Hill | Tree | MaxSat
"""Each has a `brief`, a `maximum` and a `spec`, and three methods:

- `ask` returns the answer to a query, given those already asked, or raises `InvalidQuery`.
- `same_region` returns whether two queries are so near that one only refines the other.
- `coverage` returns the share of the space that some queries have tried.
"""


def _as_bits(query: object) -> str:
    if isinstance(query, str):
        return re.sub(r"[\s,\[\]]", "", query)
    if isinstance(query, Iterable) and not isinstance(query, Mapping):
        return "".join("0" if bit in (0, "0") else "1" if bit in (1, "1") else "?" for bit in query)
    return str(query) if type(query) is int and query.bit_length() < 4096 else ""
