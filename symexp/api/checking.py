"""Tests an agent or a task of one's own against its protocol."""

import json
import pickle
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from symexp.agents.codec import reply_naming
from symexp.agents.own import CustomAgent, WantsModel
from symexp.config.composer import Composer
from symexp.config.subset import option_settings, usual_settings
from symexp.core.chat import Reply, Request
from symexp.core.errors import UsageError, suggest
from symexp.core.ids import canonical
from symexp.core.prompts import Prompt, PromptSet
from symexp.core.protocols import Agent, EnvConfig, Informed
from symexp.core.rollout import Rollout, TextRollout
from symexp.core.task import BaseTask, Metric
from symexp.core.tool_task import Task
from symexp.core.tools import ToolSpec
from symexp.store.batch import BatchBuilder
from symexp.store.episodes import episodes_in
from symexp.sweep.agents import checked_instance
from symexp.tasks.registry import get_task, read_conditions, task_names

_SEEDS = (0, 1, 0)


def check_agent(agent: Agent[Any, Any], *, repeatable: bool = True) -> None:
    """Plays three short episodes of each of the agent's `tasks`, and raises `UsageError` at the first fault."""
    name, usual = type(checked_instance(agent)).__name__, usual_settings()["env"]["task"]
    tasks = getattr(type(agent), "tasks", (usual,))
    if not isinstance(tasks, tuple) or not tasks:
        raise UsageError(f'{name}.tasks cannot be {tasks!r}. It is a tuple of task names, such as ("{usual}",).')
    for task_name in tasks:
        if task_name not in task_names():
            raise UsageError(f"{name}.tasks cannot hold {task_name!r}. {suggest(str(task_name), task_names())}")
        task = get_task(task_name)
        (condition,) = read_conditions(option_settings("env", *task.example))
        first, _, again = (_checked_episode(agent, task, condition, seed) for seed in _SEEDS)
        if repeatable and _steps_of(first) != _steps_of(again):
            raise UsageError(
                f"{name} played one {task_name} world in two ways with one seed. reset(seed) must forget the last "
                "episode, and seed all randomness. If it calls a model that samples, pass repeatable=False."
            )


def _checked_episode(agent: Agent[Any, Any], task: BaseTask, condition: EnvConfig, seed: int) -> Rollout:
    """Playing badly is no fault. An action of the wrong kind is one, and so is an episode with no valid action."""
    name, world = type(agent).__name__, condition.world(seed)
    if isinstance(agent, Informed):
        agent.receive_world(world)
    player = _WithStandInModel(agent, task, condition) if isinstance(agent, WantsModel) else agent
    rollout, watched = Rollout(world.make_env()), _Watched(player, task, name)
    rollout.play(watched, seed)
    if watched.last_action is None:
        raise UsageError(f"{name}.act returned None at every step of a {task.name} episode. Return the action.")
    if problem := task.never_valid(rollout):
        raise UsageError(f"{name} made no valid {task.name} query. The last was {watched.last_action!r}. {problem}")
    return rollout


def _steps_of(rollout: Rollout) -> dict[str, list[object]]:
    return {column: list(values) for column, values in rollout.env.step_columns().items()}


def _usual_prompt(task: BaseTask) -> Prompt:
    return task.prompt(PromptSet.read(usual_settings()["prompt"], "prompt"))


class _WithStandInModel:
    """Plays a harness that asks for the sweep's model, and answers as that model with the reference agent's moves."""

    def __init__(self, agent: Agent[Any, Any], task: BaseTask, condition: EnvConfig) -> None:
        new_dialogue = partial(condition.dialogue, _usual_prompt(task), None)
        self._reference, self._dialogue = task.reference_agent(), new_dialogue()
        self._action: object = None
        self._harness = CustomAgent(agent, self, new_dialogue, lambda _: None)

    def complete(self, request: Request) -> Reply:
        return reply_naming(self._action, self._dialogue, by_tools=False)

    def reset(self, seed: int) -> None:
        self._reference.reset(seed)
        self._harness.reset(seed)

    def act(self, observation: object) -> object:
        self._action = self._reference.act(observation)
        return self._harness.act(observation)


class _Watched:
    def __init__(self, agent: Agent[Any, Any], task: BaseTask, name: str) -> None:
        self._agent, self._task, self._name = agent, task, name
        self.last_action: object = None
        """Other than None."""

    def reset(self, seed: int) -> None:
        self._call("reset", seed)

    def act(self, observation: object) -> object:
        action = self._call("act", observation)
        if advice := self._task.action_fault(action):
            raise UsageError(f"{self._name}.act returned {action!r}. {advice}")
        if action is not None:
            self.last_action = action
        return action

    def _call(self, method: str, argument: object) -> object:
        try:
            return getattr(self._agent, method)(argument)
        except Exception as error:
            others = [name for name in task_names() if name != self._task.name]
            hint = f' If it is for another task, say so in its class: tasks = ("{others[0]}",).'
            is_unsure = not hasattr(self._agent, "tasks") and not isinstance(self._agent, _WithStandInModel)
            fault = f"{self._name}.{method} raised {error!r} on a {self._task.name} task."
            raise UsageError(fault + hint if is_unsure else fault) from error


