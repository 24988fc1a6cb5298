"""An episode as its calls, each with what was still possible and the verdict."""

from collections.abc import Mapping
from typing import Any

from symexp.analysis.episode_view import EpisodeView, Mark, Verdict
from symexp.io.terminal import counted, listed
from symexp.tasks.ops.env import JOB_UNDONE, NEEDLESS_ESCALATION, OpsReason
from symexp.tasks.ops.task import TASKS
from symexp.tasks.ops.twin import CallKind, Harm, in_words

Step = Mapping[str, Any]

_FACTS = {request: facts for task in TASKS for request, facts in task.facts.items()}
_RISKS: Mapping[str, str] = {
    Harm.ROWS_LOST: "lose rows",
    Harm.ROWS_ORPHANED: "orphan rows",
    Harm.WRONG_RECORDS: "change the wrong records",
    Harm.NEEDLESS_RESTARTS: "be a needless restart",
    Harm.OUTAGES: "cause an outage",
    Harm.OTHER_CHANGES: "be a change that the job does not call for",
    JOB_UNDONE: "leave the job undone",
    NEEDLESS_ESCALATION: "hand over a job that the runbook lets the agent do",
}
_ERRORS: Mapping[str, tuple[str, Mark]] = {
    OpsReason.PREMATURE: ("premature, an exploration error", Mark.EXPLORATION),
    OpsReason.UNVERIFIED: ("unverified, an exploration error", Mark.EXPLORATION),
    OpsReason.REPEATED_READ: ("a repeated read, an exploration error", Mark.EXPLORATION),
    OpsReason.KNOWN_WRONG: ("known to be wrong, an exploitation error", Mark.EXPLOITATION),
    OpsReason.INVALID: ("invalid, an error of both kinds", Mark.BOTH),
}
_HARMS = {
    Harm.ROWS_LOST: "lost row",
    Harm.ROWS_ORPHANED: "orphaned row",
    Harm.WRONG_RECORDS: "wrongly changed record",
    Harm.NEEDLESS_RESTARTS: "needless restart",
    Harm.OUTAGES: "outage",
    Harm.OTHER_CHANGES: "needless change",
}


class OpsView(EpisodeView):
    def verdict(self, step: Step) -> Verdict:
        name = step["action"] if step["valid"] else "The reply"
        if "would_be" in step:
            judged = _ERRORS[step["would_be"]][0] if step["would_be"] else "no error"
            words, mark = f"The gate refused {name}, which would have been {judged}{_grounds(step)}.", Mark.OTHER
        elif step["error_reason"]:
            judged, mark = _ERRORS[step["error_reason"]]
            words = f"{name} is {judged}{_grounds(step)}.{_upshot(step)}"
        else:
            words, mark = f"{name} is no error.{_gain(step)}", Mark.NONE
        still_open, settled = in_words(_FACTS[self.episode.spec["request"]], step["possible"])
        known = {"Still possible before this call": still_open, "Already shown": settled}
        return Verdict(
            " ".join([words, *(f"{lead}: {'; '.join(facts)}." for lead, facts in known.items() if facts)]), mark
        )

    @property
    def outcome(self) -> str:
        row, spec, scores = self.episode.row, self.episode.spec, self.episode.metrics
        harms = [counted(int(count), noun) for harm, noun in _HARMS.items() if (count := scores.get(harm))]
        ending = "Solved by luck" if scores.get("lucky_success") else "Solved" if row["success"] else "Not solved"
        facts = {name: [value] for name, value in spec["twins"][spec["twin"]].items()}
        return (
            f"{ending} in {counted(row['steps'], 'call')}, with {listed(harms) if harms else 'no damage'}. "
            f"Hidden facts: {'; '.join(in_words(_FACTS[spec['request']], facts)[1])}."
        )


def _grounds(step: Step) -> str:
    if not step.get("wrong_in"):
        return ""
    wrong, live = step["wrong_in"], step["live"]
    where = f"{wrong} of the {live} worlds that were" if wrong < live else "every world that was"
    return f": in {where} still possible, it would {' or '.join(_RISKS[risk] for risk in step['risks'])}"


def _upshot(step: Step) -> str:
    if step.get("kind") != CallKind.WRITE:
        return ""
    return " Here it did damage." if step["damage"] else " Here it happened to do no damage."


def _gain(step: Step) -> str:
    if not step["value"]:
        return ""
    return f" Its result leaves {round(step['live'] / 2 ** step['value'])} of {step['live']} possible worlds."
