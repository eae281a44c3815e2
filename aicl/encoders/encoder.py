"""Embedding images and text in batches."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import open_clip
import torch
from PIL import Image
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn.functional import normalize

from aicl.encoders.backbone import Backbone, explained_loading, open_clip_model, square_pixels
from aicl.encoders.cpu_kernels import CpuKernels
from aicl.encoders.devices import choose_device, fast_dtype, is_out_of_memory, mixed_precision, one_at_a_time
from aicl.encoders.int8_kernels import Int8Kernels
from aicl.encoders.presets import INT8
from aicl.questions import Floats

# Images that go through a model together on a CPU.
IMAGES_PER_PASS = 16
# Such passes that run side by side, at most.
MOST_STREAMS = 8
# Images that go through a model together on a GPU.
GPU_BATCH = 128

Prepared = dict[int, Tensor]
"""One image's pixels at each size that an encoder's models need."""


class Encoder:
    def __init__(
        self, backbones: Sequence[Backbone], device: str | None = None, dtype: torch.dtype | None = None
    ) -> None:
        self.device = choose_device(device)
        self.dtype = dtype or fast_dtype(self.device)
        # Cores that share one pass wait for each other after every operation, and for long if one is needed elsewhere.
        cores = torch.get_num_threads()
        streams = self._stream_count = min(cores, MOST_STREAMS) if self.device.type == "cpu" else 1
        self._streams = ThreadPoolExecutor(streams, "encoder", _keep_to, (cores // streams,))
        self.batch_size = streams * IMAGES_PER_PASS if self.device.type == "cpu" else GPU_BATCH
        self.backbones = backbones
        self.side = max(backbone.side for backbone in backbones)
        with one_at_a_time(self.device):
            for backbone in backbones:
                backbone.to(self.device).keep_patches_exact(self.device)
        self._kernels = {backbone: self._kernels_for(backbone) for backbone in backbones}

    def __str__(self) -> str:
        return f"{self.device.type}, {str(self.dtype).removeprefix('torch.')}"

    def prepare(self, picture: Image.Image) -> Prepared:
        return {side: square_pixels(picture, side) for side in {backbone.side for backbone in self.backbones}}

    def embed(self, images: Sequence[Prepared]) -> dict[str, Floats]:
        """Unit vectors, (images, width) for each view. A model's own embedding is the view with its name."""
        batches: list[dict[str, Floats]] = []
        done = 0
        while done < len(images):
            batch = images[done : done + self.batch_size]
            try:
                batches.append(self._embed_batch(batch))
                done += len(batch)
            except (RuntimeError, MemoryError) as error:
                if len(batch) == 1 or not is_out_of_memory(error):
                    raise
                self.batch_size = len(batch) // 2
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    def _kernels_for(self, backbone: Backbone) -> AbstractContextManager[object]:
        if backbone.name.endswith(INT8) and Int8Kernels.suit(self.device, self.dtype):
            return Int8Kernels()
        return CpuKernels(self.dtype) if CpuKernels.suit(self.device, self.dtype) else nullcontext()

    def _embed_batch(self, images: Sequence[Prepared]) -> dict[str, Floats]:
        size = math.ceil(len(images) / self._stream_count)
        parts = [images[start : start + size] for start in range(0, len(images), size)]
        # The later models tend to be the slower, and the batch ends sooner if they go first.
        passes = [[self._streams.submit(self._pass, one, part) for part in parts] for one in reversed(self.backbones)]
        views: dict[str, Floats] = {}
        for results in ([run.result() for run in runs] for runs in reversed(passes)):
            views |= {name: np.concatenate([result[name] for result in results]) for name in results[0]}
        return views

    @torch.inference_mode()
    def _pass(self, backbone: Backbone, images: Sequence[Prepared]) -> dict[str, Floats]:
        pixels = torch.stack([image[backbone.side] for image in images])
        with one_at_a_time(self.device):
            with mixed_precision(self.device, self.dtype), self._kernels[backbone]:
                views = backbone.views(pixels.to(self.device))
            return {name: normalize(vectors).cpu().numpy() for name, vectors in views.items()}


def load_models(models: Sequence[str], device: str | None) -> Encoder:
    """The `EncoderLoader` of open_clip's and timm's models."""
    return Encoder([Backbone(model) for model in models], device)


def _keep_to(cores: int) -> None:
    """For this thread alone. torch's own setting is for the process, and is applied to a thread when it first asks."""
    torch.get_num_threads()
    threadpool_limits(cores, user_api="openmp")


class TextEncoder:
    def __init__(self, name: str, device: str | None = None) -> None:
        model = name.removeprefix("open_clip:")
        self._device = choose_device(device)
        with explained_loading(name):
            self._model = open_clip_model(model)
            self._tokenize = open_clip.get_tokenizer(model if ":" in model else model.partition("/")[0])
        del self._model.visual
        with one_at_a_time(self._device):
            self._model.to(self._device).eval()

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> Floats:
        """Unit vectors, (texts, width)."""
        with one_at_a_time(self._device), mixed_precision(self._device, fast_dtype(self._device)):
            batches = [
                self._model.encode_text(batch.to(self._device)) for batch in self._tokenize(list(texts)).split(64)
            ]
            return normalize(torch.cat(batches).float()).cpu().numpy()
