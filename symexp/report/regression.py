"""Least squares of success on an error rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

FEWEST_POINTS = 3
_NO_SPREAD = 1e-12  # equal means can differ by rounding, and a line through that would be noise


class Point(NamedTuple):
    system: str
    cell: str | None
    error: float | None
    success: float

    @property
    def name(self) -> str:
        return f"{self.system} on {self.cell}" if self.cell else self.system


@dataclass(frozen=True)
class Line:
    slope: float
    intercept: float
    r2: float
    n: int


@dataclass(frozen=True)
class NoLine:
    reason: str


@dataclass(frozen=True)
class Regression:
    points: Sequence[Point]

    @property
    def undefined(self) -> list[Point]:
        """No step counted towards their rate, so they are in neither fit."""
        return [point for point in self.points if point.error is None]

    @property
    def zeros(self) -> list[Point]:
        """A rate of 0 has no logarithm, so they are in the linear fit only."""
        return [point for point in self.points if point.error == 0]

    @property
    def logarithmic(self) -> Line | NoLine:
        pairs = [(np.log10(point.error), point.success) for point in self.points if point.error]
        return least_squares(pairs)

    @property
    def linear(self) -> Line | NoLine:
        return least_squares([(point.error, point.success) for point in self.points if point.error is not None])


def least_squares(pairs: Sequence[tuple[float, float]]) -> Line | NoLine:
    if len(pairs) < FEWEST_POINTS:
        return NoLine(f"it needs {FEWEST_POINTS} points and has {len(pairs)}")
    errors, successes = np.array(pairs).T
    if np.ptp(successes) < _NO_SPREAD:
        return NoLine(f"success is {successes[0]:.0%} at every point")
    if np.ptp(errors) < _NO_SPREAD:
        return NoLine("the error rate is the same at every point")
    slope, intercept = np.polyfit(errors, successes, 1)
    return Line(float(slope), float(intercept), float(np.corrcoef(errors, successes)[0, 1] ** 2), len(pairs))
