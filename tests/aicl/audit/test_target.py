"""The guarantee for a whole set, against made-up truths that lie just past the target."""

import json
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aicl.audit.bound import Evidence, draw_order
from aicl.audit.finishing import Plan
from aicl.audit.session import Session
from aicl.audit.target import STAKES, DataSet, Sample, Target, Verdict
from aicl.audit.trail import recompute, trail_of
from aicl.questions import Question
from aicl.voting.predictions import Predictions

QUESTION = Question("label", ("common", "rare"))
COMMON, RARE = ({"label": (name,)} for name in QUESTION.classes)


@given(st.lists(st.tuples(st.floats(1, 9), st.booleans()), min_size=1, max_size=5), st.sampled_from([0.1, 0.5, 0.9]))
def test_over_every_order_the_bound_fails_with_no_more_than_its_risk(units, risk):
    weights, wrong = map(np.array, zip(*units, strict=True))
    failing = 0
    for order in map(list, permutations(range(len(units)))):
        chance = np.prod(weights[order] / np.cumsum(weights[order][::-1])[::-1])
        looks = (np.arange(len(units)) < count for count in range(len(units)))
        failing += chance * any(
            Evidence(weights[order], judged, wrong[order], STAKES).most_errors_left(risk) < wrong[order][~judged].sum()
            for judged in looks
        )
    assert failing <= risk + 1e-9


@pytest.mark.parametrize("errors_have_weight", [1, 6])
@pytest.mark.parametrize("skipped_errors", [0, 0.8])
def test_the_bound_holds_when_scores_mislead_and_experts_skip_the_errors(errors_have_weight, skipped_errors):
    rng, wrong = np.random.default_rng(0), np.arange(400) < 25
    weights, failures = np.where(wrong, errors_have_weight, rng.choice([1, 6], 400)).astype(float), 0
    for _ in range(400):
        order = draw_order(weights, rng)
        judged = (np.arange(400) < 300) & ~(wrong[order] & (rng.random(400) < skipped_errors))
        failures += (
            Evidence(weights[order], judged, wrong[order], STAKES).most_errors_left(0.1) < wrong[order][~judged].sum()
        )
    assert failures <= 0.1 * 400


@given(st.integers(0, 2**32 - 1))
def test_leaving_a_draw_unjudged_never_makes_the_bound_on_all_errors_lower(seed):
    rng = np.random.default_rng(seed)
    weights, wrong, judged = rng.uniform(1, 4, 200), rng.random(200) < 0.05, np.arange(200) < 120
    whole, holed = (Evidence(weights, one, wrong, STAKES) for one in (judged, judged & (rng.random(200) < 0.95)))
    assert holed.most_errors_left(0.05) + holed.found >= whole.most_errors_left(0.05) + whole.found


def test_all_audits_and_classes_share_the_risk():
    target = Target(recall={"rare": 0.9})
    assert 0.0499 < sum(len(target.claims) * target.risk(earlier) for earlier in range(20)) <= 0.05 + 1e-12


def play(target, truth, rare_chances, seed):
    """With scores that never learn."""
    logs = np.log(np.stack([1 - rare_chances, rare_chances], axis=-1))[:, None]
    session, given, predictions = (
        Session(len(truth), np.random.default_rng(seed)),
        {},
        Predictions({QUESTION: logs}, {}),
    )
    while not (verdict := session.verdict(target, given)).met:
        queue = session.advance(target, given, predictions).top_up([])
        assert queue
        given |= {row: truth[row] for row in queue}
    return verdict, [given.get(row) or verdict.frozen.get(row) or predictions.labels(row) for row in range(len(truth))]


@pytest.mark.parametrize("target", [Target(0.95, 0.8), Target(0.8, 0.8, {"rare": 0.8})], ids=["accuracy", "recall"])
def test_sure_and_wrong_scores_cost_labels_and_seldom_the_guarantee(target):
    truth, missed = [RARE] * 24 + [COMMON] * 276, []
    for seed in range(25):
        _, labels = play(target, truth, np.where(np.arange(300) < 8, 0.999, 0.001), seed)
        missed.append(labels[:24].count(COMMON))
    assert np.mean(np.array(missed) > (4 if target.recall else 15)) <= 0.2


def test_good_scores_need_few_labels_and_the_trail_gives_the_same_verdict():
    truth = [RARE] * 100 + [COMMON] * 900
    verdict, _ = play(Target(), truth, np.where(np.arange(1000) < 100, 0.995, 0.002), 0)
    assert len(verdict.data.given) <= 100
    assert recompute(json.dumps(trail_of(verdict))).bounds == verdict.bounds


def test_what_no_audit_covers_counts_as_wrong():
    sample = Sample(0, [], 100, range(100), [COMMON] * 100, [1.0] * 100, [0.9] * 100)
    given = dict.fromkeys(range(70), COMMON)
    assert [Verdict(Target(), DataSet(size, given, [sample])).met for size in (100, 110)] == [True, False]
    assert not Verdict(Target(), DataSet(100, given, [sample], accepted=set(given))).met
    assert not Verdict(Target(recall={"rare": 0.5}), DataSet(100, given, [sample])).met


@pytest.mark.parametrize("size", range(101, 200, 7))
def test_a_later_import_never_reopens_an_audit_that_has_only_just_succeeded(size):
    sample = Sample(0, [], 100, range(100), [COMMON] * 100, [1.0] * 100, [0.9] * 100)
    attempts = (dict.fromkeys(range(count), COMMON) for count in range(100))
    given = next(labels for labels in attempts if Verdict(Target(), DataSet(100, labels, [sample])).met)
    predictions = Predictions({QUESTION: np.log(np.tile([0.9, 0.1], (size, 1, 1)))}, {})
    rows = {row: row for row in range(size) if row not in given}
    queue = Plan(Verdict(Target(), DataSet(size, given, [sample])), predictions, rows, 1).top_up([])
    assert set() < set(queue) <= set(range(100, size))
