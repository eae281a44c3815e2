"""The job that retrains a project's encoder, and takes the result into use if it is no worse."""

import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from torch import Tensor

from aicl.cci.loss import TrainingSet
from aicl.cci.retrain import Material, retrain
from aicl.cci.training import RECIPES, default_depth
from aicl.cci.trial import judge, split
from aicl.encoders.backbone import square_pixels
from aicl.encoders.devices import choose_device
from aicl.errors import AiclError, UnreadableImage
from aicl.io.images import decode
from aicl.pool import RETRAINED_VIEW, TEXT_VIEW, Pool
from aicl.strategies import Depth
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.downloads import DOWNLOADS_AT_ONCE
from ml_backend.planning.state import State
from ml_backend.project import NotYet
from ml_backend.project.pools import pool_views
from ml_backend.project.states import Workshop
from ml_backend.reports.status import Training, Version
from ml_backend.store.schema import EncoderVersion, Job
from ml_backend.store.task_row import TaskRow

# Their pixels are held in memory.
MAX_EXAMPLES, MAX_UNLABELLED = 5000, 400
REPORT_SECONDS = 0.5


class TrainJob:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop

    def __call__(self, job: Job) -> None:
        workshop = self._workshop
        state = workshop.state(job.project_id)
        if state.arriving:
            raise NotYet
        asked = (job.request or {}).get("depth") or state.setup.settings.training_depth
        depth = Depth(asked) if asked else default_depth(choose_device(workshop.environment.device))
        labelled = sorted((task.digest, task.text, task.domain, str(task.labels)) for task in state.examples.values())
        basis = fingerprint(state.setup.encoder.key, depth, [q.classes for q in state.questions], labelled)
        run = TrainingRun(workshop, state)
        earlier = [v for v in workshop.store.versions.of_project(job.project_id).values() if v.basis == basis]
        version = earlier[-1] if earlier else run.train(depth, basis)
        run.report(Training(stage="done", version=Version.model_validate(version.summary), repeated=bool(earlier)))


class TrainingRun:
    def __init__(self, workshop: Workshop, state: State) -> None:
        self._workshop, self._store, self._state, self._setup = workshop, workshop.store, state, state.setup
        self._reported = 0.0

    def train(self, depth: Depth, basis: str) -> EncoderVersion:
        state, setup, started = self._state, self._setup, time.monotonic()
        self._progress("preparing", 0, 1)
        labelled = list(state.examples.values())[:MAX_EXAMPLES]
        if len({str(task.labels) for task in labelled}) < 2:
            raise AiclError("Training needs examples of at least two classes. Label some picks first.")
        tasks = [*labelled, *self._some_unlabelled()]
        examples = {row: task.labels for row, task in enumerate(labelled)}
        views = pool_views(self._store, setup, tasks)
        pool = Pool(views)
        trained, held = split(pool, {row: task.digest or "" for row, task in enumerate(labelled)})

        texts = views[TEXT_VIEW][trained] if TEXT_VIEW in views else None
        domains = [tasks[row].domain or f"project {tasks[row].project_id}" for row in trained]
        frozen = {name: view for name, view in views.items() if name not in (TEXT_VIEW, RETRAINED_VIEW)}
        network, retrained = retrain(
            Material(setup.encoder, frozen, lambda side: self._pixels(tasks, side)),
            trained,
            TrainingSet(state.questions, [examples[row] for row in trained], domains, texts),
            RECIPES[depth],
            self._workshop.environment.device,
            lambda done, total: self._progress("training", done, total),
        )

        self._progress("judging", 0, 1)
        known_to_old = set(setup.version.trained_on) if setup.version else set()
        old_trained = [row for row in examples if tasks[row].digest in known_to_old]
        fair = [row for row in held if tasks[row].digest not in known_to_old]
        before = judge(pool, state.questions, examples, old_trained, fair)
        after = judge(Pool(views | retrained), state.questions, examples, trained, fair)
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
            trained_on=sorted({tasks[row].digest or "" for row in trained}),
            summary=summary.model_dump(mode="json"),
        )
        self._progress("saving", 0, 1)
        if summary.accepted:
            self._store.embeddings.add(version.key, [task.digest or "" for task in tasks], retrained, setup.project.id)
        self._store.versions.add(version, network.weights() if summary.accepted else None)
        return version

    def report(self, training: Training) -> None:
        self._store.jobs.update(self._setup.project.id, [Lane.TRAIN], result=training.model_dump(mode="json"))

    def _progress(self, stage: str, done: int, total: int) -> None:
        if done and time.monotonic() - self._reported < REPORT_SECONDS:
            return
        self._reported = time.monotonic()
        job = self._store.jobs.find(self._setup.project.id, Lane.TRAIN)
        if job is None or job.cancelled:
            raise AiclError("Training was cancelled, and the encoder in use is unchanged.")
        self.report(Training(stage=stage, done=done, total=total))

    def _some_unlabelled(self) -> list[TaskRow]:
        state = self._state
        assert state.snapshot is not None
        rows = np.array([row for row in state.open_tasks if row not in state.examples], dtype=int)
        return [state.open_tasks[row][0] for row in state.snapshot.pool.sample(rows, MAX_UNLABELLED)]

    def _pixels(self, tasks: Sequence[TaskRow], side: int) -> list[Tensor]:
        whole = self._store.tasks.whole([task.id for task in tasks])

        def fetch(number: int, task: TaskRow) -> Tensor:
            self._progress("fetching images", number, len(tasks))
            try:
                content = self._workshop.downloader.fetch(task.id, whole[task.id].address)
                return square_pixels(decode(content, side), side)
            except UnreadableImage as error:
                raise AiclError(f"Training needs the image of task {task.id}, but {error}.") from None

        with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as downloads:
            return list(downloads.map(fetch, range(len(tasks)), tasks))
