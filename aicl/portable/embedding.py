"""From the files of new tasks to the views that a saved model's pool had."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aicl.encoders.loading import CombinedEncoder, load_encoder, load_head, load_tower
from aicl.encoders.presets import EncoderSpec
from aicl.errors import AiclError
from aicl.folder import Embedded, FileEmbedder, OnSkip, embedded_batches, stacked
from aicl.portable.tasks import Task, checksum
from aicl.questions import Floats
from aicl.slots import SlotViews, TaskImages
from aicl.strategies import Depth
from aicl.views import TEXT_VIEW

# Tasks that are classified together.
TASKS_PER_BATCH = 64


class Batch(NamedTuple):
    tasks: list[Task]
    checksums: list[str]
    views: dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Retraining:
    depth: Depth
    weights: NDArray[np.uint8]
    """The bytes of a safetensors file."""


@dataclass(frozen=True, eq=False)
class Embedding:
    encoder: EncoderSpec
    retraining: Retraining | None = None
    inputs: tuple[str, ...] = ("image",)
    """The name of each slot."""
    slot_views: SlotViews | None = None
    """None if every task has one image."""
    question_field: str | None = None
    """Where each task comes with a question, what that is called."""

    @property
    def fields(self) -> list[str]:
        """The names of all that a task has."""
        return [*self.inputs, *filter(None, [self.question_field])]

    def batches(self, tasks: Sequence[Task], on_skip: OnSkip, device: str | None) -> Iterator[Batch]:
        """In order, without the tasks that have a file which cannot be read."""
        for task in tasks:
            self._check(task)
        encoder, head, texts = load_encoder(self.encoder, device), None, FileEmbedder(self.encoder, device)
        if self.retraining and self.retraining.depth is Depth.HEAD:
            head = load_head(self.retraining.weights.tobytes())
        elif self.retraining:
            encoder = CombinedEncoder([encoder, load_tower(self.encoder, self.retraining.weights.tobytes(), device)])
        images = chain.from_iterable(embedded_batches(encoder, [file for task in tasks for file in task.files]))
        readable = _readable(tasks, images, on_skip)
        for batch in batched(readable, TASKS_PER_BATCH, strict=False):
            questions = [" ".join(task.question.split()) if self.question_field else "" for task, _ in batch]
            views = stacked([image for _, own in batch for image in own])
            if head:
                views |= {name: view.astype(np.float16) for name, view in head.embed(views).items()}
            if self.slot_views:
                views = self.slot_views(TaskImages(views, [task.slots for task, _ in batch]))
            if self.question_field:
                views[TEXT_VIEW] = texts.texts(questions).astype(np.float16)
            checksums = [
                checksum([image.digest for image in own], task.slots, question)
                for (task, own), question in zip(batch, questions, strict=True)
            ]
            yield Batch([task for task, _ in batch], checksums, views)

    def _check(self, task: Task) -> None:
        if len(task.images) != len(self.inputs) or not task.files:
            raise AiclError(f"Each task needs an image, and a list of files for each of {', '.join(self.inputs)}.")
        if len(task.files) > 1 and not self.slot_views:
            raise AiclError(f"This model takes one image a task, and that of {task.files[0]} has {len(task.files)}.")


def _readable(
    tasks: Sequence[Task], images: Iterator[Embedded], on_skip: OnSkip
) -> Iterator[tuple[Task, list[Embedded]]]:
    for task in tasks:
        own = list(islice(images, len(task.slots)))
        if faulty := next((image for image in own if image.fault), None):
            on_skip(faulty.file, faulty.fault)
        else:
            yield task, own
