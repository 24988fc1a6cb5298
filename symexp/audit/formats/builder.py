"""Builds traces from a log's events, for the readers of every format."""

import re
from collections import Counter
from collections.abc import Container
from functools import lru_cache
from itertools import takewhile

from symexp.audit.json_values import embedded, nested_records, number, record, text, timestamp, word
from symexp.audit.trace import Call, CallStatus, Remark, Speaker, Trace

_REJECTION = re.compile(
    r"\s*(Error: )?(The user doesn't want to (proceed|take this action)"
    r"|Permission to use .{1,200} (has been|was) denied|Permission for this tool use was denied"
    r"|.{0,300}Stopped by symexp hook"
    r"|(exec command|patch) rejected|The user (rejected|has specified a rule which prevents)"
    r"|(\w+ ){0,3}rejected by (the )?user|Refused by symexp gate"
    r"|<tool_use_error>(Sibling tool call errored|Cancelled: parallel))"
)
_FAILURE = re.compile(r'\s*(Error\b|ERROR\b|<tool_use_error>|\{\s*"error"\s*:\s*("[^"]|\{))')
_ACTION_IN_TEXT = re.compile(
    r'<function=|<functioncall>|<tool_call>|<invoke |<execute_\w+>|^(Action( \d+)?|Act):|"keystrokes"'
    r"|\[TOOL_CALLS\]|<\|(python_tag|tool_call\w*)\|>|<(function_calls|tool_calls|tool_use)>|^```tool_(code|call)",
    re.MULTILINE,
)
_RESULT_IN_TEXT = ("<returncode>", "<tool_response>", "<function_results>", "Observation:", "OBSERVATION:")
_GO_AHEAD = re.compile(r"(yes|yeah|yep|sure|go ahead|(please )?(proceed|continue)|(i )?confirm(ed)?)\b", re.IGNORECASE)
# The first group that a log has gives the total. litellm logs cached tokens under Anthropic's keys too, though
# prompt_tokens holds them.
_TOKEN_KEYS = (
    ("prompt_tokens", "completion_tokens"),
    ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
    ("totalTokenCount",),
    ("total",),
)
NOT_EXTRACTED = "it holds tool calls in a form that symexp cannot extract. docs/audit.md lists those that it can."
Outcome = CallStatus | bool | None
"""A call's status; or whether it failed; or None where the format has no flag for that."""
_KIND_KEYS = ("type", "kind", "part_kind")
_CALL_ID_KEYS = ("toolCallId", "tool_call_id", "callID")
_CALL_NAME = re.compile(
    r"(server_)?(tool|function)[-_. ]?(call|use|invocation|request|result|response|return|execution)s?([-_.].*)?",
    re.IGNORECASE,
)


def status_of(output: str, failed: Outcome) -> CallStatus:
    if isinstance(failed, CallStatus):
        return failed
    if failed is not False and _REJECTION.match(output):
        return CallStatus.REJECTED
    return CallStatus.ERROR if (_FAILURE.match(output) if failed is None else failed) else CallStatus.OK


