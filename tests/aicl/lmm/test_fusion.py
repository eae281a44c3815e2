"""All LMM answers here are simulated."""

from functools import cache

import numpy as np

from aicl.lmm.fusion import Fusion
from aicl.lmm.replies import Answer, Failure
from tests.support.synthetic import blobs, played, share_right

SEEDS = range(6)


@cache
def hard_problem(seed):
    vectors, groups = blobs([120] * 3, spread=2.3, seed=seed)
    return played(vectors, groups, 70), groups


def fused(seed, right):
    """With an LMM that is right that often, independently of the vote, and always sure."""
    vote, groups = hard_problem(seed)
    rng = np.random.default_rng(seed + 100)
    said = np.where(rng.random(len(groups)) < right, groups, (groups + rng.integers(1, 3, len(groups))) % 3)
    return (
        Fusion(vote, {row: Answer({"label": (f"class {group}",)}, 0.99) for row, group in enumerate(said)}),
        vote,
        groups,
    )


def test_a_good_lmm_lifts_accuracy_and_the_scores_follow():
    outcomes = []
    for fusion, vote, groups in (fused(seed, 0.95) for seed in SEEDS):
        assert fusion.useful
        predictions = fusion.predictions()
        score = np.delete(predictions.scores, list(vote.examples)).mean()
        outcomes.append([share_right(vote, vote.predictions, groups), share_right(vote, predictions, groups), score])
    alone, together, score = np.mean(outcomes, axis=0)
    assert alone < 0.88
    assert together > 0.94
    assert abs(score - together) < 0.04


def test_a_confident_random_lmm_is_found_out():
    runs = [fused(seed, 1 / 3) for seed in SEEDS]
    assert sum(fusion.useful for fusion, _, _ in runs) <= 1
    losses = [share_right(v, v.predictions, g) - share_right(v, fusion.predictions(), g) for fusion, v, g in runs]
    assert np.mean(losses) < 0.01


def test_the_reported_accuracies_are_those_of_the_checks():
    fusion, vote, _ = fused(0, 1)
    accuracies, [ballot] = fusion.accuracies(), vote.ballots
    assert accuracies["vote"].value == (ballot.held_out.argmax(-1) == ballot.held_out_truth.argmax(-1)).mean()
    assert (accuracies["lmm"].value, round(accuracies["lmm"].low, 3)) == (1, 0.948)
    assert accuracies["combined"].value > accuracies["vote"].high


def test_failed_answers_leave_the_vote():
    vote, groups = hard_problem(0)
    fusion = Fusion(vote, {row: Answer(failure=Failure.REFUSED) for row in range(len(groups))})
    assert np.array_equal(fusion.predictions().scores, vote.predictions.scores)
    assert fusion.accuracies() == {}
