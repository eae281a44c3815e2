"""From probabilities to the label and score of each row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from aicl.questions import Flags, Floats, Ints, Label, Labels, Question

# Experts err too, so not even a copy of an example is certain.
HIGHEST_SCORE = 0.999
# A rule about which classes go together is applied once this many examples follow it.
EXAMPLES_FOR_A_CONSTRAINT = 5


Options = dict[Question, Ints]
"""For each question, the option taken in each decision: (rows, decisions)."""


class Predictions:
    def __init__(self, log_probabilities: Mapping[Question, Floats], examples: Mapping[int, Labels]) -> None:
        """Each question's array is (rows, decisions, options). A row that is an example keeps its labels."""
        self.log_probabilities = log_probabilities
        self.options: dict[Question, Ints] = {}
        total = np.zeros(1)
        for question, logs in log_probabilities.items():
            known = {row: labels[question.name] for row, labels in examples.items() if question.name in labels}
            options = logs.argmax(axis=-1)
            if question.multiple:
                _apply_label_constraints(question, options, logs[..., 1], list(known.values()))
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


def _apply_label_constraints(question: Question, ticks: Ints, log_yes: Floats, examples: list[Label]) -> None:
    """Tick as experts do: never nothing if they never do, and a class such as "No Finding" only on its own."""
    likeliest = log_yes.argmax(axis=1)
    alone = Counter(label[0] for label in examples if len(label) == 1)
    accompanied = {name for label in examples if len(label) > 1 for name in label}
    for column, name in enumerate(question.classes):
        if alone[name] >= EXAMPLES_FOR_A_CONSTRAINT and name not in accompanied:
            ticks[(likeliest == column) & (ticks[:, column] == 1)] = np.eye(len(question.classes))[column]
            ticks[likeliest != column, column] = 0
    if len(examples) >= EXAMPLES_FOR_A_CONSTRAINT and all(examples):
        empty = ~ticks.any(axis=1)
        ticks[empty, likeliest[empty]] = 1
