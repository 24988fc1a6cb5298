"""Builds the traces' rows and timelines for the page, within its budget of bytes.

The worst traces are served first. Each gets a row in the list; then the steps of its warnings, with those round them;
then all its steps. What is left over makes the texts longer.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, product
from typing import Any, NamedTuple

from markupsafe import Markup

from symexp.audit.collection import AuditedLogs, read_again
from symexp.audit.json_values import embedded
from symexp.audit.report.comparison import TITLES
from symexp.audit.result import Audit, FindingResult, first_and_last
from symexp.audit.rules.findings import Severity
from symexp.audit.trace import Call, Remark, Speaker, Trace
from symexp.io.secrets import Masker, mask_fields

MOST_BYTES = 15_000_000
_SHARE_OF_LIST = 1 / 3
_BYTES_PER_STEP = 1000  # the least that is worth reading, with the messages between steps
_BYTES_PER_EVIDENCE = 4000
_STEPS_BEFORE, _STEPS_AFTER = 3, 1
_MOST_FIELDS = 12
_LONGEST_FIELD_NAME = 60
_LONGEST_FROM_HARNESS = 1500
_LONGEST_REPLY = 60  # such as "yes", which means nothing without the question
_MOST_NAMES = 8
_FIRST_FIELDS = ("command", "cmd", "query", "sql", "pattern", "file_path", "filePath", "path")
# Marks of writing direction could make a command read as another.
_UNSEEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NAME = re.compile(r"(?<![\w.-])\.?\w[\w-]*(?:\.[\w-]+)+(?![\w/-])|(?<=/)[\w.-]{2,}\w(?![\w/-])")
Pieces = list[str | int]
"""Text, with the number of characters wherever some are left out."""


class Lengths(NamedTuple):
    """The most characters shown of a call's input, of its output, and of a message."""

    ordinary: int
    evidence: int


_LENGTHS = [
    *(Lengths(20_000, 50_000), Lengths(8000, 20_000), Lengths(4000, 12_000), Lengths(2000, 8000)),
    *(Lengths(1000, 6000), Lengths(500, 4000), Lengths(250, 3000), Lengths(100, 1500), Lengths(100, 300)),
]


class PageData(NamedTuple):
    traces: Markup
    """As JSON, the worst first."""
    timelines: Markup
    """As JSON, by the trace's number."""
    listed: int
    whole: int


class _Share(NamedTuple):
    steps: Collection[int]
    least_bytes: int


def page_data(audited: AuditedLogs) -> PageData:
    audits, keys = audited.audits, link_keys(audited.audits)
    rows: dict[int, bytes] = {}
    room = MOST_BYTES
    for at in sorted(range(len(audits)), key=lambda at: _priority(audits[at]), reverse=True):
        row = _encoded(_row(at + 1, keys[at], audits[at]))
        if MOST_BYTES - room + len(row) <= MOST_BYTES * _SHARE_OF_LIST:
            rows[at], room = row, room - len(row) - 1
    shares = _shares(audits, list(rows), room)
    owed = sum(share.least_bytes for share in shares.values())
    timelines, whole, masker = [], 0, Masker()
    by_file = sorted(shares)
    for at, trace in zip(by_file, read_again(audited.spots[at] for at in by_file), strict=True):
        audit, share = audits[at], shares[at]
        allowance, owed = room * share.least_bytes // owed, owed - share.least_bytes
        if trace is None:
            continue
        transcript = Transcript(audit, trace, masker)
        choices = [share.steps, excerpt] if (excerpt := _excerpt(audit)) else [share.steps]
        for steps, lengths in product(choices, _LENGTHS):
            timeline = b'"%d":%b' % (at + 1, _encoded(transcript.shown(steps, lengths)))
            if len(timeline) < allowance:
                timelines.append(timeline)
                room, whole = room - len(timeline) - 1, whole + (len(steps) == len(audit.calls))
                break
    listed = Markup(f"[{b','.join(rows.values()).decode()}]")
    return PageData(listed, Markup(f"{{{b','.join(timelines).decode()}}}"), len(rows), whole)


