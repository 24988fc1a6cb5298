"""What work has cost so far and what the rest will take, for the cap and for dry runs. It calls and writes nothing.

`run` and `fork` foresee their calls by simulation and by stored episodes. `diagnose` fills a `Forecast` of its own.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean
from typing import Any, NamedTuple

from symexp.core.chat import Turn
from symexp.core.protocols import Env
from symexp.core.rollout import Rollout
from symexp.core.task import HasAssistance
from symexp.io.columns import aligned
from symexp.io.terminal import dollars, listed
from symexp.models.backends import backend_of
from symexp.models.pricing import FREE
from symexp.models.spec import ModelSpec
from symexp.store.folder import Folder
from symexp.store.index import Index
from symexp.store.journal import Journal
from symexp.sweep import preflight
from symexp.sweep.climb import Climb
from symexp.sweep.context import model_key
from symexp.sweep.plan import Plan, RunOptions
from symexp.sweep.spec import Episode, EpisodeSpec, WorkItem
from symexp.sweep.stale import Stale


def past_spend(items: Iterable[WorkItem], folder: Folder) -> dict[str, float]:
    """Returns the dollars that a cap must count for each of these episodes with a model, in their order.

    A journal has every request. Where one has been deleted, the tables serve.
    """
    usage = {key: rest for key, *rest in folder.rows("episodes", "episode_id", "cost", "input_tokens", "output_tokens")}
    bills = folder.rows("bills", "episode_id", "billed", "unknown_at_most")
    billed = {key: known + (unknown or 0) for key, known, unknown in bills}
    price_of = cache(lambda setup: backend_of(setup.model).price() or FREE)
    spent = {}
    for item in items:
        episode_id, price = item.episode_id, price_of(item.setup)
        cost, input_tokens, output_tokens = usage.get(episode_id, (0, 0, 0))
        if cost is None:  # its model had no price then
            cost = price.of(input_tokens or 0, output_tokens or 0)
        journalled = Journal(folder.journal(episode_id)).record.most_spent(price.of)
        spent[episode_id] = max(journalled, cost, billed.get(episode_id, 0))
    return spent


@dataclass
class Tokens:
    calls: int = 0
    input_tokens: float = 0
    repeated_tokens: float = 0
    """The part of the input that a provider's cache can serve."""
    output_tokens: float = 0


@dataclass
class Forecast:
    """One model's part. At the low end all that is repeated is cached, and at the high end nothing is."""

    model: ModelSpec
    low: Tokens = field(default_factory=Tokens)
    high: Tokens = field(default_factory=Tokens)

    def dollars(self) -> tuple[float, float] | None:
        """Returns None if the model has no known price."""
        if (price := backend_of(self.model).price()) is None:
            return None
        dearer = self.high.input_tokens if price.cache_write > price.input else 0
        return (
            price.of(self.low.input_tokens, self.low.output_tokens, cached=self.low.repeated_tokens),
            price.of(self.high.input_tokens, self.high.output_tokens, written=dearer),
        )

    def lines(self, more: Sequence[tuple[str, str]] = ()) -> Iterator[str]:
        """Yields its table, with `more` rows below the cost."""
        rows = []
        if self.high.calls or not more:
            for name in ("calls", "input_tokens", "output_tokens"):
                low, high = (getattr(end, name) for end in (self.low, self.high))
                rows.append((name.replace("_", " "), _span(f"{low:,.0f}", f"{high:,.0f}")))
            if bounds := self.dollars():
                rows.append(("cost", _span(*map(dollars, bounds))))
            else:
                rows.append(("cost", "unknown; set model.input_price and model.output_price"))
        rows += more
        if missing := backend_of(self.model).missing_variables():
            rows.append(("key", f"{', '.join(missing)} is not set"))
        yield from (f"  {line}" for line in aligned(rows))


