"""A project's tasks in the terms of its target: which labels are taken to be right, and what its audits cover."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from aicl.audit.target import DataSet, Sample, Target, Verdict
from aicl.questions import Label
from ml_backend.label_studio.annotations import Source
from ml_backend.planning.audits import Frozen
from ml_backend.planning.setup import Setup
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import Json, TargetSample

# An annotator's agreement with a suggestion counts once they have corrected this many.
FEWEST_CORRECTIONS = 3
# And at least this share of the errors that the scores expected among those that they reviewed.
LEAST_CORRECTED_SHARE = 0.5


def questions_asked(setup: Setup) -> Json:
    """As a sample stores them."""
    return {question.name: [question.multiple, question.classes] for question in setup.config.questions}


class TargetAudits:
    def __init__(self, setup: Setup, tasks: list[TaskRow], samples: Sequence[TargetSample]) -> None:
        self._setup, self._config, self._tasks, self.stored = setup, setup.config, tasks, samples
        settings = setup.settings
        recall = {self._present_name(name): share for name, share in settings.recall.items()}
        self.missing_classes = sorted(recall.keys() - {name for q in self._config.questions for name in q.classes})
        """Those that the target names and the labelling config lacks."""
        known = {name: share for name, share in recall.items() if name not in self.missing_classes}
        wanted = settings.target and not self._config.why_left_to_annotators
        self.target = Target(settings.target, settings.confidence, known) if wanted and settings.target else None

    @cached_property
    def unchecked_reviews(self) -> set[int]:
        """The tasks whose suggestion was accepted by someone who has not shown that they correct wrong ones."""
        reviews: dict[int | None, list[TaskRow]] = defaultdict(list)
        for task in self._tasks:
            if task.source == Source.REVIEWED and not task.in_grid:
                reviews[task.annotator].append(task)
        return {task.id for own in reviews.values() if not _corrects_enough(own) for task in own if not task.corrected}

    @cached_property
    def given(self) -> dict[int, dict[str, Label]]:
        """People's labels that answer every control with today's classes, and that are taken to be right."""
        return {
            task.id: task.labels
            for task in self._tasks
            if task.is_example and self._is_whole(task.labels) and task.id not in self.unchecked_reviews
            if not task.only_confirmed
        }

    @cached_property
    def only_confirmed(self) -> dict[int, TaskRow]:
        """An error is easy to miss among many thumbnails, so these are audited as the model's own labels are."""
        confirmed = (task for task in self._tasks if task.in_grid and task.only_confirmed)
        return {task.id: task for task in confirmed if task.is_example and self._is_whole(task.labels)}

    @cached_property
    def verdict(self) -> Verdict | None:
        if self.target is None:
            return None
        accepted = {task.id for task in self._tasks if task.source == Source.REVIEWED and not task.corrected}
        return Verdict(
            self.target, DataSet(len(self._tasks), self.given, list(map(self._sample, self.stored)), accepted)
        )

    @cached_property
    def frozen(self) -> dict[int, Frozen]:
        """The pre-annotations that an audit is about, which must not change."""
        frozen, verdict = {}, self.verdict
        for audit in verdict.audits if verdict else ():
            stored = self.stored[audit.sample.number]
            for task_id, item, _, score, _ in stored.entries:
                if labels := audit.standing.get(task_id):
                    frozen[task_id] = Frozen(None, dict(labels), score, stored.model_version, item)
        return frozen

    def is_done(self, tasks: Iterable[TaskRow]) -> bool:
        """Whether the target is met by the labels that `tasks` hold, which they do once all is published."""
        if not (self.verdict and self.verdict.met) or self.missing_classes:
            return False
        frozen, renamed = self.verdict.frozen, self._config.renamed
        return all(renamed(task.outcome) == frozen[task.id] for task in tasks if task.id in frozen)

    def _sample(self, stored: TargetSample) -> Sample:
        """With its classes under today's names."""
        by_id, distinct = {task.id: task for task in self._tasks}, dict[str, dict[str, Label]]()
        labels, void, in_force = [], set(), self._asks_the_same(stored.questions)
        for task_id, item, frozen, *_ in stored.entries:
            if (key := str(frozen)) not in distinct:
                present = self._config.renamed({name: tuple(label) for name, label in frozen.items()})
                distinct[key] = present if self._is_whole(present) else {}
            labels.append(distinct[key])
            task = by_id.get(task_id)
            if not (in_force and task and labels[-1] and item == task.item and not task.image_changed) or (
                task.closed and task_id not in self.given and task.outcome != labels[-1]
            ):
                void.add(task_id)
        units, scores, weights = ([entry[place] for entry in stored.entries] for place in (0, 3, 4))
        classes = list(map(self._present_name, stored.classes))
        return Sample(stored.number, classes, stored.set_size, units, labels, weights, scores, void)

    def _asks_the_same(self, then: Json) -> bool:
        """An expert who is offered another class or control may answer otherwise, so the audit no longer counts."""
        return all(
            control.name in then
            and then[control.name][0] == control.question.multiple
            and set(control.question.classes) <= set(control.renamed(tuple(then[control.name][1])))
            for control in self._config.controls
        )

    def _is_whole(self, labels: dict[str, Label]) -> bool:
        return len(self._config.allowed(labels)) == len(labels) == len(self._config.controls)

    def _present_name(self, name: str) -> str:
        renamed = (control.renamed((name,))[0] for control in self._config.controls)
        return next((new for new in renamed if new != name), name)


def _corrects_enough(reviews: list[TaskRow]) -> bool:
    expected = sum(1 - task.confidence for task in reviews if task.confidence)
    return sum(task.corrected for task in reviews) >= max(FEWEST_CORRECTIONS, LEAST_CORRECTED_SHARE * expected)
