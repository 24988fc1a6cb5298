"""Prints a ratio against its target."""

import os
import platform


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"


def judge(name: str, ratio: float, *, at_most: float = float("inf"), at_least: float = 0) -> bool:
    met = at_least <= ratio <= at_most
    target = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
    print(f"{name}: {ratio:.3f} (target {target}: {'met' if met else 'MISSED'}; {machine()})")
    return met
