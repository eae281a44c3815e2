"""From probabilities to the label and score of each row."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from aicl.questions import Flags, Floats, Ints, Label, Labels, Question

# Experts err too, so not even a copy of an example is certain.
HIGHEST_SCORE = 0.999
# A rule about which classes go together is applied once this many examples follow it.
EXAMPLES_FOR_A_CONSTRAINT = 5


Options = dict[Question, Ints]
"""For each question, the option taken in each decision: (rows, decisions)."""


class Constraints(NamedTuple):
    """How experts tick the classes of a multiple-choice question."""

    solitary: list[int]
    """The columns of the classes, such as "No Finding", that they tick only on their own."""
    never_empty: bool

    @classmethod
    def of(cls, question: Question, labels: Collection[Label]) -> Self:
        alone = Counter(label[0] for label in labels if len(label) == 1)
        accompanied = {name for label in labels if len(label) > 1 for name in label}
        solitary = {name for name, count in alone.items() if count >= EXAMPLES_FOR_A_CONSTRAINT} - accompanied
        columns = [column for column, name in enumerate(question.classes) if name in solitary]
        return cls(columns, len(labels) >= EXAMPLES_FOR_A_CONSTRAINT and all(labels))

    def apply(self, ticks: Ints, log_yes: Floats) -> None:
        likeliest = log_yes.argmax(axis=1)
        for column in self.solitary:
            ticks[(likeliest == column) & (ticks[:, column] == 1)] = np.eye(ticks.shape[1])[column]
            ticks[likeliest != column, column] = 0
        if self.never_empty:
            empty = ~ticks.any(axis=1)
            ticks[empty, likeliest[empty]] = 1


class Predictions:
    def __init__(
        self,
        log_probabilities: Mapping[Question, Floats],
        examples: Mapping[int, Labels],
        constraints: Mapping[Question, Constraints] | None = None,
    ) -> None:
        """Each question's array is (rows, decisions, options). A row that is an example keeps its labels.

        The `constraints` are by default those that the examples follow.
        """
        self.log_probabilities = log_probabilities
        self.options: dict[Question, Ints] = {}
        total = np.zeros(1)
        for question, logs in log_probabilities.items():
            known = {row: labels[question.name] for row, labels in examples.items() if question.name in labels}
            options = logs.argmax(axis=-1)
            if question.multiple:
                followed = constraints[question] if constraints else Constraints.of(question, known.values())
                followed.apply(options, logs[..., 1])
            chosen = np.take_along_axis(logs, options[..., None], axis=-1).sum(axis=(1, 2))
            for row, label in known.items():
                options[row], chosen[row] = question.encode(label), 0
            self.options[question] = options
            total = total + chosen
        self.scores: Floats = np.minimum(np.exp(total), HIGHEST_SCORE)
        """The chance that all of a row's labels are right."""

    def __bool__(self) -> bool:
        return bool(self.options)

    def labels(self, row: int) -> dict[str, Label]:
        return {question.name: question.decode(options[row]) for question, options in self.options.items()}

    def options_at(self, rows: Ints) -> Options:
        return {question: options[rows] for question, options in self.options.items()}

    def options_of(self, labels: Sequence[Labels]) -> Options:
        """Of labels that answer every question."""

        def encoded(question: Question) -> Ints:
            encode = cache(question.encode)
            return np.array([encode(one[question.name]) for one in labels], dtype=int).reshape(-1, question.shape[0])

        return {question: encoded(question) for question in self.options}

    def chance_of(self, rows: Ints, options: Options) -> Floats:
        """That those options are all right for each row, going by the model alone."""
        logs = (np.take_along_axis(self.log_probabilities[q][rows], options[q][..., None], axis=-1) for q in options)
        return np.minimum(np.exp(sum(one.sum(axis=(1, 2)) for one in logs)), HIGHEST_SCORE)

    def class_probabilities(self, question: Question, rows: Ints) -> Floats:
        """(rows, classes). They add up to 1 unless the question is `multiple`."""
        logs = self.log_probabilities[question][rows]
        return np.exp(logs[..., 1] if question.multiple else logs[:, 0])

    def chance_of_class(self, rows: Ints, name: str) -> Floats:
        """In whichever question has a class of that name."""
        found = (self.class_probabilities(q, rows)[:, q.classes.index(name)] for q in self.options if name in q.classes)
        return np.max([np.zeros(len(rows)), *found], axis=0)

    @staticmethod
    def ticks_class(options: Options, name: str) -> Flags:
        ticked = np.zeros(len(next(iter(options.values()))), dtype=bool)
        for question, chosen in ((q, chosen) for q, chosen in options.items() if name in q.classes):
            place = question.classes.index(name)
            ticked |= chosen[:, place] == 1 if question.multiple else chosen[:, 0] == place
        return ticked
