"""A project's embeddings in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from aicl.kinship import Groups
from aicl.pool import Pool
from aicl.questions import Floats, Labels, Question
from aicl.slots import SlotViews
from aicl.vote import Vote
from aicl.voting.zero_shot import Baseline, caption_matches, class_captions


@dataclass(frozen=True, eq=False)
class Snapshot:
    encoders: list[str]
    model_version: str
    rows: dict[str, int]
    """The pool's row for each item."""
    pool: Pool
    trained_on: frozenset[int]
    captionable: Floats | None
    """The image vectors that can be compared with text, if the encoder has any. Several are averaged."""
    slot_views: SlotViews | None = None
    """None if every task has one image."""
    captionable_by_slot: Floats | None = None
    """(rows, slots, width)."""
    _last_vote: list[Vote] = field(default_factory=list)

    def vote(
        self,
        questions: tuple[Question, ...],
        examples: Mapping[int, Labels],
        guessed: tuple[Question, ...],
        captions: Mapping[str, Floats],
        groups: Groups,
    ) -> Vote:
        """The `guessed` questions start from their class names. The last vote is reused if it still holds."""
        last = self._last_vote[0] if self._last_vote else None
        wanted = questions, examples, guessed, groups
        if last and (last.questions, last.examples, tuple(last.zero_shot), last.groups) == wanted:
            return last
        known = last.zero_shot if last else {}
        guesses = {q: known[q] if q in known else self._guess(q, captions) for q in guessed}
        self._last_vote[:] = [vote := Vote(self.pool, questions, examples, self.trained_on, guesses, groups)]
        return vote

    def matches(self, question: Question, captions: Floats) -> Floats:
        """Of the images that the question is about, with each of its classes' captions."""
        images = self.captionable
        if question.slots and self.captionable_by_slot is not None:
            images = self.captionable_by_slot[:, question.slots].mean(axis=1)
        assert images is not None
        return caption_matches(images, captions)

    def _guess(self, question: Question, captions: Mapping[str, Floats]) -> Floats:
        matches = self.matches(question, caption_vectors(question, captions))
        return Baseline.of(matches).log_probabilities(question, matches)


def caption_vectors(question: Question, captions: Mapping[str, Floats]) -> Floats:
    return np.stack([captions[text] for text in class_captions(question)])
