"""`aicl bench speed`: which comparisons are run."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from aicl.bench.datasets import Dataset
from aicl.encoders.devices import choose_device
from aicl.encoders.presets import EncoderSpec
from ml_backend.bench import Figures
from ml_backend.bench.embedding import compare_embedding, write_photos
from ml_backend.bench.picks import compare_first_picks, first_picks_alone
from ml_backend.config.environment import Environment
lazy from ml_backend.bench.service import through_label_studio


def comparisons(
    dataset: Dataset, environment: Environment, quick: bool, pools: Sequence[int], projects: Sequence[int]
) -> Iterator[tuple[str, Figures]]:
    files, device = [row.image for row in dataset.rows], environment.device
    clip = EncoderSpec.parse("clip")
    with tempfile.TemporaryDirectory() as scratch:
        yield "embedding", compare_embedding(clip, files, device)
        if not quick:
            yield "embedding_clip_dino", compare_embedding(EncoderSpec.parse("clip-dino"), files, device)
            yield "embedding_fast", compare_embedding(EncoderSpec.parse("fast"), files, device)
            yield "embedding_12_megapixels", compare_embedding(clip, write_photos(files, Path(scratch)), device)
            if choose_device(device).type != "cpu":
                large = EncoderSpec.parse("clip-l14")
                yield "embedding_vit_l14", compare_embedding(large, files, device, pretrained=False)
            yield "first_picks_27000", compare_first_picks(27_000)
        for size in pools:
            yield f"first_picks_{size}", first_picks_alone(size)
        if projects:
            yield from through_label_studio(dataset, environment, projects, Path(scratch))
