from types import SimpleNamespace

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


def ids(tasks):
    return [task.id for task in tasks]


def test_the_back_of_the_queue_is_swept_once_and_resumed_where_it_stopped():
    sweep = due(None, "ab" * 50)
    now, later = sweep.divide(TASKS, pressing=[7])
    assert (ids(now), ids(later)) == ([7, *range(50, FRONT + 50)], [*range(7), *range(8, 50)])

    halfway = sweep.after(Write(task, {}, 0.5) for task in TASKS[30:40])
    assert ids(due(halfway, "ab" * 80).divide(TASKS, [])[1]) == list(range(30, 50))
    assert halfway.after([]).divide(TASKS, [])[1] == []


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
