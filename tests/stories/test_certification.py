import json

import pytest

from tests.support.users import Project, choice

pytestmark = pytest.mark.slow

BOUND = ["--error", "20%", "--confidence", "80%"]


@pytest.fixture
def ready(aicl, manager, digits):
    """A project of 120 pre-annotations, and its examples."""
    project = Project(manager)
    ids = project.upload([digit for digit in digits if digit[1] in "01467"][:140])
    for task in ids[:20]:
        project.submit(task)
    aicl("connect", project.id, "--budget", 20)
    return project, ids[:20]


def test_a_blind_audit_certifies_labels_that_then_stay_as_they_were(aicl, manager, ready):
    project, examples = ready
    assert "Nothing can be certified" in aicl.fails("certify", project.id, "--error", "1%")
    assert "needs 14 labels" in aicl.fails("certify", project.id, *BOUND, "--max-labels", 5)
    plan = aicl.json("certify", project.id, *BOUND, "--dry-run")
    before = project.preannotations()
    assert len(before) == 120
    project.agree_with_the_preannotations()

    assert aicl.json("certify", project.id, *BOUND) == plan
    assert "under way" in aicl.fails("certify", project.id, *BOUND)
    audited = project.label_picks(plan["labels"], pace=0)
    status = aicl.wait(project)
    [audit] = status["audits"]
    assert (audit["state"], audit["labelled"], status["labelling"]["labelled"]) == ("certified", plan["labels"], 20)
    certified = {task for task, row in aicl.exported(project).items() if row["certified"] == "true"}
    assert len(certified) == audit["certified"] > 50
    assert not certified & {*audited, *examples}

    # The experts change their minds about every example, and only the uncertified pre-annotations follow.
    for task in [*examples, *audited]:
        [annotation] = manager("GET", f"/api/tasks/{task}/annotations")
        manager("PATCH", f"/api/annotations/{annotation['id']}", {"result": [choice("9")]})
    [later] = project.import_tasks([project.tasks()[min(certified)]["data"]])
    assert aicl.wait(project)["audits"] == [audit]
    now = project.preannotations()
    assert all(
        (now[task]["result"], now[task]["score"]) == (before[task]["result"], before[task]["score"])
        for task in certified
    )
    assert now[later]["result"][0]["value"]["choices"] == ["9"]
    aicl("export", project.id, "--certified", "--output", aicl.home / "certified.jsonl")
    assert {
        json.loads(line)["task_id"] for line in (aicl.home / "certified.jsonl").read_text().splitlines()
    } == certified


def test_skipped_and_deleted_tasks_count_as_wrong_and_a_second_look_costs_more(aicl, manager, ready):
    project, examples = ready
    plan = aicl.json("certify", project.id, *BOUND)
    deleted = project.next()["id"]
    manager("DELETE", f"/api/tasks/{deleted}")
    del project.truth[deleted]
    for _ in range(plan["labels"] - 3):
        project.submit(project.next()["id"], [], was_cancelled=True)
    audited = project.label_picks(2, pace=0)
    [audit] = aicl.wait(project)["audits"]
    assert (audit["state"], audit["unjudged"], audit["certified"]) == ("failed", plan["labels"] - 2, 0)
    assert "skipped, deleted" in aicl("status", project.id)
    assert project.accuracy([*examples, *audited]) > 0.8

    assert aicl.json("certify", project.id, *BOUND)["labels"] > plan["labels"]
    aicl("certify", project.id, "--cancel")
    assert aicl.wait(project)["audits"][-1]["state"] == "cancelled"
    assert project.accuracy([*examples, *audited]) > 0.8
