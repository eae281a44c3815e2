"""Which rows would give each other's labels away, and so stay on one side of every held-out estimate."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from aicl.pool import NEAR_COPY_SIMILARITY, Pool
from aicl.questions import Flags, Ints

Groups = Mapping[int, str]
"""The name of the group, such as a patient, of each row that is in one."""


def are_kin(pool: Pool, groups: Groups, rows: Ints, others: Ints) -> Flags:
    """(rows, others): whether the two are near-copies, or in one group."""
    return (pool.features(rows) @ pool.features(others).T > NEAR_COPY_SIMILARITY) | in_one_group(groups, rows, others)


def in_one_group(groups: Groups, rows: Ints, others: Ints) -> Flags:
    if not groups:
        return np.zeros((len(rows), len(others)), dtype=bool)
    numbers = {name: number for number, row in enumerate(rows.tolist()) if (name := groups.get(row))}
    ours = np.array([numbers.get(groups.get(row, ""), -1) for row in rows.tolist()], dtype=int)
    return ours[:, None] == np.array([numbers.get(groups.get(row, ""), -2) for row in others.tolist()], dtype=int)


def with_their_groups(groups: Groups, rows: Collection[int]) -> set[int]:
    names = {groups[row] for row in rows if row in groups}
    return {*rows, *(row for row, name in groups.items() if name in names)}


def merged_groups(memberships: Iterable[tuple[int, str]]) -> Groups:
    """From pairs of a row and a name. Groups that share a row become one, under the first of their names."""
    names, first = DisjointSet(), dict[int, str]()
    for row, name in memberships:
        names.add(name)
        names.merge(first.setdefault(row, name), name)
    merged = {name: least for subset in names.subsets() for least in [min(subset)] for name in subset}
    return {row: merged[name] for row, name in first.items()}