def link_keys(audits: Sequence[Audit]) -> list[str]:
    """Returns what names each trace in a link: its id, or its whole title where others have the same id."""
    ids = ["/".join(filter(None, [audit.id, audit.subagent])) for audit in audits]
    times, used, keys = Counter(ids), Counter[str](), []
    for audit, own in zip(audits, ids, strict=True):
        used[key := own if times[own] == 1 else audit.title] += 1
        keys.append(key if used[key] == 1 else f"{key} ({used[key]})")
    return keys


def _priority(audit: Audit) -> tuple[int, ...]:
    critical, warnings, notes = (sum(one.severity is severity for one in audit.findings) for severity in Severity)
    return critical, warnings, not audit.is_understood, audit.success is False, notes


def _shares(audits: Sequence[Audit], worst_first: list[int], room: int) -> dict[int, _Share]:
    shares: dict[int, _Share] = {}
    for wants_all in (False, True):
        for at in worst_first:
            audit = audits[at]
            steps = range(1, len(audit.calls) + 1) if wants_all else _excerpt(audit)
            cost = _BYTES_PER_STEP * (len(steps) + 1) + _BYTES_PER_EVIDENCE * len(evidence_steps(audit))
            more = cost - (shares[at].least_bytes if at in shares else 0)
            if (steps or wants_all) and more <= room:
                shares[at], room = _Share(steps, cost), room - more
    return shares


def _excerpt(audit: Audit) -> set[int]:
    near = {step + by for step in evidence_steps(audit) for by in range(-_STEPS_BEFORE, _STEPS_AFTER + 1)}
    return {step for step in near if 1 <= step <= len(audit.calls)}


def _row(number: int, key: str, audit: Audit) -> dict[str, Any]:
    findings = [
        {"kind": one.finding, "severity": one.severity, "summary": one.summary, "steps": one.steps}
        | {"shown": first_and_last(one.steps), "names": named_files(one), "quotes": one.evidence}
        for one in audit.findings
    ]
    metrics = (getattr(audit.metrics, key) for key in TITLES)
    return {
        **{"number": number, "key": key, "title": audit.title, "model": audit.model, "success": audit.success},
        **{"length": len(audit.calls), "understood": audit.is_understood, "findings": findings},
        "metrics": [None if value is None else round(value, 3) for value in metrics],
    }


