"""Retraining a project's encoder, and taking the result into use if it is no worse."""

import time
import uuid
from bisect import bisect
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import numpy as np
from torch import Tensor

from aicl.cci.loss import TrainingSet
from aicl.cci.retrain import Material, retrain
from aicl.cci.training import RECIPES
from aicl.cci.trial import judge, split
from aicl.encoders.backbone import square_pixels
from aicl.errors import AiclError, UnreadableImage
from aicl.io.images import decode
from aicl.kinship import with_their_groups
from aicl.pool import Pool
from aicl.questions import Floats
from aicl.slots import TaskImages
from aicl.strategies import Depth
from aicl.views import RETRAINED_VIEW, TEXT_VIEW
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.downloads import DOWNLOADS_AT_ONCE
from ml_backend.planning.state import State
from ml_backend.project.pools import pool_views, task_images
from ml_backend.project.services import Services
from ml_backend.project.states import load_state
from ml_backend.project.training import CANCELLED
from ml_backend.reports.status import Training, Version
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import EncoderVersion, Message, TaskImage
from ml_backend.work.messages import TrainMessage

# Labelled images that one run uses. Their pixels are held in memory.
MAX_EXAMPLES = 5000
# Unlabelled images that the old and the new encoder are compared with.
MAX_UNLABELLED = 400
# Progress is stored no more often than this.
REPORT_SECONDS = 0.5


class Train:
    def __init__(self, services: Services) -> None:
        self._services = services

    def __call__(self, message: Message) -> None:
        services = self._services
        state = load_state(services.store, services.setup(message.project_id))
        depth = TrainMessage.model_validate(message.body).depth or state.setup.settings.training_depth or Depth.HEAD
        labelled = sorted((task.content, task.text, task.domain, str(task.labels)) for task in state.examples.values())
        groups = (task.group_name for task in state.examples.values() if task.group_name)
        basis = fingerprint(
            state.setup.encoder.key, depth, [q.classes for q in state.questions], labelled, *sorted(groups)
        )
        run = TrainingRun(services, state, message.id)
        earlier = [v for v in services.store.versions.of_project(message.project_id).values() if v.basis == basis]
        version = earlier[-1] if earlier else run.train(depth, basis)
        run.report(Training(stage="done", version=Version.model_validate(version.summary), repeated=bool(earlier)))


