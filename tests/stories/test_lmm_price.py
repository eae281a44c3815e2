"""No run of the LMM starts by the way: its price comes first."""

import pytest

from tests.support.drawings import SHAPES, import_shapes
from tests.support.fake_lmm import Gallery, answer
from tests.support.users import Project


@pytest.fixture
def project(manager, fake_lmm):
    project = Project(manager, SHAPES)
    import_shapes(project, range(4), labelled=True)
    import_shapes(project, range(4, 12))
    fake_lmm.respond = lambda seen: answer("square" if Gallery.is_reddish(seen.images[-1]) else "disc")
    return project


@pytest.fixture
def aicl(aicl_with_gemini):
    return aicl_with_gemini


def sent_only_once_approved(aicl, project, lmm, cause):
    """Returns the number of requests that were priced."""
    before = len(lmm.seen)
    report = aicl.wait(project)["lmm"]
    assert len(lmm.seen) == before
    assert cause in report["held"]
    assert report["estimate"]["summary"] in aicl.words("status", project.id)
    assert "for about US$0.0" in aicl.words("approve", project.id, "--yes")
    assert aicl.wait(project)["lmm"]["held"] is None
    assert len(lmm.seen) > before
    return report["estimate"]["checks"] + report["estimate"]["tasks"]


def test_a_new_description_waits_and_the_paid_answers_go_on_counting(aicl, project, fake_lmm):
    aicl("connect", project.id, "--budget", 4)
    aicl.wait(project)
    with_answers = aicl.records(project)
    aicl("set", project.id, "--describe", "disc=round")
    aicl("connect", project.id)
    aicl.wait(project)
    assert (len(fake_lmm.seen), aicl.records(project)) == (12, with_answers)
    assert sent_only_once_approved(aicl, project, fake_lmm, "The prompt has changed") == 12
    assert len(fake_lmm.seen) == 24


def test_preannotating_early_waits(aicl, project, fake_lmm):
    aicl("connect", project.id, "--budget", 6)
    aicl("preannotate", project.id)
    assert fake_lmm.seen == []
    sent_only_once_approved(aicl, project, fake_lmm, "before the budget is spent")


def test_a_restart_with_an_lmm_waits(world, project, fake_lmm, with_gemini):
    with world.aicl().serving() as aicl:
        aicl("connect", project.id, "--budget", 4)
        aicl.wait(project)
    with world.aicl(**with_gemini).serving() as aicl:
        sent_only_once_approved(aicl, project, fake_lmm, "has not used the server's present LMM")


def test_the_price_shows_while_picks_are_labelled_and_the_run_then_starts(aicl, project, fake_lmm):
    aicl("connect", project.id, "--budget", 6)
    aicl("set", project.id, "--describe", "disc=round")
    assert "Once the budget is spent: 12 requests to gemini" in aicl.words("wait", project.id)
    project.label_picks(2)
    aicl.wait(project)
    assert len(fake_lmm.seen) == 12


def test_the_dry_run_takes_the_share_and_the_cap_into_account(aicl, project, fake_lmm):
    aicl("connect", project.id, "--budget", 4, "--lmm-share", 0, "--spend-cap", 0.005)
    aicl.wait(project)
    capped = aicl.json("dry-run", project.id)
    assert capped["price"] <= 0.005
    assert 0 < capped["requests"] == 12 - capped["beyond_cap"] < 12
    typed = aicl.json("dry-run", project.id, "--lmm-share", "50%", "--spend-cap", 1)
    assert (typed["checks"], typed["tasks"], typed["beyond_cap"], fake_lmm.seen) == (4, 4, 0, [])
    assert "lmm_share" in aicl.fails("dry-run", project.id, "--lmm-share", "lots")
