import math

import pytest
import torch

from aicl.cci.loss import cci_loss

VECTORS = torch.tensor([[1.0, 0], [0.6, 0.8], [0, 1.0], [-1.0, 0]])
CLASSES = torch.tensor([0, 0, 0, 1])


def loss(domains, temperature=0.5):
    domains = torch.tensor(domains)
    return cci_loss(VECTORS, CLASSES[:, None] == CLASSES, domains[:, None] == domains, temperature).item()


def pair(anchor, positive):
    """Equation 3 for one pair; the last vector is the only negative."""
    attraction, repulsion = (math.exp(VECTORS[anchor] @ VECTORS[other] / 0.5) for other in (positive, 3))
    return -math.log(attraction / (attraction + repulsion))


def test_positives_come_from_another_domain():
    assert loss([0, 0, 1, 0]) == pytest.approx((pair(0, 2) + pair(1, 2) + (pair(2, 0) + pair(2, 1)) / 2) / 3)


def test_with_one_domain_every_classmate_is_a_positive():
    assert loss([0, 0, 0, 0]) == pytest.approx(sum(pair(a, p) for a in range(3) for p in range(3) if a != p) / 6)


def test_a_batch_with_no_pairs_or_no_negatives_costs_nothing():
    nobody, everybody = torch.eye(4, dtype=torch.bool), torch.ones(4, 4, dtype=torch.bool)
    assert cci_loss(VECTORS, nobody, nobody, 0.1) == cci_loss(VECTORS, everybody, nobody, 0.1) == 0
