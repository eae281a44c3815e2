"""The papers' methods and ablations, as variations on one recipe."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans, MeanShift
from sklearn.neighbors import NearestNeighbors

from aicl.questions import Floats, Ints
from aicl.selectors.clustering import Clustering, spectral_clusters
from aicl.strategies import Distance, Prompting

SELECTIONS = {
    "RandomAL": "random",
    "BeginAL": "begin",
    "SRS": "srs-paper",
    "our SRS": "srs",
}


@dataclass(frozen=True)
class PaperMethod:
    """The defaults are the first paper's own."""

    selection: str = "srs-paper"
    clustering: Clustering = spectral_clusters
    batches: int = 1
    prompting: Prompting = Prompting.SIM_TOPK_PC
    neighbours: int = 1
    distance: Distance = Distance.COSINE
    retrained: bool = False


def grid() -> Iterator[tuple[str, PaperMethod]]:
    promptings = {
        "zero-shot": PaperMethod(prompting=Prompting.ZERO_SHOT),
        "RandomPR": PaperMethod(prompting=Prompting.RANDOM_PR),
        "TopKPR": PaperMethod(prompting=Prompting.TOPK_PR),
        "SimTopKPC": PaperMethod(),
        "InvariantSelectPR": PaperMethod(prompting=Prompting.TOPK_PR, retrained=True),
    }
    for (picks, selection), (prompts, method) in product(SELECTIONS.items(), promptings.items()):
        yield f"{picks} + {prompts}", replace(method, selection=selection)


def ablations() -> Iterator[tuple[str, PaperMethod]]:
    """Each differs from SRS + SimTopKPC in one thing."""
    yield "SRS + SimTopKPC", PaperMethod()
    for clustering in (kmeans, agglomerative, dbscan, mean_shift):
        yield f"clustering: {clustering.__name__}", PaperMethod(clustering=clustering)
    yield from ((f"K: {count}", PaperMethod(neighbours=count)) for count in range(2, 6))
    yield from ((f"v: {count}", PaperMethod(batches=count)) for count in (2, 3))
    yield from ((f"distance: {name}", PaperMethod(distance=name)) for name in (Distance.EUCLIDEAN, Distance.MANHATTAN))


def kmeans(features: Floats, count: int, seed: int) -> Ints:
    return KMeans(count, n_init=1, random_state=seed).fit_predict(features)


def agglomerative(features: Floats, count: int, _seed: int) -> Ints:
    return AgglomerativeClustering(count).fit_predict(features) if len(features) > 1 else np.zeros(1, dtype=int)


def dbscan(features: Floats, _count: int, _seed: int) -> Ints:
    return DBSCAN(_reach(features), min_samples=3).fit_predict(features)


def mean_shift(features: Floats, _count: int, _seed: int) -> Ints:
    return MeanShift(bandwidth=_reach(features)).fit_predict(features)


def _reach(features: Floats) -> float:
    """The usual distance to the third neighbour. The paper gives no radius."""
    distances = NearestNeighbors(n_neighbors=min(4, len(features))).fit(features).kneighbors(features)[0]
    return float(np.median(distances[:, -1])) + 1e-6
