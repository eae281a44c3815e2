import numpy as np

from aicl.audit.session import Session
from aicl.audit.target import Target
from aicl.pool import Pool
from aicl.vote import Vote
from tests.support.synthetic import blobs, examples_for, question_for

VECTORS, GROUPS = blobs([200, 200, 30], spread=1.0)
RARE, OTHERS = np.flatnonzero(GROUPS == 2), np.flatnonzero(GROUPS != 2)


def test_a_recall_target_serves_the_likeliest_members_of_its_class_first():
    known = [*RARE[:3].tolist(), *OTHERS[:40].tolist()]
    vote = Vote(Pool({"view": VECTORS}), [question_for(GROUPS)], examples_for(known, GROUPS))
    plan = Session(len(GROUPS)).plan(Target(0.9, recall={"class 2": 0.9}), vote.examples, vote.predictions)
    assert (GROUPS[plan.top_up([], search=vote.likeness_to_class)] == 2).mean() > 0.8


def test_a_class_with_no_example_is_ranked_by_the_vote():
    vote = Vote(Pool({"view": VECTORS}), [question_for(GROUPS)], examples_for(OTHERS[:40].tolist(), GROUPS))
    assert (
        vote.likeness_to_class("class 2", RARE).tolist() == vote.predictions.chance_of_class(RARE, "class 2").tolist()
    )
