"""Pools of made-up embeddings, for tests of the method that need no encoder."""

import numpy as np

from aicl.pool import Pool
from aicl.questions import Question
from aicl.selection import Picker
from aicl.vote import Vote


def blobs(sizes, spread=1.0, width=24, seed=0):
    """Vectors around one random centre for each size, shuffled, and the index of each one's centre."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    spreads = np.broadcast_to(spread, len(sizes))[groups, None]
    return rng.normal(size=(len(sizes), width))[groups] + spreads * rng.normal(size=(len(groups), width)), groups


def question_for(groups):
    return Question("label", tuple(f"class {group}" for group in range(groups.max() + 1)))


def examples_for(rows, groups):
    return {int(row): {"label": (f"class {groups[row]}",)} for row in rows}


def played(vectors, groups, budget, **picker_options):
    """The vote after an expert has labelled every pick."""
    pool, question, labelled = Pool({"view": vectors}), question_for(groups), []
    picker = Picker(budget, **picker_options)
    while True:
        vote = Vote(pool, [question], examples_for(labelled, groups))
        if not (picks := picker.top_up(vote, [], len(labelled), 3, range(len(pool)))):
            return vote
        labelled += picks


def share_right(vote, predictions, groups):
    others = np.setdiff1d(np.arange(len(groups)), list(vote.examples))
    return (predictions.options[vote.questions[0]][others, 0] == groups[others]).mean()
