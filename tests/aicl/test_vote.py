import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from aicl.pool import Pool
from aicl.questions import Question
from aicl.views import RETRAINED_VIEW
from aicl.vote import Vote
from aicl.voting import regression
from aicl.voting.calibration import Calibration
from aicl.voting.class_balance import class_shifts
from tests.support.synthetic import blobs, examples_for, played, question_for, share_right


def test_the_labels_decide_which_view_counts():
    vectors, groups = blobs([100] * 3, spread=1.5)
    distraction, _ = blobs([100] * 3, spread=0.2, seed=1)
    vote = Vote(
        Pool({"telling": vectors, "idle": distraction}), [question_for(groups)], examples_for(range(40), groups)
    )
    assert vote.view_weights[0] > 0.8
    assert share_right(vote, vote.predictions, groups) > 0.9


@pytest.mark.parametrize("spread", [1, 2, 3])
@pytest.mark.slow
def test_scores_match_accuracy_on_easy_and_hard_data(spread):
    gaps = []
    for seed in range(10):
        vectors, groups = blobs([100] * 4, spread, seed=seed)
        vote = played(vectors, groups, 60)
        gaps.append(
            np.delete(vote.predictions.scores, list(vote.examples)).mean() - share_right(vote, vote.predictions, groups)
        )
    assert abs(np.mean(gaps)) < 0.08


def with_every_example_twice(vectors, groups):
    pool = Pool({"view": np.vstack([vectors[:60], vectors + 1e-3])})
    return Vote(pool, [question_for(groups)], examples_for(range(120), np.concatenate([groups[:60], groups])))


def with_a_view_that_memorised_half_the_examples(vectors, groups):
    memorised = vectors[:, :8].copy()
    memorised[:60, 0] += 20 * (groups[:60] - 0.5)
    pool = Pool({"view": vectors, RETRAINED_VIEW: memorised})
    return Vote(pool, [question_for(groups)], examples_for(range(120), groups), trained_on=range(60))


def with_four_similar_images_of_each_patient(vectors, groups):
    patients = np.concatenate([np.arange(120) % 30, np.arange(120, 200)])
    pool, examples = Pool({"view": vectors[patients] + vectors[::-1] / 2}), examples_for(range(120), groups[patients])
    return Vote(pool, [question_for(groups)], examples, groups={row: str(patients[row]) for row in examples})


@pytest.mark.parametrize(
    "make_vote",
    [with_every_example_twice, with_a_view_that_memorised_half_the_examples, with_four_similar_images_of_each_patient],
)
def test_random_labels_do_not_look_learnable(make_vote):
    outcomes = []
    for rng in map(np.random.default_rng, range(6)):
        vote = make_vote(rng.normal(size=(200, 24)), rng.integers(2, size=200))
        [ballot] = vote.ballots
        held_out_accuracy = (ballot.held_out.argmax(-1) == ballot.held_out_truth.argmax(-1)).mean()
        outcomes.append([held_out_accuracy, vote.predictions.scores[120:].mean()])
    assert (np.mean(outcomes, axis=0) < 0.62).all()


def test_one_example_of_one_class():
    vectors, groups = blobs([10, 10])
    predictions = Vote(Pool({"view": vectors}), [question_for(groups)], examples_for([0], groups)).predictions
    assert {predictions.labels(row)["label"] for row in range(20)} == {(f"class {groups[0]}",)}
    assert predictions.scores[1:].max() < 0.9


def test_a_late_correction_counts_among_more_examples_than_are_regressed_on(monkeypatch):
    monkeypatch.setattr(regression, "MAX_ANCHORS", 40)
    vectors, groups = blobs([200, 200, 30], spread=0.3)
    rows = [*np.flatnonzero(groups < 2)[:300], *np.flatnonzero(groups == 2)[:3]]
    vote = Vote(Pool({"view": vectors}), [question_for(groups)], examples_for(rows, groups))
    assert share_right(vote, vote.predictions, groups) == 1


@pytest.mark.parametrize("nothing", [(), ("clear",)])
def test_multi_label_questions_and_how_experts_say_none(nothing):
    rng = np.random.default_rng(0)
    present = rng.random((300, 2)) < 0.4
    vectors = present @ rng.normal(size=(2, 24)) + 3 + 0.4 * rng.normal(size=(300, 24))
    question = Question("findings", ("a", "b", "clear"), multiple=True)
    truth = [tuple(name for name, on in zip("ab", row, strict=True) if on) or nothing for row in present]
    predictions = Vote(
        Pool({"view": vectors}), [question], {row: {"findings": truth[row]} for row in range(50)}
    ).predictions
    labels = [predictions.labels(row)["findings"] for row in range(300)]
    assert set(labels) == set(truth)
    assert np.mean([label == right for label, right in zip(labels, truth, strict=True)]) > 0.95


