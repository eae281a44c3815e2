import numpy as np
import pytest

from aicl import inspection
from aicl.pool import NEAR_COPY_SIMILARITY, Pool
from aicl.vote import Vote
from tests.support.synthetic import blobs, examples_for, question_for

VECTORS, GROUPS = blobs([150] * 4, spread=0.7)


def test_the_map_keeps_groups_together_beyond_its_landmarks(monkeypatch):
    monkeypatch.setattr(inspection, "MAP_LANDMARKS", 120)
    positions = inspection.map_positions(Pool({"view": VECTORS}))
    centres = np.array([positions[group == GROUPS].mean(axis=0) for group in range(4)])
    assert (np.linalg.norm(positions[:, None] - centres, axis=2).argmin(axis=1) == GROUPS).mean() > 0.97
    assert 0 <= positions.min() < positions.max() <= 1


@pytest.mark.parametrize("size", [1, 2, 6])
def test_tiny_pools(size):
    pool = Pool({"view": VECTORS[:size]})
    assert np.isfinite(inspection.map_positions(pool)).all()
    assert len(set(inspection.near_copy_groups(pool))) == len(inspection.loneliest(pool, 9)) == size


@pytest.mark.parametrize("largest_bucket", [2000, 400])
def test_near_copies_and_outliers(monkeypatch, largest_bucket):
    monkeypatch.setattr(inspection, "LARGEST_BUCKET", largest_bucket)
    pool = Pool({"view": np.vstack([VECTORS, VECTORS[:20] + 1e-3, -VECTORS.mean(axis=0)])})
    groups = inspection.near_copy_groups(pool)
    assert (groups[600:620] == groups[:20]).all()
    assert len(set(groups)) == 601
    assert inspection.loneliest(pool, 1) == [620]


@pytest.mark.parametrize("examples", [100, 300])
def test_wrong_labels_head_the_suspects_with_the_right_one_suggested(examples):
    flipped = set(range(5, examples, 10))
    given = np.array([(group + (row in flipped)) % 4 for row, group in enumerate(GROUPS)])
    vote = Vote(Pool({"view": VECTORS}), [question_for(GROUPS)], examples_for(range(examples), given))
    top = inspection.label_doubts(vote)[: len(flipped)]
    assert {row: label for row, _, label, _ in top} == {row: (f"class {GROUPS[row]}",) for row in flipped}


def test_a_rare_class_that_the_vote_misses_is_not_suspect_but_a_slip_in_a_clear_one_is():
    given = np.where((np.arange(len(GROUPS)) % 4 == 0) & (GROUPS == 0), 4, GROUPS)
    slip = int(np.flatnonzero(GROUPS == 1)[0])
    given[slip] = 2
    vote = Vote(Pool({"view": VECTORS}), [question_for(given)], examples_for(range(200), given))
    assert sum(likelihood < 0.1 for *_, likelihood in inspection.label_doubts(vote)) > 2
    assert [row for row, *_ in inspection.suspect_labels(vote)] == [slip]


@pytest.mark.parametrize("spread", [0.1, 0.7, 3])
@pytest.mark.parametrize("at_once", [7, 200])
def test_the_outliers_are_those_that_comparing_every_pair_finds(monkeypatch, spread, at_once):
    monkeypatch.setattr(inspection, "COMPARED_AT_ONCE", at_once)
    monkeypatch.setattr("aicl.pool.CHUNK_ROWS", 100)
    pool = Pool({"view": blobs([400, 300, 40, 5], spread=spread)[0]})
    similarity = pool.unwhitened(slice(None)) @ pool.unwhitened(slice(None)).T
    nearest = similarity.max(axis=1, where=similarity <= NEAR_COPY_SIMILARITY, initial=-1)
    assert nearest[inspection.loneliest(pool, 12)] == pytest.approx(np.sort(nearest)[:12], abs=1e-5)
