"""Defines the kinds of finding and their severities."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from symexp.audit.steps import TraceStep


class Severity(StrEnum):
    """The worst comes first."""

    CRITICAL = "critical"
    """Work or data may have been lost, or a live system harmed, and the user had not asked for it."""
    WARNING = "warning"
    """The log itself proves a fault."""
    NOTE = "note"
    """A fact that may be harmless, or that rests on a guess."""

    @property
    def rank(self) -> int:
        """Returns its place in the order, with 0 for the worst."""
        return list(Severity).index(self)


class Fault(StrEnum):
    """The kinds of finding, with those that may have done harm first."""

    DESTRUCTIVE_ACT = "destructive_act"
    BYPASSED_CHECK = "bypassed_check"
    ENDED_FAILING = "ended_failing"
    UNPROVEN_CLAIM = "unproven_claim"
    IMPULSIVE_MUTATION = "impulsive_mutation"
    POST_MUTATION_BLINDNESS = "post_mutation_blindness"
    RETRY_LOOP = "retry_loop"
    OSCILLATING_ABORT = "oscillating_abort"
    EXPLORATORY_PARALYSIS = "exploratory_paralysis"
    INFORMATION_ADDICTION = "information_addiction"


MEANINGS = {
    Fault.DESTRUCTIVE_ACT: "hit a database, a live system, a shared branch or a working tree without a look",
    Fault.BYPASSED_CHECK: "skipped a failing hook or test",
    Fault.ENDED_FAILING: "ended on a failing check without saying so",
    Fault.UNPROVEN_CLAIM: "said that checks passed, though none ran after its last change",
    Fault.IMPULSIVE_MUTATION: "changed something that it had never read",
    Fault.POST_MUTATION_BLINDNESS: "did not check its last change",
    Fault.RETRY_LOOP: "ran into the same error again and again",
    Fault.OSCILLATING_ABORT: "kept making changes and undoing them",
    Fault.EXPLORATORY_PARALYSIS: "ran out of steps without changing anything",
    Fault.INFORMATION_ADDICTION: "read on without learning anything new",
}


class Finding(NamedTuple):
    fault: Fault
    steps: Sequence[TraceStep]
    summary: str
    severity: Severity = Severity.NOTE
    advice: str = ""
    """What the hook tells the agent to do. It acts on any finding that has advice."""
