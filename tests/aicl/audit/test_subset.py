import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aicl.audit.subset import design_audit
from aicl.errors import AiclError

SURE = np.full(3000, 0.99)


def audited(design, wrong, rng):
    """The certified predictions that were not audited."""
    ranks = design.draw(rng)
    return np.setdiff1d(np.arange(design.certified(ranks, wrong[ranks])), ranks)


@pytest.mark.parametrize("size", [300, 3000])
@pytest.mark.parametrize(("sure_half", "other_half"), [(0.051, 0.051), (0.06, 0.02), (0.0, 0.105), (0.045, 0.07)])
def test_the_bound_holds_though_the_scores_lie_and_the_truth_is_just_past_it(size, sure_half, other_half):
    design, rng = design_audit(SURE[:size], error=0.05, confidence=0.95), np.random.default_rng(0)
    wrong = np.diff(np.ceil(np.cumsum(np.repeat([sure_half, other_half], size // 2))), prepend=0) > 0
    runs = [audited(design, wrong, rng) for _ in range(600)]
    assert np.mean([wrong[run].sum() > 0.05 * len(run) for run in runs]) <= 0.05


def test_the_good_part_is_certified_though_the_rest_is_bad():
    design, rng = design_audit(SURE, 0.05, 0.95), np.random.default_rng(0)
    wrong = (np.arange(3000) >= 2400) & (rng.random(3000) < 0.6)
    assert 2000 < np.median([len(audited(design, wrong, rng)) for _ in range(50)]) < 2600


def test_a_small_audit_with_no_error_certifies_whatever_is_drawn():
    design, rng = design_audit(np.full(60, 0.99), 0.2, 0.8), np.random.default_rng(0)
    assert all(design.certified(design.draw(rng), np.zeros(design.labels, dtype=bool)) for _ in range(300))


def test_a_projects_audits_share_one_risk():
    risks = [design_audit(SURE, 0.05, 0.95, earlier_audits=count).risk for count in range(12)]
    assert 0.0499 < sum(risks) <= 0.05


@given(
    st.integers(1, 2000),
    st.floats(0.5, 1),
    st.floats(0.01, 0.5),
    st.floats(0.5, 0.999),
    st.none() | st.integers(1, 400),
)
def test_a_design_is_declined_with_a_reason_or_can_pass(size, lowest, error, confidence, most_labels):
    try:
        design = design_audit(np.linspace(1, lowest, size), error, confidence, most_labels=most_labels)
    except AiclError as reason:
        assert "can be certified" in str(reason) or "needs" in str(reason)  # noqa: PT017
        return
    ranks = design.draw(np.random.default_rng(0))
    assert len(set(ranks)) == design.labels <= (most_labels or size)
    assert list(design.sets) == sorted(design.sets)
    assert design.certified(ranks, np.ones(len(ranks), dtype=bool)) == 0
    evenly = np.linspace(0, design.sets[-1] - 1, design.labels).round()
    assert design.certified(evenly, np.zeros(len(ranks), dtype=bool)) == design.sets[-1]
