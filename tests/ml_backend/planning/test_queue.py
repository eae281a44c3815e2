from hypothesis import given
from hypothesis import strategies as st

from aicl.pool import Pool
from aicl.vote import Vote
from ml_backend.planning.audits import Frozen
from ml_backend.planning.queue import Forecast, choose_spares, is_pick, other_writes, pick_writes
from ml_backend.store.rows import TaskRow
from tests.support.synthetic import blobs, examples_for, question_for

VECTORS, GROUPS = blobs([20, 20], spread=2)
PREDICTIONS = Vote(Pool({"view": VECTORS}), [question_for(GROUPS)], examples_for(range(30, 40), GROUPS)).predictions
SPARES, LABEL = 10, {"label": ("class 0",)}
ROW_OF = {task_id: task_id for task_id in range(30)}
PUBLISHED = [(None, {}), (1e-7, {}), (0.015, {}), (0.7, LABEL), (1.0, {})]


def task(task_id, score, predicted, skipped=False):
    prediction = {"prediction_id": score and task_id + 1, "queued": bool(score), "score": score, "predicted": predicted}
    return TaskRow(task_id, 1, content=str(task_id), skipped=skipped, **prediction)


def after(write):
    written = {"predicted": write.labels, "score": write.score, "queued": write.queued, **write.stamp._asdict()}
    return write.task._replace(prediction_id=write.task.id + 1, **written)


def settle(tasks, picks, predictions, everything):
    spares, forecast = choose_spares(tasks[picks:], ROW_OF, SPARES), Forecast(ROW_OF, predictions, "basis")
    to_fill = ROW_OF if everything else spares
    writes = [*pick_writes(tasks[:picks], picks), *other_writes(tasks[picks:], forecast, to_fill, spares)]
    assert len({write.task.id for write in writes}) == len(writes)
    changed = {write.task.id: after(write) for write in writes}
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
    assert sum(other.queued for other in servable) >= min(SPARES, len(servable))
    assert all(other.is_preannotated or other.score in (None, 0.015) for other in others)
    if stage[1]:
        assert all(other.predicted == PREDICTIONS.labels(other.id) for other in others)
    assert settle(tasks, picks, *stage)[1] == []


def test_only_embedded_tasks_are_spares():
    tasks = [task(n, 0.015 if n in (5, 20) else None, {}, skipped=n == 1) for n in range(30)]
    assert choose_spares(tasks, range(9), 3) == {5, 0, 2}
    assert choose_spares(tasks, (), 3) == set()


@given(st.floats(0.02, 0.99))
def test_the_uncertified_stand_in_their_own_order_ahead_of_every_certified_task(lowest):
    frozen = {0: Frozen("0", LABEL, lowest, certified=True)}
    forecast = Forecast(ROW_OF, PREDICTIONS, frozen=frozen, lowest_certified=lowest)
    certified, *others = (after(forecast.write_for(task(n, None, {}))) for n in range(30))
    assert max(other.score for other in others) < certified.score == lowest
    assert [one.confidence for one in sorted(others, key=lambda one: one.score)] == sorted(
        one.confidence for one in others
    )
    assert not any(forecast.write_for(other).changes_label_studio for other in others)
