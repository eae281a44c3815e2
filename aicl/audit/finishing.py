"""The way to a target: label the most doubtful while that pays, then freeze the rest and audit it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from aicl.audit.bound import draw_order
from aicl.audit.costs import audit_labels, cheapest_way, weights_for
from aicl.audit.target import Audit, Claim, Sample, Target, Verdict
from aicl.questions import Floats, Ints, Labels, has_class
from aicl.voting.predictions import Predictions

# Tasks that wait for experts. More would be chosen with fewer labels known; fewer could run out.
QUEUE_LENGTH = 20
# A waiting task keeps its place while it is among this many times that number of the most wanted.
KEPT_FACTOR = 2
# The moment to freeze is chosen as if there were only this share of the promised errors. Too early a start can be made
# up for by labels out of turn, and too late a one cannot.
OPTIMISM = 0.55
# In an audit, a label is checked out of turn if it is this many times as doubtful as the target allows on average.
OUT_OF_TURN = 3.0
# A class is searched for while the scores expect more than this share of its allowed misses.
SEARCH_ABOVE = 0.5
# Before an audit, the scores are trusted as if they had foretold this many errors rightly.
PRIOR_ERRORS = 3
# An unfinished audit is replaced once more than this share of it has gone, or was closed with no blind label.
MOST_LOST = 0.1
# The labels still needed are likely to be at least this times the estimate.
FORECAST_LOW = 0.4
# And at most this times it.
FORECAST_HIGH = 1.5
# The range is widened by this many labels each way, for the luck of the draw.
FORECAST_MARGIN = 20

Search = Callable[[str, Ints], Floats]
"""How much each of those rows looks like that class."""


class Forecast(NamedTuple):
    low: int
    likely: int
    high: int

    @classmethod
    def around(cls, labels: float, at_least: int, at_most: int) -> Forecast:
        likely = max(labels, at_least)
        low, high = FORECAST_LOW * likely - FORECAST_MARGIN, FORECAST_HIGH * likely + FORECAST_MARGIN
        return cls(*(min(round(count), at_most) for count in (max(low, at_least), likely, high)))


def forecast_for(target: Target, chances: Floats, allowed: int, audits_so_far: int, at_least: int = 0) -> Forecast:
    """For a target of accuracy alone, from the chances of error of all that people have not labelled."""
    if len(chances) <= allowed:
        return Forecast(0, 0, 0)
    _, labels = cheapest_way(chances[None], chances, [allowed], -math.log(target.risk(audits_so_far)))
    return Forecast.around(labels, at_least, len(chances))


class Group:
    """Units that experts can still be served, with their labels' chances of being wrong."""

    def __init__(
        self,
        plan: Plan,
        units: Sequence[int],
        frozen: Sequence[Labels] | None,
        allowed: dict[Claim, int],
        scale: float = 1,
    ) -> None:
        """`scale` is how many times as many errors as the scores promise are expected."""
        predictions, rows = plan.predictions, np.array([plan.rows[unit] for unit in units], dtype=int)
        self.units, self.rows, self.allowed = np.array(units, dtype=int), rows, allowed
        options = predictions.options_of(frozen) if frozen is not None else predictions.options_at(rows)
        chances = [1 - predictions.chance_of(rows, options)]
        for name in plan.verdict.target.recall:
            chance, ticked = predictions.chance_of_class(rows, name), predictions.ticks_class(options, name)
            # The bound on all errors could take in every find of a rare class, so people confirm those.
            rare = ticked.sum() < 2 * plan.verdict.bounds[None].allowed
            chances.append(chance if rare else chance * ~ticked)
        self.chances: Floats = 1 - (1 - np.array(chances)) ** scale
        self.doubts: Floats = (self.chances / (np.array([*allowed.values()])[:, None] + 1)).sum(axis=0)

    def most_doubtful(self, count: int) -> list[int]:
        return self._highest(self.doubts, count)

    def most_wanted(self, count: int, search: Search | None) -> list[int]:
        """The likeliest members of each class that has too many misses, in turns, or else the most doubtful."""
        claims = zip(self.allowed.items(), self.chances, strict=True)
        sought = [name for (name, most), chances in claims if name and chances.sum() > SEARCH_ABOVE * most]
        if not (search and sought):
            return self.most_doubtful(count)
        found = [self._highest(search(name, self.rows), count) for name in sought]
        return list(dict.fromkeys(unit for turn in zip(*found, strict=True) for unit in turn))[:count]

    def _highest(self, values: Floats, count: int) -> list[int]:
        """One unit of each row, since its label settles the vote on the copies. Those come last."""
        order = np.argsort(-values, kind="stable")
        copies = np.ones(len(order), dtype=bool)
        copies[np.unique(self.rows[order], return_index=True)[1]] = False
        return self.units[order[np.argsort(copies, kind="stable")[:count]]].tolist()


