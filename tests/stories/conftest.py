"""Users' stories on the real backend, with Label Studio, the clock and the encoder in memory."""

import pytest

from tests.support.memory.world import World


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
