"""What a worker does: plays episodes and returns their rows."""

import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from symexp import __version__
from symexp.agents.chat import ChatAgent
from symexp.agents.own import CustomAgent
from symexp.core.chat import Model
from symexp.core.errors import StorageError
from symexp.core.ids import canonical
from symexp.core.protocols import Env, Failure, Status, World
from symexp.core.rollout import Rollout
from symexp.models.failures import ProviderError, Stopped
from symexp.models.journalled import JournalledModel, NoModel, Order
from symexp.models.spec import PRICING
from symexp.store.batch import Batch, BatchBuilder
from symexp.store.journal import Journal
from symexp.store.migrations import marks_of_resumed
from symexp.store.plays import AND
from symexp.store.running import STOP_ALL
from symexp.sweep.context import RunContext, recorded_model
from symexp.sweep.spec import Episode, EpisodeSpec

_NO_MODEL = {
    **dict.fromkeys(("calls", "truncated_replies", "dropped_turns"), 0),
    **dict.fromkeys(("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens"), 0),
    "cost": 0.0,
    "server_truncated": False,
}


def play_episodes(context: RunContext, episodes: Sequence[Episode]) -> Batch:
    """An episode that fails is recorded as a failed try, and the others go on."""
    job = _Job(context)
    for episode in episodes:
        try:
            job.play(episode)
        except Stopped:
            continue
        except StorageError as error:
            context.state.raise_flag(STOP_ALL, str(error))
        except ProviderError as error:
            job.fail(episode, Failure.PROVIDER_ERROR, str(error))
        except (Exception, SystemExit) as error:
            job.fail(episode, Failure.AGENT_ERROR, f"{type(error).__name__}: {error}", traceback.format_exc())
    return job.results.batch()


def failed_job(context: RunContext, episode: Episode, message: str) -> Batch:
    job = _Job(context)
    job.fail(episode, Failure.AGENT_ERROR, message)
    return job.results.batch()


class _Job:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.results = BatchBuilder()
        self._made_by = cache(lambda setup: setup.made_by())
        self._last_world: tuple[object, World] | None = None

    def play(self, episode: Episode) -> None:
        world = self._world(episode)
        env = episode.setup.make_env(world)
        if episode.setup.chat:
            self._play_with_model(episode, env, world)
        else:
            self._play_scripted(episode, env, world)
        if episode.setup.origin:
            self.results.rows["forks"].add({"episode_id": episode.episode_id, **episode.setup.origin})

    def fail(self, episode: Episode, status: Failure, message: str, trace: str | None = None) -> None:
        message, trace = _storable(message), trace and _storable(trace)
        self.results.rows["attempts"].add(
            {
                "episode_id": episode.episode_id,
                "system_id": episode.setup.columns["system_id"],
                "status": status,
                "message": message,
                "traceback": trace,
                "time": datetime.now(UTC),
                "symexp_version": __version__,
            }
        )
        topic = f"{episode.setup.columns['model'] or episode.setup.agent.name} {status}"
        self._context.state.post("failure", topic=topic, text=f"{status} for {episode}: {message}")

    def _world(self, episode: Episode) -> World:
        """Systems meet a world one after another, so the last one is worth keeping."""
        key = (episode.setup.columns["env_id"], episode.seed)
        if self._last_world is None or self._last_world[0] != key:
            self._last_world = key, episode.setup.condition.world(episode.seed)
        return self._last_world[1]

    def _play_scripted(self, episode: Episode, env: Env[Any, Any], world: World) -> None:
        started = time.perf_counter()
        agent = episode.setup.wrap_agent(episode.setup.agent.build(world), env)
        status = Rollout(env).play(agent, episode.agent_seed)
        # A user's class may call a model of its own, so what it spent is unknown.
        usage: Mapping[str, object] = _NO_MODEL if episode.setup.agent.is_built_in else {}
        outcome = {"status": status, "seconds": time.perf_counter() - started, **usage}
        self.results.add_episode({**episode.columns, **outcome}, world, env)
        self.results.add_play(episode.episode_id, self._made_by(episode.setup))

    def _play_with_model(self, episode: Episode, env: Env[Any, Any], world: World) -> None:
        setup, episode_id = episode.setup, episode.episode_id
        model, pool = setup.model, self._context.pool(setup.model, setup.task)
        made_by = setup.made_by(pool.weights)
        most_calls, order = max(1, world.budget - setup.given_steps), _order_of(setup)
        with recorded_model(self._context, setup, episode_id, most_calls, order, made_by) as (recorder, warn):
            started = time.perf_counter()
            status, agent = _play_with(recorder, episode, env, world, warn)
            seconds = time.perf_counter() - started + recorder.replayed_seconds
        if status is Status.UNREADABLE_REPLIES and recorder.calls:
            last = (recorder.calls[-1]["reply"] or "")[:80]
            text = f"{episode} ended after too many replies without a valid answer. The last began: {last!r}"
            self._context.state.post("warning", topic=f"{model.title} {status}", text=text)
        elif status is Status.CONTEXT_OVERFLOW:
            advice = " With model.on_overflow=drop_oldest it would go on without its oldest turns."
            warn(f"an episode outgrew the context, and counts as unsolved.{advice if setup.agent.is_chat else ''}")
        outcome: dict[str, object] = {"status": status, "seconds": seconds, "calls": len(recorder.calls)}
        outcome |= recorder.totals() | agent.flags.columns()
        self.results.add_episode({**episode.columns, **outcome}, world, env)
        served_by = AND.join(sorted({call["served_by"] for call in recorder.calls} - {None}))
        self.results.add_play(episode_id, made_by | ({"served_by": served_by} if served_by else {}))
        for call in recorder.calls:
            self.results.rows["calls"].add({"episode_id": episode_id, **call})
        marks = marks_of_resumed(agent.flags.misread_replies, agent.flags.has_legacy_thinking, recorder.replayed_from)
        self.results.add_metrics(episode_id, marks)
        access = model.model_dump(include={*PRICING, "api_key_env"}, exclude_none=True)
        if access or pool.is_paid:
            self.results.rows["bills"].add({"episode_id": episode_id, **recorder.bill(), "settings": canonical(access)})


