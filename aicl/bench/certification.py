"""Checking what the manager is told, certificates above all, against a data set's own labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aicl.audit.subset import design_audit
from aicl.bench.accuracy import Programme, Trial
from aicl.bench.metrics import Figures
from aicl.bench.subject import Subject
from aicl.errors import AiclError
from aicl.inspection import label_doubts
from aicl.voting.calibration import accuracy_interval

# The share of a careless simulated expert's labels that are wrong.
WRONG_LABELS = 0.1
# The share of the labels, most doubtful first, in which those are looked for.
TOP_SUSPECTS = 0.15


@dataclass(frozen=True)
class AuditRun:
    labels: int
    certified_share: float
    """Of the images that are not picks."""
    bound_failed: bool


def assess(
    subject: Subject, budget: int, seeds: int, audits: int, error: float, confidence: float, most_labels: int | None
) -> Figures:
    """`certified` is the median audit's share. `covered` is how often the estimated accuracy's interval held the truth.
    `suspects_found` is the share of wrong expert labels, one in ten, that come near the top of the suspect list.
    """
    runs: list[AuditRun] = []
    covered, found = [], []
    for seed in range(seeds):
        trial = Trial(subject, budget, seed, Programme())
        runs += _simulated_audits(trial, audits, error, confidence, most_labels)
        outcome = trial.ours()
        assert outcome.scores is not None
        low, high = accuracy_interval(float(outcome.scores.mean()), len(trial.vote.ballots[0].held_out_rows))
        covered.append(low <= outcome.right(trial.subject).mean() <= high)
        careless = Trial(subject, budget, seed, Programme(wrong_labels=WRONG_LABELS))
        top = {row for row, *_ in label_doubts(careless.vote)[: round(TOP_SUSPECTS * budget)]}
        found += [row in top for row in careless.mislabelled_picks()]
    return {
        "audits": len(runs),
        "declined": seeds * audits - len(runs),
        "labels": max((run.labels for run in runs), default=0),
        "certified": 100 * float(np.median([run.certified_share for run in runs] + [0] * (seeds * audits - len(runs)))),
        "bound_failed": sum(run.bound_failed for run in runs),
        "covered": 100 * float(np.mean(covered)),
        "suspects_found": 100 * sum(found) / max(len(found), 1),
    }


def _simulated_audits(
    trial: Trial, count: int, error: float, confidence: float, most_labels: int | None
) -> Iterator[AuditRun]:
    """Independent first audits of one trial's pre-annotations; none if the design declines."""
    outcome = trial.ours()
    assert outcome.scores is not None
    order = np.argsort(-outcome.scores, kind="stable")
    wrong, rng = ~outcome.right(trial.subject)[order], np.random.default_rng(trial.seed)
    try:
        design = design_audit(outcome.scores[order], error, confidence, most_labels=most_labels)
    except AiclError:
        return
    for ranks in (design.draw(rng) for _ in range(count)):
        certified = np.setdiff1d(np.arange(design.certified(ranks, wrong[ranks])), ranks)
        yield AuditRun(
            design.labels, len(certified) / len(wrong), bool(wrong[certified].sum() > error * len(certified))
        )
