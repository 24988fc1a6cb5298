"""Chooses the episodes that the report's replay holds, and packs them for its script with their diagnoses and forks."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from symexp.analysis.analyze import Analysis
from symexp.analysis.diagnoses import Diagnoses, hints_of
from symexp.analysis.forks import Forks
from symexp.analysis.html.template import ASSETS
from symexp.analysis.systems import natural_order
from symexp.analysis.task_report import view_of
from symexp.store.episodes import StoredEpisode, load_episodes
from symexp.store.schemas import PLACEBO, Asked

MOST_EPISODES = 400
_FEWEST_BYTES, _MOST_BYTES = 2_000_000, 8_000_000
_CALL_COLUMNS = ["split", "t", "prompt_keep", "prompt_tail", "reply", "reasoning", "finish_reason"]
_ASIDES_ASSETS = [ASSETS / "asides.js", ASSETS / "asides.css"]
_PLACEBO = "Placebo: a long note without facts"
_NOT_ASKED = {
    Asked.HAD_IT: "not asked, since its prompt has this already",
    Asked.TOO_LONG: "too long for the context, so this step was skipped",
    Asked.CUT_OFF: "the replies were cut off at the output limit, so this step was skipped",
    Asked.WITHHELD: "the provider withheld the reply, so this step was skipped",
    Asked.NO_RIGHT_MOVE: "nothing was left to do, so this step was skipped",
}


class Sample(NamedTuple):
    data: Mapping[str, Any]
    assets: list[Path]
    """The scripts and styles that draw these episodes."""


def replay_sample(analysis: Analysis, room: int) -> Sample:
    """Returns the data of the most interesting episodes that fit into about `room` bytes."""
    everything = pl.concat(
        report.grouped.in_order(report.grouped.episodes.select("episode_id", "system", "unit")).with_columns(
            pl.col("system").replace_strict(report.grouped.names, return_dtype=pl.String)
        )
        for report in analysis.reports
    ).join(analysis.results.episodes, on="episode_id", maintain_order="left")
    chosen = _by_interest(everything).head(MOST_EPISODES)
    loaded = {one.row["episode_id"]: one for one in load_episodes(replace(analysis.results, episodes=chosen))}
    worlds: dict[str, object] = {}
    packed: dict[str, dict[str, Any]] = {}
    assets = dict.fromkeys(_ASIDES_ASSETS)
    added = _asides([one.diagnoses for one in analysis.reports], [one.forks for one in analysis.reports], loaded)
    room = min(max(room, _FEWEST_BYTES), _MOST_BYTES)
    for episode in (loaded[episode_id] for episode_id in chosen["episode_id"] if episode_id in loaded):
        row, view = episode.row, view_of(episode, analysis.options)
        calls = list(zip(*(episode.calls[name].to_list() for name in _CALL_COLUMNS), strict=True))
        data = {
            **{"id": row["episode_id"], "viewer": view.viewer, "world": row["world_id"], "unit": row["unit"]},
            **{"system": episode.system, "place": view.place, "outcome": view.outcome},
            **view.replay_data(),
            **added.get(row["episode_id"], {}),
            "calls": calls,
            "severalMoves": episode.config["agent"].get("class") == "ChatAgent",
        }
        world = {} if row["world_id"] in worlds else {row["world_id"]: view.world_data()}
        size = len(as_script([data, world]))
        if size <= room:
            room -= size
            packed[row["episode_id"]] = data
            worlds |= world
            assets |= dict.fromkeys(view.assets)
    by_place = sorted(packed, key=lambda episode_id: natural_order(packed[episode_id]["place"]))
    ranks = {episode_id: rank for rank, episode_id in enumerate(by_place)}
    in_order = everything.filter(pl.col("episode_id").is_in(list(packed)))["episode_id"]
    episodes = [{**packed[episode_id], "order": ranks[episode_id]} for episode_id in in_order]
    return Sample({"episodes": episodes, "worlds": worlds}, list(assets))


def as_script(value: object) -> str:
    """Returns JSON for a script element, which no text inside it can end or escape."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _by_interest(episodes: pl.DataFrame) -> pl.DataFrame:
    """Sorts the episodes world by world, so that systems can be set side by side.

    Conditions take turns, and worlds with failures lead. Each system's first episode goes before all, so that none is
    absent.
    """
    worlds = (
        episodes.group_by("cell", "unit")
        .agg(all_solved=pl.col("success").fill_null(False).all(), no_model=pl.col("model").is_null().all())
        .sort("no_model", "all_solved", "unit")
        .with_columns(turn=pl.int_range(pl.len()).over("cell"))
    )
    return (
        episodes.join(worlds, on=["cell", "unit"])
        .sort("success", "episode_id")
        .with_columns(run=pl.int_range(pl.len()).over("unit", "system"), scripted=pl.col("model").is_null())
        .sort("run", "no_model", "turn", "cell", "scripted", "episode_id")
        .sort(~pl.col("system").is_first_distinct(), maintain_order=True)
    )


def _asides(
    diagnoses: Sequence[Diagnoses], forks: Sequence[Forks], episodes: Mapping[str, StoredEpisode]
) -> dict[str, dict[str, Any]]:
    """Returns what to add to each episode's data about its diagnosis and its fork. `asides.js` draws it."""
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in (row for one in diagnoses for row in one.answers.to_dicts() if row["episode_id"] in episodes):
        title = _PLACEBO if row["rung"] == PLACEBO else f"{row['rung']}. {hints_of(row['task']).rungs[row['rung']]}"
        answer = f"{row['action'] or 'no move'}: {'acceptable' if row['acceptable'] else 'wrong'}"
        rung = [title, _NOT_ASKED.get(row["status"], answer), row["acceptable"], row["note"], row["reply"]]
        found[row["episode_id"]].setdefault("rungs", {}).setdefault(row["t"], []).append(rung)
        if row["rung"] == 0 and row["acceptable"] is False:
            found[row["episode_id"]].setdefault("wrong", []).append(row["t"])
    for one in forks:
        for episode_id, fork in _fork_data(one, episodes):
            found[episode_id]["fork"] = fork
    return found


def _fork_data(forks: Forks, episodes: Mapping[str, StoredEpisode]) -> Iterator[tuple[str, dict[str, Any]]]:
    families: dict[tuple[str, object], list[dict[str, Any]]] = defaultdict(list)
    for row in forks.origins.sort("episode_id").to_dicts():
        if episode := episodes.get(row["episode_id"]):
            families[row["parent_id"], episode.config["fork"]["at"]].append(row)
    for family in families.values():
        for row in family:
            others = [other["episode_id"] for other in family if other["arm"] != row["arm"]]
            parts = {other: _first_differing_step(episodes[row["episode_id"]], episodes[other]) for other in others}
            yield row["episode_id"], {"step": row["step"], "parent": row["parent_id"][:10], "parts": parts}


def _first_differing_step(one: StoredEpisode, other: StoredEpisode) -> int | None:
    pairs = zip_longest(_moves(one), _moves(other))
    return next((step for step, (mine, theirs) in enumerate(pairs, 1) if mine != theirs), None)


def _moves(episode: StoredEpisode) -> Iterator[tuple[object, ...]]:
    calls = (step.get("call") for step in episode.details)
    return zip(episode.steps["action"], episode.steps["query"], calls, strict=True)
