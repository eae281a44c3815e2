"""The main job, with no LMM."""

import csv
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.users import ONE_CORE, SMALL_ENCODER, Aicl, Project, chosen, eventually


@pytest.fixture
def aicl_by_default(manager, tmp_path):
    with Aicl(tmp_path / "aicl", manager).serving() as backend:
        yield backend


@pytest.mark.reported("label-studio#5063", "label-studio#5654")
def test_from_connecting_to_export(aicl_by_default, project, digits, tmp_path):
    aicl = aicl_by_default
    aicl("connect", project.id, "--budget", 30)
    project.upload(digits[:200])
    status = aicl.json("wait", project.id)
    assert (status["embedding"]["done"], status["labelling"]["budget"], status["lmm"]) == (200, 30, None)
    held_by_browsers = project.predictions()

    ranked = sorted(project.open_picks(), key=lambda task: held_by_browsers[task]["score"])
    labelled = project.label_picks(30)
    assert list(labelled)[: len(ranked)] == ranked
    status = aicl.wait(project)
    assert status["preannotation"]["done"] == 170
    assert project.accuracy(labelled) > 0.8
    assert len({project.truth[task] for task in labelled}) == 10
    predictions = project.preannotations(labelled)
    assert project.next()["predictions"][0]["score"] == min(p["score"] for p in predictions.values())

    aicl("export", project.id, "--output", tmp_path / "labels.csv")
    with (tmp_path / "labels.csv").open(encoding="utf-8-sig") as file:
        rows = {int(row["task_id"]): (row["label"], float(row["score"]), row["source"]) for row in csv.DictReader(file)}
    assert rows == {
        **{task: (project.truth[task], 1, "expert") for task in labelled},
        **{task: (chosen(p), p["score"], "model") for task, p in predictions.items()},
    }

    assert {row["model_version"] for row in aicl.exported(project).values()} == {"", "aicl/clip-dino/0"}
    assert {p["id"] for p in held_by_browsers.values()} <= {p["id"] for p in project.predictions().values()}
    later = project.upload(digits[200:230])
    aicl.wait(project)
    assert project.accuracy(labelled) > 0.8
    assert set(later) <= project.preannotations().keys()


def test_two_experts_never_run_out_or_pass_the_budget(aicl, manager, project, digits):
    aicl("connect", project.id, "--budget", 24)
    project.upload(digits[:100])
    aicl.wait(project)
    colleague = manager.invite()
    # Label Studio on SQLite can give one task to two requests at the very same moment.
    first = project.next()
    with ThreadPoolExecutor() as both:
        theirs = both.submit(project.label_picks, 11, pace=1.0, user=colleague)
        mine = project.label_picks(12, pace=0.93)
    labelled = mine | theirs.result()
    assert first["id"] in labelled
    labelled |= project.label_picks(23 - len(labelled))

    aicl.wait(project)
    last_pick = project.next()
    assert last_pick["predictions"][0]["result"] == []
    assert project.next(colleague)["predictions"][0]["result"]
    project.submit(last_pick["id"])
    assert aicl.wait(project)["labelling"]["labelled"] == 24


def test_deleted_predictions_come_back_and_a_removed_backend_stops(aicl, manager, project, digits):
    ids = project.upload(digits[:40])
    for task in ids[:10]:
        project.submit(task)
    aicl("connect", project.id, "--budget", 10)
    aicl.wait(project)
    manager("DELETE", f"/api/projects/{project.id}/model-versions", {"model_version": "aicl"})
    aicl.wait(project)
    assert len(project.preannotations()) == 30
    assert project.next()["predictions"][0]["result"]

    [backend] = manager("GET", f"/api/ml?project={project.id}")
    test_request = manager("POST", f"/api/ml/{backend['id']}/predict/test?random=true")
    assert test_request["status"] == 200
    manager("DELETE", f"/api/ml/{backend['id']}")
    eventually(lambda: manager("PATCH", f"/api/projects/{project.id}", {}) and not aicl.status(project)["connected"])
    assert "no longer connected" in aicl.fails("wait", project.id)


def test_a_killed_backend_carries_on_with_a_personal_access_token(manager, digits, tmp_path):
    colleague = manager.invite()
    token = colleague("POST", "/api/token/")["token"]
    aicl, project = Aicl(tmp_path, manager, LABEL_STUDIO_API_KEY=token, **SMALL_ENCODER, **ONE_CORE), Project(manager)
    with aicl.serving():
        aicl("connect", project.id, "--budget", 6)
        project.upload(digits)
        eventually(lambda: aicl.status(project)["embedding"]["done"])
        aicl.process.kill()
    with aicl.serving():
        assert aicl.wait(project)["embedding"]["done"] == 300
        aicl.process.kill()
    labelled = project.label_picks(6, pace=0)
    with aicl.serving():
        aicl.wait(project)
        assert len(project.preannotations(labelled)) == 294
        # Known images need no encoder, in any project.
        copy = Project(manager)
        copy.upload(digits[:20])
        aicl("connect", copy.id)
        assert aicl.wait(copy)["embedding"]["done"] == 20
    assert token not in aicl.log


def test_more_uploads_than_label_studio_can_list_on_one_page(project):
    assert len(project.upload([(b"x", None)] * 1010)) == len(project.tasks()) == 1010
