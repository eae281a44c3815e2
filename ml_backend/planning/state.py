"""A project at one moment, in the method's terms."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from aicl.kinship import Groups, merged_groups
from aicl.questions import Floats, Ints, Label, Question
from aicl.vote import Vote
from ml_backend.label_studio.annotations import Source
from ml_backend.planning.audits import Audits, Frozen
from ml_backend.planning.setup import Setup
from ml_backend.planning.snapshot import Snapshot
from ml_backend.planning.target import TargetAudits
from ml_backend.store.rows import TaskRow, viewable


@dataclass(frozen=True, eq=False)
class State:
    """All that decisions rest on. Every property follows from these fields alone."""

    setup: Setup
    in_scope: list[TaskRow]
    """The project's own tasks by id, then the examples that it borrows."""
    audits: Audits
    target: TargetAudits
    snapshot: Snapshot | None
    """None until enough has been embedded."""
    captions: Mapping[str, Floats] = field(default_factory=dict)
    """The vector of every class's caption; empty if the encoder cannot read them, or has yet to."""
    texts_to_embed: list[str] = field(default_factory=list)
    embedding: bool = False
    """Some images or texts have no vectors yet."""
    arriving: bool = False
    """That, or more of an import may be about to come."""

    @property
    def active(self) -> bool:
        """Whether the backend can serve the labelling config."""
        return self.setup.config.why_left_to_annotators is None

    @cached_property
    def tasks(self) -> list[TaskRow]:
        project_id = self.setup.project.id
        return [task for task in self.in_scope if task.project_id == project_id]

    @cached_property
    def budget(self) -> int:
        return self.setup.settings.budget_for(len(self.tasks))

    @cached_property
    def labelled(self) -> int:
        """The labels that count towards the budget. They start anew when a control is added."""
        blind = (task for task in self.tasks if task.source == Source.EXPERT and not task.unasked)
        return sum(task.id not in self.audits.sampled for task in blind)

    @cached_property
    def row_of(self) -> dict[int, int]:
        """The pool's row for each task that is in it."""
        rows = self.snapshot.rows if self.snapshot else {}
        return {task.id: rows[item] for task in self.in_scope if (item := task.item) in rows}

    @cached_property
    def labelled_tasks(self) -> list[TaskRow]:
        """Those that the method learns from, with the labels that fit today's classes: expert ones in the order
        given, then reviewed, then borrowed.
        """
        allowed, project_id = self.setup.config.allowed, self.setup.project.id
        own = sorted(
            (task._replace(labels=allowed(task.labels)) for task in self.tasks if task.is_example),
            key=lambda task: (task.source != Source.EXPERT, task.first_annotation),
        )
        borrowed = (task for task in self.in_scope if task.project_id != project_id and task.is_example)
        # A label that was given for other images than our config shows says nothing here.
        last_slot = len(self.setup.config.slots) - 1
        borrowed = (task for task in borrowed if max(task.slots, default=last_slot) == last_slot)
        translated = (task._replace(labels=dict(self._translated(task.labels))) for task in borrowed)
        return [task for task in (*own, *translated) if task.labels]

    @cached_property
    def examples(self) -> dict[int, TaskRow]:
        """A labelled task for each row that has one, in the order of `labelled_tasks`."""
        examples: dict[int, TaskRow] = {}
        for task in self.labelled_tasks:
            if task.id in self.row_of:
                examples.setdefault(self.row_of[task.id], task)
        return examples

    @cached_property
    def groups(self) -> Groups:
        """Of the rows that are examples or have been trained on. Groups that share an image count as one."""
        if not (self.setup.settings.group_field and self.snapshot):
            return {}
        wanted = self.examples.keys() | self.snapshot.trained_on
        rows = ((self.row_of.get(task.id, -1), task.group_name) for task in self.in_scope if task.group_name)
        return merged_groups((row, name) for row, name in rows if row in wanted)

    @property
    def has_several_images(self) -> bool:
        return self.snapshot is not None and self.snapshot.slot_views is not None

    @cached_property
    def open_tasks(self) -> dict[int, list[TaskRow]]:
        """For each row, the project's tasks that the labelling queue has yet to finish with."""
        by_row = defaultdict(list)
        for task in self.tasks:
            if not task.closed and task.id in self.row_of:
                by_row[self.row_of[task.id]].append(task)
        return dict(by_row)

    @cached_property
    def annotators(self) -> int:
        return len({task.annotator for task in self.tasks if task.annotator})

    @cached_property
    def unviewable(self) -> set[int]:
        """The tasks that an expert would find blank, since browsers do not show their format."""
        shown = viewable(self.tasks)
        return {task.id for task in self.tasks if not task.showable} if len(shown) < len(self.tasks) else set()

    @cached_property
    def like_unusable_labels(self) -> set[int]:
        """The tasks that are nearer to one whose class the config lacks than to any example."""
        config = self.setup.config
        unusable = [
            self.row_of[task.id]
            for task in self.tasks
            if task.is_example and task.id in self.row_of and config.allowed(task.labels) != task.labels
        ]
        usable = sorted(self.examples.keys() - set(unusable))
        if not (unusable and usable and self.snapshot):
            return set()
        pool, rows = self.snapshot.pool, np.arange(len(self.snapshot.pool))
        nearer = pool.resemblance(rows, np.array(unusable)) > pool.resemblance(rows, np.array(usable))
        return {task.id for task in self.tasks if task.id in self.row_of and nearer[self.row_of[task.id]]}

    @cached_property
    def frozen(self) -> dict[int, Frozen]:
        return self.audits.frozen | self.target.frozen

    @cached_property
    def servable_rows(self) -> dict[int, int]:
        """The pool's row for each task that any expert could be served, and could label."""
        servable = (task.id for task in self.tasks if task.servable and task.id not in self.unviewable)
        return {task_id: self.row_of[task_id] for task_id in servable if task_id in self.row_of}

    @cached_property
    def skipped_rows(self) -> Ints:
        """Of the tasks that someone has skipped, though they could see them, and that nobody has labelled."""
        skipped = (task.id for task in self.tasks if task.skipped and task.showable and not task.closed)
        return np.array([self.row_of[task_id] for task_id in skipped if task_id in self.row_of], dtype=int)

    @cached_property
    def classes_without_example(self) -> list[str]:
        seen = {(name, one) for task in self.labelled_tasks for name, label in task.labels.items() for one in label}
        return [name for q in self.questions for name in q.classes if (q.name, name) not in seen]

    @cached_property
    def unsettled_tasks(self) -> dict[int, list[TaskRow]]:
        """The `open_tasks` that are not frozen, and so may be picked or sent to the LMM."""
        if not self.frozen:
            return self.open_tasks
        unfrozen = {
            row: [task for task in tasks if task.id not in self.frozen] for row, tasks in self.open_tasks.items()
        }
        return {row: tasks for row, tasks in unfrozen.items() if tasks}

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        """A taxonomy allows several classes whatever its purpose, so it is multi-label only once it is used so."""
        several = {name for task in self.labelled_tasks for name, label in task.labels.items() if len(label) > 1}
        return tuple(replace(q, multiple=True) if q.name in several else q for q in self.setup.config.questions)

    @property
    def budget_spent(self) -> bool:
        return bool(self.tasks) and self.labelled >= self.budget

    @property
    def preannotation_due(self) -> bool:
        """Without a manager asking for it early."""
        borrows = len(self.labelled_tasks) > 0 and self.labelled_tasks[-1].project_id != self.setup.project.id
        return self.setup.project.queue.preannotating or self.budget_spent or borrows

    @cached_property
    def vote(self) -> Vote:
        assert self.snapshot is not None
        examples = {row: task.labels for row, task in self.examples.items()}
        # A question with no example is guessed from its class names only where a manager has asked for that.
        guessing = self.setup.settings.preannotate_now or self.budget == 0
        answered = tuple(q for q in self.questions if guessing or any(q.name in labels for labels in examples.values()))
        guessed = answered if self.captions and self.snapshot.captionable is not None else ()
        return self.snapshot.vote(self.questions, examples, guessed, self.captions, self.groups)

    def _translated(self, labels: dict[str, Label]) -> Iterator[tuple[str, Label]]:
        """Another project's labels for our questions, matched by the control's name unless each has just one."""
        questions = self.setup.config.questions
        for question in questions:
            theirs = next(iter(labels.values())) if len(questions) == len(labels) == 1 else labels.get(question.name)
            wanted = {name.casefold() for name in theirs or ()}
            ours = tuple(name for name in question.classes if name.casefold() in wanted)
            if theirs is not None and len(ours) == len(wanted) and (question.multiple or len(ours) == 1):
                yield question.name, ours
