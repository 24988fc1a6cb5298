"""Turns stored episodes into training examples, in TRL's conversational formats. See docs/inspect-and-trl.md."""

import json
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, pairwise, takewhile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from symexp.agents.parsing import read_reply
from symexp.core.errors import StorageError, UsageError
from symexp.core.ids import digest
from symexp.core.prompts import Prompt
from symexp.core.rollout import Rollout
from symexp.core.several_moves import SeveralMoves, several_moves
from symexp.core.task import BaseTask, HasTeacher, Lesson, Teacher
from symexp.core.tools import ToolCall
from symexp.io.terminal import counted, some_of
from symexp.store.episodes import StoredEpisode
from symexp.store.reader import installed_task

Chat = dict[str, Any]
"""A message as TRL takes it."""


class TrainingExample(NamedTuple):
    t: int
    prompt: list[Chat]
    chosen: Chat | None
    """None if no acceptable reply is known."""
    rejected: Chat | None
    erred: bool
    """Whether `rejected` is what the player did."""


class Examples:
    """A player that was sent no prompt of ours gets the one that `agent=llm` would have had, with `usual` rules."""

    def __init__(self, episode: StoredEpisode, task: BaseTask, teacher: Teacher, usual: Prompt) -> None:
        agent = episode.config["agent"]
        self._episode, self._world = episode, task.load_world(episode.spec)
        self._was_sent, self._is_assisted = agent["class"] == "ChatAgent", "assist" in agent
        self._prompt = prompt = Prompt(**episode.config["prompt"]) if self._was_sent else usual
        most = agent.get("moves_per_reply", 1) if self._was_sent else 1
        self._dialogue = several_moves(task, prompt, None, most) if most > 1 else teacher.dialogue(prompt)
        self._by_calls = self._was_sent and agent.get("tool_calls", False)
        self.tools = [tool.as_function for tool in self._dialogue.tools] if self._by_calls else []
        self._actions = [action for _, action in episode.actions(task)]
        self._lessons = list(teacher.lessons(self._world, self._actions, episode.row["seed"]))

    def __iter__(self) -> Iterator[TrainingExample]:
        return self._as_sent() if self._was_sent else self._as_rebuilt()

    def _as_sent(self) -> Iterator[TrainingExample]:
        assisted = self._episode.steps.filter(pl.col("error").is_null(), self._is_assisted)["t"]
        starts = sorted({*self._episode.calls["t"], *assisted, len(self._lessons) + 1})
        end_of = dict(pairwise(starts))
        for exchange, following in pairwise(chain(self._episode.exchanges(), [None])):
            # Only a step's last call was played, and none was at a step where the episode ended.
            if exchange and exchange["t"] <= len(self._lessons) and not (following and following["t"] == exchange["t"]):
                t, prompt = exchange["t"], list(map(_for_trl, exchange["messages"]))
                yield self._example(t, prompt, self._lessons[t - 1 : end_of[t] - 1], exchange["reply"])

    def _as_rebuilt(self) -> Iterator[TrainingExample]:
        rollout, system = Rollout(self._world.make_env()), self._dialogue.system
        history: list[Chat] = []
        for lesson, _ in zip(self._lessons, rollout.replay((0, action) for action in self._actions), strict=True):
            turn = self._dialogue.turn(rollout.observation)
            system = turn.restart or system
            history.append({"role": "user", "content": turn.text})
            yield self._example(turn.t, [{"role": "system", "content": system}, *history], [lesson], None)
            history.append(self._reply([lesson.played], "") if lesson.played else _said(""))

    def _example(self, t: int, prompt: list[Chat], lessons: Sequence[Lesson], reply: str | None) -> TrainingExample:
        """`lessons` are of the steps that one reply played. Only the first can be corrected from this prompt."""
        kept = [one.played for one in takewhile(lambda one: one.is_acceptable, lessons) if one.played]
        first, own_reason = lessons[0], self._reason_in(reply or "")
        if kept:
            chosen: Chat | None = self._reply(kept, own_reason)
        else:
            chosen = self._reply([first.right], first.reason) if first.right else None
        if len(kept) == len(lessons):
            rejected = self._reply([first.wrong], own_reason) if first.wrong else None
        elif error := lessons[len(kept)].played:
            is_other = bool(kept) or error != first.right
            rejected = self._reply([*kept, error], own_reason) if is_other else None
        else:
            rejected = _said(read_reply(reply, None).spoken)
        return TrainingExample(t, prompt, chosen, rejected, erred=len(kept) < len(lessons))

    def _reply(self, calls: Sequence[ToolCall], reason: str) -> Chat:
        """Writes a reply as the prompt asks, so that a pair differs in its actions and not in its style."""
        dialogue, reason = self._dialogue, reason if self._prompt.reasoning else ""
        if isinstance(dialogue, SeveralMoves):
            (tool,) = dialogue.tools
            (argument,) = tool.arguments
            calls = [ToolCall(tool.name, {argument: list(map(dialogue.answer, calls))})]
        if self._by_calls:
            return {**_said(reason), "tool_calls": [_call(call.name, call.arguments) for call in calls]}
        answer: Any = dialogue.answer(calls[0])
        fields = {dialogue.answer_field: answer} if dialogue.answer_field else answer
        return _said(json.dumps({"reason": reason, **fields} if self._prompt.reasoning else fields, ensure_ascii=False))

    def _reason_in(self, reply: str) -> str:
        if not self._prompt.reasoning:
            return ""
        if self._by_calls:  # the stored reply ends with a line for each call
            lines = read_reply(reply, None).spoken.splitlines()
            return "\n".join(takewhile(lambda line: not line.startswith(('{"name"', '{"arguments"')), lines))
        reason = read_reply(reply, "reason").answer if '"reason"' in reply else ""
        return reason if isinstance(reason, str) else ""


