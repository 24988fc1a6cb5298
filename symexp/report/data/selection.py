"""`--where`: picks episodes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import polars as pl

from symexp.core.errors import UsageError
from symexp.report.data.keys import IDS, OUTCOMES, Key, find_key
from symexp.report.data.results import Results

_MOST_SHOWN = 12


def select(results: Results, conditions: Sequence[str], *, by_outcome: bool) -> Results:
    """Every condition must hold. Without `by_outcome`, one that looks at how an episode ended is refused."""
    for number, condition in enumerate(conditions):
        parts = re.fullmatch(r"\s*([^=!\s]+)\s*(!?=)(.+)", condition, re.DOTALL)
        if not parts:
            raise UsageError(f"--where cannot be {condition!r}. Write KEY=VALUE, KEY=A,B or KEY!=VALUE.")
        key = find_key(parts[1], results)
        if key.name in OUTCOMES:
            if not by_outcome:
                raise UsageError(
                    f"--where {key.name} would pick episodes by how they ended, which biases every figure. "
                    "It works with symexp export."
                )
            results = replace(results, missing=results.missing.clear().with_columns(pl.lit(None).alias(key.name)))
        present = results.planned(key.text).to_series().unique().sort(nulls_last=True).to_list()
        if parts[2] == "!=" and None not in present:
            present.append(None)  # leaving out nulls is no mistake where there are none
        chosen = _matching(key, parts[3].strip(), present, " among those picked so far" * bool(number))
        matches = key.text.is_in([value for value in chosen if value is not None]).fill_null(None in chosen)
        results = results.filter(matches if parts[2] == "=" else ~matches)
        if results.episodes.is_empty() and results.missing.is_empty():
            raise UsageError(f"--where {condition} leaves no episode. Loosen it.")
    return results


def _matching(key: Key, wanted: str, present: Sequence[str | None], among: str) -> set[str | None]:
    chosen: set[str | None] = set()
    for pattern in [wanted] if wanted in present else [part.strip() for part in wanted.split(",") if part.strip()]:
        found = [value for value in present if _matches(value, pattern, is_id=key.name in IDS)]
        if not found:
            shown = [(value or "null")[: 8 if key.name in IDS else 60] for value in present[:_MOST_SHOWN]]
            more = f" and {len(present) - _MOST_SHOWN:,} more" if len(present) > _MOST_SHOWN else ""
            raise UsageError(f"No episode{among} has {key.name}={pattern}. There are: {', '.join(shown)}{more}.")
        chosen.update(found)
    return chosen


def _matches(value: str | None, pattern: str, *, is_id: bool) -> bool:
    if value is None:
        return pattern.lower() in ("null", "none")
    if is_id:
        return value.startswith(pattern.lower().rstrip("*"))
    if value == pattern or fnmatchcase(value, pattern) or (value in ("true", "false") and value == pattern.lower()):
        return True
    return bool(re.fullmatch(r"\d+\.\d*", pattern)) and pattern.rstrip("0").rstrip(".") == value  # 3.0 is 3
