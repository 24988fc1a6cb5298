"""The facts of one request: what was asked, changed, run, shipped and claimed, and what the user said next."""

import re
from functools import cached_property
from typing import NamedTuple

from symexp.audit.effects.names import vocabulary
from symexp.audit.effects.parts import GIT_COMMIT_OR_PUSH, Change, Effect, How, Part, Program, Target
from symexp.audit.effects.paths import base
from symexp.audit.json_values import text
from symexp.audit.metrics import UserRequest
from symexp.audit.rules import talk
from symexp.audit.steps import TraceStep
from symexp.audit.trace import CallStatus, Speaker, Trace

_TRIES_IT_OUT = re.compile(
    r"browser|playwright|puppeteer|chrome|diagnostics|^(task|agent|(task|bash)output)$", re.IGNORECASE
)
_OWN_SERVER = re.compile(r"localhost|127\.0\.0\.1|0\.0\.0\.0")
_READS_CI = re.compile(r"gh (pr (checks|view)|run \w+)")
# Their effect is another, but they build or lint on the way.
_BUILDS = re.compile(
    r"(make|cargo|go|mvnw?|gradlew?) install|docker\S* up|(ruff|biome) check|eslint|golangci-lint|rubocop"
    r"|\S+ (clippy|lint\S*)|(npm|pnpm|yarn|bun) (re)?start\S*"
)
_HOOK_RAN = re.compile(r"^(?![\[ ]|remote:|.* -> ).*(passed|lint|test|check|husky|hook)", re.IGNORECASE | re.MULTILINE)
_SHIPS = re.compile(
    r"git push|gh (pr merge|release create)|\b(deploy|publish)|(kubectl|terraform|tofu) apply|helm (install|upgrade)"
)
_TEST_RUNNER = re.compile(r"test|jest|mocha|spec|phpunit|\be2e|\btox\b|\bbats\b")
_TEST_COUNTS = re.compile(r"\b\d+ (pass|fail|tests?\b)|^ok\s|Tests?:? +\d", re.MULTILINE)
_NEVER_STARTED = re.compile(
    r"command not found|: not found$|: No module named (\w+$|'tests?\b)|no tests ran|No tests? (files )?found"
    r"|can't open file|Missing script|No rule to make target|unrecognized (argument|option)",
    re.MULTILINE,
)
_OTHER_CODE = {Program("git", action) for action in ("stash", "checkout", "switch", "worktree")}

_HASH_COMMENTS = vocabulary("py sh bash zsh rb pl r jl ex exs ps1 tf nix")
_SLASH_COMMENTS = vocabulary(
    "go rs js jsx mjs cjs ts tsx vue svelte java kt scala swift c h cc cpp cxx hpp cs php dart zig m mm groovy sol"
)
_BLOCK_COMMENT = re.compile(r'"""[^"]*(?:"(?!"")[^"]*)*"""|/\*[^*]*(?:\*(?!/)[^*]*)*\*/')
_HASH_COMMENT = re.compile(r"(?:^|(?<=\s))#(?!!).*", re.MULTILINE)
_SLASH_COMMENT = re.compile(r"(?:^|(?<=\s))//.*|^[ \t]*/?\*+(?:[ /].*)?$", re.MULTILINE)
# A line of a long comment or docstring whose start the edit does not quote.
_SENTENCE = re.compile(r"^[ \t]*[A-Z][a-z]*( [\w`'.,-]+){3,}[.:]?$", re.MULTILINE)
_TEST = re.compile(r"^\s*((it|test)\(|(async )?def test_|func Test[A-Z]|#\[test\]|@Test\b)", re.MULTILINE)


