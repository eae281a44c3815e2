"""Retraining at any depth, behind one call."""

import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import torch

from aicl.cci.loss import TrainingSet
from aicl.cci.networks import Head, Tower
from aicl.cci.training import Progress, Recipe, train
from aicl.encoders.devices import choose_device, is_out_of_memory, one_at_a_time
from aicl.encoders.encoder import Encoder
from aicl.encoders.presets import EncoderSpec
from aicl.errors import AiclError
from aicl.questions import Floats
from aicl.strategies import Depth

# The loss compares the images of a batch with each other, so a batch has at least this many.
SMALLEST_BATCH = 4


@dataclass(frozen=True)
class Material:
    """Images, labelled or not, as the frozen encoder sees them and as pixels."""

    encoder: EncoderSpec
    views: Mapping[str, Floats]
    pixels: Callable[[int], list[torch.Tensor]]
    """Given a side in pixels, `square_pixels` of every image. Not called for a head."""


def retrain(
    material: Material,
    rows: Sequence[int],
    training_set: TrainingSet,
    recipe: Recipe,
    device: str | None = None,
    progress: Progress = lambda done, total: None,
) -> tuple[Head | Tower, dict[str, Floats]]:
    """Train on the images in `rows`, labelled as in `training_set`. Returns the network and its view of all images.

    Of an encoder with several models, a head builds on all, and the other depths change the first.
    """
    hardware = choose_device(device)
    if recipe.depth is not Depth.HEAD and not material.encoder.can_be_fine_tuned:
        raise AiclError(f"The weights of {material.encoder.models[0]} cannot be retrained. Use the depth head.")
    pixels = cache(lambda side: torch.stack(material.pixels(side)))

    def attempt(recipe: Recipe) -> Head | Tower:
        torch.manual_seed(0)
        network: Head | Tower
        if recipe.depth is Depth.HEAD:
            inputs = (network := Head.for_images(material.views)).inputs(material.views)
        else:
            (network := Tower(material.encoder.models[0])).thaw(recipe.last_blocks)
            inputs = pixels(network.side)
        with one_at_a_time(hardware):
            train(network, inputs[torch.tensor(rows)], training_set, recipe, hardware, progress)
            return network.cpu()

    network = _within_memory(attempt, recipe)
    if isinstance(network, Head):
        return network, network.embed(material.views)
    return network, Encoder([network], device).embed([{network.side: image} for image in pixels(network.side)])


def _within_memory[T](attempt: Callable[[Recipe], T], recipe: Recipe) -> T:
    """Start again with batches of half the size, for as long as they do not fit."""
    while recipe.batch_size >= SMALLEST_BATCH:
        try:
            return attempt(recipe)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        # The failed network's memory is freed only once its reference cycles are.
        gc.collect()
        recipe = replace(recipe, batch_size=recipe.batch_size // 2)
    raise AiclError("Training does not fit in memory, and the encoder in use is unchanged. Try a smaller depth.")
