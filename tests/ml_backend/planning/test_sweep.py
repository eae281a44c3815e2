from random import Random
from types import SimpleNamespace

import pytest

from ml_backend.planning.queue import FRONT, Write
from ml_backend.planning.sweep import Sweep
from ml_backend.store.rows import TaskRow

BLANK = TaskRow(0, 1)
TASKS = [BLANK._replace(id=n, predicted={"label": ("a",)}, score=1 - n / 10_000) for n in range(FRONT + 50)]


def due(stored, labels, encoder="clip"):
    labelled = [
        BLANK._replace(id=n, labels={"label": (label,)}, first_annotation=n + 1) for n, label in enumerate(labels)
    ]
    state = SimpleNamespace(
        labelled_tasks=labelled,
        questions=(),
        snapshot=SimpleNamespace(encoders=[encoder]),
        vote=SimpleNamespace(zero_shot={}),
        setup=SimpleNamespace(project=SimpleNamespace(queue=SimpleNamespace(sweep=stored and stored.model_dump()))),
    )
    return Sweep.due(state, prompt=None)


def unchanged(task):
    return task.score


def ids(tasks):
    return [task.id for task in tasks]


def test_the_back_of_the_queue_is_swept_once_and_resumed_where_it_stopped():
    sweep = due(None, "ab" * 50)
    now, later = sweep.divide(TASKS, [7], unchanged)
    assert (ids(now), ids(later)) == ([7, *range(50, FRONT + 50)], [*range(7), *range(8, 50)])

    halfway = sweep.after(Write(task, {}, 0.5) for task in TASKS[30:40])
    assert ids(due(halfway, "ab" * 80).divide(TASKS, [], unchanged)[1]) == list(range(30, 50))
    assert halfway.after([]).divide(TASKS, [], unchanged)[1] == []


def test_what_starts_another():
    through = due(None, "ab" * 50).after([])
    assert due(through, "ab" * 55).next_task is None
    for labels, encoder in (
        ("ab" * 56, "clip"),
        ("b" + "ba" * 49 + "b", "clip"),
        ("ab" * 49, "clip"),
        ("ab" * 50, "new"),
    ):
        assert due(through, labels, encoder).next_task == 0


@pytest.mark.parametrize("seed", range(20))
def test_one_round_of_rewrites_leaves_the_whole_front_current(monkeypatch, seed):
    monkeypatch.setattr("ml_backend.planning.sweep.FRONT", 10)
    luck, through = Random(seed), due(None, "ab").after([])
    tasks = [task._replace(score=luck.randint(1, 20) / 20) for task in TASKS[:100]]
    wanted = {task.id: luck.choice([task.score, luck.randint(1, 20) / 20]) for task in tasks}
    rewritten = ids(through.divide(tasks, [], lambda task: wanted[task.id])[0])
    after = sorted((wanted[task.id] if task.id in rewritten else task.score, task.id) for task in tasks)
    assert {task for _, task in after[:10]} <= set(rewritten)
    assert len(rewritten) < 50
