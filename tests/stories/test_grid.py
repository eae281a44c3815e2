"""Reviewing a page of images at a time."""

import random
from io import BytesIO

import httpx
import pytest
from PIL import Image

from label_config import template
from ml_backend.store.pages import HOLD_SECONDS
from tests.support.drawings import SHAPES, config_of, drawing, import_shapes, inline
from tests.support.grid import GridTab
from tests.support.users import Project, choice

OTHER = {"disc": "square", "square": "disc"}


def preannotated(aicl, manager, *options, tasks=12):
    """With six more tasks, which are labelled."""
    project = Project(manager, SHAPES)
    project.examples = import_shapes(project, range(6), labelled=True)
    import_shapes(project, range(6, 6 + tasks))
    aicl("connect", project.id, "--budget", 6, *options)
    aicl.wait(project)
    return project


def annotations(project, tasks):
    found = project.tasks()
    return [found[task]["annotations"] for task in tasks]


def test_a_page_has_one_class_and_is_saved_under_the_reviewers_name(aicl, manager):
    project, colleague = preannotated(aicl, manager), manager.invite()
    tab = GridTab(aicl, project, colleague)
    page = tab.open()
    name, (odd, unclear, *rest) = page["of_class"][1], page["tasks"]
    assert {project.truth[task] for task in [*page["tasks"], *(one["task"] for one in page["examples"])]} == {name}
    assert (len(page["tasks"]), page["left"], len(page["examples"])) == (6, 6, 3)

    for _ in range(2):
        tab.confirm(page, {odd: OTHER[name]}, left_out=[unclear], seconds=10)
    aicl.wait(project)
    rows, own_id = aicl.records(project), colleague("GET", "/api/current-user/whoami")["id"]
    assert [(rows[task]["label"], rows[task]["source"], rows[task]["in_grid"]) for task in (odd, unclear, rest[0])] == [
        (OTHER[name], "reviewed", True),
        (name, "model", False),
        (name, "reviewed", True),
    ]
    assert [[one["completed_by"] for one in saved] for saved in annotations(project, rest)] == [[own_id]] * 4
    assert tab.saving(page) == {"page": page["id"], "done": True, "trouble": None, "problems": {}}

    people = GridTab(aicl, project).http.get(f"api/projects/{project.id}/people").json()
    [person] = [one for one in people if one["id"] == own_id]
    assert (person["in_grid"], person["suggestions"], person["changed"]) == ({"labels": 5, "seconds": 2}, 5, 1)
    assert person["expected"] == pytest.approx(sum(1 - t["score"] for t in page["tiles"] if t["task"] != unclear))


def test_two_reviewers_never_hold_the_same_task_unless_one_walks_away(world, aicl, manager):
    project = preannotated(aicl, manager)
    first, second, third = (GridTab(aicl, project, user) for user in (None, manager.invite(), manager.invite()))
    left_open, other = first.open(), second.open()
    assert len({*left_open["tasks"], *other["tasks"]}) == 12
    second.confirm(other)
    assert third.open()["tasks"] == []

    world.sleep(HOLD_SECONDS + 1)
    taken_over = third.open()
    assert sorted(taken_over["tasks"]) == sorted(left_open["tasks"])
    third.confirm(taken_over)
    aicl.wait(project)
    first.confirm(left_open)
    aicl.wait(project)
    assert len(first.saving(left_open)["problems"]) == 6
    assert list(map(len, annotations(project, project.truth))) == [1] * 18


def test_what_changed_in_label_studio_meanwhile_is_not_overwritten(aicl, manager):
    project = preannotated(aicl, manager)
    tab = GridTab(aicl, project)
    page = tab.open()
    labelled, deleted, replaced, plain, *_ = page["tasks"]
    project.submit(labelled, [choice(theirs := OTHER[project.truth[labelled]])])
    manager("DELETE", f"/api/tasks/{deleted}")
    manager("PATCH", f"/api/tasks/{replaced}", {"data": {"image": inline(drawing(99, disc=True, square=True))}})
    tab.confirm(page)
    aicl.wait(project)
    assert tab.saving(page)["problems"] == {
        str(labelled): "someone else labelled it meanwhile, and their label stands",
        str(deleted): "it has been deleted",
        str(replaced): "its image was replaced meanwhile",
    }
    rows = aicl.records(project)
    assert (rows[labelled]["label"], rows[replaced]["source"], rows[plain]["source"]) == (theirs, "model", "reviewed")


@pytest.mark.parametrize("seed", range(3))
def test_saves_that_fail_before_or_after_landing_lose_and_double_nothing(world, aicl, manager, seed):
    project, luck, server = preannotated(aicl, manager), random.Random(seed), world.label_studio
    faults = [luck.choice(["refused", "reply lost", "broken", None]) for _ in range(6)]

    def unreliable(request):
        is_save = request.method == "POST" and "/annotations" in request.url.path
        fault = faults.pop() if is_save and faults else None
        reply = httpx.Response(500) if fault in ("refused", "broken") else server(request)
        if fault in ("refused", "reply lost"):
            raise httpx.ReadError("cut off", request=request)
        return reply

    tab = GridTab(aicl, project)
    world.servers[manager.url] = unreliable
    tab.confirm(page := tab.open())
    for _ in range(8):
        world.sleep(60)
    assert (faults, tab.saving(page)["done"], tab.saving(page)["problems"]) == ([], True, {})
    assert list(map(len, annotations(project, page["tasks"]))) == [1] * 6


