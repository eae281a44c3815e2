"""Many tasks, many requests, and slow LMMs."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest

from ml_backend.planning.queue import FRONT
from tests.support.drawings import SHAPES, import_shapes
from tests.support.fake_lmm import Gallery, answer
from tests.support.server import http_server, passed_on
from tests.support.users import IMAGES_IN_HAND, ONE_CORE, SMALL_ENCODER, Aicl, Project, User, choice, eventually


class Relay:
    """Between the backend and Label Studio. It notes requests, and times out on a large import that then lands."""

    def __init__(self, target):
        self.target, self.requests, self.imports = target, [], []

    def __call__(self, request, body):
        send = partial(passed_on, request, body, self.target + request.path)
        if request.path.endswith("/import/predictions"):
            self.imports.append(len(json.loads(body)))
            if self.imports[-1] > FRONT:
                threading.Thread(target=send).start()
                return 504, {}, b""
        reply = send()
        self.requests.append((request.command, request.path, len(reply[2])))
        return reply


@pytest.fixture(scope="module")
def relay(manager):
    with http_server(relay := Relay(manager.url)) as relay.url:
        yield relay


@pytest.fixture(scope="module")
def aicl(relay, manager, gemini, tmp_path_factory):
    lmm = {
        "AICL_LMM": "gemini",
        "AICL_LMM_URL": gemini.url,
        "GEMINI_API_KEY": "test-key",
        "AICL_LMM_CONCURRENCY": "128",
    }
    user = User(relay.url, manager.token)
    with Aicl(tmp_path_factory.mktemp("aicl"), user, **SMALL_ENCODER, **ONE_CORE, **lmm).serving() as backend:
        yield backend


def predict(aicl, project, tasks, secret):
    body = {"project": f"{project.id}.0", "tasks": tasks}
    return httpx.post(f"{aicl.url}/predict", json=body, auth=("aicl", secret)).raise_for_status().json()["results"]


@pytest.mark.reported("label-studio-ml-backend#164", "label-studio-ml-backend#908")
def test_a_hundred_requests_over_two_projects_load_the_encoder_once_and_are_counted(aicl, manager):
    projects, secret, counts = [Project(manager, SHAPES) for _ in range(2)], aicl("secret").strip(), []
    for number, project in enumerate(projects):
        import_shapes(project, range(5000 + 100 * number, 5100 + 100 * number))
        project.import_tasks([{"image": "data:,not an image"}])
        aicl("connect", project.id, "--lmm-share", 0)

    def is_embedded():
        status = httpx.get(f"{aicl.url}/api/projects/{projects[1].id}", auth=("aicl", secret)).json()
        counts.append([status["embedding"][name] for name in ("queued", "running", "done", "failed")])
        return counts[-1] == [0, 0, 100, 1]

    with ThreadPoolExecutor(8) as clients:
        replies = clients.map(lambda number: predict(aicl, projects[number % 2], [{}], secret), range(100))
        eventually(is_embedded)
        assert list(replies) == [[[]]] * 100
    assert {sum(count) for count in counts} <= {0, 101}
    assert 0 < max(running for _, running, _, _ in counts) <= IMAGES_IN_HAND
    assert aicl.log.count("Loaded the encoder") == 1


@pytest.mark.reported("label-studio#6422")
def test_retrieving_a_thousand_predictions_does_not_wait_for_a_slow_lmm(aicl, gemini, manager):
    project = Project(manager, SHAPES)
    labelled = import_shapes(project, range(20), labelled=True)
    import_shapes(project, range(20, 1020))
    gemini.seen.clear()
    retrieved, gave_up = threading.Event(), []

    def answer_after_the_retrieval(seen):
        if not retrieved.wait(60):
            gave_up.append(seen)
        return answer("square" if Gallery.is_reddish(seen.images[-1]) else "disc")

    gemini.respond = answer_after_the_retrieval
    aicl("connect", project.id, "--budget", 20)
    eventually(lambda: gemini.seen)

    everything = {"selectedItems": {"all": True, "excluded": []}}
    manager("POST", f"/api/dm/actions?id=retrieve_tasks_predictions&project={project.id}", everything)
    assert (gave_up, aicl.json("status", project.id)["lmm"]["checks"]) == ([], 0)
    retrieved.set()

    assert aicl.wait(project)["lmm"]["answered"] == 1000
    assert project.accuracy(labelled) > 0.99


@pytest.mark.reported("label-studio-sdk#764")
def test_ten_thousand_go_up_in_chunks_once_each_and_one_more_label_touches_few(aicl, relay, manager):
    project = Project(manager, SHAPES)
    labelled = import_shapes(project, range(30), labelled=True)
    copies = [task["data"] for task in project.tasks().values()]
    others = project.import_tasks([copies[number % 30] for number in range(10_000)])
    relay.imports.clear()
    aicl("connect", project.id, "--budget", 30, "--lmm-share", 0)
    aicl.wait(project)
    assert project.preannotations(labelled).keys() == set(others)
    assert relay.imports == [1000, 9000]

    relay.requests.clear()
    project.submit(others[-1], [choice(project.truth[labelled[9]])])
    aicl.wait(project)
    assert sum(size for _, _, size in relay.requests) < 100_000
    assert sum(method != "GET" for method, _, _ in relay.requests) < FRONT / 10
    manager("DELETE", f"/api/projects/{project.id}")