def _said(text: str) -> Chat:
    return {"role": "assistant", "content": text}


def _call(name: str, arguments: object) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def _for_trl(message: Mapping[str, Any]) -> Chat:
    """Drops a provider's own fields, and gives a call's arguments as an object, as chat templates want."""
    plain = {key: message[key] for key in ("role", "content", "tool_call_id") if key in message}
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        plain.setdefault("tool_calls", []).append({"id": call["id"], **_call(name, arguments)})
    return plain


TEST_SEEDS = 1000
"""Sweeps usually test on seeds below this."""
_ONE_IN = 10
_VALIDATION = ".validation"
_TEST_ADVICE = "Play others, as in 'seed=range(10000,10100)', or add --include-test-worlds."


class TrainingExport:
    """Holds one episode at a time. No file changes until all are written."""

    def __init__(
        self, formats: Collection[str], folder: Path, usual_prompt: Callable[[str], Prompt], *, with_test_worlds: bool
    ) -> None:
        self._formats, self._folder, self._usual_prompt = formats, folder, usual_prompt
        self._with_test_worlds = with_test_worlds
        self._rows = Counter[str]()
        self._untaught = Counter[str]()
        self._test_episodes = self._without_answer = 0

    def write(self, episodes: Iterable[StoredEpisode]) -> dict[Path, int]:
        """Gives each file with its number of examples."""
        partials: dict[str, BinaryIO] = {}
        with StorageError.guard(self._folder), ExitStack() as stack:
            for stem, row in (row for episode in episodes for row in self._rows_of(episode)):
                if stem not in partials:
                    self._folder.mkdir(parents=True, exist_ok=True)
                    partial = self._folder / f".{secrets.token_hex(8)}.partial"
                    stack.callback(partial.unlink, missing_ok=True)
                    partials[stem] = stack.enter_context(partial.open("wb"))
                partials[stem].write(f"{json.dumps(row, ensure_ascii=False)}\n".encode(errors="replace"))
                self._rows[stem] += 1
            if not partials:
                raise UsageError(" ".join(["No training example can be made.", *self.notes()]))
            for file in partials.values():
                file.close()
            for stem in (name + part for name in self._formats for part in ("", _VALIDATION)):
                if stem in partials:
                    Path(partials[stem].name).replace(self._path(stem))
                else:  # an earlier export's file would pass for part of this one
                    self._path(stem).unlink(missing_ok=True)
        return {self._path(stem): count for stem, count in sorted(self._rows.items())}

    def notes(self) -> Iterator[str]:
        if self._test_episodes:
            yield (
                f"Left out {counted(self._test_episodes, 'episode')} on worlds that sweeps usually test on: those of "
                f"seeds below {TEST_SEEDS:,}, their twins, and maps from files. {_TEST_ADVICE}"
            )
        if self._untaught:
            tasks = some_of(sorted(self._untaught))
            yield f"Left out {counted(self._untaught.total(), 'episode')} of {tasks}, whose steps have no right answer."
        if self._without_answer:
            yield f"Left out {counted(self._without_answer, 'wrong step')} for which no acceptable action is known."
        if self._rows and all(stem.endswith(_VALIDATION) for stem in self._rows):
            yield "Every world fell to the validation split, so there is no training file. Play more seeds."

    def _path(self, stem: str) -> Path:
        return self._folder / f"{stem}.jsonl"

    def _rows_of(self, episode: StoredEpisode) -> Iterator[tuple[str, dict[str, Any]]]:
        task = installed_task(episode.row["task"])
        teacher = task.teacher() if isinstance(task, HasTeacher) else None
        if task is None or teacher is None:
            self._untaught[episode.row["task"]] += 1
            return
        family, is_test = _family(episode, teacher)
        if is_test and not self._with_test_worlds:
            self._test_episodes += 1
            return
        part = "" if int(digest(family), 16) % _ONE_IN else _VALIDATION
        examples = Examples(episode, task, teacher, self._usual_prompt(task.name))
        # As text and in every row, since a loader settles the columns and their types from the first rows.
        about = {"tools": json.dumps(examples.tools), **{key: episode.row[key] for key in ("episode_id", "world_id")}}
        for t, prompt, chosen, rejected, erred in examples:
            if chosen is None:
                self._without_answer += 1
                continue
            rest = {**about, "t": t, "erred": erred}
            if "sft" in self._formats:
                yield f"sft{part}", {"prompt": prompt, "completion": [chosen], **rest}
            if "preference" in self._formats and rejected is not None:
                yield f"preference{part}", {"prompt": prompt, "chosen": [chosen], "rejected": [rejected], **rest}


def _family(episode: StoredEpisode, teacher: Teacher) -> tuple[str, bool]:
    """A name for all worlds that share a map, a graph or a group of twins, and whether sweeps test on one of them."""
    row = episode.row
    if row["map_id"] is not None:  # the same world under every seed
        return str(row["layout_id"]), True
    seed = teacher.first_seed(episode.spec, row["seed"])
    return f"{row['task']}/{seed}", seed < TEST_SEEDS
