"""docker-compose.yml's commands and settings, run as plain processes on loopback with no folder in common."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest

from ml_backend.demo.local_label_studio import installed
from ml_backend.demo.processes import free_port, running
from tests.support.fake_lmm import FakeLmm, Gallery, answer
from tests.support.programs import listening, postgres, program
from tests.support.server import http_server
from tests.support.users import AICL, IMAGES_IN_HAND, ONE_CORE, SMALL_ENCODER, Aicl, Project, User, choice, eventually

ROOT = Path(__file__).parents[2]
BACKEND_IP, CONCURRENCY, EXAMPLES, TASKS = "198.51.100.10", 4, 20, 160
UNSET = {name: value for name, value in os.environ.items() if not name.startswith(("AICL_", "LABEL_STUDIO_"))}


def compose_config(folder):
    command = [program("docker-compose"), "--profile", "gpu", "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=UNSET, capture_output=True, text=True)


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    for name in ("docker-compose.yml", "Makefile"):
        shutil.copy(ROOT / name, folder)
    assert "required variable" in compose_config(folder).stderr
    subprocess.run(["make", ".env", "EMAIL=admin@example.com"], cwd=folder, check=True)
    return json.loads(compose_config(folder).stdout)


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


class Deployment:
    def __init__(self, compose, folder, stack):
        self._folder, self.stack, self.lmm = folder, stack, stack.enter_context(FakeLmm().serving())
        database = compose["services"]["postgres"]["environment"]
        postgres_port, self.psql = stack.enter_context(postgres(database["POSTGRES_PASSWORD"]))
        self.psql(compose["configs"]["databases"]["content"], **database).check_returncode()

        self.ports = {"5432": postgres_port, "6379": free_port(), "8080": free_port(), "9090": free_port()}
        text = json.dumps(compose["services"]).replace("$$", "$")
        for host in ("@postgres:", "@redis:", "//label-studio:", f"//{BACKEND_IP}:", '"postgres",', '"0.0.0.0",'):
            text = text.replace(host, host.replace(host.strip('@/:",'), "127.0.0.1"))
        for port, ours in self.ports.items():
            for before in ':" ':
                for after in '"/ ':
                    text = text.replace(
                        f"{before}{port}{after}",
                        f"{before}{ours}{after}" if before + after != "  " or port == "6379" else f" {port} ",
                    )
        # The backend's address is the one hole in the guard here too.
        others = ip_network("127.0.0.0/8").address_exclude(ip_network("127.0.0.1/32"))
        self.services = json.loads(text.replace("127.0.0.0/8", ",".join(map(str, others))))

    def environment(self, service, name=None, **extra):
        given = {key: value for key, value in self.services[service]["environment"].items() if value is not None}
        home = str(self._folder / (name or service))
        from_dot_env = {"AICL_LMM": "gemini", "AICL_LMM_URL": self.lmm.url, "AICL_LMM_CONCURRENCY": str(CONCURRENCY)}
        from_dot_env |= {"AICL_IMAGE_HOSTS": "127.0.0.1", "GEMINI_API_KEY": f"key-of-{name}", **SMALL_ENCODER}
        assert from_dot_env.keys() <= self.services["worker"]["environment"].keys()
        return UNSET | given | from_dot_env | ONE_CORE | {"AICL_HOME": home, "LABEL_STUDIO_BASE_DATA_DIR": home} | extra

    def is_healthy(self, service, name=None):
        kind, *test = self.services[service]["healthcheck"]["test"]
        command = ["sh", "-c", *test] if kind == "CMD-SHELL" else [program(test[0]), *test[1:]]
        env = self.environment(service, name) | {"PATH": f"{Path(program('redis-cli')).parent}:{os.environ['PATH']}"}
        return subprocess.run(command, env=env, capture_output=True).returncode == 0

    def start_redis(self):
        _, *options = self.services["redis"]["command"]
        command = [program("redis-server"), *options, "--bind", "127.0.0.1"]
        self.redis = self.stack.enter_context(listening(command, self.ports["6379"]))

    def start_web(self):
        _, *options = self.services["label-studio"]["command"]
        for command, service, port in (
            ([installed(), *options], "label-studio", "8080"),
            ([AICL, *self.services["backend"]["command"]], "backend", "9090"),
        ):
            self.stack.enter_context(running(command, self.environment(service), self.ports[port], self.log(service)))
        backend = self.environment("backend")
        self.manager = User(backend["LABEL_STUDIO_URL"], backend["LABEL_STUDIO_API_KEY"])
        self.aicl = Aicl(self._folder, self.manager, AICL_URL=backend["AICL_URL"], AICL_SECRET=backend["AICL_SECRET"])

    @contextmanager
    def worker(self, name, service="worker", *options):
        with self.log(name).open("w") as log:
            command, env = [AICL, *self.services[service]["command"], *options], self.environment(service, name)
            process = subprocess.Popen(command, env=env, stderr=log, start_new_session=True)
        try:
            eventually(lambda: self.is_healthy(service, name))
            yield process
        finally:
            process.terminate()
            process.wait()

    def log(self, name):
        return self._folder / f"{name}.log"

    def ask_store(self, query):
        return self.psql(f"\\connect aicl\n{query}").stdout.split()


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
        self.delay = 0
        self._lmm.seen.clear()
        self._lmm.most_in_flight, self._lmm.respond = 0, self._answer
        self._aicl("connect", self.project.id, "--budget", EXAMPLES, *options)

    def _serve(self, request, _):
        self.fetched[number := int(request.path[1:])] += 1
        time.sleep(self.delay)
        return 200, {}, self._digits[number][0]

    def _answer(self, seen):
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
    with deployment.worker("gpu", "gpu-worker"):
        eventually(lambda: "No worker takes lmm work" in aicl("status", scene.project.id))
        eventually(lambda: aicl.json("status", scene.project.id)["embedding"]["done"] == TASKS)
        assert (scene.fetched, scene.asked) == (Counter(range(TASKS)), {})
    with deployment.worker("lmm", "worker", "--only", "lmm"):
        return scene.labels()


def test_two_workers_give_the_same_labels_through_a_restart_of_redis_and_a_kill(
    deployment, digits, labels_of_one_worker
):
    aicl, lmm = deployment.aicl, deployment.lmm
    assert deployment.ask_store("SELECT count(*) FROM embeddings") == ["0"]
    with deployment.worker("one") as doomed, deployment.worker("two"):
        scene = Scene(deployment, digits, "--spend-cap", 0.04)
        scene.delay = 0.25
        eventually(lambda: len(deployment.ask_store("SELECT DISTINCT worker FROM claims WHERE lane = 'embed'")) == 2)

        report = aicl.wait(scene.project)["lmm"]
        assert "spend cap" in report["stopped"]
        assert 0.03 < len(lmm.seen) * 0.00055 == pytest.approx(report["spend"])
        assert report["spend"] <= 0.04
        assert lmm.most_in_flight <= CONCURRENCY
        aicl("set", scene.project.id, "--spend-cap", 1)
        eventually(lambda: len(lmm.seen) > 95)
        assert lmm.most_in_flight == CONCURRENCY

        deployment.redis.kill()
        time.sleep(1)
        deployment.start_redis()
        eventually(lambda: len(lmm.seen) > 120)
        assert {seen.headers["x-goog-api-key"] for seen in lmm.seen} == {"key-of-one", "key-of-two"}
        assert max(scene.asked.values()) == 1

        os.killpg(doomed.pid, signal.SIGKILL)
        assert scene.labels() == labels_of_one_worker
        assert scene.asked.keys() == set(range(TASKS))
        assert scene.asked.total() <= TASKS + CONCURRENCY
        assert aicl.metrics()["aicl_stage_items_total", "embedding"] == 2 * TASKS
        assert aicl.metrics()["aicl_lmm_requests_total", "answered"] >= 2 * TASKS - CONCURRENCY
    entries = [
        json.loads(line) for name in ("backend", "two") for line in deployment.log(name).read_text().splitlines()
    ]
    assert any("has gone silent" in entry["message"] for entry in entries)


def test_a_worker_killed_while_embedding_loses_nothing_and_weights_need_no_shared_disk(deployment, digits):
    with deployment.worker("three") as doomed:
        scene = Scene(deployment, digits, "--lmm-share", 0)
        scene.delay = 0.1
        eventually(lambda: len(scene.fetched) > 70)
        os.killpg(doomed.pid, signal.SIGKILL)
    scene.delay = 0
    with deployment.worker("four"):
        assert deployment.aicl.wait(scene.project)["preannotation"]["done"] == TASKS - EXAMPLES
        assert scene.fetched.total() <= TASKS + IMAGES_IN_HAND
        for task, (_, label) in list(zip(sorted(scene.project.tasks()), digits, strict=False))[EXAMPLES:70]:
            scene.project.submit(task, [choice(label)])
        version = deployment.aicl.json("train", scene.project.id)
    assert deployment.ask_store("SELECT count(DISTINCT key) FROM weights") == [str(int(version["accepted"]))]
