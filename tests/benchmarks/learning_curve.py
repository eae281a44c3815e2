"""The vote beside logistic regression on the same models' embeddings, with the same random labels.

python -m tests.benchmarks.learning_curve DATASET[:IMAGES] ...
"""

import json
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from aicl.bench.datasets import Dataset
from aicl.bench.subject import Subject
from aicl.encoders.presets import EncoderSpec
from aicl.folder import FileEmbedder
from aicl.pool import Pool
from aicl.vote import Vote
from ml_backend.config.environment import Environment

LABELS = (20, 70, 200, 500, 1500)
SEEDS = 5
# The peer is given the best of these for each data set and number of labels.
PENALTIES = (1, 1 / 30, 1 / 300)


def accuracies(subject, pool, features, count, seed):
    """The vote's, then logistic regression's with each penalty."""
    data = subject.dataset
    truth = np.array([data.question.classes.index(row.label[0]) for row in data.rows])
    known, rest = np.split(np.random.default_rng(seed).permutation(len(subject)), [count])
    vote = Vote(pool, [data.question], {row: data.labels(row) for row in known.tolist()}, zero_shot=subject.zero_shot)
    peers = (LogisticRegression(alpha=alpha, max_iter=500).fit(features[known], truth[known]) for alpha in PENALTIES)
    guesses = [vote.predictions.options[data.question][rest, 0], *(peer.predict(features[rest]) for peer in peers)]
    return 100 * np.mean(np.array(guesses) == truth[rest], axis=1)


def curve(dataset):
    spec = EncoderSpec.parse("clip-dino")
    subject = Subject.embed(dataset, FileEmbedder(spec, cache=Environment.read().data_folder / "bench"))
    embeddings = [subject.views[model].astype(np.float32) for model in spec.models]
    features, pool = np.hstack([normalize(one - one.mean(axis=0)) for one in embeddings]), Pool(subject.views)
    for count in (count for count in LABELS if count < 0.7 * len(subject)):
        ours, *peers = np.mean([accuracies(subject, pool, features, count, seed) for seed in range(SEEDS)], axis=0)
        yield {"data": dataset.name, "labels": count, "vote": round(ours, 1), "peer": round(max(peers), 1)}


if __name__ == "__main__":
    for path, _, limit in (argument.partition(":") for argument in sys.argv[1:]):
        for figures in curve(Dataset.read(Path(path), int(limit) if limit else None)):
            print(json.dumps(figures), flush=True)
