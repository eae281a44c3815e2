from pathlib import Path

import numpy as np
import pytest

from aicl.bench.datasets import Dataset, Row
from aicl.bench.metrics import Outcome, measure
from aicl.bench.subject import Subject
from aicl.bench.summary import Run, summarise
from aicl.encoders.presets import EncoderSpec
from aicl.folder import FileEmbedder
from aicl.questions import Question


def subject(labels, multiple=False):
    dataset = Dataset(
        "set", Question("label", ("a", "b"), multiple), tuple(Row(Path(), tuple(label)) for label in labels)
    )
    views = {"model": np.array([[1.0, 0] if "a" in label else [0, 1.0] for label in labels])}
    return Subject(dataset, FileEmbedder(EncoderSpec(("model",))), views)


def test_single_choice_figures():
    outcome = Outcome([0, 1], {2: ("a",), 3: ("a",), 4: ("a",), 5: None}, np.array([0.95, 0.95, 0.55, 0.55]))
    assert measure(subject("abaaab"), outcome) == pytest.approx(
        {
            "accuracy": 75,
            "balanced_accuracy": 50,
            "calibration_error": 5,
            "score_gap": 0,
            "classes_found": 2,
            "ce_cs": 1,
        }
    )


def test_multi_label_figures():
    figures = measure(subject(["ab", "a", "b"], multiple=True), Outcome([], {0: ("a",), 1: ("a",), 2: ("b",)}))
    assert figures == pytest.approx({"accuracy": 200 / 3, "f1:a": 100, "f1:b": 200 / 3, "macro_f1": 250 / 3})


def test_the_mean_over_data_sets_has_its_interval_over_seeds():
    runs = [
        Run(name, "m", 10, seed, {"accuracy": base + 2 * seed})
        for name, base in (("x", 50), ("y", 70))
        for seed in (0, 1)
    ]
    mean = summarise(runs)[-1]
    assert (mean.dataset, mean.means, mean.margins) == ("mean", {"accuracy": 61}, {"accuracy": 12.706})
