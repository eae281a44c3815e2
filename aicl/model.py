"""What a vote has learnt, in a form that can be saved and applied to new images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Self

import numpy as np

from aicl.errors import AiclError
from aicl.folder import OnSkip, images_in, warn
from aicl.pool import Pool
from aicl.portable.archive import read_archive, write_archive
from aicl.portable.embedding import Batch, Embedding
from aicl.portable.familiarity import Familiarity
from aicl.portable.tasks import Prediction, Task
from aicl.questions import Floats, Labels, Question
from aicl.reduction import Reduction
from aicl.views import by_slot
from aicl.vote import Rule, Vote, guesses_from
from aicl.voting.predictions import HIGHEST_SCORE, Constraints, Predictions
from aicl.voting.zero_shot import Baseline, caption_matches


@dataclass(frozen=True, eq=False)
class Guess:
    """A question's start from its class names."""

    captions: Floats
    baseline: Baseline


@dataclass(frozen=True, eq=False)
class Model:
    embedding: Embedding
    reductions: Mapping[str, Reduction]
    questions: tuple[Question, ...]
    """Those that it answers."""
    rules: Mapping[str, Rule]
    guesses: Mapping[str, Guess]
    familiarity: Familiarity
    known: Mapping[str, Labels]
    """People's labels, by the task's `checksum`. As in the vote, those tasks keep them."""

    @classmethod
    def of(
        cls,
        vote: Vote,
        embedding: Embedding,
        guesses: Mapping[str, Guess],
        familiarity: Familiarity,
        checksums: Mapping[int, str],
    ) -> Self:
        """`guesses` is by the name of each question in the vote's `zero_shot`, and `checksums` by row."""
        rules = {ballot.question.name: ballot.rule for ballot in vote.ballots}
        if not (questions := tuple(q for q in vote.questions if q.name in rules or q.name in guesses)):
            raise AiclError("There is no model yet, since no image has a label. Label some picks first.")
        known = {checksums[row]: labels for row, labels in vote.examples.items()}
        return cls(embedding, vote.pool.reductions, questions, rules, guesses, familiarity, known)

    @classmethod
    def load(cls, file: Path | str) -> Self:
        return read_archive(cls, file)

    def save(self, file: Path | str | IO[bytes]) -> None:
        write_archive(self, file)

    @property
    def takes_single_images(self) -> bool:
        return not (self.embedding.slot_views or self.embedding.question_field)

    def predict(
        self, images: Path | str | Sequence[Path | str], on_skip: OnSkip = warn, device: str | None = None
    ) -> Iterator[Prediction]:
        """For a folder and its subfolders, a file, or a list of files."""
        if not self.takes_single_images:
            raise AiclError("This model's tasks have several images, or a question. Use predict_tasks.")
        if isinstance(images, Path | str):
            images = [images] if Path(images).is_file() else images_in(Path(images))
        return self.predict_tasks([Task([[Path(file)]]) for file in images], on_skip, device)

    def predict_tasks(
        self, tasks: Sequence[Task], on_skip: OnSkip = warn, device: str | None = None
    ) -> Iterator[Prediction]:
        """In order, a batch at a time. A task with a file that cannot be read is left out."""
        for batch in self.embedding.batches(tasks, on_skip, device):
            yield from self.classify(batch)

    def classify(self, batch: Batch) -> Iterator[Prediction]:
        pool, rows = Pool.along(self.reductions, batch.views), np.arange(len(batch.tasks))
        logs = {question: self._log_probabilities(question, pool, batch) for question in self.questions}
        found, unfamiliar = Predictions(logs, {}, self._constraints), self.familiarity.unfamiliar(pool, batch.views)
        chances = {question: found.class_probabilities(question, rows).tolist() for question in self.questions}
        for row, task in enumerate(batch.tasks):
            probabilities = {q.name: dict(zip(q.classes, chances[q][row], strict=True)) for q in self.questions}
            is_new = unfamiliar[row] and batch.checksums[row] not in self.known
            yield Prediction(task, found.labels(row), float(found.scores[row]), probabilities, bool(is_new))

    def _log_probabilities(self, question: Question, pool: Pool, batch: Batch) -> Floats:
        logs = None
        if (guess := self.guesses.get(question.name)) and (model := self.embedding.encoder.language_model):
            images = by_slot(batch.views, model)[:, question.slots or slice(None)].mean(axis=1)
            logs = guess.baseline.log_probabilities(question, caption_matches(images, guess.captions))
        if rule := self.rules.get(question.name):
            logs = rule(pool.about(question.slots), np.arange(len(pool)), guesses_from(logs))
        assert logs is not None
        decisions, options = question.shape
        sure = HIGHEST_SCORE ** (1 / decisions / len(self.questions))
        for row, key in enumerate(batch.checksums):
            if (label := self.known.get(key, {}).get(question.name)) is not None:
                logs[row] = np.log(np.where(question.one_hot([label])[0], sure, (1 - sure) / (options - 1)))
        return logs

    @cached_property
    def _constraints(self) -> dict[Question, Constraints]:
        known = self.known.values()
        return {q: Constraints.of(q, [one[q.name] for one in known if q.name in one]) for q in self.questions}
