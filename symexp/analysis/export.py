"""Writes single episodes as pictures, animations and JSON files."""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from symexp.analysis.figures.animation import side_by_side
from symexp.analysis.figures.style import render, styled
from symexp.analysis.task_report import view_of
from symexp.core.errors import UsageError
from symexp.io.output_files import safe_name, write_files
from symexp.store.episodes import StoredEpisode, load_episodes, model_part, stored_columns
from symexp.store.reader import Results


def export(episode: StoredEpisode, formats: Collection[str], folder: Path) -> list[Path]:
    """Writes the episode in these formats, and returns the paths."""
    view = view_of(episode)
    pictures = [suffix for suffix in ("png", "pdf") if suffix in formats]
    files: dict[str, bytes | Iterable[bytes]] = dict(render(view.figure, pictures)) if pictures else {}
    if "gif" in formats:
        with styled():
            files["gif"] = view.gif()
    if "json" in formats:
        if episode.calls.height:
            # Each line holds a whole prompt, so the file grows with the square of the steps.
            files["llm_trace.jsonl"] = (json.dumps(call).encode() + b"\n" for call in episode.exchanges())
        metrics = {
            **stored_columns(episode.row),
            **({"metrics": episode.metrics} if episode.metrics else {}),
            "config": episode.config,
            "per_step": view.steps().to_dicts(),
        }
        for name, value in {"episode": episode.spec, "trajectory": view.trajectory(), "metrics": metrics}.items():
            files[f"{name}.json"] = json.dumps(value, indent=2, sort_keys=True, allow_nan=False).encode() + b"\n"
    paths = {folder / f"{episode.stem}.{suffix}": data for suffix, data in files.items()}
    write_files(paths)
    return list(paths)


def export_pairs(results: Results, folder: Path) -> list[Path]:
    """Writes one GIF for each world on which two of these episodes were played, and returns the paths."""
    groups = results.episodes.sort("agent", "model", "prompt").partition_by("world_id", "seed", "repeat")
    most = max(group.height for group in groups)
    if most != 2:
        fix = "Narrow --where to two systems, as in --where agent=llm,llm_memory" if most > 2 else "Loosen --where"
        raise UsageError(f"--side-by-side needs two episodes on a world, and the most on one is {most}. {fix}.")
    paths = []
    for group in (group for group in groups if group.height == 2):
        loaded = {one.row["episode_id"]: one for one in load_episodes(replace(results, episodes=group))}
        if len(loaded) < 2:  # noted as damage
            continue
        first, second = (loaded[episode_id] for episode_id in group["episode_id"])
        with styled():
            both = side_by_side([(view_of(one).gif(), one.steps.height) for one in (first, second)])
        other = f"{safe_name(second.row['agent'])}{model_part(second.row)}-{safe_name(second.row['episode_id'][:10])}"
        paths.append(folder / f"{first.stem}-beside-{other}.gif")
        write_files({paths[-1]: both})
    return paths


def is_exported(stem: str, formats: Collection[str], folder: Path) -> bool:
    return all((folder / f"{stem}.{'metrics.json' if suffix == 'json' else suffix}").exists() for suffix in formats)
