"""Retraining, borrowing, zero-shot and data that changes."""

from base64 import b64decode
from statistics import mean

import httpx
import pytest
from playwright.sync_api import expect
from safetensors.numpy import load

from aicl.model import Model
from ml_backend.store import Store
from tests.support.drawings import SHAPES, import_shapes
from tests.support.users import DIGIT_CONFIG, Project, chosen, eventually


@pytest.fixture
def shapes(aicl, manager):
    """A project with 40 examples and 16 pre-annotations, and the ids of the examples."""
    project = Project(manager, SHAPES)
    labelled = import_shapes(project, range(40), labelled=True)
    import_shapes(project, range(40, 56))
    aicl("connect", project.id, "--budget", 40)
    aicl.wait(project)
    return project, labelled


def check_the_exported_model(aicl, project, depth):
    """It has the retrained weights, and gives the service's probabilities."""
    aicl("export-model", project.id, "--output", file := aicl.home / f"{depth}.aicl")
    model, rows = Model.load(file), list(aicl.records(project, "--probabilities").values())[-4:]
    files = [aicl.home / f"{row['task_id']}.png" for row in rows]
    for image, row in zip(files, rows, strict=True):
        image.write_bytes(b64decode(row["image"].partition(",")[2]))
    assert model.embedding.retraining.depth == depth
    found = [one.probabilities["label"]["disc"] for one in model.predict(files)]
    assert found == pytest.approx([row["probability:disc"] for row in rows], abs=0.005)


@pytest.mark.reported("label-studio#5910", "label-studio-ml-backend#99", "label-studio-ml-backend#97")
def test_the_start_training_button_then_versions_and_rollback(aicl, manager, page, shapes):
    project, labelled = shapes
    manager("PATCH", f"/api/projects/{project.id}", {"title": "An ordinary edit"})
    assert "train" not in aicl.wait(project)["jobs"]

    page.goto(f"/projects/{project.id}/settings/ml")
    page.get_by_role("button", name="Machine learning model options").click()
    page.get_by_text("Start Training", exact=True).click()
    page.locator(".lsf-modal-ls_visible").get_by_role("button", name="training").click()
    expect(page.get_by_text("Request Sent")).to_be_visible()
    [backend] = manager("GET", f"/api/ml?project={project.id}")
    for _ in range(3):
        manager("POST", f"/api/ml/{backend['id']}/train")

    assert aicl.wait(project)["encoder_version"] == 1
    assert "trained on already" in aicl("train", project.id)
    listed = aicl.json("versions", project.id)
    [version] = listed["versions"]
    assert (listed["in_use"], version["depth"], version["trained_on"] + version["judged_on"]) == (1, "head", 40)
    import_shapes(project, range(56, 60))
    aicl.wait(project)
    assert project.accuracy(labelled) == 1
    [shown] = project.next()["predictions"]
    assert (bool(shown["result"]), shown["score"] > 0.5) == (True, True)
    check_the_exported_model(aicl, project, "head")

    before = aicl.json("status", project.id)["jobs"]["train"]["finished"]
    httpx.post(f"{aicl.url}/train", json={"project": f"{project.id}.0"}, auth=("aicl", aicl("secret").strip()))
    assert aicl.wait(project)["jobs"]["train"]["finished"] == before + 1

    aicl("rollback", project.id)
    assert aicl.wait(project)["encoder_version"] is None
    assert "nothing to roll back" in aicl.fails("rollback", project.id)
    assert "Choose from 0, 1" in aicl.fails("rollback", project.id, 7)
    aicl("rollback", project.id, 1)
    assert "in use" in aicl("versions", project.id).splitlines()[-1]


def test_fine_tuning_blocks_embeds_later_imports_with_the_new_weights(aicl, shapes):
    project, labelled = shapes
    assert aicl.json("train", project.id, "--depth", "blocks")["accepted"]
    versions = Store(aicl.home / "aicl.sqlite3").versions
    assert {name.split(".")[3] for name in load(versions.weights(versions.find(project.id, 1).key))} == {"10", "11"}
    import_shapes(project, range(60, 64))
    assert aicl.wait(project)["embedding"]["done"] == 60
    assert project.accuracy(labelled) == 1
    check_the_exported_model(aicl, project, "blocks")


