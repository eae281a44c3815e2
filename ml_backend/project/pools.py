"""A project's embeddings, loaded into a pool."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from aicl.pool import TEXT_VIEW, Pool
from aicl.questions import Floats, Ints
from ml_backend.fingerprint import fingerprint
from ml_backend.planning.setup import Setup
from ml_backend.planning.snapshot import Snapshot
from ml_backend.reports.status import FIRST_POOL_SIZE
from ml_backend.store import Store
from ml_backend.store.rows import TaskRow

# While an import is arriving, the pool is built at FIRST_POOL_SIZE, and again each time it has grown this much.
GROWTH = 4
# It is built sooner if annotators have fewer tasks than this left in it.
NEARLY_FINISHED = 30
# It is built again once more than this share of its items have been deleted.
MOST_GONE = 0.1
# A pool of at least this many items is extended along its present axes.
LARGE_SIZE = 10_000
# Those are fitted again when it has grown by this factor.
REFIT_GROWTH = 1.25


def current_snapshot(
    store: Store, setup: Setup, tasks: Sequence[TaskRow], previous: Snapshot | None, arriving: bool
) -> Snapshot | None:
    """`previous` if it will do, or else a new one; None if too little is embedded."""
    encoders = setup.encoder_keys
    items = {item: task for task in tasks if (item := task.item)}
    if previous and previous.encoders != encoders:
        if arriving:
            return previous
        previous = None

    loaded = previous.rows if previous else {}
    left = islice((task for task in tasks if task.servable and task.item in loaded), NEARLY_FINISHED)
    next_size = len(loaded) + 1 if arriving and len(list(left)) < NEARLY_FINISHED else GROWTH * len(loaded)
    if arriving and len(items) < next_size:
        return previous
    new = _embedded(store, setup, {item: task for item, task in items.items() if item not in loaded})
    ready = {item: task for item, task in items.items() if item in loaded or item in new}
    if arriving:
        will_do = len(ready) < max(FIRST_POOL_SIZE, next_size)
    else:
        will_do = not new and len(ready) >= (1 - MOST_GONE) * len(loaded)
    if will_do:
        return previous
    if not ready:
        return None

    # A little more does not move a large pool's axes, and reading all its vectors again would take long.
    extending = (
        previous and len(loaded) >= LARGE_SIZE and len(loaded) + len(new) <= REFIT_GROWTH * previous.pool.fitted_size
    )
    base = previous if extending and len(ready) >= (1 - MOST_GONE) * len(loaded) else None
    return _snapshot(store, setup, ready, base)


def _snapshot(store: Store, setup: Setup, items: dict[str, TaskRow], base: Snapshot | None) -> Snapshot:
    kept = base.rows if base else {}
    added = {item: task for item, task in items.items() if item not in kept}
    rows, tasks = kept | {item: row for row, item in enumerate(added, len(kept))}, list(added.values())
    language_model, captionable = setup.encoder.language_model, None

    def read(wanted: Ints) -> dict[str, Floats]:
        nonlocal captionable
        views = pool_views(store, setup, [tasks[row] for row in (wanted - len(kept)).tolist()])
        if language_model:
            if captionable is None:
                captionable = np.empty((len(rows), views[language_model].shape[1]), dtype=np.float16)
                captionable[: len(kept)] = base.captionable if base else 0
            captionable[wanted] = views[language_model]
        return views

    pool = base.pool.extended(read, len(rows)) if base else Pool.streamed(read, len(rows))
    trained = set(setup.version.trained_on) if setup.version else set()
    trained_rows = frozenset(rows[item] for item, task in items.items() if task.content in trained)
    return Snapshot(setup.encoder_keys, setup.model_version, rows, pool, trained_rows, captionable)


def pool_views(store: Store, setup: Setup, tasks: Sequence[TaskRow]) -> dict[str, Floats]:
    """A row for each task. Several images of a task are classified by the mean of their vectors."""
    digests = [digest for task in tasks for digest in task.digests]
    views = {name: view for key in setup.encoder_keys for name, view in store.embeddings.views(key, digests).items()}
    if len(digests) > len(tasks):
        counts = np.array([len(task.digests) for task in tasks])
        starts = np.cumsum(counts) - counts
        views = {
            name: np.add.reduceat(view, starts, dtype=np.float32) / counts[:, None] for name, view in views.items()
        }
    if setup.config.question_field:
        views[TEXT_VIEW] = text_vectors(store, setup, [task.text for task in tasks])
    return views


def text_vectors(store: Store, setup: Setup, texts: Sequence[str]) -> Floats:
    distinct, places = np.unique(np.array(texts, dtype=object), return_inverse=True)
    return store.embeddings.views(setup.text_key, [fingerprint(text) for text in distinct])[TEXT_VIEW][places]


def unembedded_texts(store: Store, setup: Setup, texts: set[str]) -> list[str]:
    names = {fingerprint(text): text for text in texts}
    return sorted(names[name] for name in names.keys() - store.embeddings.known(setup.text_key, list(names)))


def _embedded(store: Store, setup: Setup, items: dict[str, TaskRow]) -> set[str]:
    digests = list({digest for task in items.values() for digest in task.digests})
    known = set.intersection(*(store.embeddings.known(key, digests) for key in setup.encoder_keys))
    texts = {task.text for task in items.values()} if setup.config.question_field else set()
    missing = set(unembedded_texts(store, setup, texts))
    return {item for item, task in items.items() if known.issuperset(task.digests) and task.text not in missing}
