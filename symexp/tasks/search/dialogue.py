"""A search task's side of a conversation with a model: briefs, answers and hand-overs in words.

The words are made from observations alone, so they can leak nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from symexp.core.chat import Turn
from symexp.core.prompts import Prompt
from symexp.core.tools import ToolCall, ToolSpec, object_schema
from symexp.tasks.search.env import EXPLAINED_RETRIES, SILENT_RETRIES
from symexp.tasks.search.puzzles import NEARBY, Answer, Brief, HillBrief, MaxSatBrief, SearchObservation, TreeBrief

DIALOGUE_VERSION = 1
"""Part of every model episode's id. Raise it with any change to the text of a brief, an answer or a hand-over."""
# Text, since not every client takes a union of types, and a number would lose the leading zeros of bits.
_QUERY = ToolSpec(
    "query",
    "Make one query of a search, and get its answer. It cannot be taken back.",
    {"query": {"type": "string", "description": "A number, a node's id or a string of bits, as the rules say."}},
)


class SearchDialogue:
    answer_field: str | None = "query"
    tools: Sequence[ToolSpec] = (_QUERY,)
    unreadable_limit = None
    spare_calls = SILENT_RETRIES + EXPLAINED_RETRIES

    def __init__(self, prompt: Prompt, summaries: int, *, as_paths: bool) -> None:
        self.system = prompt.system
        self.schema: Mapping[str, Any] = {}
        self._summaries = summaries
        self._as_paths = as_paths

    def turn(self, observation: SearchObservation) -> Turn:
        brief, budget, answers, split, refused, problem = observation
        done = len(answers)
        left = f"Queries left: {budget - done}."
        if problem:
            return Turn(f"That was no valid query, and it cost nothing. {problem} {left}", done + 1, split)
        begins_stretch = not done or done * self._summaries // budget > (done - 1) * self._summaries // budget
        if done == budget or not begins_stretch:
            return Turn(f"{describe_answer(brief, answers[-1])} {left}", done + 1, split, retry=refused > 0)
        self.schema = _schema(brief)
        opening = (
            f"{self.system}\n\n{describe_brief(brief, as_paths=self._as_paths)}\nYou have {budget} queries in all."
        )
        text = f"{hand_over(brief, answers)}\n{left}" if done else f"{describe_start(brief)} {left}"
        return Turn(text, done + 1, split, restart=opening)

    def answer(self, call: ToolCall) -> object:
        return call.arguments.get("query") if call.name == _QUERY.name else None

    def action(self, answer: object) -> object:
        """Return the answer as it is, since the env judges it."""
        return answer


def _schema(brief: Brief) -> Mapping[str, Any]:
    """Return the JSON schema of a reply. Which nodes are open is for the model to know."""
    query: dict[str, Any]
    if isinstance(brief, HillBrief):
        query = {"type": "number", "minimum": brief.low, "maximum": brief.high, "multipleOf": 0.001}
    elif isinstance(brief, MaxSatBrief):
        query = {"type": "string", "pattern": f"^[01]{{{brief.variables}}}$"}
    else:
        query = {"type": "integer", "minimum": 0, "maximum": len(brief.neighbours) - 1}
    return object_schema({"reason": {"type": "string"}, "query": query})


def describe_brief(brief: Brief, *, as_paths: bool) -> str:
    if isinstance(brief, HillBrief):
        return f"x can be from {brief.low:g} to {brief.high:g}."
    if isinstance(brief, MaxSatBrief):
        return (
            f"There are {brief.variables} variables and {brief.clauses} clauses. "
            f"No clause has more than {brief.largest_clause} literals."
        )
    if as_paths:
        edges = [
            "Each line is a path, whose nodes are neighbours in turn. Together they hold every edge.",
            *_paths(brief),
        ]
    else:
        edges = ["Each line gives a node and its neighbours."]
        edges += (f"{node}: {_listing(near)}" for node, near in enumerate(brief.neighbours))
    facts = (
        f"The tree has {len(brief.neighbours)} nodes. Its root is node {brief.root}, with value 0. "
        f"The values of neighbours differ by at most {brief.largest_step}."
    )
    return "\n".join([facts, *edges])


