from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ml_backend.lanes import Lane
from ml_backend.store import Store


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    store.projects.record_setup(1, 1000, "{}")
    return store


def test_wake_ups_merge_and_one_during_a_run_gives_one_more(store):
    tickets = [store.jobs.wake(1, Lane.SYNC, delay) for delay in (60, 0, 60)]
    [job] = store.jobs.due()
    assert store.jobs.claim(job).requested == tickets[-1] == 3
    store.jobs.wake(1, Lane.SYNC)
    assert (store.jobs.due(), store.jobs.claim(job)) == ([], None)
    store.jobs.update(1, [Lane.SYNC], running=False)
    assert store.jobs.claim(job).requested == 4


def test_a_job_that_was_cut_off_runs_again(store, tmp_path):
    store.jobs.wake(1, Lane.EMBED)
    store.jobs.claim(*store.jobs.due())
    restarted = Store(tmp_path)
    restarted.jobs.requeue_interrupted()
    assert [job.lane for job in restarted.jobs.due()] == [Lane.EMBED]


def test_concurrent_bookings_never_pass_the_cap(store):
    with ThreadPoolExecutor(8) as threads:
        booked = sum(threads.map(lambda _: store.answers.reserve(1, 0.25, spend_cap=5, request_cap=0), range(100)))
    assert (booked, store.projects.get(1).spend) == (20, 5)


def test_a_new_project_with_an_old_id_starts_afresh(store):
    store.answers.reserve(1, 1, 5, 0)
    store.projects.record_setup(1, 1000, "{}")
    assert store.projects.get(1).spend == 1
    store.projects.record_setup(1, 2000, "{}")
    assert store.projects.get(1).spend == 0


def test_embeddings_come_back_by_view_in_the_order_asked(store):
    store.embeddings.add("encoder", ["a", "b"], {"wide": np.eye(2, 3), "narrow": np.array([[0.5], [0.25]])})
    views = store.embeddings.views("encoder", ["b", "a", "b"])
    assert views["narrow"].ravel().tolist() == [0.25, 0.5, 0.25]
    assert views["wide"].argmax(axis=1).tolist() == [1, 0, 1]
    assert (store.embeddings.known("encoder", ["a", "c"]), store.embeddings.known("other", ["a"])) == ({"a"}, set())
