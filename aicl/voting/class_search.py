"""Ranking images by how much they look like one class, to find the last few of a rare one."""

from collections.abc import Mapping

import numpy as np
from scipy.linalg import solve

from aicl.pool import MAX_COMPARED, Pool, row_chunks
from aicl.questions import Floats, Ints, Labels, has_class

# How fast the kernel falls with distance. It is steeper than the vote's, since a rare class lies in small pockets.
DECAY = 3.0
# The variance of label noise.
NOISE = 0.3


def likeness_to_class(pool: Pool, examples: Mapping[int, Labels], name: str, rows: Ints) -> Floats:
    """Kernel regression of that class against all others. It only ranks the rows, and is no probability."""
    members = {row for row, labels in examples.items() if has_class(labels, name)}
    groups = (np.array(sorted(group), dtype=int) for group in (members, examples.keys() - members))
    known = np.concatenate([pool.sample(group, MAX_COMPARED // 2) for group in groups])
    features = pool.features(known)

    def kernel(others: Floats) -> Floats:
        return np.exp(DECAY * (others @ features.T - 1))

    is_member = np.isin(known, list(members)).astype(float)
    weights = solve(kernel(features) + NOISE * np.eye(len(known)), is_member, assume_a="pos")
    return np.concatenate([kernel(pool.features(rows[chunk])) @ weights for chunk in row_chunks(len(rows))])
