"""Checks, before any episode runs, that every model with work to do can be called."""

from collections.abc import Iterator, Sequence

from symexp.core.errors import UsageError
from symexp.core.task import BaseTask
from symexp.models.backends import backend_of
from symexp.models.local.weights import DEFAULT_MODEL
from symexp.models.spec import RECOMMENDED, ModelSpec
from symexp.store.index import Index
from symexp.sweep.context import model_key
from symexp.sweep.plan import Plan
from symexp.sweep.spec import EpisodeSpec

_SECONDS_A_STEP = 1.4  # the default model on one core; docs/results.md has the measurement


def check_models(setups: Sequence[EpisodeSpec]) -> list[str]:
    """Gives what the user should be told. Engines go last, so that no refusal waits for a download."""
    uses = _uses(setups)
    for model, task in uses:
        backend_of(model).sampling(task.sampling)
    models = {model_key(model): backend_of(model) for model, _ in uses}
    for backend in sorted(models.values(), key=lambda backend: backend.parallelism == "engines"):
        backend.check()
    _refuse_twins(uses)
    return notices(setups)


def notices(setups: Sequence[EpisodeSpec]) -> list[str]:
    found: dict[str, None] = {}
    for model, task in _uses(setups):
        backend = backend_of(model)
        if retirement := backend.retirement():
            found[f"Warning: {retirement}"] = None
        found |= dict.fromkeys(backend.notices(task))
    return list(found)


def check_prices(setups: Sequence[EpisodeSpec]) -> None:
    for model, _ in _uses(setups):
        if param := model.param_beyond_a_cap:
            raise UsageError(
                f"max_cost cannot be kept with {param} in model.params. For a limit, use model.max_tokens."
            )
        if backend_of(model).price() is None:
            raise UsageError(
                f"max_cost cannot be kept, since the price of {model.title} is unknown. "
                "Set model.input_price and model.output_price, in dollars per million tokens. "
                f"{backend_of(model).price_source() or ''}".strip()
            )


def local_notice(plan: Plan, stored: Index, workers: int) -> list[str]:
    """What to expect of the default model, if the plan has work for it."""
    tiny = plan.with_models().only(lambda setup: setup.model.name == DEFAULT_MODEL)
    budgets = [one.setup.condition.world(one.seed).budget for one in tiny if one.episode_id not in stored]
    if not budgets:
        return []
    minutes = max(1, round(sum(budgets) * _SECONDS_A_STEP / min(workers, len(budgets)) / 60))
    return [
        f"{DEFAULT_MODEL} is tiny and does not navigate: it proves the pipeline and sets a floor.",
        f"Expect about {minutes} min on a CPU for up to {sum(budgets):,} steps, and longer with reasoning prompts.",
        f"For a real model, add model={RECOMMENDED}, or model=api model.name=ID model.api_base=URL.",
    ]


def untracked_costs(plan: Plan) -> Iterator[str]:
    for name in dict.fromkeys(setup.agent.name for setup in plan.setups if setup.has_untracked_cost):
        yield f"Warning: max_cost does not cover any model that {name} calls by itself."


def _uses(setups: Sequence[EpisodeSpec]) -> list[tuple[ModelSpec, BaseTask]]:
    uses = {(model_key(one.chat.model), one.condition.task): (one.chat.model, one.task) for one in setups if one.chat}
    return list(uses.values())


def _refuse_twins(uses: Sequence[tuple[ModelSpec, BaseTask]]) -> None:
    """A provider may have fewer levels of a setting than litellm has."""
    first: dict[tuple[str, str], ModelSpec] = {}
    for model, task in uses:
        if any(other.name == model.name and other.params != model.params for other, _ in uses):
            twin = first.setdefault((task.name, backend_of(model).fingerprint(task)), model)
            if twin.identity(task.sampling) != model.identity(task.sampling):
                raise UsageError(
                    f"{model.title} would be sent the same requests with model.params={twin.params} as with "
                    f"{model.params}, so you would pay twice for one condition. Keep one of them."
                )
