from dataclasses import replace

import numpy as np
import pytest
import torch

from aicl.cci.loss import TrainingSet
from aicl.cci.networks import Head, Tower
from aicl.cci.retrain import Material, retrain
from aicl.cci.training import RECIPES, train
from aicl.cci.trial import judge, split
from aicl.encoders.backbone import square_pixels
from aicl.encoders.encoder import Encoder
from aicl.encoders.presets import CLIP, EncoderSpec
from aicl.errors import AiclError
from aicl.io.images import decode
from aicl.pool import Pool
from aicl.strategies import Depth
from aicl.views import RETRAINED_VIEW
from aicl.vote import Vote
from tests.support.drawings import drawing
from tests.support.synthetic import blobs, examples_for, question_for, share_right

SPEC = EncoderSpec((CLIP,))
SHAPES = np.arange(8) % 2
PIXELS = [square_pixels(decode(drawing(seed, shape, not shape), 224), 224) for seed, shape in enumerate(SHAPES)]


def lesson_for(rows, groups, domains=None):
    domains = [""] * len(rows) if domains is None else domains[rows]
    return TrainingSet([question_for(groups)], list(examples_for(rows, groups).values()), domains)


def retrained_head(vectors, rows, groups, domains=None):
    material = Material(SPEC, {"view": vectors}, pixels=None)
    return retrain(material, rows, lesson_for(rows, groups, domains), RECIPES[Depth.HEAD])


def test_a_head_learns_to_look_past_the_domain_and_is_accepted(tmp_path):
    vectors, groups = blobs([100] * 3, spread=0.6)
    nuisance, domains = blobs([10] * 30, spread=0.1, seed=1)
    vectors = np.hstack([vectors, np.tile(nuisance, 3)])
    pool, examples = Pool({"view": vectors}), examples_for(range(120), groups)
    trained, held = split(pool, {row: f"image {row}" for row in examples})

    head, view = retrained_head(vectors, trained, groups, domains)

    before = judge(pool, [question_for(groups)], examples, [], held)
    after = judge(Pool({"view": vectors} | view), [question_for(groups)], examples, trained, held)
    assert after.no_worse_than(before)
    assert after.nearest > before.nearest + 0.2
    loaded = Head.load(head.weights()).embed({"view": vectors})
    assert np.allclose(loaded[RETRAINED_VIEW], view[RETRAINED_VIEW], atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_training_on_shuffled_labels_is_rejected_and_would_not_harm_the_vote(seed):
    vectors, groups = blobs([100] * 4, spread=1.5, seed=seed)
    question, examples, frozen = question_for(groups), examples_for(range(80), groups), Pool({"view": vectors})
    trained, held = split(frozen, {row: f"image {row}" for row in examples})

    _, view = retrained_head(vectors, trained, np.random.default_rng(seed).permutation(groups))

    spoiled = Pool({"view": vectors} | view)
    assert not judge(spoiled, [question], examples, trained, held).no_worse_than(
        judge(frozen, [question], examples, [], held)
    )
    before, after = Vote(frozen, [question], examples), Vote(spoiled, [question], examples, trained)
    assert share_right(after, after.predictions, groups) >= share_right(before, before.predictions, groups) - 0.02


def test_the_split_is_stable_and_keeps_near_copies_on_the_training_side():
    vectors, _ = blobs([60, 60])
    pool = Pool({"view": np.vstack([vectors[:60], vectors[:60] + 1e-3, vectors[60:]])})
    trained, held = split(pool, {row: f"image {row}" for row in range(180)})
    assert sorted([*trained, *held]) == list(range(180))
    assert all((row + 60) % 120 in held for row in held if row < 120)
    assert set(split(pool, {row: f"image {row}" for row in range(120, 160)})[1]) == set(held) & set(range(120, 160))
    with pytest.raises(AiclError, match="too few"):
        split(pool, {row: f"image {row}" for row in range(12)})

    patients = {row: f"patient {row // 3}" for row in range(180)}
    trained, held = split(pool, {row: f"image {row}" for row in range(180)}, patients)
    assert {patients[row] for row in trained}.isdisjoint(patients[row] for row in held)


@pytest.mark.parametrize(("depth", "blocks"), [(Depth.BLOCKS, {10, 11}), (Depth.FULL, set(range(12)))])
def test_fine_tuning_changes_the_transformers_weights_and_they_load_again(depth, blocks, tmp_path):
    rows = list(range(8))
    material = Material(SPEC, {}, lambda side: PIXELS)
    tower, view = retrain(material, rows, lesson_for(rows, SHAPES), replace(RECIPES[depth], epochs=2), "cpu")

    original = Tower(CLIP)
    pairs = enumerate(zip(original.blocks, tower.blocks, strict=True))
    assert {n for n, (old, new) in pairs if not torch.equal(old.mlp.c_fc.weight, new.mlp.c_fc.weight)} == blocks
    assert torch.equal(original.model.conv1.weight, tower.model.conv1.weight) == (depth is Depth.BLOCKS)
    loaded = Encoder([Tower.load(CLIP, tower.weights())], "cpu").embed([{224: image} for image in PIXELS])
    assert np.array_equal(loaded[RETRAINED_VIEW], view[RETRAINED_VIEW])


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("depth", [Depth.BLOCKS, Depth.FULL, Depth.PAPER])
def test_a_gpu_trains_in_mixed_precision(depth):
    tower, computed_in = Tower(CLIP, pretrained=False), set()
    tower.thaw(RECIPES[depth].last_blocks)
    layer = tower.blocks[-1].mlp.c_fc
    before = layer.weight.detach().clone()
    layer.register_forward_hook(lambda module, _, output: computed_in.add(output.dtype) if module.training else None)
    train(
        tower,
        torch.stack(PIXELS),
        lesson_for(list(range(8)), SHAPES),
        RECIPES[depth],
        torch.accelerator.current_accelerator(),
    )
    assert [dtype.itemsize for dtype in computed_in] == [2]
    assert layer.weight.dtype == torch.float32
    assert not torch.equal(before, layer.weight.cpu())


def test_training_that_runs_out_of_memory_goes_on_in_smaller_batches_or_says_so(monkeypatch):
    vectors, groups = blobs([50, 50])
    forward, room = Head.forward, 20

    def within_room(head, inputs):
        if head.training and len(inputs) > room:
            raise RuntimeError("MPS backend out of memory")
        return forward(head, inputs)

    monkeypatch.setattr(Head, "forward", within_room)
    _, view = retrained_head(vectors, range(100), groups)
    nearest = (view[RETRAINED_VIEW] @ view[RETRAINED_VIEW].T - np.eye(100)).argmax(axis=1)
    assert np.array_equal(groups[nearest], groups)
    room = 1
    with pytest.raises(AiclError, match="does not fit in memory"):
        retrained_head(vectors, range(100), groups)
