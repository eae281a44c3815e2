import pytest

from aicl.errors import AiclError
from tests.support.drawings import drawing


@pytest.mark.torch
def test_picks_keep_to_the_budget_whether_or_not_they_are_labelled(tmp_path):
    from aicl.labeller import Labeller

    with pytest.raises(AiclError, match="holds no images"):
        Labeller(tmp_path, ["square", "disc"])
    for seed in range(30):
        (tmp_path / f"{seed}.png").write_bytes(drawing(seed, seed % 2, not seed % 2))
    labeller = Labeller(tmp_path, ["square", "disc"], "timm:resnet18.a1_in1k")
    picks = list(labeller.picks(14))
    assert len(set(picks)) == len(picks) == 14
    with pytest.raises(AiclError, match="Label some picks first"):
        labeller.predictions()
    with pytest.raises(AiclError, match="Choose from square, disc"):
        labeller.label(picks[0], "circle")

    for file in picks[:4]:
        labeller.label(str(file), ("disc", "square")[int(file.stem) % 2])
    others = set(labeller.picks(14))
    assert (len(others), others.isdisjoint(picks[:4])) == (10, True)
