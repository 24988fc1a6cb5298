"""Writes the exports of many episodes: during a run, for `export=`, or afterwards."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread

import polars as pl

from symexp.analysis.export import export, is_exported
from symexp.core.errors import StorageError
from symexp.io.terminal import counted, printable, tell, warn
from symexp.store.batch import Batch
from symexp.store.episodes import StoredEpisode, episodes_in, load_episodes, stem_of
from symexp.store.folder import EXPORTS
from symexp.store.reader import Results, load_results

_PROGRESS_SECONDS = 15


class LiveExport:
    """Exports episodes as they end, on a thread, so that drawing holds up no model call."""

    def __init__(self, formats: Collection[str], out: Path) -> None:
        self._formats, self._out, self._folder = formats, out, out / EXPORTS
        self._batches: SimpleQueue[Batch] = SimpleQueue()
        self._drawing = Lock()
        self._taken_over = False
        Thread(target=self._work, name="export", daemon=True).start()

    def add(self, batch: Batch) -> None:
        self._batches.put(batch)

    def finish(self, episode_ids: Iterable[str]) -> int:
        """Takes over from the thread, and also exports what an earlier run left out."""
        self._taken_over = True
        with self._drawing:
            results = load_results([self._out]).filter(pl.col("episode_id").is_in(list(episode_ids)))
            rows = results.episodes.iter_rows(named=True)
            lacking = [row["episode_id"] for row in rows if not is_exported(stem_of(row), self._formats, self._folder)]
            if lacking:
                export_all(results.filter(pl.col("episode_id").is_in(lacking)), self._formats, self._folder)
        print(printable(f"Exports: {self._folder}"))
        return report_damage(results)

    def _work(self) -> None:
        with suppress(StorageError):  # `finish` meets the same error, and reports it
            while True:
                for episode in episodes_in(self._batches.get()):
                    with self._drawing:
                        if self._taken_over:
                            return
                        export(episode, self._formats, self._folder)


def export_all(results: Results, formats: Collection[str], folder: Path) -> list[Path]:
    return [file for episode in with_progress(results, formats) for file in export(episode, formats, folder)]


def with_progress(results: Results, formats: Collection[str]) -> Iterator[StoredEpisode]:
    total = results.episodes.height
    tell(f"Exporting {counted(total, 'episode')} as {', '.join(formats)}.")
    next_word = time.monotonic() + _PROGRESS_SECONDS
    for done, episode in enumerate(load_episodes(results), 1):
        yield episode
        if time.monotonic() > next_word:
            tell(f"{done:,}/{total:,} episodes exported")
            next_word = time.monotonic() + _PROGRESS_SECONDS


def report_damage(results: Results) -> int:
    for problem in dict.fromkeys(results.damage):
        warn(problem)
    return 1 if results.damage else 0
