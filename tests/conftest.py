import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from tests.support.fake_lmm import FakeLmm

pytest.register_assert_rewrite("tests.support.users")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture
def fake_lmm():
    with FakeLmm().serving() as server:
        yield server
