from datetime import UTC, datetime

import pytest

from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.annotations import AnnotationReader, Source
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.config_history import ConfigHistory
from ml_backend.label_studio.replies import RemoteTask
from tests.support.users import DIGIT_CONFIG, choice

CONFIG = LabellingConfig.parse(DIGIT_CONFIG, ProjectSettings())
[OURS] = CONFIG.result({"label": ("1",)})
THEIRS = {name: value for name, value in OURS.items() if name != "id"}
FILLED, OTHER_MODEL = 2, 3
PREDICTIONS = [
    {"id": FILLED, "model_version": "aicl", "result": [OURS]},
    {"id": OTHER_MODEL, "model_version": "other", "result": [THEIRS]},
]


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def verdict(*annotations, fill_times=(50,)):
    usual = {"was_cancelled": False, "ground_truth": False, "parent_prediction": None, "lead_time": None}
    usual |= {"updated_by": 1, "completed_by": 1}
    whole = [
        usual | {"id": number, "created_at": at(100 + number), "updated_at": at(100 + number)} | annotation
        for number, annotation in enumerate(annotations)
    ]
    (history := ConfigHistory()).note(CONFIG, 0, 0)
    predictions = [{"task": 1, "score": None, "updated_at": at(0), **one} for one in PREDICTIONS]
    task = RemoteTask(id=1, data={}, updated_at=at(0), annotations=whole, predictions=predictions)
    return AnnotationReader(CONFIG, history).verdict(task, fill_times)


@pytest.mark.parametrize(
    ("annotation", "source"),
    [
        ({"result": [THEIRS], "updated_by": None}, Source.EXPERT),
        ({"result": [choice("1", origin="prediction")], "parent_prediction": OTHER_MODEL}, Source.EXPERT),
        ({"result": [choice("2")], "parent_prediction": FILLED}, Source.REVIEWED),
        ({"result": [OURS | {"origin": "prediction"}], "updated_by": None}, Source.REVIEWED),
        ({"result": [OURS], "parent_prediction": FILLED, "updated_by": None}, Source.BULK),
        ({"result": [OURS], "updated_by": None}, Source.BULK),
        ({"result": [THEIRS], "parent_prediction": OTHER_MODEL, "updated_by": None}, Source.BULK),
        ({"result": [choice("1")], "was_cancelled": True}, Source.NONE),
        ({"result": []}, Source.NONE),
        ({"result": None}, Source.NONE),
    ],
)
def test_only_what_a_person_gave_is_a_label(annotation, source):
    assert verdict(annotation).source is source
    assert bool(verdict(annotation).labels) == (source in (Source.EXPERT, Source.REVIEWED))


def test_ground_truth_then_the_majority_then_the_latest_decides():
    one, two = {"result": [choice("1")]}, {"result": [choice("2")]}
    assert verdict(one, two).labels == {"label": ("2",)}
    assert verdict(one, one, two).labels == {"label": ("1",)}
    assert verdict(two | {"ground_truth": True}, one, one).labels == {"label": ("2",)}


@pytest.mark.parametrize(
    ("fill_times", "source"),
    [
        ([], Source.EXPERT),
        ([50], Source.REVIEWED),
        ([89], Source.EXPERT),
        ([95], Source.EXPERT),
        ([50, 60], Source.EXPERT),
        ([50, 95], Source.REVIEWED),
        ([50, 60, 95], Source.EXPERT),
    ],
)
def test_the_source_follows_from_the_prediction_as_it_was_when_the_task_was_sent(fill_times, source):
    opened_at_90 = {"result": [choice("2")], "parent_prediction": FILLED, "lead_time": 10}
    assert verdict(opened_at_90, fill_times=fill_times).source is source


def test_a_label_is_blind_only_if_a_blind_annotation_gave_it():
    blind, reviewed = {"result": [choice("2")]}, {"result": [OURS | {"origin": "prediction"}]}
    assert verdict(blind, reviewed, reviewed).source is Source.REVIEWED
    assert verdict(blind, blind, reviewed).source is Source.EXPERT
