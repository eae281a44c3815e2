"""`aicl import` beside Label Studio's own upload of the same files, each into a new Label Studio.

python -m tests.benchmarks.importing DATASET [FILES]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from aicl.bench.datasets import Dataset
from label_config import template
from ml_backend.store.table import chunks
from tests.support.programs import new_label_studio
from tests.support.users import Aicl, Project, User

# Django refuses more than 100 files in a request.
FILES_PER_REQUEST = 100


def write_files(dataset, count, folder):
    """A number after the end of the JPEG data makes repeated images differ."""
    folder.mkdir()
    for number in range(count):
        image = dataset.rows[number % len(dataset.rows)].image
        (folder / f"{number}{image.suffix}").write_bytes(image.read_bytes() + str(number).encode())
    return sorted(folder.iterdir())


def own_upload(manager, classes, files, _scratch):
    project, started = Project(manager, template("single_choice", classes)), time.perf_counter()
    for batch in chunks(files, FILES_PER_REQUEST):
        manager("POST", f"/api/projects/{project.id}/import", files={f.name: (f.name, f.read_bytes()) for f in batch})
    return project.id, time.perf_counter() - started


def aicl_import(manager, classes, files, scratch):
    with Aicl(scratch / "aicl", manager).serving() as aicl:
        started = time.perf_counter()
        return aicl.json("import", files[0].parent, "--classes", ",".join(classes))[
            "project"
        ], time.perf_counter() - started


def measure(dataset, count, scratch):
    files, rates = write_files(dataset, count, scratch / "images"), {}
    for way in (own_upload, aicl_import):
        server = new_label_studio(scratch / way.__name__)
        with server.started():
            manager = User(server.url, server.token)
            project_id, seconds = way(manager, list(dataset.question.classes), files, scratch)
            assert manager("GET", f"/api/projects/{project_id}")["task_number"] == count
        rates[f"{way.__name__}_per_second"] = round(count / seconds, 1)
    return rates


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(Dataset.read(Path(sys.argv[1])), int((*sys.argv, 10_000)[2]), Path(folder))))
