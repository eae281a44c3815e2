"""The training objective: classification loss plus lambda times the CCI loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from aicl.questions import Floats, Labels, Question

# Unit vectors alone would keep the logits near zero.
LOGIT_SCALE = 10


@dataclass(frozen=True)
class TrainingSet:
    """The examples to train on, without their images."""

    questions: Sequence[Question]
    labels: Sequence[Labels]
    domains: Sequence[str]
    texts: Floats | None = None
    """A unit vector of each example's question, for visual question answering."""


def cci_loss(vectors: Tensor, same_class: Tensor, same_domain: Tensor, temperature: float) -> Tensor:
    """Pull each unit vector towards those of its class and away from the others. The masks are (batch, batch).

    Positives come from other domains, unless the batch has none there for that anchor.
    """
    classmates = same_class & ~torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    abroad = classmates & ~same_domain
    positives = torch.where(abroad.any(dim=1, keepdim=True), abroad, classmates)
    logits = vectors @ vectors.T / temperature
    negatives = logits.masked_fill(same_class, -1e4).logsumexp(dim=1, keepdim=True)
    per_pair = torch.logaddexp(logits, negatives) - logits
    counts = positives.sum(dim=1)
    return ((per_pair * positives).sum(dim=1) / counts.clamp(min=1)).sum() / (counts > 0).sum().clamp(min=1)


class Objective(nn.Module):
    """Holds the classifiers, which are needed only during training."""

    def __init__(
        self, training_set: TrainingSet, width: int, cci_weight: float, temperature: float, device: torch.device
    ) -> None:
        super().__init__()
        self._questions, self._cci_weight, self._temperature = training_set.questions, cci_weight, temperature
        self._domains = torch.tensor(np.unique(training_set.domains, return_inverse=True)[1], device=device)
        self._truths = [_truth(question, training_set.labels).to(device) for question in training_set.questions]
        self._texts = None
        if training_set.texts is not None:
            texts = torch.tensor(training_set.texts, dtype=torch.float32, device=device)
            self._texts = normalize(texts - texts.mean(dim=0))
            self.attention = nn.Linear(texts.shape[1], width)
            width += texts.shape[1]
        self.classifiers = nn.ModuleList(nn.Linear(width, int(np.prod(q.shape))) for q in training_set.questions)
        self.to(device)

    def forward(self, embeddings: Tensor, batch: Tensor) -> Tensor:
        """The loss for the embeddings of the examples numbered in `batch`."""
        compared = classified = normalize(embeddings.float())
        if self._texts is not None:
            # The question says which features of the image to look at, and joins it in retrieval.
            texts = self._texts[batch]
            classified = torch.cat([compared * (1 + self.attention(texts) * LOGIT_SCALE), texts], dim=1)
            compared = normalize(torch.cat([compared, texts], dim=1))
        loss = compared.new_zeros(())
        for question, classifier, truths in zip(self._questions, self.classifiers, self._truths, strict=True):
            answered = truths[batch].flatten(1).any(dim=1)
            truth, domains = truths[batch][answered], self._domains[batch][answered]
            logits = LOGIT_SCALE * classifier(classified[answered]).view(truth.shape)
            classification = -(logits.log_softmax(dim=-1) * truth).sum() / max(len(truth), 1)
            cci = cci_loss(
                compared[answered], _same_class(question, truth), domains[:, None] == domains, self._temperature
            )
            loss = loss + classification + self._cci_weight * cci
        return loss


def _truth(question: Question, labels: Sequence[Labels]) -> Tensor:
    """One-hot, and all zero for an example that does not answer the question."""
    answered = [number for number, given in enumerate(labels) if question.name in given]
    truth = np.zeros((len(labels), *question.shape), dtype=np.float32)
    truth[answered] = question.one_hot([labels[number][question.name] for number in answered])
    return torch.from_numpy(truth)


def _same_class(question: Question, truth: Tensor) -> Tensor:
    """With several classes to an image, two are alike if they share one, or if neither has any."""
    classes = truth[..., 1] if question.multiple else truth[:, 0]
    classes = torch.cat([classes, (classes.sum(dim=1, keepdim=True) == 0).float()], dim=1)
    return classes @ classes.T > 0
