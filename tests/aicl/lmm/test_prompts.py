"""Which examples each strategy shows, and what it says of them."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from aicl.lmm.prompts import Brief, Case
from aicl.lmm.retrieval import Retriever
from aicl.pool import Pool
from aicl.questions import Question
from aicl.strategies import Distance, Prompting
from aicl.vote import Vote
from tests.support.synthetic import blobs, examples_for, question_for

VECTORS, GROUPS = blobs([30] * 4)
VECTORS[1], GROUPS[1] = VECTORS[0] + 1e-3, GROUPS[0]
VOTE = Vote(Pool({"view": VECTORS}), [question_for(GROUPS)], examples_for(range(40), GROUPS))


@pytest.mark.parametrize(("distance", "metric"), list(zip(Distance, ["cosine", "euclidean", "cityblock"], strict=True)))
def test_the_k_nearest_examples_by_each_distance(distance, metric):
    features = VOTE.pool.features(np.arange(120))
    for row in range(40, 60):
        nearest = cdist(features[[row]], features[:40], metric)[0].argsort()[:5].tolist()
        assert Retriever(VOTE, 5, distance).examples_for(row) == nearest


@pytest.mark.parametrize("prompting", Prompting)
def test_a_check_sees_neither_itself_nor_its_copy(prompting):
    shown = Retriever(VOTE, 16).examples_for(0, prompting)
    assert not {0, 1} & set(shown)
    assert bool(shown) == (prompting is not Prompting.ZERO_SHOT)


def test_random_examples_are_repeatable_and_not_the_nearest():
    shown = [Retriever(VOTE, 3).examples_for(row, Prompting.RANDOM_PR) for row in (50, 50, 51)]
    assert shown[0] == shown[1] != shown[2]
    assert shown[0] != Retriever(VOTE, 3).examples_for(50)


def test_the_contrastive_form_shows_the_nearest_of_each_likely_class():
    ranked = Retriever(VOTE, 40).examples_for(50)
    likeliest = np.argsort(-VOTE.ballots[0].log_probabilities[50, 0])[:3]
    nearest_of_each = {next(row for row in ranked if GROUPS[row] == group) for group in likeliest}
    assert set(Retriever(VOTE, 3).examples_for(50, Prompting.CONTRASTIVE)) == nearest_of_each


@pytest.mark.parametrize(
    ("prompting", "by_experts", "similar"),
    [
        (Prompting.RANDOM_PR, False, False),
        (Prompting.TOPK_PR, False, False),
        (Prompting.SIM_TOPK_PC, True, True),
        (Prompting.CONTRASTIVE, True, False),
    ],
)
def test_what_is_said_of_an_example(prompting, by_experts, similar):
    brief = Brief((Question("label", ('say "a"\nnow', "b")),), prompting=prompting)
    prompt = brief.prompt([Case(1, "Is it?", {"label": ('say "a"\nnow',)})], Case(2, "Is this?"))
    statement = prompt[prompt.index(1) + 1]
    assert ("experts" in statement, "similar" in statement) == (by_experts, similar)
    assert r'"say \"a\"\nnow"' in statement
    assert '"Is it?"' in statement
    assert '"Is this?"' in prompt[prompt.index(2) + 1]