class TrainingRun:
    def __init__(self, services: Services, state: State, message_id: str) -> None:
        self._services, self._store, self._state, self._setup = services, services.store, state, state.setup
        self._message_id, self._reported = message_id, 0.0

    def train(self, depth: Depth, basis: str) -> EncoderVersion:
        state, setup, started = self._state, self._setup, time.monotonic()
        self._progress("preparing", 0, 1)
        assert state.snapshot is not None
        rows = list(state.examples)[: _within(MAX_EXAMPLES, state.examples.values())]
        labelled, slot_views = [state.examples[row] for row in rows], state.snapshot.slot_views
        if len({str(task.labels) for task in labelled}) < 2:
            raise AiclError("Training needs examples of at least two classes. Label some picks first.")
        tasks = [*labelled, *self._some_unlabelled()]
        examples = {row: task.labels for row, task in enumerate(labelled)}
        groups = {number: state.groups[row] for number, row in enumerate(rows) if row in state.groups}
        views, images = pool_views(self._store, setup, tasks, slot_views), task_images(self._store, setup, tasks)
        pool = Pool(views)
        trained, held = split(pool, {row: task.content or "" for row, task in enumerate(labelled)}, groups)

        network, retrained = retrain(
            Material(
                setup.encoder,
                {name: view for name, view in images.views.items() if name != RETRAINED_VIEW},
                lambda side: self._pixels(tasks, side),
            ),
            *self._training_set(tasks, trained, views.get(TEXT_VIEW)),
            RECIPES[depth],
            self._services.environment.device,
            lambda done, total: self._progress("training", done, total),
        )

        self._progress("judging", 0, 1)
        known_to_old = with_their_groups(state.groups, state.snapshot.trained_on)
        old_trained = [number for number, row in enumerate(rows) if row in known_to_old]
        fair = [number for number in held if rows[number] not in known_to_old]
        before = judge(pool, state.questions, examples, old_trained, fair, groups)
        new_views = slot_views(TaskImages({**images.views, **retrained}, images.slots)) if slot_views else retrained
        after = judge(Pool(views | new_views), state.questions, examples, trained, fair, groups)
        summary = Version(
            number=len(self._store.versions.of_project(setup.project.id)) + 1,
            depth=depth,
            trained_on=len(trained),
            judged_on=len(fair),
            before=vars(before),
            after=vars(after),
            accepted=after.no_worse_than(before),
            seconds=round(time.monotonic() - started, 1),
        )
        version = EncoderVersion(
            project_id=setup.project.id,
            number=summary.number,
            key=f"{depth}-{uuid.uuid4().hex}",
            base=setup.encoder.key,
            basis=basis,
            trained_on=sorted({tasks[row].content or "" for row in trained}),
            summary=summary.model_dump(mode="json"),
        )
        self._progress("saving", 0, 1)
        weights = network.weights() if summary.accepted else None
        with self._store.messages.noting(self._message_id, {}):
            if weights:
                digests = [digest for task in tasks for digest in task.digests]
                self._store.embeddings.add(version.key, digests, retrained, setup.project.id)
            self._store.versions.add(version, weights)
        return version

    def report(self, training: Training) -> None:
        with self._store.messages.noting(self._message_id, {}):
            self._store.jobs.set_result(self._setup.project.id, Lane.TRAIN, training.model_dump(mode="json"))

    def _progress(self, stage: str, done: int, total: int) -> None:
        if done and time.monotonic() - self._reported < REPORT_SECONDS:
            return
        self._reported = time.monotonic()
        job = self._store.jobs.find(self._setup.project.id, Lane.TRAIN)
        if job is None or job.cancelled:
            raise AiclError(CANCELLED)
        self.report(Training(stage=stage, done=done, total=total))

    def _training_set(
        self, tasks: Sequence[TaskRow], trained: Sequence[int], texts: Floats | None
    ) -> tuple[list[int], TrainingSet]:
        """Each image of the `trained` tasks, numbered among all the tasks', with the labels that are about it."""
        questions, starts = self._state.questions, np.cumsum([0, *(len(task.digests) for task in tasks)]).tolist()
        images, owners, labels = [], [], []
        for row in trained:
            for image, slot in enumerate(tasks[row].slots, starts[row]):
                elsewhere = {q.name for q in questions if not q.is_about(slot)}
                if own := {name: label for name, label in tasks[row].labels.items() if name not in elsewhere}:
                    images.append(image)
                    owners.append(row)
                    labels.append(own)
        domains = [tasks[row].domain or f"project {tasks[row].project_id}" for row in owners]
        return images, TrainingSet(questions, labels, domains, None if texts is None else texts[owners])

    def _some_unlabelled(self) -> list[TaskRow]:
        state = self._state
        assert state.snapshot is not None
        rows = np.array([row for row in state.open_tasks if row not in state.examples], dtype=int)
        tasks = [state.open_tasks[row][0] for row in state.snapshot.pool.sample(rows, MAX_UNLABELLED)]
        return tasks[: _within(MAX_UNLABELLED, tasks)]

    def _pixels(self, tasks: Sequence[TaskRow], side: int) -> list[Tensor]:
        of_task = self._store.images.of_tasks([task.id for task in tasks])
        if changed := [task for task in tasks if [image.digest for image in of_task.get(task.id, [])] != task.digests]:
            raise AiclError(f"Task {changed[0].id} was changed or deleted as training began. Start it again.")
        images = [image for task in tasks for image in of_task[task.id]]

        def fetch(number: int, image: TaskImage) -> Tensor:
            self._progress("fetching images", number, len(images))
            try:
                content = self._services.downloader.fetch(image.task_id, image.address)
                return square_pixels(self._services.decoder.run(decode, content, side), side)
            except UnreadableImage as error:
                raise AiclError(f"Training needs the image of task {image.task_id}, but {error}.") from None

        with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as downloads:
            return list(downloads.map(fetch, range(len(images)), images))


def _within(most_images: int, tasks: Iterable[TaskRow]) -> int:
    """How many of the first tasks have no more images than that."""
    return bisect(list(accumulate(len(task.digests) for task in tasks)), most_images)
