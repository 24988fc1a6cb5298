"""The law q(x) = c·x^α for the chance of success at a share x of the largest budget, and what it says of splits."""

from typing import NamedTuple

import numpy as np

from symexp.report.stats.intervals import Numbers

FEWEST_BUDGETS = 3
_ALMOST_SURE = 1 - 1e-9
_CORNERS = np.array([[0, 0], [-1, 0], [0, 1]])


class PowerLaw(NamedTuple):
    c: float
    alpha: float

    def chance(self, shares: Numbers) -> Numbers:
        return np.minimum(1.0, self.c * shares**self.alpha)

    def splits_help_below(self, splits: int) -> float | None:
        """The x below which 1 − (1 − q(x/p))^p > q(x). None unless 0 < α < 1: from 1 on, splits never help."""
        if not 0.001 < self.alpha < 0.999:
            return None
        from scipy.optimize import brentq

        root = brentq(lambda y: (1 - (1 - y) ** splits) / y - splits**self.alpha, 1e-9, 1)
        return float(splits * np.exp(min(700, np.log(root / self.c) / self.alpha)))


def fit_power_law(shares: Numbers, successes: Numbers, counts: Numbers) -> PowerLaw | str:
    """By binomial likelihood, which a budget with no success informs too. Gives the reason if there is no fit."""
    if len(shares) < FEWEST_BUDGETS:
        return f"it needs {FEWEST_BUDGETS} budgets and has {len(shares)}"
    mixed = (successes > 0) & (successes < 1)
    if mixed.sum() < 2:
        return "fewer than two budgets have both successes and failures"
    from scipy.optimize import minimize  # a fifth of the time to start, and most analyses fit no law

    def surprise(guess: Numbers) -> float:
        logs = np.minimum(guess[0] + guess[1] * np.log(shares), np.log(_ALMOST_SURE))
        # A law that is sure of a budget with failures is impossible. A finite price would be a plateau to stall on.
        if np.any((logs >= np.log(_ALMOST_SURE)) & (successes < 1)):
            return np.inf
        return float(-np.sum(counts * (successes * logs + (1 - successes) * np.log1p(-np.exp(logs)))) / counts.sum())

    best = np.array([np.log(np.average(successes, weights=counts)), 0])  # a flat law, which is always possible
    for _ in range(2):  # a simplex can flatten against the kink where a chance reaches 1
        options = {"initial_simplex": best + _CORNERS, "xatol": 1e-8, "fatol": 1e-12, "maxiter": 2000}
        found = minimize(surprise, best, method="Nelder-Mead", options=options)
        best = found.x
    return PowerLaw(float(np.exp(best[0])), float(best[1])) if found.success else "the fit does not converge"
