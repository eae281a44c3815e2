"""The backend's speed in a real Label Studio."""

import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from aicl.bench.datasets import Dataset
from aicl.encoders.loading import load_encoder
from aicl.encoders.presets import EncoderSpec
from aicl.errors import AiclError
from ml_backend.bench import Figures
from ml_backend.bench.embedding import stored_rate
from ml_backend.bench.large_project import LargeProject
from ml_backend.bench.rig import POLL_SECONDS, Rig, started_rig
from ml_backend.config.environment import USER_NAME, Environment
from ml_backend.config.lanes import Lane
from ml_backend.label_studio.names import MODEL_VERSION
from ml_backend.store.rows import Scope
from ml_backend.store.table import chunks

ENCODER = EncoderSpec.parse("clip-dino")
# Images in one request to Label Studio.
FILES_PER_UPLOAD = 50
# Callers of /predict at once.
PREDICT_CLIENTS = 8
# Their calls in all.
PREDICT_CALLS = 2000


def through_label_studio(
    dataset: Dataset, environment: Environment, sizes: Sequence[int], folder: Path
) -> Iterator[tuple[str, Figures]]:
    files = [row.image for row in dataset.rows]
    own_rate, views = stored_rate(load_encoder(ENCODER, environment.device), files, folder)
    with started_rig(folder, environment.device) as rig:
        project_id = rig.new_project(dataset.question.classes)
        for numbers in chunks(range(len(files)), FILES_PER_UPLOAD):
            rig.label_studio.upload(project_id, {f"{n}{files[n].suffix}": files[n].read_bytes() for n in numbers})
        rate = _import_rate(rig, project_id)
        figures = {"per_second": rate, "encoder_per_second": own_rate, "ratio": rate / own_rate}
        yield "import", {name: round(value, 2) for name, value in figures.items()}
        yield "predict", _predict_latency(rig, project_id)
        for size in sizes:
            yield f"project_{size}", LargeProject(rig, dataset, ENCODER, views, size).measure(bystander=project_id)


def _import_rate(rig: Rig, project_id: int) -> float:
    """With the encoder loaded, as for its own rate: from when the worker starts to fetch to the last stored batch."""
    store, total = rig.store, rig.label_studio.project(project_id).task_number
    rig.backend.call("POST", f"/{project_id}/connect", json={"budget": "100%"})
    rig.until(project_id, lambda status: status.embedding.device)
    started = time.perf_counter()
    # The store is asked, not the backend, whose every answer would cost the processor more.
    while store.images.unembedded(Scope(project_id), ENCODER.key, limit=1):
        if (job := store.jobs.find(project_id, Lane.EMBED)) and job.error:
            raise AiclError(job.error)
        time.sleep(POLL_SECONDS)
    rate = total / (time.perf_counter() - started)
    *_, _settled = rig.backend.settle(project_id)
    return rate


def _predict_latency(rig: Rig, project_id: int) -> Figures:
    [task, *_] = (task for page in rig.label_studio.tasks(project_id) for task in page if task.predictions)
    body, url = {"project": f"{project_id}.0", "tasks": [task.model_dump()]}, f"{rig.backend.url}/predict"
    assert task.predictions[0].model_version == MODEL_VERSION
    with (
        httpx.Client(auth=(USER_NAME, rig.environment.secret)) as client,
        ThreadPoolExecutor(PREDICT_CLIENTS) as clients,
    ):
        replies = clients.map(lambda _: client.post(url, json=body).raise_for_status(), range(PREDICT_CALLS))
        percentiles = statistics.quantiles([1000 * reply.elapsed.total_seconds() for reply in replies], n=100)
    return {"clients": PREDICT_CLIENTS, "median_ms": round(percentiles[49], 1), "p99_ms": round(percentiles[98], 1)}
