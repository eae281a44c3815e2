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


@pytest.mark.torch
def test_a_saved_model_labels_new_files_as_the_labeller_would(tmp_path):
    from aicl.labeller import Labeller
    from aicl.model import Model

    (folder := tmp_path / "images").mkdir()
    for seed in range(16):
        (folder / f"{seed}.png").write_bytes(drawing(seed, seed % 2, not seed % 2))
    (damaged := folder / "damaged.png").write_bytes(b"not a picture")
    labeller = Labeller(folder, ["square", "disc"], "clip", cache=tmp_path / "cache")
    assert (list(labeller.skipped), len(labeller.files)) == ([damaged], 16)
    for file in labeller.picks(6):
        labeller.label(file, ("disc", "square")[int(file.stem) % 2])
    labeller.save(tmp_path / "shapes.aicl")

    (new := tmp_path / "new.png").write_bytes(drawing(99, square=True))
    *again, last = Model.load(tmp_path / "shapes.aicl").predict([*labeller.files, damaged, new])
    assert [(one.file, one.label) for one in again] == [one[:2] for one in labeller.predictions()]
    assert [one.score for one in again] == pytest.approx([one.score for one in labeller.predictions()], abs=0.02)
    assert (last.file, last.label) == (new, "square")
