import numpy as np

from aicl.pool import CHUNK_ROWS, FITTED_ROWS, Pool
from tests.support.synthetic import blobs


def test_a_streamed_pool_reads_little_at_a_time_and_extends_along_its_axes():
    vectors, _ = blobs([5000, 5000])
    sizes = []

    def read(rows):
        sizes.append(len(rows))
        return {"view": vectors[rows % len(vectors)]}

    pool = Pool.streamed(read, len(vectors))
    assert max(sizes) <= max(CHUNK_ROWS, FITTED_ROWS)
    assert np.array_equal(pool.views, Pool({"view": vectors}).views)

    sizes.clear()
    longer = pool.extended(read, len(vectors) + 10)
    assert (sizes, len(pool)) == ([10], len(vectors))
    assert np.allclose(longer.views, np.concatenate([pool.views, pool.views[:10]]), atol=1e-5)
