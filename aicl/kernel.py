"""A Gaussian-process kernel over a pool's views, whose weights are learnt from the labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from aicl.pool import Pool
from aicl.questions import Floats, Ints

# The prior: how fast the kernel falls with distance, the variance of the class frequencies, and label noise.
DECAY, OFFSET, NOISE = 0.5, 0.3, 0.1
WEIGHT_PRECISION, NOISE_PRECISION = 1.0, 2.0


@dataclass(frozen=True)
class Kernel:
    pool: Pool
    weights: Floats
    noise: float

    @classmethod
    def prior(cls, pool: Pool) -> Self:
        return cls(pool, DECAY * pool.prior_weights, NOISE)

    @classmethod
    def fit(cls, pool: Pool, rows: Ints, targets: Floats, given: int = 0) -> Self:
        """Maximise the posterior of the weights and the noise. `targets` is (rows, decisions, options), centred.

        The first `given` rows are conditioned on, not explained: a retrained view has already seen their labels.
        """
        views = pool.views[rows].transpose(1, 0, 2).astype(np.float64)
        distances = (1 - views @ views.transpose(0, 2, 1)).reshape(len(views), -1)
        columns = targets.reshape(len(rows), -1)
        independent = int(np.linalg.matrix_rank(columns)) or 1
        size = len(rows)
        start = np.log([*cls.prior(pool).weights, NOISE])
        precision = np.array([WEIGHT_PRECISION] * len(views) + [NOISE_PRECISION])

        def cost(logs: Floats) -> tuple[float, Floats]:
            weights, noise = np.exp(logs[:-1]), np.exp(logs[-1])
            closeness = np.exp(-weights @ distances).reshape(size, size)
            covariance = closeness + OFFSET + noise * np.eye(size)
            whole, known = _evidence(covariance, columns, size), _evidence(covariance, columns, given)
            misfit, log_volume, misfit_slope, volume_slope = (a - b for a, b in zip(whole, known, strict=True))
            # The kernel's amplitude is at its best value, which leaves the logarithm of the misfit.
            value = independent / 2 * ((size - given) * np.log(misfit + 1e-9) + log_volume)
            slope = independent / 2 * ((size - given) * misfit_slope / (misfit + 1e-9) + volume_slope)
            gradient = np.append(-weights * (distances @ (slope * closeness).ravel()), noise * np.trace(slope))
            return value + precision @ (logs - start) ** 2 / 2, gradient + precision * (logs - start)

        bounds = [(value - 4, value + 4) for value in start]
        best = np.exp(minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 25}).x)
        return cls(pool, best[:-1], float(best[-1]))

    def features(self, rows: Ints | slice) -> Floats:
        return self.pool.features(rows, self.weights)

    def between(self, these: Floats, those: Floats) -> Floats:
        """The covariance of each of `these` features with each of `those`."""
        return np.exp(float(self.weights.sum()) * (these @ those.T - 1)) + OFFSET


def _evidence(covariance: Floats, columns: Floats, first: int) -> tuple[Any, ...]:
    """For the first rows: the two terms of the marginal likelihood, and their slopes against the covariance."""
    factor = cho_factor(covariance[:first, :first], lower=True)
    inverse = np.zeros_like(covariance)
    inverse[:first, :first] = cho_solve(factor, np.eye(first))
    duals = inverse @ columns
    return np.sum(duals * columns), 2 * np.log(factor[0].diagonal()).sum(), -duals @ duals.T, inverse
