"""What `symexp serve` and `symexp play` share: overrides in, an external player's episodes out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symexp.config.composer import Composer
from symexp.config.subset import expand_subset
from symexp.core.errors import Mismatch, UsageError
from symexp.core.protocols import Player
from symexp.core.rng import checked_seed
from symexp.integrations.external import Assignment, ExternalPlayer, assign
from symexp.io.terminal import counted, some_of, tell
from symexp.sweep.agents import AgentSpec
from symexp.sweep.plan import RunOptions
from symexp.tasks.registry import read_conditions

_SHARED_KEYS = ("env", "seed", "experiment", "out", "agent.name")
_KEYS = {
    Player.PERSON: _SHARED_KEYS,
    Player.MCP_CLIENT: (*_SHARED_KEYS, "model.label", "model.name", "prompt", "dry_run", "agent.moves_per_reply"),
}
_COMMANDS = {Player.PERSON: "play", Player.MCP_CLIENT: "serve"}
_USUAL_NAMES = {Player.PERSON: "human"}


@dataclass(frozen=True)
class ExternalSession:
    player: ExternalPlayer
    assignments: Sequence[Assignment]
    options: RunOptions
    map_files: Sequence[str]
    """The values of `env.path`, if one override can set them all."""


def invite(kind: Player, overrides: Sequence[str], config_dir: Path | None) -> ExternalSession:
    """Returns the player and the episodes that the overrides ask for. It writes nothing."""
    if any(line.lstrip("+").startswith("repeats=") for line in overrides):
        raise UsageError("repeats would be a second try at a world. Play more seeds, as in 'seed=range(10)'.")
    sweep, given = expand_subset(_COMMANDS[kind], _KEYS[kind], overrides, config_dir)

    def name(key: str) -> str | None:
        return _as_name(key, _only(key, sweep.combinations)) if key in given else None

    agent = name("agent.name") or _USUAL_NAMES.get(kind)
    if agent is None:
        raise UsageError("Name the player, for the tables: add agent.name=NAME, as in agent.name=my-harness.")
    if agent in Composer(config_dir).options("agent"):
        raise UsageError(f"agent.name={agent} would pass for the agent of that name. Choose another.")
    prompts = sweep.combinations if "prompt" in {key.partition(".")[0] for key in given} else sweep.combinations[:1]
    model, most_moves = name("model.label") or name("model.name"), _moves_per_reply(sweep.combinations, given)
    player = ExternalPlayer(kind, agent, model, _only("prompt", prompts), most_moves)
    options = RunOptions.read(sweep.options)
    conditions = [condition for values in sweep.envs for condition in read_conditions(values)]
    assignments, second_tries = assign(player, conditions, list(map(checked_seed, sweep.seeds)), options.folder)
    for task, assignment in {assignment.task: assignment for assignment in assignments}.items():
        try:
            assignment.dialogue()
        except Mismatch as mismatch:
            raise UsageError(f"{task.name} cannot be served so: {mismatch}. Serve it by itself.") from None
    if second_tries:
        reason = (
            f"{agent} meets each world once, whatever its budget or seed: {some_of(list(map(str, second_tries)))}. "
            "Choose other worlds, such as an env that draws a new one for each seed, or another agent.name."
        )
        if not assignments:
            raise UsageError(f"Nothing is left to play, since {reason}")
        tell(f"Skipping {counted(len(second_tries), 'episode')}, since {reason}")
    files = list(dict.fromkeys(values.get("path") for values in sweep.envs))
    is_one_setting = "env.path" in given or len(files) == 1
    return ExternalSession(player, assignments, options, [file for file in files if file and is_one_setting])


def _moves_per_reply(combinations: Sequence[Mapping[str, Any]], given: Collection[str]) -> int:
    if "agent.moves_per_reply" not in given:
        return 1
    _only("agent.moves_per_reply", combinations)
    return AgentSpec.read(combinations[0]["agent"]).moves_per_reply


def _only(key: str, combinations: Sequence[Mapping[str, Any]]) -> Any:
    group, _, field = key.partition(".")
    first, *others = (settings[group].get(field) if field else settings[group] for settings in combinations)
    if any(other != first for other in others):
        raise UsageError(f"One command has one player, so {key} cannot be swept. Give it one value.")
    return first


def _as_name(key: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise UsageError(f"{key} cannot be {value!r}. Give a name, as in {key}=mine.")
    return value.strip()
