"""Crashes, lost messages and outages, and what an idle project costs."""

from itertools import pairwise

import httpx
import pytest

from aicl.errors import AiclError
from aicl.pool import Pool
from ml_backend.config.lanes import Lane
from ml_backend.coordinator.recovery import WORKER_LOST
from ml_backend.store.schema import Stage
from ml_backend.sync.reconcile import Reconciliation
from tests.support.drawings import SHAPES, drawing, import_shapes
from tests.support.fake_lmm import Fault, Gallery, answer
from tests.support.memory.encoder import PixelEncoder
from tests.support.memory.engine import Crash
from tests.support.users import Project, choice


def connected(aicl, manager, seeds=range(20), labelled=4, *options):
    project = Project(manager, SHAPES)
    import_shapes(project, seeds[:labelled], labelled=True)
    import_shapes(project, seeds[labelled:])
    aicl("connect", project.id, "--budget", labelled, *options)
    return project


def tick(world, aicl, seconds):
    """Time passes with the coordinator's timers running."""
    for _ in range(2):
        aicl.coordinator.recovery.step()
        aicl.coordinator.timers.step()
        world.sleep(seconds / 2)
    aicl.coordinator.recovery.step()


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments, **options: calls.append(1) or original(*arguments, **options))
    return calls


def test_an_image_that_crashes_the_encoder_is_set_aside_after_three_tries(aicl, manager, monkeypatch):
    prepare, tries = PixelEncoder.prepare, []

    def crash_on_dark(encoder, picture):
        if picture.getpixel((0, 0))[0] < 100:
            tries.append(1)
            raise Crash
        return prepare(encoder, picture)

    monkeypatch.setattr(PixelEncoder, "prepare", crash_on_dark)
    project = connected(aicl, manager, range(40))
    [poison] = import_shapes(project, [99], dark=True)
    status = aicl.wait(project)
    [failure] = status["embedding"]["failures"]
    assert (failure["task"], len(tries), status["preannotation"]["done"]) == (poison, 3, 36)
    assert "stopped the process 3 times (Killed)" in failure["cause"]

    monkeypatch.setattr(PixelEncoder, "prepare", prepare)
    assert "41 of 41" in aicl.words("retry", project.id)


@pytest.mark.parametrize(
    ("fault", "cause"), [(Crash, "It may need more memory"), (AiclError("No such model."), "No such")]
)
def test_an_encoder_that_cannot_load_blames_no_image_and_does_not_fail_a_load(world, aicl, manager, fault, cause):
    def fail(_spec):
        raise fault

    aicl.models.encoder, project = fail, Project(manager, SHAPES)
    [task] = project.import_tasks([{"image": world.add_local_file("a.png", drawing(1, square=True))}])
    aicl("connect", project.id)
    assert cause in aicl.fails("wait", project.id)
    (table := aicl.home / "labels.csv").write_text("image,label\na.png,square\n")
    assert "Loaded 1 labels" in aicl("load", project.id, table)
    assert (len(project.tasks()[task]["annotations"]), aicl.json("status", project.id)["embedding"]["failed"]) == (1, 0)


def test_waiting_fails_with_the_cause_if_no_image_can_be_read(aicl, manager):
    project = Project(manager, SHAPES)
    project.import_tasks([{"image": f"s3://bucket/{number}.png"} for number in range(3)])
    aicl("connect", project.id)
    assert "404 Not Found. Correct the images' addresses" in " ".join(aicl.fails("wait", project.id).split())
    import_shapes(project, [1])
    aicl("wait", project.id)


def test_one_projects_stuck_batches_leave_room_for_anothers(world, aicl, manager):
    aicl.stalled_lanes.add("embed")
    connected(aicl, manager, range(100, 200))
    world.sleep(1)
    stuck = list(aicl.runner.queues[Lane.EMBED])
    aicl.runner.queues[Lane.EMBED].clear()
    assert all(map(aicl.store.messages.start, stuck))
    aicl.stalled_lanes.clear()
    assert (len(stuck), aicl.wait(connected(aicl, manager))["preannotation"]["done"]) == (2, 16)


def test_a_lost_worker_is_not_taken_for_an_encoder_that_cannot_be_loaded(world, aicl, manager):
    aicl.stalled_lanes.add("embed")
    project, queue = connected(aicl, manager), aicl.runner.queues[Lane.EMBED]
    for _ in range(6):
        world.sleep(1)
        while queue:
            message = queue.pop()
            aicl.store.messages.start(message)
            aicl.store.messages.end(message, Stage.CRASHED, WORKER_LOST)
    aicl.stalled_lanes.clear()
    assert aicl.store.jobs.find(project.id, Lane.EMBED).error is None
    assert aicl.wait(project)["preannotation"]["done"] == 16


