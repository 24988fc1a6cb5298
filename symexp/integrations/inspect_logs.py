"""Reads a log of Inspect AI back, for `symexp import`. Each sample is played again from its answers."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from symexp.core.errors import UsageError
from symexp.core.ids import digest
from symexp.core.protocols import Player
from symexp.integrations.inspect_episode import SETUP, InspectEpisode, forget_conditions
from symexp.sweep.spec import shared_columns

_OF_PLAY = {"temperature", "top_p", "top_k", "max_tokens", "reasoning_effort", "reasoning_tokens", "system_message"}
_LIMITS = {"message_limit", "token_limit", "time_limit", "working_limit"}


def read_samples(file: Path, skip: Callable[[str], None]) -> Iterator[tuple[dict[str, Any], InspectEpisode]]:
    """Yields each finished sample with its columns of the episodes table, and names the others to `skip`."""
    try:
        from inspect_ai.log import read_eval_log
    except ImportError:
        raise UsageError(f"{file} is a log of Inspect AI. Install the extra: pip install 'symexp[inspect]'") from None
    try:
        log = read_eval_log(file.absolute(), exclude_fields={"events", "messages"})
    except Exception as error:  # Inspect raises whatever its zip and JSON readers do
        raise UsageError(f"{file}: Inspect cannot read it ({type(error).__name__}). Copy it again.") from None
    if not any(SETUP in sample.metadata for sample in log.samples or ()):
        raise UsageError(f"{file}: it has no sample of a symexp task. To read other logs, use symexp audit.")
    forget_conditions()
    for sample in log.samples:
        try:
            if sample.error:
                raise UsageError("it ended on an error. Finish it with inspect eval-retry.")
            episode = InspectEpisode.ended(sample.metadata[SETUP], sample.store)
        except UsageError as error:
            skip(f"{file}, sample {sample.id}: {error}")
        else:
            yield _columns(log, sample, episode), episode


def _columns(log: Any, sample: Any, episode: InspectEpisode) -> dict[str, Any]:
    """Logs are one system only if their solvers, their settings for the model and their limits are the same."""
    solvers = {step.solver.removeprefix("symexp/"): step.params for step in log.plan.steps[1:]}
    name = "inspect" if list(solvers) == ["play"] else "+".join(solvers)
    agent = {key: value for params in solvers.values() for key, value in params.items() if value is not None}
    agent |= {"name": f"{name}_memory" if episode.setup["memory"] else name, "class": Player.RECORDED}
    agent |= log.eval.config.model_dump(include=_LIMITS, exclude_none=True)
    config = log.eval.model_generate_config.merge(log.plan.config)
    model = {"name": log.eval.model, "sampling": config.model_dump(include=_OF_PLAY, exclude_none=True)}
    prompt = {key: getattr(episode.prompt, key) for key in ("name", "rules", "strategy")}
    usage = list(sample.model_usage.values())
    cached = sum(one.input_tokens_cache_read or 0 for one in usage)
    written = sum(one.input_tokens_cache_write or 0 for one in usage)
    return {
        **shared_columns(episode.condition, {"agent": agent, "model": model, "prompt": prompt}),
        **{"agent": agent["name"], "model": model["name"], "prompt": prompt["name"], "episode_id": digest(sample.uuid)},
        **{"seed": episode.setup["seed"], "repeat": sample.epoch - 1, "status": episode.rollout.outcome},
        **{"input_tokens": sum(one.input_tokens for one in usage) + cached + written, "cached_tokens": cached},
        **{"output_tokens": sum(one.output_tokens for one in usage), "seconds": sample.total_time},
    }
