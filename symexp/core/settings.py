"""Frozen, checked settings, with errors that name the config key."""

from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeVar

import pydantic

from symexp.core.errors import UsageError, suggest
from symexp.core.ids import canonical

Checked = TypeVar("Checked", bound=pydantic.BaseModel)
BUILT_IN = "builtin:"
"""A path that begins so names a file that comes with symexp."""


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def read(cls, values: object, group: str = "") -> Self:
        """Check the values of the config node called `group`."""
        return read_settings(cls, values, group)


def read_settings(kind: type[Checked], values: object, group: str) -> Checked:
    """An unknown key is refused, unless the class allows further keys."""
    try:
        return kind.model_validate(values, extra=None if kind.model_config.get("extra") else "forbid")
    except pydantic.ValidationError as error:
        raise UsageError(_explain(kind, error.errors()[0], group)) from None


def _explain(kind: type[pydantic.BaseModel], problem: Mapping[str, Any], group: str) -> str:
    field = str(problem["loc"][0]) if problem["loc"] else ""
    key = ".".join(part for part in (group, field) if part)
    if problem["type"] == "extra_forbidden" or (field and field not in kind.model_fields):
        return f"There is no setting {key}. {suggest(field, kind.model_fields)}"
    if problem["type"] == "missing":
        return f"{key} is not set. Add {key}=VALUE."
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}" if field else str(problem["ctx"]["error"])
    expected = problem["msg"].replace("Input should", "It must")
    return f"{key} cannot be {problem['input']!r}. {expected}."


def refuse_unknown(keys: Iterable[str], group: str, *parts: type[Settings]) -> None:
    """Refuses a key that none of these classes has, for a config node that they share."""
    known = [name for part in parts for name in part.model_fields]
    for key in keys:
        if key not in known:
            raise UsageError(f"There is no setting {group}.{key}. {suggest(key, known)}")


def condition_label(name: str, changed: Mapping[str, object]) -> str:
    texts = (
        value if isinstance(value, str) and value.isidentifier() else canonical(value) for value in changed.values()
    )
    return " ".join([name, *(f"{key}={text}" for key, text in zip(changed, texts, strict=True))])
