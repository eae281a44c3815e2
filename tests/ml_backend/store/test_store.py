import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.annotations import Verdict
from ml_backend.store import Store, versions
from ml_backend.store.formats import migrate
from ml_backend.store.ledger import Booking, Caps
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Audit, EncoderVersion, LmmAnswer
from ml_backend.store.tasks import Fetch, Scope

A, B, C = ("a" * 64, "b" * 64, "c" * 64)
CAPS = Caps("caps", spend=5, requests=2)


@pytest.fixture
def store(location):
    store = Store(location)
    migrate(store.engine)
    for project_id in (1, 2):
        store.projects.record_setup(project_id, 1000, "{}")
    yield store
    store.engine.dispose()


def add_tasks(store, project_id, digests, text=""):
    blank = {"domain": "", "wave": 0, "prediction_count": 0, **vars(Verdict())}
    blank |= {"address_key": "", "quotable": True, "has_old_panel": False}
    blank |= {"annotation_count": 0, "queued": False, "predicted_at": 0, "replaced_at": 0}
    store.tasks.mirror(project_id, [{"id": task, "address": f"{task}.png", "text": text, **blank} for task in digests])
    store.tasks.record_fetches(Fetch(task, digests[task.id]) for task in store.tasks.whole(list(digests)).values())


def test_wake_ups_merge_and_one_during_a_run_gives_one_more(store):
    tickets = [store.jobs.wake(1, Lane.SYNC, delay) for delay in (60, 0, 60)]
    [job] = store.jobs.on_offer(list(Lane))
    run = store.jobs.claim(job, "one")
    assert run.requested == tickets[-1] == 3
    store.jobs.wake(1, Lane.SYNC)
    assert (store.jobs.on_offer(list(Lane)), store.jobs.claim(job, "two")) == ([], None)
    store.jobs.end(run)
    assert store.jobs.claim(job, "two").requested == 4
    with pytest.raises(NotConnected):
        store.jobs.wake(3, Lane.SYNC)


def test_a_retired_workers_job_and_claims_go_to_others_and_its_late_word_is_ignored(store):
    for name in ("one", "two"):
        store.workers.enlist(name, [Lane.EMBED])
    store.jobs.wake(1, Lane.EMBED)
    lost = store.jobs.claim(*store.jobs.on_offer([Lane.EMBED]), "one")
    assert store.workers.claim("one", 1, Lane.EMBED, ["5", "6"]) == {"5", "6"}
    assert store.workers.claim("two", 1, Lane.EMBED, ["6", "7"]) == {"7"}

    store.workers.retire("one")
    assert (store.workers.beat("one"), store.workers.beat("two")) == (False, True)
    assert store.workers.claim("two", 1, Lane.EMBED, ["5", "6"]) == {"5", "6"}
    store.jobs.claim(*store.jobs.on_offer([Lane.EMBED]), "two")
    store.jobs.end(lost, error="late")
    job = store.jobs.find(1, Lane.EMBED)
    assert (job.worker, job.error) == ("two", None)


def test_concurrent_claims_never_overlap(store):
    names, items = [f"worker {number}" for number in range(6)], [str(number) for number in range(200)]

    def claim_all(name):
        store.workers.enlist(name, [Lane.ASK])
        mixed = random.Random(name).sample(items, len(items))
        return [
            item for at in range(0, 200, 10) for item in store.workers.claim(name, 1, Lane.ASK, mixed[at : at + 10])
        ]

    with ThreadPoolExecutor(len(names)) as threads:
        assert sorted(item for held in threads.map(claim_all, names) for item in held) == sorted(items)


def test_concurrent_bookings_never_pass_the_cap(store):
    with ThreadPoolExecutor(8) as threads:
        bookings = list(threads.map(lambda number: store.ledger.book(1, str(number), 0.25, CAPS), range(100)))
    assert (bookings.count(Booking.MADE), store.projects.get(1).spend) == (20, 5)


def test_the_cap_is_reached_only_once_no_living_worker_has_a_request_in_flight(store):
    def book(worker, claim, most):
        store.workers.claim(worker, 1, Lane.ASK, [claim])
        return store.ledger.book(1, claim, most, CAPS), store.projects.get(1).lmm_cap_reached

    for name in ("one", "two"):
        store.workers.enlist(name, [Lane.ASK])
    assert [book("one", "a", 3), book("two", "b", 3)] == [(Booking.MADE, None), (Booking.WAIT, None)]
    store.answers.add(LmmAnswer(project_id=1, setup="s", item=A, shown={}, reason="", model="m", paid=True), 2)
    store.workers.release("one", Lane.ASK)
    assert [book("two", "b", 3), book("one", "c", 3)] == [(Booking.MADE, None), (Booking.WAIT, None)]
    store.workers.retire("two")
    assert (book("one", "c", 3), store.projects.get(1).spend) == ((Booking.CAP_REACHED, "caps"), 4)


