"""`symexp score`: scores trajectories that were played elsewhere, prints the scores, and can store them as episodes."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from symexp.analysis.aggregate import means
from symexp.analysis.tables import Column, Table, count
from symexp.core.errors import UsageError, suggest
from symexp.core.ids import canonical, digest
from symexp.core.protocols import Player, Status
from symexp.io.input_files import plain_key
from symexp.io.terminal import counted, printable, tell, warn
from symexp.store.batch import BatchBuilder
from symexp.store.folder import Folder, next_command
from symexp.store.index import Index
from symexp.store.plays import read_plays
from symexp.store.writer import Writer
from symexp.sweep.spec import shared_columns
from symexp.tasks.grid.config import MapFileConfig
from symexp.tasks.grid.env import GridEnv, GridInstance
from symexp.tasks.grid.map_files import read_maps, stem
from symexp.tasks.grid.metric import Rule
from symexp.tasks.grid.report.tables import FIGURES, with_shares
from symexp.tasks.grid.trajectory_files import Trajectory, read_trajectories
from symexp.tasks.grid.world import MOST_ALPHA

_NOT_PRINTED = ("graph_id", "layout_id", "open_cells")

_ENV = "custom/file"
_BATCH_STEPS = 500_000

_SETTINGS = frozenset(
    {"temperature", "top_p", "top_k", "min_p", "max_tokens", "max_output_tokens", "max_completion_tokens"}
    | {"reasoning_effort", "effort", "thinking", "thinking_budget", "budget_tokens", "verbosity", "quantization"}
    | {"memory", "harness", "scaffold", "window", "provider", "served_by", "model_version", "checkpoint", "revision"}
)
"""Fields that say how a run was played. Any other may tell how it ended, and grouping by that would bias the means."""
_GROUP_KEYS = ["system", "alpha"]
_AFTER_GOAL = "go on after the goal is activated. Those moves are not scored."
_CUT_SHORT = "end before both the goal and the budget. They count as unsolved, with status abandoned."


class Scorer:
    """Plays trajectories at each budget, and notes those that end too early or too late."""

    def __init__(
        self,
        trajectories: Sequence[Trajectory],
        alphas: Sequence[float | None],
        names: Mapping[str, str | None],
        settings: Sequence[str],
    ) -> None:
        present = {plain_key(key) for trajectory in trajectories for key in trajectory.fields} if settings else set()
        if unknown := [name for name in settings if plain_key(name) not in present]:
            raise UsageError(f"--setting finds no field called {unknown[0]}. {suggest(unknown[0], present)}")
        self._is_setting = cache(lambda key: plain_key(key) in {*_SETTINGS, *map(plain_key, settings)})
        self._trajectories, self._alphas, self._names = trajectories, alphas, names
        self._maps = {trajectory.map.map_id: trajectory.map for trajectory in trajectories}
        self._budgets = lru_cache(256)(self._find_budgets)
        self._columns: dict[tuple[object, ...], dict[str, Any]] = {}
        self._misfits: dict[str, dict[str, None]] = {_AFTER_GOAL: {}, _CUT_SHORT: {}}
        """For each warning, the places of the trajectories that it is about."""

    def walks(self, rule: Rule) -> Iterator[tuple[Trajectory, MapFileConfig, GridInstance, GridEnv]]:
        """Yield each trajectory at each budget. A walk is only extended, so read its env before asking for the next."""
        for trajectory in self._trajectories:
            budgets = self._budgets(trajectory.map.map_id)
            env = GridEnv(budgets[-1][1].world, rule)
            walk = env.walk
            for condition, instance in budgets:
                for move in trajectory.moves[len(walk.steps) : instance.budget]:
                    if walk.solved:
                        self._misfits[_AFTER_GOAL][str(trajectory.place)] = None
                        break
                    walk.move(move)
                env.world = instance.world
                if env.status is None:
                    self._misfits[_CUT_SHORT][str(trajectory.place)] = None
                yield trajectory, condition, instance, env

    def columns(self, trajectory: Trajectory, condition: MapFileConfig) -> dict[str, Any]:
        """Return the columns of the episodes table that say who played, and in which condition."""
        fields = trajectory.fields
        stated = (self._names[part] or fields.get(part) for part in ("agent", "model", "prompt"))
        agent, model, prompt = (str(name).strip() if name else None for name in stated)
        agent = agent or str(fields.get("method") or trajectory.usual_name).strip()
        key = (agent, model, prompt, condition.map_id, condition.alpha)
        if key not in self._columns:
            named = {part: {"name": name} for part, name in (("model", model), ("prompt", prompt)) if name}
            system = {"agent": {"name": agent, "class": Player.RECORDED}, **named}
            self._columns[key] = {**shared_columns(condition, system), "agent": agent, "model": model, "prompt": prompt}
        return self._columns[key]

    def settings(self, trajectory: Trajectory) -> dict[str, object]:
        """Return the fields that say how it was played, so that runs which differ in them are never averaged."""
        given = ((key, _as_setting(value)) for key, value in trajectory.fields.items() if self._is_setting(key))
        return {f"model.{plain_key(key)}": value for key, value in given if value is not None}

    def warnings(self) -> Iterator[str]:
        for what, places in self._misfits.items():
            if places:
                total = len(self._trajectories)
                yield f"{len(places):,} of {total:,} trajectories {what} The first: {next(iter(places))}"

    def _find_budgets(self, map_id: str) -> list[tuple[MapFileConfig, GridInstance]]:
        conditions = [MapFileConfig.of(self._maps[map_id], _ENV, alpha) for alpha in self._alphas]
        return [(condition, condition.world(0)) for condition in conditions]


def score(
    worlds: str,
    paths: Sequence[Path],
    alphas: Sequence[str],
    rule: Rule,
    names: Mapping[str, str | None],
    settings: Sequence[str],
    out: Path | None,
    *,
    as_json: bool,
) -> int:
    """Run the command. Every file is checked before anything is printed or written. `names` override the records'."""
    wanted = _read_alphas(alphas)
    maps = read_maps(worlds)
    if not maps:
        raise UsageError(f"{worlds} holds no map.")
    scorer = Scorer(list(read_trajectories(paths, maps, worlds)), wanted, names, settings)
    if out is not None:
        out = out.expanduser()
        added, total = _store(scorer, Folder(out.absolute()))
        before = f"; {total - added:,} were there already" if added < total else ""
        tell(f"Stored {counted(added, 'episode')} in {out}{before}.")
        tell(next_command(str(out)) + (" --rule paper" if rule is Rule.PAPER else ""))
    if as_json:
        for trajectory, condition, _, env in scorer.walks(rule):
            print(json.dumps(_json_line(trajectory.fields, condition.alpha, env), allow_nan=False))
    else:
        print(printable("\n".join(_table_lines(scorer, rule))))
    for warning in scorer.warnings():
        warn(warning)
    return 0


