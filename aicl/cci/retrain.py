"""Retraining at any depth, behind one call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch

from aicl.cci.loss import TrainingSet
from aicl.cci.networks import Head, Tower
from aicl.cci.training import Progress, Recipe, train
from aicl.encoders.devices import choose_device
from aicl.encoders.encoder import Encoder
from aicl.encoders.presets import EncoderSpec
from aicl.errors import AiclError
from aicl.questions import Floats
from aicl.strategies import Depth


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
    torch.manual_seed(0)
    if recipe.depth is Depth.HEAD:
        head = Head.for_images(material.views)
        train(head, head.inputs(material.views)[torch.tensor(rows)], training_set, recipe, hardware, progress)
        return head.cpu(), head.embed(material.views)
    if not material.encoder.can_be_fine_tuned:
        raise AiclError(f"The weights of {material.encoder.models[0]} cannot be retrained. Use the depth head.")
    tower = Tower(material.encoder.models[0])
    tower.thaw(recipe.last_blocks)
    pixels = torch.stack(material.pixels(tower.side))
    train(tower, pixels[torch.tensor(rows)], training_set, recipe, hardware, progress)
    return tower, Encoder([tower], device).embed([{tower.side: image} for image in pixels])