def still_to_spend(forecasts: Sequence[Forecast], *, has_unknown_part: bool = False) -> str:
    """Returns the range of the whole in words."""
    ranges = [forecast.dollars() for forecast in forecasts]
    low, high = (sum(bounds[end] for bounds in ranges if bounds) for end in (0, 1))
    span = _span(dollars(low), dollars(high))
    if not (has_unknown_part or None in ranges):
        return span
    return f"{span}, and an unknown amount more" if high else "unknown"


def cap_sentence(cap: float | None) -> str:
    return "" if cap is None else f" The cap, which includes that, is {dollars(cap)}."


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


class _PastEpisode(NamedTuple):
    env_id: str
    budget: int
    cost: float


class PastCosts:
    def __init__(self, folder: Folder) -> None:
        self.unpriced: set[str] = set()
        self._by_system: dict[tuple[str, str], list[_PastEpisode]] = defaultdict(list)
        self._likely: dict[tuple[str, str, int], float] = {}
        columns = ("episode_id", "system_id", "task", "env_id", "budget", "cost")
        for episode_id, system_id, task, env_id, budget, cost in folder.rows("episodes", *columns):
            if cost is None:
                self.unpriced.add(episode_id)
            elif cost:
                self._by_system[system_id, task].append(_PastEpisode(env_id, budget, cost))

    def likely(self, setup: EpisodeSpec, sizes: "_Rehearsal") -> float | None:
        """Returns the mean cost of the system's episodes in this condition, or else in any, scaled to this budget.

        Every call sends the history, so the cost grows with the square of the budget, until the window is full.
        """
        system_id, env_id = setup.columns["system_id"], setup.columns["env_id"]
        key = system_id, env_id, sizes.budget
        if key not in self._likely:
            past = self._by_system.get((system_id, setup.columns["task"]))
            if not past:
                return None
            past = [one for one in past if one.env_id == env_id] or past
            system_in_turns, window = sizes.system / max(1, sizes.turn), _window(setup)

            def turns_sent(steps: int) -> float:
                most = min(steps, window)
                return steps * (system_in_turns + most) - most**2 / 2

            rate = fmean(one.cost for one in past) / fmean(turns_sent(one.budget) for one in past)
            self._likely[key] = rate * turns_sent(sizes.budget)
        return self._likely[key]


class _Assumptions(NamedTuple):
    characters_per_token: float
    answer_tokens: int
    reason_tokens: int
    thinking_tokens: int


_LOW = _Assumptions(characters_per_token=4, answer_tokens=5, reason_tokens=15, thinking_tokens=0)
_HIGH = _Assumptions(characters_per_token=2, answer_tokens=20, reason_tokens=150, thinking_tokens=1000)
_METHOD = (
    "Low: no wasted step, terse replies, and every repeated prefix cached.\n"
    f"High: every budget and retry used up, no caching, and {_HIGH.thinking_tokens:,} thinking tokens a call "
    "(or model.max_tokens) for models that think."
)


class _Rehearsal(NamedTuple):
    """The sizes, in characters, that the reference agent meets in one world."""

    budget: int
    fewest_calls: int
    most_calls: int
    system: float
    """With the turn that opens a history, which may be a hand-over."""
    turn: float
    mean_note: float
    longest_note: int
    longest_history: int
    """In turns, before a split or a summary starts it afresh."""


