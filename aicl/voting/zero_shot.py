"""Predictions from class names and descriptions alone, for an encoder with a text tower."""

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


def zero_shot(question: Question, images: Floats, captions: Floats) -> Floats:
    """Log probabilities (images, decisions, options) from unit vectors of the images and of `class_captions`."""
    matches = images.astype(np.float32) @ captions.astype(np.float32).T
    # A caption that suits every image of the pool says nothing about any of them.
    matches -= matches.mean(axis=0) * len(matches) / (len(matches) + len(captions))
    if question.multiple:
        yes = matches / (matches.std(axis=0) + 1e-6) - TICK_LEVEL
        return log_softmax(np.stack([np.zeros_like(yes), yes], axis=-1), axis=-1)
    return log_softmax(SHARPNESS * matches[:, None], axis=-1)
