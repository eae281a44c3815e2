"""Noticing that later images differ from those that the examples were drawn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aicl.pool import MAX_COMPARED
from aicl.questions import Ints
from aicl.vote import Vote

# Without a shift, about this share of later images would be further from the examples than the threshold.
USUAL_SHARE = 0.05
# The data has shifted if at least this share of them are.
SHIFTED_SHARE = 0.2
# And at least this many.
FEWEST_SHIFTED = 10
# Earlier unlabelled images that are needed to set the threshold.
FEWEST_EARLIER = 20
# A shift is looked for at the start of each of this many latest imports.
LATEST_WAVES = 3


class Shift(NamedTuple):
    imported: Sequence[int] = ()
    """All the rows since the shift. Picks go to these, since the strangers alone would give only outliers."""
    strangers: Sequence[int] = ()
    """Those of them that resemble no example."""


def find_shift(vote: Vote, rows: Ints, waves: Ints) -> Shift:
    """Empty unless later imports hold far more strangers than chance would give.

    `waves` gives each row's import a number that rises with time.
    """
    for start in np.unique(waves)[:0:-1][:LATEST_WAVES]:
        if len(strangers := _strangers(vote, rows[waves < start], rows[waves >= start])):
            return Shift(rows[waves >= start].tolist(), strangers.tolist())
    return Shift()


def _strangers(vote: Vote, earlier: Ints, later: Ints) -> Ints:
    examples = np.array(list(vote.examples), dtype=int)
    earlier, later = np.setdiff1d(earlier, examples), np.setdiff1d(later, examples)
    if not len(examples) or len(earlier) < FEWEST_EARLIER or len(later) < FEWEST_SHIFTED:
        return later[:0]
    pool = vote.pool
    threshold = np.quantile(pool.resemblance(pool.sample(earlier, MAX_COMPARED), examples), USUAL_SHARE)
    strangers = later[pool.resemblance(later, examples) < threshold]
    return strangers if len(strangers) >= max(FEWEST_SHIFTED, SHIFTED_SHARE * len(later)) else later[:0]
