"""Checks that every encoder and every selector must pass, built in or from a plug-in. Call them from your tests."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from PIL import Image

from aicl.encoders.interface import ImageEncoder
from aicl.pool import Pool
from aicl.questions import Question
from aicl.selection import Picker, Selector
from aicl.vote import Vote

# The least cosine between two embeddings of one image. Half precision keeps it from being 1.
SAME_IMAGE = 0.99


def check_encoder(encoder: ImageEncoder) -> None:
    """Raises AssertionError, with the rule that is broken."""
    luck = np.random.default_rng(0)
    shapes = [(1, 1), (7, 900), (300, 200), (64, 64)]
    pictures = [Image.fromarray(luck.integers(256, size=(*shape, 3), dtype=np.uint8)) for shape in shapes]
    pictures += [Image.new("RGB", (64, 64), colour) for colour in ("black", "red")]
    assert min(encoder.side, encoder.batch_size) >= 1, "side and batch_size must be positive"
    prepared = list(map(encoder.prepare, pictures))
    views = encoder.embed(prepared)
    assert views, "there must be a view"
    for name, view in views.items():
        assert (view.ndim, len(view)) == (2, len(pictures)), f"{name} must have a row for each image"
        assert np.allclose(np.linalg.norm(view, axis=1), 1, atol=0.01), f"{name} must be unit vectors, also for black"
    assert any(view[-1] @ view[-3] < SAME_IMAGE for view in views.values()), "different images must differ"

    with ThreadPoolExecutor(3) as threads:
        singles = list(threads.map(lambda image: encoder.embed([image]), prepared))
    for row, alone in enumerate(singles):
        assert list(alone) == list(views), "the views' names and order must not vary"
        same = all(alone[name][0] @ view[row] >= SAME_IMAGE for name, view in views.items())
        assert same, "an image's vectors must depend neither on its batch nor on other threads"


def check_selector(selector: str | Selector) -> None:
    """Raises AssertionError, or AiclError for picks that are not free. A name is looked up as `selection` is."""
    luck, question, lead = np.random.default_rng(0), Question("label", ("a", "b")), 5
    # A spread of 0 makes all images alike.
    for size, budget, labelled, spread in product((1, 2, 40), (1, 12, 60), (0, 1, 8), (0, 1)):
        pool = Pool({"view": 1 + spread * luck.normal(size=(size, 16))})
        examples = {row: {"label": (question.classes[row % 2],)} for row in range(min(labelled, size))}
        candidates = {row for row in range(size) if luck.random() < 0.8}
        picker, vote = Picker(budget, selector), Vote(pool, [question], examples)
        picks, again = (picker.top_up(vote, [], len(examples), lead, candidates) for _ in range(2))
        needed = min(lead, max(budget - len(examples), 0), len(candidates - examples.keys()))
        assert len(picks) >= needed, "it must go on while there are free rows"
        assert picks == again, "the same round must give the same picks"
