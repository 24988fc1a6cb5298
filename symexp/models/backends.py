"""The one place that tells kinds of model apart."""

from symexp.io.secrets import refuse_known_keys
from symexp.models.backend import Backend
from symexp.models.local import LocalBackend
from symexp.models.simulated import SimulatedBackend
from symexp.models.spec import ModelSpec


def backend_of(spec: ModelSpec) -> Backend:
    return {"api": _served_backend, "local": LocalBackend, "simulated": SimulatedBackend}[spec.backend](spec)


def read_model(values: object) -> ModelSpec:
    """Checks the `model` settings, and returns them as a spec."""
    spec = ModelSpec.read(values, "model")
    refuse_known_keys(spec.model_dump())
    return backend_of(spec).located()


def _served_backend(spec: ModelSpec) -> Backend:
    from symexp.models.served.direct import DirectBackend, can_call_directly
    from symexp.models.served.through_litellm import LitellmBackend

    return DirectBackend(spec) if can_call_directly(spec) else LitellmBackend(spec)
