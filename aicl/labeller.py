"""The library's front door: picks and predictions for a folder of images."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aicl.audit.session import LABELS_PER_REFIT, Session
from aicl.audit.target import Target
from aicl.encoders.presets import EncoderSpec
from aicl.errors import AiclError
from aicl.folder import FileEmbedder, images_in, stacked, warn
from aicl.model import Guess, Model
from aicl.pool import Pool
from aicl.portable.embedding import Embedding
from aicl.portable.familiarity import Familiarity
from aicl.portable.tasks import checksum
from aicl.questions import Floats, Label, Question
from aicl.selection import LEAST_LEAD, Picker
from aicl.strategies import default_budget
from aicl.vote import Vote
from aicl.voting.zero_shot import Baseline, caption_matches, class_captions


class Prediction(NamedTuple):
    file: Path
    label: str
    score: float
    """The chance that the label is right."""


class Labeller:
    def __init__(
        self, folder: Path | str, classes: Sequence[str], encoder: str = "clip-dino", cache: Path | str | None = None
    ) -> None:
        """Embeds the images in `folder` and below it. With a `cache` folder, each image is embedded only once."""
        files = images_in(Path(folder))
        if isinstance(classes, str) or len(set(classes)) < 2:
            raise AiclError("Give a list of at least two classes.")
        self._question = Question("label", tuple(dict.fromkeys(classes)))
        self.skipped: dict[Path, str] = {}
        """The files that cannot be read, with the cause."""
        embedder = FileEmbedder(EncoderSpec.parse(encoder), cache=Path(cache) if cache else None)
        if not (images := embedder.embedded(files, on_skip=self._skip)):
            raise AiclError(f"No image in {folder} can be read. {files[0]}: {self.skipped[files[0]]}.")
        self.files, views = [image.file for image in images], stacked(images)
        self._pool, self._rows = Pool(views), {file.resolve(): row for row, file in enumerate(self.files)}
        self._examples: dict[int, dict[str, Label]] = {}
        self._session = Session(len(self.files))
        self._target: Target | None = None
        self._encoder, self._checksums = embedder.spec, [checksum([image.digest]) for image in images]
        self._guesses, self._zero_shot = dict[str, Guess](), dict[Question, Floats]()
        if model := embedder.spec.language_model:
            captions = embedder.texts(class_captions(self._question))
            baseline = Baseline.of(matches := caption_matches(views[model], captions))
            self._guesses["label"] = Guess(captions, baseline)
            self._zero_shot[self._question] = baseline.log_probabilities(self._question, matches)
        self._familiarity = Familiarity.fit(
            self._pool, np.arange(len(images)), lambda rows: {name: view[rows] for name, view in views.items()}
        )

    def picks(self, budget: int) -> Iterator[Path]:
        """The images worth an expert's time: as many as the budget has left. Labels given meanwhile guide the rest."""
        picker, queue = Picker(budget), list[int]()
        while True:
            waiting = [row for row in queue if row not in self._examples]
            lead, rows = len(waiting) + LEAST_LEAD, range(len(self.files))
            queue = picker.top_up(self._vote(), waiting, len(self._examples), lead, rows)
            if len(queue) <= len(waiting):
                return
            yield from (self.files[row] for row in queue[len(waiting) :])

    def finish(
        self, target: float = 0.95, confidence: float = 0.95, recall: Mapping[str, float] | None = None
    ) -> Iterator[Path]:
        """Images to label, blind, until the whole folder is shown to be at least `target` right.

        `recall` gives the least share to be found of some classes. An image that is not labelled when the next is
        asked for counts as skipped, and so as wrong. Raises AiclError if those keep the target from being met.
        """
        goal, skipped, queue = Target(target, confidence, dict(recall or {})), set[int](), list[int]()
        if unknown := goal.recall.keys() - set(self._question.classes):
            raise AiclError(f"There is no class {min(unknown)!r}. Choose from {', '.join(self._question.classes)}.")
        self._target = goal
        for file in self.picks(default_budget(len(self.files))):
            yield file
            skipped.add(self._rows[file.resolve()])
        while not self.done:
            if self._examples:
                vote = self._vote()
                plan = self._session.advance(goal, self._examples, vote.predictions, skipped)
                queue = plan.top_up([row for row in queue if row not in skipped], search=vote.likeness_to_class)
            if not queue:
                raise AiclError("The target cannot be met while so many images are skipped. Label those, or lower it.")
            for row in takewhile(lambda _: not self.done, queue[:LABELS_PER_REFIT]):
                yield self.files[row]
                skipped.add(row)

    @property
    def done(self) -> bool:
        """Whether the target that `finish` was last given is met."""
        return self._target is not None and self._session.verdict(self._target, self._examples).met

    def label(self, file: Path | str, label: str) -> None:
        """Any of the images, picked or not."""
        if (row := self._rows.get(Path(file).resolve())) is None:
            raise AiclError(f"{file} is not one of the folder's images, or cannot be read.")
        if label not in self._question.classes:
            raise AiclError(f"There is no class {label!r}. Choose from {', '.join(self._question.classes)}.")
        self._examples[row] = {"label": (label,)}

    def predictions(self) -> list[Prediction]:
        """For every image. One that has been labelled, or frozen by `finish`, keeps its label."""
        if not (found := self._vote().predictions):
            raise AiclError("This encoder cannot read class names. Label some picks first.")
        rows = np.arange(len(self.files))
        frozen = self._session.verdict(self._target, self._examples).frozen if self._target else {}
        labels = [frozen.get(row) or found.labels(row) for row in rows.tolist()]
        scores = np.where(np.isin(rows, list(frozen)), found.chance_of(rows, found.options_of(labels)), found.scores)
        return [
            Prediction(file, one["label"][0], float(score))
            for file, one, score in zip(self.files, labels, scores, strict=True)
        ]

    def model(self) -> Model:
        """For new images, from the labels given so far."""
        checksums = {row: self._checksums[row] for row in self._examples}
        return Model.of(self._vote(), Embedding(self._encoder), self._guesses, self._familiarity, checksums)

    def save(self, file: Path | str) -> None:
        """The `model`, which `Model.load` and `aicl predict` read."""
        self.model().save(file)

    def _skip(self, file: Path, fault: str) -> None:
        self.skipped[file] = fault
        warn(file, fault)

    def _vote(self) -> Vote:
        return Vote(self._pool, [self._question], dict(self._examples), zero_shot=self._zero_shot)
