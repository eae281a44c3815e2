"""A project's embeddings, loaded into a pool."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, islice, pairwise

import numpy as np

from aicl.pool import Pool
from aicl.questions import Floats, Ints
from aicl.slots import SlotViews, TaskImages
from aicl.views import TEXT_VIEW, by_slot
from ml_backend.fingerprint import fingerprint
from ml_backend.planning.setup import Setup
from ml_backend.planning.snapshot import Snapshot
from ml_backend.reports.status import FIRST_POOL_SIZE
from ml_backend.store import Store
from ml_backend.store.rows import JOINER, TaskRow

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
# Where tasks have several images, the vectors of about this many are in memory at a time.
IMAGES_PER_READ = 3000
# One slot, which never holds a list.
ONE_IMAGE = (False,)


def current_snapshot(
    store: Store, setup: Setup, tasks: Sequence[TaskRow], previous: Snapshot | None, arriving: bool
) -> Snapshot | None:
    """`previous` if it will do, or else a new one; None if too little is embedded."""
    encoders = setup.encoder_keys
    items = {item: task for task in tasks if (item := task.item)}
    if previous and len(previous.slot_views.lists if previous.slot_views else ONE_IMAGE) != len(setup.config.slots):
        previous = None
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
    lists = slots_with_lists(setup, items.values())
    if base and lists != (base.slot_views.lists if base.slot_views else ONE_IMAGE):
        base = None
    kept = base.rows if base else {}
    added = {item: task for item, task in items.items() if item not in kept}
    rows, tasks = kept | {item: row for row, item in enumerate(added, len(kept))}, list(added.values())
    slot_views = base.slot_views if base else _slot_views(store, setup, tasks, lists)
    language_model = setup.encoder.language_model
    vectors: Floats | None = None

    def read(wanted: Ints) -> dict[str, Floats]:
        nonlocal vectors
        views = pool_views(store, setup, [tasks[row] for row in (wanted - len(kept)).tolist()], slot_views)
        if language_model:
            own = by_slot(views, language_model)
            if vectors is None:
                vectors = np.empty((len(rows), *own.shape[1:]), dtype=np.float16)
                vectors[: len(kept)] = base.captionable_by_slot if base else 0
            vectors[wanted] = own
        return views

    pool = base.pool.extended(read, len(rows)) if base else Pool.streamed(read, len(rows))
    vectors = base.captionable_by_slot if base and vectors is None else vectors
    captionable = None if vectors is None else vectors.mean(axis=1) if len(lists) > 1 else vectors[:, 0]
    trained = set(setup.version.trained_on) if setup.version else set()
    trained_rows = frozenset(rows[item] for item, task in items.items() if task.content in trained)
    return Snapshot(setup.encoder_keys, setup.model_version, rows, pool, trained_rows, captionable, slot_views, vectors)


def slots_with_lists(setup: Setup, tasks: Iterable[TaskRow]) -> tuple[bool, ...]:
    """For each slot, whether a task has several images in it."""
    several = (task.slots for task in tasks if JOINER in (task.content or ""))
    repeated = {slot for slots in several for slot, following in pairwise(slots) if slot == following}
    return tuple(slot in repeated for slot in range(len(setup.config.slots)))


def _slot_views(store: Store, setup: Setup, tasks: Sequence[TaskRow], lists: tuple[bool, ...]) -> SlotViews | None:
    if lists == ONE_IMAGE:
        return None
    shuffled = [tasks[row] for row in np.random.default_rng(0).permutation(len(tasks)).tolist()]
    return SlotViews.fit(lists, task_images(store, setup, next(_batches(shuffled))))


def pool_views(store: Store, setup: Setup, tasks: Sequence[TaskRow], slot_views: SlotViews | None) -> dict[str, Floats]:
    """A row for each task."""
    if slot_views:
        parts = [slot_views(task_images(store, setup, batch)) for batch in _batches(tasks)]
        views = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    else:
        views = _image_views(store, setup, [task.digests[0] for task in tasks])
    if setup.config.question_field:
        views[TEXT_VIEW] = text_vectors(store, setup, [task.text for task in tasks])
    return views


def task_images(store: Store, setup: Setup, tasks: Sequence[TaskRow]) -> TaskImages:
    digests = [digest for task in tasks for digest in task.digests]
    return TaskImages(_image_views(store, setup, digests), [task.slots for task in tasks])


def _image_views(store: Store, setup: Setup, digests: Sequence[str]) -> dict[str, Floats]:
    return {name: view for key in setup.encoder_keys for name, view in store.embeddings.views(key, digests).items()}


def _batches(tasks: Sequence[TaskRow]) -> Iterator[list[TaskRow]]:
    """Each has about `IMAGES_PER_READ` images."""
    earlier = accumulate((len(task.digests) for task in tasks), initial=0)
    for _, batch in groupby(zip(tasks, earlier, strict=False), lambda pair: pair[1] // IMAGES_PER_READ):
        yield [task for task, _ in batch]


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
