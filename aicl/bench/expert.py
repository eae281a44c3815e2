"""A simulated expert, who labels picks with a data set's own labels. No other label reaches the method."""

from collections.abc import Callable, Mapping

import numpy as np

from aicl.pool import Pool
from aicl.questions import Floats, Ints, Labels, Question
from aicl.selection import LEAST_LEAD, Picker
from aicl.shift import find_shift
from aicl.vote import Vote


def label_picks(
    pool: Pool,
    question: Question,
    oracle: Callable[[int], Labels],
    picker: Picker,
    examples: Mapping[int, Labels] | None = None,
    waves: Ints | None = None,
    zero_shot: Mapping[Question, Floats] | None = None,
) -> Vote:
    """Spend the budget as the service does, with picks chosen ahead of the expert, and return the final vote."""
    given, queue, rows = dict(examples or {}), list[int](), np.arange(len(pool))
    while len(given) < picker.budget:
        if len(queue) < min(LEAST_LEAD, picker.budget - len(given)):
            vote = Vote(pool, [question], dict(given), zero_shot=zero_shot)
            urgent = [] if waves is None else find_shift(vote, rows, waves).imported
            queue = picker.top_up(vote, queue, len(given), LEAST_LEAD, rows.tolist(), urgent)
        if not queue:
            break
        row = queue.pop(0)
        given[row] = oracle(row)
    return Vote(pool, [question], given, zero_shot=zero_shot)
