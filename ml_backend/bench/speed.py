"""`aicl bench speed`: which comparisons are run."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from aicl.bench.datasets import Dataset
from aicl.encoders.devices import choose_device
from aicl.encoders.presets import CLIP, PRESETS
from ml_backend.bench import Figures
from ml_backend.bench.embedding import compare_embedding, write_photos
from ml_backend.bench.picks import compare_first_picks, first_picks_alone
from ml_backend.config.environment import Environment


def comparisons(
    dataset: Dataset, environment: Environment, quick: bool, pools: Sequence[int], projects: Sequence[int]
) -> Iterator[tuple[str, Figures]]:
    files, device = [row.image for row in dataset.rows], environment.device
    with tempfile.TemporaryDirectory() as scratch:
        yield "embedding", compare_embedding(CLIP, files, device)
        if not quick:
            yield "embedding_12_megapixels", compare_embedding(CLIP, write_photos(files, Path(scratch)), device)
            if choose_device(device).type != "cpu":
                yield "embedding_vit_l14", compare_embedding(PRESETS["clip-l14"], files, device, pretrained=False)
            yield "first_picks_27000", compare_first_picks(27_000)
        for size in pools:
            yield f"first_picks_{size}", first_picks_alone(size)
        if projects:
            from ml_backend.bench.service import through_label_studio

            yield from through_label_studio(dataset, environment, projects, Path(scratch))
