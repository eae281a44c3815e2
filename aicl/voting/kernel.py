"""A Gaussian-process kernel over a pool's views, whose weights are learnt from the labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from aicl.pool import Pool
from aicl.questions import Flags, Floats, Ints
from aicl.views import LIKENESS_VIEW, RETRAINED_VIEW

# The prior for how fast the kernel falls with distance.
DECAY = 1.2
# The variance of the class frequencies.
OFFSET = 0.3
# The prior for the variance of label noise.
NOISE = 0.15
# How firmly the logarithm of a view's weight is held to its prior.
WEIGHT_PRECISION = 1.0
# The same for all the views of one of a task's images together, and for how alike two of them are.
SLOT_PRECISION = 0.15
# The same for the noise.
NOISE_PRECISION = 2.0
# How far either logarithm can move from its prior.
LONGEST_STEP = 4
# Examples to which the kernel is fitted.
MAX_EXPLAINED = 200
# Examples that a retrained view has seen, which are taken as known when its weight is fitted.
MAX_GIVEN = 100


@dataclass(frozen=True)
class Kernel:
    weights: Floats
    noise: float

    @classmethod
    def prior(cls, pool: Pool) -> Self:
        return cls(DECAY * pool.prior_weights, NOISE)

    @classmethod
    def fit(cls, pool: Pool, rows: Ints, targets: Floats, trained: Flags) -> Self:
        """Maximise the posterior of the weights and the noise. `targets` is (rows, decisions, options), centred.

        A retrained view has seen the labels of the `trained` rows, so its weight is fitted apart, by how well it
        explains the other rows given those.
        """
        logs = np.log([*cls.prior(pool).weights, NOISE])
        retrained = np.array([*(view.kind for view in pool.layout), "noise"]) == RETRAINED_VIEW
        frozen_only = np.where(retrained, -np.inf, logs)
        fitted = _maximise(pool, rows[:MAX_EXPLAINED], targets[:MAX_EXPLAINED], 0, frozen_only, ~retrained)
        logs = np.where(retrained, logs, fitted)
        if retrained.any():
            given = np.flatnonzero(trained)[:MAX_GIVEN]
            order = np.concatenate([given, np.flatnonzero(~trained)[:MAX_EXPLAINED]])
            logs = _maximise(pool, rows[order], targets[order], len(given), logs, retrained)
        return cls(np.exp(logs[:-1]), float(np.exp(logs[-1])))

    def between(self, these: Floats, those: Floats) -> Floats:
        """The covariance of each of `these` features with each of `those`."""
        return np.exp(float(self.weights.sum()) * (these @ those.T - 1)) + OFFSET


def _maximise(pool: Pool, rows: Ints, targets: Floats, given: int, start: Floats, free: Flags) -> Floats:
    """The logarithms of the weights and the noise, the `free` ones fitted to the rows after the first `given`."""
    size, columns = len(rows), targets.reshape(len(rows), targets[0].size)
    if not columns[given:].any():
        return start
    distances = np.array([1 - (view @ view.T).ravel() for view in pool.by_view(pool.views[rows].astype(np.float64))])
    independent = np.linalg.matrix_rank(columns)
    ties, precision = _ties(pool, free)

    def cost(steps: Floats) -> tuple[float, Floats]:
        weights, noise = np.split(np.exp(start + ties @ steps), [-1])
        closeness = np.exp(-weights @ distances).reshape(size, size)
        covariance = closeness + OFFSET + noise * np.eye(size)
        whole, known = _evidence(covariance, columns, size), _evidence(covariance, columns, given)
        misfit, log_volume, misfit_slope, volume_slope = (a - b for a, b in zip(whole, known, strict=True))
        # The kernel's amplitude is at its best value, which leaves the logarithm of the misfit.
        value = independent / 2 * ((size - given) * np.log(misfit + 1e-9) + log_volume)
        slope = independent / 2 * ((size - given) * misfit_slope / (misfit + 1e-9) + volume_slope)
        gradient = np.append(-weights * (distances @ (slope * closeness).ravel()), noise * np.trace(slope))
        return value + precision @ steps**2 / 2, gradient @ ties + precision * steps

    bounds = [(-LONGEST_STEP, LONGEST_STEP)] * len(precision)
    found = minimize(cost, 0 * precision, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 25})
    return start + ties @ found.x


def _ties(pool: Pool, free: Flags) -> tuple[Floats, Floats]:
    """Which of the weights and the noise each fitted step moves, (those, steps), and each step's precision.

    A kind of view has one step for all of a task's images, and each image has one for all its kinds of view.
    """
    kinds = [None if view.kind == LIKENESS_VIEW else view.kind for view in pool.layout]
    slots = [view.slots for view in pool.layout]
    steps = [([one == kind for one in kinds], WEIGHT_PRECISION) for kind in dict.fromkeys(kinds) if kind]
    steps += [([one == some for one in slots], SLOT_PRECISION) for some in dict.fromkeys(slots) if some]
    ties = np.array([*([*moved, False] for moved, _ in steps), [False] * len(kinds) + [True]]).T & free[:, None]
    used = ties.any(axis=0)
    return ties[:, used].astype(float), np.array([*(precision for _, precision in steps), NOISE_PRECISION])[used]


def _evidence(covariance: Floats, columns: Floats, first: int) -> tuple[Any, ...]:
    """For the first rows: the two terms of the marginal likelihood, and their slopes against the covariance."""
    factor = cho_factor(covariance[:first, :first], lower=True)
    inverse = np.zeros_like(covariance)
    inverse[:first, :first] = cho_solve(factor, np.eye(first))
    duals = inverse @ columns
    return np.sum(duals * columns), 2 * np.log(factor[0].diagonal()).sum(), -duals @ duals.T, inverse
