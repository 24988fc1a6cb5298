"""What earlier versions stored otherwise than this one would, and how it is read today.

Their episodes are paid for, so they stay as they are. The rest of the code asks here, and knows only today's formats.
"""

import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from symexp.agents.legacy import has_thinking, is_misread
from symexp.core.chat import Reply
from symexp.core.ids import digest
from symexp.io.terminal import counted, some_of
from symexp.store.batch import among
from symexp.store.commands import read_commands
from symexp.store.folder import DamagedFile, Folder, batch_file, read_file, read_record, write_record
from symexp.tasks.registry import find_task

if TYPE_CHECKING:
    from symexp.store.episodes import StoredEpisode
    from symexp.store.reader import Config, Results

_LEGACY_VERSIONS = ("0.1.0", "0.2.0")
# These two mark an episode that an earlier version began and a later one finished.
_MISREAD_METRIC = "misread_replies"
_LEGACY_THINKING_METRIC = "legacy_thinking"
_CALLS_METRIC = "calls_by_{version}"
"""Counts the first calls of such an episode, which that version read."""
_LEGACY = "legacy"
"""The `agent.keep_thinking` of episodes in which a model thought before that setting existed."""


class Findings(NamedTuple):
    """Ids of episodes."""

    misread: frozenset[str]
    with_thinking: frozenset[str]


def findings_in(episodes_file: Path) -> Findings:
    """Returns those of one batch, from its record if `record_findings` has made one."""
    if (record := _record_of(episodes_file, episodes_file.parent.parent)).exists():
        found = read_record(record)
        ids = frozenset(read_file(episodes_file, ["episode_id"])["episode_id"].to_pylist())
        if ids.issubset(found["scanned"]):  # some may have been removed since
            return Findings(ids.intersection(found["misread"]), ids.intersection(found["with_thinking"]))
    return _scan(episodes_file, episodes_file.stat().st_mtime_ns)


def record_findings(folder: Folder, target: Folder) -> None:
    """Saves in `target` the findings of each batch that an earlier version stored, so that its calls are read once."""
    for file in folder.files("episodes"):
        rows = read_file(file, ["episode_id", "calls", "symexp_version"])
        is_old = len(rows.filter((pc.field("calls") > 0) & pc.field("symexp_version").isin(_LEGACY_VERSIONS))) > 0
        if is_old and not (record := _record_of(file, target.path)).exists() and _can_be_scanned(file):
            found = {name: sorted(ids) for name, ids in findings_in(file)._asdict().items()}
            write_record(record, scanned=rows["episode_id"].to_pylist(), **found)


def _can_be_scanned(episodes_file: Path) -> bool:
    return batch_file(episodes_file, "calls").exists() or _record_of(episodes_file, episodes_file.parents[1]).exists()


def _record_of(episodes_file: Path, folder: Path) -> Path:
    return folder / "findings" / f"{episodes_file.stem}.json"


def misread_episodes(folder: Folder) -> list[str]:
    return sorted(episode_id for file in folder.files("episodes") for episode_id in findings_in(file).misread)


def legacy_notices(files: Collection[Path], ids: Collection[str], out: str) -> Iterator[str]:
    """Yields what the user must know of those episodes of these files that are in `ids`."""
    found = [findings_in(file) for file in files] if ids else []
    if misread := sorted(episode_id for one in found for episode_id in one.misread.intersection(ids)):
        yield (
            f"{counted(len(misread), 'episode')} ({some_of([one[:8] for one in misread])}) had replies that an earlier "
            "symexp misread: one that was empty or cut off, a tool call in text, a made-up next turn, or one to a "
            "history that the server had shortened. Their scores stand. To play them again, at a cost, run "
            f"`symexp remove {shlex.quote(out)} --misread`, which lists them and can be undone, and repeat the sweep."
        )
    if count := sum(len(one.with_thinking.intersection(ids)) for one in found):
        yield (
            f"In {counted(count, 'episode')} a model thought under an earlier symexp, which gave only some providers "
            f"their thinking back. Those systems are kept as agent.keep_thinking={_LEGACY}, apart from any newer "
            f"episodes. To play them again, at a cost, run `symexp remove {shlex.quote(out)} --where "
            f"agent.keep_thinking={_LEGACY}`, and then repeat the sweep."
        )


