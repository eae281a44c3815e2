import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml_backend.sync.publisher import BULK_SIZE, bulk_imports


@pytest.mark.parametrize(
    ("tasks", "sizes"),
    [(1500, [1500]), (10_000, [1000, 9000]), (100_000, [1000, 19_000, 40_000, 40_000])],
)
def test_passes_that_end_after_each_import_make_the_same_imports_as_one(tasks, sizes):
    assert list(map(len, bulk_imports(range(tasks), tasks, 0))) == sizes
    published = 0
    for size in sizes:
        assert len(bulk_imports(range(published, tasks), tasks, published)[0]) == size
        published += size


@given(st.integers(1, 150_000), st.integers(0, 10_000))
def test_each_prediction_is_sent_once_in_order_and_no_import_is_too_large(new, published):
    parts = bulk_imports(range(new), new + published, published)
    assert [one for part in parts for one in part] == list(range(new))
    assert all(0 < len(part) <= BULK_SIZE for part in parts)
