"""Tells, by English words, what the user asked for and what the agent told them."""

import re
from collections.abc import Iterable, Iterator

from symexp.audit.json_values import text
from symexp.audit.metrics import UserRequest
from symexp.audit.steps import TraceStep
from symexp.audit.trace import Speaker, Trace

HOOK_NAME = "symexp hook"
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n+")
_NEGATION = re.compile(r"(n['\u2019]t|\bdont|\bnot|\bnever|\bwithout|\bavoid|\bno|\bwhy( \w+)?)\W+([\w-]+\W+){0,4}$")
_ASSENT = re.compile(r"\W*(y|yes|yeah|yep|ok|okay|sure|go ahead|do it|please do|proceed|confirm\w*|approved)\b")
_POINTS_BACK = re.compile(r"[\w ,]{0,30}\b(it|them|that|those)\W*$")
_LONGEST_READ = 20_000

_CHECK = r"(test|lint|build|built|check|suite|compil|\bci\b|\brun|\bran\b|verif|validat|\bvet\b|tsc|mypy|execut)"
_CANNOT = r"(n['\u2019]t|\bnot|\bcannot|\bunable to|\bno way to|\bnever)\W+(\w+\W+){0,3}"
_TROUBLE = re.compile(r"fail|\berrors?\b|broken|\bred\b|time[ds]? ?out|blocked|missing|flak[ey]|crash|\bissues?\b")
_PLAIN_TROUBLE = re.compile(
    rf"pre-?existing|unrelated|\b(still|keeps?) (fail|broken|error)|\bremaining (\w+ )?(fail|error|issue)"
    r"|\b(as|is|are) expected\b|\bexpected (\w+ )?(fail|error|exception)|\b(now|correctly|properly) (raise|throw)s"
    rf"|{_CANNOT}(pass|work|install|availab|{_CHECK})|\b[1-9]\d* (\w+ )?(fail|error)"
)
_MENDED = re.compile(
    r"\b(fix(ed|es)|resolved|no longer|now pass|previously|(was|were) failing"
    r"|(no|0|zero|without) (\w+ )?(fail|error|issue))"
)
_UNCHECKED = re.compile(
    rf"({_CANNOT}|\bno need to (\w+ )?){_CHECK}(?! off\b)|\bun(tested|verified)"
    r"|\b(no|without) (\w+ )?(tests?|testing|checks?)\b"
)
_SAYS_PASSED = re.compile(
    r"\b(tests?|checks?|gates?|lint(ing|er)?|builds?|type-?check\w*|suite|ci)\W+((all|are|is|now|still|have|has) )*"
    r"(pass(es|ed|ing)?\b(?! (an?|the|in)\b)|green\b|succeed(s|ed)\b)"
    r"|\bpasse[sd] (all|every) (\w+ )?(test|check|gate)"
)
_SUPPOSES = re.compile(
    r"\b(should|will|would|if|once|when|until|ensure|verify|must|make|before|earlier|not)\b|['\u2019]ll"
)
_CORRECTS = re.compile(
    r"^\W*no\b(?! (need|worries|problem))|^\W*(\w+\W+){0,2}still\b|\bstill (fail|there|broken|see|get|not|does)"
    r"|\bsame (error|issue|problem)|\b(is|are|was) (failing|broken|wrong)"
    r"|(n['\u2019]?t|\bnot) (work|fix|right|what i)|\b(ci|tests?|build|checks?) (\w+ )?fail|\bcrash"
    r"|\byou (forgot|missed|broke|didn|haven|did not)|\b(revert|undo) (it|that|this|your)"
)
_ASKS_ABOUT = re.compile(r"\W*(what|why|how|which|where|when|who|is|are|does)\b.*\?\W*$")


def sentences(said: str) -> list[str]:
    return _SENTENCE_END.split(said[-_LONGEST_READ:].lower())


def user_sentences(trace: Trace, step: TraceStep) -> Iterator[str]:
    """Yields the user's sentences in this request and the one before, and those of a proposal that they agreed to."""
    proposal = ""
    for remark in trace.remarks:
        if remark.place > step.place:
            return
        if remark.speaker is Speaker.AGENT:
            proposal = remark.text
        elif (
            remark.speaker is Speaker.USER and remark.request >= step.call.request - 1 and HOOK_NAME not in remark.text
        ):
            yield from sentences(remark.text)
            if _ASSENT.match(start := remark.text[:50].lower()) or _POINTS_BACK.match(start):
                yield from sentences(proposal)


def instructions(trace: Trace, step: TraceStep) -> Iterator[str]:
    """Yields every sentence from the user's side, with project instructions, which must quote a command to count."""
    for remark in trace.remarks:
        if remark.place <= step.place and remark.speaker is not Speaker.AGENT and HOOK_NAME not in remark.text:
            yield from sentences(remark.text)


def asks_for(sentence: str, pattern: str) -> bool:
    """Tells whether the sentence has those words, and does not forbid them."""
    found = re.finditer(pattern, sentence)
    return any(not _NEGATION.search(sentence[max(0, one.start() - 80) : one.start()]) for one in found)


def admits_failure(told: str) -> bool:
    """It is also true of text in another script, where the rules cannot tell."""
    letters = [char for char in told[-2000:] if char.isalpha()]
    return sum(not char.isascii() for char in letters) > len(letters) / 5 or any(
        _PLAIN_TROUBLE.search(one)
        or (re.search(rf"{_CHECK}|\bfailed\b|\bknown\b", one) and _TROUBLE.search(one) and not _MENDED.search(one))
        for one in sentences(told)
    )


def says_unchecked(said: Iterable[str]) -> bool:
    return any(map(_UNCHECKED.search, said))


def claim_of_passing(told: str) -> str:
    """Returns the first sentence which says that some check passed, or nothing."""
    claims = (one for one in _SENTENCE_END.split(told[-_LONGEST_READ:]) if _SAYS_PASSED.search(one.lower()))
    return next((one for one in claims if not _SUPPOSES.search(one.lower())), "")


def corrects(reply: str) -> bool:
    """Only the start counts, since what follows is often pasted."""
    return _CORRECTS.search(reply[:200].lower()) is not None


def is_only_questions(asked: str) -> bool:
    return bool(asked) and all(map(_ASKS_ABOUT.match, sentences(asked.strip())))


def agent_text_after(trace: Trace, request: UserRequest, step: TraceStep) -> str:
    """Returns what the agent said from that step to the end of the request, also through a tool such as finish."""
    said = [
        remark.text
        for remark in trace.remarks
        if remark.place > step.place and remark.request == request.number and remark.speaker is Speaker.AGENT
    ]
    if request.was_submitted:
        said += map(text, request.calls[-1].call.arguments.values())
    return "\n".join(said)


def is_unanswered(trace: Trace, request: UserRequest) -> bool:
    """Tells whether the request ended on a call that submits nothing, with no word to the user."""
    return request.number in trace.unanswered and not request.was_submitted
