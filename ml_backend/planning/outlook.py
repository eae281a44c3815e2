"""Working out how good the whole set is, and what it will take to finish it."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from aicl.audit.finishing import Forecast, Plan, forecast_for
from aicl.audit.target import Target
from aicl.questions import Floats, Ints
from aicl.voting.predictions import Predictions
from ml_backend.planning.finishing import FinishDecision, rows_to_serve
from ml_backend.planning.state import State
from ml_backend.reports.outlook import Effort, Outlook, TargetStatus
from ml_backend.reports.status import named_tasks
from ml_backend.store.rows import TaskRow

# The targets whose cost is always shown.
USUAL_TARGETS = (0.9, 0.95, 0.98, 0.99)
# Scores that rest on fewer examples say too little for an estimate, unless that is the whole budget.
FEWEST_EXAMPLES = 10
# The estimate is made from a sample of this many tasks.
SAMPLED_TASKS = 2000
# The learning curve gets a point when the labels have grown by this factor.
CURVE_GROWTH = 1.15
# A longer gap between one person's labels, in seconds, is a break.
LONGEST_TASK_SECONDS = 600
# The pace is that of this many latest labels.
PACE_LABELS = 200


class Estimator:
    """`predictions` are for the whole pool, if this pass has needed those."""

    def __init__(self, state: State, predictions: Predictions | None) -> None:
        self._state, self._picks_left = state, max(state.budget - state.labelled, 0)
        self._unlabelled = [task for task in state.tasks if not task.labels and task.id in state.row_of]
        assert state.snapshot is not None
        places = np.linspace(0, len(self._unlabelled) - 1, min(len(self._unlabelled), SAMPLED_TASKS)).astype(int)
        self._sampled = [self._unlabelled[place] for place in places]
        rows: Ints = np.array([state.row_of[task.id] for task in self._sampled], dtype=int)
        self._predictions = predictions or state.vote.predictions_at(rows if len(rows) else np.arange(1))
        self._rows = rows if predictions else np.arange(len(rows))
        self._servable = rows_to_serve(state)
        self._seconds = _seconds_per_label(state.tasks)

    @staticmethod
    def can_estimate(state: State) -> bool:
        enough = len(state.examples) >= min(FEWEST_EXAMPLES, max(state.budget, 1), len(state.row_of))
        return bool(state.snapshot and state.examples and enough) and len(state.vote.ballots) == len(state.questions)

    def outlook(self, earlier_curve: list[tuple[int, float]], effort: Effort | None) -> Outlook:
        """`effort` is that of the project's own target."""
        state, chances = self._state, 1 - self._predictions.scores[self._rows]
        # A task that has no label and no vote, as with an unreadable image, is certainly not right.
        unlabelled = sum(not task.labels for task in state.tasks)
        wrong = (fmean(self._chances_of_outcomes(chances)) if len(chances) else 0) * len(self._unlabelled)
        wrong += sum(bool(task.error) and not task.labels for task in state.tasks)
        judged = len(self._unlabelled) + sum(bool(task.labels or task.error) for task in state.tasks)
        accuracy, by_people = 1 - wrong / judged, len(state.tasks) - unlabelled
        return Outlook(
            accuracy=accuracy,
            wrong=round(wrong),
            curve=_extended(earlier_curve, by_people, round(accuracy, 4)),
            choices=[
                effort if effort and effort.target == one else self._choice(one, chances) for one in USUAL_TARGETS
            ],
            classes_without_example=state.classes_without_example,
        )

    def effort(self, plan: Plan | None) -> Effort | None:
        """Of the project's target. There is no `plan` during the picks, and the sample then stands for all."""
        state, verdict = self._state, self._state.target.verdict
        if verdict is None or not (plan or len(self._rows)):
            return None
        if plan is None:
            rows = dict(zip(self._servable, np.resize(self._rows, len(self._servable)).tolist(), strict=True))
            plan = Plan(verdict, self._predictions, rows, len(state.target.stored))
        return self._timed(verdict.target.accuracy, plan.forecast(self._picks_left))

    def _chances_of_outcomes(self, chances: Floats) -> Floats:
        """Of being wrong. A frozen label may no longer be the one that the vote would choose."""
        frozen = self._state.frozen
        if places := [place for place, task in enumerate(self._sampled) if task.id in frozen]:
            options = self._predictions.options_of([frozen[self._sampled[place].id].labels for place in places])
            chances = chances.copy()
            chances[places] = 1 - self._predictions.chance_of(self._rows[places], options)
        return chances

    def _choice(self, accuracy: float, chances: Floats) -> Effort:
        state, verdict = self._state, self._state.target.verdict
        target = Target(accuracy, state.setup.settings.confidence)
        allowed, servable = target.allowed(None, len(state.tasks)), len(self._servable)
        if verdict and verdict.bounds[None].most <= allowed:
            return self._timed(accuracy, Forecast(0, 0, 0))
        stuck = len(state.tasks) - len(state.target.given) - servable
        left = allowed - stuck if stuck <= allowed else allowed
        forecast = forecast_for(target, np.resize(chances, servable), left, len(state.target.stored), self._picks_left)
        return self._timed(accuracy, forecast)

    def _timed(self, accuracy: float, labels: Forecast) -> Effort:
        hours = self._seconds and (labels.low * self._seconds / 3600, labels.high * self._seconds / 3600)
        return Effort(target=accuracy, **labels._asdict(), hours=hours or None)


