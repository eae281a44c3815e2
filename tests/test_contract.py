"""What the backend and the stories take for granted of Label Studio, checked on the real one and the one in memory."""

from datetime import datetime
from uuid import uuid4

import httpx
import pytest

from ml_backend.demo.local_label_studio import VERSION
from ml_backend.label_studio.addresses import upload_address
from ml_backend.label_studio.client import LabelStudio, LabelStudioError, NotFound
from ml_backend.label_studio.names import OUR_ORDER
from tests.support.drawings import config_of
from tests.support.memory.world import World
from tests.support.server import http_server
from tests.support.users import Project, User, choice

CONFIG = config_of(label=["a", "b"])


@pytest.fixture(params=["in memory", pytest.param("real", marks=pytest.mark.server)])
def world(request, tmp_path):
    if request.param == "real":
        yield None
    else:
        with World(tmp_path).networked() as world:
            yield world


@pytest.fixture
def manager(request, world):
    if world:
        return world.manager
    server = request.getfixturevalue("label_studio")
    return User(server.url, server.token)


@pytest.fixture
def client(manager):
    return LabelStudio(manager.url, manager.token)


@pytest.fixture
def project(manager):
    return Project(manager, CONFIG)


def seconds(time):
    return datetime.fromisoformat(time).timestamp()


def new_tasks(project, count):
    return project.import_tasks([{"image": f"s3://bucket/{number}.png"} for number in range(count)], "a" * count)


def prediction(task, score=0.5, result=(), version="aicl"):
    return {"task": task, "score": score, "result": list(result), "model_version": version}


def queue(client, project, scores):
    """Tasks with predictions of those scores, served in our order."""
    ids = new_tasks(project, len(scores))
    client.import_predictions(project.id, [prediction(*pair) for pair in zip(ids, scores, strict=True)])
    client.change_project(project.id, OUR_ORDER)
    return ids


def test_the_projects_counts(client, manager, project):
    first, second, _ = new_tasks(project, 3)
    project.submit(first)
    project.submit(first, user=manager.invite())
    project.submit(second, [], was_cancelled=True)
    client.add_prediction(prediction(first))
    kinds = ("task", "total_annotations", "skipped_annotations", "total_predictions")
    assert [getattr(client.project(project.id), f"{kind}_number") for kind in kinds] == [3, 2, 1, 1]
    assert len(project.tasks()[second]["annotations"]) == 1
    manager("DELETE", f"/api/tasks/{first}")
    assert [getattr(client.project(project.id), f"{kind}_number") for kind in kinds] == [2, 0, 1, 0]
    with pytest.raises(NotFound):
        client.project(99999)


def test_the_changes_that_mark_a_task_as_updated(client, manager, project):
    ids = new_tasks(project, 8)
    edited, deleted = (project.submit(task)["id"] for task in ids[:2])
    changed = client.add_prediction(prediction(ids[2])).id
    client.add_prediction(prediction(ids[3], result=[choice("a")]))
    since = max(seconds(task["updated_at"]) for task in project.tasks().values())
    assert list(client.tasks(project.id, since)) == []

    manager("PATCH", f"/api/annotations/{edited}", {"result": [choice("b")]})
    manager("DELETE", f"/api/annotations/{deleted}")
    client.change_prediction(changed, {"score": 0.1})
    project.accept_in_bulk([ids[3]])
    project.submit(ids[4])
    manager("PATCH", f"/api/tasks/{ids[5]}", {"data": {"image": "s3://bucket/new.png"}})
    client.add_prediction(prediction(ids[6]))
    assert [task.id for page in client.tasks(project.id, since) for task in page] == ids[:7]


def test_what_tells_a_submit_from_an_import_and_from_a_copy(client, manager, project):
    result, me = [choice("a") | {"id": "x", "meta": {"aicl": {"source": "expert"}}}], client.check_access().id
    submitted, copied = new_tasks(project, 2)
    [imported] = project.import_tasks([{"data": {"image": "s3://bucket/c.png"}, "annotations": [{"result": result}]}])
    parents = [client.add_prediction(prediction(task, result=result)).id for task in (submitted, copied)]
    project.submit(submitted, result, parents[0], lead_time=2.5)
    project.accept_in_bulk([submitted, copied])

    def facts(task):
        [one] = project.tasks()[task]["annotations"]
        assert (one["result"], one["completed_by"], one["ground_truth"]) == (result, me, task == imported)
        return one["updated_by"], one["parent_prediction"], one["lead_time"]

    assert [*map(facts, (submitted, copied, imported))] == [
        (me, parents[0], 2.5),
        (None, parents[1], None),
        (None,) * 3,
    ]
    [plain] = project.import_tasks([{"data": {"image": "d"}, "annotations": [{"result": [], "ground_truth": False}]}])
    assert not project.tasks()[plain]["annotations"][0]["ground_truth"]
    [before] = project.tasks()[copied]["annotations"]
    assert seconds(before["updated_at"]) - seconds(before["created_at"]) < 0.5
    after = manager("PATCH", f"/api/annotations/{before['id']}", {"result": result})
    assert facts(copied)[0] == me
    assert (after["created_at"], after["updated_at"] > before["updated_at"]) == (before["created_at"], True)


