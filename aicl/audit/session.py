"""Finishing a pool in memory, as the library and the benchmarks do. The service keeps the same things in its store."""

from collections.abc import Collection, Mapping

import numpy as np

from aicl.audit.finishing import Plan
from aicl.audit.target import DataSet, Sample, Target, Verdict
from aicl.questions import Labels
from aicl.voting.predictions import Predictions

# The vote is refitted after every so many labels. The service does it as often as it can.
LABELS_PER_REFIT = 10


class Session:
    def __init__(self, size: int, rng: np.random.Generator | None = None) -> None:
        self._size, self._rng = size, rng or np.random.default_rng()
        self.samples: list[Sample] = []

    def verdict(self, target: Target, given: Mapping[int, Labels]) -> Verdict:
        return Verdict(target, DataSet(self._size, given, self.samples))

    def plan(
        self, target: Target, given: Mapping[int, Labels], predictions: Predictions, skipped: Collection[int] = ()
    ) -> Plan:
        rows = {row: row for row in range(self._size) if row not in given and row not in skipped}
        return Plan(self.verdict(target, given), predictions, rows, len(self.samples))

    def advance(
        self, target: Target, given: Mapping[int, Labels], predictions: Predictions, skipped: Collection[int] = ()
    ) -> Plan:
        """The plan, after starting an audit if it is time for one."""
        if (plan := self.plan(target, given, predictions, skipped)).ready_to_freeze:
            self.samples.append(plan.freeze(self._rng))
            return self.plan(target, given, predictions, skipped)
        return plan
