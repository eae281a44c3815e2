"""What annotators are served, and what the Data Manager's scores say."""

import pytest

from aicl.voting.predictions import HIGHEST_SCORE
from tests.support.drawings import SHAPES, config_of, import_shapes
from tests.support.users import Project, choice

BOUND = ["--error", "20%", "--confidence", "80%"]


def started(aicl, manager, tasks, budget, labelled=0):
    project = Project(manager, SHAPES)
    import_shapes(project, range(labelled), labelled=True)
    import_shapes(project, range(labelled, tasks))
    aicl("connect", project.id, "--budget", budget)
    aicl.wait(project)
    return project


def blanks(project):
    return [task for task, p in project.predictions().items() if not p["result"] and task not in project.submitted]


@pytest.mark.parametrize("budget", [10, pytest.param(24, marks=pytest.mark.slow)])
def test_nothing_is_suggested_before_the_last_picks_and_the_budget_holds(aicl, manager, budget):
    project = started(aicl, manager, 60, budget)
    assert {row["source"] for row in aicl.exported(project).values()} == {"none"}
    for labelled in range(budget):
        preannotation = aicl.wait(project)["preannotation"]
        has_both_classes = len({project.truth[task] for task in project.submitted}) == 2
        due = budget - labelled <= 20 and (has_both_classes or labelled >= budget / 2)
        assert bool(project.preannotations()) == preannotation["started"] == due
        assert len(blanks(project)) <= budget - labelled
        project.label_picks(1)
    assert project.open().ticked


def test_with_a_class_that_nobody_finds_suggestions_wait_for_half_the_budget(aicl, manager):
    project = Project(manager, config_of(label=["square", "disc", "star"]))
    import_shapes(project, range(30))
    aicl("connect", project.id, "--budget", 8)
    for labelled in range(5):
        assert aicl.wait(project)["preannotation"]["started"] == (labelled == 4)
        project.label_picks(1)


def test_a_small_budget_does_not_run_dry_when_the_backend_hears_of_no_label_after_the_first_few(aicl, manager):
    project, colleague = started(aicl, manager, 30, 8), manager.invite()
    project.label_picks(3)
    aicl.wait(project)
    for _ in range(4):
        project.submit(project.next()["id"])
    assert not project.open(colleague).ticked
    assert project.open().ticked


def test_a_pick_that_someone_leaves_open_is_replaced_and_still_counts_if_it_comes(aicl, manager):
    project, colleague = started(aicl, manager, 30, 6), manager.invite()
    left_open = project.open()
    project.label_picks(5, pace=1, user=colleague)
    assert aicl.wait(project)["labelling"]["labelled"] == 5
    assert project.open_picks() == {left_open.task}
    manager.pause(200)
    aicl.wait(project)
    assert len(project.open_picks() - {left_open.task}) == 1

    left_open.tick("disc").submit()
    labelling = aicl.wait(project)["labelling"]
    assert (labelling["labelled"], labelling["reviewed"], project.open_picks()) == (6, 0, set())


def test_the_last_pick_is_replaced_when_a_lone_expert_leaves_with_it(aicl, manager):
    project = started(aicl, manager, 30, 4)
    project.label_picks(3, pace=1)
    left_open = project.open()
    for _ in range(3):
        aicl.wait(project)
        manager.pause(200)
    [label] = project.label_picks(1, user=manager.invite())
    assert label != left_open.task


def test_the_encoder_is_ready_before_the_first_import_and_the_status_says_when_picks_come(aicl, manager):
    project = Project(manager, SHAPES)
    aicl("connect", project.id)
    aicl.wait(project)
    assert aicl.models.loaded
    aicl.stalled_lanes.add("embed")
    import_shapes(project, range(60))
    manager.pause(1)
    assert "before anyone labels. They come once 48 images are embedded" in aicl.words("status", project.id)


def test_no_blank_task_looks_sure_and_no_finished_one_has_a_score(aicl, manager):
    project = started(aicl, manager, 12, 4)
    project.label_picks(4)
    aicl.wait(project)
    project.open().submit()
    aicl.stalled_lanes.add("embed")
    import_shapes(project, range(12, 40))
    manager.pause(3)
    assert blanks(project) == []
    assert {project.predictions()[task]["score"] for task in project.submitted} == {None}

    aicl.stalled_lanes.clear()
    aicl.wait(project)
    broken = max(project.truth)
    manager("PATCH", f"/api/tasks/{broken}", {"data": {"image": "data:,not an image"}})
    aicl.wait(project)
    assert broken not in project.predictions()