@lru_cache(maxsize=4096)
def _scan(file: Path, _changed: int) -> Findings:
    episodes = read_file(file, ["episode_id", "task", "calls", "server_truncated", "symexp_version"])
    episodes = episodes.filter(pc.field("calls") > 0)
    misread = _ids_where(episodes, pc.field("server_truncated"))
    with_thinking: set[str] = set()
    if len(episodes) and (metrics_file := batch_file(file, "metrics")).exists():
        metrics = read_file(metrics_file, ["episode_id", "name"])
        misread |= _ids_where(metrics, pc.field("name") == _MISREAD_METRIC)
        with_thinking |= _ids_where(metrics, pc.field("name") == _LEGACY_THINKING_METRIC)
    legacy = episodes.filter(pc.field("symexp_version").isin(_LEGACY_VERSIONS))
    rows = {row["episode_id"]: row for row in legacy.to_pylist()}
    if rows and (calls_file := batch_file(file, "calls")).exists():
        columns = ["episode_id", "reply", "finish_reason", "reasoning", "reasoning_tokens", "output_tokens"]
        calls = read_file(calls_file, columns).filter(among(rows))
        calls = calls.set_column(3, "reasoning", pc.utf8_slice_codeunits(calls["reasoning"], 0, 1))
        for episode_id, *reply in zip(*(column.to_pylist() for column in calls.columns), strict=True):
            differs, thought = _judged(rows[episode_id]["task"], rows[episode_id]["symexp_version"], *reply)
            if differs:
                misread.add(episode_id)
            if thought:
                with_thinking.add(episode_id)
    return Findings(frozenset(misread), frozenset(with_thinking))


def _ids_where(rows: pa.Table, condition: pc.Expression) -> set[str]:
    return set(rows.filter(condition)["episode_id"].to_pylist())


@lru_cache(maxsize=4096)
def _judged(
    task_name: str, version: str, text: str | None, ending: str | None, reasoning: str | None, *tokens: int | None
) -> tuple[bool, bool]:
    """Returns whether a stored reply was misread, and whether it had thinking."""
    reply = Reply(text, ending, reasoning, reasoning_tokens=tokens[0], output_tokens=tokens[1], legacy_version=version)
    has_calls = (text or "").rpartition("\n")[2].startswith('{"name": ')  # the table has a line for each
    task = find_task(task_name)
    is_text = ending != "context_overflow" and not has_calls
    return is_text and is_misread(reply, task.answer_field if task else None), has_thinking(reply)


def marks_of_resumed(misread_replies: int, has_thinking: bool, calls_by_version: Mapping[str, int]) -> dict[str, float]:
    """Returns the metrics to store with an episode, for the replies that earlier versions left in its journal."""
    marks: dict[str, float] = {_MISREAD_METRIC: misread_replies} if misread_replies else {}
    if misread_replies or has_thinking:
        marks |= {_CALLS_METRIC.format(version=version): count for version, count in calls_by_version.items()}
    if has_thinking:
        marks[_LEGACY_THINKING_METRIC] = 1
    return marks


def readers_of_calls(episode: "StoredEpisode") -> list[str | None]:
    """Returns for each call the earlier version that read its reply, or None if it was read as it would be today."""
    readers: list[str | None] = []
    for version in _LEGACY_VERSIONS:
        readers += [version] * int(episode.metrics.get(_CALLS_METRIC.format(version=version)) or 0)
    writer = episode.row["symexp_version"]
    return readers + [writer if writer in _LEGACY_VERSIONS else None] * (episode.calls.height - len(readers))


