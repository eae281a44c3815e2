"""Noticing that images of a class are being skipped, and finding images of a class that has no example."""

import numpy as np

from aicl.pool import MAX_COMPARED
from aicl.questions import Ints, Question
from aicl.vote import Vote

# Fewer similar skipped images than this may be chance.
FEWEST_ALIKE = 3


def skipped_alike(vote: Vote, skipped: Ints) -> Ints:
    """The skipped rows that are more like another skipped one than like any example, if there are enough."""
    pool, examples = vote.pool, np.array(list(vote.examples), dtype=int)
    skipped = pool.sample(np.setdiff1d(skipped, examples), MAX_COMPARED)
    if len(skipped) < FEWEST_ALIKE or not len(examples):
        return skipped[:0]
    similarity = pool.features(skipped) @ pool.features(skipped).T
    np.fill_diagonal(similarity, -1)
    alike = skipped[similarity.max(axis=1) > pool.resemblance(skipped, examples)]
    return alike if len(alike) >= FEWEST_ALIKE else skipped[:0]


def likely_members(vote: Vote, question: Question, name: str, free: Ints, skipped: Ints) -> Ints:
    """The `free` rows, likeliest first: like those that were skipped, or else fitting the class's name, and unlike
    the examples.
    """
    pool, examples = vote.pool, np.array(list(vote.examples), dtype=int)
    fit = -pool.resemblance(free, examples)
    if len(skipped := np.setdiff1d(skipped, examples)):
        fit += pool.resemblance(free, skipped)
    elif question in vote.zero_shot:
        logs, place = vote.zero_shot[question][free], question.classes.index(name)
        fit += np.exp(logs[:, place, 1] if question.multiple else logs[:, 0, place])
    return free[np.argsort(-fit, kind="stable")]
