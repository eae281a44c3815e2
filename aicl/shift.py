"""Noticing that later images differ from those that the examples were drawn from."""

import numpy as np

from aicl.pool import row_chunks
from aicl.questions import Floats, Ints
from aicl.vote import Vote

# Without a shift, about this share of later images would be further from the examples than the threshold.
USUAL_SHARE = 0.05
SHIFTED_SHARE, FEWEST_SHIFTED, FEWEST_EARLIER = 0.2, 10, 20
MAX_COMPARED = 2000


def shifted_rows(vote: Vote, earlier: Ints, later: Ints) -> Ints:
    """The `later` rows that resemble no example; none unless they are far more than chance would give."""
    examples = np.array(list(vote.examples), dtype=int)
    earlier, later = np.setdiff1d(earlier, examples), np.setdiff1d(later, examples)
    if not len(examples) or len(earlier) < FEWEST_EARLIER or len(later) < FEWEST_SHIFTED:
        return later[:0]
    known = vote.pool.features(vote.pool.sample(examples, MAX_COMPARED))

    def resemblance(rows: Ints) -> Floats:
        return np.concatenate([(vote.pool.features(rows[c]) @ known.T).max(axis=1) for c in row_chunks(len(rows))])

    threshold = np.quantile(resemblance(vote.pool.sample(earlier, MAX_COMPARED)), USUAL_SHARE)
    strangers = later[resemblance(later) < threshold]
    return strangers if len(strangers) >= max(FEWEST_SHIFTED, SHIFTED_SHARE * len(later)) else later[:0]
