"""Puts a sampled step to the model again at each rung, and judges the answers."""

from collections.abc import Callable, Iterator
from typing import Any

from symexp.agents.codec import TRIES_AT_THE_LIMIT, Codec, OutputExhausted
from symexp.agents.flags import Flags
from symexp.agents.history import extended
from symexp.core.chat import WITHHELD, ContextOverflow, Request
from symexp.diagnosis.sample import SampledEpisode, SampledStep
from symexp.models.journalled import JournalledModel
from symexp.store.schemas import PLACEBO, Asked

Row = dict[str, Any]


def codec_of(visit: SampledEpisode) -> Codec:
    setup = visit.episode.setup
    assert setup.chat is not None
    return Codec(setup.dialogue(), setup.chat.tool_calls)


def requests(visit: SampledEpisode, step: SampledStep) -> Iterator[tuple[int, Request]]:
    """Yields each rung's. The longest note goes first, so that nothing is paid for a step that it makes too long."""
    codec, seed = codec_of(visit), visit.episode.agent_seed
    *earlier, last = step.messages
    for rung, note in reversed(_notes(step).items()):
        if note is not None:
            # A model that samples here draws afresh at each rung, as one at a provider does.
            attempt = 2 + (rung - PLACEBO) * TRIES_AT_THE_LIMIT
            options = {"attempt": attempt, "is_optional": True, "ends_with_note": True}
            yield rung, codec.request([*earlier, extended(last, note)], step.probe.t, seed, **options)


def _notes(step: SampledStep) -> dict[int, str | None]:
    return {PLACEBO: step.probe.placebo, **dict(enumerate(step.probe.notes))}


def ask(visit: SampledEpisode, recorder: JournalledModel, warn: Callable[[str], None]) -> list[Row]:
    """Asks about each sampled step, and returns the rows of the diagnoses table."""
    about = {key: visit.row[key] for key in ("episode_id", "system_id")} | {"episode_seconds": visit.row["seconds"]}
    flags = Flags(warn, visit.episode.setup.task.answer_field)
    return [{**about, "t": step.probe.t, **row} for step in visit.steps for row in _rungs(visit, step, recorder, flags)]


def _rungs(visit: SampledEpisode, step: SampledStep, recorder: JournalledModel, flags: Flags) -> list[Row]:
    if not step.probe.notes:
        return [{"rung": 0, "status": Asked.NO_RIGHT_MOVE}]
    codec = codec_of(visit)
    rows = {rung: {"rung": rung, "note": note, "status": Asked.HAD_IT} for rung, note in _notes(step).items()}
    for rung, request in requests(visit, step):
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