def test_labels_that_come_in_a_cycle_are_held_out_fairly():
    vectors, groups = blobs([20] * 10, spread=0.3)
    cycle = [np.flatnonzero(groups == group)[turn] for turn in range(2) for group in range(10)]
    [ballot] = Vote(Pool({"view": vectors}), [question_for(groups)], examples_for(cycle, groups)).ballots
    assert (ballot.held_out.argmax(-1) == ballot.held_out_truth.argmax(-1)).mean() > 0.8


def test_class_names_count_as_far_as_the_labels_bear_them_out():
    vectors, groups = blobs([60] * 5, spread=2.5)
    pool, question, examples = Pool({"view": vectors}), question_for(groups), examples_for(range(20), groups)

    def accuracy_given(guessed):
        zero_shot = {question: np.log(0.6 * np.eye(5)[guessed, None] + 0.08)} if guessed is not None else None
        vote = Vote(pool, [question], examples, zero_shot=zero_shot)
        return share_right(vote, vote.predictions, groups)

    assert accuracy_given(groups) > 0.95 > 0.75 > accuracy_given(None)
    for misleading in ((groups + 1) % 5, np.random.default_rng(0).permutation(groups)):
        assert accuracy_given(misleading) > accuracy_given(None) - 0.02


@pytest.mark.slow
def test_a_tenth_of_wrong_labels_costs_little():
    losses = []
    for seed in range(4):
        vectors, groups = blobs([100] * 4, spread=1.3, seed=seed)
        careless = np.where(np.random.default_rng(seed).random(400) < 0.1, (groups + 1) % 4, groups)
        right, wrong = played(vectors, groups, 60), played(vectors, careless, 60)
        losses.append(share_right(right, right.predictions, groups) - share_right(wrong, wrong.predictions, groups))
    assert np.mean(losses) < 0.05


@pytest.mark.parametrize("classes", [2, 4, 10])
def test_a_class_that_no_example_has_is_never_suggested_for_that_reason(classes):
    vectors, groups = blobs([8] * classes, spread=2)
    question = Question("label", (*question_for(groups).classes, "Glacier"))
    one_each = [np.flatnonzero(groups == group)[0] for group in range(classes)]
    predictions = Vote(Pool({"view": vectors}), [question], examples_for(one_each, groups)).predictions
    assert ("Glacier",) not in {predictions.labels(row)["label"] for row in range(len(groups))}


def test_many_classes_are_told_apart_as_well_as_by_logistic_regression():
    vectors, groups = blobs([12] * 60, spread=2.5, width=256)
    vote = Vote(Pool({"view": vectors}), [question_for(groups)], examples_for(range(360), groups))
    peer = LogisticRegression().fit(vectors[:360], groups[:360]).score(vectors[360:], groups[360:])
    assert share_right(vote, vote.predictions, groups) >= peer > 0.5


def test_a_rare_class_wins_near_ties_but_no_clear_case():
    truth = np.eye(2)[[0] * 8 + [1] * 2][:, None]
    outputs = np.array([[[0.9, 0.1]]] * 95 + [[[0.53, 0.47]]] * 5)
    shifted = outputs + class_shifts(outputs, truth, credit=0)
    assert shifted.argmax(axis=-1).ravel().tolist() == [0] * 95 + [1] * 5


def test_scores_are_not_sharpened_by_a_few_examples_of_each_of_many_classes():
    def sharpness(examples_each):
        truth = np.eye(100)[:, None]
        return Calibration.fit(0.1 * truth, truth, np.full((1, 100), examples_each), truth[:0]).sharpness

    assert sharpness(2) < 25 < 35 < sharpness(10)


def test_the_classes_are_evened_out_on_the_regressions_true_outputs(monkeypatch):
    vectors, groups = blobs([80, 30, 10], spread=2)
    guesses, judged = np.eye(3)[groups][:, None] * 0.7 + 0.1, []
    monkeypatch.setattr(regression, "class_shifts", lambda outputs, *_: judged.append(outputs) or 0)
    rows = np.arange(0, 120, 5)
    fitted = regression.Regression(
        Pool({"only": vectors}), rows, np.eye(3)[groups[rows]][:, None], np.zeros(len(rows), bool), guesses
    )
    assert fitted.fit.log_guess_weight > 0
    np.testing.assert_allclose(judged[0], fitted(np.delete(np.arange(120), rows)), atol=1e-4)
