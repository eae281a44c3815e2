"""The job that works out how good a project's pre-annotations are, and what its data looks like."""

import json
from collections import Counter, defaultdict
from statistics import fmean

import numpy as np

from aicl import inspection
from aicl.accuracy import Accuracy
from aicl.errors import AiclError
from aicl.questions import Label, spelled, spelled_label
from aicl.voting.calibration import accuracy_interval
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.annotations import Source
from ml_backend.planning.state import State
from ml_backend.project import NotYet
from ml_backend.project.services import Services
from ml_backend.project.states import States
from ml_backend.reports.insights import ClassCount, Confusion, Finding, Insights
from ml_backend.reports.outlook import percent
from ml_backend.reports.status import Status
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import Job

# Suspect labels, disputed tasks and groups of duplicates that are listed, of each.
MOST_LISTED = 200
# Outliers that are listed.
MOST_OUTLIERS = 12
# The advice gives the cost of this target if the project has none.
USUAL_TARGET = 0.95


class InsightsJob:
    def __init__(self, services: Services, states: States) -> None:
        self._services, self._states = services, states
        self._layout: tuple[str, np.ndarray, np.ndarray, np.ndarray] | None = None

    def __call__(self, job: Job) -> None:
        services, state = self._services, self._states.current(job.project_id)
        if why := state.setup.config.why_left_to_annotators:
            raise AiclError(why)
        if state.snapshot is None:
            raise NotYet if state.arriving else AiclError("No image has been embedded yet. Import some first.")
        pool, key = state.snapshot.pool, fingerprint(state.snapshot.encoders, list(state.snapshot.rows))
        if self._layout is None or self._layout[0] != key:
            self._layout = (
                key,
                inspection.map_positions(pool),
                inspection.near_copy_groups(pool),
                inspection.loneliest(pool, MOST_OUTLIERS),
            )
        _, positions, groups, loneliest = self._layout

        tasks = [task for task in state.tasks if task.id in state.row_of]
        first_task = {state.row_of[task.id]: task for task in reversed(tasks)}
        copies = defaultdict(list)
        for task in tasks:
            copies[groups[state.row_of[task.id]]].append(task.id)
        duplicates = sorted((ids for ids in copies.values() if len(ids) > 1), key=len, reverse=True)
        insights = Insights(
            **_quality(state),
            classes=_class_counts(state),
            suspects=_suspects(state)[:MOST_LISTED],
            disputed=[Finding(tasks=[task.id], note=spelled(task.labels)) for task in tasks if task.agreement < 1][
                :MOST_LISTED
            ],
            duplicates=[Finding(tasks=ids, note=f"{len(ids):,} alike") for ids in duplicates[:MOST_LISTED]],
            duplicate_tasks=sum(len(ids) - 1 for ids in duplicates),
            outliers=[
                Finding(tasks=[first_task[row].id], note=_label(first_task[row]))
                for row in loneliest
                if row in first_task
            ],
        )
        points = _points(state, tasks, positions[[state.row_of[task.id] for task in tasks]])
        services.store.insights.save(
            job.project_id, insights.model_dump(mode="json"), json.dumps(points, separators=(",", ":"))
        )
        services.store.jobs.set_result(job.project_id, Lane.INSIGHTS, {"ready": True})


def _label(task: TaskRow) -> str:
    return spelled(task.outcome)


def _quality(state: State) -> dict[str, object]:
    vote, reviewed = state.vote, [task for task in state.tasks if task.source == Source.REVIEWED and task.predicted]
    scores = [task.confidence for task in state.tasks if task.is_preannotated]
    if len(scores) < len(state.open_tasks) / 2 and vote.predictions:
        scores = [vote.predictions.scores[row] for row in state.open_tasks if row not in vote.examples]
    judged = min((len(ballot.held_out_rows) for ballot in vote.ballots), default=0)
    status = state.setup.last_status
    return {
        "accuracy": _estimate(fmean(scores), judged) if scores and judged else None,
        "curve": status.outlook.curve if status.outlook else [],
        "advice": _advice(status),
        "open_tasks": sum(not task.closed for task in state.tasks),
        "confusions": _confusions(state),
        "reviewed": len(reviewed),
        "changed": sum(task.corrected for task in reviewed),
    }


