"""Labelling a data set to a target with a simulated expert, beside a peer, and checking what is said on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from aicl.audit.bound import draw_order
from aicl.audit.costs import weights_for
from aicl.audit.finishing import Forecast, Plan
from aicl.audit.session import LABELS_PER_REFIT, Session
from aicl.audit.target import Audit, Claim, DataSet, Sample, Target
from aicl.bench.expert import label_picks
from aicl.bench.pac import peer_labels
from aicl.bench.subject import Subject
from aicl.errors import AiclError
from aicl.pool import Pool
from aicl.questions import Floats, Labels, Question, has_class
from aicl.selection import Picker
from aicl.strategies import default_budget
from aicl.vote import Vote

# The shares of the set labelled at which the scores are compared with the truth.
CHECKPOINTS = (0.1, 0.2, 0.3)


@dataclass
class Run:
    after_picks: Vote
    labels: int = 0
    met_in_truth: bool = False
    forecasts: list[tuple[int, Forecast]] = field(default_factory=list)
    """Each with the number of labels when it was made."""
    errors: dict[float, tuple[float, int]] = field(default_factory=dict)
    """At each checkpoint that was reached: those that the scores promise, and the true ones."""
    labels_to_recall: int | None = None
    """When the labels first met every recall, which is before that could be proved."""


def run_to_target(
    pool: Pool, question: Question, truth: list[Labels], zero_shot: dict[Question, Floats], target: Target
) -> Run:
    vote = label_picks(pool, question, truth.__getitem__, Picker(default_budget(len(pool))), zero_shot=zero_shot)
    run, session, queue = Run(after_picks=vote), Session(len(pool), np.random.default_rng(pool.seed)), list[int]()
    given = dict(vote.examples)
    while True:
        plan = session.advance(target, given, vote.predictions)
        _observe(run, plan, truth)
        queue = plan.top_up([row for row in queue if row not in given], search=vote.likeness_to_class)
        for row in queue[:LABELS_PER_REFIT]:
            given[row] = truth[row]
            if session.verdict(target, given).met:
                break
        if (verdict := session.verdict(target, given)).met:
            final = [
                given.get(row) or verdict.frozen.get(row) or vote.predictions.labels(row) for row in range(len(pool))
            ]
            run.labels, run.met_in_truth = len(given), _meets(target, final, truth, target.claims)
            return run
        vote = Vote(pool, [question], dict(given), zero_shot=zero_shot)


def false_certificates(vote: Vote, truth: list[Labels], target: Target, runs: int) -> Iterator[tuple[str, int]]:
    """For each kind of score, how many audits of the vote's predictions ever give a bound below the errors left.

    Each of those would be a false certificate for some target, so this counts the worst case over all targets.
    """
    rng, rows = np.random.default_rng(0), np.setdiff1d(np.arange(len(truth)), list(vote.examples))
    labels = {row: vote.predictions.labels(row) for row in rows.tolist()}
    wrong = {row for row in labels if labels[row] != truth[row]}
    honest = 1 - vote.predictions.scores[rows]
    for kind, doubts in {"honest": honest, "shuffled": rng.permutation(honest), "overconfident": honest**3}.items():
        weights, false = weights_for(doubts), 0
        for _ in range(runs if wrong else 0):
            order = draw_order(weights, rng)
            units = rows[order].tolist()
            sample = Sample(
                0,
                [],
                len(truth),
                units,
                [labels[unit] for unit in units],
                weights[order].tolist(),
                (1 - doubts[order]).tolist(),
            )
            # Wealth counts at its highest, so one look, just before the last error is found, covers all earlier ones.
            places = [place for place, unit in enumerate(units) if unit in wrong]
            audit = Audit(sample, DataSet(len(truth), {unit: truth[unit] for unit in units[: places[-1]]}), target)
            false += audit.most[None] < 1
        yield kind, false


def _observe(run: Run, plan: Plan, truth: list[Labels]) -> None:
    verdict, predictions = plan.verdict, plan.predictions
    count, target = len(verdict.data.given), verdict.target
    run.forecasts.append((count, plan.forecast()))
    for share in (share for share in CHECKPOINTS if share not in run.errors and count >= share * len(truth)):
        true = sum(predictions.labels(row) != truth[row] for row in plan.rows)
        run.errors[share] = (float((1 - predictions.scores[list(plan.rows)]).sum()), true)
    labels = [verdict.frozen.get(row) or predictions.labels(row) for row in range(len(truth))]
    if target.recall and run.labels_to_recall is None and _meets(target, labels, truth, list(target.recall)):
        run.labels_to_recall = count


def _meets(target: Target, labels: list[Labels], truth: list[Labels], claims: Sequence[Claim]) -> bool:
    def is_met(claim: Claim) -> bool:
        if claim is None:
            return sum(one != true for one, true in zip(labels, truth, strict=True)) <= target.allowed(None, len(truth))
        found = [has_class(one, claim) for one, true in zip(labels, truth, strict=True) if has_class(true, claim)]
        return found.count(False) <= target.allowed(claim, found.count(True))

    return all(map(is_met, claims))


def compare(subject: Subject, target: Target, seeds: int, audits: int) -> dict[str, float]:
    """Shares are in percent. Each seed takes the images in another order. The peer needs a single-choice set."""
    question, size = subject.dataset.question, len(subject)
    if unknown := target.recall.keys() - set(question.classes):
        raise AiclError(
            f"{subject.dataset.name} has no class {min(unknown)!r}. Choose from {', '.join(question.classes)}."
        )
    runs, figures = [], {}
    for seed in range(seeds):
        mixed = subject.reordered(np.random.default_rng(seed).permutation(size).tolist())
        truth: list[Labels] = [{question.name: row.label} for row in mixed.dataset.rows]
        runs.append(run_to_target(Pool(mixed.views, seed), question, truth, mixed.zero_shot, target))
    figures["labelled"] = 100 * fmean(run.labels for run in runs) / size
    if not (question.multiple or target.recall):
        classes = np.array([question.encode(row.label)[0] for row in subject.dataset.rows])
        figures["peer"] = 100 * peer_labels(subject.embedding, classes, target, seeds) / size
    if target.recall:
        figures["labels_to_recall"] = fmean(run.labels_to_recall or run.labels for run in runs)
    figures["target_missed"] = sum(not run.met_in_truth for run in runs)
    held = [[ahead.low <= run.labels - count <= ahead.high for count, ahead in run.forecasts] for run in runs]
    figures["first_forecast_held"] = 100 * fmean(one[0] for one in held)
    figures["all_forecasts_held"] = 100 * fmean(map(fmean, held))
    for share in CHECKPOINTS:
        promised, true = np.mean([run.errors.get(share, (0, 0)) for run in runs], axis=0)
        figures |= {f"promised_at_{share:.0%}": float(promised), f"wrong_at_{share:.0%}": float(true)}
    for kind, false in false_certificates(runs[-1].after_picks, truth, target, audits) if audits else ():
        figures[f"false_{kind}"] = 100 * false / audits
    return figures
