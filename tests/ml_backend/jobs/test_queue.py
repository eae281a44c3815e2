from hypothesis import given
from hypothesis import strategies as st

from aicl.pool import Pool
from aicl.vote import Vote
from ml_backend.jobs.queue import is_pick, other_writes, pick_writes, reserve_writes
from ml_backend.store.tasks import TaskRow
from tests.support.synthetic import blobs, examples_for, question_for

VECTORS, GROUPS = blobs([20, 20], spread=2)
PREDICTIONS = Vote(Pool({"view": VECTORS}), [question_for(GROUPS)], examples_for(range(30, 40), GROUPS)).predictions
SPARES = 10
ROW_OF = {task_id: task_id for task_id in range(30)}
PUBLISHED = [(None, {}), (1e-7, {}), (0.015, {}), (0.7, {"label": ("class 0",)})]


def task(task_id, score, predicted, skipped):
    blank = TaskRow(*[None] * len(TaskRow._fields))
    return blank._replace(
        id=task_id, prediction_id=score and task_id + 1, score=score, predicted=predicted, skipped=skipped
    )


def settle(tasks, picks, predictions, everything):
    writes = [
        *pick_writes(tasks[:picks], picks),
        *other_writes(tasks[picks:], ROW_OF, predictions, everything, {}, SPARES),
    ]
    assert len({write.task.id for write in writes}) == len(writes)
    changed = {w.task.id: task(w.task.id, w.score, w.labels, w.task.skipped) for w in writes}
    return [changed.get(one.id, one) for one in tasks], writes


@given(
    st.lists(st.tuples(st.sampled_from(PUBLISHED), st.booleans()), max_size=30),
    st.integers(0, 8),
    st.sampled_from([(None, False), (PREDICTIONS, False), (PREDICTIONS, True)]),
)
def test_from_any_state_one_round_of_writes_leaves_blank_picks_first_and_spares_behind(states, picks, stage):
    tasks, _ = settle([task(n, *published, skipped) for n, (published, skipped) in enumerate(states)], picks, *stage)

    assert all(is_pick(pick) and not pick.predicted for pick in tasks[:picks])
    others = tasks[picks:]
    assert not any(map(is_pick, others))
    servable = [other for other in others if not other.skipped]
    assert sum(other.score is not None for other in servable) >= min(SPARES, len(servable))
    if stage[1]:
        assert all(other.predicted == PREDICTIONS.labels(other.id) for other in others)
    assert settle(tasks, picks, *stage)[1] == []


def test_a_queue_that_runs_dry_gets_a_reserve_at_its_end():
    def reserve(queued):
        tasks = [task(n, 0.7 if n < queued else None, {}, n == 12)._replace(showable=n != 13) for n in range(60)]
        return {write.task.id: (write.labels, write.score) for write in reserve_writes(tasks)}

    assert reserve(9) == {n: ({}, 1) for n in [9, 10, 11, *range(14, 31)]}
    assert reserve(10) == {}
