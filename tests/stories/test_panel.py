"""The evidence panel, as the backend serves it. tests/e2e/test_browser.py has it in Label Studio's editor."""

import re
from html import unescape

import httpx
import pytest

from label_config import template
from tests.support.drawings import drawing, import_shapes
from tests.support.users import Project, choice, chosen

CONFIG = template("single_choice", ["square", "disc"])


def panel_url(project):
    return re.search(r'data="(.*?)#', unescape(project.config))[1]


def panel(project, task, **more):
    reply = httpx.post(panel_url(project) + "content", json={"address": project.tasks()[task]["data"]["image"], **more})
    return reply.raise_for_status().json()


@pytest.fixture
def shapes(aicl, manager):
    project = Project(manager, CONFIG)
    labelled, others = import_shapes(project, range(6), labelled=True), import_shapes(project, range(6, 14))
    aicl("connect", project.id, "--budget", 6)
    aicl.wait(project)
    manager.pause(5)
    return project, labelled, others


def test_no_tasks_data_is_ever_written(world, aicl, shapes):
    project, *_ = shapes
    project.open().submit()
    aicl.wait(project)
    aicl("disconnect", project.id)
    assert not [r for r in world.label_studio.requests if r.method == "PATCH" and "/api/tasks" in r.url.path]
    assert project.config == CONFIG


def test_the_panel_agrees_with_the_ticks_and_the_examples_or_is_absent(aicl, manager, shapes):
    project, labelled, [task, finished, *_] = shapes
    shown, prediction = panel(project, task), project.predictions()[task]
    assert (shown["suggested"], shown["score"]) == (chosen(prediction), prediction["score"])
    assert [example["label"] for example in shown["examples"]] == ["disc"] * 3
    assert httpx.get(panel_url(project) + shown["examples"][0]["thumbnails"][0]).headers["Content-Type"] == "image/jpeg"

    for example in labelled:
        [annotation] = manager("GET", f"/api/tasks/{example}/annotations")
        manager("PATCH", f"/api/annotations/{annotation['id']}", {"result": [choice("square")]})
    project.submit(finished, [choice("square")])
    aicl.wait(project)
    # An editor that is loading now may hold the old ticks.
    assert panel(project, task)["suggested"] is None
    manager.pause(5)
    assert panel(project, task)["suggested"] == "square"
    assert {example["label"] for example in panel(project, task)["examples"]} == {"square"}
    assert panel(project, finished) is None

    aicl("set", project.id, "--budget", 9)
    aicl.wait(project)
    assert [panel(project, pick) for pick in project.open_picks()] == [None, None]


def test_only_the_projects_token_opens_it_and_only_while_connected(aicl, manager, shapes):
    project, _, [task, *_] = shapes
    url, other = panel_url(project), Project(manager, CONFIG)
    aicl("connect", other.id)
    aicl.wait(other)
    thumbnail = panel(project, task)["examples"][0]["thumbnails"][0]
    assert httpx.get(url).status_code == 200
    assert httpx.get(url.replace(f"/{project.id}/", f"/{other.id}/")).status_code == 404
    assert httpx.get(url + re.sub(r"/\d+/", f"/{task}/", thumbnail)).status_code == 404
    aicl("disconnect", project.id)
    assert httpx.get(url).status_code == httpx.get(url + thumbnail).status_code == 404


def test_a_copy_of_the_config_and_the_data_shows_nothing_on_its_picks(aicl, manager, shapes):
    project, _, others = shapes
    copy = Project(manager, project.config)
    copy.import_tasks([project.tasks()[task]["data"] | {"aicl_evidence": "Suggested: disc"} for task in others])
    aicl("connect", copy.id, "--budget", 2)
    aicl.wait(copy)
    manager.pause(5)
    assert not any("aicl_evidence" in task["data"] for task in copy.tasks().values())
    assert [panel(copy, pick) for pick in copy.open_picks()] == [None, None]


def test_each_question_about_an_image_has_its_own_panel(world, aicl, manager):
    project = Project(manager, template("visual_question"))
    images = [world.add_local_file(f"{seed}.png", drawing(seed, square=True)) for seed in range(4)]
    answers = {"Is it red?": "yes", "Is it blue?": "no"}
    ids = project.import_tasks([{"image": i, "question": q} for i in images for q in answers], [*answers.values()] * 4)
    for task in ids[:6]:
        project.submit(task)
    aicl("connect", project.id, "--budget", 6)
    aicl.wait(project)
    manager.pause(5)
    assert [panel(project, ids[-1], question=question)["suggested"] for question in answers] == ["yes", "no"]
    assert panel(project, ids[-1]) is None


def test_text_that_could_become_markup_is_kept_out_of_the_tag(aicl, manager):
    project = Project(manager, template("visual_question"))
    project.import_tasks([{"image": "s3://bucket/a.png", "question": 'Is it "red"?'}])
    aicl("connect", project.id)
    aicl.wait(project)
    assert '#$image"' in unescape(project.config)
    [task] = project.import_tasks([{"image": 's3://bucket/"><b>.png', "question": "Is it?"}])
    assert f"The image address of task {task} has a quotation mark" in str(aicl.wait(project)["notes"])
    assert project.config == template("visual_question")


def test_an_address_that_browsers_cannot_load_is_named(world, manager):
    project, outside = Project(manager, CONFIG), {"AICL_BROWSER_URL": "https://labels.example.org"}
    with world.aicl(**outside).serving() as aicl:
        aicl("connect", project.id)
        assert "Set AICL_PUBLIC_URL" in str(aicl.wait(project)["notes"])
    with world.aicl(**outside, AICL_PUBLIC_URL="https://labels.example.org/aicl").serving() as aicl:
        assert aicl.wait(project)["notes"] == []
    assert panel_url(project).startswith("https://labels.example.org/aicl/evidence/")
