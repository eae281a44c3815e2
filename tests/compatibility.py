"""The whole story against Label Studio as large installations run it, in any release.

python -m tests.compatibility 1.23.2 1.20.0 1.16.0

It is on PostgreSQL, keeps uploads in S3, validates predictions, and stands behind the rate limits of its makers' cloud.
Each release takes a few minutes, so this is not part of `make test`.
"""

import json
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import boto3

from ml_backend.demo.local_label_studio import LocalLabelStudio
from ml_backend.demo.processes import free_port
from tests.support.drawings import drawing
from tests.support.grid import GridTab
from tests.support.programs import postgres, s3
from tests.support.server import http_server, passed_on
from tests.support.users import SMALL_ENCODER, Aicl, Project, User

# Requests a second, by the first pattern that the path matches.
RATE_LIMITS = {"/import": 1, "/annotations": 5, "": 15}
CLASSES = ("square", "disc")
IMAGES = 120


class RateLimiter:
    def __init__(self, url):
        self._url, self._counts, self._lock = url, Counter(), threading.Lock()
        self.refused = 0

    def __call__(self, request, body):
        pattern = next(pattern for pattern in RATE_LIMITS if re.search(pattern, request.path))
        with self._lock:
            self._counts[window := (pattern, int(time.time()))] += 1
            if self._counts[window] > RATE_LIMITS[pattern]:
                self.refused += 1
                return 429, {"Retry-After": 1}, b""
        return passed_on(request, body, self._url + request.path)


@contextmanager
def deployed(version, folder):
    (folder / "s3").mkdir()
    with postgres() as (port, _), s3(folder / "s3", "key", "secret-key") as endpoint:
        keys = {"aws_access_key_id": "key", "aws_secret_access_key": "secret-key", "region_name": "us-east-1"}
        bucket = boto3.resource("s3", endpoint_url=endpoint, **keys).create_bucket(Bucket="uploads")
        database = {"HOST": "127.0.0.1", "PORT": port, "NAME": "postgres", "USER": "postgres", "PASSWORD": "for-tests"}
        storage = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret-key", "REGION_NAME": "us-east-1"}
        storage |= {"BUCKET_NAME": bucket.name, "ENDPOINT_URL": endpoint, "S3_USE_SSL": "false"}
        server = LocalLabelStudio(folder / "label-studio", free_port(), version)
        with server.started(
            DJANGO_DB="default",
            STORAGE_TYPE="s3",
            USE_NGINX_FOR_UPLOADS="false",
            fflag_feat_utc_210_prediction_validation_15082025="true",
            **{f"POSTGRE_{name}": str(value) for name, value in database.items()},
            **{f"STORAGE_AWS_{name}": value for name, value in storage.items()},
        ):
            yield server, bucket


def story(aicl, manager, folder):
    (images := folder / "images").mkdir()
    for number in range(IMAGES):
        (images / f"{number}.png").write_bytes(drawing(number, square=number % 2 == 0, disc=number % 2 == 1))
    project_id = aicl.json("import", images, "--classes", ",".join(CLASSES))["project"]
    project = Project(manager, existing=project_id)
    # Label Studio's own upload gives a task another form of address.
    manager(
        "POST", f"/api/projects/{project_id}/import", files={"file": (f"{IMAGES}.png", drawing(IMAGES, square=True))}
    )
    status = aicl.wait(project)
    assert (status["embedding"]["done"], status["ordering_problem"]) == (IMAGES + 1, None), status
    project.truth = {task: CLASSES[int(Path(row["file_name"]).stem) % 2] for task, row in aicl.records(project).items()}
    project.label_picks(status["labelling"]["budget"])
    while not aicl.wait(project)["done"]:
        editor = project.open()
        editor.tick(project.truth[editor.task]).submit(seconds=0)
    grid = GridTab(aicl, project, manager)
    grid.confirm(page := grid.open(), {task: project.truth[task] for task in page["tasks"]})
    aicl.wait(project)
    rows = aicl.records(project)
    assert all(rows[task]["in_grid"] for task in page["tasks"])
    assert sum(row["label"] == project.truth[task] for task, row in rows.items()) >= 0.95 * len(rows)
    aicl("report", project_id, "--output", folder / "report.html")
    aicl("export-model", project_id, "--output", folder / "model.aicl")
    findings = {finding["check"]: finding["detail"] for finding in aicl.json("doctor", project_id)}
    assert "Traceback" not in aicl.log, aicl.log
    return {"labelled": len(project.submitted), "server": findings["server"]}


def check(version, folder):
    with deployed(version, folder) as (server, bucket), http_server(limiter := RateLimiter(server.url)) as proxy:
        manager = User(server.url, server.token)
        with Aicl(folder / "aicl", manager, LABEL_STUDIO_URL=proxy, **SMALL_ENCODER).serving() as aicl:
            outcome = story(aicl, manager, folder)
        assert len(list(bucket.objects.all())) > IMAGES
    assert limiter.refused
    return outcome | {"requests_refused": limiter.refused}


if __name__ == "__main__":
    for release in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(check(release, Path(scratch))), flush=True)
