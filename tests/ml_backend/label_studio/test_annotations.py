import pytest

from ml_backend.label_studio.annotations import Source, read_verdict
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.project_settings import ProjectSettings
from tests.support.users import DIGIT_CONFIG, choice

CONFIG = LabellingConfig.parse(DIGIT_CONFIG, ProjectSettings())
[OURS] = CONFIG.result({"label": ("1",)})
THEIRS = {name: value for name, value in OURS.items() if name != "id"}
BLANK, FILLED, OTHER_MODEL = 1, 2, 3
PREDICTIONS = [
    {"id": BLANK, "model_version": "aicl", "result": []},
    {"id": FILLED, "model_version": "aicl", "result": [OURS]},
    {"id": OTHER_MODEL, "model_version": "other", "result": [THEIRS]},
]


def verdict(*annotations):
    usual = {
        "was_cancelled": False,
        "ground_truth": False,
        "parent_prediction": None,
        "updated_by": 1,
        "completed_by": 1,
    }
    filled = [
        usual | {"id": number, "updated_at": str(number)} | annotation for number, annotation in enumerate(annotations)
    ]
    return read_verdict({"annotations": filled, "predictions": PREDICTIONS}, CONFIG)


@pytest.mark.parametrize(
    ("annotation", "source"),
    [
        ({"result": [choice("1")], "parent_prediction": BLANK}, Source.EXPERT),
        ({"result": [THEIRS], "updated_by": None}, Source.EXPERT),
        ({"result": [choice("1", origin="prediction")], "parent_prediction": OTHER_MODEL}, Source.EXPERT),
        ({"result": [choice("2")], "parent_prediction": FILLED}, Source.REVIEWED),
        ({"result": [OURS | {"origin": "prediction"}], "updated_by": None}, Source.REVIEWED),
        ({"result": [OURS], "parent_prediction": FILLED, "updated_by": None}, Source.NONE),
        ({"result": [OURS], "updated_by": None}, Source.NONE),
        ({"result": [THEIRS], "parent_prediction": OTHER_MODEL, "updated_by": None}, Source.NONE),
        ({"result": [choice("1")], "was_cancelled": True}, Source.NONE),
        ({"result": []}, Source.NONE),
        ({"result": None}, Source.NONE),
    ],
)
def test_only_what_a_person_gave_is_a_label(annotation, source):
    assert verdict(annotation).source is source
    assert bool(verdict(annotation).labels) == (source is not Source.NONE)


def test_ground_truth_then_the_majority_then_the_latest_decides():
    one, two = {"result": [choice("1")]}, {"result": [choice("2")]}
    assert verdict(one, two).labels == {"label": ("2",)}
    assert verdict(one, one, two).labels == {"label": ("1",)}
    assert verdict(two | {"ground_truth": True}, one, one).labels == {"label": ("2",)}
