"""Reads the messages of agent frameworks: Bedrock, Pydantic AI, the Vercel AI SDK and LangChain."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from symexp.audit.formats.builder import Outcome, TraceBuilder, names_a_call
from symexp.audit.formats.log import Conversation, Log, content_blocks, recognised_by
from symexp.audit.json_values import Record, items, number, record, records, text, word
from symexp.audit.trace import CallStatus, Speaker

_AGENT_ROLES = ("assistant", "model", "response")
_USER_ROLES = ("user", "request", "tool", "function")
_Part = tuple[str, Record]


@dataclass(frozen=True)
class Dialect:
    """A format whose messages are made of parts, and which differs from others only in what it calls them."""

    signs: tuple[str, ...]
    """One of these among a log's marks tells the format. Those joined by + must both be there."""
    parts: Callable[[Record], Iterable[_Part]]
    """What one item of a message holds: each thing's kind, and its fields."""
    calls: tuple[str, ...]
    results: tuple[str, ...]
    id: str
    tool: str
    outcome: Callable[[Record], tuple[object, Outcome]]

    def matches(self, log: Log) -> bool:
        return any(log.marks.issuperset(sign.split("+")) for sign in self.signs)

    def read(self, log: Log) -> None:
        for builder, message in log.each_message():
            builder.trace.model = builder.trace.model or word(message.get("model_name"))
            builder.user(self.add_message(builder, message), message.get("timestamp"))

    def add_message(self, builder: TraceBuilder, message: Record, time: object = None) -> str:
        """Adds a message, and returns what the user said in it, unless that came with results and starts no request."""
        role = word(message.get("role", message.get("kind")))
        if role in _AGENT_ROLES:
            builder.respond(usage=message.get("usage"))
        elif role not in _USER_ROLES:
            builder.skip(role, ("system",))
            return ""
        listed = content_blocks({"content": message.get("parts") or message.get("content")})
        if not records(message.get("parts")):  # the AI SDK before it had parts, which then repeat these
            listed = [*records(message.get("toolInvocations")), *listed]
        said, has_results = [], False
        for kind, part in (part for item in listed for part in self.parts(item)):
            key = part.get(self.id) or part.get(self.tool)  # without ids, results go by the tool's name
            if kind in self.calls:
                builder.call(key, part.get(self.tool), part.get("input", part.get("args")))
            elif kind in self.results:
                has_results = True
                builder.result(key, *self.outcome(part), time or part.get("timestamp"))
            elif kind == "text" and role in _AGENT_ROLES:
                builder.say(part.get("text"))
            elif kind == "text":
                said.append(word(part.get("text")))
            elif kind == "step-start":
                builder.respond()
            elif kind == "compaction":
                builder.compact()
            elif names_a_call(kind):
                builder.skip(kind)
        if has_results:
            builder.hear("\n".join(said), Speaker.USER)
            return ""
        return "\n".join(said)


def keyed_parts(item: Record) -> Iterator[_Part]:
    """The key is the kind: {"toolUse": {...}}, or {"text": "..."}."""
    if item.get("text") and not item.get("thought"):
        yield "text", item
    yield from ((key, value) for key, value in item.items() if isinstance(value, dict))


# --- Amazon Bedrock ---


def _bedrock_outcome(part: Record) -> tuple[object, Outcome]:
    output = "\n".join(text(block.get("text", block.get("json"))) for block in records(part.get("content")))
    return output, part.get("status") == "error" or None


bedrock = Dialect(
    signs=("toolUse", "toolResult"),
    parts=keyed_parts,
    calls=("toolUse",),
    results=("toolResult",),
    id="toolUseId",
    tool="name",
    outcome=_bedrock_outcome,
)


# --- Pydantic AI ---


def _pydantic_parts(item: Record) -> Iterator[_Part]:
    kind, content = word(item.get("part_kind")), item.get("content")
    if kind in ("text", "user-prompt"):
        yield from (("text", {"text": one}) for one in items(content) or [content] if isinstance(one, str))
    elif kind != "retry-prompt" or item.get("tool_name"):  # without a tool it is about the final answer
        yield kind, item


def _pydantic_outcome(part: Record) -> tuple[object, Outcome]:
    outcome = word(part.get("outcome"))
    if outcome in ("denied", "skipped", "interrupted"):
        return part.get("content"), CallStatus.NO_RESULT if outcome == "interrupted" else CallStatus.REJECTED
    return part.get("content"), outcome in ("failed", "retried") or part.get("part_kind") == "retry-prompt" or None


pydantic_ai = Dialect(
    signs=("part_kind",),
    parts=_pydantic_parts,
    calls=("tool-call", "builtin-tool-call"),
    results=("tool-return", "builtin-tool-return", "retry-prompt"),
    id="tool_call_id",
    tool="tool_name",
    outcome=_pydantic_outcome,
)


# --- The Vercel AI SDK ---


def _vercel_parts(item: Record) -> Iterator[_Part]:
    """In the messages of a user interface, one part holds a call and its result."""
    kind, use = word(item.get("type")), record(item, "toolInvocation") or item
    state = word(use.get("state"))
    if not (state and "toolCallId" in use):
        yield kind, item
        return
    yield "tool-call", {"toolName": kind.removeprefix("tool-"), **use}
    if state == "output-error":
        yield "tool-result", {**use, "output": {"type": "error-text", "value": use.get("errorText")}}
    elif state == "output-denied":
        yield "tool-result", {**use, "output": {"type": "execution-denied"}}
    elif state in ("output-available", "result"):
        yield "tool-result", {**use, "output": {"type": "json", "value": use.get("output", use.get("result"))}}