def test_predictions_change_in_place_and_bulk_imports_drop_bad_scores(client, project):
    first, second = new_tasks(project, 2)
    with pytest.raises(LabelStudioError, match="400"):
        client.change_project(project.id, OUR_ORDER)
    added = client.add_prediction(prediction(first))
    changed = client.change_prediction(added.id, {"score": None, "model_version": "other"})
    [listed] = next(client.tasks(project.id))[0].predictions
    for one in (changed, listed, *client.predictions(project.id)):
        assert (one.id, one.score, one.model_version, one.result) == (added.id, None, "other", [])
        assert one.updated_at == changed.updated_at > added.updated_at
    with pytest.raises(LabelStudioError, match="dropped 1 of 1"):
        client.import_predictions(project.id, [prediction(second, 1.5)])
    refused = project.user.http.post(f"/api/tasks/{first}/annotations", json={"result": [], "parent_prediction": 99999})
    assert refused.status_code == 400


def test_the_queue_goes_by_score_keeps_locks_and_passes_on_skips(client, manager, project):
    third, first, second, withdrawn = queue(client, project, [0.9, 1e-7, 2e-7, 0])
    client.change_prediction(project.predictions()[withdrawn]["id"], {"score": None, "model_version": "withdrawn"})
    colleague = manager.invite()
    assert [project.next(user)["id"] for user in (manager, colleague, manager)] == [first, second, first]
    project.submit(first, [], was_cancelled=True)
    project.submit(second, user=colleague)
    assert [project.next(user)["id"] for user in (manager, colleague)] == [third, first]
    project.submit(third)
    project.submit(first, [], user=colleague, was_cancelled=True)
    assert project.next().items() >= {"id": withdrawn, "predictions": []}.items()


def test_there_are_no_tasks_while_others_hold_all_that_have_a_prediction(client, manager, project):
    queue(client, project, [0.5])
    new_tasks(project, 1)
    project.next()
    assert manager.invite().http.get(f"/api/projects/{project.id}/next").status_code == 404


def test_with_overlap_a_task_with_no_score_goes_to_the_second_annotator(client, manager):
    project = Project(manager, CONFIG, maximum_annotations=2)
    first, _ = queue(client, project, [0.1, 0.2])
    project.submit(project.next()["id"])
    client.change_prediction(project.predictions()[first]["id"], {"score": None})
    assert project.next(manager.invite())["id"] == first


def test_a_class_can_be_renamed_under_its_annotations_and_uploads_lose_punctuation(client, manager, project):
    manager("POST", f"/api/projects/{project.id}/import", files={"file": ("scan (1).png", b"content")})
    [task] = project.tasks().values()
    assert task["data"]["image"].endswith("-scan_1.png")
    assert client.http.get(task["data"]["image"]).content == b"content"
    project.submit(task["id"], [choice("a")])
    project.configure(renamed := config_of(label=["c", "b"], more={"d"}))
    assert (project.config, project.tasks()[task["id"]]["annotations"][0]["result"]) == (renamed, [choice("a")])


def test_files_can_be_stored_first_and_made_tasks_afterwards(client, manager, project):
    uploads = client.store_files(project.id, [("b.png", b"first"), ("a.png", b"second"), ("a.png", b"third")])
    assert project.tasks() == {}
    tasks = [
        {"data": {"image": upload_address("", upload.file)}, "meta": {"mark": upload.id}, "file_upload_id": upload.id}
        for upload in uploads
    ]
    client.add_tasks(project.id, [*tasks[:2], tasks[2] | {"annotations": [{"result": [], "ground_truth": False}]}])
    [made] = client.task_origins(project.id)
    assert [client.http.get(task.data["image"]).content for task in made] == [b"first", b"second", b"third"]
    assert [task.meta["mark"] for task in made] == [upload.id for upload in uploads]
    assert [annotation.ground_truth for annotation in client.annotations(made[2].id)] == [False]
    with_text = Project(manager, CONFIG.replace("</View>", '<Text name="question" value="$question"/></View>'))
    with pytest.raises(LabelStudioError, match="more than one data key"):
        client.store_files(with_text.id, [("a.png", b"content")])


def test_projects_are_listed_newest_first_until_they_are_deleted(client, manager):
    older, newer = (client.create_project(title, CONFIG, f"About {title}") for title in ("Older", "Newer"))
    listed = [(one.id, one.title, one.description) for one in client.projects() if one.id in (older, newer)]
    assert listed == [(newer, "Newer", "About Newer"), (older, "Older", "About Older")]
    first, second = (manager("GET", f"/api/projects?page_size=1&page={number}") for number in (1, 2))
    assert [page["results"][0]["id"] for page in (first, second)] == [newer, older]
    assert first["next"]
    assert not manager("GET", f"/api/projects?page_size=1&page={first['count']}")["next"]
    client.delete_project(newer)
    assert {one.id for one in client.projects()} & {older, newer} == {older}


