"""Names each system by what sets it apart."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from symexp.core.digest import digest
from symexp.report.data.keys import SYSTEM_PARTS, system_leaves
from symexp.report.data.results import Results

_LONGEST_VALUE = 40


@dataclass(frozen=True)
class System:
    label: str
    system_id: str
    agent: str
    model: str | None
    prompt: str | None
    settings: Mapping[str, Any]
    """Those that differ among the systems with this agent, model and prompt, by their whole paths."""
    all_settings: Mapping[str, Any]
    worlds: Mapping[str, str | None] = field(default_factory=dict)
    """The settings of the worlds that `--by` gives this row."""

    @property
    def part(self) -> str:
        return " ".join(f"{key.rpartition('.')[2]}={value or 'null'}" for key, value in self.worlds.items())

    @property
    def is_informed(self) -> bool:
        return bool(self.all_settings.get("agent.informed"))


def name_systems(results: Results) -> list[System]:
    """Language models first, then by label."""
    alike: dict[tuple[Any, ...], dict[str, dict[str, Any]]] = defaultdict(dict)
    for system_id, *parts in results.planned("system_id", *SYSTEM_PARTS).unique("system_id").iter_rows():
        alike[tuple(parts)][system_id] = system_leaves(results.systems[system_id])
    systems = []
    for (agent, model, prompt), members in alike.items():
        paths = sorted({path for settings in members.values() for path in settings})
        differing = [path for path in paths if len({repr(settings.get(path)) for settings in members.values()}) > 1]
        for system_id, settings in members.items():
            own = {path: settings.get(path) for path in differing}
            shown = [f"{_short_key(path, paths)}={short_value(value)}" for path, value in own.items()]
            label = " ".join(filter(None, [agent, model, prompt, *shown]))
            systems.append(System(label, system_id, agent, model, prompt, own, settings))
    uses = Counter(system.label for system in systems)
    unique = [
        replace(one, label=f"{one.label} #{one.system_id[:6]}") if uses[one.label] > 1 else one for one in systems
    ]
    return sorted(unique, key=lambda system: (system.model is None, natural_order(system.label)))


def natural_order(text: str) -> list[tuple[str, float]]:
    """So that 2 comes before 10."""
    return [(words, float(number or -1)) for words, number in re.findall(r"(\D*)(\d+(?:\.\d+)?)?", text)]


def short_value(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    # The hash keeps apart two long texts that begin alike.
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 8]}…#{digest(text)[:6]}"


def _short_key(path: str, paths: list[str]) -> str:
    last = path.rpartition(".")[2]
    return last if sum(other.endswith(f".{last}") for other in paths) == 1 else path
