"""Choosing the images that experts label."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from aicl import plugins
from aicl.errors import AiclError
from aicl.questions import Ints
from aicl.strategies import DEFAULT_SELECTION
from aicl.vote import Vote

# Picks are chosen at least this far ahead of the experts.
LEAST_LEAD = 6


@dataclass(frozen=True)
class Round:
    """What a selector chooses from. Rows are those of `vote.pool`."""

    vote: Vote
    free: Ints
    """The rows that may be picked, in rising order. There is at least one."""
    urgent: Ints
    """Those of them that should come first, as after a shift in the data. There are usually none."""
    taken: Ints
    """The examples, and the picks that wait for an expert."""
    wanted: int
    """How many picks are needed now."""
    left: int
    """How many the budget still has room for."""
    budget: int
    batches: int
    """The setting of that name, which is the paper's v."""


class Selector(Protocol):
    def __call__(self, now: Round, /) -> Sequence[int]:
        """One or more of the free rows, best first, and the same ones for the same round.

        With fewer than are wanted, it is asked again. More are kept for later, though chosen with fewer labels known.
        """


@dataclass(frozen=True)
class Picker:
    budget: int
    strategy: str | Selector = DEFAULT_SELECTION
    """A selector, or the name of one that is installed."""
    batches: int = 1

    def top_up(
        self,
        vote: Vote,
        queued: Sequence[int],
        labelled: int,
        lead: int,
        candidates: Collection[int],
        urgent: Collection[int] = (),
    ) -> list[int]:
        """Extend the queue of picks by whole rounds until it holds `lead` of them or all that the budget has left.

        `labelled` of the budget is spent. Examples and queued rows are never picked from `candidates`, and while
        any of those are `urgent`, as after a shift in the data, SRS picks no others.
        """
        select = plugins.load(plugins.SELECTORS, self.strategy) if isinstance(self.strategy, str) else self.strategy
        queue, left = list(queued), max(self.budget - labelled, 0)
        while len(queue) < min(lead, left):
            taken = np.array([*vote.examples, *queue], dtype=int)
            is_free = np.zeros(len(vote.pool), dtype=bool)
            is_free[np.fromiter(candidates, dtype=int)], is_free[taken] = True, False
            free = np.flatnonzero(is_free)
            if not len(free):
                break
            pressing, wanted = free[np.isin(free, list(urgent))], min(lead, left) - len(queue)
            now = Round(vote, free, pressing, taken, wanted, left - len(queue), self.budget, self.batches)
            picks = list(map(int, select(now)))
            if not picks or np.isin(free, picks).sum() < len(picks):
                raise AiclError(f"The selection {self.strategy} chose no image, one twice, or one that is not free.")
            queue += picks
        return queue[:left]
