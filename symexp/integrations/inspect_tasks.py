"""Our worlds as tasks of Inspect AI: their samples, tools, usual solver and scorer. See docs/inspect-and-trl.md."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, GenerateConfig
from inspect_ai.scorer import Score, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, TaskState, solver
from inspect_ai.tool import ToolDef, ToolParams
from inspect_ai.util import store

from symexp.config.subset import option_settings
from symexp.core.errors import UsageError
from symexp.core.protocols import Status
from symexp.core.rng import checked_seed
from symexp.core.tools import ToolCall, ToolSpec
from symexp.integrations.inspect_episode import ANSWERS, ENDING, SETUP, InspectEpisode, conditions_of, forget_conditions
from symexp.tasks.registry import get_task

_LIVE: ContextVar[list[InspectEpisode]] = ContextVar("symexp_episode")
"""This sample's episode, in a list so that a tool, which runs in a context of its own, can replace it."""
_STEP_COLUMNS = ("t", "action", "query", "value", "valid", "metric_case", "error", "error_reason")


def inspect_task(
    env: str | Sequence[str],
    seeds: int | Sequence[int],
    prompt: str,
    settings: Mapping[str, object],
    *,
    memory: bool = False,
) -> Task:
    """A number of `seeds` means so many, from 0."""
    chosen = list(range(seeds)) if isinstance(seeds, int) else [checked_seed(int(seed)) for seed in seeds]
    shared = {"prompt": option_settings("prompt", prompt, {}), "memory": memory}
    envs = [option_settings("env", name, settings) for name in ([env] if isinstance(env, str) else env)]
    if not (chosen and envs):
        raise UsageError("There is no world to play. Give at least one env and one seed.")
    forget_conditions()
    samples = [sample for values in envs for sample in _samples({**shared, "env": values}, chosen)]
    first, *others = (get_task(values["task"]) for values in envs)
    names = [name for name in first.metrics if all(name in task.metrics for task in others)]
    config = GenerateConfig(**first.sampling)
    return Task(samples, setup=begin(), solver=play(), scorer=symexp(names), config=config, version=first.version)


def _samples(shared: Mapping[str, Any], seeds: Sequence[int]) -> Iterator[Sample]:
    for number, condition in enumerate(conditions_of(shared["env"])):
        for seed in seeds[:1] if condition.map_id else seeds:  # a map from a file is the same under every seed
            world = condition.world(seed)
            setup = {**shared, "condition": number, "seed": seed, "world_id": world.world_id}
            rollout = InspectEpisode(setup).rollout
            messages = [ChatMessageSystem(content=rollout.opening), ChatMessageUser(content=rollout.turns[0])]
            cluster = get_task(condition.task).graph_of(world) or world.world_id
            metadata = {SETUP: setup, "env": condition.label, "cluster": cluster}
            yield Sample(messages, id=f"{condition.map_id or condition.label} seed {seed}", metadata=metadata)


def _episode() -> InspectEpisode:
    """The store has the last word, since Inspect copies that when it forks or resumes a sample."""
    live, answers = _LIVE.get(), store().get(ANSWERS, [])
    if live[0].answers != answers:
        live[0] = InspectEpisode(live[0].setup, answers)
    return live[0]


def _answer(answer: object) -> str:
    episode = _episode()
    text = episode.answer(answer)
    store().set(ANSWERS, list(episode.answers))
    return text


def _as_tool(spec: ToolSpec) -> Any:
    async def execute(**kwargs: Any) -> str:
        return _answer(_episode().rollout.dialogue.answer(ToolCall(spec.name, kwargs)))

    arguments = {name: {"description": f"The {name}.", **schema} for name, schema in spec.arguments.items()}
    parameters = ToolParams.model_validate({**spec.schema, "properties": arguments})
    # No limit on the output, or Inspect would cut a long summary.
    return ToolDef(execute, spec.name, spec.description, parameters, parallel=False, max_output=0).as_tool()


class _WorldTools:
    async def tools(self) -> list[Any]:
        return list(map(_as_tool, _episode().rollout.dialogue.tools))


def world_tools() -> Any:
    """Returns the tools of the sample's world, for an agent that takes its own: `react(tools=[world_tools()])`."""
    return _WorldTools()


@solver  # type: ignore[untyped-decorator]
def begin() -> Any:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        _LIVE.set([InspectEpisode(state.metadata[SETUP])])
        state.tools = await world_tools().tools()
        return state

    return solve


@solver  # type: ignore[untyped-decorator]
def play() -> Any:
    """Asks the model until the episode is over. As in a sweep, a reply that plays nothing is an invalid step."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        while _episode().rollout.status is None and not state.completed:
            before = len(_episode().answers)
            state = await generate(state, tool_calls="single")
            if state.output.stop_reason == "model_length":
                store().set(ENDING, Status.CONTEXT_OVERFLOW.value)
                break
            if len(_episode().answers) == before:
                state.messages.append(ChatMessageUser(content=_answer(None)))
        return state

    return solve


@scorer(metrics={"*": [mean(), stderr(cluster="cluster")]})  # type: ignore[untyped-decorator]
def symexp(names: Sequence[str]) -> Any:
    """A rate with no step to count is NaN, which Inspect leaves out of its means."""

    async def score(state: TaskState, target: Target) -> Score:
        rollout = InspectEpisode.ended(state.metadata[SETUP], dict(state.store.items())).rollout
        scores: Mapping[str, Any] = rollout.env.scores()
        columns = {name: values for name, values in rollout.env.step_columns().items() if name in _STEP_COLUMNS}
        steps = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        values = {name: math.nan if scores.get(name) is None else float(scores[name]) for name in names}
        about = {"status": rollout.outcome.value, "scores": dict(scores), "steps": steps}
        return Score(value=values, explanation=f"{rollout.outcome} after {len(steps)} steps", metadata=about)

    return score
