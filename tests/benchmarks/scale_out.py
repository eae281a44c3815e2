"""How throughput grows with Celery workers, on a real Redis, PostgreSQL and Label Studio.

    python -m tests.benchmarks.scale_out

The encoder is a stand-in that sleeps and the LMM is simulated, so that a few cores can stand for several machines.
"""

import json
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from ml_backend.store import Store
from ml_backend.store.counters import Total
from tests.support.deployment import Deployment, read_compose
from tests.support.drawings import SHAPES, import_shapes
from tests.support.fake_lmm import Gallery, answer
from tests.support.users import Project, eventually

SECONDS_PER_IMAGE, SECONDS_PER_REQUEST, REQUESTS_PER_WORKER, EXAMPLES = 0.1, 2, 4, 20
TASKS_PER_WORKER = 400


def rate(count, total):
    """Items a second between a fifth and nine tenths of the work, which leaves out the starting of processes."""
    marks = []
    for share in (0.2, 0.9):
        done = eventually(lambda share=share: (now := count()) >= share * total and now, 900)
        marks.append((done, time.monotonic()))
    return (marks[1][0] - marks[0][0]) / (marks[1][1] - marks[0][1])


def measure(deployment, workers):
    aicl, lmm, tasks = deployment.aicl, deployment.lmm, TASKS_PER_WORKER * workers
    counters = Store(deployment.environment("backend")["AICL_DATABASE_URL"]).counters
    project = Project(deployment.manager, SHAPES)
    import_shapes(project, range(EXAMPLES), labelled=True)
    import_shapes(project, range(EXAMPLES, tasks))
    before = counters.read(Total.STAGE_ITEMS).get("embedding", 0)
    lmm.seen.clear()
    with ExitStack() as running:
        for number in range(workers):
            running.enter_context(
                deployment.worker(f"{number} of {workers}", AICL_LMM_CONCURRENCY=str(REQUESTS_PER_WORKER))
            )
        eventually(lambda: aicl.metrics()["aicl_workers", "embed"] == aicl.metrics()["aicl_workers", "ask"] == workers)
        aicl("connect", project.id, "--budget", EXAMPLES, "--lmm-share", 0)
        images = rate(lambda: counters.read(Total.STAGE_ITEMS).get("embedding", 0) - before, tasks)
        aicl.wait(project)
        aicl("set", project.id, "--lmm-share", 0.3)
        requests = rate(lambda: len(lmm.seen) - lmm.in_flight, 0.3 * tasks)
        aicl.wait(project)
    aicl("disconnect", project.id, "--forget")
    return {"images_per_second": images, "requests_per_second": requests}


def slow_answer(seen):
    time.sleep(SECONDS_PER_REQUEST)
    return answer("square" if Gallery.is_reddish(seen.images[-1]) else "disc")


def main():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        variables = {"AICL_ENCODERS": f"standin:{SECONDS_PER_IMAGE}", "AICL_LMM_CONCURRENCY": "32"}
        deployment = Deployment(read_compose(Path(folder)), Path(folder), stack, **variables)
        deployment.lmm.respond = slow_answer
        deployment.start_redis()
        deployment.start_web()
        one, four = (measure(deployment, workers) for workers in (1, 4))
    for name in one:
        print(
            json.dumps(
                {
                    "measure": name,
                    "one": round(one[name], 2),
                    "four": round(four[name], 2),
                    "ratio": round(four[name] / one[name], 2),
                }
            )
        )


if __name__ == "__main__":
    main()
