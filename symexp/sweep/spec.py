"""One system in one condition: all that decides an episode but its seed and repeat."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

from symexp.agents.chat import ChatAgent
from symexp.agents.own import CustomAgent
from symexp.agents.parsing import PARSER_VERSION
from symexp.core.chat import Dialogue, Model
from symexp.core.errors import UsageError
from symexp.core.ids import canonical, digest
from symexp.core.prompts import Prompt
from symexp.core.protocols import Agent, Env, EnvConfig, World
from symexp.core.several_moves import several_moves
from symexp.core.task import AssistedAgent, BaseTask, HasAssistance
from symexp.models.backends import backend_of
from symexp.models.journalled import JournalledModel
from symexp.models.spec import ModelSpec
from symexp.sweep.agents import AgentSpec
from symexp.sweep.source import code_hash, target_of
from symexp.tasks.registry import get_task


def shared_columns(condition: EnvConfig, system: Mapping[str, object]) -> dict[str, Any]:
    return {
        "system_id": digest(canonical(system)),
        "task": condition.task,
        "env": condition.env,
        "cell": condition.label,
        "env_id": digest(canonical(condition.identity)),
        "map_id": condition.map_id,
        "config": canonical({"env": condition.identity, **system}),
    }


def made_by_task(task: BaseTask) -> dict[str, str]:
    return {"task": code} if (code := code_hash(target_of(task))) else {}


def episode_id_of(setup_id: str, seed: int, repeat: int) -> str:
    return digest(f"{setup_id}/{seed}/{repeat}")


def agent_seed(condition: EnvConfig, seed: int, repeat: int) -> int:
    """Returns a seed that is free of the budget, so that a longer episode begins as the shorter one did."""
    return int(digest(f"{condition.stream_name}/{seed}/{repeat}")[:8], 16)


class Chat(NamedTuple):
    prompt: Prompt
    model: ModelSpec
    tool_calls: bool = False


def chat_for(task: BaseTask, agent: AgentSpec, prompt: Prompt, model: ModelSpec) -> Chat:
    """Settles whether the model answers in text or by native tool calls, and words the prompt to fit."""
    backend = backend_of(model)
    wanted = agent.chat_settings.tool_calls if agent.is_chat else False
    if wanted is None:
        wanted = task.prefers_tool_calls and backend.surely_calls_tools and "tools" not in model.params
    if not wanted:
        return Chat(prompt, model)
    if not backend.takes_tools:
        raise UsageError(f"{model.title} has no native tool calls. Remove agent.tool_calls, and it answers in JSON.")
    if "tools" in model.params:
        raise UsageError("agent.tool_calls=true offers the task's own tools. Remove model.params.tools.")
    how = "Act by calling a tool. Its result is your next observation."
    how += " Before each call, give your reason in a sentence or two." if prompt.reasoning else ""
    return Chat(replace(prompt, rules=task.rules_for_tools(prompt.rules), reply_format=how), model, tool_calls=True)


@dataclass(frozen=True, eq=False)
class EpisodeSpec:
    condition: EnvConfig
    agent: AgentSpec
    chat: Chat | None
    """None for a scripted agent, on which the prompt and the model have no bearing."""
    _: KW_ONLY
    only_from: Sequence[str] = ()
    """The names that the server may give its model. Without any, it may give all."""
    origin: Mapping[str, object] | None = None
    """A fork's row of the forks table."""
    given_steps: int = 0
    """How many steps a fork takes over from its parent."""

    @property
    def task(self) -> BaseTask:
        return get_task(self.condition.task)

    @property
    def model(self) -> ModelSpec:
        """The model of a setup that is known to have one."""
        assert self.chat is not None
        return self.chat.model

    @property
    def has_untracked_cost(self) -> bool:
        """A user's class that is not lent the sweep's model may call one by itself."""
        return not (self.agent.is_built_in or self.chat)

    @cached_property
    def columns(self) -> Mapping[str, Any]:
        """The columns that all of its episodes share."""
        return {
            **shared_columns(self.condition, self.system()),
            "agent": self.agent.name,
            "prompt": self.chat and self.chat.prompt.name,
            "model": self.chat and self.chat.model.title,
        }

    def system(self) -> dict[str, object]:
        """Returns the settings that its `system_id` hashes."""
        if not self.chat:
            return {"agent": self.agent.identity}
        return {
            "agent": self.agent.identity | ({"tool_calls": True} if self.chat.tool_calls else {}),
            "prompt": self.chat.prompt.identity,
            "model": self.chat.model.identity(self.task.sampling),
            "protocol": {"dialogue": self.task.version, "parser": PARSER_VERSION},
        }

    @cached_property
    def setup_id(self) -> str:
        return digest(self.columns["config"])

    def made_by(self, weights: str | None = None) -> dict[str, str]:
        """Returns what would play it now, beyond its id. `weights` are those of its model."""
        gate = self.agent.gate and self.agent.gate.rules_hash(self.task)
        found = {"code": self.agent.code, "gate": gate, "weights": weights, **made_by_task(self.task)}
        return {key: value for key, value in found.items() if value}

    def made_by_now(self) -> dict[str, str]:
        """Returns the same with the weights that are on disk, which can take seconds to read."""
        return self.made_by(self.chat and backend_of(self.chat.model).weights())

    def dialogue(self) -> Dialogue[Any, Any]:
        assert self.chat is not None
        if self.agent.moves_per_reply > 1:
            return several_moves(self.task, self.chat.prompt, self.agent.memory, self.agent.moves_per_reply)
        dialogue = self.condition.dialogue(self.chat.prompt, self.agent.memory, self.agent.splits)
        return self.agent.gate.reworded(dialogue, self.task) if self.agent.gate else dialogue

    def make_env(self, world: World) -> Env[Any, Any]:
        env = world.make_env(self.agent.splits)
        if self.agent.gate:
            self.agent.gate.guard(env, self.task)
        if self.agent.assist and isinstance(task := self.task, HasAssistance):
            task.assist_in(env, self.agent.assist)
        return env

    def wrap_agent(self, agent: Agent[Any, Any], env: Env[Any, Any]) -> Agent[Any, Any]:
        """Returns what plays in `env`: the agent, with any help that its settings give it."""
        if not (self.agent.assist and isinstance(task := self.task, HasAssistance)):
            return agent
        # An agent without a model is asked as ever, and its move is dropped.
        watch = agent.watch if isinstance(agent, ChatAgent | CustomAgent) else lambda seen, _: agent.act(seen)
        return AssistedAgent(agent, task.reference_agent(), partial(task.is_assisted, env), watch)

    # A fork's setup overrides the next two and `wrap_agent`, to begin with its parent's steps.

    def is_void(self, made_by: Mapping[str, Any]) -> bool:
        """Whether a stored play of it went with something that the user has removed."""
        return False

    def wrap_model(self, model: JournalledModel, env: Env[Any, Any]) -> Model:
        return model

    def check(self) -> None:
        """Refuses now what the first episode would."""
        self.agent.check_task(self.task)
        self.condition.check_splits(self.agent.splits)
        if self.agent.assist and isinstance(task := self.task, HasAssistance):
            task.check_assistance(self.condition)
        if self.agent.is_informed:
            self.agent.build(self.condition.world(0))
        if self.chat:
            backend_of(self.chat.model).check_task(self.task)
            self.dialogue()


class Episode(NamedTuple):
    setup: EpisodeSpec
    seed: int
    repeat: int

    @property
    def episode_id(self) -> str:
        return episode_id_of(self.setup.setup_id, self.seed, self.repeat)

    @property
    def agent_seed(self) -> int:
        return agent_seed(self.setup.condition, self.seed, self.repeat)

    @property
    def columns(self) -> dict[str, Any]:
        return {**self.setup.columns, "episode_id": self.episode_id, "seed": self.seed, "repeat": self.repeat}

    def __str__(self) -> str:
        columns = self.setup.columns
        system = " ".join(columns[name] for name in ("agent", "model") if columns[name])
        return f"{system} on {columns['map_id'] or columns['cell']}, seed {self.seed} (episode {self.episode_id[:8]})"


class WorkItem(Protocol):
    """An episode to play, or a stored one to ask about."""

    @property
    def setup(self) -> EpisodeSpec: ...

    @property
    def episode_id(self) -> str: ...
