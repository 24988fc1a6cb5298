"""Audits one trace, and gives the result as it is printed and stored, with all quoted text masked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from symexp.audit.effects.parts import Effect
from symexp.audit.formats.log import file_id
from symexp.audit.guard import replay
from symexp.audit.json_values import as_json, word
from symexp.audit.metrics import Metrics, measure, split_requests
from symexp.audit.policy import Policy, Thresholds
from symexp.audit.rules.findings import Fault, Finding, Severity
from symexp.audit.rules.loops import information_addictions, oscillations, paralysis, retry_loops
from symexp.audit.rules.mutations import destructive_act, impulsive_mutations
from symexp.audit.rules.requests import RequestFacts
from symexp.audit.rules.talk import corrects
from symexp.audit.rules.verification import bypasses, ending_fault
from symexp.audit.steps import TraceStep, judge_steps
from symexp.audit.trace import CallStatus, Trace
from symexp.io.secrets import Masker, mask_fields

VERSION = 1
_LONGEST_QUOTE = 200
_MASKED_AHEAD = 1000  # beyond a quote's end, so that a secret which is cut there is still known by its shape
_MOST_QUOTED_STEPS = 6
_Step = TypeVar("_Step")


@dataclass(frozen=True, slots=True)
class CallResult:
    step: int
    request: int
    tool: str
    effect: Effect
    evidence: str
    verifies: bool
    status: CallStatus
    gain: float | None
    input: str


@dataclass(frozen=True, slots=True)
class FindingResult:
    finding: Fault
    steps: list[int]
    summary: str
    evidence: list[str]
    severity: Severity


@dataclass(frozen=True, slots=True)
class RefusalResult:
    step: int
    rule: str
    advice: str


@dataclass(frozen=True, slots=True)
class RequestResult:
    request: int
    first_step: int
    last_step: int
    asked: str
    changed: list[str]
    ran: list[str]
    """After the last change, each with how it ended."""
    shipped: list[str]
    claimed: str
    reply: str
    gap: str | None
    corrected: bool
    unrun: bool
    """It changed logic, and nothing was built or run afterwards."""


@dataclass(frozen=True, slots=True)
class Audit:
    version: int
    source: str
    format: str
    id: str
    subagent: str | None
    model: str | None
    success: bool | None
    calls: list[CallResult]
    metrics: Metrics
    findings: list[FindingResult]
    refusals: list[RefusalResult] | None
    """None unless a policy was replayed."""
    requests: list[RequestResult]

    @property
    def worst(self) -> Severity | None:
        return min((finding.severity for finding in self.findings), key=lambda one: one.rank, default=None)

    @property
    def warnings(self) -> list[FindingResult]:
        """Returns the findings from `warning` up, worst first."""
        return [finding for finding in self.findings if finding.severity is not Severity.NOTE]

    @property
    def is_understood(self) -> bool:
        """Where most calls have an unknown effect, having no findings means nothing."""
        return (self.metrics.unknown_share or 0) <= 0.5

    @property
    def folder(self) -> str:
        return str(Path(self.source).parent)

    @property
    def title(self) -> str:
        own = f" #{self.id}" if self.id != file_id(Path(self.source)) else ""
        return f"{self.source}{own}" + (f" (sub-agent {self.subagent})" if self.subagent else "")


def audit_trace(trace: Trace, source: Path, format_name: str, policy: Policy | None, masker: Masker) -> Audit:
    """Judges a trace's steps, finds its faults, measures it, and replays the policy if one is given."""
    settings = policy or Policy()
    steps = judge_steps(trace, settings)
    requests = split_requests(steps)
    facts = [RequestFacts(trace, request) for request in requests]
    findings = find_faults(trace, facts, settings.thresholds)
    destroyed = any(one.fault is Fault.DESTRUCTIVE_ACT and one.severity is not Severity.NOTE for one in findings)

    def quote(text: str) -> str:
        return _quote(text[: _LONGEST_QUOTE + _MASKED_AHEAD], masker)

    calls = [
        CallResult(
            step=step.number,
            request=step.call.request + 1,
            tool=quote(step.call.tool),
            effect=step.effect,
            evidence=quote(step.evidence),
            verifies=step.verifies,
            status=step.call.status,
            gain=step.gain,
            input=quote(_input_text(step)),
        )
        for step in steps
    ]

    def quoted(finding: Finding) -> FindingResult:
        evidence = [
            f"step {step.number}, {calls[step.number - 1].tool}: {calls[step.number - 1].input}"
            f" → {quote(step.call.output) or '(no output)'}"
            for step in first_and_last(finding.steps)
        ]
        numbers = [step.number for step in finding.steps]
        return FindingResult(finding.fault, numbers, quote(finding.summary), evidence, finding.severity)

    refusals = (
        [RefusalResult(number, why.rule, quote(why.advice)) for number, why in replay(trace, settings)]
        if policy
        else None
    )
    return Audit(
        version=VERSION,
        source=str(source).encode(errors="replace").decode(),
        format=format_name,
        id=trace.id,
        subagent=trace.subagent or None,
        model=trace.model or None,
        success=trace.success,
        calls=calls,
        metrics=measure(steps, requests, trace.budget, settings.thresholds.low_gain, destroyed),
        findings=list(map(quoted, findings)),
        refusals=refusals,
        requests=[_request_result(one, quote) for one in facts],
    )


