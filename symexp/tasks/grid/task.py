"""The grid, as the registry offers it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from symexp.core.chat import HasSimulatedPlayers, SimulatedPlayer
from symexp.core.errors import Mismatch
from symexp.core.prompts import Prompt, PromptSet
from symexp.core.protocols import Env, EnvConfig, World
from symexp.core.settings import Settings
from symexp.core.several_moves import HasSeveralMoves
from symexp.core.task import Assist, BaseTask, HasAssistance, HasHints, HasScreen, HasTeacher, Metric, Screen
from symexp.tasks.grid.agents import Lapse
from symexp.tasks.grid.config import GridConfig, MapFileConfig, StoredGridRules, read_memory
from symexp.tasks.grid.dialogue import DIALOGUE_VERSION, GridDialogue, RouteDialogue
from symexp.tasks.grid.env import GridEnv, GridInstance
from symexp.tasks.grid.guidance import GridHints, GridTeacher
from symexp.tasks.grid.metric import ASSISTED_CASES
from symexp.tasks.grid.simulated import player_named
from symexp.tasks.grid.world import MOVES, from_episode

if TYPE_CHECKING:
    from symexp.analysis.task_report import TaskReport


class _GridWording(Settings):
    rules: str
    strategy: str
    reply_format: str
    reasoning_format: str


class GridTask(BaseTask, HasHints, HasTeacher, HasScreen, HasSeveralMoves, HasSimulatedPlayers, HasAssistance):
    name = "grid"
    version = DIALOGUE_VERSION
    tools = GridDialogue.tools
    answer_field = GridDialogue.answer_field
    metrics = {
        "success": Metric("Success", "share"),
        "exploration_error": Metric("Exploration error", "share", "lower"),
        "exploitation_error": Metric("Exploitation error", "share", "lower"),
    }
    gym_ids = {"symexp/Grid-v0": "symexp.tasks.grid.gym:GridGym"}
    solved_words = "you activated the goal"

    def conditions(self, values: Mapping[str, Any]) -> Sequence[EnvConfig]:
        return MapFileConfig.read_all(values) if "path" in values else [GridConfig.read(values)]

    def load_world(self, spec: Mapping[str, Any]) -> GridInstance:
        return GridInstance(from_episode(spec))

    def stored_action(self, step: Mapping[str, Any]) -> object:
        return step["action"]

    def prompt(self, chosen: PromptSet) -> Prompt:
        wording = _GridWording.read(chosen.section("grid"), "prompt.grid")
        reply_format = wording.reasoning_format if chosen.reasoning else wording.reply_format
        return Prompt(chosen.name, wording.rules, chosen.strategy_or(wording.strategy), reply_format, chosen.reasoning)

    def reference_agent(self) -> Lapse:
        return Lapse(explore_lapse=0, exploit_lapse=0)

    def check_assistance(self, condition: EnvConfig) -> None:
        if condition.identity.get("exploit_only"):
            raise Mismatch("with exploit_only there is no exploring, and so nothing for agent.assist to tell apart")

    def assist_in(self, env: Env[Any, Any], assist: Assist) -> None:
        assert isinstance(env, GridEnv)
        env.assisted = ASSISTED_CASES[assist]

    def is_assisted(self, env: Env[Any, Any]) -> bool:
        assert isinstance(env, GridEnv)
        return env.walk.case in env.assisted

    @property
    def example(self) -> tuple[str, Mapping[str, object]]:
        return "low_medium", {"alpha": 2}

    def rules_for_tools(self, rules: str) -> str:
        return rules.replace("Every reply costs", "Every move costs").replace(", or a reply without a move,", "")

    def simulated_player(self, name: str) -> SimulatedPlayer | None:
        return player_named(name)

    def hints(self) -> GridHints:
        return GridHints()

    def stored_rules(self, identity: Mapping[str, Any]) -> StoredGridRules:
        return StoredGridRules(identity.get("content", identity["name"]))

    def several_moves(self, prompt: Prompt, memory: Mapping[str, Any] | None, most: int) -> RouteDialogue:
        return RouteDialogue(prompt, read_memory(memory), most)

    def teacher(self) -> GridTeacher:
        return GridTeacher()

    def action_fault(self, action: object) -> str | None:
        is_move = action is None or (isinstance(action, str) and action in MOVES)
        return None if is_move else f"On a grid, return {', '.join(MOVES)} or None."

    def graph_of(self, world: World) -> str:
        assert isinstance(world, GridInstance)
        return world.world.graph_id

    def unstated_settings(self) -> Mapping[str, object]:
        return {"exploit_only": False, "names": "own"}

    def report(self) -> "type[TaskReport]":
        from symexp.tasks.grid.report.task_report import GridReport

        return GridReport

    def screen(self) -> Screen:
        from symexp.tasks.grid.terminal import GridScreen

        return GridScreen()


TASKS = [GridTask()]