def _confusions(state: State) -> list[Confusion]:
    """Commonest first. Borrowed examples count, but cannot be opened."""
    examples: dict[tuple[Label, Label], list[TaskRow]] = defaultdict(list)
    for ballot in state.vote.ballots:
        for row, logs in zip(ballot.held_out_rows.tolist(), ballot.held_out, strict=True):
            if (voted := ballot.question.decode(logs.argmax(axis=-1))) != ballot.labels[row]:
                examples[ballot.labels[row], voted].append(state.examples[row])
    return [
        Confusion(
            labelled=spelled_label(given),
            voted=spelled_label(voted),
            count=len(tasks),
            tasks=[task.id for task in tasks if task.project_id == state.setup.project.id],
        )
        for (given, voted), tasks in sorted(examples.items(), key=lambda pair: -len(pair[1]))
    ]


def _advice(status: Status) -> str:
    """Only a target that is met is a reason to stop."""
    if status.outlook is None:
        return ""
    if status.done:
        return f"{status.outlook.summary} The target is met, so no more labels are needed."
    usual = next(choice for choice in status.outlook.choices if choice.target == USUAL_TARGET)
    effort = status.target.effort if status.target and status.target.effort else usual
    return f"{status.outlook.summary} To certify {percent(effort.target)} would take {effort.summary}."


def _estimate(mean_score: float, judged: int) -> Accuracy:
    low, high = accuracy_interval(mean_score, judged)
    return Accuracy(value=mean_score, low=low, high=high)


def _class_counts(state: State) -> list[ClassCount]:
    people = Counter(
        (question, name) for task in state.tasks for question, label in task.labels.items() for name in label
    )
    predicted = (task.predicted if task.is_preannotated else task.accepted for task in state.tasks)
    model = Counter((question, name) for labels in predicted for question, label in labels.items() for name in label)
    return [
        ClassCount(
            name=f"{q.name}: {name}" if len(state.questions) > 1 else name,
            people=people[q.name, name],
            model=model[q.name, name],
        )
        for q in state.questions
        for name in q.classes
    ]


def _suspects(state: State) -> list[Finding]:
    """The project's own labels that the other examples contradict, least believable first."""
    return [
        Finding(
            tasks=[task.id],
            note=f"{spelled_label(task.labels[question.name])}, but looks like {spelled_label(suggested)}",
        )
        for row, question, suggested in inspection.suspect_labels(state.vote)
        if (task := state.examples[row]).project_id == state.setup.project.id
    ]


def _points(state: State, tasks: list[TaskRow], positions: np.ndarray) -> dict[str, object]:
    """The map, column by column, with labels and domains as indices into lists of their names."""
    labels = list(map(_label, tasks))
    scores = zip(tasks, labels, strict=True)
    points: dict[str, object] = {
        "task": [task.id for task in tasks],
        "x": positions[:, 0].round(4).tolist(),
        "y": positions[:, 1].round(4).tolist(),
        "score": [1 if task.labels else round(task.confidence, 2) if label else None for task, label in scores],
        "by_person": [int(bool(task.labels)) for task in tasks],
    }
    # A name's place gives its colour, so the order must not follow the counts.
    classes = state.questions[0].classes if len(state.questions) == 1 else ()
    columns = (("label", classes, labels), ("domain", (), [task.domain for task in tasks]))
    for column, first, values in columns:
        names = dict.fromkeys([*first, *sorted(set(values) - {""}), ""])
        places = {name: place for place, name in enumerate(names)}
        points |= {column: [places[value] for value in values], f"{column}_names": list(places)}
    return points
