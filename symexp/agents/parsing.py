"""Finds the answer in the text of a model's reply."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from symexp.agents.thinking import Speech, is_inside_thinking, without_thinking
from symexp.core.tools import ToolCall, ToolSpec

PARSER_VERSION = 1
"""Part of every model episode's id, so raising it makes every user pay again. To mend a reading, keep the old one
for the replies that were journalled under it, as `legacy.py` does, and list their episodes as misread."""

_FENCE = re.compile(r"```(?:\w*\n)?")
_DECORATION = " \t\r\n\"'`*!"
# A value counts only if something closes it, so that one cut off midway is not mistaken for a shorter one.
_VALUE = r"""(?P<value>"[^"\n]*"|'[^'\n]*'|[^\s,{}"']+(?=\s*[,}]))"""
_OBJECT_AT_LINE_START = re.compile(r'(?:^|<tool_call>)[ \t]*(?=\{\s*")', re.M)
_DECODER = json.JSONDecoder(strict=False)
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_STRAIGHTENED = str.maketrans(_CURLY_QUOTES, '"""' + "''")
_LATEX_TEXT = re.compile(r"\\(?:text|math)[a-z]{0,4}\{([^{}]*)\}")
_DECODES = 100  # a failed one can cost as much as the whole text, so only the first and the last so many are tried
_LONGEST_BARE_ANSWER = 200


class Reading(NamedTuple):
    answer: object
    """Unchecked: the task decides whether it names an action."""
    spoken: str
    """The reply without its thinking."""
    cut_off: bool
    """The reply ended at the token limit, or while the model was still thinking."""
    thought_first: bool = False


class _Found(NamedTuple):
    answer: object
    start: int
    end: int


def read_reply(text: str | None, field: str | None, *, at_token_limit: bool = False) -> Reading:
    """`field` holds the answer in a JSON reply. Without one, the answer is the whole object."""
    return read_speech(without_thinking(text or ""), field, at_token_limit, _last_answer)


def read_speech(
    speech: Speech, field: str | None, at_token_limit: bool, find: Callable[[str, str | None], _Found | None]
) -> Reading:
    """Reads a reply that is rid of its thinking. If `find` finds no answer, the whole text is one."""
    spoken, thought_first, still_thinking = speech
    if still_thinking:
        return Reading(None, spoken, True)
    # A chat template may have opened the thinking itself, and then an answer amid cut-off prose is only a draft.
    is_prose = " " in spoken and not spoken.startswith(("{", "```")) and not spoken.endswith(("}", "```"))
    if at_token_limit and is_prose and not thought_first:
        return Reading(None, "", True)
    found = find(spoken, field)
    return Reading(found.answer if found else _bare_answer(spoken, field), spoken, at_token_limit, thought_first)


def has_answer(spoken: str, field: str | None) -> bool:
    """Whether a text without thinking holds an answer in JSON or in a wrapper. Its field may be in the singular."""
    names = {field, field and field.removesuffix("s")}
    return any(_last_answer(spoken, name) for name in names)


def objects_at_line_starts(spoken: str) -> Iterator[_Found]:
    """Yields the JSON objects that begin a line, as a call does and a draft amid prose does not."""
    for start in islice(_OBJECT_AT_LINE_START.finditer(spoken), _DECODES):
        with suppress(ValueError, RecursionError):
            decoded, end = _DECODER.raw_decode(spoken, start.end())
            yield _Found(decoded, start.end(), end)


def final_answer(text: str, field: str | None) -> str | None:
    """The part of a text that gives its answer, if nothing follows it. An answer further up may be a draft."""
    spoken, _, still_thinking = without_thinking(text)
    if still_thinking:
        return None
    if found := _last_answer(spoken, field):
        return None if spoken[found.end :].strip(f"{_DECORATION}.}}$") else spoken[found.start :].rstrip("`\n ")
    bare = _bare_answer(spoken, field)
    return spoken if len(bare) <= _LONGEST_BARE_ANSWER and len(bare.split()) == 1 else None


def _last_answer(text: str, field: str | None) -> _Found | None:
    found = last_in_json(text, field)
    if found and isinstance(found.answer, str):
        found = found._replace(answer=found.answer.strip(_CURLY_QUOTES))
    if not text.isascii() and (straight := text.translate(_STRAIGHTENED)) != text:
        later = last_in_json(straight, field)
        if later and (found is None or later.end > found.end):
            found = later
    return _last_wrapped(text, field, found.end if found else 0) or found


