"""One sample of an Inspect evaluation as an episode, and reading a log of them back for `symexp import`.

A sample's settings and answers are enough to play it again. Inspect itself is needed only to open a log.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from symexp.core.errors import UsageError
from symexp.core.ids import digest
from symexp.core.protocols import EnvConfig, Player, Status
from symexp.core.rollout import TextRollout
from symexp.core.task import prompt_for_tools
from symexp.tasks.registry import get_task, read_conditions, read_prompt

SETUP = "symexp"
"""The key in a sample's metadata."""
ANSWERS, ENDING = "symexp:answers", "symexp:ending"
"""The keys in its store."""
_OF_PLAY = {"temperature", "top_p", "top_k", "max_tokens", "reasoning_effort", "reasoning_tokens", "system_message"}
_LIMITS = {"message_limit", "token_limit", "time_limit", "working_limit"}

_conditions: dict[str, Sequence[EnvConfig]] = {}


def conditions_of(env: Mapping[str, Any]) -> Sequence[EnvConfig]:
    """Returns the conditions of these settings, which are read once, since every sample of a map file needs them."""
    if (key := repr(env)) not in _conditions:
        _conditions[key] = read_conditions(env)
    return _conditions[key]


def forget_conditions() -> None:
    """Call it before each task or log, since a map file may have been edited since the last."""
    _conditions.clear()


class InspectEpisode:
    def __init__(self, setup: Mapping[str, Any], answers: Iterable[object] = ()) -> None:
        """`setup` has the `env` and `prompt` settings, `memory`, and the `condition`, `seed` and `world_id`."""
        self.setup, self.answers = setup, list[object]()
        conditions, number = conditions_of(setup["env"]), setup["condition"]
        world = conditions[number].world(setup["seed"]) if number < len(conditions) else None
        if world is None or world.world_id != setup["world_id"]:
            raise UsageError("its settings now give another world. Use the symexp and the files that it was run with.")
        self.condition = conditions[number]
        self.task = get_task(self.condition.task)
        self.prompt = prompt_for_tools(self.task, read_prompt(setup["prompt"], self.task.name))
        memory = {"keep_all": True} if setup["memory"] else None  # a solver owns its history, so none is taken out
        self.rollout = TextRollout(world, self.condition.dialogue(self.prompt, memory))
        for answer in answers:
            self.answer(answer)

    @classmethod
    def ended(cls, setup: Mapping[str, Any], stored: Mapping[str, Any]) -> "InspectEpisode":
        """A solver that stops before the end has given the episode up."""
        episode = cls(setup, stored.get(ANSWERS) or ())
        episode.rollout.end(Status(stored.get(ENDING) or Status.ABANDONED))
        return episode

    def answer(self, answer: object) -> str:
        """Plays an answer, and returns what the model is told."""
        if self.rollout.status is not None:
            return "The episode is over, so nothing was played."
        self.answers.append(answer)
        text = self.rollout.answer(answer)
        return text if self.rollout.status is None else f"{text}\n\nThe episode is over."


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
    from symexp.sweep.spec import shared_columns  # slow to import, and Inspect loads this module whenever it starts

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
