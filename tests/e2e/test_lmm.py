"""Pre-annotation by an LMM, which is a fake server reached through the real SDK."""

import random
import threading
import time
from collections import Counter

import pytest

from tests.support.fake_lmm import Fault
from tests.support.lmm_scene import EXAMPLES, TASKS, Scene
from tests.support.users import DIGIT_CONFIG, SMALL_ENCODER, Aicl, eventually


@pytest.fixture
def aicl(aicl_with_gemini):
    return aicl_with_gemini


@pytest.fixture
def scene(manager, gemini, digits):
    return Scene(manager, gemini, digits)


def test_gemini_gets_simtopkpc_prompts_and_decides_the_preannotations(aicl, manager, gemini, digits):
    config = DIGIT_CONFIG.replace('value="7"', 'value="7" hint="It may have a bar."')
    scene = Scene(manager, gemini, digits, config, expert_instruction="<p>Read the digit &amp; ignore smudges.</p>")
    project = scene.project
    assert scene.start(aicl, "--lmm-share", 0, "--describe", "0=A closed loop.")["requests"] == 0
    votes, vote_accuracy = project.preannotations(), project.accuracy(scene.labelled)

    dry_run = aicl.json("dry-run", project.id)
    assert (dry_run["checks"], dry_run["tasks"], gemini.seen) == (EXAMPLES, TASKS, [])
    aicl("set", project.id, "--lmm-share", "100%")
    report = aicl.wait(project)["lmm"]

    assert sorted(scene.asked) == sorted(scene.ids)
    assert set(scene.asked[:EXAMPLES]) == scene.labelled.keys()
    first, last = scene.asked[EXAMPLES : EXAMPLES + 10], scene.asked[-10:]
    assert max(votes[task]["score"] for task in first) < min(votes[task]["score"] for task in last)
    nearest_agrees = []
    for seen in gemini.seen:
        *examples, query = scene.tasks_in(seen)
        assert len(examples) == 3
        assert set(examples) <= scene.labelled.keys() - {query}
        for number, example in enumerate(examples, 1):
            statement = seen.parts[seen.parts.index(seen.images[number - 1]) + 1]
            assert f'experts have labelled image {number} as "{project.truth[example]}"' in statement
            assert f"Image {number} is similar to the query" in statement
        for told in ("Read the digit & ignore smudges.", '"7": It may have a bar.', '"0": A closed loop.'):
            assert told in seen.text
        nearest_agrees.append(project.truth[examples[0]] == project.truth[query])
    assert sum(nearest_agrees) > len(nearest_agrees) / 2

    assert vote_accuracy < 0.9
    assert project.accuracy(scene.labelled) >= 0.97
    assert report["accuracy"]["lmm"]["value"] == 1
    assert report["accuracy"]["vote"]["low"] < report["accuracy"]["vote"]["value"] < 1
    assert report["spend"] == pytest.approx(100 * (1500 * 0.30 + 40 * 2.50) / 1e6)
    assert dry_run["price"] == pytest.approx(report["spend"], rel=0.5)
    [real] = [
        seen for seen in gemini.seen if f"<the image of task {scene.tasks_in(seen)[-1]}>" == dry_run["prompt"][-2]
    ]
    assert [part for part in dry_run["prompt"] if not part.startswith("<the image")] == [
        p for p in real.parts if isinstance(p, str)
    ]
    assert "test-key" not in aicl.log + aicl("status", project.id)


def test_the_vote_appears_before_any_answer(aicl, scene):
    release = threading.Event()
    scene.server.respond = lambda seen: release.wait() and scene.rightly(seen)
    aicl("connect", scene.project.id, "--budget", EXAMPLES)
    eventually(lambda: len(scene.project.preannotations()) == TASKS)
    release.set()
    aicl.wait(scene.project)


def test_faults_and_a_kill_lose_nothing_and_repeat_only_what_was_in_flight(manager, fake_lmm, digits, tmp_path):
    scene, luck, answered = Scene(manager, fake_lmm, digits), random.Random(0), Counter()

    def unreliably(seen):
        if (lot := luck.random()) < 0.2:
            return Fault("busy", retry_after=1) if lot < 0.1 else Fault("broken")
        time.sleep(0.3)
        answered[scene.tasks_in(seen)[-1]] += 1
        return scene.rightly(seen)

    fake_lmm.respond = unreliably
    local = {"AICL_LMM": "openai:local-model", "AICL_LMM_URL": fake_lmm.url + "/v1", "AICL_LMM_CONCURRENCY": "4"}
    aicl = Aicl(tmp_path, manager, **SMALL_ENCODER, **local)
    with aicl.serving():
        aicl("connect", scene.project.id, "--budget", EXAMPLES, "--request-cap", 90)
        eventually(lambda: len(answered) > 50)
        aicl.process.kill()
    with aicl.serving():
        report = aicl.wait(scene.project)["lmm"]
        assert "cap of 90 requests" in report["stopped"]
        assert (report["spend"], report["requests"]) == (None, 90)
        assert answered.total() <= 90
        aicl("set", scene.project.id, "--request-cap", "default")
        assert aicl.wait(scene.project)["lmm"]["failures"] == {}
    assert answered.keys() == set(scene.ids)
    assert answered.total() <= len(scene.ids) + 4
    assert scene.project.accuracy(scene.labelled) >= 0.97
