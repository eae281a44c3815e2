from dataclasses import dataclass


@dataclass(frozen=True)
class Accuracy:
    """A share that is right, with its 95% interval."""

    value: float
    low: float
    high: float
