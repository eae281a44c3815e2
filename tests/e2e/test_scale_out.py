"""Celery workers on a real Redis and PostgreSQL, as docker-compose.yml sets them up."""

import json
import os
import signal
import time
from collections import Counter
from contextlib import ExitStack
from ipaddress import ip_address, ip_network

import pytest

from tests.support import stand_ins
from tests.support.deployment import BACKEND_IP, CONCURRENCY, Deployment, compose_config, read_compose
from tests.support.drawings import SHAPES, drawing, import_shapes, inline
from tests.support.fake_lmm import Gallery, answer
from tests.support.server import http_server
from tests.support.users import Project, choice, eventually

EXAMPLES, TASKS = 20, 160
# On one core, four batches of 16.
IMAGES_ON_ONE_WORKER = 64


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    return read_compose(tmp_path_factory.mktemp("compose"))


def test_the_file_publishes_two_ports_and_opens_the_address_guard_to_the_backend_alone(compose):
    services = compose["services"]
    published = {
        name: [(p["host_ip"], p["target"]) for p in s["ports"]] for name, s in services.items() if "ports" in s
    }
    assert published == {"label-studio": [("127.0.0.1", 8080)], "backend": [("127.0.0.1", 9090)]}
    assert all("healthcheck" in service for service in services.values())
    assert services["backend"]["networks"]["web"]["ipv4_address"] == BACKEND_IP

    banned = list(map(ip_network, services["label-studio"]["environment"]["USER_ADDITIONAL_BANNED_SUBNETS"].split(",")))
    private = ["10.1.1.1", "127.0.0.1", "169.254.0.1", "172.18.0.2", "192.168.0.1", "::1", "::ffff:10.0.0.1", "fd00::1"]
    addresses = [*map(ip_address, [*private, "93.184.216.34", "2606:4700::1"]), *ip_network("198.51.100.0/24")]
    allowed = [str(ip) for ip in addresses if not any(ip in network for network in banned)]
    assert allowed == ["93.184.216.34", "2606:4700::1", BACKEND_IP]


def test_the_gpu_profile_replaces_the_worker(tmp_path):
    others = read_compose(tmp_path)["services"].keys() - {"worker", "gpu-worker"}
    for options, worker in (((), "worker"), (("--profile", "gpu"), "gpu-worker")):
        assert json.loads(compose_config(tmp_path, *options).stdout)["services"].keys() == {*others, worker}


@pytest.fixture(scope="module")
def deployment(compose, tmp_path_factory):
    with ExitStack() as stack:
        deployment = Deployment(compose, tmp_path_factory.mktemp("deployment"), stack)
        deployment.start_redis()
        deployment.start_web()
        assert all(map(deployment.is_healthy, ("postgres", "redis", "label-studio", "backend")))
        yield deployment


class Scene:
    """A project of digits on a slow image server, and an LMM that knows them."""

    def __init__(self, deployment, digits, *options):
        self.fetched, self._digits, self._lmm = Counter(), digits[:TASKS], deployment.lmm
        self._gallery, self._aicl = Gallery([png for png, _ in self._digits]), deployment.aicl
        url, self.project = deployment.stack.enter_context(http_server(self._serve)), Project(deployment.manager)
        tasks = [{"data": {"image": f"{url}/{number}"}} for number in range(TASKS)]
        for task, (_, label) in zip(tasks[:EXAMPLES], digits, strict=False):
            task["annotations"] = [{"result": [choice(label)]}]
        self.project.import_tasks(tasks)
        # The answer to a request waits for as long as `holds` is true of the worker's key.
        self.delay, self.holds, self.held = 0, lambda _key: False, []
        self._lmm.seen.clear()
        self._lmm.most_in_flight, self._lmm.respond = 0, self._answer
        self._aicl("connect", self.project.id, "--budget", EXAMPLES, *options)

    def _serve(self, request, _):
        self.fetched[number := int(request.path[1:])] += 1
        time.sleep(self.delay)
        return 200, {}, self._digits[number][0]

    def _answer(self, seen):
        if self.holds(key := seen.headers["x-goog-api-key"]):
            self.held.append(key)
            eventually(lambda: not self.holds(key))
        time.sleep(self.delay)
        return answer(self._digits[self._gallery.index(seen.images[-1])][1])

    @property
    def asked(self):
        return Counter(self._gallery.index(seen.images[-1]) for seen in list(self._lmm.seen))

    def labels(self):
        """Once all is done. The project is then forgotten, and its embeddings with it."""
        assert self._aicl.wait(self.project)["lmm"]["answered"] == TASKS - EXAMPLES
        assert len(self.project.preannotations()) == TASKS - EXAMPLES
        labels = [row["label"] for row in self._aicl.exported(self.project).values()]
        self._aicl("disconnect", self.project.id, "--forget")
        return labels


