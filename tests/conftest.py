import gc

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from ml_backend.demo.samples import digit_images
from ml_backend.engine.processes import OBJECTS_PER_COLLECTION
from tests.support.fake_lmm import FakeLmm
from tests.support.programs import new_label_studio
from tests.support.users import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish():
    """As in a worker: with this much imported, full collections would take a good part of the time."""
    gc.freeze()
    gc.set_threshold(OBJECTS_PER_COLLECTION)


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture(scope="session")
def label_studio(tmp_path_factory):
    server = new_label_studio(tmp_path_factory.mktemp("label-studio"))
    with server.started():
        yield server


@pytest.fixture(scope="session")
def digits():
    return digit_images(300)


@pytest.fixture
def project(manager):
    return Project(manager)


@pytest.fixture
def fake_lmm():
    with FakeLmm().serving() as server:
        yield server
