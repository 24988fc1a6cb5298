"""What a reader must know beside the figures: episodes that are missing, were cut short, or are of another version."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from symexp.analysis.aggregate import total
from symexp.analysis.systems import Grouped
from symexp.core.protocols import FAILED_TRIES_BIAS, Status
from symexp.io.terminal import counted, listed, some_of
from symexp.store.folder import DamagedFile
from symexp.store.migrations import findings_in, legacy_notices
from symexp.store.plays import unfinished_parents
from symexp.store.reader import Results
from symexp.store.versions import CHANGES

_CAVEATS = {
    "outgrew the context and were ended there": pl.col("status") == Status.CONTEXT_OVERFLOW.value,
    "kept using up the output limit without an answer, and were ended there": (
        pl.col("status") == Status.OUTPUT_EXHAUSTED.value
    ),
    "ended on unreadable replies": pl.col("status") == Status.UNREADABLE_REPLIES.value,
    "were abandoned before their end": pl.col("status") == Status.ABANDONED.value,
    "had replies cut off at the token limit": pl.col("truncated_replies") > 0,
    "dropped their oldest turns to fit the context": pl.col("dropped_turns") > 0,
    "were silently truncated by the server": pl.col("server_truncated"),
}
_SHORT_ONES_FIRST = "Solved episodes end first, so"


def cautions_by(grouped: Grouped, keys: Sequence[str]) -> dict[tuple[str, ...], list[str]]:
    """Returns the sentences on each row of figures that has any. `keys` begin with `system`."""
    done = grouped.episodes.group_by(keys).agg(
        *(applies.sum().alias(caveat) for caveat, applies in _CAVEATS.items()),
        done=pl.len(),
        solved=total("success"),
    )
    missing = grouped.results.missing.group_by(keys).agg(
        missing=pl.len(),
        failed=(pl.col("failed_tries") > 0).sum(),
        given_up=(pl.col("is_given_up") & (pl.col("failed_tries") == 0)).sum(),
        was_given_up=pl.col("is_given_up").any(),
    )
    found, earlier = {}, _earlier_versions(grouped)
    for row in done.join(missing, on=keys, how="full", coalesce=True).to_dicts():
        count = row["done"] or 0
        own = [f"{row[caveat]:,} of {count:,} episodes {caveat}." for caveat in _CAVEATS if row[caveat]]
        if row["missing"]:
            planned, waiting = count + row["missing"], row["missing"] - row["failed"] - row["given_up"]
            rest = f"{row['failed']:,} failed, {waiting:,} not yet finished"
            rest += f", {row['given_up']:,} given up" if row["given_up"] else ""
            if row["was_given_up"] and row["solved"] is not None:
                rest += f". Of all {planned:,}, as few as {row['solved'] / planned:.0%} may have been solved"
            own.insert(0, f"{count:,} of {planned:,} planned episodes are done; {rest}.")
        if row["system"] in earlier:
            own.append(f"This is an earlier version, last played {earlier[row['system']]}.")
        if grouped.systems[row["system"]].system_id in grouped.results.sidelined:
            own.append("This version is left out of ranks and fits, since another is newer or has more episodes.")
        if own:
            found[tuple(row[key] for key in keys)] = own
    return found


def cautions_to_save(grouped: Grouped) -> dict[str, list[str]]:
    """Returns all that holds for each system by its label, for files that are read without the report's warnings."""
    found = {label: own for (label,), own in cautions_by(grouped, ["system"]).items()}
    misread: set[str] = set()
    for file in grouped.episodes.filter(pl.col("calls") > 0)["file"].unique():
        with suppress(DamagedFile):  # a warning names it
            misread |= findings_in(Path(file)).misread
    affected = grouped.episodes.filter(pl.col("stored_id").is_in(list(misread)))
    for label, count in affected.group_by("system").len().rows():
        found.setdefault(label, []).append(f"An earlier symexp misread replies in {counted(count, 'episode')}.")
    if of_parents := list(_of_parents(grouped.results)):
        for label, system in grouped.systems.items():
            if "fork.arm" in system.all_settings:
                found.setdefault(label, []).extend(of_parents)
    return {label: found[label] for label in grouped.systems if label in found}


