"""The recipes, and the loop that follows one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn

from aicl.cci.loss import Objective, TrainingSet
from aicl.encoders.devices import fast_dtype, mixed_precision
from aicl.errors import AiclError
from aicl.strategies import Depth

Progress = Callable[[int, int], None]
"""Called with the steps done and the steps in all. It cancels the training by raising."""


@dataclass(frozen=True)
class Recipe:
    """AdamW throughout."""

    depth: Depth
    learning_rate: float
    epochs: int
    batch_size: int
    most_steps: int | None = None
    last_blocks: int | None = None
    weight_decay: float = 0.01
    temperature: float = 0.1
    cci_weight: float = 1.0
    classifier_rate: float = 1e-3
    anneal: bool = True

    def steps(self, examples: int) -> int:
        steps = self.epochs * math.ceil(examples / self.batch_size)
        return min(steps, self.most_steps or steps)


RECIPES = {
    recipe.depth: recipe
    for recipe in (
        Recipe(Depth.HEAD, 1e-3, epochs=100, batch_size=128, most_steps=100),
        Recipe(Depth.BLOCKS, 1e-4, epochs=15, batch_size=32, most_steps=2000, last_blocks=2),
        Recipe(Depth.FULL, 1e-5, epochs=15, batch_size=32, most_steps=2000),
        Recipe(Depth.PAPER, 1e-5, epochs=100, batch_size=32, temperature=1.0, classifier_rate=1e-5, anneal=False),
    )
}


def train(
    network: nn.Module,
    inputs: Tensor,
    training_set: TrainingSet,
    recipe: Recipe,
    device: torch.device,
    progress: Progress = lambda done, total: None,
) -> None:
    """Train the network's thawed weights in place, in mixed precision where that is faster."""
    network.to(device).eval()
    with torch.no_grad():
        width = network(inputs[:1].to(device)).shape[1]
    objective = Objective(training_set, width, recipe.cci_weight, recipe.temperature, device)
    groups = [
        {"params": [weight for weight in network.parameters() if weight.requires_grad], "lr": recipe.learning_rate},
        {"params": list(objective.parameters()), "lr": recipe.classifier_rate},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
    steps = recipe.steps(len(inputs))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: _pace(step, steps) if recipe.anneal else 1)
    dtype = fast_dtype(device)
    scaler = torch.GradScaler(device.type, enabled=dtype == torch.float16)

    network.train()
    for step, batch in enumerate(islice(_batches(len(inputs), recipe.batch_size), steps)):
        progress(step, steps)
        with mixed_precision(device, dtype):
            embeddings = network(inputs[batch].to(device))
        loss = objective(embeddings, batch.to(device))
        if not loss.isfinite():
            raise AiclError("Training diverged, and the encoder in use is unchanged. Try a smaller depth.")
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
    network.zero_grad()
    network.eval()


def _pace(step: int, steps: int) -> float:
    """A tenth of the way warming up, then a cosine down to nothing."""
    return min(10 * (step + 1) / steps, (1 + math.cos(math.pi * step / steps)) / 2)


def _batches(examples: int, size: int) -> Iterator[Tensor]:
    generator = torch.Generator().manual_seed(0)
    while True:
        yield from torch.randperm(examples, generator=generator).tensor_split(math.ceil(examples / size))
