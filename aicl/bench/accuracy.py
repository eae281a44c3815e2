"""Playing the expert on a labelled data set, for our method, the peers and the papers' methods."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from sklearn.preprocessing import normalize

from aicl.bench import papers
from aicl.bench.asking import Asker
from aicl.bench.expert import label_picks
from aicl.bench.metrics import Outcome
from aicl.bench.subject import Subject
from aicl.cci.training import RECIPES
from aicl.lmm.fusion import Fusion
from aicl.lmm.prompts import Brief, Case
from aicl.lmm.replies import Answer
from aicl.lmm.retrieval import Retriever
from aicl.pool import Pool
from aicl.questions import Label, Labels
from aicl.selection import Picker
from aicl.selectors.papers import srs_paper
from aicl.strategies import DEFAULT_NEIGHBOURS, Depth, Prompting
from aicl.views import TEXT_VIEW
from aicl.vote import Vote
from aicl.voting.predictions import Predictions
lazy from aicl.bench.peers import STRATEGIES, run_peer

OURS = "aicl"


@dataclass(frozen=True)
class Programme:
    """What to run besides our own method."""

    peers: bool = False
    grid: bool = False
    ablations: bool = False
    wrong_labels: float = 0
    """The share of the expert's labels that are swapped for another of the data set's."""
    asker: Asker | None = None


class Trial:
    """One data set in one order of arrival, with one budget."""

    def __init__(self, subject: Subject, budget: int, seed: int, programme: Programme) -> None:
        rng = np.random.default_rng(seed)
        self.subject = subject.reordered(rng.permutation(len(subject)).tolist())
        self._budget, self.seed, self._programme = budget, seed, programme
        self._question = subject.dataset.question
        self._given = [row.label for row in self.subject.dataset.rows]
        kinds = sorted(set(self._given))
        for row in np.flatnonzero(rng.random(len(subject)) < programme.wrong_labels):
            others = [label for label in kinds if label != self._given[row]]
            self._given[row] = others[rng.integers(len(others))]

    def methods(self) -> Iterator[tuple[str, Callable[[], Outcome]]]:
        programme = self._programme
        yield OURS, self.ours
        if programme.asker:
            yield f"{OURS} + LMM", self._ours_with_lmm
        if programme.peers and not self._question.multiple:
            yield from self._peers()
        chosen = dict(
            [*(papers.grid() if programme.grid else ()), *(papers.ablations() if programme.ablations else ())]
        )
        yield from ((name, partial(self._as_in_the_papers, method)) for name, method in chosen.items())

    def ours(self) -> Outcome:
        return self._outcome(self.vote, self.vote.predictions)

    @cached_property
    def vote(self) -> Vote:
        pool = Pool(self.subject.views, self.seed)
        return label_picks(pool, self._question, self._oracle, Picker(self._budget), zero_shot=self.subject.zero_shot)

    def mislabelled_picks(self) -> set[int]:
        return {row for row in self.vote.examples if self._given[row] != self.subject.dataset.rows[row].label}

    def _oracle(self, row: int) -> Labels:
        return {self._question.name: self._given[row]}

    def _unlabelled(self, vote: Vote) -> list[int]:
        return [row for row in range(len(self.subject)) if row not in vote.examples]

    def _outcome(self, vote: Vote, predictions: Predictions) -> Outcome:
        rows = self._unlabelled(vote)
        labels = {row: predictions.labels(row).get(self._question.name) for row in rows}
        return Outcome(list(vote.examples), labels, predictions.scores[rows])

    def _ours_with_lmm(self) -> Outcome:
        vote, rows = self.vote, range(len(self.subject))
        retriever = Retriever(vote, DEFAULT_NEIGHBOURS)
        answers = self._ask({row: retriever.examples_for(row) for row in rows}, Prompting.SIM_TOPK_PC)
        return self._outcome(vote, Fusion(vote, dict(zip(rows, answers, strict=True))).predictions())

    def _peers(self) -> Iterator[tuple[str, Callable[[], Outcome]]]:

        plain = normalize(self.subject.embedding - self.subject.embedding.mean(axis=0))
        ours = Pool(self.subject.views, self.seed).features(slice(None))
        for kind, features in (("plain embedding", plain), ("our features", ours)):
            for name in STRATEGIES:
                yield (
                    f"{name}, {kind}",
                    partial(run_peer, name, features, self._question, self._oracle, self._budget, self.seed),
                )

    def _as_in_the_papers(self, method: papers.PaperMethod) -> Outcome:
        """On the first model's embedding alone, and by the LMM alone. Without one, the examples shown decide."""
        subject = self.subject
        views = {
            name: subject.views[name] for name in (subject.embedder.spec.models[0], TEXT_VIEW) if name in subject.views
        }
        selector = partial(srs_paper, clustering=method.clustering) if method.selection == "srs-paper" else None
        picker = Picker(self._budget, selector or method.selection, method.batches)
        vote = label_picks(Pool(views, self.seed), self._question, self._oracle, picker)
        if method.retrained:
            pool = Pool(views | subject.retrained(dict(vote.examples), RECIPES[Depth.HEAD]), self.seed)
            vote = Vote(pool, vote.questions, vote.examples, trained_on=vote.examples)
        retriever = Retriever(vote, method.neighbours, method.distance)
        shown = {row: retriever.examples_for(row, method.prompting) for row in self._unlabelled(vote)}

        labels: Sequence[Label | None]
        if self._programme.asker:
            labels = [answer.labels.get(self._question.name) for answer in self._ask(shown, method.prompting)]
        elif method.prompting is Prompting.ZERO_SHOT:
            guesses = Predictions(subject.zero_shot, {})
            labels = [guesses.labels(row).get(self._question.name) for row in shown]
        else:
            labels = [Counter(self._given[row] for row in rows).most_common(1)[0][0] for rows in shown.values()]
        return Outcome(list(vote.examples), dict(zip(shown, labels, strict=True)))

    def _ask(self, shown: dict[int, list[int]], prompting: Prompting) -> list[Answer]:
        assert self._programme.asker is not None
        brief, rows = Brief((self._question,), prompting=prompting), self.subject.dataset.rows
        prompts = [
            brief.prompt(
                [Case(rows[example].image, rows[example].text, self._oracle(example)) for example in examples],
                Case(rows[row].image, rows[row].text),
            )
            for row, examples in shown.items()
        ]
        return self._programme.asker.answers(prompts, brief)
