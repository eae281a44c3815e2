"""Exported models, and tasks with two images. Only `memory` starts a process, and none needs Label Studio.

python -m tests.benchmarks.models unseen DATASET...
python -m tests.benchmarks.models pairs DATASET
python -m tests.benchmarks.models memory DATASET
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from aicl.bench.datasets import Dataset
from aicl.bench.expert import label_picks
from aicl.encoders.presets import EncoderSpec
from aicl.folder import FileEmbedder
from aicl.labeller import Labeller
from aicl.model import Model
from aicl.pool import Pool
from aicl.portable.embedding import Batch
from aicl.portable.tasks import Task
from aicl.questions import Question
from aicl.selection import Picker
from aicl.slots import SlotViews, TaskImages
from ml_backend.config.environment import Environment
from tests.support.users import AICL

IMAGES, PROJECT, PICKS, PAIR_LABELS, SEEDS = 1000, 700, 70, 200, 5
CACHE = Environment.read().data_folder / "bench"


def views_of(rows):
    return FileEmbedder(EncoderSpec.parse("clip-dino"), cache=CACHE).images([row.image for row in rows])


def linked(rows, folder):
    """Each row's label, by its link in the folder."""
    folder.mkdir()
    links = {folder / f"{number}{row.image.suffix}": row for number, row in enumerate(rows)}
    for link, row in links.items():
        link.symlink_to(row.image.resolve())
    return {link: row.label[0] for link, row in links.items()}


def saved_model(dataset, rows, folder, encoder="clip-dino"):
    """Its file, the accuracy on the project's own unlabelled images, and the numbers of the rows that were picked."""
    truth = linked(rows, folder)
    labeller = Labeller(folder, dataset.question.classes, encoder=encoder, cache=CACHE)
    picked = []
    for file in labeller.picks(PICKS):
        picked.append(int(file.stem))
        labeller.label(file, truth.pop(file))
    labeller.save(model := folder.with_suffix(".aicl"))
    return model, np.mean([truth[file] == label for file, label, _ in labeller.predictions() if file in truth]), picked


def accuracy_if_imported(dataset, rows, picked, folder):
    """On the rows after the project's own, had they been in the project, with the same labels."""
    files = list((truth := linked(rows, folder)).keys())
    labeller = Labeller(folder, dataset.question.classes, cache=CACHE)
    for number in picked:
        labeller.label(files[number], truth[files[number]])
    return np.mean([truth[file] == label for file, label, _ in labeller.predictions() if int(file.stem) >= PROJECT])


def classified(model, rows):
    return list(model.classify(Batch([Task([[row.image]]) for row in rows], [""] * len(rows), views_of(rows))))


def unseen(datasets, scratch):
    for dataset in datasets:
        foreign, runs = [row for other in datasets if other is not dataset for row in other.rows[:100]], []
        for seed in range(SEEDS):
            rows = [dataset.rows[place] for place in np.random.default_rng(seed).permutation(len(dataset.rows))]
            file, own, picked = saved_model(dataset, rows[:PROJECT], scratch / f"{dataset.name}-{seed}")
            imported = accuracy_if_imported(dataset, rows, picked, scratch / f"{dataset.name}-{seed}-all")
            found = classified(model := Model.load(file), new := rows[PROJECT:])
            right = np.mean([one.label == row.label[0] for one, row in zip(found, new, strict=True)])
            flagged = [np.mean([one.unfamiliar for one in some]) for some in (found, classified(model, foreign or new))]
            runs.append([*(100 * share for share in (own, imported, right, *flagged)), file.stat().st_size / 1e6])
        names = ("own", "if_imported", "unseen", "flagged", "others_flagged", "megabytes")
        yield {"set": dataset.name} | dict(zip(names, np.mean(runs, axis=0).round(1).tolist(), strict=True))


def pairs(datasets, _scratch):
    """Half are of one class, and no image is in two pairs."""
    [dataset], question = datasets, Question("label", ("same", "different"))
    classes, views = np.array([row.label[0] for row in dataset.rows]), views_of(dataset.rows)
    for seed in range(SEEDS):
        free, images, truth = np.random.default_rng(seed).permutation(len(classes)).tolist(), [], []
        while len(truth) < len(classes) // 3:
            first, same = free.pop(), len(truth) % 2 == 0
            free.remove(second := next(row for row in free if (classes[row] == classes[first]) == same))
            images += [first, second]
            truth.append({"label": ("same" if same else "different",)})
        tasks = TaskImages({name: view[images] for name, view in views.items()}, [(0, 1)] * len(truth))
        pool = Pool(SlotViews.fit((False, False), tasks)(tasks), seed)
        vote = label_picks(pool, question, truth.__getitem__, Picker(PAIR_LABELS))
        right = [vote.predictions.labels(row) == one for row, one in enumerate(truth) if row not in vote.examples]
        yield {"pairs": len(truth), "right": round(100 * np.mean(right), 1)}


def memory(datasets, scratch):
    """The data set's images are repeated as often as it takes. The encoder is the fast one, to save time."""
    [dataset] = datasets
    model, *_ = saved_model(dataset, dataset.rows[:PROJECT], scratch / "project", "fast")
    for count in (1000, 10_000):
        linked([dataset.rows[number % len(dataset.rows)] for number in range(count)], folder := scratch / str(count))
        started = time.perf_counter()
        # It is sampled, since the peak that the system reports for a child includes its parent's.
        process, sizes = psutil.Popen([AICL, "predict", model, folder, "--output", scratch / "labels.csv"]), []
        while process.poll() is None:
            sizes.append(process.memory_info().rss / 1e9)
            time.sleep(0.1)
        assert process.returncode == 0
        peaks = {"peak_gb": round(max(sizes), 2), "late_peak_gb": round(max(sizes[len(sizes) * 3 // 4 :]), 2)}
        yield {"images": count, "seconds": round(time.perf_counter() - started)} | peaks


if __name__ == "__main__":
    trials, parser = {trial.__name__: trial for trial in (unseen, pairs, memory)}, argparse.ArgumentParser(__doc__)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("datasets", type=Path, nargs="+")
    arguments = parser.parse_args()
    read = [Dataset.read(path, IMAGES) for path in arguments.datasets]
    with tempfile.TemporaryDirectory() as folder:
        for figures in trials[arguments.trial](read, Path(folder)):
            print(json.dumps(figures), flush=True)
