"""What a pool and its vote reveal about the data and the labels."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax
from sklearn.manifold import TSNE

from aicl.pool import MAX_COMPARED, NEAR_COPY_SIMILARITY, Pool, row_chunks
from aicl.questions import Floats, Ints, Label, Question
from aicl.vote import MAX_HELD_OUT, Ballot, Vote

# Images that are laid out on the map first. The others are placed among them.
MAP_LANDMARKS = 1200
# Each other image is placed by this many nearest landmarks.
MAP_NEIGHBOURS = 4
# How strongly the nearest of those outweighs the rest.
MAP_SHARPNESS = 25
# Near-copies are looked for within groups of similar images, of about this size.
ROWS_PER_BUCKET = 500
# A pool of up to this size is searched as one group.
LARGEST_BUCKET = 2000
# In the search for outliers, a row is compared with this many others at a time.
COMPARED_AT_ONCE = 125
# Examples that are checked for a wrong label.
MOST_EXAMINED = 1000
# A label looks wrong if the other examples give it less than this, times its share and its usual probability.
SUSPECT_BELOW = 0.08
# And only if there are this many with that label, since fewer do not show what the class looks like.
FEWEST_TO_JUDGE = 8


def map_positions(pool: Pool) -> Floats:
    """(rows, 2) within the unit square: t-SNE of a sample, with every other row placed among its nearest in that."""
    landmarks = pool.sample(np.arange(len(pool)), MAP_LANDMARKS)
    known = pool.features(landmarks)
    if len(pool) <= MAP_NEIGHBOURS or np.allclose(known, known[0]):
        return np.random.default_rng(0).random((len(pool), 2))
    placed = TSNE(perplexity=min(30, (len(known) - 1) / 3), max_iter=500, random_state=0).fit_transform(known)
    positions = np.empty((len(pool), 2))
    for rows in row_chunks(len(pool)):
        similarity = pool.features(rows) @ known.T
        nearest = np.argpartition(-similarity, MAP_NEIGHBOURS)[:, :MAP_NEIGHBOURS]
        weights = softmax(MAP_SHARPNESS * np.take_along_axis(similarity, nearest, axis=1), axis=1)
        positions[rows] = (weights[..., None] * placed[nearest]).sum(axis=1)
    positions[landmarks] = placed
    return (positions - positions.min(axis=0)) / (np.ptp(positions, axis=0) + 1e-9)


def near_copy_groups(pool: Pool) -> Ints:
    """A number for each row, shared by near-copies.

    Rows are compared only within buckets of similar rows, so a large pool can have a few pairs missed.
    """
    rows = np.arange(len(pool))
    centres = pool.features(pool.sample(rows, -(-len(pool) // ROWS_PER_BUCKET) if len(pool) > LARGEST_BUCKET else 1))
    buckets = np.concatenate([(pool.features(chunk) @ centres.T).argmax(axis=1) for chunk in row_chunks(len(pool))])
    first_alike = rows.copy()
    for bucket in np.split(np.argsort(buckets, kind="stable"), np.cumsum(np.bincount(buckets))[:-1]):
        for members in np.array_split(bucket, len(bucket) // LARGEST_BUCKET + 1):
            if len(members):
                features = pool.features(members)
                first_alike[members] = members[(features @ features.T > NEAR_COPY_SIMILARITY).argmax(axis=1)]
    return connected_components(coo_array((np.ones(len(pool)), (rows, first_alike)), shape=(len(pool),) * 2))[1]


def loneliest(pool: Pool, count: int) -> Ints:
    """The rows that least resemble any other, loneliest first."""
    known = pool.unwhitened(pool.sample(np.arange(len(pool)), MAX_COMPARED))
    parts = -(-len(known) // COMPARED_AT_ONCE)
    nearest, to_beat = np.full(len(pool), -1.0), np.inf
    for rows in row_chunks(len(pool)):
        left, vectors = np.arange(len(pool))[rows], pool.unwhitened(rows)
        for part in range(parts):
            similarity = vectors @ known[part::parts].T
            similarity[similarity > NEAR_COPY_SIMILARITY] = -1
            nearest[left] = np.maximum(nearest[left], similarity.max(axis=1))
            # A row is out as soon as it has a nearer neighbour than the loneliest so far have.
            contending = nearest[left] <= to_beat
            left, vectors = left[contending], vectors[contending]
        to_beat = np.sort(nearest[: rows.stop])[:count][-1]
    return np.argsort(nearest)[:count]


def label_doubts(vote: Vote) -> list[tuple[int, Question, Label, float]]:
    """For each label: its row, its question, the label that the other examples suggest, and its own probability
    by them. Least likely first.
    """
    doubts = []
    for ballot in (part for whole in vote.ballots for part in _covering(vote, whole)):
        likelihoods = np.exp((ballot.held_out * ballot.held_out_truth).sum(axis=-1).min(axis=-1))
        for row, logs, likelihood in zip(ballot.held_out_rows, ballot.held_out, likelihoods, strict=True):
            doubts.append((int(row), ballot.question, ballot.question.decode(logs.argmax(axis=-1)), float(likelihood)))
    return sorted({(doubt[0], doubt[1]): doubt for doubt in doubts}.values(), key=lambda doubt: doubt[3])


def suspect_labels(vote: Vote) -> list[tuple[int, Question, Label]]:
    """The doubts with real evidence. A rare class gets a low probability everywhere, which is none."""
    counts = {
        ballot.question: ballot.question.one_hot(list(ballot.labels.values())).sum(axis=0) for ballot in vote.ballots
    }
    suspects, doubts, likelihoods = [], label_doubts(vote), defaultdict(list)
    for row, question, _, likelihood in doubts:
        likelihoods[question, vote.examples[row][question.name]].append(likelihood)
    usual = {label: median(found) for label, found in likelihoods.items()}
    for row, question, suggested, likelihood in doubts:
        given, other = (np.array(question.encode(label)) for label in (vote.examples[row][question.name], suggested))
        contested = counts[question][given != other, given[given != other]]
        share = contested.min(initial=len(vote.examples)) / counts[question][0].sum()
        threshold = SUSPECT_BELOW * share * usual[question, vote.examples[row][question.name]]
        if len(contested) and contested.min() >= FEWEST_TO_JUDGE and likelihood < threshold:
            suspects.append((row, question, suggested))
    return suspects


def _covering(vote: Vote, ballot: Ballot) -> Iterator[Ballot]:
    """A ballot holds out only its first examples, so further ones take each later stretch first."""
    yield ballot
    labels = list(ballot.labels.items())
    for start in range(MAX_HELD_OUT, min(len(labels), MOST_EXAMINED), MAX_HELD_OUT):
        yield vote.ballot_for(ballot.question, dict(labels[start:] + labels[:start]))
