"""A project at one moment, in the method's terms."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from aicl.questions import Label, Question
from aicl.vote import Vote
from aicl.voting.zero_shot import class_captions, zero_shot
from ml_backend.label_studio.annotations import Source
from ml_backend.planning.audits import Audits
from ml_backend.project.pools import Snapshot, current_snapshot, text_vectors, unembedded_texts
from ml_backend.project.services import Setup
from ml_backend.store import Store
from ml_backend.store.task_row import TaskRow, viewable

# An import often comes in parts, so it counts as arriving for this long after the last.
ARRIVAL_SECONDS = 2


class State:
    def __init__(self, store: Store, setup: Setup, previous: "State | None" = None) -> None:
        """`previous` lends its pool and its vote if they still hold."""
        self.setup, self._store = setup, store
        self._in_scope, images_left = store.tasks.rows(setup.scope), False
        self.active = setup.config.why_left_to_annotators is None
        if self.active and not (previous and self._has_the_images_of(previous)):
            images_left = any(store.tasks.unembedded(setup.scope, key, limit=1) for key in setup.encoder_keys)
            # Read again: if nothing was left to embed just now, these rows are complete.
            self._in_scope = store.tasks.rows(setup.scope)
        self.tasks = [task for task in self._in_scope if task.project_id == setup.project.id]
        self.budget = setup.settings.budget_for(len(self.tasks))
        self.audits = Audits(store, setup, self.tasks)
        blind = (task for task in self.tasks if task.source == Source.EXPERT and not task.unasked)
        self.labelled = sum(task.id not in self.audits.sampled for task in blind)
        """The labels that count towards the budget. They start anew when a control is added."""

        asked = {task.text for task in self._in_scope} if setup.config.question_field else set()
        captions = {text for q in self.questions for text in class_captions(q) if setup.encoder.language_model}
        self.texts_to_embed = unembedded_texts(store, setup, asked | captions) if self.active else []
        self._captions_missing = not captions.isdisjoint(self.texts_to_embed)
        self.embedding = images_left or bool(self.texts_to_embed)
        self.arriving = self.embedding or store.clock() - setup.project.last_arrival_at < ARRIVAL_SECONDS
        earlier = previous.snapshot if previous else None
        self.snapshot: Snapshot | None = None
        if self.active:
            self.snapshot = current_snapshot(store, setup, self._in_scope, earlier, self.arriving)
        rows = self.snapshot.rows if self.snapshot else {}
        self.row_of = {task.id: rows[item] for task in self._in_scope if (item := task.item) in rows}
        """The pool's row for each task that is in it."""
        self._previous_vote = previous.latest_vote if previous and previous.snapshot is self.snapshot else None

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
        borrowed = (task for task in self._in_scope if task.project_id != project_id and task.is_example)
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
    def unsettled_tasks(self) -> dict[int, list[TaskRow]]:
        """The `open_tasks` that are not frozen, and so may be picked or sent to the LMM."""
        unfrozen = {
            row: [task for task in tasks if task.id not in self.audits.frozen] for row, tasks in self.open_tasks.items()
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
        return self.setup.project.preannotating or self.budget_spent or borrows

    @cached_property
    def vote(self) -> Vote:
        assert self.snapshot is not None
        examples = {row: task.labels for row, task in self.examples.items()}
        images, store, setup = self.snapshot.captionable, self._store, self.setup
        # A question with no example is guessed from its class names only where a manager has asked for that.
        guessing = setup.settings.preannotate_now or self.budget == 0
        answered = tuple(q for q in self.questions if guessing or any(q.name in labels for labels in examples.values()))
        captioned = () if images is None or self._captions_missing else answered
        previous = self._previous_vote
        if previous and (previous.questions, previous.examples, tuple(previous.zero_shot)) == (
            self.questions,
            examples,
            captioned,
        ):
            return previous
        known = previous.zero_shot if previous else {}
        guesses = {
            q: known[q] if q in known else zero_shot(q, images, text_vectors(store, setup, class_captions(q)))
            for q in captioned
            if images is not None
        }
        return Vote(self.snapshot.pool, self.questions, examples, self.snapshot.trained_on, guesses)

    @property
    def latest_vote(self) -> Vote | None:
        """The last vote that was worked out on this pool, if any was needed."""
        return vars(self).get("vote", self._previous_vote)

    def _has_the_images_of(self, previous: "State") -> bool:
        """If so, and those were all embedded, the store need not be asked, which is slow in a large project."""
        ours, theirs = ([task.digest for task in state._in_scope if not task.error] for state in (self, previous))
        same_encoders = previous.setup.encoder_keys == self.setup.encoder_keys
        unsure = not previous.active or previous.embedding or any(task.refetch for task in self._in_scope)
        return not unsure and same_encoders and ours == theirs and None not in ours

    def _translated(self, labels: dict[str, Label]) -> Iterator[tuple[str, Label]]:
        """Another project's labels for our questions, matched by the control's name unless each has just one."""
        questions = self.setup.config.questions
        for question in questions:
            theirs = next(iter(labels.values())) if len(questions) == len(labels) == 1 else labels.get(question.name)
            wanted = {name.casefold() for name in theirs or ()}
            ours = tuple(name for name in question.classes if name.casefold() in wanted)
            if theirs is not None and len(ours) == len(wanted) and (question.multiple or len(ours) == 1):
                yield question.name, ours
