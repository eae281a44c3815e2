"""The grid in Chromium, against a real Label Studio.

python -m tests.benchmarks.grid review DATASET
python -m tests.benchmarks.grid photos DATASET
python -m tests.benchmarks.grid search DATASET
"""

import argparse
import json
import shutil
import statistics
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from aicl.bench.datasets import Dataset
from aicl.encoders.loading import load_encoder
from label_config import template
from ml_backend.bench.embedding import stored_rate, write_photos
from ml_backend.bench.large_project import LargeProject
from ml_backend.bench.rig import started_rig
from ml_backend.bench.service import ENCODER
from tests.support.programs import new_label_studio
from tests.support.users import Aicl, Project, User

PICKS, REVIEWED, SEARCHED, SEARCHES = 70, 1000, 100_000, 10
# The reviewer looks at each page for this long, which is less than a person would.
LOOK_SECONDS = 1

# Resolves with the seconds from the next key or filter change until other tiles show, and until their images have.
WATCH = """() => void (window.timing = new Promise((resolve) => {
  let started;
  for (const name of ["keydown", "change"]) addEventListener(name, () => (started ??= performance.now()), true);
  const watcher = new MutationObserver(async () => {
    watcher.disconnect();
    await new Promise(requestAnimationFrame);
    const shown = performance.now();
    await Promise.all([...document.querySelectorAll("#tiles img")].map((image) => image.decode()));
    resolve([shown - started, performance.now() - started].map((milliseconds) => milliseconds / 1000));
  });
  watcher.observe(document.querySelector("#tiles"), { childList: true });
}))"""


@contextmanager
def grid_page(url, secret, project_id):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(f"{url}/console/grid.html?project={project_id}")
        page.get_by_label("Password").fill(secret)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_selector(".tile, #empty p")
        yield page


def timed(page, action):
    page.wait_for_timeout(1000 * LOOK_SECONDS)
    page.evaluate(WATCH)
    action()
    return page.evaluate("timing")


def spread(seconds):
    return {"median": round(statistics.median(seconds), 3), "slowest": round(max(seconds), 3)}


def new_project(manager, dataset, files):
    project = Project(manager, template("single_choice", list(dataset.question.classes)), title="EuroSAT")
    project.upload([(file.read_bytes(), row.label[0]) for file, row in zip(files, dataset.rows, strict=False)], ".jpg")
    return project


def review(manager, aicl, dataset):
    """It clicks each odd one out, presses one key for each class among those, and then Enter."""
    project = new_project(manager, dataset, [row.image for row in dataset.rows[: PICKS + REVIEWED]])
    aicl("connect", project.id, "--budget", PICKS)
    aicl.wait(project)
    project.label_picks(PICKS)
    aicl.wait(project)
    left, clicks, keys, times = REVIEWED, 0, 0, []
    with grid_page(aicl.url, aicl("secret").strip(), project.id) as page:
        while left:
            page.wait_for_selector(".tile")
            tasks = page.locator(".tile").evaluate_all("tiles => tiles.map((tile) => +tile.dataset.task)")
            shown = page.text_content("#heading")
            for name in {project.truth[task] for task in tasks} - {shown}:
                for task in (task for task in tasks if project.truth[task] == name):
                    page.click(f'[data-task="{task}"]')
                    clicks += 1
                page.keyboard.press("1234567890"[dataset.question.classes.index(name)])
                keys += 1
            times.append(timed(page, lambda: page.keyboard.press("Enter")))
            left, keys = left - len(tasks), keys + 1
    aicl.wait(project)
    rows = aicl.records(project)
    return {
        "right_in_grid": sum(row["in_grid"] and row["label"] == project.truth[task] for task, row in rows.items()),
        "pages": len(times),
        "corrections": clicks,
        "actions_per_image": (clicks + keys) / REVIEWED,
        "confirming_seconds": spread([shown for shown, _ in times]),
        "next_thumbnails_seconds": spread([loaded for _, loaded in times]),
    }


def photos(manager, aicl, dataset):
    """A search gives a page that was not fetched ahead, and routing requests turns the browser's cache off."""
    project = new_project(manager, dataset, write_photos([row.image for row in dataset.rows], aicl.home))
    aicl("connect", project.id, "--budget", 0)
    aicl.wait(project)
    times = []
    for _ in range(3):
        with grid_page(aicl.url, aicl("secret").strip(), project.id) as page:
            page.route("**/*", lambda route: route.continue_())
            page.locator(".tile").first.hover()
            times.append(timed(page, lambda page=page: page.keyboard.press("m"))[1])
            tiles = page.locator(".tile").count()
            page.goto("about:blank")
    return {"tiles": tiles, "uncached_page_seconds": spread(times)}


def more_like_this(url, secret, project_id):
    with grid_page(url, secret, project_id) as page:
        times = []
        for _ in range(SEARCHES):
            page.locator(".tile").last.hover()
            times.append(timed(page, lambda: page.keyboard.press("m")))
    return {"result_seconds": spread([t[0] for t in times]), "thumbnails_seconds": spread([t[1] for t in times])}


def search(dataset, folder):
    dataset = Dataset.read(dataset, 512)
    _, views = stored_rate(load_encoder(ENCODER, None), [row.image for row in dataset.rows], folder)
    with started_rig(folder, None) as rig:
        LargeProject(rig, dataset, ENCODER, views, SEARCHED)
        [project] = rig.label_studio.projects()
        rig.backend.call("POST", f"/{project.id}/connect", json={"budget": 0})
        *_, _settled = rig.backend.settle(project.id)
        return more_like_this(rig.backend.url, rig.environment.secret, project.id)


def measure(trial, dataset, folder):
    if trial == "search":
        return search(dataset, folder)
    server = new_label_studio(folder / "label-studio")
    with server.started(), Aicl(folder / "aicl", manager := User(server.url, server.token)).serving() as aicl:
        return {"review": review, "photos": photos}[trial](manager, aicl, Dataset.read(dataset))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["review", "photos", "search"])
    parser.add_argument("dataset", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(arguments.trial, arguments.dataset, Path(scratch))))
