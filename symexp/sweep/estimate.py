"""`dry_run=true`: what a plan would take. It calls nothing and writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from symexp.core.terminal import dollars
from symexp.llm.keys import missing_variables
from symexp.llm.pricing import Price, price_of, thinks
from symexp.llm.spec import ModelSpec
from symexp.store.index import Index
from symexp.sweep.options import RunOptions
from symexp.sweep.plan import Plan
from symexp.sweep.setup import Episode
from symexp.sweep.spend import journal_of, past_spend
from symexp.sweep.supervisor import model_key


class _Assumptions(NamedTuple):
    characters_per_token: float
    answer_tokens: int
    reason_tokens: int
    thinking_tokens: int


_LOW = _Assumptions(characters_per_token=4, answer_tokens=5, reason_tokens=15, thinking_tokens=0)
_HIGH = _Assumptions(characters_per_token=2, answer_tokens=20, reason_tokens=150, thinking_tokens=1000)
_METHOD = (
    "Low: no wasted step, terse replies, and every repeated prefix cached.\n"
    f"High: every budget used up, no caching, and {_HIGH.thinking_tokens:,} thinking tokens a call "
    "(or model.max_tokens) for models that think."
)


class _Rehearsal(NamedTuple):
    """The sizes, in characters, that a sound scripted agent meets in one world."""

    steps: int
    budget: int
    turn: float
    mean_note: float
    longest_note: int


@dataclass
class _Usage:
    calls: int = 0
    input_tokens: float = 0
    repeated_tokens: float = 0
    output_tokens: float = 0

    def add(self, episode: Episode, calls: range, turn: float, note: float, assume: _Assumptions) -> None:
        """Call number n, from 0, sends the system prompt, n earlier turns with their replies, and its own turn."""
        assert episode.setup.chat is not None
        prompt, model = episode.setup.chat
        spoken = assume.answer_tokens + assume.reason_tokens * prompt.reasoning
        output = spoken + assume.thinking_tokens * thinks(model)
        if model.max_tokens:
            output = model.max_tokens if assume.thinking_tokens and thinks(model) else min(output, model.max_tokens)
        system, turn, note = (size / assume.characters_per_token for size in (len(prompt.system), turn, note))
        history = (turn + spoken) * sum(calls)
        self.calls += len(calls)
        self.input_tokens += history + (system + turn + note) * len(calls)
        self.repeated_tokens += history + system * len(calls)
        self.output_tokens += output * len(calls)


@dataclass
class _Forecast:
    episodes: Counter[str] = field(default_factory=Counter)
    low: _Usage = field(default_factory=_Usage)
    high: _Usage = field(default_factory=_Usage)


def describe_plan(plan: Plan, options: RunOptions) -> Iterator[str]:
    stored = Index(options.folder)
    forecasts: dict[str, _Forecast] = defaultdict(_Forecast)
    keys = {setup: model_key(setup.chat.model) if setup.chat else "" for setup in plan.setups}
    models = {keys[setup]: setup.chat.model for setup in plan.setups if setup.chat}
    rehearsals: dict[object, _Rehearsal] = {}
    for episode in plan:
        setup, forecast = episode.setup, forecasts[keys[episode.setup]]
        done = episode.episode_id in stored
        forecast.episodes["done" if done else "to do"] += 1
        if setup.chat and not done:
            world = (setup.columns["env_id"], episode.seed, repr(setup.agent.settings))
            sizes = rehearsals.get(world) or rehearsals.setdefault(world, _rehearse(episode))
            answered = len(journal_of(options.folder, episode.episode_id).answers)
            forecast.low.add(episode, range(answered, sizes.steps), sizes.turn, sizes.mean_note, _LOW)
            forecast.high.add(episode, range(answered, sizes.budget), sizes.turn, sizes.longest_note, _HIGH)

    to_do = sum(forecast.episodes["to do"] for forecast in forecasts.values())
    yield f"Dry run: {len(plan):,} episodes, {to_do:,} to do and {len(plan) - to_do:,} already done in {options.out}."
    ranges = []
    for key, forecast in forecasts.items():
        yield ""
        title = models[key].title if key else "Scripted agents"
        yield f"{title}: {forecast.episodes['to do']:,} to do, {forecast.episodes['done']:,} done"
        if key and forecast.episodes["to do"]:
            ranges.append(_dollar_range(price_of(models[key]), forecast))
            yield from _model_lines(models[key], forecast, ranges[-1])
    if models:
        low, high = (sum(bounds[end] for bounds in ranges if bounds) for end in (0, 1))
        unknown = ", and more for models of unknown price" if None in ranges else ""
        cap = "" if options.max_cost is None else f" The cap, which includes that, is {dollars(options.max_cost)}."
        yield f"\nStill to spend: {dollars(low)} to {dollars(high)}{unknown}."
        yield f"Spent on these episodes so far: {dollars(sum(past_spend(plan, options.folder).values()))}.{cap}"
        yield _METHOD


def _rehearse(episode: Episode) -> _Rehearsal:
    cell, dialogue = episode.setup.cell, episode.setup.dialogue()
    world, agent = cell.world(episode.seed), cell.sound_agent()
    env = world.make_env()
    observation = env.reset()
    agent.reset(episode.agent_seed)
    turns = [dialogue.turn(observation)]
    while env.status is None:
        observation = env.step(agent.act(observation))
        turns.append(dialogue.turn(observation))
    notes = [len(turn.note) for turn in turns]
    mean_turn = sum(len(turn.text) for turn in turns) / len(turns)
    return _Rehearsal(len(turns) - 1, world.budget, mean_turn, sum(notes) / len(notes), max(notes))


def _dollar_range(price: Price | None, forecast: _Forecast) -> tuple[float, float] | None:
    if price is None:
        return None
    low, high = forecast.low, forecast.high
    fresh = price.of(low.input_tokens - low.repeated_tokens, low.output_tokens)
    cached = replace(price, input=price.cached_input).of(low.repeated_tokens, 0)
    return fresh + cached, price.of(high.input_tokens, high.output_tokens)


def _model_lines(model: ModelSpec, forecast: _Forecast, bounds: tuple[float, float] | None) -> Iterator[str]:
    for name in ("calls", "input_tokens", "output_tokens"):
        low, high = (getattr(usage, name) for usage in (forecast.low, forecast.high))
        yield f"  {name.replace('_', ' '):<14}{low:,.0f} to {high:,.0f}"
    unknown = "unknown; set model.input_price and model.output_price"
    yield f"  {'cost':<14}" + (f"{dollars(bounds[0])} to {dollars(bounds[1])}" if bounds else unknown)
    if missing := missing_variables(model):
        yield f"  {'key':<14}{', '.join(missing)} is not set"
