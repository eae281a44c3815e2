import pytest

from ml_backend.config.lanes import Lane
from ml_backend.label_studio import client
from tests.support.drawings import SHAPES, import_shapes
from tests.support.users import Project


@pytest.mark.slow
def test_importing_first_with_labels_that_count_towards_the_default_budget(aicl, project, digits):
    ids = project.upload(digits[:120])
    for task in ids[:5]:
        project.submit(task)
    aicl("connect", project.id)
    labelling = aicl.wait(project)["labelling"]
    assert (labelling["labelled"], labelling["budget"]) == (5, 12)
    labelled = [*ids[:5], *project.label_picks(7)]
    aicl.wait(project)
    assert len(project.preannotations(labelled)) == 108

    aicl("set", project.id, "--budget", "15%")
    assert aicl.wait(project)["labelling"]["queued"] == 6
    labelled += project.label_picks(6)
    aicl.wait(project)
    assert len(project.preannotations(labelled)) == 102
    assert not project.open_picks()


def test_skipped_and_deleted_picks_are_replaced(aicl, manager, project, digits):
    aicl("connect", project.id, "--budget", 6)
    project.upload(digits[:60])
    aicl.wait(project)
    picks = project.open_picks()
    skipped = project.next()["id"]
    project.submit(skipped, [], was_cancelled=True)
    deleted = project.next()["id"]
    manager("DELETE", f"/api/tasks/{deleted}")
    del project.truth[deleted]

    manager.pause(0)
    assert len(project.open_picks() - {skipped}) == len(project.open_picks()) == 6
    assert picks - {skipped, deleted} < project.open_picks()
    labelled = project.label_picks(6)
    aicl.wait(project)
    assert project.preannotations(labelled).keys() == project.truth.keys() - labelled.keys()


def test_picks_are_chosen_again_when_more_arrives(aicl, project, digits):
    aicl("connect", project.id, "--budget", 60)
    project.upload([digit for digit in digits if digit[1] in "01"])
    aicl.wait(project)
    opened = project.next()
    project.upload([digit for digit in digits[:150] if digit[1] not in "01"])
    aicl.wait(project)
    assert len({project.truth[task] for task in project.open_picks()}) >= 7
    project.submit(opened["id"], parent=opened["predictions"][0]["id"])
    assert aicl.wait(project)["labelling"]["labelled"] == 1


def test_the_queue_never_holds_more_blanks_than_the_budget_has_left(world, aicl, manager):
    """Checked after each write, since the backend could be cut off there."""
    project, blanks, picks = Project(manager, SHAPES), [], []

    def watch(request):
        reply = world.label_studio(request)
        if request.method != "GET" and "predictions" in request.url.path:
            blanks.append(sum(not prediction["result"] for prediction in project.predictions().values()))
        return reply

    world.servers[manager.url] = watch
    aicl("connect", project.id, "--budget", 6)
    for seeds in (range(12), range(12, 40)):
        import_shapes(project, seeds, dark=len(seeds) > 12)
        aicl.wait(project)
        picks.append(project.open_picks())
    assert picks[0] != picks[1]
    assert max(blanks) == 6


def test_an_edition_that_may_shuffle_the_queue_is_named_before_the_first_label(aicl, world, project, digits):
    world.label_studio.release["edition"] = "Enterprise"
    project.upload(digits[:20])
    aicl("connect", project.id)
    problem = aicl.wait(project)["ordering_problem"]
    assert "only while the project has a single member" in problem
    assert "Label Tasks As Displayed" in problem


@pytest.mark.slow
def test_picks_are_offered_while_a_large_project_is_still_being_read(aicl, world, project, digits, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 20)
    project.upload(digits[:120])
    read, labelled, scores = client.LabelStudio.tasks, [], []

    def pages_while_others_work(label_studio, *arguments):
        for number, page in enumerate(read(label_studio, *arguments)):
            if number == 3 and not labelled:
                while aicl.coordinator.dispatchers[Lane.EMBED].step() | aicl.runner.run_one(Lane.EMBED):
                    pass
            if number == 5 and not labelled:
                first = project.next()
                scores.extend(prediction["score"] for prediction in first["predictions"])
                labelled.append(project.submit(first["id"])["task"])
            yield page

    monkeypatch.setattr(client.LabelStudio, "tasks", pages_while_others_work)
    aicl("connect", project.id, "--budget", 10)
    assert aicl.wait(project)["labelling"]["labelled"] == len(labelled) == 1
    assert scores == [pytest.approx(0, abs=0.01)]
    labelled += project.label_picks(9)
    aicl.wait(project)
    assert len(project.preannotations(labelled)) == 110
