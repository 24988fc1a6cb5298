"""Hugging Face chat models on this machine. torch is imported only when one is about to run."""

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import joblib
import psutil

from symexp.core.errors import UsageError
from symexp.core.task import BaseTask
from symexp.models.backend import Backend, Connection
from symexp.models.local import weights

if TYPE_CHECKING:
    import torch

_SAMPLING = ("temperature", "top_p", "max_tokens")
_WORKER_BYTES = 1_500_000_000  # torch and the key-value cache
_IN_USE = threading.Lock()  # a process holds one model, and a Dask worker's threads would evict each other's cache


class LocalBackend(Backend):
    parallelism = "engines"

    def sampling(self, defaults: Mapping[str, float]) -> dict[str, Any]:
        sampling = self.spec.sampling(defaults)
        for name in sampling:
            if name not in _SAMPLING:
                raise UsageError(f"A local model does not take model.params.{name}. It takes {', '.join(_SAMPLING)}.")
        return sampling

    def connect(self, task: BaseTask) -> Connection:
        from symexp.models.local.model import LocalModel

        return LocalModel(self.spec, self.sampling(task.sampling), self.price())

    def check(self) -> None:
        weights.check_installed()
        weights.fetch(self.spec.model_id)

    def weights(self) -> str | None:
        return weights.weights_hash(self.spec.model_id)

    def most_workers(self) -> int:
        """One for each core while memory lasts, since each loads its own copy of the model. One for a GPU."""
        if choose_device(self.spec.device).type != "cpu":
            return 1
        in_memory = 2 * weights.weight_bytes(weights.fetch(self.spec.model_id))  # 16 bits on disk, 32 in use
        by_memory = psutil.virtual_memory().available // (in_memory + _WORKER_BYTES)
        return max(1, int(min(by_memory, joblib.cpu_count() // self.spec.threads)))

    def exclusive(self) -> AbstractContextManager[object]:
        return _IN_USE


def choose_device(wanted: str | None) -> "torch.device":
    """A GPU when there is one, unless the user names a device."""
    import torch

    if wanted is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.zeros(1, device=wanted).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"model.device={wanted} cannot be used ({cause}). Leave it out, or use cpu.") from None