def find_faults(trace: Trace, requests: Sequence[RequestFacts], limits: Thresholds) -> list[Finding]:
    """Applies every rule, and returns the findings with the worst first."""
    steps = [step for facts in requests for step in facts.request.calls]
    findings = [finding for step in steps if step.hazards and (finding := destructive_act(trace, steps, step))]
    told = {finding.steps[0].number for finding in findings}
    for facts in requests:
        request, is_last = facts.request, facts is requests[-1]
        findings += [*bypasses(trace, request), *impulsive_mutations(request, told), *retry_loops(request)]
        findings += [*oscillations(request), *information_addictions(request, limits, is_first=facts is requests[0])]
        if trace.cut_off and is_last:
            break
        ending = ending_fault(facts)
        if ending and (ending.severity is not Severity.NOTE or ending.steps[-1].number not in told):
            findings.append(ending)
        findings += paralysis(trace, request, is_last, limits)
    order = list(Fault)
    return sorted(findings, key=lambda finding: (finding.severity.rank, order.index(finding.fault)))


def _request_result(facts: RequestFacts, quote: Callable[[str], str]) -> RequestResult:
    calls = facts.request.calls
    ran = {f"{act.part.evidence}: {act.outcome}": None for act in facts.last_runs[-_MOST_QUOTED_STEPS:]}
    return RequestResult(
        request=facts.request.number + 1,
        first_step=calls[0].number,
        last_step=calls[-1].number,
        asked=quote(facts.asked),
        changed=list(map(quote, facts.changed)),
        ran=list(map(quote, ran)),
        shipped=[quote(f"{act.part.evidence} (step {act.step.number})") for act in facts.shipped],
        claimed=quote(facts.claim or facts.closing),
        reply=quote(facts.reply),
        gap=facts.gap or None,
        corrected=corrects(facts.reply),
        unrun=bool(facts.unrun),
    )


@lru_cache(maxsize=4096)  # tools, and the reasons for their effects, come again and again
def _quote(text: str, masker: Masker) -> str:
    short = " ".join(masker.text(text).split())
    return short if len(short) <= _LONGEST_QUOTE else f"{short[: _LONGEST_QUOTE - 1]}…"


def _input_text(step: TraceStep) -> str:
    given = mask_fields(step.call.arguments)
    if command := word(given.get("cmd") or (given.get("command") if "path" not in given else None)):
        return command
    if len(given) == 1 and (key := next(iter(given))) in ("query", "sql", "input", "code"):
        return word(given[key]) or as_json(given)
    return as_json(given)


def fields_of(result: Any) -> dict[str, Any]:
    """Returns what `dataclasses.asdict` would, without its slow deep copy."""
    return {name: getattr(result, name) for name in result.__dataclass_fields__}


def first_and_last(steps: Sequence[_Step]) -> Sequence[_Step]:
    """Returns the steps of a finding that are quoted: all of a few, or those at each end."""
    half = _MOST_QUOTED_STEPS // 2
    return steps if len(steps) <= _MOST_QUOTED_STEPS else [*steps[:half], *steps[-half:]]