def _vercel_outcome(part: Record) -> tuple[object, Outcome]:
    output = record(part, "output")
    if output.get("type") == "execution-denied":
        return output.get("reason"), CallStatus.REJECTED
    if "value" in output:
        return output["value"], word(output.get("type")).startswith("error") or None
    return part.get("output", part.get("result")), bool(part.get("isError")) or None


vercel_ai = Dialect(
    signs=("type=tool-call", "type=tool-result", "type=tool-invocation", "toolInvocations", "toolCallId+state"),
    parts=_vercel_parts,
    calls=("tool-call",),
    results=("tool-result",),
    id="toolCallId",
    tool="toolName",
    outcome=_vercel_outcome,
)


# --- LangChain ---

_CALL_BLOCKS = ("tool_call", "tool_use")


def _is_langchain(log: Log) -> bool:
    found = log.marks
    if {"lc", "kwargs"} <= found or (found & {"type=human", "type=ai"} and found & {"content", "data"}):
        return True
    return any("lc" in one or one.get("type") in ("human", "ai") for one in _streamed(log))


def _streamed(log: Log) -> list[Record]:
    """Returns the messages in LangGraph's updates, each of which holds those of one node, under its name."""
    updates = (one for one in log.records if len(one) == 1)
    return [message for one in updates for value in one.values() for message in records(record(value).get("messages"))]


def _threads(log: Log) -> list[Conversation]:
    """Each of a thread's snapshots repeats its history, in which a message keeps its id."""
    if not log.conversations[0][0] and (streamed := _streamed(log)):
        return [({}, streamed)]
    runs: dict[object, list[Conversation]] = {}
    first, last = 0, list[Record]()
    for at, run in enumerate(log.conversations):
        # Streamed values name no thread. Each goes on from the one before, whose messages have ids.
        goes_on = last and run[1][: len(last)] == last and all(_message_fields(message).get("id") for message in last)
        first, last = first if goes_on else at, run[1]
        runs.setdefault(word(record(run[0], "config", "configurable").get("thread_id")) or first, []).append(run)
    merged = []
    for thread, snapshots in runs.items():
        snapshots.sort(key=lambda one: (number(record(one[0], "metadata").get("step")) or 0, len(one[1])))
        known: set[object] = set()
        history: list[Record] = []
        for _, messages in snapshots:
            keys = [word(_message_fields(message).get("id")) or at for at, message in enumerate(messages)]
            history += [message for key, message in zip(keys, messages, strict=True) if key not in known]
            known.update(keys)
        named = {"id": thread} if isinstance(thread, str) else {}
        merged.append(({**snapshots[-1][0], **named}, history))
    return merged


def _message_fields(dumped: Record) -> Record:
    return record(dumped, "kwargs") or record(dumped, "data") or dumped


@recognised_by(_is_langchain)
def langchain(log: Log) -> None:
    """Reads LangChain's messages, however they were dumped, bare or in LangGraph's state."""
    for wrapper, messages in _threads(log):
        builder = log.start_conversation(wrapper, messages)
        for message in messages:
            _add_langchain_message(builder, message)


def _add_langchain_message(builder: TraceBuilder, dumped: Record) -> None:
    message = _message_fields(dumped)
    # In JavaScript's dumps only the class tells the kind: AIMessage, ToolMessage.
    name = items(dumped.get("id"))[-1:] or [message.get("type") or dumped.get("type")]
    kind = word(name[0]).lower().removesuffix("chunk").removesuffix("message")
    content = message.get("content")
    words = "\n".join(
        word(one if isinstance(one, str) else record(one).get("text")) for one in items(content) or [content]
    )
    if kind == "human":
        builder.user(words)
    elif kind == "ai":
        about = record(message, "response_metadata")
        builder.trace.model = builder.trace.model or word(about.get("model_name") or about.get("model"))
        builder.respond(words, message.get("usage_metadata"))
        for call in _message_calls(message):
            function = record(call, "function") or call
            arguments = function.get("args", function.get("arguments", function.get("input")))
            builder.call(call.get("id"), function.get("name"), arguments)
        for block in records(content):  # a tool of the provider's, which comes with its result
            if block.get("type") == "server_tool_call":
                builder.call(block.get("id"), block.get("name"), block.get("args"))
            elif block.get("type") == "server_tool_result":
                builder.result(block.get("tool_call_id"), block.get("output"), block.get("status") == "error")
    elif kind in ("tool", "function"):
        is_prose = any(isinstance(one, str) for one in items(content))
        failed = message.get("status") == "error" or None
        builder.result(message.get("tool_call_id"), words if is_prose else content, failed)
    else:
        builder.skip(kind, ("system", "remove"))


def _message_calls(message: Record) -> list[Record]:
    """The provider's own form of the same calls is kept beside them, and counts only where it is all there is."""
    extra = record(message, "additional_kwargs")
    parsed = records(message.get("tool_calls")) + records(message.get("invalid_tool_calls"))
    blocks = [block for block in records(message.get("content")) if block.get("type") in _CALL_BLOCKS]
    return parsed or blocks or records(extra.get("tool_calls")) or records([extra.get("function_call")])