def describe_start(brief: Brief) -> str:
    return f"Open nodes: {_listing(brief.neighbours[brief.root])}." if isinstance(brief, TreeBrief) else "Begin."


def describe_answer(brief: Brief, answer: Answer) -> str:
    if isinstance(brief, HillBrief):
        return f"f({answer.query:.10g}) = {answer.value:.4f}."
    if isinstance(brief, MaxSatBrief):
        return f"{answer.query} satisfies {answer.value} clauses."
    return f"Node {answer.query} has value {answer.value}. It opened: {_listing(answer.opened)}."


def hand_over(brief: Brief, answers: Sequence[Answer]) -> str:
    """Return a summary of the answers so far, with which a new conversation takes the search over."""
    if isinstance(brief, HillBrief):
        lines = _hill_summary(brief, answers)
    else:
        lines = _maxsat_summary(answers) if isinstance(brief, MaxSatBrief) else _tree_summary(brief, answers)
    return "\n".join([f"You take over this search after {len(answers)} queries. This is all that they found.", *lines])


def _hill_summary(brief: HillBrief, answers: Sequence[Answer]) -> Iterator[str]:
    yield "Points, by x:"
    yield from (describe_answer(brief, answer) for answer in sorted(answers))
    ends = [brief.low, *sorted(answer.query for answer in answers), brief.high]
    gaps = (f"{left:.10g} to {right:.10g}" for left, right in pairwise(ends) if right - left > 2 * NEARBY)
    yield f"Unexplored intervals wider than {2 * NEARBY:g}: {_listing(gaps)}."


def _tree_summary(brief: TreeBrief, answers: Sequence[Answer]) -> Iterator[str]:
    values = (f"{answer.query} = {answer.value}" for answer in answers)
    yield f"Nodes and values, in the order queried: {_listing(values)}."
    best = max(answers, key=lambda answer: answer.value)
    yield f"Best node: {best.query}, with value {best.value}."
    depths = dict.fromkeys(brief.neighbours[brief.root], 1)
    for answer in answers:
        depths |= dict.fromkeys(answer.opened, depths[answer.query] + 1)
    by_depth = defaultdict(list)
    for node in sorted(depths.keys() - {answer.query for answer in answers}):
        by_depth[depths[node]].append(node)
    yield "Open nodes, by depth:"
    yield from (f"Depth {depth}: {_listing(nodes)}." for depth, nodes in sorted(by_depth.items()))


def _maxsat_summary(answers: Sequence[Answer]) -> Iterator[str]:
    yield "Scores and bits, in the order queried:"
    yield from (f"{answer.value}: {answer.query}" for answer in answers)
    best = max(answers, key=lambda answer: answer.value)
    yield f"Best: {best.query}, with {best.value}."
    columns = list(zip(*(answer.query for answer in answers), strict=True))
    for bit in "01":
        counts = [column.count(bit) for column in columns]
        rarest = (number for number, count in enumerate(counts, 1) if count == min(counts))
        yield f"Variables least often {bit} (in {min(counts)} of the queries): {_listing(rarest)}."


def _paths(brief: TreeBrief) -> Iterator[str]:
    """Yield the path from each fork down to the next fork or leaf. These take a third of the tokens of a full list."""
    forks = [(brief.root, brief.root)]
    for fork, parent in forks:
        for child in brief.neighbours[fork]:
            if child == parent:
                continue
            path = [fork, child]
            while len(near := brief.neighbours[path[-1]]) == 2:
                path.append(near[0] if near[1] == path[-2] else near[1])
            forks.append((path[-1], path[-2]))
            yield " ".join(map(str, path))


def _listing(items: Iterable[object]) -> str:
    return ", ".join(map(str, items)) or "none"
