"""The search tasks for Gymnasium."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary

from symexp.core.protocols import Status
from symexp.integrations.gym import Spaces, TaskGym, text_space
from symexp.tasks.search.config import FixedMaxSat, FixedTree, SearchConfig, SearchInstance
from symexp.tasks.search.dialogue import describe_answer
from symexp.tasks.search.env import SearchEnv, refinements
from symexp.tasks.search.puzzles import HIGH, LOW, SearchObservation, TreeBrief

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIXED_WORDS = 1000
_CHARACTERS_A_NODE = 32  # its own line, a place in its parent's, and one among the open nodes


class _SearchGym(TaskGym):
    natural_ends = (Status.BUDGET_EXHAUSTED,)

    @property
    def _family(self) -> Any:
        return cast(SearchConfig, self._conditions[0]).family

    @property
    def _instance(self) -> SearchInstance:
        return cast(SearchInstance, self._rollout.world)

    @property
    def _seen(self) -> SearchObservation:
        return cast(SearchObservation, self._rollout.observations[-1])

    def _answer(self, action: Any) -> object:
        return action.item() if isinstance(action, np.ndarray | np.generic) and action.size == 1 else action

    def _score(self) -> float:
        return cast(SearchEnv, self._rollout.env).reward

    def _verdict(self) -> dict[str, Any]:
        answers, valid = self._seen.answers, not self._seen.refused
        refines = valid and refinements(self._instance.puzzle, answers)[-1]
        # The error metric is the grid's, so these are null, as in the steps table.
        return {"valid": valid, "refines": refines, "metric_case": None, "error": None}

    def _lines(self) -> Iterable[str]:
        brief, budget, answers = self._seen[:3]
        yield from (f"{number}. {describe_answer(brief, answer)}" for number, answer in enumerate(answers, 1))
        yield f"Reward {self._score():.3f} after {len(answers)} of {budget} queries."

    def _figure(self) -> "Figure":
        from symexp.tasks.search.report.view import SearchPicture

        instance, answers = self._instance, self._seen.answers
        picture = SearchPicture(instance.puzzle, answers, [0] * len(answers), instance.budget, self._title, [])
        picture.show(len(answers), f"Reward {self._score():.3f}")
        return picture.figure


class HillGym(_SearchGym):
    task = "hill"
    usual_env = "search/hill"

    def _spaces(self) -> Spaces:
        return text_space(_FIXED_WORDS), Box(LOW, HIGH, shape=(), dtype=np.float64)


class TreeGym(_SearchGym):
    task = "tree"
    usual_env = "search/tree"

    def _spaces(self) -> Spaces:
        most_nodes = cast(FixedTree, self._family).most_nodes
        return text_space(_FIXED_WORDS + _CHARACTERS_A_NODE * most_nodes), Discrete(most_nodes)

    def _choices(self) -> dict[str, Any]:
        brief, answers = cast(TreeBrief, self._seen.brief), self._seen.answers
        mask = np.zeros(cast(Discrete, self.action_space).n, np.int8)
        mask[[*brief.neighbours[brief.root], *(node for answer in answers for node in answer.opened)]] = 1
        mask[[answer.query for answer in answers]] = 0
        return {"action_mask": mask}


class MaxSatGym(_SearchGym):
    task = "maxsat"
    usual_env = "search/maxsat"

    def _spaces(self) -> Spaces:
        most_variables = cast(FixedMaxSat, self._family).variables[1]
        return text_space(_FIXED_WORDS + most_variables), MultiBinary(most_variables)

    def _answer(self, action: Any) -> object:
        """The space fits the family's largest formula, so a smaller one takes the first bits."""
        if isinstance(action, str) or not self.action_space.contains(action):
            return action
        return list(action)[: cast(Any, self._seen.brief).variables]