@pytest.fixture(scope="module")
def labels_of_one_worker(deployment, digits):
    """It comes in two halves, to show that each kind of work waits for a worker that takes it."""
    aicl, scene = deployment.aicl, Scene(deployment, digits)
    eventually(lambda: "No worker takes gpu work" in aicl("status", scene.project.id))
    with deployment.worker("gpu", "gpu-worker", "--only", "gpu"):
        eventually(lambda: "No worker takes lmm work" in aicl("status", scene.project.id))
        eventually(lambda: aicl.status(scene.project)["embedding"]["done"] == TASKS)
        assert (scene.fetched, scene.asked) == (Counter(range(TASKS)), {})
    with deployment.worker("lmm", "worker", "--only", "lmm"):
        return scene.labels()


def test_two_workers_give_the_same_labels_through_a_restart_of_redis_and_a_kill(
    deployment, digits, labels_of_one_worker
):
    aicl, lmm = deployment.aicl, deployment.lmm
    assert deployment.ask_store("SELECT count(*) FROM embeddings") == ["0"]
    with deployment.worker("one") as doomed, deployment.worker("two"):
        eventually(lambda: aicl.metrics()["aicl_workers", "embed"] == aicl.metrics()["aicl_workers", "ask"] == 2)
        scene = Scene(deployment, digits, "--spend-cap", 0.04)
        scene.delay = 0.25
        eventually(lambda: all("Loaded the encoder" in deployment.log(name).read_text() for name in ("one", "two")))

        report = aicl.wait(scene.project)["lmm"]
        assert "spend cap" in report["stopped"]
        assert 0.03 < len(lmm.seen) * 0.00055 == pytest.approx(report["spend"])
        assert report["spend"] <= 0.04
        assert lmm.most_in_flight <= CONCURRENCY
        scene.holds = lambda _key: True
        aicl("set", scene.project.id, "--spend-cap", 1)
        eventually(lambda: len(scene.held) >= CONCURRENCY)
        scene.holds, scene.held = lambda key: key == "key-of-one" and len(lmm.seen) > 120, []
        eventually(lambda: len(lmm.seen) > 95)
        assert lmm.most_in_flight == CONCURRENCY

        deployment.redis.kill()
        eventually(lambda: "Cannot use Redis" in aicl("status", scene.project.id))
        deployment.start_redis()
        eventually(lambda: scene.held)
        assert {seen.headers["x-goog-api-key"] for seen in lmm.seen} == {"key-of-one", "key-of-two"}
        assert max(scene.asked.values()) == 1

        os.killpg(doomed.pid, signal.SIGKILL)
        scene.holds = lambda _key: False
        assert scene.labels() == labels_of_one_worker
        assert scene.asked.keys() == set(range(TASKS))
        assert scene.asked.total() <= TASKS + CONCURRENCY
        assert aicl.metrics()["aicl_stage_items_total", "embedding"] == 2 * TASKS
        assert aicl.metrics()["aicl_lmm_requests_total", "answered"] >= 2 * TASKS - CONCURRENCY
    entries = [
        json.loads(line) for name in ("backend", "two") for line in deployment.log(name).read_text().splitlines()
    ]
    assert any("A worker was lost" in entry["message"] for entry in entries)


def test_a_frozen_worker_loses_its_work_and_does_no_harm_when_it_thaws(deployment, digits):
    aicl, before = deployment.aicl, deployment.aicl.metrics().get(("aicl_stage_items_total", "embedding"), 0)
    with deployment.worker("three", "gpu-worker", "--only", "gpu") as frozen:
        scene = Scene(deployment, digits, "--lmm-share", 0)
        scene.delay = 0.1
        eventually(lambda: len(scene.fetched) > 70)
        os.killpg(frozen.pid, signal.SIGSTOP)
        scene.delay = 0
        [poison] = scene.project.import_tasks([{"image": inline(drawing(0) + stand_ins.CRASHES)}])
        with deployment.worker("four", "gpu-worker", "--only", "gpu"):
            status = aicl.wait(scene.project)
            assert status["preannotation"]["done"] == TASKS - EXAMPLES
            assert [failure["task"] for failure in status["embedding"]["failures"]] == [poison]
            assert deployment.crashes.read_text().count("crash") == 3
            assert scene.fetched.total() <= TASKS + IMAGES_ON_ONE_WORKER

            os.killpg(frozen.pid, signal.SIGCONT)
            eventually(lambda: "has gone to another worker" in deployment.log("three").read_text())
            assert aicl.wait(scene.project)["embedding"] == status["embedding"]
            assert aicl.metrics()["aicl_stage_items_total", "embedding"] == before + TASKS

            project = Project(deployment.manager, SHAPES)
            import_shapes(project, range(40), labelled=True)
            aicl("connect", project.id, "--lmm-share", 0)
            assert aicl.json("train", project.id)["accepted"]
    # A worker that has never had the weights embeds a later import with them.
    import_shapes(project, range(40, 44))
    with deployment.worker("five", "gpu-worker", "--only", "gpu"):
        assert aicl.wait(project)["encoder_version"] == 1
    assert deployment.ask_store("SELECT count(*) FROM embeddings WHERE encoder IN (SELECT key FROM weights)") == ["44"]
