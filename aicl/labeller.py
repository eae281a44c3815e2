"""The library's front door: picks and predictions for a folder of images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from aicl.encoders.presets import EncoderSpec
from aicl.errors import AiclError
from aicl.folder import FileEmbedder
from aicl.io.images import image_files
from aicl.pool import Pool
from aicl.questions import Label, Question
from aicl.selection import LEAST_LEAD, Picker
from aicl.vote import Vote


class Prediction(NamedTuple):
    file: Path
    label: str
    score: float
    """The chance that the label is right."""


class Labeller:
    def __init__(
        self, folder: Path | str, classes: Sequence[str], encoder: str = "clip-dino", cache: Path | str | None = None
    ) -> None:
        """Embeds the images in `folder` and below it. With a `cache` folder, the same images are embedded only once."""
        self.files = image_files(Path(folder))
        if not self.files:
            raise AiclError(f"{folder} holds no images.")
        if isinstance(classes, str) or len(set(classes)) < 2:
            raise AiclError("Give a list of at least two classes.")
        self._question = Question("label", tuple(dict.fromkeys(classes)))
        embedder = FileEmbedder(EncoderSpec.parse(encoder), cache=Path(cache) if cache else None)
        views = embedder.images(self.files)
        self._pool, self._rows = Pool(views), {file.resolve(): row for row, file in enumerate(self.files)}
        self._examples: dict[int, dict[str, Label]] = {}
        self._guesses = embedder.guesses(self._question, views)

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

    def label(self, file: Path | str, label: str) -> None:
        """Any of the images, picked or not."""
        if (row := self._rows.get(Path(file).resolve())) is None:
            raise AiclError(f"{file} is not one of the folder's images.")
        if label not in self._question.classes:
            raise AiclError(f"There is no class {label!r}. Choose from {', '.join(self._question.classes)}.")
        self._examples[row] = {"label": (label,)}

    def predictions(self) -> list[Prediction]:
        """For every image. One that has been labelled keeps its label."""
        if not (found := self._vote().predictions):
            raise AiclError("This encoder cannot read class names. Label some picks first.")
        return [
            Prediction(file, found.labels(row)["label"][0], float(found.scores[row]))
            for row, file in enumerate(self.files)
        ]

    def _vote(self) -> Vote:
        return Vote(self._pool, [self._question], dict(self._examples), zero_shot=self._guesses)
