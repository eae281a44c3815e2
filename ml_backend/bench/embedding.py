"""From image files to stored embeddings, beside plain open_clip."""

import copy
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from open_clip.transform import PreprocessCfg, image_transform_v2
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from torch.utils.data import DataLoader, Dataset

from aicl.encoders.backbone import Backbone
from aicl.encoders.devices import mixed_precision
from aicl.encoders.encoder import Encoder
from aicl.encoders.interface import ImageEncoder
from aicl.encoders.presets import EncoderSpec, with_side
from aicl.folder import embedded_batches, read_picture, refuse, stacked
from aicl.questions import Floats
from ml_backend.bench import Figures
from ml_backend.store import Store
from ml_backend.store.formats import migrate

# Processes that read images for plain open_clip, at most.
MOST_LOADERS = 16
# Images that are embedded before the timing starts.
WARM_UP = 16
# How many large photographs are made.
PHOTOS = 96
# Their width and height.
PHOTO_SIZE = (4000, 3000)
# The standard deviation of the noise that is added to them, in grey levels.
GRAIN = 4


class TransformedFiles(Dataset[Tensor]):
    def __init__(self, files: Sequence[Path], transform: Callable[[Image.Image], Tensor]) -> None:
        self._files, self._transform = files, transform

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Tensor:
        return self._transform(Image.open(self._files[index]))


def compare_embedding(spec: EncoderSpec, files: Sequence[Path], device: str | None, pretrained: bool = True) -> Figures:
    """Our encoder, beside plain open_clip with its first model at its usual size, in fp32 or under autocast, whichever
    is faster.

    The stock transform crops a picture that is not square, which we do not. So `min_cosine` is to the fp32 model shown
    the whole picture, and `min_cosine_to_cropped` is to the fp32 run that was timed.
    """
    model, backbones = spec.models[0], [Backbone(name, pretrained) for name in spec.models]
    stock, side = with_side(model)
    tower = Backbone(stock, pretrained).model if side else copy.deepcopy(backbones[0].model)
    encoder = Encoder(backbones, device)
    tower.to(encoder.device)

    @torch.inference_mode()
    def plain(some: Sequence[Path], dtype: torch.dtype = torch.float32, **framing: str) -> Floats:
        transform = image_transform_v2(PreprocessCfg(**{**tower.preprocess_cfg, **framing}), is_train=False)  # type: ignore[dict-item]
        # Forked workers start at once. Python's default would charge the peer for importing torch in each.
        batches = DataLoader(
            TransformedFiles(some, transform),
            encoder.batch_size,
            num_workers=min(os.cpu_count() or 1, MOST_LOADERS),
            multiprocessing_context="fork",
        )
        with mixed_precision(encoder.device, dtype):
            return torch.cat([normalize(tower(batch.to(encoder.device)).float()).cpu() for batch in batches]).numpy()

    with tempfile.TemporaryDirectory() as folder:
        plain_rates, vectors = {}, {}
        for dtype in dict.fromkeys([torch.float32, encoder.dtype]):
            plain(files[:WARM_UP], dtype)
            started = time.perf_counter()
            vectors[dtype] = plain(files, dtype)
            np.save(Path(folder, "plain.npy"), vectors[dtype])
            plain_rates[dtype] = len(files) / (time.perf_counter() - started)
        rate, ours = stored_rate(encoder, files, Path(folder))

    cropped, plain_rate = vectors[torch.float32], max(plain_rates.values())
    whole = cropped.copy()
    if oblong := [row for row, file in enumerate(files) if len(set(Image.open(file).size)) > 1]:
        whole[oblong] = plain([files[row] for row in oblong], resize_mode="squash")
    return {
        "model": "+".join(spec.models),
        "device": str(encoder),
        "images": len(files),
        "per_second": round(rate, 1),
        "plain_per_second": round(plain_rate, 1),
        "plain_fp32_per_second": round(plain_rates[torch.float32], 1),
        "ratio": round(rate / plain_rate, 2),
        "min_cosine": _lowest_cosine(ours[model], whole),
        "min_cosine_to_cropped": _lowest_cosine(ours[model], cropped),
    }


def stored_rate(encoder: ImageEncoder, files: Sequence[Path], folder: Path) -> tuple[float, dict[str, Floats]]:
    """Images a second into a new store, and the views as they come back from it."""
    store, digests = Store(folder / "bench.sqlite3"), []
    migrate(store.engine)
    list(embedded_batches(encoder, files[:WARM_UP]))
    started = time.perf_counter()
    for batch in embedded_batches(encoder, files):
        for image in (image for image in batch if image.fault):
            refuse(image.file, image.fault)
        digests += [image.digest for image in batch]
        store.embeddings.add("bench", digests[-len(batch) :], stacked(batch))
    return len(files) / (time.perf_counter() - started), store.embeddings.views("bench", digests)


def write_photos(files: Sequence[Path], folder: Path) -> list[Path]:
    """Enlarged, and with grain, so that each is about as large a file as a camera's."""
    grain = np.random.default_rng(0).normal(0, GRAIN, (*PHOTO_SIZE[::-1], 1)).astype(np.int16)
    photos = [folder / f"{number}.jpg" for number in range(min(PHOTOS, len(files)))]
    for file, photo in zip(files, photos, strict=False):
        pixels = np.asarray(read_picture(file, PHOTO_SIZE[0]).resize(PHOTO_SIZE)) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(photo, quality=92)
    return photos


def _lowest_cosine(these: Floats, those: Floats) -> float:
    these = these.astype(np.float32)
    return round(float(((these * those).sum(axis=1) / np.linalg.norm(these, axis=1)).min()), 4)
