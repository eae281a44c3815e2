"""Labelling to a target, and the proof at the end."""

import hashlib
import random

import pytest

from tests.support.drawings import SHAPES, config_of, drawing, import_shapes, inline
from tests.support.users import Project, choice

TARGET = ["--target", "85%", "--confidence", "80%"]


def started(aicl, manager, tasks=80, options=TARGET, hidden_errors=0):
    """With that many images whose true class is not the one that they show, which no score can tell."""
    project = Project(manager, SHAPES, expert_instruction="<p>Look closely.</p>")
    ids = import_shapes(project, range(tasks))
    for task in random.Random(0).sample(ids, hidden_errors):
        project.truth[task] = {"disc": "square", "square": "disc"}[project.truth[task]]
    aicl("connect", project.id, *options)
    return project


def finish(aicl, project, users=(None,), most=400, step=4):
    """Experts press "Label All Tasks". Every task must be blank until it is done. Several submit in reverse."""
    for _ in range(0, most, step * len(users)):
        if (status := aicl.wait(project))["done"]:
            return status
        for _ in range(min(step, status["labelling"]["queued"] + status["target"]["queued"] // len(users))):
            for screen in reversed([project.open(user) for user in users]):
                if screen.ticked:
                    assert aicl.wait(project)["done"]
                    screen.submit()
                    return aicl.wait(project)
                screen.tick(project.truth[screen.task]).submit()
    return aicl.wait(project)


def accuracy(aicl, project):
    rows = aicl.records(project)
    return sum(row["label"] == project.truth[task] for task, row in rows.items()) / len(rows)


def instructions(project):
    found = project.user("GET", f"/api/projects/{project.id}")
    return found["expert_instruction"], found["show_instruction"]


def test_two_experts_label_until_it_is_done_and_the_report_proves_it(aicl, manager):
    project = started(aicl, manager)
    assert (aicl.wait(project)["done"], aicl.wait(project)["target"]["stage"]) == (False, "picks")
    assert "has a target" in aicl.fails("certify", project.id)
    status = finish(aicl, project, (manager, manager.invite()))
    assert (status["done"], status["target"]["stage"], status["target"]["effort"]["high"]) == (True, "done", 0)
    assert len(project.submitted) < 40
    assert "Finished: the whole set is at least 85% right, with 80% confidence" in aicl.words("status", project.id)
    assert {(row["certified"], bool(row["label"])) for row in aicl.records(project).values()} == {(True, True)}
    text, shown = instructions(project)
    assert (text.startswith("<p><b>This data set is finished."), text.endswith("<p>Look closely.</p>"), shown) == (
        True,
    ) * 3

    page, labels = aicl.home / "report.html", aicl.home / "labels.csv"
    aicl("report", project.id, "--output", page)
    aicl("export", project.id, "--output", labels)
    assert hashlib.sha256(labels.read_bytes()).hexdigest() in page.read_text()
    assert "<b>Certified.</b> At least 85% of the 80 tasks" in page.read_text()
    assert "The target is met, with 80% confidence. The hash fits." in aicl("verify", page, labels)
    labels.write_bytes(labels.read_bytes().replace(b"disc", b"square", 1))
    assert "is not the export" in aicl.fails("verify", page, labels)
    page.write_text(page.read_text().replace('"accuracy": 0.85', '"accuracy": 0.99'))
    assert "does not show" in aicl.fails("verify", page)

    aicl("disconnect", project.id)
    assert instructions(project) == ("<p>Look closely.</p>", False)


@pytest.mark.slow
def test_errors_that_the_scores_miss_only_mean_more_labels(aicl, manager):
    project = started(aicl, manager, options=["--target", "90%", "--confidence", "99.99%"], hidden_errors=20)
    assert finish(aicl, project, step=8)["done"]
    assert len(project.submitted) > 45
    assert accuracy(aicl, project) >= 0.9


@pytest.mark.slow
def test_accepting_every_suggestion_certifies_nothing(aicl, manager):
    project = started(aicl, manager, options=["--budget", 10], hidden_errors=20)
    aicl.wait(project)
    project.label_picks(10)
    aicl.wait(project)
    accepted = [project.open().submit() for _ in range(66)]
    aicl("set", project.id, "--target", "90%", "--confidence", "99.99%")
    status = finish(aicl, project, most=12)
    assert accuracy(aicl, project) < 0.9
    assert (status["done"], status["target"]["stage"], aicl.records(project, "--certified")) == (False, "blocked", {})
    assert "counts 66 tasks" in status["target"]["obstacles"][0]
    aicl("report", project.id, "--output", aicl.home / "report.html")
    assert "Not certified" in (aicl.home / "report.html").read_text()

    for annotation in accepted:
        manager("DELETE", f"/api/annotations/{annotation['id']}")
    assert finish(aicl, project, step=8)["done"]
    assert accuracy(aicl, project) >= 0.9


@pytest.mark.slow
def test_the_reviews_of_someone_who_corrects_count(aicl, manager):
    project = started(aicl, manager, tasks=30, options=["--budget", 10])
    aicl.wait(project)
    project.label_picks(10)
    aicl.wait(project)
    for number in range(16):
        screen = project.open()
        [[shown]] = screen.ticked.values()
        screen.tick({"disc": "square", "square": "disc"}[shown] if number < 8 else shown).submit(seconds=0)
    aicl("set", project.id, *TARGET)
    assert aicl.wait(project)["target"]["by_people"] == 26
    assert aicl.wait(project)["done"]


@pytest.mark.slow
def test_a_finished_set_is_frozen_and_reopens_only_as_far_as_it_must(world, manager):
    with world.aicl().serving() as aicl:
        project = started(aicl, manager)
        finish(aicl, project, most=12)
    with world.aicl().serving() as aicl:
        finish(aicl, project)
        before, labelled = aicl.records(project, "--source", "model"), len(project.submitted)
        audited = aicl.coordinator.states.latest(project.id).target.verdict.audits[0].sample.units
        picks = [task for task in project.tasks().values() if task["annotations"] and task["id"] not in audited]
        for labels in (dict.fromkeys(project.truth, "disc"), project.truth):
            for task in picks:
                result = [choice(labels[task["id"]])]
                manager("PATCH", f"/api/annotations/{task['annotations'][0]['id']}", {"result": result})
            assert aicl.wait(project)["done"]
            assert aicl.records(project, "--source", "model") == before

        later = import_shapes(project, range(100, 160))
        assert (aicl.wait(project)["done"], instructions(project)) == (False, ("<p>Look closely.</p>", False))
        assert aicl.records(project, "--certified") == {}
        earlier = aicl.records(project, "--source", "expert").keys()
        assert finish(aicl, project)["done"]
        assert set() < aicl.records(project, "--source", "expert").keys() - earlier <= set(later)
        assert len(project.submitted) - labelled < 50

        aicl("set", project.id, "--target", "97%")
        assert not aicl.json("status", project.id)["done"]
        assert finish(aicl, project, step=8)["target"]["shown"] >= 0.97
        project.configure(config_of(label=["square", "disc", "star"]))
        assert not aicl.wait(project)["done"]


@pytest.mark.slow
def test_skipped_tasks_go_to_a_colleague_or_count_as_wrong(aicl, manager):
    project = started(aicl, manager, tasks=40)
    finish(aicl, project, most=12)
    while aicl.wait(project)["target"]["queued"]:
        project.open().skip()
    target = aicl.wait(project)["target"]
    assert (target["stage"], "pressed Skip" in target["obstacles"][0]) == ("blocked", True)
    colleague = manager.invite()
    while not aicl.wait(project)["done"]:
        screen = project.open(colleague)
        assert not screen.ticked
        screen.tick(project.truth[screen.task]).submit()


@pytest.mark.slow
def test_a_class_that_must_be_found_takes_more_labels_and_follows_a_rename(aicl, manager):
    project = started(aicl, manager)
    finish(aicl, project)
    for_accuracy = len(project.submitted)
    assert "has no class 'ring'" in aicl.fails("set", project.id, "--recall", "ring=90%")
    aicl("set", project.id, "--recall", "disc=95%")
    assert finish(aicl, project, step=8)["done"]
    assert len(project.submitted) > for_accuracy
    project.configure(config_of(label=["square", "circle"]))
    assert not aicl.wait(project)["done"]
    aicl("rename", project.id, "disc", "circle")
    status = aicl.wait(project)
    assert (status["done"], status["target"]["recall"]) == (True, {"circle": 0.95})
    assert aicl.json("set", project.id, "--target", "default")["recall"] == {}


@pytest.mark.slow
def test_with_no_target_the_status_gives_the_estimate_the_choices_and_a_curve_as_it_happened(aicl, manager):
    project, seen = started(aicl, manager, options=["--budget", 16]), []
    assert aicl.wait(project)["outlook"] is None
    for count in (10, *[1] * 6):
        project.label_picks(count, pace=6)
        outlook = aicl.wait(project)["outlook"]
        seen.append([len(project.submitted), round(outlook["accuracy"], 4)])
    assert aicl.json("report", project.id)["curve"] == seen[::2]
    labels = [choice["likely"] for choice in outlook["choices"]]
    assert ([choice["target"] for choice in outlook["choices"]], labels) == ([0.9, 0.95, 0.98, 0.99], sorted(labels))
    assert outlook["choices"][1]["hours"][1] == pytest.approx(outlook["choices"][1]["high"] * 6 / 3600, rel=0.3)
    assert "--target 95%" in aicl("status", project.id)
    assert "To certify 95% would take" in aicl.json("report", project.id)["advice"]
    assert "needs a target" in aicl.fails("set", project.id, "--recall", "disc=90%")
    assert "write it as a percentage, 95%" in aicl.fails("set", project.id, "--target", "95")

    for row in aicl.records(project, "--probabilities").values():
        chances = {name: row[f"probability:{name}"] for name in ("square", "disc")}
        assert chances[row["label"]] == (pytest.approx(row["score"], abs=0.05) if row["source"] == "model" else None)


def test_similar_skipped_picks_are_reported_and_a_class_that_is_added_gets_picks(aicl, manager):
    project = Project(manager, SHAPES)
    import_shapes(project, range(10), labelled=True)
    import_shapes(project, range(10, 30))
    plain = project.import_tasks([{"image": inline(drawing(seed))} for seed in range(12)], ["plain"] * 12)
    aicl("connect", project.id, "--budget", 10)
    for task in plain[:4]:
        project.open(task_id=task).skip()
    assert "a class may be missing" in str(aicl.wait(project)["notes"])

    project.configure(config_of(label=["square", "disc", "plain"]))
    assert "No image is labelled plain yet" in aicl.wait(project)["outlook"]["summary"]
    assert project.label_picks(3, pace=1).keys() <= set(plain)
    assert (aicl.wait(project)["labelling"]["queued"], accuracy(aicl, project)) == (0, 1)


def test_text_in_the_report_stays_text(aicl, manager):
    hostile = "</script><img src=x>"
    project = Project(manager, config_of(label=[hostile, "b"]), title=hostile)
    for task in project.import_tasks([{"image": inline(drawing(seed))} for seed in range(4)], [hostile, "b"] * 2):
        project.submit(task)
    aicl("connect", project.id, "--target", "100%", "--recall", f"{hostile}=100%")
    assert aicl.wait(project)["done"]
    aicl("report", project.id, "--output", page := aicl.home / "report.html")
    assert "<img" not in page.read_text()
    assert f"Missed images of {hostile}: at most 0" in aicl("verify", page)
