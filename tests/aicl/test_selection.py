import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aicl.pool import Pool
from aicl.selection import Picker
from aicl.vote import Vote
from tests.support.synthetic import blobs, examples_for, played, question_for


@given(
    st.sampled_from(["srs", "srs-paper", "random", "begin"]),
    st.integers(1, 40),
    st.integers(0, 30),
    st.integers(0, 8),
    st.sampled_from([0.0, 1.0]),
    st.randoms(),
)
def test_picks_are_distinct_candidates_within_the_budget_and_repeatable(
    strategy, size, budget, labelled, spread, random
):
    vectors, groups = blobs([size - size // 2, size // 2], spread)
    examples = examples_for(range(min(labelled, size)), groups)
    candidates = set(random.sample(range(size), random.randint(0, size)))
    vote = Vote(Pool({"view": vectors}), [question_for(np.array([1]))], examples)

    picks = Picker(budget, strategy).top_up(vote, [], len(examples), 5, candidates)

    free, left = candidates - examples.keys(), max(budget - len(examples), 0)
    assert len(picks) == len(set(picks))
    assert set(picks) <= free
    assert min(5, left, len(free)) <= len(picks) <= left
    assert picks == Picker(budget, strategy).top_up(vote, [], len(examples), 5, candidates)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.reported("label-studio#3256")
def test_a_budget_of_ten_reaches_ten_groups_though_one_is_500_near_copies(seed):
    vectors, groups = blobs([500, *[20] * 9], spread=[0.02, *[0.3] * 9], seed=seed)
    assert set(groups[list(played(vectors, groups, 10).examples)]) == set(range(10))


def test_later_picks_lie_where_the_classes_meet():
    angles = np.random.default_rng(0).uniform(0, np.pi, 400)
    groups = (angles > 1).astype(int)
    picks = list(played(np.c_[np.cos(angles), np.sin(angles)], groups, 40).examples)
    assert np.median(np.abs(angles[picks[-15:]] - 1)) < 0.15


def test_the_papers_form_takes_as_many_from_each_cluster_of_the_first_batches():
    vectors, groups = blobs([100, 100, 100], spread=0.2)
    picks = list(played(vectors, groups, 12, strategy="srs-paper").examples)
    assert max(picks) < 64
    assert np.bincount(groups[picks]).tolist() == [4, 4, 4]
    picks = np.array(list(played(vectors, groups, 12, strategy="srs-paper", batches=2).examples))
    assert np.bincount(picks // 64).tolist() == [6, 6]