def follows_from(journal: Path, episode: Episode, *, to_its_end: bool) -> bool:
    """Whether today's code asks just what the journal answers: to the episode's end, or else as far as it goes."""
    world, model = episode.setup.condition.world(episode.seed), NoModel()
    try:
        recorder = JournalledModel(model, Journal(journal), lambda *_: None, _order_of(episode.setup))
        _play_with(recorder, episode, episode.setup.make_env(world), world, lambda _: None)
    except (Exception, SystemExit):  # a user's agent may raise anything, or wrap what its model raised
        return model.was_asked and not to_its_end
    return not (model.was_asked and to_its_end)


def _play_with(
    recorder: JournalledModel, episode: Episode, env: Env[Any, Any], world: World, warn: Callable[[str], None]
) -> tuple[Status, ChatAgent[Any, Any] | CustomAgent]:
    setup = episode.setup
    agent = model_agent(setup, world, setup.wrap_model(recorder, env), warn)
    rollout = Rollout(env, setup.dialogue().unreadable_limit)
    return rollout.play(setup.wrap_agent(agent, env), episode.agent_seed), agent


def _order_of(setup: EpisodeSpec) -> Order:
    """A user's agent may make the calls of one step from several threads."""
    return "calls" if setup.agent.is_chat else "steps"


def model_agent(
    setup: EpisodeSpec, world: World, model: Model, warn: Callable[[str], None]
) -> ChatAgent[Any, Any] | CustomAgent:
    assert setup.chat is not None
    if not setup.agent.is_chat:
        return CustomAgent(setup.agent.build(world), model, setup.dialogue, warn)
    return ChatAgent(
        model,
        setup.dialogue,
        drop_oldest=setup.chat.model.on_overflow == "drop_oldest",
        warn=warn,
        tool_calls=setup.chat.tool_calls,
        window=setup.agent.chat_settings.window,
        keep_thinking=setup.agent.chat_settings.keep_thinking,
    )


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()