def _as_setting(value: object) -> object:
    """Return a value as JSON would have it, since CSV has only text."""
    if isinstance(value, str):
        try:
            return _finite(json.loads(value))
        except ValueError:
            return value.strip() or None
    return _finite(value)


def _read_alphas(given: Sequence[str]) -> Sequence[float | None]:
    if not given:
        return [None]
    text = ",".join(given)
    try:
        alphas = sorted({float(part) for part in text.replace(";", ",").replace(",", " ").split()})
    except ValueError:
        alphas = []
    if not alphas or not all(0 < alpha <= MOST_ALPHA for alpha in alphas):
        raise UsageError(f"--alpha cannot be {text!r}. Give numbers above 0 and up to {MOST_ALPHA}, as in 0.5,1,3.")
    return alphas


def _store(scorer: Scorer, folder: Folder) -> tuple[int, int]:
    """Store the episodes, always by the benchmark's rule. Return how many were new, and how many there are."""
    stored = Index(folder)
    writer = Writer(folder, stored)
    runs: Counter[tuple[object, ...]] = Counter()
    results = BatchBuilder()
    known = {episode_id: made_by.get("settings", {}) for (_, episode_id), made_by in read_plays(folder).items()}
    amended: dict[str, dict[str, object]] = {}
    added = total = 0
    for trajectory, condition, instance, env in scorer.walks(Rule.BENCHMARK):
        columns, fields = scorer.columns(trajectory, condition), trajectory.fields
        seed = fields.get("seed") or 0
        stated = next((fields[key] for key in ("repeat", "replicate") if fields.get(key) is not None), None)
        # All that is known of a run is in its id, so that another run is never taken for a stored one.
        played = "".join(move[0] if move else "?" for move in trajectory.moves[: len(env.walk.steps)])
        same_world = (columns["config"], seed)
        same_run = (*same_world, played, stem(trajectory.place.path), json.dumps(fields, sort_keys=True))
        episode_id = digest(repr((*same_run, runs[same_run])))
        repeat = runs[same_world] if stated is None else stated
        runs.update([same_world, same_run])
        total += 1
        settings = scorer.settings(trajectory)
        if episode_id in stored:
            if settings.keys() - known.get(episode_id, {}).keys():  # named only now, or stored by an earlier version
                amended[episode_id] = {"settings": known.get(episode_id, {}) | settings}
            continue
        added += 1
        run = {"episode_id": episode_id, "seed": seed, "repeat": repeat, "status": env.status or Status.ABANDONED}
        results.add_episode({**columns, **run}, instance, env)
        results.add_play(episode_id, {"settings": settings})
        if len(results.rows["steps"]) >= _BATCH_STEPS:
            writer.commit(results.batch())
            results = BatchBuilder()
    writer.commit(results.batch())
    writer.amend_plays(amended)
    return added, total


