"""The marks by which models set their thinking apart, for servers that leave them in the reply.

They are those that the reasoning parsers of vLLM, SGLang and llama.cpp know.
"""

import json
import re
from typing import NamedTuple

_TAG = r"(?i:(?:seed:|mm:|longcat_)?think(?:ing|:opensource)?|thought|reasoning)"
_PAIRS = {
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",  # Kimi K3
    "[unused16]": "[unused17]",  # Pangu
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
    "<|channel>thought": "<channel|>",  # Gemma
    "<|think|>": "<|content|>",  # Solar
    "<|think:start|>": "<|think:end|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
_APRIEL_CLOSES = r"\[BEGIN FINAL RESPONSE\]"  # it opens with words that any model may use
# gpt-oss answers in its final channel, or calls a tool in a channel that names one.
_HARMONY_OPENS = r"<\|channel\|>analysis(?! to=)"
_HARMONY_CLOSES = r"<\|channel\|>(?:final|commentary|analysis to=)[^<]{0,80}(?:<\|constrain\|>\w{0,20})?<\|message\|>"
# Plain words, which are marks only in a reply that begins with the first: Granite, and gpt-oss without its tokens.
_IN_WORDS = (
    (re.compile(r"\s*Here(?: is|'s) my thought process:"), re.compile(r"Here(?: is|'s) my response:")),
    (re.compile(r"\s*analysis"), re.compile(r"assistantfinal")),
)
_FRAME = re.compile(
    r"<\|(?:return|call|end|im_end|eot_id|(?:START|END)_(?:RESPONSE|TEXT)|(?:begin|end)_of_solution)\|>"
    r"|\[END FINAL RESPONSE\]|</?response>|<\|(?:open|close)\|>(?:response|message)<\|sep\|>"
)
_OPENS = re.compile("|".join([f"<{_TAG}>", _HARMONY_OPENS, *map(re.escape, _PAIRS)]))
_CLOSES = re.compile("|".join([f"</{_TAG}>", _HARMONY_CLOSES, _APRIEL_CLOSES, *map(re.escape, _PAIRS.values())]))


class Speech(NamedTuple):
    text: str
    thought_first: bool
    still_thinking: bool


def without_thinking(reply: str) -> Speech:
    """A closing mark counts alone, since a chat template may have opened the thinking."""
    closes = next((close for start, close in _IN_WORDS if start.match(reply) and close.search(reply)), _CLOSES)
    *thoughts, rest = closes.split(reply)
    spoken, *unfinished = _OPENS.split(rest, maxsplit=1)
    if (thoughts or unfinished) and _is_json(reply):  # the marks are inside its strings
        return Speech(reply.strip(), False, False)
    spoken = _FRAME.sub("", spoken).strip()
    if thoughts and not (spoken or unfinished) and (opening := _OPENS.search(thoughts[-1])):  # an afterthought
        spoken = _FRAME.sub("", thoughts[-1][: opening.start()]).strip()
    return Speech(spoken, bool(thoughts), bool(unfinished))


def is_inside_thinking(reply: str, position: int) -> bool:
    """Whether the next mark closes thinking, which a chat template may have opened."""
    closing, opening = _CLOSES.search(reply, position), _OPENS.search(reply, position)
    return closing is not None and (opening is None or closing.start() < opening.start())


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True
