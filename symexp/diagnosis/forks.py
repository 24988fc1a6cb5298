"""Plans the forks of stored episodes. Each fork is one episode with a spec of its own. See docs/causes.md."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from symexp.analysis.cautions import of_unfinished_parents, unfinished_beside
from symexp.analysis.options import select
from symexp.config.subset import Changes, prompt_option, read_changes
from symexp.core.chat import Model
from symexp.core.errors import Mismatch, UsageError
from symexp.core.ids import canonical, digest
from symexp.core.protocols import Agent, Env
from symexp.core.rollout import Rollout
from symexp.core.tools import ToolCall
from symexp.diagnosis.arms import Arm, Arms
from symexp.diagnosis.prefix import (
    Place,
    Prefix,
    PrefixAgent,
    PrefixModel,
    StoredReply,
    moves_in,
    stored_moves,
    stored_replies,
)
from symexp.diagnosis.restore import (
    ACCESS,
    StoredCondition,
    access_of_runs,
    can_play_again,
    check_one_address,
    is_chat,
    refuse_other_player,
)
from symexp.io.terminal import counted, tell, warn
from symexp.models.journalled import JournalledModel
from symexp.models.keys import ENV_FILE, load_env_file
from symexp.store.episodes import StoredEpisode, load_episodes
from symexp.store.folder import Folder
from symexp.store.index import removed_plays
from symexp.store.plays import FORKS_SUFFIX, Same, is_orphan, note_parents, read_plays
from symexp.store.reader import SYSTEM_PARTS, Results, load_results
from symexp.sweep.agents import look_for_classes_in
from symexp.sweep.plan import Plan, RunOptions
from symexp.sweep.spec import Episode, EpisodeSpec
from symexp.sweep.study import Study, SweepResult
from symexp.tasks.registry import get_task


@dataclass(frozen=True, eq=False)
class ForkSetup(EpisodeSpec):
    mark: Mapping[str, object]
    """Part of the system, so that a fork never shares an id or a row with whole episodes."""
    prefix: Prefix
    parent_play: Mapping[str, str]
    """What `made_by` says of its parent."""
    removed_parents: Mapping[str, set[str]]
    """The removed plays of its parent episode."""

    def system(self) -> dict[str, object]:
        return {**super().system(), "fork": self.mark}

    def made_by(self, weights: str | None = None) -> dict[str, str]:
        return {**super().made_by(weights), **self.parent_play}

    def is_void(self, made_by: Mapping[str, Any]) -> bool:
        assert self.origin is not None
        return is_orphan(made_by, str(self.origin["parent_id"]), self.removed_parents)

    def wrap_model(self, model: JournalledModel, env: Env[Any, Any]) -> Model:
        return PrefixModel(self.prefix, model, env, self.dialogue())

    def wrap_agent(self, agent: Agent[Any, Any], env: Env[Any, Any]) -> Agent[Any, Any]:
        return agent if self.agent.is_chat else PrefixAgent(self.prefix, agent)


class ForkPlan(Plan):
    """A list of episodes, where a sweep has every setup on every seed."""

    _episodes: Sequence[Episode]

    def __init__(self, episodes: Sequence[Episode]) -> None:
        super().__init__([episode.setup for episode in episodes], sorted({episode.seed for episode in episodes}), 1)
        self._episodes = episodes

    def __len__(self) -> int:
        return len(self._episodes)

    def __iter__(self) -> Iterator[Episode]:
        return iter(self._episodes)

    @cached_property
    def plan_id(self) -> str:
        return digest(repr(sorted(episode.episode_id for episode in self)))

    def only(self, wanted: Callable[[EpisodeSpec], bool]) -> "ForkPlan":
        return ForkPlan([episode for episode in self if wanted(episode.setup)])


FIRST_ERROR = "first_error"
_KEYS = ("agent", "prompt", "model", "out", "max_cost", "dry_run", "on_change", "concurrency", "workers", "cluster")
_CONTROL = "control."


class _Unforkable(Exception):
    """The message follows "since", for one episode or many."""


def fork(
    out: Path | None, where: Sequence[str], at: str, overrides: Sequence[str], config_dir: Path | None
) -> SweepResult:
    """Plans the forks of the chosen episodes, and plays them as a sweep."""
    point = _read_point(at)
    changes, control = _read_overrides(overrides, config_dir)
    stored = load_results([out] if out else [])
    results = select(stored, where, by_outcome=True)
    results.require_calls("A fork")
    if results.episodes.is_empty():
        raise UsageError(
            f"{results.folders[0].path} holds no finished episode to fork. Run the sweep to its end first."
        )
    change = changes.variants[0]["model"]
    if control.get("api_key_env") or (change.patch.get("api_key_env") and not change.is_replaced):
        check_one_address(results)
    parents = results.folders[0]
    beside = f"{parents.path.resolve() if parents.path.name in ('', '..') else parents.path}{FORKS_SUFFIX}"
    options = RunOptions.read(changes.options if "out" in changes.given else changes.options | {"out": beside})
    load_env_file(ENV_FILE)
    agents = [one["agent"].composed for one in changes.variants]
    agents += [{"_target_": kind} for one in results.systems.values() if "." in (kind := one["agent"]["class"])]
    look_for_classes_in([Path(), *filter(None, [config_dir])], agents)
    planner = _Planner(
        point, changes, control, access_of_runs(results), config_dir, parents, options.on_change == "accept"
    )
    episodes = planner.episodes(results)
    _check_folder(options.folder, parents, episodes)
    of_system = {key for key in changes.given if key.partition(".")[0] in SYSTEM_PARTS}
    if of_system <= {f"model.{key}" for key in ACCESS}:
        tell("Nothing is changed, so each fork is a second control. That shows what chance alone does.")
    unfinished = unfinished_beside(results, stored)
    for caution in of_unfinished_parents(unfinished, "forks"):
        warn(caution)
    study = Study(ForkPlan(episodes), options)
    if not options.dry_run:
        note_parents(options.folder, parents, where, unfinished)
    return study.play()


@dataclass
class _Planner:
    at: str | int
    changes: Changes
    control_settings: Mapping[str, object]
    prices: Mapping[str, Mapping[str, object]]
    config_dir: Path | None
    parents: Folder
    accepts_changes: bool

    def __post_init__(self) -> None:
        self._removed, self._same = removed_plays(self.parents, as_parents=True), Same([self.parents])
        self._arms: dict[tuple[str, str], list[Arm]] = {}
        self._prompt_option = cache(partial(prompt_option, config_dir=self.config_dir))

    def episodes(self, results: Results) -> list[Episode]:
        """Returns each control beside its forks, so that a run which stops early still has pairs."""
        episodes: dict[str, Episode] = {}
        skipped: Counter[str] = Counter()
        for parent in load_episodes(results):
            try:
                episodes |= {episode.episode_id: episode for episode in list(self._branches(parent))}
            except _Unforkable as why:
                skipped[str(why)] += 1
        if results.damage:
            raise UsageError(f"Some episodes cannot be forked. {results.damage[0]}")
        reasons = [f"Skipping {counted(count, 'episode')}, since {reason}" for reason, count in skipped.items()]
        if not episodes:
            raise UsageError(f"There is nothing to fork. {' '.join(reasons)}")
        for reason in reasons:
            tell(reason)
        for name in sorted({one.setup.agent.name for one in episodes.values() if _lacks_own_replies(one.setup)}):
            tell(
                f"Warning: {name} takes over from another agent, so before the fork each of its calls is answered with "
                "that agent's move. If it has the model write notes or plans, it starts without them."
            )
        return list(episodes.values())

    def _branches(self, parent: StoredEpisode) -> Iterator[Episode]:
        row, config = parent.row, parent.config
        if "fork" in config:
            raise _Unforkable("a fork cannot be forked again. Fork its parent.")
        if config["agent"].get("assist"):
            raise _Unforkable("assisted play cannot be forked.")
        if not can_play_again(config):
            raise _Unforkable("a player from outside symexp cannot play on as the control.")
        places: list[Place] = parent.steps.select("split", "t").rows()
        step = self._step(parent, places)
        condition, moves = StoredCondition.of(parent), stored_moves(parent)[: step - 1]
        played = [action for _, action in parent.actions(get_task(row["task"]))]
        actions = dict(zip(places[: step - 1], played, strict=False))
        control, *forks = self._arms_of(parent)
        if not self.accepts_changes:
            refuse_other_player(parent, EpisodeSpec(condition, *control), self._same, "the control")
        play = {"parent": row["batch"], "parent_served_by": parent.made_by.get("served_by")}
        play = {key: value for key, value in play.items() if value}
        removed = {batch: {row["stored_id"]} for batch, ids in self._removed.items() if row["stored_id"] in ids}
        for number, arm in enumerate([control, *forks]):
            prefix = Prefix(places[step - 1], actions, moves, _replies(parent, places[step - 1], arm, control))
            role = {"arm": "fork" if number else "control"}
            mark = {**role, "at": self.at, "parent": row["stored_system_id"][:8]}
            origin = {**role, "parent_id": row["stored_id"], "step": step, "moves": digest(canonical(moves))}
            has_same_model = arm.chat and arm.chat.model.title == row["model"] and not self.accepts_changes
            only_from = parent.served_by if has_same_model else ()
            setup = ForkSetup(
                condition,
                *arm,
                mark,
                prefix,
                play,
                removed,
                only_from=only_from,
                origin=origin,
                given_steps=len(actions),
            )
            _check(setup, control)
            yield Episode(setup, row["seed"], row["repeat"])

    def _step(self, parent: StoredEpisode, places: Sequence[Place]) -> int:
        """Returns the step at which to fork, counted from 1 over all splits."""
        errors = parent.steps["error"]
        if isinstance(self.at, int):
            if self.at > len(places):
                raise _Unforkable(f"play ended before step {self.at}. Choose an earlier step.")
            step = self.at
        elif errors.any():
            step = int(errors.arg_true()[0]) + 1
        elif places and errors.is_null().all():
            raise _Unforkable("the task marks no step as an error. Give a step, as in --at 10.")
        else:
            raise _Unforkable("no step is an error.")
        # A reply may hold several moves. Any fork would repeat those that follow its first.
        asked = set(parent.calls.select("split", "t").rows())
        while is_chat(parent.config) and step > 1 and places[step - 1] not in asked:
            step -= 1
        return step

    def _arms_of(self, parent: StoredEpisode) -> list[Arm]:
        key = parent.row["system_id"], parent.row["task"]
        if key not in self._arms:
            arms = Arms(
                parent.config, get_task(key[1]), self.control_settings, self.prices[key[0]], self._prompt_option
            )
            self._arms[key] = [arms.control(self.changes.variants[0]), *map(arms.fork, self.changes.variants)]
        return self._arms[key]


def _replies(parent: StoredEpisode, start: Place, arm: Arm, control: Arm) -> list[StoredReply] | None:
    def form(one: Arm) -> object:
        return one.chat and (one.agent.target, one.chat.tool_calls, one.agent.settings.get("moves_per_reply", 1))

    if arm.chat is None or control.chat is None or form(arm) != form(control):
        return None
    replies = stored_replies(parent, start, is_same_model=arm.chat.model.name == control.chat.model.name)
    # Another system's prompts have another length, so they would not have overflowed where the parent's did.
    is_same = arm.agent.identity == control.agent.identity and arm.chat == control.chat
    return [one for one in replies if one.reply or is_same]


def _lacks_own_replies(setup: EpisodeSpec) -> bool:
    is_harness = setup.chat is not None and not setup.agent.is_chat
    return is_harness and isinstance(setup, ForkSetup) and setup.given_steps > 0 and setup.prefix.replies is None


def _check(setup: ForkSetup, control: Arm) -> None:
    agent, task, prefix = setup.agent, setup.condition.task, setup.prefix
    try:
        setup.check()
    except Mismatch as reason:
        raise _Unforkable(f"{agent.name} cannot play on in {task}: {reason}. A fork keeps its task.") from None
    own, parents = ({**one.identity, "gate": None} for one in (agent, control.agent))
    if prefix.actions and own != parents and agent.follows_own_plan:
        raise _Unforkable(
            f"{agent.name} follows a plan from the first step, so it cannot take over. Use another agent."
        )
    if agent.gate != control.agent.gate:
        rollout = Rollout(setup.make_env(setup.condition.world(0)))
        for call in prefix.actions.values():
            if rollout.status is None:
                rollout.step(ToolCall(call.name, call.arguments) if isinstance(call, ToolCall) else call)
        if moves_in(rollout.env.step_columns()) != prefix.moves:
            raise _Unforkable("the change of gate would have altered steps before the fork. Choose an earlier step.")


def _read_point(at: str) -> str | int:
    if at.isascii() and at.isdigit() and int(at) > 0:
        return int(at)
    if at != FIRST_ERROR:
        raise UsageError(f"--at cannot be {at!r}. It is {FIRST_ERROR}, or the number of a step, from 1.")
    return at


def _read_overrides(overrides: Sequence[str], config_dir: Path | None) -> tuple[Changes, Mapping[str, Any]]:
    for key in (line.partition("=")[0].lstrip("+~") for line in overrides):
        if key.partition(".")[0] in ("env", "seed"):
            raise UsageError(
                f"{key} cannot be set, since a fork plays on in its parent's task and world. To choose the parents, "
                f"use --where {key}=VALUE."
            )
        if key == "agent.assist":
            raise UsageError("A fork cannot be assisted. To play whole episodes so, run experiment=attribution.")
        if key.startswith(_CONTROL) and key.removeprefix(_CONTROL) not in (*ACCESS, "gate"):
            raise UsageError(f"The control is the stored system, so it takes only {', '.join(ACCESS)} and gate.")
    changes = read_changes("fork", _KEYS, [line for line in overrides if not line.startswith(_CONTROL)], config_dir)
    own = [f"model.{line.removeprefix(_CONTROL)}" for line in overrides if line.startswith(_CONTROL)]
    return changes, read_changes("fork", _KEYS, own, config_dir).variants[0]["model"].patch if own else {}


def _check_folder(folder: Folder, parent: Folder, episodes: Sequence[Episode]) -> None:
    starts = {key: (step, moves) for key, step, moves in folder.rows("forks", "episode_id", "step", "moves")}
    stored = folder.rows("episodes", "episode_id")
    if folder.path.resolve() == parent.path.resolve() or any(key not in starts for (key,) in stored):
        raise UsageError(f"{folder.path} holds whole episodes, and forks need a folder of their own. Set another out=.")
    plays = {episode_id: made_by for (_, episode_id), made_by in read_plays(folder).items()}
    for episode in episodes:
        start, origin = starts.get(episode.episode_id), episode.setup.origin
        is_kept = not episode.setup.is_void(plays.get(episode.episode_id, {}))
        if start and origin and is_kept and start != (origin["step"], origin["moves"]):
            raise UsageError(f"{folder.path} holds forks of another run of the same episodes. Set another out=.")