def warnings_on(results: Results, groups: Sequence[Grouped]) -> list[str]:
    """Returns the warnings that hold whatever the task."""
    of_groups = [warning for grouped in groups for warning in (*_incomplete_systems(grouped), *_versions(grouped))]
    return [*_unfinished_sweep(results), *_of_parents(results), *of_groups, *_misread_replies(results)]


def unfinished_beside(chosen: Results, stored: Results) -> int:
    """Returns how many episodes the chosen systems have yet to finish, on the chosen tasks."""
    return stored.missing.join(chosen.episodes, on=["system_id", "task"], how="semi").height


def of_unfinished_parents(unfinished: int, what: str) -> Iterator[str]:
    """Yields a warning on things that were made from episodes, such as forks, if their sweep lacks some."""
    if unfinished:
        yield (
            f"These {what} come from an unfinished sweep, which lacks {counted(unfinished, 'episode')}. "
            f"{_SHORT_ONES_FIRST} they may be of the easier worlds."
        )


def _of_parents(results: Results) -> Iterator[str]:
    return of_unfinished_parents(max(map(unfinished_parents, results.folders), default=0), "forks")


def _unfinished_sweep(results: Results) -> Iterator[str]:
    done, missing = results.episodes.height, results.missing
    counts = f"only {done:,} of {done + missing.height:,} planned episodes are done"
    bias = (
        f"{_SHORT_ONES_FIRST} a system's own figures may flatter it; ranks, comparisons and fits use shared worlds only"
    )
    if (waiting := missing.filter(~pl.col("is_given_up"))).height:
        folders = sorted({str(Path(file).parent.parent) for file in waiting["file"].unique()})
        commands = [f"`symexp remove {shlex.quote(folder)} --unfinished`" for folder in folders]
        yield (
            f"This sweep is unfinished: {counts}. {bias}. Run the sweep again to finish it, or give it up with "
            f"{listed(commands)}."
        )
    elif missing.height:
        yield (
            f"This sweep was given up: {counts}. {bias}. For unbiased figures, finish it, or choose only seeds that "
            "are whole with --where seed=LIST."
        )


def _versions(grouped: Grouped) -> Iterator[str]:
    paths = {path for system in grouped.systems.values() for path in system.version} & CHANGES
    if names := sorted(path.rpartition(".")[2] for path in paths):
        can_be_joined = set(names) - {"world", "task_version"}
        advice = " If two of those values stand for the same thing, add --same OLD=NEW." if can_be_joined else ""
        yield f"Episodes with the same settings differ in {listed(names)}, so each version has its own row.{advice}"


def _earlier_versions(grouped: Grouped) -> dict[str, str]:
    """Returns when each version of a system but its latest was last played, by label."""
    changed = [label for label, system in grouped.systems.items() if system.version.keys() & CHANGES]
    lasts = grouped.episodes_of(changed).group_by("system", "system_id", "stored_system_id")
    latest = pl.col("batch").max().over("system_id")
    earlier = lasts.agg(pl.col("batch").max()).filter(latest < pl.col("batch").max().over("stored_system_id"))
    times = earlier.select("system", pl.col("batch").str.to_datetime("batch-%Y%m%dT%H%M%S", exact=False, strict=False))
    return {label: f"{time:%Y-%m-%d %H:%M} UTC" for label, time in times.drop_nulls().iter_rows()}


def _incomplete_systems(grouped: Grouped) -> Iterator[str]:
    played = {system.label: grouped.names[system.label] for system in grouped.played}
    failed = dict(grouped.results.missing.filter(pl.col("failed_tries") > 0).group_by("system").len().rows())
    biased = [f"{counted(failed[label], 'episode')} of {name}" for label, name in played.items() if label in failed]
    if biased:
        yield f"Failed tries left out {listed(biased)}. {FAILED_TRIES_BIAS}"
    if absent := [name for label, name in grouped.names.items() if label not in played]:
        yield f"With no finished episode, these are in no ranking or fit: {some_of(absent)}."


def _misread_replies(results: Results) -> Iterator[str]:
    for folder in results.folders:
        own = results.episodes.filter(
            pl.col("calls") > 0, pl.col("file").is_in(list(map(str, folder.files("episodes"))))
        )
        try:
            yield from legacy_notices(list(map(Path, own["file"].unique())), set(own["stored_id"]), str(folder.path))
        except DamagedFile as error:
            results.damage.append(f"{error} So it is not known whether an earlier symexp misread any reply.")
