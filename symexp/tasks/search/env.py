"""A search task in play, with its reward and its measures of early commitment."""

import json
from collections.abc import Mapping, Sequence

from symexp.core.protocols import Status
from symexp.tasks.search.puzzles import Answer, Hill, InvalidQuery, Puzzle, Query, SearchObservation

SILENT_RETRIES = 20
EXPLAINED_RETRIES = 5

_NEAR_THE_TOP = 0.99


class SearchEnv:
    """An invalid query costs no budget. Each split is a run of its own, with its own retries."""

    _seen: SearchObservation

    def __init__(self, puzzle: Puzzle, queries: int, splits: int = 1) -> None:
        self.puzzle = puzzle
        share, remainder = divmod(queries, splits)
        self._budgets = [share + (split < remainder) for split in range(splits)]
        self.reset()

    @property
    def status(self) -> Status | None:
        if self._invalid[-1] > SILENT_RETRIES + EXPLAINED_RETRIES:
            return Status.UNREADABLE_REPLIES
        return Status.BUDGET_EXHAUSTED if len(self._seen.answers) == self._seen.budget else None

    def reset(self) -> SearchObservation:
        self.runs: list[Sequence[Answer]] = []
        self._invalid: list[int] = []
        return self._begin()

    def next_split(self) -> SearchObservation | None:
        return self._begin() if len(self.runs) < len(self._budgets) else None

    def step(self, action: object) -> SearchObservation:
        if self.status is not None:
            raise RuntimeError("The episode is over. Call reset() to play again.")
        brief, budget, answers, split, refused, _ = self._seen
        try:
            answer = self.puzzle.ask(action, self._asked)
        except InvalidQuery as problem:
            self._invalid[-1] += 1
            told = str(problem) if self._invalid[-1] > SILENT_RETRIES else None
            self._seen = SearchObservation(brief, budget, answers, split, refused + 1, told)
        else:
            self._asked.add(answer.query)
            self._seen = SearchObservation(brief, budget, (*answers, answer), split, 0, None)
            self.runs[-1] = self._seen.answers
        return self._seen

    @property
    def reward(self) -> float:
        best = max((answer.value for answers in self.runs for answer in answers), default=0)
        # The maximum of a hill is found numerically, so a query could beat it by a rounding error.
        return min(1.0, best / self.puzzle.maximum)

    def scores(self) -> Mapping[str, object]:
        counts = {"steps": sum(map(len, self.runs)), "invalid_actions": sum(self._invalid)}
        measures = commitment(self.puzzle, self.runs) | until_maximum(self.puzzle, self.runs)
        return {"reward": self.reward, **counts, **measures}

    def step_columns(self) -> Mapping[str, Sequence[object]]:
        answers = [answer for run in self.runs for answer in run]
        return {
            "split": [split for split, run in enumerate(self.runs) for _ in run],
            "t": [t for run in self.runs for t in range(1, len(run) + 1)],
            "valid": [True] * len(answers),
            "query": [json.dumps(answer.query) for answer in answers],
            "value": [float(answer.value) for answer in answers],
        }

    def _begin(self) -> SearchObservation:
        split = len(self.runs)
        self.runs.append(())
        self._invalid.append(0)
        self._asked: set[Query] = set()
        self._seen = SearchObservation(self.puzzle.brief, self._budgets[split], (), split, 0, None)
        return self._seen


def commitment(puzzle: Puzzle, splits: Sequence[Sequence[Answer]]) -> dict[str, float | None]:
    """Return the last departure and the refining share as means over the splits, and the coverage of all together."""
    runs = [refinements(puzzle, answers) for answers in splits if answers]
    if not runs:
        return {"last_departure": None, "refining_share": None, "coverage": 0.0}
    return {
        "last_departure": sum(len(run) - run[::-1].index(False) for run in runs) / len(runs),
        "refining_share": sum(sum(run) / len(run) for run in runs) / len(runs),
        "coverage": puzzle.coverage([answer.query for answers in splits for answer in answers]),
    }


def until_maximum(puzzle: Puzzle, splits: Sequence[Sequence[Answer]]) -> dict[str, float | None]:
    """Return the measures of commitment without the filler that came after a split had found the maximum."""
    # No query hits the very top of a hill.
    enough = puzzle.maximum * (_NEAR_THE_TOP if isinstance(puzzle, Hill) else 1)
    found = [next((t for t, answer in enumerate(run, 1) if answer.value >= enough), None) for run in splits]
    measures = commitment(puzzle, [run[:t] for run, t in zip(splits, found, strict=True)])
    first = min(filter(None, found), default=None)
    return {"queries_to_maximum": first, **{f"{name}_to_maximum": value for name, value in measures.items()}}


def refinements(puzzle: Puzzle, answers: Sequence[Answer]) -> list[bool]:
    """Return for each query whether it lies in the region of the best one before it (the earliest on ties)."""
    refines: list[bool] = []
    best = None
    for answer in answers:
        refines.append(best is not None and puzzle.same_region(answer.query, best.query))
        if best is None or answer.value > best.value:
            best = answer
    return refines
