from hypothesis import given
from hypothesis import strategies as st

from aicl.pool import Pool
from aicl.vote import Vote
from ml_backend.jobs.queue import is_pick, new_spares, other_writes, pick_writes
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
    spares = new_spares(tasks[picks:], ROW_OF, SPARES, picks, reserve=True)
    writes = [
        *pick_writes(tasks[:picks], picks),
        *other_writes(tasks[picks:], ROW_OF, predictions, everything, {}, spares),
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


def test_a_queue_that_runs_dry_gets_embedded_spares_and_only_then_a_reserve_at_its_end():
    def added(queued, embedded, picks=0, reserve=True):
        tasks = [task(n, 0.7 if n < queued else None, {}, n == 12)._replace(error=n == 13) for n in range(60)]
        row_of = {n: n for n in range(embedded)}
        writes = other_writes(tasks, row_of, None, False, {}, new_spares(tasks, row_of, SPARES, picks, reserve))
        assert not any(write.labels for write in writes)
        return {write.task.id: write.score for write in writes}

    assert added(queued=8, embedded=9) == {8: 0.015} | dict.fromkeys([9, 10, 11, *range(14, 31)], 1)
    assert added(queued=8, embedded=9, reserve=False) == {8: 0.015}
    assert added(queued=8, embedded=30) == {8: 0.015, 9: 0.015}
    assert added(queued=10, embedded=0) == added(queued=4, embedded=0, picks=6) == {}
