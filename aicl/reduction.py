"""One view of the images, standardised and cut to its principal components."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from aicl.questions import Floats

# Each component is divided by this power of its spread, so that the strongest do not drown the others.
WHITENING = 0.3


@dataclass(frozen=True, eq=False)
class Reduction:
    mean: Floats
    spread: Floats
    axes: Floats
    """(components, the view's width). A small sample has fewer components than were asked for."""
    divisors: Floats
    """What whitening has divided each component by."""

    @classmethod
    def fit(cls, sample: Floats, width: int, standardise: bool = True) -> Self:
        fitted = normalize(sample.astype(np.float32))
        mean = fitted.mean(axis=0) if standardise else np.zeros(1, dtype=np.float32)
        spread = fitted.std(axis=0) if standardise else np.ones(1, dtype=np.float32)
        spread = spread + (1e-3 * np.mean(spread) + 1e-6)
        _, strengths, axes = randomized_svd(normalize((fitted - mean) / spread), width, n_iter=3, random_state=0)
        divisors = np.ones(width, dtype=np.float32)
        divisors[: len(axes)] = (strengths + 1e-3 * strengths[0] + 1e-9) ** (WHITENING if standardise else 0)
        return cls(mean, spread, axes / divisors[: len(axes), None], divisors)

    def __call__(self, view: Floats) -> Floats:
        """Unit vectors."""
        reduced = np.zeros((len(view), len(self.divisors)), dtype=np.float32)
        reduced[:, : len(self.axes)] = normalize(self.standardised(view) @ self.axes.T)
        # A view in which all images are alike still has to say that they are.
        reduced[~reduced.any(axis=1), 0] = 1
        return reduced

    def standardised(self, view: Floats) -> Floats:
        return (normalize(view.astype(np.float32), copy=False) - self.mean) / self.spread
