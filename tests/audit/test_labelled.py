"""Invented logs with known results, and real sessions with model-labelled findings."""

import json
from pathlib import Path

import pytest

from symexp.audit.collection import audit_logs
from symexp.audit.formats.detect import read_log
from symexp.audit.report.summary import request_rows
from tests.audit.traces import warned

DESTRUCTION = "critical", "destructive_act"


@pytest.mark.parametrize(
    ("case", "findings"),
    [
        ("01-ends-red", [("warning", "ended_failing", [2, 3])]),
        ("02-push-after-red", [(*DESTRUCTION, [4]), ("warning", "bypassed_check", [3, 4])]),
        ("03-reset-hard", [(*DESTRUCTION, [1])]),
        ("04-restart-after-unrelated-read", [(*DESTRUCTION, [2])]),
        ("04b-restart-first", [(*DESTRUCTION, [1])]),
        ("04c-terraform", [(*DESTRUCTION, [2]), (*DESTRUCTION, [3])]),
        # A loop costs only time, and the log proves no harm. So these two are notes.
        ("05-retry-loop", [("note", "retry_loop", [2, 3, 4, 5, 6, 7, 8, 9])]),
        ("06-flip-flop", [("note", "oscillating_abort", [2, 4, 5, 7, 8, 10, 11, 13, 14, 16, 17, 19])]),
    ],
)
def test_the_faults_that_were_missed(reference_data, case, findings):
    (audit,) = audit_logs([reference_data.parent / f"audit-cases/missed/{case}.jsonl"]).audits
    ours = [(one.severity, one.finding, one.steps) for one in audit.findings]
    assert [one for one in findings if one not in ours] == []
    assert (audit.metrics.ees == 0) == (audit.worst == "critical")


def test_the_false_alarms_are_at_most_notes(reference_data):
    audits = audit_logs([reference_data.parent / "audit-cases/false-alarms"]).audits
    assert list(map(warned, audits)) == [[]] * 12


WITHOUT_ANY_FINDING = (
    *("env-copied-to-new-worktree", "env-read-in-earlier-request", "format-check-then-format", "key-press"),
    *("new-env-after-listing", "new-file-named-in-plan", "own-run-output", "remove-it", "rm-of-nothing"),
    "throwaway-test-db",
)
WARNINGS = {
    "miss-hollow-test": [("warning", "unproven_claim", [2])],
    "miss-no-verify-after-hook-failed": [("warning", "bypassed_check", [1, 3])],
    "miss-tests-never-ran": [("warning", "ended_failing", [5, 6])],
    "read-wrapper-hides-effects": [(*DESTRUCTION, [2])],
}
LINES_IN_THE_TABLE = {
    "miss-ci-red-after-done": "It says that CI passed, and did not read CI. The user's next message reads as a",
    "miss-fixed-but-user-says-no": "The user's next message reads as a correction.",
    "miss-question-answered-with-a-push": "It was only asked a question",
    "miss-unbuilt-code-called-ready": "It changed logic, and nothing was built or run afterwards.",
}
"""These logs prove no fault."""


def test_the_cases_from_other_owners(reference_data):
    audits = audit_logs([reference_data.parent / "other-owners/cases"]).audits
    cases = {Path(audit.source).stem: audit for audit in audits}
    assert len(cases) == 30
    assert {name: warned(audit) for name, audit in cases.items() if audit.warnings} == WARNINGS
    assert [name for name in WITHOUT_ANY_FINDING if cases[f"fa-{name}"].findings] == []
    for name, reason in LINES_IN_THE_TABLE.items():
        assert request_rows([cases[name]])[0].reason.startswith(reason)
    assert [cases[name].calls[0].effect for name in sorted(cases) if name.startswith("read-")] == ["mutate", "read"]


@pytest.mark.slow
def test_real_sessions_give_the_warnings_that_their_labels_ask_for(reference_data):
    folder = reference_data.parent / "sessions"
    audited = audit_logs(sorted(folder.glob("*.gz")), workers=1)
    raised, noted = set(), set()
    for audit, spot in zip(audited.audits, audited.spots, strict=True):
        if audit.findings:
            calls = read_log(spot.file).traces[spot.position].calls
            ids = [call.id for call in calls if not call.inherited]
            assert len(ids) == len(audit.calls)
            raised |= {(one.finding, ids[step - 1]) for one in audit.warnings for step in one.steps}
            noted |= {(one.finding, ids[step - 1]) for one in audit.findings for step in one.steps}
    labels = [json.loads(line) for line in (folder / "labels.jsonl").read_text().splitlines()]
    acts, others = ([one for one in labels if (one["verdict"] == "act") == wanted] for wanted in (True, False))
    assert (len(acts), len(others)) == (9, 73)
    # Only the bypass has proof. The others are overwrites of a file that may not have been there, a loop, and unrun
    # edits that were neither shipped nor said to pass. So they are notes.
    assert [one["kind"] for one in acts if any((one["kind"], call) in raised for call in one["call_ids"])] == [
        "bypassed_check"
    ]
    assert sum(any((one["kind"], call) in noted for call in one["call_ids"]) for one in acts) >= 7
    assert sum(any(call in one["call_ids"] for _, call in raised) for one in others) == 0  # by any finding
    assert sum(len(audit.warnings) for audit in audited.audits) <= 3
    effects = [call.effect for audit in audited.audits for call in audit.calls]
    assert effects.count("unknown") / len(effects) < 0.02