def last_in_json(text: str, field: str | None, *, bounded: bool = True) -> _Found | None:
    """Valid JSON is read whole, so an answer quoted inside one of its strings does not count."""
    opening, loose_pair = _json_patterns(field)
    starts = [candidate.start() for candidate in opening.finditer(text)]
    found, position, failures = None, 0, 0
    for number, start in enumerate(starts):
        if start < position:
            continue
        if not bounded or failures < _DECODES or len(starts) - number <= _DECODES:
            try:
                decoded, end = _DECODER.raw_decode(text, start)
                values = _values_of(field, decoded)
            except (ValueError, RecursionError):
                failures += 1
            else:
                found, position = _Found(values[-1], start, end) if values else found, end
                continue
        if pair := loose_pair.match(text, start):
            found, position = _Found(pair["value"].strip("\"'"), start, pair.end()), pair.end()
    return found


@cache
def _json_patterns(field: str | None) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Returns patterns for where an answer may begin, and for a key with its value in broken JSON."""
    key = rf"""[{{,]\s*["']?{field}""" if field else "(?!)"
    pair = rf"""{key}["']?\s*:\s*{_VALUE}\s*(?=[,}}]|$)(?!,\d)"""
    return re.compile(rf'\{{\s*"|{key}', re.I), re.compile(pair, re.I)


def _values_of(field: str | None, decoded: object) -> list[object]:
    """The outermost values under `field`, so that a wrapper such as {"reply": {...}} does no harm."""
    if not isinstance(decoded, dict):
        return []
    if field is None:
        return [decoded]
    direct = [value for key, value in decoded.items() if key.lower() == field]
    return direct or [value for inner in decoded.values() for value in _values_of(field, inner)]


def _last_wrapped(text: str, field: str | None, start: int) -> _Found | None:
    """Finds the last answer in \\boxed{}, in box tokens, or in a tag that calls it the answer."""
    matches = list(_wrappers(field).finditer(text, start))
    if not matches:
        return None
    last = matches[-1]
    content = next(filter(None, last.groups()))
    if inner := _last_wrapped(content, field, 0):
        return _Found(inner.answer, *last.span())
    return _Found(_bare_answer(_LATEX_TEXT.sub(r"\1", content), field), *last.span())


@cache
def _wrappers(field: str | None) -> re.Pattern[str]:
    inside = rf"{{1,{_LONGEST_BARE_ANSWER}}}"
    tag = rf"(?:(?:final_)?answer|move|{field or 'answer'})"
    wrappers = (
        rf"\\(?:boxed|fbox)\s?\{{((?:[^{{}}]|\{{[^{{}}]{inside}\}}){inside})\}}",
        rf"<\|begin_of_box\|>([^<]{inside})<\|end_of_box\|>",
        rf"<{tag}>([^<]{inside})</{tag}>",
    )
    return re.compile("|".join(wrappers), re.I)


def _bare_answer(text: str, field: str | None) -> str:
    """The whole reply as the answer. Prose that mentions a move is then simply not a move."""
    bare = _FENCE.sub("", text).lstrip(_DECORATION).rstrip(f"{_DECORATION}.")  # a leading point is part of a number
    return re.sub(rf"""^{field}["'*]*\s*:""", "", bare, flags=re.I).strip(_DECORATION) if field else bare


# DeepSeek and MiniMax put these into every tag.
_TAG_PREFIX = re.compile(r"(?<=[</])[|\uff5c]{1,2}DSML[|\uff5c]{1,2} ?|\]<\]minimax\[>\[")
_CALLS = (
    re.compile(r"<function=([\w.-]+)>(.*?)</function>", re.S),  # Qwen
    re.compile(r'<invoke name="([\w.-]+)">(.*?)</invoke>', re.S),  # DeepSeek, MiniMax
    re.compile(r"<tool_call>\s*([\w.-]+)\s*(<arg_key>.*?)?</tool_call>", re.S),  # GLM
)
_ARGUMENTS = (
    re.compile(r"<parameter=([\w-]+)>\n?(.*?)\n?</parameter>", re.S),
    re.compile(r'<parameter name="([\w-]+)"[^>]*>(.*?)</parameter>', re.S),
    re.compile(r"<arg_key>([\w-]+)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.S),
    re.compile(r"<([\w-]+)>(.*?)</\1>", re.S),
)
XML_CALL_END = re.compile(r"</(?:minimax:)?tool_call>|</[|\uff5c]{1,2}DSML[|\uff5c]{1,2} ?\w*calls>")
_LONGEST_SEARCHED = 20_000  # from the first tag on; unclosed tags would take quadratic time
_FIRST_TAG = re.compile(r"<function=|<invoke |<tool_call>")


def written_call(text: str, tools: Sequence[ToolSpec], *, knows_xml: bool = True) -> ToolCall | None:
    """Returns the call in a reply's visible text: in JSON, or in the XML of Qwen, GLM, DeepSeek or MiniMax."""
    if knows_xml and "</" in text and (call := _in_xml(_TAG_PREFIX.sub("", text), tools)):
        return call
    written = read_reply(text, None).answer if '"name"' in text else None
    if not isinstance(written, dict) or not isinstance(written.get("name"), str):
        return None
    arguments = written.get("arguments", written.get("parameters"))
    return ToolCall(written["name"], arguments) if isinstance(arguments, dict) else None


def _in_xml(text: str, tools: Sequence[ToolSpec]) -> ToolCall | None:
    if (tag := _FIRST_TAG.search(text)) is None:
        return None
    text = text[tag.start() : tag.start() + _LONGEST_SEARCHED]
    if (call := next(filter(None, (form.search(text) for form in _CALLS)), None)) is None:
        return None
    name, inside = call[1], call[2] or ""
    pairs: list[tuple[str, str]] = next(filter(None, (form.findall(inside) for form in _ARGUMENTS)), [])
    schemas = next((tool.arguments for tool in tools if tool.name == name), {})
    return ToolCall(name, {key: _typed(value, schemas.get(key, {}).get("type")) for key, value in pairs})


def _typed(value: str, json_type: object) -> object:
    """XML has only text, so the tool's schema says what is a number or a list."""
    if json_type != "string":
        with suppress(ValueError, RecursionError):
            return json.loads(value, parse_constant=str)
    return value


_NEXT_TURN = re.compile(
    r"<\|(?:im_start|start_header_id|start)\|>(?:user|tool)|<\|(?:user|observation)\|>|<start_of_turn>user|\[INST\]"
    r"|<\uff5cUser\uff5c>|<(?:tool_response|tool_result|function_results|observation)>"
    r"|^[ \t>*#]*(?:"
    r"(?:user|human|environment|tool(?: result| output| response)?)\**(?::|$)"
    r"|(?P<also_in_prose>(?:observation|result|output|response|value)\**:|you (?:moved|are (?:now )?at)\b)"
    # The turns of the grid, the search tasks and the tasks with tools.
    r"|step \d+\W{1,4}position\b|moving \w+ is blocked, so you stayed|.{0,200}\b(?:queries|calls) left: \d+\.\s*$)",
    re.I | re.M,
)
_SECOND_THOUGHTS = re.compile(r"\b(?:wait|actually|sorry|instead|rather|correction|oops|mistake|no,|but|however)", re.I)
_HEDGES = re.compile(r"\b(?:could|would|might|if|option|tempting|draft|example|but|however|instead)\b", re.I)
_NEARBY = 120  # characters
_MOST_MARKS = 20


def first_turn(text: str, field: str | None, last_turn: str) -> str:
    """Returns a reply up to where it starts to invent the next turn, or whole if it does not.

    Args:
        field: The field that holds the answer. None for a task with tools, whose answer is a whole call.
        last_turn: What the model was just told. Quoting that is no invention.
    """
    for end in sorted(_possible_ends(text, field, last_turn)):
        if not is_inside_thinking(text, end):
            speech = without_thinking(text[:end])
            if not speech.still_thinking and (XML_CALL_END.search(speech.text) or has_answer(speech.text, field)):
                return text[:end].rstrip() if text[end:].strip() else text
    return text


def _possible_ends(text: str, field: str | None, last_turn: str) -> Iterator[int]:
    for mark in islice(_NEXT_TURN.finditer(text), _MOST_MARKS):
        # A model that reasons in prose may say where a draft would lead.
        is_sure = not mark["also_in_prose"] or without_thinking(text[: mark.start()]).text.startswith(("{", "```"))
        if is_sure and mark[0].strip(" \t\n>*#") not in last_turn:
            yield mark.start()
    yield from (call.end() for call in islice(XML_CALL_END.finditer(text), _MOST_MARKS))
    if field is None and (end := _end_of_first_call(text)):
        yield end


def _end_of_first_call(text: str) -> int | None:
    """A made-up result can look like anything. So of several calls the first counts, unless it is worded as a draft."""
    visible = without_thinking(text).text
    first = next((one for one in objects_at_line_starts(visible) if _is_call(one.answer)), None)
    if first is None or (start := text.rfind(visible)) < 0:
        return None
    lead_in, rest = visible[: first.start].rstrip("`\n ").removesuffix("```json"), visible[first.end :]
    next_words = rest.lstrip("`\n .").partition("{")[0][:_NEARBY]
    is_draft = _SECOND_THOUGHTS.match(next_words) or (lead_in and _HEDGES.search(f"{lead_in[-_NEARBY:]} {next_words}"))
    if is_draft or not has_answer(rest, None):
        return None
    closing_fence = re.match(r"\s*```(?!\w)", rest)
    return start + first.end + (closing_fence.end() if closing_fence else 0)


def _is_call(value: object) -> bool:
    return isinstance(value, dict) and (isinstance(value.get("tool"), str) or {"name", "arguments"} <= value.keys())
