"""Deciding whether a retrained encoder may replace the one in use."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from aicl.errors import AiclError
from aicl.kinship import Groups, are_kin, with_their_groups
from aicl.lmm.retrieval import Retriever
from aicl.pool import Pool
from aicl.questions import Labels, Question
from aicl.vote import Vote

# The share of the examples that is kept out of training, to judge the result on.
HELD_OUT_SHARE = 0.3
# Training is refused with fewer examples to train on.
FEWEST_TRAINED = 10
# And with fewer to judge on.
FEWEST_HELD_OUT = 5
# No more examples than this are judged on.
MOST_HELD_OUT = 250


@dataclass(frozen=True)
class Scores:
    """The share of held-out decisions that are right."""

    vote: float
    nearest: float
    """By the label of the nearest other example, which is what an LMM and an annotator are shown."""

    def no_worse_than(self, other: Scores) -> bool:
        return self.vote >= other.vote and self.nearest >= other.nearest


def split(pool: Pool, image_names: Mapping[int, str], groups: Groups | None = None) -> tuple[list[int], list[int]]:
    """Divide example rows into those to train on and those to judge by.

    The lot is drawn from the name of the row's group, or else of its image, so that it stays on its side in every
    version. A near-copy of a training image is trained on too, and so is its group.
    """
    groups = groups or {}
    lots = {row: zlib.crc32(groups.get(row, name).encode()) / 2**32 for row, name in image_names.items()}
    held = np.array([row for row, lot in lots.items() if lot < HELD_OUT_SHARE], dtype=int)
    trained = np.array([row for row, lot in lots.items() if lot >= HELD_OUT_SHARE], dtype=int)
    copies = np.isin(held, list(with_their_groups(groups, held[are_kin(pool, {}, held, trained).any(axis=1)].tolist())))
    if len(trained) < FEWEST_TRAINED or (~copies).sum() < FEWEST_HELD_OUT:
        too_few = "too few to train on some and judge the result on others"
        if groups:
            count = len({groups.get(row, row) for row in lots})
            raise AiclError(f"{len(lots)} examples in {count} groups are {too_few}. Label about 30, of more groups.")
        raise AiclError(f"{len(lots)} examples are {too_few}. Label about 30.")
    return [*trained.tolist(), *held[copies].tolist()], held[~copies].tolist()


def judge(
    pool: Pool,
    questions: Sequence[Question],
    examples: Mapping[int, Labels],
    trained_on: Sequence[int],
    held: Sequence[int],
    groups: Groups | None = None,
) -> Scores:
    """Score a pool's views on the `held` examples, none of which may be in `trained_on`."""
    judged = held[:MOST_HELD_OUT]
    vote = Vote(pool, questions, {row: examples[row] for row in [*judged, *examples]}, trained_on, groups=groups)
    retriever = Retriever(vote, count=len(examples))
    by_vote, by_nearest = [], []
    for ballot in vote.ballots:
        for index in np.flatnonzero(np.isin(ballot.held_out_rows, judged)):
            truth = ballot.held_out_truth[index].argmax(axis=-1)
            others = retriever.examples_for(int(ballot.held_out_rows[index]))
            if (nearest := next((row for row in others if row in ballot.labels), None)) is None:
                continue
            by_vote.append(np.mean(ballot.held_out[index].argmax(axis=-1) == truth))
            by_nearest.append(np.mean(ballot.question.encode(ballot.labels[nearest]) == truth))
    return Scores(round(float(np.mean(by_vote)), 4), round(float(np.mean(by_nearest)), 4))