def target_status(state: State, finishing: FinishDecision, picks_waiting: int, done: bool) -> TargetStatus | None:
    if (verdict := state.target.verdict) is None:
        return None
    target, plan = verdict.target, finishing.plan
    status = TargetStatus(
        accuracy=target.accuracy,
        confidence=target.confidence,
        recall=dict(target.recall),
        stage="audit" if plan and plan.auditing else "labelling",
        by_people=len(verdict.data.given),
        queued=len(finishing.queue),
        checks=len(finishing.checks),
        shown=1 - verdict.bounds[None].most / max(len(state.tasks), 1),
        obstacles=[
            f"The target names {name!r}, which is not a class. Remove it." for name in state.target.missing_classes
        ],
    )
    if plan and not verdict.met and not state.arriving:
        status.obstacles += _obstacles(state)
    hopeless = plan and (
        plan.stuck > verdict.bounds[None].allowed or not (finishing.queue or finishing.checks or verdict.met)
    )
    if done:
        status.stage = "done"
    elif picks_waiting or not plan:
        status.stage = "picks"
    elif status.obstacles and (hopeless or verdict.met):
        status.stage = "blocked"
    elif verdict.met:
        status.stage = "publishing"
    return status


def _obstacles(state: State) -> Iterator[str]:
    """The tasks that no expert is served, and whose labels nothing vouches for."""
    target, servable, kinds = state.target, rows_to_serve(state), defaultdict(list)
    for task in state.tasks:
        if task.id in target.given or task.id in servable or (task.closed and task.id in target.frozen):
            continue
        if task.id in target.unchecked_reviews or task.accepted:
            kind = "the suggestion was accepted with no sign that wrong ones were corrected. Delete those annotations"
            kinds[f"{kind}, and the tasks are served again, blank"].append(task)
        elif task.closed:
            kinds["the annotations cannot be used as they are. Open each, correct it and press Update"].append(task)
        elif task.error or task.id in state.unviewable:
            kinds["the image cannot be read or shown. Replace it, or delete the task"].append(task)
        elif task.skipped:
            kinds[
                "an expert pressed Skip. Others are served those first; or label them from the table, or delete them"
            ].append(task)
    for cause, tasks in kinds.items():
        yield f"The target counts {named_tasks([task.id for task in tasks])} as wrong, since {cause}."


def _extended(curve: list[tuple[int, float]], labels: int, accuracy: float) -> list[tuple[int, float]]:
    """The last point follows every label, and stays once there are enough more."""
    kept = [point for point in curve if point[0] < labels]
    if len(kept) > 1 and kept[-1][0] < CURVE_GROWTH * kept[-2][0]:
        kept.pop()
    return [*kept, (labels, accuracy)]


def _seconds_per_label(tasks: list[TaskRow]) -> float | None:
    """One person's time, from the gaps between the labels that each gave in the editor."""
    times = defaultdict(list)
    for task in sorted((task for task in tasks if task.served), key=lambda task: task.saved_at)[-PACE_LABELS:]:
        times[task.annotator].append(task.saved_at)
    gaps = [gap for own in times.values() for gap in np.diff(own).tolist() if gap < LONGEST_TASK_SECONDS]
    return fmean(gaps) if len(gaps) >= 3 else None