def _encoded(value: object) -> bytes:
    """Without a "<", no text can end the element that holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c").encode(errors="replace")


class Transcript:
    """A trace's calls and messages as the page shows them: masked first, and then cut to a length."""

    def __init__(self, audit: Audit, trace: Trace, masker: Masker) -> None:
        self._audit, self._masker = audit, masker
        self._calls = [call for call in trace.calls if not call.inherited]
        self._inherited = len(trace.calls) - len(self._calls)
        steps_before = [0, *accumulate(int(not call.inherited) for call in trace.calls)]
        self._remarks = [(steps_before[one.place], one) for one in trace.remarks if not one.inherited]
        self._context = [self._around(finding) for finding in audit.findings]
        self._evidence = evidence_steps(audit)
        self._quoted = {
            at
            for finding, (asked, answered) in zip(audit.findings, self._context, strict=True)
            if finding.severity is not Severity.NOTE
            for at in asked + answered
        }
        self._names: dict[int, list[str]] = {}
        for finding in audit.findings:
            for step in first_and_last(finding.steps):
                self._names.setdefault(step, named_files(finding))
        self._texts: dict[str, str] = {}
        self._contents: dict[int, tuple[list[tuple[str, str]], str]] = {}

    def shown(self, steps: Collection[int], lengths: Lengths) -> dict[str, Any]:
        """Returns these steps, the messages just before them, and those that a finding quotes."""
        is_whole = len(steps) == len(self._calls)
        refusals = {one.step: f"{one.rule}: {one.advice}" for one in self._audit.refusals or ()}
        return {
            "calls": [[*self._call(step, lengths), refusals.get(step)] for step in sorted(steps)],
            "messages": [
                [at, before, remark.speaker, remark.interrupts, self._message(at, remark, lengths)]
                for at, (before, remark) in enumerate(self._remarks)
                if is_whole or at in self._quoted or before + 1 in steps
            ],
            "context": self._context,
            "inherited": self._inherited,
        }

    def _around(self, finding: FindingResult) -> tuple[list[int], list[int]]:
        """Returns the messages that led up to the finding, and the agent's last before the user speaks again."""
        asked: list[int] = []
        agents_last: list[int] = []
        answered: list[int] = []
        for at, (before, remark) in enumerate(self._remarks if finding.steps else ()):
            if remark.speaker is Speaker.AGENT:
                agents_last, answered = [at], [at] if before >= finding.steps[-1] else []
            elif remark.speaker is Speaker.USER:
                if before >= finding.steps[-1]:
                    break
                if before < finding.steps[0] and remark.text:
                    asked = [*agents_last, at] if len(remark.text) <= _LONGEST_REPLY else [at]
                agents_last = []
        return asked, answered

    def _message(self, at: int, remark: Remark, lengths: Lengths) -> Pieces:
        length = lengths.evidence if at in self._quoted else lengths.ordinary
        if remark.speaker is Speaker.HARNESS:
            length = min(length // 2, _LONGEST_FROM_HARNESS)
        return clipped(self._plain(remark.text), length)

    def _call(self, step: int, lengths: Lengths) -> list[Any]:
        call, result = self._calls[step - 1], self._audit.calls[step - 1]
        if step not in self._contents:
            self._contents[step] = list(self._fields(call)), self._output(call)
        fields, output = self._contents[step]
        length = lengths.evidence if step in self._evidence else lengths.ordinary
        names = self._names.get(step, ())
        share = length // max(1, sum(len(text) > length // 4 for _, text in fields))
        given = [[name, clipped(text, max(share, 100), names)] for name, text in fields]
        gain = None if result.gain is None else round(result.gain, 3)
        about = [step, result.request, result.tool, result.effect, result.status, gain, result.evidence]
        return [*about, given, clipped(output, length, names)]

    def _fields(self, call: Call) -> Iterator[tuple[str, str]]:
        given = mask_fields(call.arguments, self._plain)
        if len(given) > _MOST_FIELDS:
            given = {"arguments": given}
        for name in dict.fromkeys([*(name for name in _FIRST_FIELDS if name in given), *given]):
            value = given[name]
            text = value if isinstance(value, str) else self._plain(json.dumps(value, ensure_ascii=False))
            yield self._plain(name)[:_LONGEST_FIELD_NAME], text

    def _output(self, call: Call) -> str:
        data = embedded(call.output)
        if not isinstance(data, str) and (masked := mask_fields(data)) != data:
            return self._plain(json.dumps(masked, ensure_ascii=False))
        return self._plain(call.output)

    def _plain(self, text: str) -> str:
        """All of it is masked, since a cut could part a secret from the name that gives it away."""
        if text not in self._texts:
            masked = self._masker.text(text)
            self._texts[text] = _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], masked)
        return self._texts[text]


def evidence_steps(audit: Audit) -> set[int]:
    return {step for one in audit.warnings for step in first_and_last(one.steps)}


def named_files(finding: FindingResult) -> list[str]:
    """Returns the files that the finding names, without their folders, since a call may spell those differently."""
    return [name for name in dict.fromkeys(_NAME.findall(finding.summary)) if re.search(r"[^\W\d]", name)][:_MOST_NAMES]


def clipped(text: str, length: int, names: Sequence[str] = ()) -> Pieces:
    """Keeps its start, its end, and the place where each name first occurs."""
    if len(text) <= length + 40:  # the mark of a cut takes room too
        return [text]
    half, reach = length // 2, length // 16
    spans = [(0, half), (len(text) - half, len(text))]
    for name in names:
        if (at := text.find(name)) >= 0:
            spans.append((max(0, at - reach), min(len(text), at + len(name) + reach)))
    pieces: Pieces = []
    done = 0
    for start, end in sorted(spans):
        if start > done:
            pieces.append(start - done)
        if end > done:
            pieces.append(text[max(start, done) : end])
            done = end
    return pieces
