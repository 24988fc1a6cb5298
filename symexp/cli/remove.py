"""`symexp remove`."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from symexp.analysis.options import select
from symexp.core.errors import UsageError
from symexp.io.columns import aligned
from symexp.io.terminal import counted, printable
from symexp.store.commands import CommandLog
from symexp.store.folder import DEFAULT_OUT, Folder, read_file
from symexp.store.index import Index, is_given_up, plan_files, plan_id_of
from symexp.store.migrations import misread_episodes
from symexp.store.reader import Results, load_results, results_folder
from symexp.store.removal import Plays, set_aside, undo
from symexp.store.running import alone_in


def remove(
    out: Path | None, where: Sequence[str], plans: Sequence[str], *, misread: bool, unfinished: bool, undoing: bool
) -> int:
    if [bool(where or misread), bool(plans or unfinished), undoing].count(True) != 1:
        raise UsageError(
            "Say one thing to do: pick runs with --where or --misread, give up sweeps with --plan or --unfinished, "
            "or bring the last removal back with --undo. `symexp status` lists what the folder holds."
        )
    folder = results_folder(out or Path(DEFAULT_OUT))
    with alone_in(folder):
        results = load_results([folder.path])
        if results.damage:
            raise UsageError(f"Nothing was changed, since a file cannot be read. {results.damage[0]}")
        if undoing:
            lines = list(_undo(folder))
        else:
            lines = list(_give_up(results, plans) if plans or unfinished else _remove_runs(results, where, misread))
            lines.append(f"To undo this: symexp remove {shlex.quote(str(out or DEFAULT_OUT))} --undo")
        CommandLog(folder).note()
    print(printable("\n".join(lines)))
    return 0


def _remove_runs(results: Results, where: Sequence[str], misread: bool) -> Iterator[str]:
    folder = results.folders[0]
    chosen = select(results, where, by_outcome=False)
    if misread:
        chosen = chosen.filter(pl.col("episode_id").is_in(misread_episodes(folder)))
        if chosen.episodes.is_empty():
            raise UsageError(f"{folder.path} holds no such episode whose replies were misread. Nothing was changed.")
    plays, ids = _plays_of(chosen, results)
    # Misread episodes are no random sample, so they stay planned, and the analysis warns until they are played again.
    place = set_aside(folder, plays, journals=ids, unplanned=() if misread else ids)
    done, planned = chosen.episodes.height, chosen.missing.height
    more = f" and {planned:,} unfinished" if planned else ""
    yield f"Set aside {counted(done, 'finished episode')}{more}, in {place}:"
    columns = ["agent", "model", "prompt", *(["env", "seed", "episode_id"] if misread else [])]
    groups = chosen.planned(*columns).group_by(columns).len("episodes").sort(columns)
    rows = [["-" if value is None else str(value) for value in row] for row in groups.iter_rows()]
    yield from (f"  {line}" for line in aligned([groups.columns, *rows], right=[len(columns)]))
    yield "A command that asks for them again plays them afresh, and pays for them again."


def _plays_of(chosen: Results, everything: Results) -> tuple[Plays, set[str]]:
    """Returns the plays, with any copies of them in other batches, and the episodes that are then left with none."""
    others = everything.episodes.join(chosen.episodes, on="episode_id", how="anti")
    whole = {*chosen.episodes["stored_id"], *chosen.missing["episode_id"]} - set(others["stored_id"])
    stored, plays = Index(chosen.folders[0]), defaultdict(set)
    for episode_id, batch in chosen.episodes.select("stored_id", "batch").iter_rows():
        for name in stored.batches_of(episode_id) if episode_id in whole else [batch]:
            plays[name].add(episode_id)
    return plays, whole


def _give_up(results: Results, plans: Sequence[str]) -> Iterator[str]:
    folder = results.folders[0]
    files = [file for file in plan_files(folder) if not is_given_up(file)]
    for plan in plans:
        if len({plan_id_of(file) for file in files if plan_id_of(file).startswith(plan)}) != 1:
            raise UsageError(f"--plan {plan} is not the start of one plan's id. `symexp status` lists the plans.")
    missing = set(results.missing["episode_id"])
    lacking = {
        file: missing.intersection(read_file(file, ["episode_id"])["episode_id"].to_pylist())
        for file in files
        if not plans or plan_id_of(file).startswith(tuple(plans))
    }
    if not (chosen := [file for file, ids in lacking.items() if ids]):
        raise UsageError(
            f"{'That plan' if plans else 'Every plan'} is finished, so there is nothing to give up. "
            "To set finished runs aside, use --where."
        )
    set_aside(folder, {}, given_up=chosen)
    count = len(set().union(*lacking.values()))
    yield f"Gave up {counted(len(chosen), 'plan')} with {counted(count, 'unfinished episode')}."
    yield "Their finished episodes and every paid reply stay, and their commands can still be run again."
    yield "Short episodes end first, so the means of what is left may be too good. The analysis goes on saying so."


def _undo(folder: Folder) -> Iterator[str]:
    restored = undo(folder)
    yield f"Brought back {counted(restored.episodes, 'episode')} and {counted(restored.plans, 'plan')}."
    if restored.kept_in:
        yield f"An episode that was finished again since keeps its newer result. The rest stays in {restored.kept_in}."
