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


def test_middle_layers_keep_fewer_components_than_last_ones_and_weigh_the_same():
    vectors, _ = blobs([150, 150], width=400)
    pool = Pool({"model": vectors, "model 2/4 mean": vectors, "model 4/4 centre": vectors[:, :100]})
    views = pool.by_view(pool.features(slice(None)))
    assert [view.shape[1] for view in views] == [160, 32, 100]
    assert np.allclose([(view**2).sum(axis=1) for view in views], 1 / 3, atol=1e-5)