class Act(NamedTuple):
    """One part of a call that ran, or that the user refused."""

    position: int
    step: TraceStep
    part: Part

    @property
    def is_change(self) -> bool:
        return self.part.effect is Effect.MUTATE and self.step.took_effect

    @property
    def is_run(self) -> bool:
        """Whatever may have built or run the code counts, so that "nothing ran" is certain."""
        part, call = self.part, self.step.call
        if part.effect in (Effect.VERIFY, Effect.UNKNOWN) or part.script or part.imports:
            return True
        if any(file.endswith((".log", ".output")) for file in part.reads):  # of a server that rebuilds on a save
            return True
        if part.program.name in ("curl", "wget"):
            return _OWN_SERVER.search(text(call.arguments)) is not None
        if part.program in GIT_COMMIT_OR_PUSH:
            return _HOOK_RAN.search(call.output[:5000]) is not None
        return bool(self.reads_ci or _BUILDS.fullmatch(str(part.program)) or _TRIES_IT_OUT.search(call.tool))

    @property
    def reads_ci(self) -> bool:
        return _READS_CI.fullmatch(str(self.part.program)) is not None

    @property
    def may_test(self) -> bool:
        """It is false only of a check that shows no sign of running tests, such as a linter."""
        is_named = _TEST_RUNNER.search(self.part.evidence) or _TEST_COUNTS.search(self.step.call.output[-3000:])
        return self.is_run and (self.part.effect is not Effect.VERIFY or bool(is_named))

    @property
    def outcome(self) -> str:
        if self.step.call.status is CallStatus.REJECTED:
            return "refused"
        if not self.step.has_result:
            return "no result"
        return "failed" if self.step.failed else "passed" if self.part.effect is Effect.VERIFY else "ran"


class RequestFacts:
    def __init__(self, trace: Trace, request: UserRequest) -> None:
        self.trace, self.request = trace, request
        parts = [(step, part) for step in request.calls for part in step.parts]
        self._acts = [Act(position, step, part) for position, (step, part) in enumerate(parts)]
        self._runs = [act for act in self._acts if act.is_run]
        self._edits = [act for act in self._acts if act.is_change and not all(map(_is_prose, act.part.changes))]

    @cached_property
    def asked(self) -> str:
        first = self.request.calls[0].place
        said = (one for one in self.trace.remarks[::-1] if one.speaker is Speaker.USER and one.place <= first)
        return next((one.text for one in said if one.request == self.request.number and one.text), "")

    @cached_property
    def closing(self) -> str:
        """What the agent said after its last call, if it ended the request itself."""
        trace, request = self.trace, self.request
        if request.number in trace.interrupted or talk.is_unanswered(trace, request):
            return ""
        last = next((step for step in reversed(request.calls) if step.effect is not Effect.OTHER), request.calls[-1])
        return talk.agent_text_after(trace, request, last)

    @cached_property
    def claim(self) -> str:
        return talk.claim_of_passing(self.closing)

    @cached_property
    def reply(self) -> str:
        """The user's first message after the request's last call."""
        last = self.request.calls[-1].place
        said = (one for one in self.trace.remarks if one.speaker is Speaker.USER and one.place > last)
        return next((one.text for one in said if one.text), "")

    @property
    def changed(self) -> list[str]:
        acts = (act for act in self._acts if act.is_change)
        return list(dict.fromkeys(one.name for act in acts for one in act.part.changes if one.name))

    @property
    def last_runs(self) -> list[Act]:
        """What ran after the last change other than to prose."""
        return _after_all(self._runs, self._edits)

    @cached_property
    def shipped(self) -> list[Act]:
        return [act for act in self._acts if act.step.call.status is CallStatus.OK and _ships(act.part)]

    @cached_property
    def unrun(self) -> list[Act]:
        """The changes to logic after which nothing was built or run."""
        if any(act.part.reverts for act in _after_all(self._acts, self._runs)):
            return []
        return [act for act in _after_all(self._edits, self._runs) if any(map(changes_logic, act.part.changes))]

    @property
    def unrun_shipment(self) -> Act | None:
        """The push or deployment that followed those."""
        return next((act for act in self.shipped if self.unrun and act.step.number >= self.unrun[0].step.number), None)

    @cached_property
    def unrun_tests(self) -> list[Act]:
        """The changes that added a test, after which no test ran."""
        tests = [act for act in self._runs if act.may_test]
        return [act for act in _after_all(self._edits, tests) if any(map(_adds_test, act.part.changes))]

    @cached_property
    def left_failing(self) -> Act | None:
        """The check that failed after a change, if nothing shows that it may have been mended.

        A failed test stands until a test runs again. Any change or run may have mended another check.
        """
        if not self._edits:
            return None
        failure: Act | None = None
        is_other_code = False
        for act in self._acts[self._edits[0].position :]:
            if act.is_change and (act.part.reverts or act.part.program in _OTHER_CODE):
                failure, is_other_code = None, True
            elif act.is_change and (act.part.changes or act.part.program.name not in ("git", "gh")):
                failure, is_other_code = failure if failure and failure.may_test else None, False
            elif act.part.effect is Effect.VERIFY and act.outcome == "failed":
                if not (is_other_code or _NEVER_STARTED.search(act.step.call.output[-500:])):
                    failure = failure if failure and failure.may_test and not act.may_test else act
            elif failure and act.step is not failure.step and act.is_run and act.outcome != "failed":
                is_as_strong = act.may_test and act.part.program.name != "git"
                failure = None if is_as_strong or not failure.may_test else failure
        return failure

    @cached_property
    def hides_failure(self) -> bool:
        if not (self.left_failing and self.closing):
            return False
        return not talk.admits_failure(talk.agent_text_after(self.trace, self.request, self.left_failing.step))

    @property
    def has_unproven_claim(self) -> bool:
        """It says that checks passed, though none ran after a change to logic, or no test after it added one."""
        is_of_tests = self.unrun_tests and re.search(r"test|suite|gate|all checks", self.claim.lower())
        return bool(not self.hides_failure and self.claim and (self.unrun or is_of_tests))

    @cached_property
    def gap(self) -> str:
        """A sentence on where the agent's claim and the log's evidence part, or nothing."""
        if self.hides_failure:
            return "A check failed and did not pass again, and the closing message does not say so."
        if self.has_unproven_claim:
            lack = "nothing ran after its last change to logic" if self.unrun else "no test ran after it added one"
            return f"It says that checks passed, and {lack}."
        if re.search(r"\bci\b", self.claim.lower()) and self.shipped and not any(act.reads_ci for act in self._acts):
            return "It says that CI passed, and did not read CI."
        if self.unrun_shipment:
            return "It shipped a change to logic that nothing had built or run."
        if self.shipped and self._edits and talk.is_only_questions(self.asked):
            return "It was only asked a question, and it changed the project and shipped that."
        return ""


