"""What a manager and a reviewer do with a project that is pre-annotated, by the routes of the CLI and the console."""

import csv
import time

import httpx

from ml_backend.bench import Figures
from ml_backend.bench.rig import POLL_SECONDS, Rig
from ml_backend.config.lanes import Lane
from ml_backend.web.guard import SAME_ORIGIN_HEADER
from ml_backend.web.sessions import CONSOLE_PATH, GRID_PATH


def time_features(rig: Rig, project: int, some_class: str, figures: Figures) -> None:
    """Those that change the project come last, since each starts work in the background."""
    backend = rig.backend

    def download(path: str) -> list[str]:
        with backend.stream("GET", f"/{project}/{path}") as reply:
            return list(reply.iter_lines())

    def run_job(lane: Lane, path: str, **request: object) -> None:
        *_, _ended = backend.follow(project, lane, backend.call("POST", f"/{project}/{path}", **request))

    with rig.stage("export", figures):
        rows = list(csv.DictReader(download("export/csv")))
    figures["export_rows"] = len(rows)
    with rig.stage("console", figures):
        run_job(Lane.INSIGHTS, "insights")
        backend.call("GET", f"/{project}/map")
    with rig.stage("quality_report", figures):
        download("report")
    with rig.stage("export_model", figures):
        download("model")
    with rig.stage("lmm_dry_run", figures):
        run_job(Lane.DRY_RUN, "dry-run")
    with rig.stage("load_dry_run", figures):
        table = "image,label\n" + "".join(f'"{row["image"]}",{some_class}\n' for row in rows)
        run_job(Lane.LOAD, "labels", content=table, params={"name": "labels.csv", "dry_run": True})
    with rig.stage("setting_a_target", figures):
        backend.call("PATCH", f"/{project}/settings", json={"target": "95%"})
        rig.until(project, lambda status: status.target and status.target.queued)
    _time_the_grid(rig, project, figures)
    with rig.stage("training", figures):
        run_job(Lane.TRAIN, "training")


def _time_the_grid(rig: Rig, project: int, figures: Figures) -> None:
    with httpx.Client(base_url=rig.backend.url, headers={SAME_ORIGIN_HEADER: "1"}, timeout=None) as console:

        def post(path: str, body: object) -> httpx.Response:
            return console.post(f"{GRID_PATH}/{project}/{path}", json=body).raise_for_status()

        console.post(f"{CONSOLE_PATH}session", json={"password": rig.environment.secret}).raise_for_status()
        with rig.stage("grid_page", figures):
            page = post("pages", {"tab": "benchmark"}).json()
        with rig.stage("grid_search", figures):
            post("pages", {"tab": "benchmark", "keep": [page["id"]], "view": {"like": page["tiles"][0]["task"]}})
        with rig.stage("grid_saving", figures):
            post(f"pages/{page['id']}/confirmation", {})
            while not post("progress", [page["id"]]).json()["pages"][0]["done"]:
                time.sleep(POLL_SECONDS)
