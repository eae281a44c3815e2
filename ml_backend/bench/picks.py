"""The first picks from a pool of made-up embeddings."""

import multiprocessing
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.cluster import SpectralClustering

from aicl.pool import Pool, row_chunks
from aicl.questions import Floats, Question
from aicl.selection import Picker
from aicl.vote import Vote
from ml_backend.bench import Figures

# As wide as the embeddings of CLIP and DINOv2 together.
WIDTH = 896
# Clusters in the made-up data.
GROUPS = 50
# The dimensions in which they differ.
LATENT_WIDTH = 24
# Picks to choose.
BUDGET = 100


def compare_first_picks(size: int) -> Figures:
    """Both choose the whole budget at once, though the backend chooses a quarter of it before any label.

    scikit-learn gets its faster solver.
    """
    vectors = _embeddings(size)
    seconds, started = _picking_seconds(vectors), time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        SpectralClustering(BUDGET, eigen_solver="lobpcg", affinity="nearest_neighbors", random_state=0).fit(
            vectors.astype(np.float32)
        )
    peer = time.perf_counter() - started
    return {"seconds": round(seconds, 2), "scikit_learn_seconds": round(peer, 1), "ratio": round(peer / seconds, 1)}


def first_picks_alone(size: int) -> Figures:
    """In a new process, so that its peak memory, embeddings included, can be told."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(_seconds_and_memory, size).result()


def _seconds_and_memory(size: int) -> Figures:
    seconds = _picking_seconds(_embeddings(size))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": round(seconds, 2), "peak_gb": round(peak / 1e9, 2)}


def _picking_seconds(vectors: Floats) -> float:
    started = time.perf_counter()
    vote = Vote(Pool({"embedding": vectors}), [Question("label", ("a", "b"))], {})
    Picker(BUDGET).top_up(vote, [], 0, BUDGET, range(len(vectors)))
    return time.perf_counter() - started


def _embeddings(size: int) -> Floats:
    """Overlapping groups in a few dimensions, spread over many."""
    luck, vectors = np.random.default_rng(0), np.empty((size, WIDTH), dtype=np.float16)
    centres, axes = luck.normal(size=(GROUPS, LATENT_WIDTH)), luck.normal(size=(LATENT_WIDTH, WIDTH))
    for chunk in (vectors[rows] for rows in row_chunks(size)):
        latent = centres[luck.integers(GROUPS, size=len(chunk))] + luck.normal(size=(len(chunk), LATENT_WIDTH))
        chunk[:] = latent @ axes + luck.normal(size=chunk.shape)
    return vectors