class Plan:
    """What experts should label next, and how much is left."""

    def __init__(self, verdict: Verdict, predictions: Predictions, rows: Mapping[int, int], audits_so_far: int) -> None:
        """`rows` gives the row in `predictions` of every unit that has no person's label and can be served."""
        self.verdict, self.predictions, self.rows, self._number = verdict, predictions, rows, audits_so_far
        self._labels = 0.0
        self._auditing: list[Group] = []
        self._fresh: Group | None = None
        self.ready_to_freeze = False
        self.stuck = verdict.unchecked - len(rows.keys() - verdict.frozen.keys())
        """Units that count as wrong and cannot be served."""
        if not verdict.met:
            self._share_out()

    @property
    def auditing(self) -> bool:
        return bool(self._auditing)

    def forecast(self, at_least: int = 0) -> Forecast:
        """Of the labels still needed."""
        if self.verdict.met:
            return Forecast(0, 0, 0)
        return Forecast.around(self._labels, max(at_least, 1), len(self.rows))

    def top_up(self, waiting: Sequence[int], length: int = QUEUE_LENGTH, search: Search | None = None) -> list[int]:
        """The new queue. Those that are `waiting` keep their places while they are still wanted."""
        most, wanted = KEPT_FACTOR * length, list[int]()
        for group in self._auditing:
            # Checking a label that the vote has come to doubt removes an error, which counts for every draw.
            doubted = int((group.doubts * len(group.units) > OUT_OF_TURN).sum())
            wanted += [*group.most_doubtful(min(doubted, most)), *group.units[:most].tolist()]
        wanted += self._fresh.most_wanted(most, search) if self._fresh else []
        return list(dict.fromkeys([*(unit for unit in waiting if unit in wanted), *wanted]))[:length]

    def freeze(self, rng: np.random.Generator) -> Sample:
        """The present predictions of the units that no audit covers. `rng` must owe nothing to the data."""
        assert self._fresh is not None
        group, verdict = self._fresh, self.verdict
        weights = weights_for(group.doubts).round(3)
        order = draw_order(weights, rng)
        labels = list(map(self.predictions.labels, group.rows[order]))
        scores = np.maximum(1 - group.chances[0][order], 0).round(4).tolist()
        classes = list(verdict.target.recall)
        return Sample(
            self._number,
            classes,
            verdict.data.size,
            group.units[order].tolist(),
            labels,
            weights[order].tolist(),
            scores,
        )

    def _share_out(self) -> None:
        """Each audit gets the errors that the set was allowed in its time. The newest units get what is left."""
        verdict, whole = self.verdict, self._allowed()
        left, covered = dict(whole), set[int]()
        fresh = bool(self.rows.keys() - verdict.frozen.keys())
        for audit in verdict.audits:
            allowed = dict(left)
            if fresh or audit is not verdict.audits[-1]:
                # Rounded down, or the later units would take an error that this audit was allowed, and reopen it.
                later = max(verdict.data.size - audit.sample.set_size, 0)
                allowed = {claim: max(left[claim] - whole[claim] * later // verdict.data.size, 0) for claim in left}
            most = {claim: min(audit.most[claim], len(audit.standing)) for claim in left}
            unmet = [claim for claim in left if most[claim] > allowed[claim]]
            if unmet and self._is_spoiled(audit):
                continue
            covered.update(audit.standing)
            left = {claim: left[claim] - min(most[claim], allowed[claim]) for claim in left}
            if unmet and (units := [unit for unit in audit.standing if unit in self.rows]):
                scale = (PRIOR_ERRORS + audit.evidence[None].found) / (PRIOR_ERRORS + audit.foretold)
                self._carry_on(audit, Group(self, units, [audit.standing[unit] for unit in units], allowed, scale))
        if len(units := [unit for unit in self.rows if unit not in covered]) > min(left.values()):
            self._start(Group(self, units, None, left))

    def _allowed(self) -> dict[Claim, int]:
        """Less what the stuck units take. If they would take more than all, they have to be dealt with anyway."""
        verdict = self.verdict
        allowed = {claim: bound.allowed for claim, bound in verdict.bounds.items()}
        unfrozen = np.array([row for unit, row in self.rows.items() if unit not in verdict.frozen], dtype=int)
        for name in verdict.target.recall if len(unfrozen) > len(verdict.frozen) else ():
            found = sum(has_class(labels, name) for labels in verdict.data.given.values())
            to_come = self.predictions.ticks_class(self.predictions.options_at(unfrozen), name).sum()
            allowed[name] = max(allowed[name], verdict.target.allowed(name, found + int(to_come)))
        return {claim: most - self.stuck if most >= self.stuck else most for claim, most in allowed.items()}

    def _is_spoiled(self, audit: Audit) -> bool:
        servable = sum(unit in self.rows for unit in audit.standing)
        lost = int((~audit.judged).sum()) - servable
        return lost > MOST_LOST * len(audit.judged) and servable > lost / 2

    def _carry_on(self, audit: Audit, group: Group) -> None:
        self._auditing.append(group)
        in_turn = group.doubts * len(group.units) <= OUT_OF_TURN
        draws = [0.0]
        for chances, (claim, most) in zip(group.chances, group.allowed.items(), strict=True):
            wealth = audit.evidence[claim].wealth_in_turn(most + 1)
            wanted = -math.log(audit.risk) - wealth if audit.most[claim] > most else 0
            draws.append(audit_labels(chances[in_turn], group.doubts[in_turn], most, wanted))
        self._labels += int((~in_turn).sum()) + max(draws)

    def _start(self, group: Group) -> None:
        target, self._fresh = self.verdict.target, group
        risk = target.risk(self._number)
        cheapest = partial(
            cheapest_way, doubts=group.doubts, allowed=[*group.allowed.values()], evidence_wanted=-math.log(risk)
        )
        self._labels += cheapest(group.chances)[1]
        first, labels = cheapest(OPTIMISM * group.chances)
        # For a few units, labelling all but those allowed is as cheap, and spends none of the risk.
        self.ready_to_freeze = first <= QUEUE_LENGTH / 4 and labels < len(group.units) - min(group.allowed.values()) - 1
