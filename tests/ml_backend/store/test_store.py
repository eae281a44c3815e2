import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from aicl.lmm.caps import Caps
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.annotations import Verdict
from ml_backend.project.pools import task_images
from ml_backend.store import Store, answers, versions
from ml_backend.store.formats import migrate
from ml_backend.store.images import Fetch
from ml_backend.store.messages import Superseded
from ml_backend.store.projects import NotConnected
from ml_backend.store.rows import AnswerRow, Scope
from ml_backend.store.schema import Audit, EncoderVersion, LmmAnswer, Stage
from ml_backend.store.tasks import Address, MirroredTask

A, B, C = ("a" * 64, "b" * 64, "c" * 64)
CAPS = Caps(spend=5, requests=2)


@pytest.fixture
def store(location):
    store = Store(location)
    migrate(store.engine)
    for project_id in (1, 2):
        store.projects.record_setup(project_id, 1000, "{}")
    yield store
    store.engine.dispose()


def mirrored(task_id, addresses, text="", labelled_item=None, before=None):
    columns = {"id": task_id, "text": text, "domain": "", "wave": 0, "prediction_count": 0, **vars(Verdict())}
    columns |= {"has_old_panel": False, "annotation_count": 0, "queued": False, "predicted_at": 0, "replaced_at": 0}
    images = [Address(address, f"key of {address}", True) for address in addresses]
    return MirroredTask(columns | {"labelled_item": labelled_item}, images, before)


def add_tasks(store, project_id, digests, text=""):
    store.tasks.mirror(project_id, [mirrored(task, [f"{task}.png"], text) for task in digests])
    store.images.record_fetches(
        Fetch(image, digests[task]) for task, [image] in store.images.of_tasks(list(digests)).items()
    )


def test_wake_ups_merge_and_one_during_a_run_gives_one_more(store):
    tickets = [store.jobs.wake(1, Lane.SYNC, delay) for delay in (60, 0, 60)]
    assert len(store.jobs.due(list(Lane))) == 1
    run = store.jobs.begin(1, Lane.SYNC)
    assert (run.requested, tickets[-1], store.jobs.due(list(Lane))) == (3, 3, [])
    store.jobs.wake(1, Lane.SYNC)
    store.jobs.end(run, True, None, 0)
    [again] = store.jobs.due(list(Lane))
    assert (again.running, again.finished, again.requested) == (False, 3, 4)
    with pytest.raises(NotConnected):
        store.jobs.wake(3, Lane.SYNC)


def test_a_message_starts_once_however_often_it_is_delivered(store):
    ids = [store.messages.add(1, Lane.EMBED, [], {}).id for _ in range(20)]
    with ThreadPoolExecutor(6) as threads:
        started = list(threads.map(lambda one: store.messages.start(one) and one, ids * 6))
    assert sorted(filter(None, started)) == sorted(ids)


def test_a_message_that_has_been_given_up_writes_nothing_more(store):
    def store_vector(digest):
        with store.messages.noting(message.id, {"last": digest}):
            store.embeddings.add("encoder", [digest], {"view": np.eye(1)})

    message = store.messages.add(1, Lane.EMBED, [], {})
    store.messages.start(message.id)
    store_vector(A)
    assert store.messages.end(message.id, Stage.CRASHED)
    with pytest.raises(Superseded):
        store_vector(B)
    assert not store.messages.end(message.id, Stage.DONE)
    assert (store.embeddings.known("encoder", [A, B]), store.messages.find(message.id).outcome) == ({A}, {"last": A})


def test_writes_in_one_block_happen_together_or_not_at_all(store):
    with suppress(NotConnected), store.atomically():
        store.ledger.book(1, 1, CAPS)
        store.messages.add(3, Lane.ASK, [], {})
    assert store.projects.get(1).lmm.spend == 0