def _add_calls(
    tokens: Tokens, setup: EpisodeSpec, calls: range, sizes: _Rehearsal, note: float, assume: _Assumptions
) -> None:
    """Call number n of a history, from 0, sends the system prompt, n earlier turns with replies, and its turn."""
    assert setup.chat is not None
    prompt, model, _ = setup.chat
    thinks = backend_of(model).thinks()
    spoken = assume.answer_tokens + assume.reason_tokens * prompt.reasoning
    output = spoken + assume.thinking_tokens * thinks
    if model.max_tokens:
        output = model.max_tokens if assume.thinking_tokens and thinks else min(output, model.max_tokens)
    system, turn, note = (size / assume.characters_per_token for size in (sizes.system, sizes.turn, note))
    earlier, window = [call % sizes.longest_history for call in calls], _window(setup)
    kept = sum(min(turns, window) for turns in earlier)
    unmoved = sum(turns for turns in earlier if turns <= window)  # a window that slides defeats the cache
    tokens.calls += len(calls)
    if setup.agent.chat_settings.keep_thinking and output > spoken:
        tokens.input_tokens += (output - spoken + note) * unmoved  # its note stays with the thinking
    tokens.input_tokens += (turn + spoken) * kept + (system + turn + note) * len(calls)
    tokens.repeated_tokens += (turn + spoken) * unmoved + system * len(calls)
    tokens.output_tokens += output * len(calls)


@dataclass(eq=False)
class _Work:
    """What is left for one model, or for the scripted agents."""

    forecast: Forecast | None
    episodes: Counter[str] = field(default_factory=Counter)
    likely: list[float | None] = field(default_factory=list)
    """Dollars for each episode to do, where the folder has finished ones of its system."""
    harnesses: set[str] = field(default_factory=set)
    """Users' classes that borrow the model. How often they call it is their own affair."""

    def lines(self) -> Iterator[str]:
        title = self.forecast.model.title if self.forecast else "Scripted agents"
        yield from ("", f"{title}: {self.episodes['to do']:,} to do, {self.episodes['done']:,} done")
        more = []
        if self.harnesses:
            more.append(("not foreseen", f"the calls of {listed(sorted(self.harnesses))}; run one seed first"))
        if likely := _likely(self.likely):
            more.append(("likely", f"{dollars(likely)}, from what its finished episodes cost"))
        if self.forecast and self.episodes["to do"]:
            yield from self.forecast.lines(more)


def describe_plan(plan: Plan, options: RunOptions, stored: Index, stale: Stale) -> Iterator[str]:
    """Yields the lines of a dry run."""
    afresh = {episode.episode_id for episode in stale.afresh}
    climb = Climb(plan, options.folder, is_on=options.climb)
    plan = climb.needed()
    past = PastCosts(options.folder)
    work = _work_left(plan, options.folder, past, stored, afresh)
    parts = list(dict.fromkeys(work.values()))
    to_do = sum(part.episodes["to do"] for part in parts)
    yield f"Dry run: {len(plan):,} episodes, {to_do:,} to do and {len(plan) - to_do:,} already done in {options.out}."
    yield from stale.describe()
    yield from climb.notes()
    if type(plan) is Plan and len({setup.columns["system_id"] for setup in plan.setups}) > 1:
        from symexp.sweep.design import design_warnings  # slow to import

        yield from design_warnings(plan)
    if to_do and climb.has_ladder:
        yield "The figures below are for a climb to the top. A system that clearly fails stops sooner, and costs less."
    yield from (line for part in parts for line in part.lines())
    if not (models := [part.forecast.model for part in parts if part.forecast]):
        return
    is_untracked = any(setup.has_untracked_cost for setup in plan.setups)
    forecasts = [part.forecast for part in parts if part.forecast and part.episodes["to do"]]
    amount = still_to_spend(forecasts, has_unknown_part=is_untracked or any(part.harnesses for part in parts))
    if (likely := _likely([one for part in parts for one in part.likely])) and not is_untracked:
        amount = f"about {dollars(likely)}, going by the finished episodes of the same systems in this folder"
    yield f"\nStill to spend: {amount}."
    spent = sum(past_spend(plan.with_models(), options.folder).values())
    yield f"Spent on these episodes so far: {_so_far(plan, past, spent)}.{cap_sentence(options.max_cost)}"
    yield _METHOD
    yield from dict.fromkeys(filter(None, (backend_of(model).price_source() for model in models)))
    yield from preflight.notices([setup for setup in plan.setups if work[setup].episodes["to do"]])


