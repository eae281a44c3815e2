"""Predictions from class names and descriptions alone, for an encoder with a text tower."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax

from aicl.questions import Floats, Question

# Far below CLIP's own 100: on specialist images its guesses are poor, and nothing is at hand to calibrate them on.
SHARPNESS = 40.0
# In standard deviations above the pool's mean: how well an image must match a class of a multi-label question.
TICK_LEVEL = 1.0


def class_captions(question: Question) -> list[str]:
    captions = (
        f"an image of {name.replace('_', ' ')}. {question.descriptions.get(name, '')}" for name in question.classes
    )
    return [caption.strip() for caption in captions]


def caption_matches(images: Floats, captions: Floats) -> Floats:
    """(images, classes), from unit vectors of the images and of `class_captions`."""
    return images.astype(np.float32) @ captions.astype(np.float32).T


@dataclass(frozen=True, eq=False)
class Baseline:
    """How well each caption matches a pool's images. One that suits them all says nothing about any of them."""

    usual: Floats
    spread: Floats

    @classmethod
    def of(cls, matches: Floats) -> Self:
        usual = matches.mean(axis=0) * len(matches) / sum(matches.shape)
        return cls(usual, (matches - usual).std(axis=0) + 1e-6)

    def log_probabilities(self, question: Question, matches: Floats) -> Floats:
        """(images, decisions, options)."""
        if question.multiple:
            yes = (matches - self.usual) / self.spread - TICK_LEVEL
            return log_softmax(np.stack([np.zeros_like(yes), yes], axis=-1), axis=-1)
        return log_softmax(SHARPNESS * (matches - self.usual)[:, None], axis=-1)


def zero_shot(question: Question, images: Floats, captions: Floats) -> Floats:
    """The log probabilities of a pool's own images."""
    matches = caption_matches(images, captions)
    return Baseline.of(matches).log_probabilities(question, matches)
