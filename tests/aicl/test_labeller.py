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


@pytest.mark.torch
def test_finishing_a_folder_and_what_skipping_does(tmp_path):
    from aicl.labeller import Labeller

    for seed in range(80):
        (tmp_path / f"{seed}.png").write_bytes(drawing(seed, seed % 2, not seed % 2))
    labeller, asked = Labeller(tmp_path, ["square", "disc"], "timm:resnet18.a1_in1k"), []
    with pytest.raises(AiclError, match="so many images are skipped"):
        list(labeller.finish())
    assert not labeller.done
    for file in labeller.finish(target=0.85, confidence=0.8):
        asked.append(file)
        labeller.label(file, ("disc", "square")[int(file.stem) % 2])
    assert (labeller.done, len(asked) == len(set(asked)) < 60) == (True, True)
    assert sum(label == ("disc", "square")[int(file.stem) % 2] for file, label, _ in labeller.predictions()) >= 68
