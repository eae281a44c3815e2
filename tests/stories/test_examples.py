from collections import Counter

import pytest

from tests.support.users import choice, chosen

pytestmark = pytest.mark.slow


def test_edits_deletions_and_corrections_change_the_examples(aicl, manager, project, digits):
    aicl("connect", project.id, "--budget", 6)
    project.upload([digit for digit in digits if digit[1] in "04"])
    aicl.wait(project)
    annotations = project.label_picks(6)
    aicl.wait(project)
    assert project.accuracy(annotations) == 1

    zeros = [annotation for task, annotation in annotations.items() if project.truth[task] == "0"]
    for annotation in zeros:
        manager("PATCH", f"/api/annotations/{annotation['id']}", {"result": [choice("8")]})
    manager.pause(0)
    assert {chosen(p) for p in project.preannotations(annotations).values()} == {"4", "8"}

    fours = [(task, p) for task, p in project.preannotations(annotations).items() if project.truth[task] == "4"]
    for task, prediction in fours[:12]:
        project.submit(task, [choice("9", origin="prediction-changed")], prediction["id"])
    labelling = aicl.wait(project)["labelling"]
    assert (labelling["labelled"], labelling["reviewed"]) == (6, 12)
    now = project.predictions()
    assert Counter(chosen(now[task]) for task, _ in fours[12:]).most_common(1)[0][0] == "9"

    manager("DELETE", f"/api/annotations/{zeros[0]['id']}")
    labelling = aicl.wait(project)["labelling"]
    assert (labelling["labelled"], labelling["queued"]) == (5, 1)


def test_the_managers_word_and_bulk_accepted_predictions(aicl, manager, project, digits):
    aicl("connect", project.id, "--budget", 20)
    ids = project.upload(digits[:80])
    theirs = {"task": ids[0], "result": [choice("3")], "score": 0.5, "model_version": "another model"}
    theirs = manager("POST", "/api/predictions", theirs)
    aicl.wait(project)
    labelled = project.label_picks(5)
    aicl("preannotate", project.id)
    blank = project.open_picks()
    assert blank
    assert len(project.preannotations(labelled)) + len(blank) == 75

    accepted = list(project.preannotations(labelled))[:20]
    project.accept_in_bulk(accepted)
    labelling = aicl.wait(project)["labelling"]
    assert (labelling["labelled"], labelling["reviewed"]) == (5, 0)
    assert {aicl_row["source"] for task, aicl_row in aicl.exported(project).items() if task in accepted} == {"bulk"}
    assert manager("GET", f"/api/predictions/{theirs['id']}")["updated_at"] == theirs["updated_at"]
