"""Notices when a model saw or said less than all, for the user and for the episodes table."""

from collections.abc import Callable

from symexp.agents.codec import TRIES_AT_THE_LIMIT, ParsedReply
from symexp.agents.legacy import is_misread
from symexp.core.chat import Reply

_THINKING_THAT_MUST_SHOW = 400  # tokens; a turn's own growth cannot pass for half as many
_SMALLEST_CONTEXT = 1024
_COUNTS_KEPT = 6


class Flags:
    """The flags of one episode, over all its splits."""

    counts: list[int]
    """The prompt tokens of the last requests, while each extends the one before."""
    _characters: int
    _kept_thinking: int

    def __init__(self, warn: Callable[[str], None], answer_field: str | None) -> None:
        self._warn, self._answer_field = warn, answer_field
        self.dropped_turns = 0
        self.misread_replies = 0
        self.has_legacy_thinking = False
        """Whether the model thought in a reply that an earlier version journalled."""
        self._truncated_replies = 0
        self._server_truncated = False
        self._first_count: int | None = None
        self._is_counting = False
        self.forget_prompts()

    def columns(self) -> dict[str, object]:
        return {
            "truncated_replies": self._truncated_replies,
            "dropped_turns": self.dropped_turns,
            "server_truncated": self._server_truncated,
        }

    def note_reply(self, parsed: ParsedReply) -> None:
        self.misread_replies += is_misread(parsed.reply, self._answer_field)
        if parsed.is_cut_off:
            self._truncated_replies += 1
            self._warn(
                "a reply was cut off at the output limit. One without an answer is asked for again, and "
                f"{TRIES_AT_THE_LIMIT} in a row end the episode. Raise model.max_tokens, or lower the reasoning effort."
            )

    def counts_below(self, characters: int) -> tuple[int, ...]:
        """Returns the counts that a prompt of this length must pass."""
        return tuple(self.counts) if self._is_counting and characters > self._characters else ()

    def note_prompt(self, reply: Reply, characters: int, *, keeps_thinking: bool) -> None:
        count, earlier = reply.input_tokens, self.counts_below(characters)
        if count is None:
            self.forget_prompts()
            return
        # Some servers always report one made-up number. It tells nothing, unless it could be their context's size.
        could_be_context = count >= _SMALLEST_CONTEXT and (-count % _SMALLEST_CONTEXT < 8 or characters > 3 * count)
        self._is_counting |= could_be_context or self._first_count not in (None, count)
        self._first_count = self._first_count or count
        if reply.legacy_version and earlier[-2:] == (count, count):  # a reply of today's would have been refused
            self._server_truncated = True
        if (
            earlier
            and self._kept_thinking >= _THINKING_THAT_MUST_SHOW
            and count - earlier[-1] < self._kept_thinking / 2
        ):
            self._warn(
                "its prompts do not grow by its earlier thinking, so its provider discards that. It plays as with "
                "agent.keep_thinking=false. Some providers keep thinking only with agent.tool_calls=true."
            )
        self.counts, self._characters = [*earlier[1 - _COUNTS_KEPT :], count], characters
        self._kept_thinking = (reply.output_tokens or 0) - len(reply.text or "") if keeps_thinking else 0

    def note_shorter_note(self, characters: int) -> None:
        """A note that is shorter than the last may have as many tokens fewer."""
        self.counts = [count - characters for count in self.counts]

    def forget_prompts(self) -> None:
        self.counts, self._characters, self._kept_thinking = [], 0, 0