def test_an_annotation_can_be_saved_once_in_a_colleagues_name(client, manager, project):
    colleague = LabelStudio(manager.url, manager.invite().token).check_access()
    assert {client.check_access().email, colleague.email} <= {user.email for user in client.users()}
    assert colleague.id in {user.id for user in client.users()}
    [task], unique_id = new_tasks(project, 1), str(uuid4())
    client.add_annotation(task, [choice("a")], completed_by=colleague.id, unique_id=unique_id)
    with pytest.raises(LabelStudioError, match="409"):
        client.add_annotation(task, [choice("b")], unique_id=unique_id)
    [saved] = client.annotations(task)
    assert (saved.result, saved.completed_by, saved.updated_by) == (
        [choice("a")],
        colleague.id,
        client.check_access().id,
    )


def test_a_task_has_one_ground_truth_and_a_deleted_task_has_no_list_of_annotations(client, manager, project):
    def ground_truth():
        return [one.result for one in client.annotations(task) if one.ground_truth]

    [task] = new_tasks(project, 1)
    first = project.submit(task, [choice("a")], ground_truth=True)["id"]
    project.submit(task, [], was_cancelled=True)
    client.add_annotation(task, [choice("b")], ground_truth=True)
    assert (ground_truth(), len(client.annotations(task))) == ([[choice("b")]], 2)
    client.mark_ground_truth(first)
    assert ground_truth() == [[choice("a")]]
    manager("DELETE", f"/api/tasks/{task}")
    with pytest.raises(NotFound):
        client.annotations(task)


def test_a_backend_is_called_and_saved_whenever_it_is_listed_and_gets_events(world, client, manager, project):
    calls = []

    def backend(path, body):
        calls.append((path, httpx.Response(200, content=body or b"{}").json()))
        return b'{"status": "UP", "model_version": "aicl"}'

    with http_server(lambda request, body: (200, {}, backend(request.path, body))) as url:
        if world:
            world.servers[url] = lambda request: httpx.Response(200, content=backend(request.url.path, request.read()))
        login = {"auth_method": "BASIC_AUTH", "basic_auth_user": "aicl", "basic_auth_pass": uuid4().hex}
        saved = client.save_backend(
            None, {"project": project.id, "title": "T", "url": url, "extra_params": "{}", **login}
        )
        calls.clear()
        [listed] = client.backends(project.id)
        assert (listed.state, listed.model_version, listed.basic_auth_user) == ("CO", "aicl", "aicl")
        assert 0 < listed.updated_at - saved.updated_at < 60
        [setup] = [body for path, body in calls if path == "/setup"]
        named = f"{project.id}.{client.project(project.id).created}"
        assert (setup["project"], setup["schema"], setup["extra_params"]) == (named, CONFIG, "{}")
        assert client.project(project.id).model_version == "T"

        calls.clear()
        [task] = new_tasks(project, 1)
        client.add_prediction(prediction(task))
        manager("PATCH", f"/api/tasks/{task}", {"data": {"image": "s3://bucket/new.png"}})
        project.submit(task)
        project.configure(CONFIG)
        events = [body["action"] for path, body in calls if path == "/webhook"]
        assert events == ["TASKS_CREATED", "ANNOTATION_CREATED", "PROJECT_UPDATED"]
    if world:
        del world.servers[url]
    assert client.backends(project.id)[0].state == "DI"
    client.delete_backend(saved.id)
    assert len(client.webhooks(project.id, f"{url}/webhook")) == 1
    client.delete_webhooks(project.id, f"{url}/webhook")


def test_removing_a_field_keeps_the_tasks_other_data(client, project):
    _, task = project.import_tasks([{"image": "s3://bucket/a.png"}, {"image": "s3://b/b.png", "site": "B", "old": "x"}])
    client.remove_task_field(project.id, task, "old")
    client.recount_columns(project.id)
    assert project.tasks()[task]["data"] == {"image": "s3://b/b.png", "site": "B"}


def test_anyone_is_told_the_release(manager):
    release = LabelStudio(manager.url, "").release
    assert (str(release), release.shortcomings) == (f"Community {VERSION}", [])


@pytest.mark.parametrize("deleted", [[], [4], [3, 4, 5], [0, 7, 11], [6, 7, 8, 9, 10]])
def test_paging_lists_each_task_once_whatever_gaps_their_ids_have(monkeypatch, client, project, deleted):
    monkeypatch.setattr("ml_backend.label_studio.client.PAGE_SIZE", 3)
    ids = new_tasks(project, 12)
    for place in deleted:
        client.http.delete(f"/api/tasks/{ids[place]}/").raise_for_status()
    listed = [task.id for page in client.task_data(project.id) for task in page]
    assert listed == [task for place, task in enumerate(ids) if place not in deleted]