def test_accepting_in_bulk_is_counted_and_exported_as_that(aicl, manager):
    project = started(aicl, manager, 20, 6, labelled=4)
    aicl("preannotate", project.id)
    [pick, _], filled = project.open_picks(), project.preannotations()
    project.accept_in_bulk([pick, *filled])
    status, rows = aicl.wait(project), aicl.records(project)
    assert {
        (rows[task]["source"], rows[task]["score"] == p["score"])
        for task, p in filled.items()
        if task not in project.open_picks()
    } == {("bulk", True)}
    assert (rows[pick]["source"], rows[pick]["label"]) == ("none", None)
    assert [status["preannotation"][name] for name in ("done", "total", "accepted_in_bulk")] == [0, 1, 14]
    assert f"Blank predictions were accepted in bulk in task {pick}" in aicl.words("status", project.id)

    project.label_picks(1)
    assert aicl.wait(project)["next_step"] == "Export the labels."
    checked = next(iter(filled))
    [copy] = manager("GET", f"/api/tasks/{checked}/annotations")
    manager("PATCH", f"/api/annotations/{copy['id']}", {"result": copy["result"]})
    assert aicl.exported(project)[checked]["source"] == "reviewed"


@pytest.fixture
def certified(aicl, manager):
    """A project with a certificate and with later pre-annotations that are surer, and the certified tasks."""
    project = started(aicl, manager, 70, 10, labelled=10)
    project.agree_with_the_preannotations()
    aicl("certify", project.id, *BOUND)
    for task in project.open_picks():
        project.submit(task)
    aicl.wait(project)
    project.import_tasks([task["data"] for task in list(project.tasks().values())[:5]])
    aicl.wait(project)
    return project, set(aicl.records(project, "--certified"))


def test_the_uncertified_are_served_first_and_there_is_one_count(aicl, certified):
    project, tasks = certified
    uncertified = aicl.records(project, "--uncertified", "--source", "model")
    assert max(row["score"] for row in uncertified.values()) == HIGHEST_SCORE
    served = []
    for _ in range(len(uncertified) + 3):
        served.append(screen := project.open())
        screen.submit(0)
    assert {screen.task for screen in served[:-3]} == uncertified.keys()
    [audit] = aicl.wait(project)["audits"]
    assert audit["certified"] == len(aicl.records(project, "--certified")) == len(tasks) - 3
    assert audit["summary"].startswith(f"{len(tasks) - 3} pre-annotations are certified")


def test_a_certificate_keeps_its_model_version_and_follows_a_rename_but_not_a_new_control(world, aicl, certified):
    project, tasks = certified
    with world.aicl(AICL_ENCODERS="later=open_clip:a/b", AICL_URL="http://later.test").serving() as later:
        aicl.stalled_lanes.update(["sync", "embed"])
        project.configure(config_of(label=["square", "circle"]))
        later("connect", project.id)
        later("rename", project.id, "disc", "circle")
        later.wait(project)
        rows = later.records(project, "--source", "model").values()
        assert {(row["certified"], row["model_version"]) for row in rows} == {
            (True, "aicl/clip/0"),
            (False, "aicl/later/0"),
        }
        assert {row["label"] for row in rows} == {"square", "circle"}
        assert later.records(project, "--certified").keys() == tasks
        project.configure(config_of(label=["square", "circle"], flaws={"blurred"}))
        assert (later.wait(project)["audits"][0]["certified"], later.records(project, "--certified")) == (0, {})


def test_tasks_that_an_audit_releases_follow_the_labels_given_meanwhile(aicl, manager, monkeypatch):
    monkeypatch.setattr("ml_backend.planning.sweep.FRONT", 0)
    project = started(aicl, manager, 70, 10, labelled=10)
    aicl("certify", project.id, *BOUND)
    for task in list(project.tasks().values())[:10]:
        manager("PATCH", f"/api/annotations/{task['annotations'][0]['id']}", {"result": [choice("disc")]})
    aicl.wait(project)
    aicl("certify", project.id, "--cancel")
    aicl.wait(project)
    assert {row["label"] for row in aicl.exported(project).values()} == {"disc"}


def test_a_slow_expert_neither_passes_the_budget_nor_is_taken_for_a_fault(aicl, manager):
    project = started(aicl, manager, 30, 6)
    for _ in range(6):
        screen = project.open()
        manager.pause(300)
        aicl.wait(project)
        screen.tick(project.truth[screen.task]).submit()
        assert len(project.submitted) < 6 or project.open().ticked
        assert aicl.wait(project)["ordering_problem"] is None
    assert aicl.wait(project)["labelling"]["labelled"] == 6


def test_preannotations_stay_while_a_restarted_backend_embeds_with_another_encoder(world, manager):
    with world.aicl().serving() as aicl:
        project = started(aicl, manager, 12, 4, labelled=4)
    before = project.predictions()
    with world.aicl(AICL_ENCODERS="other=timm:other").serving() as aicl:
        aicl.stalled_lanes.add("embed")
        assert len(aicl.records(project, "--source", "model")) == 8
    assert project.predictions() == before


def test_an_import_during_the_last_picks_does_not_pass_the_budget(aicl, manager):
    project, colleague = started(aicl, manager, 30, 8), manager.invite()
    project.label_picks(6, pace=1)
    screens = [project.open(), project.open(colleague)]
    import_shapes(project, range(30, 200))
    aicl.wait(project)
    assert project.open_picks() == {screen.task for screen in screens}