@pytest.mark.parametrize("started", [False, True], ids=["by the broker", "by a worker"])
def test_what_is_lost_is_sent_again_and_a_late_copy_does_nothing(world, aicl, manager, started):
    aicl.stalled_lanes.add("embed")
    project, queue = connected(aicl, manager), aicl.runner.queues[Lane.EMBED]
    world.sleep(1)
    waiting = list(queue)
    tick(world, aicl, 60)
    assert list(queue) == waiting != []

    queue.clear()
    assert not started or all(map(aicl.store.messages.start, waiting))
    aicl.stalled_lanes.clear()
    tick(world, aicl, 60)
    queue.extend(waiting)
    assert aicl.wait(project)["preannotation"]["done"] == 16
    assert aicl.metrics()["aicl_stage_items_total", "embedding"] == 20


def test_a_job_during_which_the_backend_keeps_ending_is_given_up(world, manager):
    with world.aicl().serving() as aicl:
        project = connected(aicl, manager)
        aicl.wait(project)
        aicl.store.jobs.start(project.id, Lane.INSIGHTS, {})
    for _ in range(3):
        with world.aicl().serving() as aicl:
            assert aicl.store.jobs.is_busy(project.id, Lane.INSIGHTS)
            aicl.store.jobs.begin(project.id, Lane.INSIGHTS)
    with world.aicl().serving() as aicl:
        job = aicl.wait(project)["jobs"]["insights"]
        assert (job["busy"], "ended several times" in job["error"]) == (False, True)
        assert aicl.metrics()["aicl_job_failures_total", "insights"] == 3


def test_training_that_keeps_ending_its_process_fails_with_the_cause(aicl, manager):
    tries = []

    def crash(_message):
        tries.append(1)
        raise Crash

    aicl.runner.functions[Lane.TRAIN] = crash
    project = connected(aicl, manager)
    assert "Training stopped its process 3 times" in aicl.fails("train", project.id)
    assert (len(tries), aicl.wait(project)["preannotation"]["done"]) == (3, 16)


@pytest.mark.slow
def test_idle_projects_are_looked_at_but_nothing_is_worked_out_again(world, aicl, manager, monkeypatch):
    # Each takes the room of 10,000 tasks among the states that are kept in memory.
    monkeypatch.setattr("ml_backend.project.states.LEAST_SIZE", 10_000)
    projects = [connected(aicl, manager, range(8)) for _ in range(10)]
    aicl.wait(projects[-1])
    for _ in range(2):
        tick(world, aicl, 300)
    pools, passes = count_calls(monkeypatch, Pool, "_fill"), count_calls(monkeypatch, Reconciliation, "run")
    before = world.clock()
    tick(world, aicl, 300)
    assert all(project.mirror.looked_at > before for project in aicl.store.projects.all())
    assert (pools, passes) == ([], [])

    # Label Studio sends no event for this.
    task = max(projects[0].truth)
    manager("PATCH", f"/api/predictions/{projects[0].predictions()[task]['id']}", {"result": []})
    tick(world, aicl, 300)
    assert task in projects[0].preannotations()
    assert (pools, len(passes) > 0) == ([], True)


def test_a_pick_that_is_left_open_is_replaced_with_no_event(world, aicl, manager):
    project = Project(manager, SHAPES)
    import_shapes(project, range(30))
    aicl("connect", project.id, "--budget", 3)
    aicl.wait(project)
    left_open = project.open()
    project.label_picks(2, pace=1, user=manager.invite())
    for _ in range(8):
        tick(world, aicl, 50)
    assert len(project.open_picks() - {left_open.task}) == 1


def test_the_pool_answers_which_tasks_are_nearest(aicl, manager):
    project = connected(aicl, manager)
    aicl.wait(project)
    task = min(project.truth)
    [copy] = project.import_tasks([project.tasks()[task]["data"]], [project.truth[task]])
    aicl.wait(project)

    def ask(task_id):
        return httpx.get(
            f"{aicl.url}/api/projects/{project.id}/nearest/{task_id}?count=5", auth=("aicl", aicl("secret").strip())
        )

    found = ask(task).json()
    assert (len(found), found[0]["task"], found[0]["similarity"]) == (5, copy, pytest.approx(1))
    assert {project.truth[one["task"]] for one in found} == {project.truth[task]}
    assert "has no task 99999" in ask(99999).json()["detail"]