@pytest.mark.parametrize("saved_first", [False, True])
def test_undoing_a_page_takes_its_annotations_out_and_it_can_be_confirmed_again(aicl, manager, saved_first):
    project = preannotated(aicl, manager)
    tab = GridTab(aicl, project)
    page = tab.open()
    task, name = page["tasks"][0], page["of_class"][1]
    tab.confirm(page, {task: OTHER[name]})
    if saved_first:
        aicl.wait(project)
    again = tab.undo(page)
    assert tab.undo(page) == again
    aicl.wait(project)
    assert annotations(project, page["tasks"]) == [[]] * 6
    assert {aicl.records(project)[one]["source"] for one in page["tasks"]} == {"model"}
    tab.confirm(again)
    aicl.wait(project)
    assert list(map(len, annotations(project, page["tasks"]))) == [1] * 6
    assert aicl.records(project)[task]["label"] == name


def test_a_persons_label_can_be_put_right_and_that_undone(aicl, manager):
    project = preannotated(aicl, manager)
    tab, (wrong, right, *_) = GridTab(aicl, project), project.examples
    page = tab.open(tasks=[wrong, right], source="any")
    tab.confirm(page, {wrong: OTHER[project.truth[wrong]]})
    aicl.wait(project)
    row = aicl.records(project)[wrong]
    assert (row["label"], row["disputed"]) == (OTHER[project.truth[wrong]], False)
    assert list(map(len, annotations(project, [wrong, right]))) == [2, 1]
    tab.undo(page)
    aicl.wait(project)
    assert [aicl.records(project)[wrong][name] for name in ("label", "source")] == [project.truth[wrong], "expert"]
    assert [one["ground_truth"] for one in annotations(project, [wrong])[0]] == [True]


def test_no_view_shows_a_pick_or_an_audit_task(aicl, manager):
    project = preannotated(aicl, manager, tasks=44)
    aicl("certify", project.id, "--error", "30%", "--confidence", "60%")
    aicl("set", project.id, "--budget", 9)
    aicl.wait(project)
    blank, tab = project.open_picks(), GridTab(aicl, project)
    assert len(blank) > 3
    for view in ({"tasks": list(project.truth)}, {"like": min(blank)}):
        assert set(tab.open(source="any", **view)["tasks"]) == project.truth.keys() - blank
    assert tab.open(source="none")["tasks"] == []


def test_filters_and_searches(aicl, manager):
    project = preannotated(aicl, manager)
    dark = import_shapes(project, range(50, 54), dark=True)
    aicl.wait(project)
    tab, scores = GridTab(aicl, project), {task: row["score"] for task, row in aicl.records(project).items()}
    assert tab("GET", "/fields") == {"hospital": ["False", "True"]}
    page = tab.open(field="hospital", value=" true", label=["label", "disc"])
    assert set(page["tasks"]) == {task for task in dark if project.truth[task] == "disc"}
    everything, middle = list(project.truth), sorted(scores.values())[8]
    assert set(tab.open(tasks=everything, source="expert")["tasks"]) == set(project.examples)
    assert set(tab.open(tasks=everything, max_score=middle)["tasks"]) == {t for t in scores if scores[t] <= middle}

    alike = tab.open(like=project.examples[0], source="any")["tasks"]
    assert alike[0] == project.examples[0]
    assert {project.truth[task] for task in alike[:6]} == {"disc"}
    assert "Reading your words" in tab.open(words="a blue disc")["waiting_for"]
    aicl.wait(project)
    assert len(tab.open(words="a  blue disc", source="any")["tasks"]) == 22


def test_several_labels_and_a_taxonomy(aicl, manager):
    project = Project(manager, config_of(label={"square", "disc"}))
    import_shapes(project, range(6), labelled=True)
    both, neither = import_shapes(project, [7, 9])
    aicl("connect", project.id, "--budget", 6)
    aicl.wait(project)
    tab = GridTab(aicl, project)
    tab.confirm(tab.open(), {both: {"label": ["square", "disc"]}, neither: {"label": []}})
    aicl.wait(project)
    assert [aicl.records(project)[task]["label"] for task in (both, neither)] == ["disc|square", ""]

    tree = '<Choice value="round"><Choice value="disc"/></Choice><Choice value="square"/>'
    project = Project(
        manager,
        f'<View><Image name="image" value="$image"/><Taxonomy name="label" toName="image">{tree}</Taxonomy></View>',
    )
    [task] = import_shapes(project, [8])
    aicl("connect", project.id, "--budget", 0)
    aicl.wait(project)
    tab = GridTab(aicl, project)
    [disc] = [name for name in tab("GET", "")["controls"][0]["classes"] if name.endswith("disc")]
    tab.confirm(tab.open(), {task: disc})
    aicl.wait(project)
    assert annotations(project, [task])[0][0]["result"][0]["value"] == {"taxonomy": [["round", "disc"]]}


