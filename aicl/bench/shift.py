"""How well the method copes with a domain that it has no labels from, or that arrives last."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from aicl.bench.expert import label_picks
from aicl.bench.metrics import Figures
from aicl.bench.subject import Subject
from aicl.cci.training import Recipe
from aicl.lmm.retrieval import Retriever
from aicl.pool import Pool
from aicl.questions import Label, Labels
from aicl.selection import Picker
from aicl.vote import Vote


def leave_domains_out(subject: Subject, recipe: Recipe, domains: Sequence[str]) -> Iterator[tuple[str, Figures]]:
    """With every other domain labelled, the percentage of a domain's images whose nearest example has their label.

    `frozen` is by the first model's own embedding, as in the paper; `frozen_views` is the service's retrieval before
    retraining; `cls_only` and `cci` are its retrieval afterwards; `vote` is the vote before retraining.
    """
    dataset = subject.dataset
    embedding = subject.embedding
    for domain in domains:
        left_out = [row for row, data in enumerate(dataset.rows) if data.domain == domain]
        examples: dict[int, Labels] = {
            row: dataset.labels(row) for row, data in enumerate(dataset.rows) if data.domain != domain
        }
        sources = np.array(list(examples))
        votes = {"frozen_views": Vote(Pool(subject.views), [dataset.question], examples, zero_shot=subject.zero_shot)}
        for name, variant in (("cls_only", replace(recipe, cci_weight=0)), ("cci", recipe)):
            pool = Pool(subject.views | subject.retrained(examples, variant))
            votes[name] = Vote(pool, [dataset.question], examples, trained_on=examples)

        nearest = {"frozen": sources[(embedding[left_out] @ embedding[sources].T).argmax(axis=1)].tolist()}
        for name, vote in votes.items():
            retriever = Retriever(vote, count=1)
            nearest[name] = [retriever.examples_for(row)[0] for row in left_out]
        figures = {
            name: _percent_right(subject, left_out, [dataset.rows[row].label for row in rows])
            for name, rows in nearest.items()
        }
        yield domain, figures | {"vote": _vote_accuracy(subject, votes["frozen_views"], left_out)}


def stream_domains(subject: Subject, budget: int, seed: int) -> Iterator[tuple[str, Figures]]:
    """Import one domain after another, each in turn coming last, and give the vote's accuracy on that last one.

    `streamed` has a budget that grows with the tasks, as a percentage does. `first_import` spends it all on the first
    domain, and `paper` does so with the paper's SRS on the first batch.
    """
    rng = np.random.default_rng(seed)
    for last in subject.dataset.domains():
        order = [*rng.permutation([domain for domain in subject.dataset.domains() if domain != last]), last]
        turns = np.array([order.index(row.domain) for row in subject.dataset.rows])
        arrival = np.lexsort([rng.random(len(turns)), turns])
        arrived, waves = subject.reordered(arrival.tolist()), turns[arrival]
        sizes = np.cumsum(np.bincount(waves)).tolist()
        stages = [arrived.reordered(range(size)) for size in sizes]
        question, oracle = arrived.dataset.question, arrived.dataset.labels

        examples: Mapping[int, Labels] = {}
        for stage in stages:
            pool, picker = Pool(stage.views, seed), Picker(round(budget * len(stage) / len(subject)))
            vote = label_picks(pool, question, oracle, picker, examples, waves[: len(stage)], stage.zero_shot)
            examples = vote.examples
        votes, first = {"streamed": vote}, Pool(stages[0].views, seed)
        for name, selection in (("first_import", "srs"), ("paper", "srs-paper")):
            spent = label_picks(first, question, oracle, Picker(budget, selection), zero_shot=stages[0].zero_shot)
            votes[name] = Vote(pool, [question], spent.examples, zero_shot=arrived.zero_shot)
        judged = [row for row in range(sizes[-2], sizes[-1]) if row not in vote.examples]
        yield last, {name: _vote_accuracy(arrived, each, judged) for name, each in votes.items()}


def _vote_accuracy(subject: Subject, vote: Vote, rows: Sequence[int]) -> float:
    return _percent_right(subject, rows, [vote.predictions.labels(row)["label"] for row in rows])


def _percent_right(subject: Subject, rows: Sequence[int], labels: Sequence[Label]) -> float:
    return 100 * float(
        np.mean([subject.dataset.rows[row].label == label for row, label in zip(rows, labels, strict=True)])
    )
