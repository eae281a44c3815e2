"""The whole story with two annotators, while one thing after another goes wrong. AICL_CHAOS_RUNS=50 runs more seeds."""

import os
import random
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from label_config import template
from tests.support import stand_ins
from tests.support.drawings import import_shapes
from tests.support.fake_lmm import Fault, Gallery, answer
from tests.support.programs import new_label_studio
from tests.support.server import http_server, passed_on
from tests.support.users import Aicl, Project, User, choice, eventually

TASKS, LATER_TASKS, PRICE = 110, 10, (1500 * 0.30 + 40 * 2.50) / 1e6
# In labels.
LONGEST_OUTAGE = 40
OURS = ("aicl", "aicl-withdrawn")


class World:
    def __init__(self, server, folder, lmm, stack):
        self.luck, self.lmm, self._server = random.Random(), lmm, server
        self._label_studio, self._backend = stack.enter_context(ExitStack()), stack.enter_context(ExitStack())
        self.label_studio_up = threading.Lock()
        """People cannot submit to a server that is down, whatever the backend does."""
        self._server_process = self._label_studio.enter_context(server.started())
        self.manager = User(server.url, server.token)
        self.annotators = [self.manager, self.manager.invite()]
        variables = {"AICL_LMM": "gemini", "AICL_LMM_URL": lmm.url, "GEMINI_API_KEY": "test-key"}
        # It takes as long over an image as `fast` does, and leaves the processor to the runs beside this one.
        variables |= {"AICL_ENCODERS": "standin:0.02", **stand_ins.installed(folder)}
        self.aicl = Aicl(folder, self.manager, **variables)
        self.aicl.env["AICL_URL"] = stack.enter_context(http_server(self._unreliable_network))
        self._backend.enter_context(self.aicl.serving())
        self.command = Aicl(folder, self.manager)
        self.lmm_faults, self.billed = [], 0
        lmm.respond = self._answer

    def _unreliable_network(self, request, body):
        def deliver():
            return passed_on(request, body, self.aicl.url + request.path)

        if request.path != "/webhook":
            return deliver()
        for _ in range(self.luck.choice([0, 0, 1, 1, 2])):
            threading.Timer(self.luck.uniform(0, 2), deliver).start()
        return 200, {}, b"{}"

    def _answer(self, seen):
        if self.lmm_faults:
            return self.luck.choice(self.lmm_faults)
        if self.luck.random() < 0.1:
            return Fault("broken")
        self.billed += 1
        return answer("square" if Gallery.is_reddish(seen.images[-1]) else "disc")

    def kill_the_backend(self, seconds):
        self.aicl.process.kill()
        self._backend.close()
        time.sleep(seconds)
        self._backend.enter_context(self.aicl.serving())

    def restart_label_studio(self, _seconds):
        with self.label_studio_up:
            self._server_process.kill()
            self._label_studio.close()
            self._server_process = self._label_studio.enter_context(self._server.started())

    def fill_the_disk(self, seconds):
        """For the backend alone: with a file size limit of nothing, every write of its processes fails."""
        backend = psutil.Process(self.aicl.process.pid)
        for limit, pause in ((0, seconds), (resource.RLIM_INFINITY, 0)):
            backend.rlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            for child in backend.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.rlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            time.sleep(pause)

    def fail_the_lmm(self, seconds):
        self.lmm_faults = [Fault("broken"), Fault("busy", retry_after=1), Fault("rejected")]
        time.sleep(seconds)
        self.lmm_faults = []


@pytest.fixture(scope="module")
def world(gemini, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chaos")
    with ExitStack() as stack:
        yield World(new_label_studio(folder / "label-studio"), folder / "aicl", gemini, stack)


@pytest.fixture
def project(world):
    project = Project(world.manager, template("single_choice", ["square", "disc"]))
    yield project
    world.command("disconnect", project.id, "--forget")


def annotate(world, project, user, luck, submitted, enough):
    """Any refusal, "no tasks" among them, fails the test."""
    while not enough() and len(submitted) < TASKS - 10:
        with world.label_studio_up:
            task = project.next(user)
        time.sleep(luck.uniform(1, 2))
        shown, label = next(iter(task["predictions"]), {"id": None, "result": []}), project.truth[task["id"]]
        result = [{**item, "origin": "prediction-changed", "value": {"choices": [label]}} for item in shown["result"]]
        with world.label_studio_up:
            submitted.append(project.submit(task["id"], result or [choice(label)], shown["id"], user))


@pytest.mark.parametrize("seed", range(int(os.environ.get("AICL_CHAOS_RUNS", "1"))))
def test_no_fault_harms_an_annotator_a_label_or_a_cap(world, project, seed):
    luck, aicl, submitted = random.Random(seed), world.command, []
    world.luck.seed(seed)
    budget, cap, billed_before = luck.choice([8, 16, 32, 56]), luck.choice([0.03, 1]), world.billed
    first_seed = 1000 * (seed + 1)
    ids = import_shapes(project, range(first_seed, first_seed + TASKS))
    theirs = [{"task": task, "result": [choice("disc")], "score": 0.5, "model_version": "theirs"} for task in ids[::9]]
    theirs = [world.manager("POST", "/api/predictions", prediction) for prediction in theirs]
    aicl("connect", project.id, "--budget", budget, "--spend-cap", cap)
    eventually(lambda: world.manager("GET", f"/api/projects/{project.id}")["model_version"] == "aicl")

    def import_more(_seconds):
        with world.label_studio_up:
            import_shapes(project, range(first_seed + TASKS, first_seed + TASKS + LATER_TASKS))

    faults = [world.kill_the_backend, world.restart_label_studio, world.fill_the_disk, world.fail_the_lmm, import_more]
    over = threading.Event()
    with ThreadPoolExecutor() as people:
        working = [
            people.submit(annotate, world, project, user, random.Random(luck.random()), submitted, over.is_set)
            for user in world.annotators
        ]
        try:
            # Before the last picks no task is pre-annotated, so an outage must not outlast the budget.
            eventually(lambda: budget - len(submitted) > LONGEST_OUTAGE or project.preannotations())
            for fault in luck.sample(faults, len(faults)):
                time.sleep(luck.uniform(1, 4))
                fault(luck.uniform(1, 4))
            eventually(lambda: aicl.status(project)["labelling"]["labelled"] >= budget or working[0].done(), 180)
        finally:
            over.set()
        for work in working:
            work.result()

    status, tasks = aicl.wait(project), project.tasks()
    assert status["labelling"]["labelled"] == budget
    assert (world.billed - billed_before) * PRICE <= status["lmm"]["spend"] + 1e-6 <= cap + 1e-6
    kept = {annotation["id"]: annotation["result"] for task in tasks.values() for annotation in task["annotations"]}
    assert kept == {annotation["id"]: annotation["result"] for annotation in submitted}
    predictions = world.manager("GET", f"/api/predictions?project={project.id}")
    others = sorted((p["id"], p["result"], p["updated_at"]) for p in predictions if p["model_version"] not in OURS)
    assert others == [(p["id"], p["result"], p["updated_at"]) for p in theirs]
    assert project.accuracy(project.submitted) > 0.9
    exported = aicl.exported(project)
    assert {task for task, row in exported.items() if row["source"] != "model"} == project.submitted
    assert all(
        exported[task]["label"] == p["result"][0]["value"]["choices"][0]
        for task, p in project.preannotations(project.submitted).items()
    )