@pytest.mark.slow
class TestWithAnLmm:
    @pytest.fixture
    def lmm(self, fake_lmm):
        fake_lmm.respond = lambda seen: answer("square" if Gallery.is_reddish(seen.images[-1]) else "disc")
        return fake_lmm

    @pytest.fixture
    def on_a_server(self, world, aicl_with_gemini, manager):
        """A project whose images have been embedded, and whose server then fails. With the function that mends it."""
        project, files = Project(manager, SHAPES), world.label_studio
        images = [world.add_local_file(f"{n}.png", drawing(n, n % 2, not n % 2)) for n in range(12)]
        for number, task in enumerate(project.import_tasks([{"image": image} for image in images])[:6]):
            project.submit(task, [choice("square" if number % 2 else "disc")])
        aicl_with_gemini("connect", project.id, "--budget", 6, "--lmm-share", 0)
        aicl_with_gemini.wait(project)
        world.servers[manager.url] = lambda request: (
            httpx.Response(503) if "local-files" in request.url.path else files(request)
        )
        aicl_with_gemini("set", project.id, "--lmm-share", 1)
        return project, lambda: world.servers.update({manager.url: files})

    @pytest.mark.parametrize("seconds", [3, 60])
    def test_an_outage_of_the_images_costs_no_answer(self, world, aicl_with_gemini, lmm, on_a_server, seconds):
        aicl, (project, mend) = aicl_with_gemini, on_a_server
        for _ in range(seconds):
            world.sleep(1)
        report = aicl.json("status", project.id)["lmm"]
        assert (report["failures"], report["spend"], lmm.seen) == ({}, 0, [])
        assert ("Images cannot be fetched (task" in (report["stopped"] or "")) == (seconds == 60)
        mend()
        tick(world, aicl, 800)
        report = aicl.wait(project)["lmm"]
        assert (report["checks"], report["answered"], report["failures"], report["requests"]) == (6, 6, {}, 12)

    def test_attempts_keep_to_the_rate_over_all_projects(self, world, with_gemini, lmm, manager):
        times, respond = [], lmm.respond
        lmm.respond = lambda seen: (
            times.append(world.clock()) or (Fault("broken") if len(times) == 3 else respond(seen))
        )
        with world.aicl(**with_gemini, AICL_LMM_RATE="30").serving() as aicl:
            projects = [connected(aicl, manager, range(first, first + 6)) for first in (0, 10)]
            for _ in range(80):
                world.sleep(0.5)
            assert [aicl.wait(project)["lmm"]["answered"] for project in projects] == [2, 2]
        assert len(times) == 13
        assert min(later - earlier for earlier, later in pairwise(times)) > 1.9

    def test_a_request_that_is_lost_in_flight_stays_booked_and_one_that_never_left_does_not(
        self, world, aicl_with_gemini, lmm, manager
    ):
        aicl = aicl_with_gemini
        aicl.stalled_lanes.add("ask")
        project = connected(aicl, manager, range(6))
        spends = []
        for left in (False, True):
            tick(world, aicl, 10)
            lost = aicl.runner.queues[Lane.ASK].popleft()
            aicl.store.messages.start(lost)
            booked = aicl.store.messages.find(lost).booked
            aicl.store.messages.note(lost, {"charged": left})
            tick(world, aicl, 60)
            world.sleep(0)
            spends.append(aicl.store.projects.get(project.id).lmm.spend / booked)
        # Each time, the next request has been booked too.
        assert spends == pytest.approx([1, 2], abs=0.05)
        aicl.stalled_lanes.clear()
        assert aicl.wait(project)["lmm"]["requests"] == len(lmm.seen) + 1 == 7

    def test_a_request_that_waits_for_a_worker_is_not_sent_once_the_project_holds_back(
        self, world, aicl_with_gemini, lmm, manager
    ):
        aicl = aicl_with_gemini
        aicl.stalled_lanes.add("ask")
        project = connected(aicl, manager, range(6))
        tick(world, aicl, 10)
        assert aicl.runner.queues[Lane.ASK]
        aicl("set", project.id, "--lmm-share", 0)
        assert aicl.runner.run_one(Lane.ASK)
        aicl.stalled_lanes.clear()
        assert (aicl.wait(project)["lmm"]["spend"], lmm.seen) == (0, [])


@pytest.mark.parametrize("labels_meanwhile", [12, 20, 24])
def test_spares_that_are_open_when_an_outage_ends_do_not_pass_the_budget(world, manager, labels_meanwhile):
    project, people = Project(manager, SHAPES), [manager, manager.invite()]
    import_shapes(project, range(90))

    def submit(screen):
        screen.tick(project.truth[screen.task]).submit()

    with world.aicl().serving() as aicl:
        aicl("connect", project.id, "--budget", 32)
        aicl.wait(project)
    for turn in range(labels_meanwhile):
        submit(project.open(people[turn % 2]))
    screens = [project.open(person) for person in people]
    with world.aicl().serving() as aicl:
        aicl.wait(project)
        # The backend has no time to react to these.
        aicl.stalled_lanes.add(Lane.SYNC)
        for screen in screens:
            submit(screen)
        while not (screen := project.open()).ticked:
            submit(screen)
        aicl.stalled_lanes.clear()
        assert aicl.wait(project)["labelling"]["labelled"] <= 32