def test_a_page_is_refused_whole_if_a_class_has_gone(aicl, manager):
    project = preannotated(aicl, manager)
    tab = GridTab(aicl, project)
    page = tab.open(label=["label", "disc"])
    project.configure(template("single_choice", ["square", "circle"]))
    aicl.wait(project)
    assert "present classes" in tab.send("POST", f"/pages/{page['id']}/confirmation", {}).json()["detail"]
    aicl("rename", project.id, "disc", "circle")
    tab.confirm(page)
    aicl.wait(project)
    assert {aicl.records(project)[task]["label"] for task in page["tasks"]} == {"circle"}


def test_an_annotator_gets_the_grid_and_nothing_else(world, aicl, manager):
    project = preannotated(aicl, manager)
    tab, stranger = GridTab(aicl, project, manager.invite()), httpx.Client(headers={"X-Aicl-Console": "1"})
    for method, path in (("GET", "/export/csv"), ("PATCH", "/settings"), ("POST", "/training"), ("GET", "/people")):
        assert tab.http.request(method, f"api/projects/{project.id}{path}").status_code == 403
    managers_page = GridTab(aicl, project).open()
    assert tab.send("POST", f"/pages/{managers_page['id']}/confirmation", {}).status_code == 400
    assert stranger.post(f"{aicl.url}/console/session", json={"token": "guess"}).status_code == 403
    assert stranger.get(f"{aicl.url}/console/api/grid/{project.id}/thumbnails/{project.examples[0]}").status_code == 401

    world.label_studio.tokens[-1] = "revoked"
    world.sleep(301)
    assert tab.send("GET", "").status_code == 403


def test_thumbnails_keep_within_their_limit_and_go_with_their_task(world, manager):
    with world.aicl(AICL_THUMBNAIL_MB="0.02").serving() as aicl:
        project, tiff = preannotated(aicl, manager, tasks=30), BytesIO()
        Image.open(BytesIO(drawing(77, disc=True))).save(tiff, "TIFF")
        [task] = project.import_tasks([{"image": world.add_local_file("scan.tif", tiff.getvalue())}])
        aicl.wait(project)
        tab, rows = GridTab(aicl, project), aicl.store.tasks.by_id(project.id)
        for shown in (*project.examples, task):
            assert Image.open(BytesIO(tab.send("GET", f"/thumbnails/{shown}").content)).format == "JPEG"
        kept = [aicl.store.thumbnails.find(row.content) or b"" for row in rows.values()]
        assert 0 < sum(map(len, kept)) <= 0.02 * 2**20
        assert aicl.store.thumbnails.find(rows[task].content)
        manager("DELETE", f"/api/tasks/{task}")
        aicl.wait(project)
        assert aicl.store.thumbnails.find(rows[task].content) is None


@pytest.mark.slow
@pytest.mark.parametrize("hidden_errors", [0, 25])
def test_pages_confirmed_unseen_certify_nothing_until_they_are_checked_blind(aicl, manager, hidden_errors):
    project = preannotated(aicl, manager, tasks=80)
    for task in random.Random(0).sample(sorted(project.truth)[6:], hidden_errors):
        project.truth[task] = OTHER[project.truth[task]]
    tab = GridTab(aicl, project)
    while (page := tab.open())["tasks"]:
        tab.confirm(page)
    aicl("set", project.id, "--target", "85%", "--confidence", "99.9%")
    status, checked = aicl.wait(project), 0
    assert (status["done"], status["target"]["by_people"]) == (False, 6)

    while not status["done"]:
        page = tab.open()
        assert page["blind"]
        assert {(*tile["labels"], tile["score"]) for tile in page["tiles"]} == {(None,)}
        tab.confirm(page, {task: project.truth[task] for task in page["tasks"]})
        status, checked = aicl.wait(project), checked + len(page["tasks"])
    right = [row["label"] == project.truth[task] for task, row in aicl.records(project).items()]
    assert sum(right) >= 0.85 * len(right)
    assert checked > 60 if hidden_errors else checked <= 60


def test_labels_export_after_the_model_is_deleted_in_label_studio(world, aicl, manager):
    project = preannotated(aicl, manager)
    tab = GridTab(aicl, project)
    page, [entry] = tab.open(), manager("GET", f"/api/ml?project={project.id}")
    tab.confirm(page)
    manager("DELETE", f"/api/ml/{entry['id']}")
    world.clock.now += 60
    assert len(aicl.records(project, "--source", "reviewed")) == 6
    later = min(aicl.records(project, "--source", "model"))
    project.submit(later, [choice(OTHER[project.truth[later]])])
    assert aicl.records(project)[later]["label"] == OTHER[project.truth[later]]
    assert not aicl.json("status", project.id)["connected"]
