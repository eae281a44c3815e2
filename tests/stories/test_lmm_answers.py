"""What is asked of an LMM, and what becomes of its answers. It is a fake server, reached through the real SDK."""

import random

import pytest

from tests.support.fake_lmm import Fault, Say, answer
from tests.support.lmm_scene import EXAMPLES, TASKS, Scene
from tests.support.users import chosen

pytestmark = pytest.mark.slow


@pytest.fixture
def aicl(aicl_with_gemini):
    return aicl_with_gemini


@pytest.fixture
def scene(manager, fake_lmm, digits):
    return Scene(manager, fake_lmm, digits)


def test_an_answer_is_paid_for_once(aicl, manager, scene):
    project = scene.project
    scene.start(aicl)
    reviewed, prediction = next(iter(project.preannotations().items()))
    project.submit(reviewed, parent=prediction["id"])
    project.import_tasks([project.tasks()[scene.ids[-1]]["data"]])
    assert aicl.wait(project)["preannotation"]["done"] == TASKS
    assert len(scene.asked) == EXAMPLES + TASKS

    # Only the answers that rested on a label are asked again when that label is withdrawn.
    withdrawn = scene.ids[0]
    rested = {scene.tasks_in(seen)[-1] for seen in scene.server.seen if withdrawn in scene.tasks_in(seen)[:-1]}
    aicl("set", project.id, "--budget", EXAMPLES - 1)
    manager("DELETE", f"/api/annotations/{scene.labelled[withdrawn]['id']}")
    aicl.wait(project)
    assert rested - {reviewed} <= set(scene.asked[EXAMPLES + TASKS :]) <= rested | {reviewed}


def test_an_lmm_that_adds_nothing_is_stopped_and_changes_nothing(aicl, scene):
    scene.start(aicl, "--lmm-share", 0)
    votes = scene.project.predictions()
    scene.server.respond = lambda seen: answer(
        str(random.Random(scene.tasks_in(seen)[-1] - scene.ids[0]).randrange(10)), 1
    )
    aicl("set", scene.project.id, "--lmm-share", 1)
    assert "adds nothing" in aicl.wait(scene.project)["lmm"]["stopped"]
    assert len(scene.asked) == EXAMPLES
    assert {t: p["result"] for t, p in scene.project.predictions().items()} == {
        t: p["result"] for t, p in votes.items()
    }


def test_unusable_answers_leave_the_vote_and_are_counted(aicl, scene):
    scene.start(aicl, "--lmm-share", 0)
    votes = scene.project.predictions()
    replies = [Say("", "blocked"), Say(""), Say('{"answer": "1"}', "length"), answer("eleven"), Say("I'd rather not.")]
    spoiled = dict(zip(scene.ids[EXAMPLES:], replies * 2, strict=False))
    scene.server.respond = lambda seen: spoiled.get(scene.tasks_in(seen)[-1]) or scene.rightly(seen)
    aicl("set", scene.project.id, "--lmm-share", 1)
    causes = ["refused or blocked", "empty answer", "cut off", "off-list answer", "no class named"]
    assert aicl.wait(scene.project)["lmm"]["failures"] == dict.fromkeys(causes, 2)
    assert all(chosen(scene.project.predictions()[task]) == chosen(votes[task]) for task in spoiled)


def test_the_share_and_the_spend_cap_limit_what_is_sent(aicl, scene):
    scene.start(aicl, "--lmm-share", "25%")
    assert len(scene.asked) == EXAMPLES + TASKS // 4
    aicl("set", scene.project.id, "--lmm-share", 1, "--spend-cap", 0.05)
    report = aicl.wait(scene.project)["lmm"]
    assert "spend cap of US$0.05" in report["stopped"]
    assert 0.04 < report["spend"] <= 0.05
    assert report["requests"] == len(scene.asked) < EXAMPLES + TASKS
    aicl("set", scene.project.id, "--spend-cap", 1)
    assert aicl.wait(scene.project)["lmm"]["stopped"] is None
    assert sorted(scene.asked) == sorted(scene.ids)


@pytest.mark.parametrize(("fault", "message"), [("bad key", "Correct GEMINI_API_KEY"), ("no quota", "quota")])
def test_a_bad_key_or_spent_quota_pauses_the_project(aicl, scene, caplog, fault, message):
    scene.server.respond = lambda seen: Fault(fault)
    report = scene.start(aicl)
    assert message in report["stopped"]
    assert (report["spend"], report["requests"], len(scene.project.preannotations())) == (0, 0, TASKS)
    assert len(scene.asked) <= 8
    assert caplog.text.count("LMM paused") == 1
    scene.server.respond = scene.rightly
    aicl("retry", scene.project.id)
    assert scene.project.accuracy(scene.labelled) >= 0.97
