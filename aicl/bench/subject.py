"""A data set with its embeddings, which is what every benchmark works on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from aicl.bench.datasets import Dataset
from aicl.cci.loss import TrainingSet
from aicl.cci.retrain import Material, retrain
from aicl.cci.training import Recipe
from aicl.encoders.backbone import square_pixels
from aicl.folder import FileEmbedder, read_picture
from aicl.questions import Floats, Labels, Question
from aicl.views import TEXT_VIEW


@dataclass(frozen=True)
class Subject:
    dataset: Dataset
    embedder: FileEmbedder
    views: dict[str, Floats]

    @classmethod
    def embed(cls, dataset: Dataset, embedder: FileEmbedder, progress: Callable[[int], None] = lambda _: None) -> Self:
        views = embedder.images([row.image for row in dataset.rows], progress)
        if any(row.text for row in dataset.rows):
            views[TEXT_VIEW] = embedder.texts([row.text for row in dataset.rows])
        return cls(dataset, embedder, views)

    def __len__(self) -> int:
        return len(self.dataset.rows)

    @cached_property
    def embedding(self) -> Floats:
        """The first model's own unit vectors, which is all that the papers and the peers use."""
        return self.views[self.embedder.spec.models[0]].astype(np.float32)

    @cached_property
    def zero_shot(self) -> dict[Question, Floats]:
        return self.embedder.guesses(self.dataset.question, self.views)

    def reordered(self, rows: Sequence[int]) -> Subject:
        dataset = replace(self.dataset, rows=tuple(self.dataset.rows[row] for row in rows))
        return replace(self, dataset=dataset, views={name: view[np.array(rows)] for name, view in self.views.items()})

    def retrained(self, examples: dict[int, Labels], recipe: Recipe) -> dict[str, Floats]:
        """The retrained view of every row."""
        rows, data = list(examples), self.dataset.rows
        material = Material(
            self.embedder.spec,
            {name: view for name, view in self.views.items() if name != TEXT_VIEW},
            lambda side: [square_pixels(read_picture(row.image, side), side) for row in data],
        )
        texts = self.views[TEXT_VIEW][rows] if TEXT_VIEW in self.views else None
        training_set = TrainingSet(
            [self.dataset.question], list(examples.values()), [data[row].domain for row in rows], texts
        )
        return retrain(material, rows, training_set, recipe, self.embedder.device)[1]
