"""How earlier versions read a reply. The journals that they began rest on that, so their replies are still read so."""

import re
from functools import partial
from typing import Any, cast

from symexp.agents.parsing import XML_CALL_END, Reading, first_turn, has_answer, last_in_json, read_reply, read_speech
from symexp.agents.thinking import Speech, without_thinking
from symexp.core.chat import Message, Reply

_NO_ANSWER = "(no answer)"
_OPENS, _CLOSES = re.compile("<think(?:ing)?>", re.I), re.compile("</think(?:ing)?>", re.I)
_TOKENS_BESIDE_THE_TEXT = 100  # a tool call's wrapping


def read_as(version: str | None, text: str, field: str | None, *, at_token_limit: bool) -> Reading:
    """Reads a text as that version did. 0.1.0 knew one pair of marks for thinking, and no wrapper round an answer."""
    if version != "0.1.0":
        return read_reply(text, field, at_token_limit=at_token_limit)
    *thoughts, rest = _CLOSES.split(text)
    spoken, *unfinished = _OPENS.split(rest, maxsplit=1)
    speech = Speech(spoken.strip(), bool(thoughts), bool(unfinished))
    return read_speech(speech, field, at_token_limit, partial(last_in_json, bounded=False))


def as_remembered(reply: Reply, text: str, calls: list[dict[str, Any]]) -> Message:
    """Returns a reply, with its visible text and tidied calls, as earlier versions put it into the history."""
    said = {"content": text, "tool_calls": calls} if calls else {"content": text or _NO_ANSWER}
    state = {} if reply.tool_calls and not calls else reply.state
    return cast(Message, {"role": "assistant", **said, **state})


def is_misread(reply: Reply, field: str | None) -> bool:
    """Whether this version would play, or send back, something else than the one that stored the reply did."""
    if reply.legacy_version is None or reply.tool_calls:
        return False
    text, at_limit = reply.text or "", reply.finish_reason == "length"
    now = read_reply(text, field, at_token_limit=at_limit)
    if not now.spoken or (now.cut_off and not has_answer(now.spoken, field)):
        return True
    if first_turn(text, field, "") != text or (XML_CALL_END.search(text) and '"name"' not in text):
        return True
    then = read_as(reply.legacy_version, text, field, at_token_limit=at_limit)
    return repr(now) != repr(then)  # 1 equals true, and NaN does not equal itself


def has_thinking(reply: Reply) -> bool:
    """Whether the model thought. Claude's thinking was stored as 0 tokens, and shows only in the output's count."""
    text = reply.text or ""
    written = len(text.encode()) + len(str(reply.tool_calls)) + _TOKENS_BESIDE_THE_TEXT
    is_hidden = (reply.output_tokens or 0) > written
    return bool(reply.reasoning or reply.reasoning_tokens or is_hidden or without_thinking(text).thought_first)