def test_concurrent_bookings_never_pass_the_cap(store):
    with ThreadPoolExecutor(8) as threads:
        bookings = list(threads.map(lambda _: store.ledger.book(1, 0.25, CAPS), range(100)))
    assert (sum(bookings), store.projects.get(1).lmm.spend) == (20, 5)


@pytest.mark.parametrize(
    ("most", "charged", "cost", "ledger"),
    [
        (2, False, None, (0, 0)),
        (2, True, None, (2, 1)),
        (2, True, 0.5, (0.5, 1)),
        (2, True, 3, (3, 1)),
        (None, False, None, (0, 0)),
        (None, True, None, (0, 1)),
    ],
)
def test_a_booking_is_settled_at_its_cost_or_stays_if_it_may_have_been_charged(store, most, charged, cost, ledger):
    assert store.ledger.book(1, most, CAPS)
    store.ledger.settle(1, most, charged, cost)
    assert (store.projects.get(1).lmm.spend, store.projects.get(1).lmm.requests) == ledger


def test_a_new_project_with_an_old_id_starts_afresh(store):
    store.ledger.book(1, 1, CAPS)
    store.projects.record_setup(1, 1000, "{}")
    assert store.projects.get(1).lmm.spend == 1
    store.projects.record_setup(1, 2000, "{}")
    assert store.projects.get(1).lmm.spend == 0


def test_a_pass_that_began_earlier_does_not_undo_keeping_the_labels(store):
    store.tasks.mirror(1, [mirrored(1, ["a.png"], labelled_item=A)])
    store.tasks.update(1, {1: {"labelled_item": None}})
    store.tasks.mirror(1, [mirrored(1, ["a.png"], labelled_item=A, before=A)])
    assert store.tasks.by_id(1)[1].labelled_item is None
    store.tasks.mirror(1, [mirrored(1, ["b.png"], labelled_item=B)])
    assert store.tasks.by_id(1)[1].labelled_item == B


def test_a_task_with_several_images_is_one_item_once_all_are_embedded(store):
    def embed(task_id, position, digest):
        store.images.record_fetches([Fetch(*store.images.among([(task_id, position)]), digest)])
        store.embeddings.add("encoder", [digest], {"view": np.eye(3)[[(A, B, C).index(digest)]]})

    def waiting():
        return [image.id for image in store.images.unembedded(Scope(1), "encoder", 10)]

    store.tasks.mirror(1, [mirrored(1, ["left", "right"]), mirrored(2, ["other"])])
    embed(1, 0, A)
    embed(2, 0, C)
    assert (waiting(), store.tasks.by_id(1)[1].item, store.images.count_embedded_tasks(1, "encoder")) == (
        [(1, 1)],
        None,
        1,
    )
    embed(1, 1, B)
    tasks = store.tasks.rows(Scope(1))
    setup = SimpleNamespace(encoder_keys=["encoder"])
    assert [task.item for task in tasks] == [f"{A}+{B}", C]
    assert task_images(store, setup, tasks).views["view"].tolist() == np.eye(3).tolist()

    store.tasks.mirror(1, [mirrored(1, ["left", "replaced"])])
    assert waiting() == [(1, 1)]
    store.tasks.mirror(1, [mirrored(1, ["left"])])
    assert (waiting(), store.tasks.by_id(1)[1].item) == ([], A)


def test_answers_are_read_once_each_until_some_are_deleted(store, monkeypatch):
    def add(item, paid):
        store.answers.add(LmmAnswer(project_id=1, setup="s", item=item, shown={}, reason="", model="m", paid=paid))

    read = []
    monkeypatch.setattr(
        answers, "AnswerRow", type("Counted", (AnswerRow,), {"__init__": lambda row, *_: read.append(row.item)})
    )
    for item, paid in ((A, True), (B, False)):
        add(item, paid)
        store.answers.rows(1, "s")
    assert read == [A, B]
    # On SQLite the next answer gets the id of the one that is deleted.
    store.answers.resume(1)
    add(C, True)
    assert [row.item for row in store.answers.rows(1, "s")] == [A, C]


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