class TraceBuilder:
    """Builds one trace from events, given in the order in which they happened. Values may be anything from JSON."""

    def __init__(
        self,
        trace_id: object = "",
        model: object = "",
        *,
        subagent: str = "",
        one_request: bool = False,
        acts_in_text: bool = True,
        shows_answers: bool = True,
        housekeeping: re.Pattern[str] | None = None,
    ) -> None:
        """The options say what holds in the log's format.

        With `one_request`, what the user says later belongs to the same task. With `acts_in_text`, the agent may write
        calls into its words. Without `shows_answers`, its closing words may be missing. `housekeeping` matches the
        names of its tools that touch nothing outside it.
        """
        self._one_request, self._acts_in_text = one_request, acts_in_text
        self._shows_answers, self._housekeeping = shows_answers, housekeeping
        self.trace = Trace(word(trace_id), word(model), subagent)
        self.folder = ""
        self.inherited = False
        self.stamp = ""
        """The time of the event, and whatever else a copy of it in another file would share."""
        self.has_hidden_actions = False
        self.source: object = None
        """If no call is found, this is searched for calls in a form that the reader does not know."""
        self.unknown_kinds = Counter[str]()
        self._request = self._batch = self._context = 0
        self._response: object = None
        self._heard: list[str] = []
        self._waiting: dict[str, list[Call]] = {}
        self._tokens: dict[int, float] = {}
        self._clock: float | None = None

    def note(self, *, model: object = None, folder: object = None) -> None:
        """Takes the model and the working folder from an event that may name them."""
        self.trace.model, self.folder = word(model) or self.trace.model, word(folder) or self.folder

    def skip(self, kind: object, known: Container[str] = ()) -> None:
        """Passes over an event. Unless its kind is known to be of no use, the user is told."""
        if word(kind) not in known:
            self.unknown_kinds[word(kind)] += 1

    def user(self, content: object, time: object = None) -> None:
        if said := text(content).strip():
            if not _GO_AHEAD.match(said):
                self.begin_request()
            self.hear(said, Speaker.USER)
            self._clock = timestamp(time)

    def begin_request(self) -> None:
        calls = self.trace.calls
        if calls and calls[-1].request == self._request and not self._one_request:
            self._request += 1

    def hear(self, said: str, speaker: Speaker = Speaker.HARNESS) -> None:
        """Adds text from the user's side that starts no request."""
        if said:
            self.has_hidden_actions |= said.startswith(_RESULT_IN_TEXT)
            self._heard.append(said)
            self._remark(speaker, said)

    def interrupt(self) -> None:
        """The user stopped the agent. Some logs say so twice."""
        trace = self.trace
        last = trace.remarks[-1] if trace.remarks else None
        if not (last and last.interrupts and last.place == len(trace.calls)):
            self._remark(Speaker.USER, "", interrupts=True)
        trace.interrupted.add(self._request)

    def _remark(self, speaker: Speaker, said: str, *, interrupts: bool = False) -> None:
        remark = Remark(speaker, said, len(self.trace.calls), self._request, interrupts, self.inherited)
        self.trace.remarks.append(remark)

    def respond(self, said: object = None, usage: object = None, response_id: object = None) -> None:
        """A response of the model begins, or goes on if it has the same id."""
        if not response_id or response_id != self._response:
            self._batch += 1
        self._response = response_id
        self.say(said)
        self.spend(usage)

    def say(self, content: object) -> None:
        if said := text(content).strip():
            self._remark(Speaker.AGENT, said)
            self.trace.unanswered.discard(self._request)
            self.has_hidden_actions |= (
                self._acts_in_text and not self.trace.calls and bool(_ACTION_IN_TEXT.search(said))
            )

    def spend(self, usage: object, batch: int | None = None) -> None:
        """A response that is logged in pieces repeats its usage, which grows."""
        given = record(usage)
        keys = next((keys for keys in _TOKEN_KEYS if any(map(given.get, keys))), ()) if given else ()
        if tokens := sum(max(0, number(given.get(key)) or 0) for key in keys):
            batch = self._batch if batch is None else batch
            self._tokens[batch] = max(tokens, self._tokens.get(batch, 0))

    def compact(self) -> None:
        self._context += 1

    def call(self, call_id: object, tool: object, arguments: object) -> Call:
        given = embedded(arguments)
        given = given if isinstance(given, dict) else {"input": given} if given else {}
        call = Call(word(tool), given, request=self._request, batch=self._batch, context=self._context)
        call.folder, call.inherited, call.heard, self._heard = self.folder, self.inherited, self._heard, []
        call.id, call.stamp = word(call_id), self.stamp
        call.is_housekeeping = bool(self._housekeeping and self._housekeeping.fullmatch(call.tool))
        self.trace.calls.append(call)
        self.trace.interrupted.discard(self._request)
        self.trace.unanswered.add(self._request)
        self._waiting.setdefault(word(call_id), []).append(call)
        return call

    def awaits(self, call_id: str) -> bool:
        return bool(self._waiting.get(call_id))

    def next_awaited(self, tool: object) -> str:
        """Returns an id for a result without one: the last response's first open call's, of this tool if named."""
        calls = reversed(list(takewhile(lambda call: call.batch == self._batch, reversed(self.trace.calls))))
        return next((call.id for call in calls if self.awaits(call.id) and word(tool) in ("", call.tool)), "")

    def result(self, call_id: object, content: object, failed: Outcome = None, time: object = None) -> Call | None:
        """Ids may repeat, so the latest batch comes first."""
        waiting = self._waiting.get(word(call_id))
        if not waiting:
            self.has_hidden_actions = True
            return None
        first = len(waiting) - 1
        while first and waiting[first - 1].batch == waiting[-1].batch:
            first -= 1
        call = waiting.pop(first)
        call.output = text(content)
        call.status = status_of(call.output, failed)
        if (now := timestamp(time)) is not None:
            call.seconds = None if self._clock is None else max(0, now - self._clock)
            self._clock = now
        return call

    def finish(self) -> Trace:
        trace = self.trace
        trace.folder = next((call.folder for call in trace.calls if call.folder), self.folder)
        sizes = Counter(call.batch for call in trace.calls)
        for call in trace.calls:
            if call.batch in self._tokens:
                call.tokens = self._tokens[call.batch] / sizes[call.batch]
        if not self._shows_answers:
            trace.unanswered.clear()
        if not trace.calls and self.has_hidden_actions:
            trace.problem = "the agent acted, but the log holds no tool calls. Log its calls as structured tool calls."
        elif trace.calls and not any(call.tool for call in trace.calls):
            trace.problem = "its tool calls have no names. Check what wrote the log."
        elif not trace.calls and holds_calls(self.source):
            trace.problem = NOT_EXTRACTED
        return trace


def holds_calls(value: object) -> bool:
    """Tells whether anything in the value is named like a call or a result, in whatever format."""
    return any(_is_call(key, item) for one in nested_records(value) for key, item in one.items())


def _is_call(key: str, value: object) -> bool:
    if key in _KIND_KEYS:
        return names_a_call(word(value))
    return bool(value) if key in _CALL_ID_KEYS else names_a_call(key) and _has_content(value)


@lru_cache(maxsize=1024)
def names_a_call(name: str) -> bool:
    return _CALL_NAME.fullmatch(name) is not None


def _has_content(value: object) -> bool:
    """Tells whether the value is more than a count, an id or an empty list."""
    return any(isinstance(item, str) for one in nested_records(embedded(value)) for item in one.values())