def _work_left(
    plan: Plan, folder: Folder, past: PastCosts, stored: Index, afresh: Collection[str]
) -> dict[EpisodeSpec, _Work]:
    """Returns each setup's part of the work. The setups of one model share theirs."""
    by_model: dict[str | None, _Work] = {}
    work = {}
    for setup in plan.setups:
        own = _Work(setup.chat and Forecast(setup.chat.model))
        work[setup] = by_model.setdefault(setup.chat and model_key(setup.chat.model), own)
    rehearsals: dict[object, _Rehearsal] = {}
    for episode in plan:
        setup, part, episode_id = episode.setup, work[episode.setup], episode.episode_id
        is_done = episode_id in stored and episode_id not in afresh
        part.episodes["done" if is_done else "to do"] += 1
        if is_done or not (setup.chat and part.forecast):
            continue
        world = (setup.columns["env_id"], episode.seed, repr(setup.agent), setup.chat.prompt.system)
        sizes = rehearsals.get(world) or rehearsals.setdefault(world, _rehearse(episode))
        journalled = 0 if episode_id in afresh else len(Journal(folder.journal(episode_id)).record.answers)
        answered = setup.given_steps // setup.agent.moves_per_reply + journalled
        if setup.agent.is_chat:
            _add_calls(part.forecast.low, setup, range(answered, sizes.fewest_calls), sizes, sizes.mean_note, _LOW)
            _add_calls(part.forecast.high, setup, range(answered, sizes.most_calls), sizes, sizes.longest_note, _HIGH)
        else:
            part.harnesses.add(setup.agent.name)
        likely = past.likely(setup, sizes)
        # Where a sweep was cut short, the finished episodes are the short ones, and say little about the rest.
        part.likely.append(None if journalled else likely)
    return work


def _window(setup: EpisodeSpec) -> float:
    window = setup.agent.chat_settings.window
    return math.inf if window is None else window


def _likely(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else sum(filter(None, costs))


def _so_far(plan: Plan, past: PastCosts, known: float) -> str:
    blind = plan.only(lambda one: backend_of(one.model).price() is None if one.chat else one.has_untracked_cost)
    if any(episode.episode_id in past.unpriced for episode in blind):
        return f"over {dollars(known)}" if known else "unknown"
    return dollars(known)


class _Listener:
    """Plays as the reference agent does, and notes what a model would have been told."""

    def __init__(self, setup: EpisodeSpec, env: Env[Any, Any]) -> None:
        self._setup, self._env, self._agent = setup, env, setup.task.reference_agent()
        self.turns: list[Turn] = []
        self.calls = 0

    def reset(self, seed: int) -> None:
        self.dialogue = self._setup.dialogue()
        self._agent.reset(seed)

    def act(self, observation: object) -> object:
        self.turns.append(self.dialogue.turn(observation))
        task = self._setup.task
        self.calls += not (self._setup.agent.assist and isinstance(task, HasAssistance) and task.is_assisted(self._env))
        return self._agent.act(observation)


def _rehearse(episode: Episode) -> _Rehearsal:
    splits, world = episode.setup.agent.splits, episode.setup.condition.world(episode.seed)
    env = episode.setup.make_env(world)
    listener = _Listener(episode.setup, env)
    Rollout(env).play(listener, episode.agent_seed)
    turns, dialogue = listener.turns, listener.dialogue
    openings = [len(turn.restart) + len(turn.text) for turn in turns if turn.restart] or [len(dialogue.system)]
    texts = [len(turn.text) for turn in turns if not turn.restart] or [0]
    notes = [len(turn.note) for turn in turns] or [0]
    fewest_calls = math.ceil(listener.calls / episode.setup.agent.moves_per_reply)
    most_calls = world.budget + dialogue.spare_calls * splits
    longest_history = max(1, math.ceil(world.budget / len(openings)))
    sizes = (fmean(openings), fmean(texts), fmean(notes), max(notes))
    return _Rehearsal(world.budget, fewest_calls, most_calls, *sizes, longest_history)
