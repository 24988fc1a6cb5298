"""`symexp export`."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from symexp.analysis.cautions import of_unfinished_parents, unfinished_beside
from symexp.analysis.export import export_pairs
from symexp.analysis.options import select
from symexp.core.errors import UsageError
from symexp.io.output_files import TRAINING_FORMATS, read_formats
from symexp.io.terminal import counted, printable, tell, warn
from symexp.store.folder import EXPORTS
from symexp.store.reader import Results, load_results
from symexp.sweep.exports import export_all, report_damage, with_progress

_MOST_LISTED = 12


def export_chosen(out: Path | None, where: Sequence[str], to: str, *, with_test_worlds: bool, in_pairs: bool) -> int:
    if in_pairs and to not in ("all", "gif"):
        raise UsageError("--side-by-side writes GIFs only. Leave out --to.")
    formats = read_formats(to, "--to", TRAINING_FORMATS)
    for_training = [name for name in formats if name in TRAINING_FORMATS]
    if with_test_worlds and not for_training:
        raise UsageError("--include-test-worlds is for training data. Add --to sft,preference.")
    stored = load_results([out] if out else [])
    results = select(stored, where, by_outcome=True)
    folder = results.folders[0].path
    if results.episodes.is_empty():
        advice = " ".join(results.damage) or "Run the sweep to its end first."
        raise UsageError(f"{folder} holds no finished episode{' that fits --where' if where else ''}. {advice}")
    for caution in of_unfinished_parents(unfinished_beside(results, stored), "exports"):
        warn(caution)
    if in_pairs:
        print(printable("\n".join(map(str, export_pairs(results, folder / EXPORTS)))))
        return report_damage(results)
    if for_training:
        results.require_calls("Training data")
        _export_training_data(results, for_training, folder / EXPORTS, with_test_worlds)
    if for_each := [name for name in formats if name not in for_training]:
        files = export_all(results, for_each, folder / EXPORTS)
        listed = "\n".join(map(str, files))
        print(printable(listed if len(files) <= _MOST_LISTED else f"{len(files):,} files in {folder / EXPORTS}"))
    return report_damage(results)


def _export_training_data(results: Results, formats: Collection[str], folder: Path, with_test_worlds: bool) -> None:
    from symexp.config.subset import option_settings
    from symexp.diagnosis.training import TrainingExport
    from symexp.tasks.registry import read_prompt

    usual_prompt = partial(read_prompt, option_settings("prompt", "default", {}))
    training = TrainingExport(formats, folder, usual_prompt, with_test_worlds=with_test_worlds)
    for path, count in training.write(with_progress(results, formats)).items():
        print(printable(f"{path}: {counted(count, 'example')}"))
    for note in training.notes():
        tell(note)