def test_picks_go_on_during_training_which_can_be_cancelled(aicl, manager, shapes):
    project, _ = shapes
    aicl("set", project.id, "--training-depth", "paper")
    manager("POST", f"/api/ml/{manager('GET', f'/api/ml?project={project.id}')[0]['id']}/train")
    eventually(lambda: "training" in aicl("status", project.id).split("Training")[-1][:80])

    aicl("set", project.id, "--budget", 48)
    eventually(lambda: sum(not p["result"] for p in project.predictions().values()) >= 6)
    project.label_picks(8, pace=1)
    assert aicl.json("status", project.id)["jobs"]["train"]["busy"]

    aicl("train", project.id, "--cancel")
    status = aicl.wait(project)
    assert ("cancelled" in status["jobs"]["train"]["error"], status["encoder_version"]) == (True, None)
    assert aicl.json("versions", project.id)["versions"] == []


def test_too_few_examples_to_train_on(aicl, manager):
    project = Project(manager, SHAPES)
    import_shapes(project, range(6), labelled=True)
    aicl("connect", project.id)
    assert "6 examples are too few" in aicl.fails("train", project.id)


def test_a_new_hospital_borrows_examples_before_its_first_label(aicl, manager, shapes):
    project = Project(manager, SHAPES.replace('"square"', '"Square"'))
    import_shapes(project, range(100, 124), dark=True)
    project.truth = {task: name.replace("square", "Square") for task, name in project.truth.items()}
    assert "not connected" in aicl.fails("connect", project.id, "--borrow-from", 99999)
    aicl("connect", project.id, "--budget", 4, "--borrow-from", shapes[0].id)
    assert aicl.wait(project)["labelling"]["borrowed"] == 40
    picks = [task for task, prediction in project.predictions().items() if not prediction["result"]]
    assert len(picks) == 4
    assert project.accuracy(picks) >= 0.9
    assert project.label_picks(4).keys() == set(picks)


def test_zero_shot_from_class_names_and_descriptions(aicl, manager):
    project = Project(manager, SHAPES.replace('"square"', '"A" alias="square"').replace('"disc"', '"B" alias="disc"'))
    import_shapes(project, range(20))
    aicl("connect", project.id, "--budget", 0, "--describe", "A=a red square", "--describe", "B=a blue circle")
    aicl.wait(project)
    assert project.accuracy() >= 0.9


def test_a_later_import_of_new_classes_is_noticed_and_gets_the_added_budget(aicl, manager, digits):
    project = Project(manager, DIGIT_CONFIG.replace('<Choice value="0"/>', ""))
    aicl("connect", project.id, "--budget", 12)
    earlier = project.upload([digit for digit in digits if digit[1] in "147"])
    aicl.wait(project)
    labelled = project.label_picks(12)
    assert aicl.wait(project)["shifted"] == 0

    manager("PATCH", f"/api/projects/{project.id}", {"label_config": DIGIT_CONFIG})
    zeros = project.upload([digit for digit in digits if digit[1] == "0"])
    aicl.wait(project)
    assert "The data has shifted" in aicl("status", project.id)
    scores = {task: prediction["score"] for task, prediction in project.preannotations(labelled).items()}
    picked = project.open_picks()
    assert set() < picked <= set(zeros)
    new, old = (mean(scores[task] for task in set(tasks) - picked - set(labelled)) for tasks in (zeros, earlier))
    assert new < old - 0.15

    aicl("set", project.id, "--budget", 16)
    added = {}
    for _ in range(4):
        # Each label can withdraw a pick for the new class, and Label Studio would serve that one bare meanwhile.
        aicl.wait(project)
        added |= project.label_picks(1)
    assert added.keys() <= set(zeros)
    assert aicl.wait(project)["shifted"] == 0
    assert project.accuracy(labelled | added) > 0.9


def test_a_renamed_class(aicl, manager, shapes):
    project, labelled = shapes
    both = SHAPES.replace("</Choices>", '<Choice value="circle"/></Choices>')
    manager("PATCH", f"/api/projects/{project.id}", {"label_config": both})
    manager("POST", "/api/labels/bulk", {"project": project.id, "old_label": ["disc"], "new_label": ["circle"]})
    manager("POST", f"/api/projects/{project.id}/summary/reset/")
    manager("PATCH", f"/api/projects/{project.id}", {"label_config": SHAPES.replace('"disc"', '"circle"')})
    assert aicl.wait(project)["labelling"]["labelled"] == 40
    assert {chosen(prediction) for prediction in project.preannotations(labelled).values()} == {"square", "circle"}
