"""Every encoder and selector against its contract, and the example plug-in installed as a user would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from uv import find_uv_bin

from aicl import plugins
from aicl.contracts import check_encoder, check_selector
from aicl.encoders.loading import CombinedEncoder, load_encoder
from aicl.encoders.presets import EncoderSpec
from aicl.errors import AiclError
from tests.support.memory.encoder import PixelEncoder

ROOT = Path(__file__).parents[2]
MODEL_OF_LOADER = {"open_clip": "clip", "timm": "timm:resnet18.a1_in1k"}


@pytest.mark.parametrize("name", plugins.names(plugins.SELECTORS))
def test_the_installed_selectors(name):
    check_selector(name)


@pytest.mark.torch
@pytest.mark.parametrize("name", plugins.names(plugins.ENCODERS))
def test_the_installed_encoders(name):
    check_encoder(load_encoder(EncoderSpec.parse(MODEL_OF_LOADER[name]), "cpu"))


def test_combined_encoders():
    check_encoder(CombinedEncoder([PixelEncoder("one"), PixelEncoder("two")]))


@pytest.mark.parametrize(
    ("selector", "rule"),
    [
        (lambda now: [], "chose no image"),
        (lambda now: [*now.taken[:1], now.free[0]], "not free"),
        (lambda now: [now.free[0]] * 2, "twice"),
        (lambda now: np.random.default_rng().permutation(now.free), "same picks"),
        ("missing", "No installed package provides"),
    ],
)
def test_a_faulty_selector_is_caught(selector, rule):
    with pytest.raises((AssertionError, AiclError), match=rule):
        check_selector(selector)


@pytest.mark.parametrize(
    ("spoil", "rule"),
    [
        (lambda view: 2 * view, "unit vectors"),
        (lambda view: view[:1], "a row for each"),
        (lambda view: view[::-1], "its batch"),
    ],
)
def test_a_faulty_encoder_is_caught(spoil, rule):
    encoder = PixelEncoder("one")
    embed = encoder.embed
    encoder.embed = lambda images: {name: spoil(view) for name, view in embed(images).items()}
    with pytest.raises(AssertionError, match=rule):
        check_encoder(encoder)


USING_THE_EXAMPLE = """
import sys
from pathlib import Path
from aicl.contracts import check_encoder, check_selector
from aicl.encoders.loading import load_encoder
from aicl.encoders.presets import EncoderSpec
from tests.support.drawings import SHAPES, import_shapes
from tests.support.memory.world import World
from tests.support.users import Project

check_encoder(load_encoder(EncoderSpec.parse("histogram:2+histogram:4")))
check_selector("farthest")
with World(Path(sys.argv[1])).networked() as world:
    aicl = world.aicl(AICL_ENCODERS="colours=histogram:4")
    aicl.models = None
    with aicl.serving():
        project = Project(world.manager, SHAPES)
        import_shapes(project, range(30))
        aicl("connect", project.id, "--budget", 6, "--selection", "Farthest")
        aicl.wait(project)
        picks = project.label_picks(6)
        print(aicl.wait(project)["embedding"]["device"], min(picks) == min(project.truth), project.accuracy(picks))
print("torch" in sys.modules)
"""


@pytest.mark.slow
def test_the_example_plug_in_labels_a_project(tmp_path):
    source, target = shutil.copytree(ROOT / "docs" / "example-plugin", tmp_path / "source"), tmp_path / "installed"
    options = ["--python", sys.executable, "--no-deps", "--no-build-isolation", "--offline", "--target", target]
    subprocess.run([find_uv_bin(), "pip", "install", *options, source], check=True, capture_output=True)
    env = os.environ | {"PYTHONPATH": str(target)}
    run = subprocess.run(
        [sys.executable, "-c", USING_THE_EXAMPLE, tmp_path], cwd=ROOT, env=env, capture_output=True, text=True
    )
    assert run.stdout.split() == ["cpu", "True", "1.0", "False"], run.stderr
