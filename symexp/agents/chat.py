"""The one chat agent. A task's dialogue supplies the words."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar, cast

from symexp.agents.codec import Codec, ParsedReply
from symexp.agents.flags import Flags
from symexp.agents.history import History, extended
from symexp.agents.legacy import as_remembered, has_thinking
from symexp.core.chat import ASKED_AGAIN, ContextOverflow, Dialogue, Message, Model, Thinking, Turn
from symexp.core.protocols import EpisodeEnd, Status
from symexp.core.several_moves import NOT_PLAYED, MoveQueue
from symexp.core.task import made_for_you

Observed = TypeVar("Observed")
Action = TypeVar("Action")


class ChatAgent(Generic[Observed, Action]):
    """Asks the model whenever it has no answer left to play. What follows an invalid one is for the task to say."""

    _moves: MoveQueue
    _told: list[Message]
    """Since the last reply that is in the history."""

    def __init__(
        self,
        model: Model,
        new_dialogue: Callable[[], Dialogue[Observed, Action]],
        *,
        drop_oldest: bool,
        warn: Callable[[str], None],
        tool_calls: bool = False,
        window: int | None = None,
        keep_thinking: bool = True,
    ) -> None:
        self._model = model
        self._new_dialogue = new_dialogue
        self._drop_oldest = drop_oldest
        self._tool_calls = tool_calls
        self._window = window
        self._keep_thinking = keep_thinking
        self.flags = Flags(warn, new_dialogue().answer_field)
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._seed = seed
        self._dialogue = self._new_dialogue()
        self._codec = Codec(self._dialogue, self._tool_calls)
        self._t = self._attempt = 0
        self._restart(self._dialogue.system)

    def act(self, observation: Observed) -> Action | None:
        if self._moves.has_next(observation):
            return self._dialogue.action(self._moves.next())
        turn = self._moves.told(self._dialogue.turn(observation))
        self._hear(turn)
        if self._moves.is_closed:
            self._drop_calls()
        if not self._answers:
            self._moves = MoveQueue(self._dialogue)
            parsed = self._ask(turn)
            self._answers += parsed.answers
            self._open_calls += (call["id"] for call in parsed.calls)
            self._remember(parsed, turn)
        return self._dialogue.action(self._moves.first(self._answers.popleft()))

    def watch(self, observation: Observed, action: Action) -> None:
        """Adds to the history a move that was made for the model. It is told so, and nothing is put in its mouth."""
        turn = self._moves.told(self._dialogue.turn(observation))
        self._hear(turn._replace(text=f"{turn.text}\n{made_for_you(action)}"))
        self._drop_calls()
        self._history.add(self._told, None)
        self._told = []

    def _restart(self, system: str) -> None:
        self._history = History(system)
        self._told = []
        self._answers: deque[object] = deque()
        self._moves = MoveQueue(self._dialogue)
        self._open_calls: deque[str] = deque()
        """The ids of the calls that have no result yet."""
        self._dropped_note = ""
        self.flags.forget_prompts()

    def _hear(self, turn: Turn) -> None:
        is_retry = turn.t == self._t
        self._attempt = self._attempt + 1 if is_retry else 1
        self._t = turn.t
        if turn.restart is not None:
            self._restart(turn.restart)
        if self._open_calls:
            # Every call needs a result, so a refused one cannot be silently taken back.
            result = ASKED_AGAIN if turn.retry else turn.text
            self._told.append({"role": "tool", "tool_call_id": self._open_calls.popleft(), "content": result})
            return
        if turn.retry and not self._tool_calls and turn.restart is None:
            if not self._told:
                self._history.take_back()
            self._told = []
        text = ASKED_AGAIN if turn.retry and self._tool_calls else turn.text
        if self._told:  # the last reply was empty, and some chat templates refuse two user messages in a row
            self._told[-1] = extended(self._told[-1], text)
        else:
            self._told.append({"role": "user", "content": text})

    def _drop_calls(self) -> None:
        self._told += ({"role": "tool", "tool_call_id": key, "content": NOT_PLAYED} for key in self._open_calls)
        self._open_calls.clear()
        self._answers.clear()

    def _ask(self, turn: Turn) -> ParsedReply:
        if self._window is not None and self._history.turns > self._window:
            self._drop_turns(self._history.turns - self._window)
        self.flags.note_shorter_note(max(0, len(self._dropped_note) - len(turn.note)))
        while True:
            messages, size = self._history.prompt(self._told_with(turn.note))
            request = self._codec.request(
                messages,
                turn.t,
                self._seed,
                characters=size,
                split=turn.split,
                attempt=self._attempt,
                ends_with_note=bool(turn.note),
                earlier_counts=self.flags.counts_below(size),
            )
            try:
                parsed = self._codec.ask(self._model, request, self.flags.note_reply)
            except ContextOverflow:
                self._make_room()
                continue
            if parsed.reply.legacy_version and has_thinking(parsed.reply):
                self.flags.has_legacy_thinking = True
            self.flags.note_prompt(
                parsed.reply, size, keeps_thinking=self._keeps_all_thinking and has_thinking(parsed.reply)
            )
            return parsed

    def _told_with(self, note: str) -> list[Message]:
        return [*self._told[:-1], extended(self._told[-1], note)] if note else self._told

    def _make_room(self) -> None:
        """Drops half of the turns, since dropping a few at a time would defeat prefix caches."""
        turns = (self._history.turns + 1) // 2
        if not (self._drop_oldest and turns):
            raise EpisodeEnd(Status.CONTEXT_OVERFLOW) from None
        self._drop_turns(turns)
        self.flags.dropped_turns += turns

    def _drop_turns(self, turns: int) -> None:
        self._history.drop_oldest(turns)
        self._history.forget_thinking()
        self.flags.forget_prompts()

    @property
    def _keeps_all_thinking(self) -> bool:
        """An episode in which an earlier version met thinking goes on as that version would have."""
        return self._keep_thinking and not self.flags.has_legacy_thinking

    def _remember(self, parsed: ParsedReply, turn: Turn) -> None:
        """Adds the turn to the history. An empty reply adds nothing, since no words may be put in its place."""
        if turn.pinned:
            self._history.pinned = self._told[-1]["content"]
        self._dropped_note = turn.note
        if parsed.reply.legacy_version:
            said = as_remembered(parsed.reply, parsed.text, parsed.calls)
        elif parsed.text or parsed.calls:
            said = {"role": "assistant", "content": parsed.text}
            if parsed.calls:
                said["tool_calls"] = parsed.calls
            if thinking := self._thinking_of(parsed):
                said["thinking"] = thinking
                if thinking["is_wanted"] and self._keeps_all_thinking:  # it is signed together with its prompt
                    self._told, self._dropped_note = self._told_with(turn.note), ""
        else:
            return
        self._history.add(self._told, said)
        self._told = []

    def _thinking_of(self, parsed: ParsedReply) -> Thinking | None:
        reply, state = parsed.reply, dict(parsed.reply.state)
        if parsed.text_with_thinking and not self.flags.has_legacy_thinking:
            state["fields"] = {**state.get("fields", {}), "content": parsed.text_with_thinking}
        # The state of a call that is not sent back belongs with that call.
        if not state.keys() & {"parts", "fields"} or (reply.tool_calls and not parsed.calls):
            return None
        if self.flags.has_legacy_thinking:
            is_wanted = bool(parsed.calls and not self._dropped_note) or "thoughtSignature" in str(state)
        else:
            is_wanted = self._keep_thinking and not reply.is_borrowed
        if not (is_wanted or self._tool_calls):
            return None
        tokens = reply.output_tokens or len(str(state))
        tokens += tokens // 10  # it is tokenized anew
        return cast(Thinking, {**state, "tokens": tokens, "is_wanted": is_wanted})