def split_by_thinking(results: "Results") -> "Results":
    """Marks the systems that thought before `agent.keep_thinking` existed, and parts their newer episodes from them.

    The two share an id, since a model that does not think plays alike under both and must not be paid for again.
    """
    import polars as pl  # slow to import, and a sweep needs this module without it

    with_calls = results.episodes.filter(pl.col("calls") > 0)
    thought: set[str] = set()
    for file in with_calls["file"].unique():
        with suppress(DamagedFile):  # the analysis names it
            thought |= findings_in(Path(file)).with_thinking
    legacy = set(with_calls.filter(pl.col("episode_id").is_in(list(thought)))["system_id"])
    legacy = {system_id for system_id in legacy if results.systems[system_id]["agent"].get("class") == "ChatAgent"}
    if not legacy:
        return results
    is_old = pl.col("symexp_version").is_in(_LEGACY_VERSIONS) | pl.col("episode_id").is_in(list(thought))
    newer = results.episodes.filter(pl.col("system_id").is_in(list(legacy)), ~is_old)["system_id"].unique()
    new_ids = {system_id: digest(f"{system_id}/keep_thinking") for system_id in newer}
    systems = {**results.systems, **{new_id: results.systems[old_id] for old_id, new_id in new_ids.items()}}
    for system_id in legacy:
        config = systems[system_id]
        systems[system_id] = {**config, "agent": {**config["agent"], "keep_thinking": _LEGACY}}
    renamed = pl.col("system_id").replace(new_ids)
    episodes = results.episodes.with_columns(pl.when(is_old).then("system_id").otherwise(renamed))
    return replace(results, episodes=episodes, missing=results.missing.with_columns(renamed), systems=systems)


def without_legacy_mark(agent: "Config") -> dict[str, Any]:
    """Undoes `split_by_thinking` for an agent that is to play. Its replies carry that mark, and its id has none."""
    return {key: value for key, value in agent.items() if (key, value) != ("keep_thinking", _LEGACY)}


def was_undone_by_renaming(removal: Path) -> bool:
    """0.2.0 kept no record in the folder of a removal, and renamed it to undo it."""
    return removal.name.endswith("-undone")


def wrote_no_bills(version: str) -> bool:
    """Whether only the journal tells all that was billed for an episode which this version stored."""
    return version in _LEGACY_VERSIONS


def add_legacy_access(
    access: dict[str, dict[str, Any]],
    results: "Results",
    has_price: Callable[["Config"], bool],
    is_at_usual_address: Callable[["Config"], bool],
) -> None:
    """Adds, by `system_id`, the user's prices and key variable for runs without bills.

    `has_price` and `is_at_usual_address` are asked of a system's stored `model` settings.
    """
    import polars as pl

    legacy = results.episodes.filter(pl.col("model").is_not_null(), pl.col("symexp_version").is_in(_LEGACY_VERSIONS))
    commands = read_commands(results.folders[0])
    were_set = any("model.input_price=" in command.text for command in commands)
    unpriced = legacy.filter(pl.col("cost").is_not_null(), ~pl.col("system_id").is_in(list(access)))
    for (system_id,), own in unpriced.group_by("system_id"):
        if were_set or not has_price(results.systems[str(system_id)]["model"]):
            access[str(system_id)] = _prices_behind(replace(results, episodes=own))
    # A named key is only in their commands. It matters where the usual key would be sent instead.
    texts = " ".join(command.text for command in commands if command.versions["symexp"] in _LEGACY_VERSIONS)
    if variable := re.search(r"model\.api_key_env=(\w+)", texts):
        for system_id in legacy["system_id"].unique():
            if is_at_usual_address(results.systems[system_id]["model"]):
                access.setdefault(system_id, {}).setdefault("api_key_env", variable[1])


def _prices_behind(results: "Results") -> dict[str, Any]:
    """With a user's own prices, each call's cost is a sum of two products, so a fit finds them exactly."""
    import numpy as np

    parts = results.parts(
        "calls", ["episode_id", "input_tokens", "output_tokens", "cost"], "their prices are not known"
    )
    _, calls = next(parts, (None, None))
    if calls is None or calls.is_empty():
        return {}
    millions, costs = calls.select("input_tokens", "output_tokens").to_numpy() / 1e6, calls["cost"].to_numpy()
    rates, _, rank, _ = np.linalg.lstsq(millions, costs)
    if rank < 2 or not np.allclose(millions @ rates, costs, rtol=1e-6, atol=0):
        return {}
    input_price, output_price = (abs(round(float(rate), 6)) for rate in rates)
    return {"input_price": input_price, "output_price": output_price}
