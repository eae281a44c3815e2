"""Adds a sample of the store's present format, as a real run leaves it: `python -m tests.support.store_sample`."""

import gzip
import json
import tempfile
from pathlib import Path

from label_config import template
from ml_backend.store import Store
from ml_backend.store.formats import latest_format
from tests.support.drawings import import_shapes
from tests.support.fake_lmm import FakeLmm, Gallery, answer
from tests.support.programs import new_label_studio
from tests.support.users import RESNET, Aicl, Project, User

SAMPLES = Path(__file__).parents[1] / "ml_backend" / "store" / "samples"
VARIABLES = {"AICL_LMM": "gemini:gemini-3.5-flash-lite", **RESNET}


def add_sample(folder):
    server, stem = new_label_studio(folder / "label-studio"), SAMPLES / f"format_{latest_format()}"
    assert not stem.with_suffix(".json").exists(), "this format has its sample"
    with server.started(), FakeLmm().serving() as lmm:
        lmm.respond = lambda seen: answer("square" if Gallery.is_reddish(seen.images[-1]) else "disc")
        manager = User(server.url, server.token)
        project = Project(manager, template("single_choice", ["square", "disc"]))
        import_shapes(project, range(40), labelled=True)
        import_shapes(project, range(40, 100))
        with Aicl(
            folder / "aicl", manager, AICL_LMM_URL=lmm.url, GEMINI_API_KEY="unused", **VARIABLES
        ).serving() as aicl:
            aicl("connect", project.id, "--budget", 40)
            aicl.wait(project)
            aicl("train", project.id)
            project.label_picks(aicl.json("certify", project.id, "--error", "20%")["labels"], pace=0)
            aicl("report", project.id)
            status = aicl.wait(project)
            aicl("backup", folder / "backup")
    store = Store(folder / "backup")
    facts = {
        "spend": store.projects.get(project.id).lmm.spend,
        "answers": status["lmm"]["answered"] + status["lmm"]["checks"],
        "certified": status["audits"][0]["certified"],
        "truth": project.truth,
    }
    store.engine.dispose()
    stem.with_suffix(".json").write_text(json.dumps(facts) + "\n")
    stem.with_suffix(".sqlite3.gz").write_bytes(gzip.compress((folder / "backup").read_bytes(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        add_sample(Path(scratch))
