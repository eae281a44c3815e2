"""Users' stories on the real backend, with Label Studio, the clock and the encoder in memory."""

from itertools import count

import numpy as np
import pytest

from tests.support.memory.world import World


@pytest.fixture(autouse=True)
def seeded_audits(monkeypatch):
    """Audits are drawn by chance, so a story would otherwise take another course each time."""
    new_generator, seeds = np.random.default_rng, count()
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed=None: new_generator(next(seeds) if seed is None else seed)
    )


@pytest.fixture
def world(tmp_path):
    with World(tmp_path).networked() as world:
        yield world


@pytest.fixture
def manager(world):
    return world.manager


@pytest.fixture
def aicl(world):
    with world.aicl().serving() as backend:
        yield backend


@pytest.fixture
def with_gemini(fake_lmm):
    """The variables of a backend that has an LMM."""
    return {"AICL_LMM": "gemini", "AICL_LMM_URL": fake_lmm.url, "GEMINI_API_KEY": "test-key"}


@pytest.fixture
def aicl_with_gemini(world, with_gemini):
    with world.aicl(**with_gemini).serving() as backend:
        yield backend
