"""Checks, before any episode runs, that every model with work to do can be called."""

from collections.abc import Sequence

import joblib
import psutil

from symexp.core.terminal import tell
from symexp.llm.client import accepted_sampling
from symexp.llm.keys import check_key
from symexp.llm.local import weights
from symexp.llm.spec import ModelSpec
from symexp.sweep.setup import Episode, Setup
from symexp.sweep.supervisor import model_key

_SECONDS_A_STEP = 1.0  # the default model on one core; docs/results.md has the measurement
_WORKER_BYTES = 1_500_000_000  # torch, litellm and the key-value cache


def models_of(setups: Sequence[Setup]) -> list[ModelSpec]:
    return list({model_key(setup.chat.model): setup.chat.model for setup in setups if setup.chat}.values())


def check_models(setups: Sequence[Setup]) -> None:
    uses = {
        (model_key(setup.chat.model), setup.cell.task): (setup.chat.model, setup.cell) for setup in setups if setup.chat
    }
    for model, cell in uses.values():
        if model.backend == "local":
            weights.check_installed()
        else:
            check_key(model)
        sampling = accepted_sampling(model, cell.sampling)
        for name in sorted(model.sampling(cell.sampling).keys() - sampling.keys()):
            tell(f"{model.title} does not take {name}={cell.sampling[name]:g}, so it runs at its provider's default.")
    for model in models_of(setups):
        if model.backend == "local":
            weights.fetch(model.model_id, download=True)


def local_workers(models: Sequence[ModelSpec]) -> int:
    """One for each core while memory lasts, since each loads its own copy of the model. One for a GPU."""
    if [model for model in models if _on_accelerator(model)]:
        return 1
    largest = max(weights.weight_bytes(weights.fetch(model.model_id, download=True)) for model in models)
    by_memory = psutil.virtual_memory().available // (2 * largest + _WORKER_BYTES)  # 16 bits on disk, 32 in use
    by_cores = joblib.cpu_count() // max(model.threads for model in models)
    return max(1, int(min(by_memory, by_cores)))


def announce_local(episodes: Sequence[Episode], workers: int) -> None:
    default = [
        episode for episode in episodes if episode.setup.chat and episode.setup.chat.model.name == weights.DEFAULT_MODEL
    ]
    if not default:
        return
    steps = sum(episode.setup.cell.world(episode.seed).budget for episode in default)
    minutes = max(1, round(steps * _SECONDS_A_STEP / min(workers, len(default)) / 60))
    tell(
        f"{weights.DEFAULT_MODEL} is tiny and does not navigate: it proves the pipeline and sets a floor.\n"
        f"Expect about {minutes} min on a CPU for up to {steps:,} steps, and longer with reasoning prompts.\n"
        "For a real model, add model=gpt-4.1-mini, or model=api model.name=ID model.api_base=URL."
    )


def _on_accelerator(model: ModelSpec) -> bool:
    from symexp.llm.local.device import choose_device

    return choose_device(model.device).type != "cpu"