@pytest.mark.parametrize("most", [2, None])
@pytest.mark.parametrize(("charged", "then"), [(False, Booking.MADE), (True, Booking.CAP_REACHED)])
def test_a_failed_attempt_frees_its_room_unless_it_may_have_been_charged(store, most, charged, then):
    store.workers.enlist("one", [Lane.ASK])
    store.workers.claim("one", 1, Lane.ASK, ["a", "b", "c"])
    assert [store.ledger.book(1, claim, most, CAPS) for claim in "abc"] == [Booking.MADE, Booking.MADE, Booking.WAIT]
    for claim in "ab":
        store.ledger.close(1, claim, most, charged)
    assert store.ledger.book(1, "c", most, CAPS) == then


def test_a_new_project_with_an_old_id_starts_afresh(store):
    store.ledger.book(1, "a", 1, CAPS)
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


def test_remembered_rows_follow_any_writes_of_another_process(store, location):
    writer, luck, expected = Store(location), random.Random(0), {}
    for step in range(60):
        task_ids = luck.sample(range(1, 20), 3)
        if step % 20 == 19:
            writer.deletions.project(1)
            writer.projects.record_setup(1, 1000, "{}")
            expected.clear()
        elif (action := luck.choice(["add", "add", "change", "remove"])) == "add":
            add_tasks(writer, 1, dict.fromkeys(task_ids, A), text=str(step))
            expected |= dict.fromkeys(task_ids, str(step))
        elif action == "change":
            writer.tasks.update(1, {task: {"text": "changed"} for task in task_ids})
            expected |= {task: "changed" for task in task_ids if task in expected}
        else:
            writer.deletions.tasks(1, task_ids)
            expected = {task: text for task, text in expected.items() if task not in task_ids}
        if luck.random() < 0.6:
            assert [(row.id, row.text) for row in store.tasks.rows(Scope(1))] == sorted(expected.items())
    writer.engine.dispose()


def test_text_that_a_database_would_refuse(store):
    add_tasks(store, 1, {2**40: A}, text="a\0b\ud83dé")
    assert [(row.id, row.text) for row in store.tasks.rows(Scope(1))] == [(2**40, "ab?é")]


def test_weights_come_back_whole(store, monkeypatch):
    monkeypatch.setattr(versions, "PART_BYTES", 7)
    version = EncoderVersion(project_id=1, number=1, key="head", base="", basis="", trained_on=[], summary={})
    store.versions.add(version, bytes(range(100)))
    assert (store.versions.weights("head"), store.projects.get(1).encoder_version) == (bytes(range(100)), 1)


def test_deleting_removes_all_but_what_another_task_shares(store):
    add_tasks(store, 1, {1: A, 2: B}, text="Private?")
    add_tasks(store, 1, {3: C})
    add_tasks(store, 2, {4: B})
    store.embeddings.add("encoder", [A, B, C], {"view": np.eye(3)})
    store.embeddings.add("texts", [fingerprint("Private?"), fingerprint("a caption")], {"text": np.eye(2)}, owner=1)
    for item in (f"{A}:question", B, C):
        store.answers.add(LmmAnswer(project_id=1, setup="s", item=item, shown={}, reason="", model="m", paid=True))
    candidates = [[1, A, {"label": ["x"]}, 0.9], [3, C, {"label": ["y"]}, 0.8]]
    store.audits.add(Audit(project_id=1, number=1, confidence=0.9, design={}, sample=[], candidates=candidates))
    store.insights.save(1, {}, "[1, 2, 3]")

    store.deletions.tasks(1, [1, 2])
    assert store.embeddings.known("encoder", [A, B, C]) == {B, C}
    assert store.embeddings.known("texts", [fingerprint("Private?"), fingerprint("a caption")]) == {
        fingerprint("a caption")
    }
    assert [answer.item for answer in store.answers.rows(1, "s")] == [C]
    assert store.audits.candidates(*store.audits.of_project(1)) == [[1, None, {}, 0], candidates[1]]
    assert store.insights.points(1) is None

    store.deletions.project(1)
    assert store.embeddings.known("encoder", [A, B, C]) == {B}
    assert not store.embeddings.known("texts", [fingerprint("a caption")])
