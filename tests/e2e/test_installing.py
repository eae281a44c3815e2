"""Other ways to install and to run it."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from ml_backend.demo.local_label_studio import PYTHONS
from ml_backend.demo.processes import free_port, running
from tests.support.drawings import SHAPES, import_shapes
from tests.support.users import SMALL_ENCODER, Aicl, Project, eventually

ROOT = Path(__file__).parents[2]
# As `label-studio-ml init` writes it, less the options.
WSGI = """
import sys
from label_studio_ml.api import init_app
from aicl_adapter import AiclModel

if __name__ == "__main__":
    init_app(AiclModel, model_dir=sys.argv[2]).run(port=int(sys.argv[1]))
"""


def run(*command, cwd):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job_without_the_checkout(manager, tmp_path, monkeypatch, source):
    clone, python = tmp_path / "clone", tmp_path / "venv" / "bin" / "python"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist"))
    if source == "git":
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
            run("git", *arguments, cwd=clone)
    else:
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ".", cwd=clone)
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    package = f"git+file://{clone}" if source == "git" else next(tmp_path.glob("*.whl"))
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package, cwd=tmp_path)
    shutil.rmtree(clone)
    # The dependencies are borrowed. A path file's folder has its own path files ignored, the checkout's among them.
    next(tmp_path.glob("venv/lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)

    script = (
        "import label_config as c, ml_backend as b; print(b.__file__, c.template('single_choice', ['square', 'disc']))"
    )
    place, config = run(python, "-c", script, cwd=tmp_path).split(" ", 1)
    assert place.startswith(str(tmp_path))
    aicl, project = Aicl(tmp_path / "aicl", manager, **SMALL_ENCODER), Project(manager, config)
    aicl.executable = str(python.with_name("aicl"))
    import_shapes(project, range(14))
    with aicl.serving():
        aicl("connect", project.id, "--budget", 4)
        aicl.wait(project)
        project.label_picks(4)
        aicl.wait(project)
        assert [row["source"] for row in aicl.exported(project).values()].count("model") == 10
        page = re.search(r"data=&quot;(.*?)#", project.config)[1]
        assert httpx.get(page).content == (ROOT / "ml_backend" / "web" / "panel" / "index.html").read_bytes()
        for file in (console := ROOT / "ml_backend" / "web" / "console").rglob("*.*"):
            assert httpx.get(f"{aicl.url}/console/{file.relative_to(console)}").content == file.read_bytes()


def test_behind_the_label_studio_ml_package(aicl, manager, tmp_path):
    project, port = Project(manager, SHAPES), free_port()
    import_shapes(project, range(16))
    (tmp_path / "_wsgi.py").write_text(WSGI)
    shutil.copy(ROOT / "integrations" / "aicl_adapter.py", tmp_path)
    run(find_uv_bin(), "venv", "--python", PYTHONS, "venv", cwd=tmp_path)
    # The package imports rq without declaring it.
    run(find_uv_bin(), "pip", "install", "--python", "venv", "label-studio-ml==1.0.9", "rq", cwd=tmp_path)
    command = [tmp_path / "venv" / "bin" / "python", tmp_path / "_wsgi.py", str(port), tmp_path / "models"]
    backend = {"AICL_URL": aicl.url, "AICL_SECRET": aicl("secret").strip()}
    with running(command, os.environ | backend, port, tmp_path / "log"):
        model = {
            "project": project.id,
            "title": "Adapter",
            "url": f"http://127.0.0.1:{port}",
            "extra_params": '{"budget": 3}',
        }
        assert manager.http.post("/api/ml/", json=model).status_code == 400
        login = {"auth_method": "BASIC_AUTH", "basic_auth_user": "aicl", "basic_auth_pass": aicl("secret").strip()}
        backend = manager("POST", "/api/ml/", model | login)
        assert aicl.wait(project)["labelling"]["budget"] == 3
        labelled = project.label_picks(3)
        eventually(lambda: len(project.preannotations(labelled)) == 13)

        everything = {"selectedItems": {"all": True, "excluded": []}}
        manager("POST", f"/api/dm/actions?id=retrieve_tasks_predictions&project={project.id}", everything)
        assert len(manager("GET", f"/api/predictions?project={project.id}")) == 16
        manager("POST", f"/api/ml/{backend['id']}/train")
        eventually(lambda: "train" in aicl.status(project)["jobs"])
        aicl("disconnect", project.id)
