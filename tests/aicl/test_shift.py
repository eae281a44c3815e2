import numpy as np
import pytest

from aicl.bench.expert import label_picks
from aicl.pool import Pool
from aicl.selection import Picker
from aicl.shift import Shift, find_shift
from aicl.vote import Vote
from tests.support.synthetic import blobs, examples_for, played, question_for

WAVES = np.repeat([0, 30], [200, 120])


def after_a_second_import(seed, with_a_new_class):
    vectors, groups = blobs([100, 100, 100, 40], spread=0.7, seed=seed)
    old, new = np.flatnonzero(groups < 3), np.flatnonzero(groups == 3)
    rows = np.concatenate([old[:280], new if with_a_new_class else [*old[280:], *old[:20]]])
    vectors, groups = vectors[rows], groups[rows]
    examples = played(vectors[:200], groups[:200], 30).examples
    return Vote(Pool({"view": vectors}), [question_for(np.array([3]))], examples), groups


@pytest.mark.parametrize("seed", range(4))
def test_more_of_the_same_is_no_shift(seed):
    vote, _ = after_a_second_import(seed, with_a_new_class=False)
    assert find_shift(vote, np.arange(320), WAVES) == Shift()


@pytest.mark.parametrize("seed", range(4))
def test_a_new_class_is_a_shift_with_low_scores_that_the_next_picks_go_to(seed):
    vote, groups = after_a_second_import(seed, with_a_new_class=True)
    assert np.mean(np.isin(np.flatnonzero(groups == 3), find_shift(vote, np.arange(320), WAVES).strangers)) > 0.7
    scores = vote.predictions.scores
    assert scores[groups == 3].mean() < scores[groups < 3].mean() - 0.15

    oracle = examples_for(range(320), groups).get
    later = label_picks(vote.pool, vote.questions[0], oracle, Picker(33), vote.examples, WAVES)
    assert groups[list(later.examples)[30]] == 3