_TASK_SEEDS = range(3)
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # what every provider takes
_SERVERS_OWN_TOOLS = ("start_episode", "give_up")


def check_task(task: "str | BaseTask | type[BaseTask]", **settings: object) -> None:
    """Plays a few worlds of a task, or of the installed task of this name. Raises `UsageError` at the first fault.

    `settings` are `env` settings, for a task whose defaults you do not want.
    """
    try:
        task = get_task(task) if isinstance(task, str) else task() if isinstance(task, type) else task
    except TypeError as error:
        raise UsageError(f"The task cannot be made ({error}). Add what is missing.") from None
    if not isinstance(task, BaseTask):
        raise UsageError(f"{type(task).__name__} is no task. Extend symexp.Task.")
    try:
        _check_declarations(task)
        condition = _condition(task, settings)
        for seed in _TASK_SEEDS:
            _check_world(task, condition, seed)
            _check_episode(task, condition, seed)
        pickle.dumps(condition)  # as it goes to worker processes
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"The task {task.name} raised {error!r}. The traceback above shows where.") from error


def _check_declarations(task: BaseTask) -> None:
    from jsonschema import Draft202012Validator, SchemaError

    kind = type(task).__name__
    for name in ("name", "tools", "metrics", *(("Config", "rules") if isinstance(task, Task) else ())):
        if not getattr(task, name, None):
            raise UsageError(f"{kind}.{name} is not set. Set it in the class.")
    if not all(isinstance(metric, Metric) for metric in task.metrics.values()):
        raise UsageError(f"{kind}.metrics must map each score's name to a symexp.Metric.")
    names = list(_SERVERS_OWN_TOOLS)
    for tool in task.tools:
        if not isinstance(tool, ToolSpec):
            raise UsageError(f"{kind}.tools must be a list of symexp.ToolSpec.")
        if not _TOOL_NAME.fullmatch(tool.name) or tool.name in names:
            raise UsageError(f"A tool cannot be called {tool.name!r}. Use letters, digits and _, and a name not taken.")
        names.append(tool.name)
        try:
            Draft202012Validator.check_schema(tool.schema)
        except SchemaError as error:
            raise UsageError(f"The arguments of the tool {tool.name} are no JSON schema ({error.message}).") from None


def _condition(task: BaseTask, settings: Mapping[str, object]) -> EnvConfig:
    """A task that is not installed yet has no options of `env`, and gets its defaults."""
    option, changes = task.example
    values = option_settings("env", option, changes) if option in Composer(None).all_options("env") else {}
    values.pop("task", None)
    return task.conditions({**values, **settings})[0]


def _check_world(task: BaseTask, condition: EnvConfig, seed: int) -> None:
    world = condition.world(seed)
    try:
        stored = json.loads(json.dumps(world.spec, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"A world of {task.name} cannot be stored ({error}). Draw it in plain JSON values.") from None
    if isinstance(task, Task) and not (type(stored.get("budget")) is int and stored["budget"] > 0):
        raise UsageError(f'A world of {task.name} needs "budget", a whole number of calls from 1. Add it in draw().')
    if canonical(condition.world(seed).spec) != canonical(stored):
        raise UsageError(f"Seed {seed} of {task.name} gave two different worlds. Take all randomness from the seed.")


def _check_episode(task: BaseTask, condition: EnvConfig, seed: int) -> None:
    played = _checked_episode(task.reference_agent(), task, condition, seed)
    scores = played.env.scores()
    if missing := [name for name in task.metrics if name not in scores]:
        raise UsageError(f"{task.name} declares the metric {missing[0]}, and scores() does not give it. Add it.")
    for name, metric in task.metrics.items():
        value: Any = scores[name]
        if metric.scale == "share" and value is not None and not 0 <= value <= 1:
            raise UsageError(f"The metric {name} is declared a share, and was {value}. Make it an amount, or mend it.")

    world, rows = condition.world(seed), BatchBuilder()
    rows.add_episode({"episode_id": "", "task": task.name, "config": "{}"}, world, played.env)
    (stored,) = episodes_in(rows.batch())
    rebuilt = Rollout(task.load_world(stored.spec).make_env())
    for _ in rebuilt.replay(stored.actions(task)):
        if rebuilt.status is not None:
            break
    if (_steps_of(rebuilt), rebuilt.env.scores()) != (_steps_of(played), scores):
        raise UsageError(
            f"A stored episode of {task.name} played out differently the second time, so it could not be resumed. "
            "Let the env depend only on its world and the calls: put any random seed into the world."
        )

    nonsense = TextRollout(world, condition.dialogue(_usual_prompt(task), None))
    while nonsense.status is None:
        if not isinstance(nonsense.answer(None), str):
            raise UsageError(f"{task.name} must answer every step in text.")
    rows.add_episode({"episode_id": "", "task": task.name}, world, nonsense.env)
    rows.batch()  # which raises if a score cannot be stored
