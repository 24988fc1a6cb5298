"""Makes the system and the condition of a stored episode again."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from symexp.config.subset import built_in_target
from symexp.core.chat import Dialogue
from symexp.core.errors import UsageError
from symexp.core.prompts import Prompt
from symexp.core.protocols import Player, PlayRules, World
from symexp.core.task import BaseTask
from symexp.io.terminal import listed
from symexp.models.backends import backend_of
from symexp.models.served.endpoint import address_in_environment
from symexp.models.served.providers import provider_of
from symexp.models.spec import PRICING, ModelSpec
from symexp.store.episodes import StoredEpisode
from symexp.store.migrations import add_legacy_access, without_legacy_mark
from symexp.store.plays import Same
from symexp.store.reader import Config, Results
from symexp.sweep.spec import Chat, EpisodeSpec
from symexp.sweep.stale import what_changed
from symexp.tasks.registry import get_task

_SERVED_ONLY = ("api_base", "api_version", "api_key_env", "service_tier", "stream", "check_truncation")
_LOCAL_ONLY = ("device", "threads")
ACCESS = tuple(dict.fromkeys((*_SERVED_ONLY, *PRICING, "timeout", "retries", "retry_wait", "max_outage", *_LOCAL_ONLY)))
"""The `model` settings that say how to reach a model and what it costs. None of them is in an episode's id."""


@dataclass(frozen=True, eq=False)
class StoredCondition:
    """It has only the one world, which comes from the tables, so a file of maps may be long gone."""

    task: str
    env: str
    label: str
    map_id: str | None
    identity: Mapping[str, object]
    spec: Mapping[str, Any]
    rules: PlayRules

    @classmethod
    def of(cls, episode: StoredEpisode) -> "StoredCondition":
        row, identity = episode.row, episode.config["env"]
        rules = get_task(row["task"]).stored_rules(identity)
        return cls(row["task"], row["env"], row["cell"], row["map_id"], identity, episode.spec, rules)

    @property
    def stream_name(self) -> str:
        return self.rules.stream_name

    def world(self, seed: int) -> World:
        return get_task(self.task).load_world(self.spec)

    def secret_id(self, seed: int) -> str:
        return self.world(seed).world_id

    def check_splits(self, splits: int) -> None:
        self.rules.check_splits(splits)

    def dialogue(self, prompt: Prompt, memory: Mapping[str, Any] | None, splits: int = 1) -> Dialogue[Any, Any]:
        return self.rules.dialogue(prompt, memory, splits)


def can_play_again(config: Config) -> bool:
    """A person, another harness or a run that was only scored here cannot be called back."""
    return config["agent"].get("class") not in list(Player)


def refuse_other_player(episode: StoredEpisode, setup: EpisodeSpec, same: Same, role: str) -> None:
    """Refuses if `setup`, which stands for the stored system, would not be what played the episode."""
    if episode.made_by and (changed := same.differences(episode.made_by, setup.made_by_now())):
        raise UsageError(
            f"Since these episodes were played, {listed([what_changed(key, setup) for key in changed])} changed, so "
            f"{role} would not be what played them. Restore that, or run their sweep again with on_change=replay. "
            "If the change makes no difference to results, add on_change=accept."
        )


def is_chat(config: Config) -> bool:
    return bool(config["agent"].get("class") == "ChatAgent")


def agent_values(config: Config) -> dict[str, Any]:
    values = without_legacy_mark(config["agent"])
    values.pop("informed", None)
    kind = values.pop("class")
    return {**values, "_target_": kind if "." in kind or ":" in kind else built_in_target(kind)}


def stored_chat(config: Config, model: ModelSpec) -> Chat:
    """Returns the prompt as it was worded for the stored system, and its way of answering."""
    return Chat(Prompt(**config["prompt"]), model, bool(config["agent"].get("tool_calls")))


def access_of_runs(results: Results) -> dict[str, dict[str, Any]]:
    """Returns, by `system_id`, the prices, service tier and key's variable that the user gave its latest run."""
    prices: dict[str, dict[str, Any]] = defaultdict(dict)
    with_model = results.filter(pl.col("model").is_not_null())
    latest_last = replace(with_model, episodes=with_model.episodes.sort("file"))
    for episodes, bills in latest_last.parts("bills", ["episode_id", "settings"], "their prices are not known"):
        rows = bills.join(episodes, on="episode_id", maintain_order="left").filter(pl.col("settings") != "{}")
        prices |= {system_id: json.loads(text) for system_id, text in rows.select("system_id", "settings").iter_rows()}
    add_legacy_access(prices, results, _has_price, _is_at_usual_address)
    return prices


def _has_price(model: Config) -> bool:
    named = {key: model[key] for key in ("backend", "name", "base_model", "api_base") if key in model}
    return backend_of(ModelSpec(**named)).price() is not None


def _is_at_usual_address(model: Config) -> bool:
    return "api_base" in model and model["api_base"] == address_in_environment(provider_of(model["name"]))


def with_runs_access(
    access: Mapping[str, object], of_run: Mapping[str, object], prefix: str = "model"
) -> dict[str, object]:
    """Returns the user's settings, and the run's prices where those give none."""
    # Results can come from anyone, so the variable that they name is never read unasked. Nor is another in its place.
    if "api_key_env" in of_run and "api_key_env" not in access:
        variable = of_run["api_key_env"]
        raise UsageError(
            f"These episodes were run with the key in {variable}. To send it, add {prefix}.api_key_env={variable}."
        )
    kept = {key: value for key, value in of_run.items() if "input_price" not in access or not key.endswith("_price")}
    return {**kept, **access}


def check_one_address(results: Results) -> None:
    """Refuses episodes of several servers, since a key that the user names must reach only one."""
    models = (results.systems[key].get("model") for key in results.episodes["system_id"].unique())
    places = {
        model.get("api_base") or model.get("label") or model["name"].partition("/")[0]
        for model in models
        if model and model.get("backend", "api") == "api"
    }
    if len(places) > 1:
        raise UsageError(
            f"api_key_env would send one key to several places: {listed(sorted(places))}. "
            "Choose one with --where model=NAME."
        )


def model_values(config: Config, task: BaseTask, access: Mapping[str, object], prefix: str = "model") -> dict[str, Any]:
    """`access` are the user's settings. Each goes only to the kinds of model that have it."""
    values = dict(config["model"])
    sampling, backend = dict(values.pop("sampling")), values.get("backend", "api")
    if backend == "api" and values.get("label") and "api_base" not in access:
        raise UsageError(
            f"{values['label']} has a label, so its address was not stored. Add {prefix}.api_base=URL, or "
            f"{prefix}.api_base=null if you called the provider itself."
        )
    # A task's own default is left unset, as in the run, so that a model which refuses it is not sent it.
    params = {key: None for key in task.sampling if key not in sampling}
    params |= {key: value for key, value in sampling.items() if task.sampling.get(key) != value}
    named = {key: params.pop(key) for key in ("temperature", "max_tokens") if params.get(key) is not None}
    foreign = {"api": _LOCAL_ONLY, "local": _SERVED_ONLY}.get(backend, (*_LOCAL_ONLY, *_SERVED_ONLY))
    return {**values, **named, "params": params, **{key: value for key, value in access.items() if key not in foreign}}
