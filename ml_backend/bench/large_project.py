"""One project from import to export, stage by stage.

Its images are tiny and inline, and their embeddings are put in the store beforehand: blends of the real embeddings
of two images of a class. So all but the encoder does its full work.
"""

import hashlib
import statistics
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from PIL import Image

from aicl.bench.datasets import Dataset
from aicl.encoders.presets import EncoderSpec
from aicl.questions import Floats
from ml_backend.bench import Figures
from ml_backend.bench.features import time_features
from ml_backend.bench.rig import POLL_SECONDS, Rig, Wait
from ml_backend.label_studio.replies import Json
from ml_backend.store.counters import Total
from ml_backend.store.table import chunks
from ml_backend.sync.mirror import OVERLAP_SECONDS

# Expert labels.
BUDGET = 40
# Predictions that are written one request each, to time the plain way.
SINGLE_WRITES = 100
# Tasks in one request to Label Studio.
TASKS_PER_IMPORT = 10_000
# Seconds between the labels in the other project.
BYSTANDER_PAUSE = 3


class LargeProject:
    def __init__(self, rig: Rig, dataset: Dataset, spec: EncoderSpec, views: Mapping[str, Floats], size: int) -> None:
        self._rig, self._size, self._store = rig, size, rig.store
        self._id, self._first_class = rig.new_project(dataset.question.classes), dataset.question.classes[0]
        luck, labels = np.random.default_rng(size), np.array([row.label[0] for row in dataset.rows])
        for numbers in chunks(range(size), TASKS_PER_IMPORT):
            ones = luck.integers(len(labels), size=len(numbers))
            others = [luck.choice(np.flatnonzero(labels == labels[one])) for one in ones]
            shares = luck.random((len(numbers), 1), dtype=np.float32)
            files = [_tiny_png(f"{self._id} {number}") for number in numbers]
            blends = {name: shares * view[ones] + (1 - shares) * view[others] for name, view in views.items()}
            self._store.embeddings.add(spec.key, [hashlib.sha256(file).hexdigest() for file in files], blends)
            addresses = (f"data:image/png;base64,{b64encode(file).decode()}" for file in files)
            tasks = [{"image": address, "truth": labels[one]} for address, one in zip(addresses, ones, strict=True)]
            rig.call("POST", f"/api/projects/{self._id}/import", tasks)

    def measure(self, bystander: int) -> Figures:
        """Meanwhile an expert works in the `bystander` project, and a failed submit there fails the run."""
        rig, backend, project = self._rig, self._rig.backend, self._id
        figures: Figures = {}
        with self._bystanding(bystander, "import", figures), rig.stage("import", figures):
            started = time.perf_counter()
            backend.call("POST", f"/{project}/connect", json={"budget": BUDGET})
            while not self._store.projects.get(project).queue.order_set:
                time.sleep(POLL_SECONDS)
            figures["first_picks_seconds"] = round(time.perf_counter() - started, 1)
            *_, _settled = backend.settle(project)

        with rig.stage("labelling", figures):
            waits = [rig.time_a_label(project, _truth) for _ in range(BUDGET - 1)]
        for name, times in zip(Wait._fields, zip(*waits, strict=True), strict=True):
            figures[f"{name}_median_seconds"] = round(statistics.median(times), 2)
            figures[f"{name}_slowest_seconds"] = round(max(times), 2)

        # The SDK keeps its connection alive. Closing it each time, as the backend does, is faster.
        one_each = {way: self._seconds_for_one_write(way) * self._size for way in ("keep-alive", "close")}
        rig.label_next(project, _truth)
        with self._bystanding(bystander, "publishing", figures), rig.stage("publishing", figures):
            rig.until(project, lambda status: status.preannotation.done == self._size - BUDGET)
        for way, seconds in one_each.items():
            figures[f"publishing_ratio_to_{way}"] = round(seconds / float(figures["publishing_seconds"]), 1)

        written = self._store.counters.read(Total.STAGE_ITEMS)["preannotation"]
        with rig.stage("one_review", figures):
            rig.label_next(project, _truth)
            *_, _settled = backend.settle(project)
        figures["one_review_rewrites"] = self._store.counters.read(Total.STAGE_ITEMS)["preannotation"] - written
        # The next look still reads the tasks that have just been written.
        time.sleep(OVERLAP_SECONDS)
        backend.catch_up(project)
        figures["idle_look_label_studio_cpu_seconds"] = self._server_seconds(lambda: backend.catch_up(project))

        time_features(rig, project, self._first_class, figures)
        return figures

    def _seconds_for_one_write(self, connection: str) -> float:
        """What the plain way costs: a request for each prediction. These are of another version, and then removed."""
        value = {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": [self._first_class]}}
        task_ids, started = sorted(self._store.tasks.ids(self._id))[-SINGLE_WRITES:], time.perf_counter()
        for task_id in task_ids:
            prediction = {"task": task_id, "result": [value], "score": 0.5, "model_version": "plain"}
            reply = self._rig.label_studio.http.post(
                "/api/predictions/", json=prediction, headers={"Connection": connection}
            )
            reply.raise_for_status()
        seconds = (time.perf_counter() - started) / len(task_ids)
        self._rig.call("DELETE", f"/api/projects/{self._id}/model-versions", {"model_version": "plain"})
        return seconds

    def _server_seconds(self, action: Callable[[], None]) -> float:
        before = sum(self._rig.server_process.cpu_times()[:2])
        action()
        return round(sum(self._rig.server_process.cpu_times()[:2]) - before, 2)

    @contextmanager
    def _bystanding(self, project_id: int, name: str, figures: Figures) -> Iterator[None]:
        ended, waits = threading.Event(), []

        def label() -> None:
            while not ended.wait(BYSTANDER_PAUSE):
                waits.append(self._rig.time_a_label(project_id, lambda _: self._first_class).whole_pass)

        with ThreadPoolExecutor(1) as thread:
            labelling = thread.submit(label)
            try:
                yield
            finally:
                ended.set()
            labelling.result()
        figures[f"{name}_other_project_slowest_seconds"] = round(max(waits, default=0), 2)


def _truth(task: Json) -> str:
    return task["data"]["truth"]


def _tiny_png(name: str) -> bytes:
    png = BytesIO()
    Image.frombytes("L", (4, 4), hashlib.sha256(name.encode()).digest()[:16]).save(png, "PNG")
    return png.getvalue()
