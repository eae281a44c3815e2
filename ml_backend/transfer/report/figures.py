"""The report's tables."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from aicl.audit.class_estimates import ClassEstimate, estimate_class
from aicl.audit.target import Verdict
from aicl.questions import Label, Question, spelled
from ml_backend.label_studio.annotations import Source
from ml_backend.planning.target import TargetAudits
from ml_backend.project.pool_questions import ClassProbabilities
from ml_backend.store.rows import TaskRow


def deciders(tasks: Sequence[TaskRow], target: TargetAudits) -> list[tuple[str, str, int]]:
    """Who or what gave the labels, whether blind, and how many."""

    def kind(task: TaskRow) -> tuple[str, str]:
        if task.source == Source.EXPERT:
            return "People", "Yes"
        if task.corrected:
            return "People, correcting a suggestion", "No"
        if task.only_confirmed:
            return "The model, confirmed in the grid and audited as the model's", "No"
        if task.labels:
            unchecked = task.id in target.unchecked_reviews
            return f"People{' who seldom corrected one' * unchecked}, accepting a suggestion", "No"
        if task.accepted:
            return "The model, accepted in bulk", ""
        return "The model" if task.outcome else "Nobody: no label", ""

    return [(*key, count) for key, count in Counter(map(kind, tasks)).most_common()]


def annotators(tasks: Sequence[TaskRow]) -> list[tuple[int, int, int, int]]:
    """Each one's id in Label Studio, and their blind labels, reviews and corrections."""
    counts = Counter((task.annotator, task.source) for task in tasks)
    corrections = Counter(task.annotator for task in tasks if task.corrected)
    people = sorted({task.annotator for task in tasks if task.annotator and task.labels})
    return [(one, counts[one, Source.EXPERT], counts[one, Source.REVIEWED], corrections[one]) for one in people]


def class_estimates(
    questions: Sequence[Question], tasks: Sequence[TaskRow], probabilities: ClassProbabilities, target: TargetAudits
) -> Iterator[tuple[str, ClassEstimate]]:
    by_id, audited = {task.id: task for task in tasks}, _found_and_foretold(target)
    places = [
        place for place, task_id in enumerate(probabilities.tasks) if task_id in by_id and not by_id[task_id].labels
    ]
    outcomes = [by_id[probabilities.tasks[place]].outcome for place in places]
    for question in (question for question in questions if question.name in probabilities.by_control):
        by_people = Counter(name for task in tasks for name in task.labels.get(question.name, ()))
        chances = probabilities.by_control[question.name][places]
        for column, name in enumerate(question.classes):
            ticked = np.array([name in outcome.get(question.name, ()) for outcome in outcomes], dtype=bool)
            title = f"{question.name}: {name}" if len(questions) > 1 else name
            yield title, estimate_class(by_people[name], ticked, chances[:, column], *audited)


def audit_confusions(verdict: Verdict) -> Counter[tuple[str, str]]:
    """How often an expert gave the first label, blind, where the frozen one was the second."""
    return Counter(
        (spelled(verdict.data.given[audit.sample.units[place]]), spelled(audit.sample.labels[place]))
        for audit in verdict.audits
        for place in np.flatnonzero(audit.judged).tolist()
    )


def estimated_confusions(
    question: Question, tasks: Sequence[TaskRow], probabilities: ClassProbabilities
) -> dict[tuple[str, str], float]:
    """For a single-choice control: the likely number of images of the first class that are labelled the second."""
    by_id, counts = {task.id: task for task in tasks}, np.zeros((len(question.classes),) * 2)
    place_of: dict[Label, int] = {(name,): place for place, name in enumerate(question.classes)}
    for task in tasks:
        if (given := place_of.get(task.labels.get(question.name, ()))) is not None:
            counts[given, given] += 1
    for task_id, chances in zip(probabilities.tasks, probabilities.by_control[question.name], strict=True):
        if (other := by_id.get(task_id)) and not other.labels and other.outcome.get(question.name) in place_of:
            counts[:, place_of[other.outcome[question.name]]] += chances
    return {(question.classes[true], question.classes[given]): count for (true, given), count in np.ndenumerate(counts)}


def _found_and_foretold(target: TargetAudits) -> tuple[int, float]:
    audits = target.verdict.audits if target.verdict else []
    return sum(audit.evidence[None].found for audit in audits), sum(audit.foretold for audit in audits)