def _table_lines(scorer: Scorer, rule: Rule) -> Iterator[str]:
    """Yield what is printed for people: the means of each system at each budget."""
    episodes = [
        {
            **scorer.columns(trajectory, condition),
            "settings": canonical(scorer.settings(trajectory)),
            "alpha": condition.alpha,
            "world_id": instance.world_id,
            **_outcome(env),
        }
        for trajectory, condition, instance, env in scorer.walks(rule)
    ]
    rows = with_shares(pl.DataFrame(episodes, infer_schema_length=None)).with_columns(
        pl.col("alpha").cast(pl.Float64),
        system=pl.concat_str(pl.col("agent", "model", "prompt").cast(pl.String), separator=" ", ignore_nulls=True),
        unit="world_id",
    )
    words = {
        text: "".join(f" {path.removeprefix('model.')}={value}" for path, value in json.loads(text).items())
        for text in rows["settings"].unique()
    }
    apart = pl.when(pl.col("settings").n_unique().over("system") > 1).then(pl.col("settings").replace(words))
    rows = rows.with_columns(system=pl.concat_str("system", apart, ignore_nulls=True))
    figures = means(rows, _GROUP_KEYS, [column.key for column in FIGURES])
    table = figures.join(rows.group_by(_GROUP_KEYS).len("runs"), on=_GROUP_KEYS, nulls_equal=True).sort(_GROUP_KEYS)
    columns = [Column("system", "system"), Column("alpha", "alpha", "{:g}".format), Column("runs", "runs", count)]
    yield from Table("", "", table, [*columns, *FIGURES]).lines()
    yield ""
    yield "Means over the runs on a map, then the maps of a setting, then the settings. -: nothing counts towards it."


def _outcome(env: GridEnv) -> dict[str, object]:
    return {"budget": env.world.budget, "status": (env.status or Status.ABANDONED).value, **env.scores()}


def _json_line(fields: Mapping[str, Any], alpha: float | None, env: GridEnv) -> dict[str, object]:
    """Return one line of `--json`. An input field that has the name of one of ours is kept under `input_NAME`."""
    ours = {"alpha": alpha, **{key: value for key, value in _outcome(env).items() if key not in _NOT_PRINTED}}
    return {**{f"input_{key}" if key in ours else key: _finite(value) for key, value in fields.items()}, **ours}


def _finite(value: object) -> object:
    """Return the value with None for each NaN or infinity.

    Python writes those into JSON, and other readers refuse them.
    """
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
