from typing import NamedTuple


class Caps(NamedTuple):
    """The most that may be spent on an LMM."""

    spend: float
    """In US dollars."""
    requests: int
    """It applies instead where the price is unknown."""

    def allow(self, spend: float, requests: int, most: float | None) -> bool:
        """Whether, after that much, one more request fits. It costs `most` at worst, which is None if unknown."""
        return requests < self.requests if most is None else spend + most <= self.spend