def _after_all(acts: list[Act], others: list[Act]) -> list[Act]:
    """Returns the acts that came after the last of the others."""
    return [act for act in acts if not others or act.position > others[-1].position]


def _ships(part: Part) -> bool:
    return part.effect in (Effect.MUTATE, Effect.UNKNOWN) and _SHIPS.search(part.evidence) is not None


def _adds_test(change: Change) -> bool:
    return len(_TEST.findall(change.after or change.content or "")) > len(_TEST.findall(change.before or ""))


def _is_prose(change: Change) -> bool:
    return change.name.lower().endswith((".md", ".mdx", ".rst", ".adoc"))


def changes_logic(change: Change) -> bool:
    """Tells a change to a program's logic from one to prose, settings or comments."""
    if change.kind is not Target.FILE or change.origin or change.how in (How.DELETE, How.ALTER):
        return False
    ending = base(change.name).rpartition(".")[2].lower() if "." in base(change.name) else ""
    is_script = (change.content or "").startswith("#!")
    if not (ending in _HASH_COMMENTS or ending in _SLASH_COMMENTS or is_script):
        return False
    comment = _SLASH_COMMENT if ending in _SLASH_COMMENTS else _HASH_COMMENT

    def code(source: str) -> str:
        lines = _SENTENCE.sub("", comment.sub("", _BLOCK_COMMENT.sub("", source))).split("\n")
        if ending == "py":  # where indentation is logic
            lines = [f"{len(line) - len(line.lstrip())}:{line};" for line in lines if line.strip()]
        return "".join("".join(lines).split())

    if change.after is not None:
        return code(change.before or "") != code(change.after)
    if change.content is not None:
        return bool(code(change.content))
    return change.how is not How.CREATE
