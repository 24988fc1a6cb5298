"""Puts a sampled step to the model again at each rung and judges the answers, or foresees what that will cost."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from symexp.agents.codec import TRIES_AT_THE_LIMIT, Codec, OutputExhausted
from symexp.agents.flags import Flags
from symexp.agents.history import extended, length
from symexp.core.chat import WITHHELD, ContextOverflow, Request
from symexp.diagnosis.sample import SampledEpisode, SampledStep
from symexp.io.terminal import counted, dollars
from symexp.models.journalled import JournalledModel, NoModel, NotAsked
from symexp.models.pricing import CHARACTERS_PER_TOKEN
from symexp.store.folder import Folder
from symexp.store.journal import Journal
from symexp.store.schemas import PLACEBO, Asked
from symexp.sweep.estimate import Forecast, Tokens, cap_sentence, past_spend, still_to_spend

Row = dict[str, Any]
_NOTE_CHARACTERS_PER_TOKEN = 1.5  # coordinates take a token for nearly every character
_METHOD = (
    "Tokens go by what the run used at the same steps. Low: every repeated prefix is cached. "
    "High: nothing is cached, and each reply is as long as the longest at those steps."
)


def _codec_of(sampled: SampledEpisode) -> Codec:
    setup = sampled.setup
    assert setup.chat is not None
    return Codec(setup.dialogue(), setup.chat.tool_calls)


def _requests(sampled: SampledEpisode, step: SampledStep) -> Iterator[tuple[int, Request]]:
    """Yields each rung's. The longest note goes first, so that nothing is paid for a step that it makes too long."""
    codec, seed = _codec_of(sampled), sampled.episode.agent_seed
    *earlier, last = step.messages
    for rung, note in reversed(_notes(step).items()):
        if note is not None:
            # A model that samples here draws afresh at each rung, as one at a provider does.
            attempt = 2 + (rung - PLACEBO) * TRIES_AT_THE_LIMIT
            options = {"attempt": attempt, "is_optional": True, "ends_with_note": True}
            yield rung, codec.request([*earlier, extended(last, note)], step.probe.t, seed, **options)


def _notes(step: SampledStep) -> dict[int, str | None]:
    return {PLACEBO: step.probe.placebo, **dict(enumerate(step.probe.notes))}


def ask(sampled: SampledEpisode, recorder: JournalledModel, warn: Callable[[str], None]) -> list[Row]:
    """Asks about each sampled step, and returns the rows of the diagnoses table."""
    about = {key: sampled.row[key] for key in ("episode_id", "system_id")} | {"episode_seconds": sampled.row["seconds"]}
    flags = Flags(warn, sampled.setup.task.answer_field)
    return [
        {**about, "t": step.probe.t, **row} for step in sampled.steps for row in _rungs(sampled, step, recorder, flags)
    ]


def _rungs(sampled: SampledEpisode, step: SampledStep, recorder: JournalledModel, flags: Flags) -> list[Row]:
    if not step.probe.notes:
        return [{"rung": 0, "status": Asked.NO_RIGHT_MOVE}]
    codec = _codec_of(sampled)
    rows = {rung: {"rung": rung, "note": note, "status": Asked.HAD_IT} for rung, note in _notes(step).items()}
    for rung, request in _requests(sampled, step):
        first_call = len(recorder.calls)
        try:
            parsed = codec.ask(recorder, request, flags.note_reply)
        except ContextOverflow:
            return [rows[rung] | {"status": Asked.TOO_LONG}]
        except OutputExhausted:
            return [rows[rung] | {"status": Asked.CUT_OFF}]
        if parsed.reply.finish_reason == WITHHELD:
            return [rows[rung] | {"status": Asked.WITHHELD}]
        action = codec.first_action(parsed.answers)
        judged = {"action": None if action is None else str(action), "acceptable": action in step.probe.acceptable}
        paid = {"reply": recorder.calls[-1]["reply"], **recorder.totals(first_call)}
        rows[rung] |= {"status": Asked.ANSWERED, **judged, **paid}
    return list(rows.values())


def from_journal(sampled: SampledEpisode, journals: Folder) -> list[Row] | None:
    """Returns the episode's rows without a call, or None if the journal lacks an answer."""
    with suppress(NotAsked):
        return ask(sampled, _reader(sampled, journals), lambda _: None)
    return None


def describe_sample(
    sample: Mapping[str, Sequence[SampledEpisode]], journals: Folder, names: Mapping[str, str], cap: float | None
) -> Iterator[str]:
    """Yields the lines of a dry run. It calls nothing and writes nothing."""
    episodes = list(chain.from_iterable(sample.values()))
    steps = sum(len(sampled.steps) for sampled in episodes)
    yield f"Dry run: {counted(steps, 'step')} of {counted(len(sample), 'system')}, each asked again at every rung."
    forecasts = []
    for system_id in (system_id for system_id in names if system_id in sample):
        forecast = _forecast(sample[system_id], journals)
        yield from ("", f"{names[system_id]}: {counted(forecast.low.calls, 'call')} to make")
        if forecast.low.calls:
            forecasts.append(forecast)
            yield from forecast.lines()
    yield f"\nStill to spend: {still_to_spend(forecasts)}."
    spent = sum(past_spend(episodes, journals).values())
    yield f"Spent on diagnosing these episodes so far: {dollars(spent)}.{cap_sentence(cap)}"
    yield _METHOD


def _forecast(episodes: Sequence[SampledEpisode], journals: Folder) -> Forecast:
    """Returns what the unanswered rungs of one system will take."""
    low, longest_output = Tokens(), 0.0
    for sampled in episodes:
        reader, cached = _reader(sampled, journals), 0.0
        for step in sampled.steps:
            stored = length(step.messages)
            tokens = step.call["input_tokens"] or stored / CHARACTERS_PER_TOKEN
            output = step.call["output_tokens"] or len(step.call["reply"] or "") / CHARACTERS_PER_TOKEN
            for request in _unanswered(sampled, step, reader):
                history = tokens * length(step.messages[:-1]) / stored
                low.calls += 1
                low.input_tokens += tokens + (request.characters - stored) / _NOTE_CHARACTERS_PER_TOKEN
                low.repeated_tokens += min(cached, history)
                low.output_tokens += output
                longest_output, cached = max(longest_output, output), history
    return Forecast(episodes[0].setup.model, low, replace(low, output_tokens=low.calls * longest_output))


def _reader(sampled: SampledEpisode, journals: Folder) -> JournalledModel:
    return JournalledModel(NoModel(), Journal(journals.journal(sampled.episode_id)), lambda *_: None, "any")


def _unanswered(sampled: SampledEpisode, step: SampledStep, reader: JournalledModel) -> Iterator[Request]:
    codec = _codec_of(sampled)
    for _, request in _requests(sampled, step):
        try:
            if codec.ask(reader, request, lambda _: None).reply.finish_reason == WITHHELD:
                return
        except (ContextOverflow, OutputExhausted):
            return
        except NotAsked:
            yield request
