"""Whatever our parsers are given, they give a result or an error that is meant for the user."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from aicl.errors import AiclError
from aicl.io.tables import IMAGE_COLUMN, LABEL_COLUMN, read_table
from aicl.lmm.prompts import Brief
from aicl.lmm.replies import read_reply
from aicl.questions import Question
from aicl.strategies import Prompting
from label_config import template
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.addresses import address_key, file_path, without_credentials
from ml_backend.label_studio.annotations import AnnotationReader, Statement, stated_result
from ml_backend.label_studio.client import LabelStudio
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.config_history import ConfigHistory
from ml_backend.label_studio.downloads import Downloader
from ml_backend.label_studio.replies import RemoteTask

many = settings(max_examples=300)
CONFIG = template("single_choice", ["a", "b"])


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=14).map("".join)


def json_with(*words):
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(words) | st.text(max_size=3)
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(words), inner), max_leaves=8
    )


@many
@given(
    st.dictionaries(
        st.sampled_from(list(ProjectSettings.model_fields)), json_with("10%", "srs", "1,2", "²"), max_size=2
    )
)
def test_extra_params(values):
    with suppress(AiclError):
        settings = ProjectSettings.parse(json.dumps(values))
        assert ProjectSettings.parse(settings.as_extra_params()) == settings
        assert settings.budget_for(100) >= 0


@many
@given(
    st.integers(0, len(CONFIG)),
    st.integers(0, 30),
    made_of(
        "<Choice value='c'/>", "<View>", "</View>", " choice='multiple'", " alias='a'", "&x;", "$", '"', "Taxonomy"
    ),
)
def test_labelling_configs(place, cut, inserted):
    with suppress(AiclError):
        config = LabellingConfig.parse(CONFIG[:place] + inserted + CONFIG[place + cut :], ProjectSettings())
        assert all(question.classes for question in config.questions)


@many
@given(json_with("choices", "a", "b"), json_with("from_name", "value", "id", "label", "choices", "meta", "aicl"))
def test_annotations_and_predictions(choices, other):
    config = LabellingConfig.parse(CONFIG, ProjectSettings())
    facts = {"id": 1, "was_cancelled": False, "ground_truth": False, "completed_by": 1, "lead_time": None}
    facts |= dict.fromkeys(("created_at", "updated_at"), "2027-01-01T00:00:00Z")
    (history := ConfigHistory()).note(config, 0, 0)
    for result in ([{"from_name": "label", "value": {"choices": choices}}, other], other):
        annotation = {"result": result, "updated_by": 1, "parent_prediction": None, **facts}
        task = RemoteTask(id=1, data={}, updated_at=facts["updated_at"], annotations=[annotation], predictions=[])
        verdict = AnnotationReader(config, history).verdict(task)
        assert (
            verdict.labels
            == config.read(result)
            == config.read(stated_result(config, verdict.labels, Statement(), result))
        )
        assert config.allowed(verdict.labels) in ({}, {"label": ("a",)}, {"label": ("b",)})


@many
@given(made_of("image", "label", ",", ";", "\t", '"', "\n", "\r", "\0", "\ufeff", "a.png"))
def test_label_tables(text):
    for content in (text.encode(), f"image,label\n{text}".encode(), text.encode("utf-16")):
        with suppress(AiclError):
            rows = list(read_table("file", content, {"image": IMAGE_COLUMN, "label": LABEL_COLUMN}))
            assert all(cells.keys() == {"image", "label"} for _, cells in rows)


@many
@given(
    json_with("answer", "confidence", "reasoning", "a", "b").map(json.dumps)
    | made_of("Answer Choice:", "Confidence Score:", "Reasoning:", "a", "b", "1e999", "%", "\n", "{", "```", "**"),
    st.booleans(),
)
def test_lmm_replies(text, multiple):
    answer = read_reply(text, Brief((Question("label", ("a", "b"), multiple),), "", Prompting.SIM_TOPK_PC))
    assert answer.failure or set(answer.labels["label"]) <= {"a", "b"}
    assert answer.confidence is None or 0 <= answer.confidence <= 1


@many
@given(
    made_of(
        "data:",
        "http:",
        "s3:",
        "//",
        "/",
        "..",
        "[",
        "@",
        ":",
        "?d=",
        "%",
        "#",
        ";base64,",
        "\ud83d",
        "\0",
        "/data/local-files/?",
    )
)
def test_addresses(address):
    assert not any("/" in part for part in file_path(address))
    assert address_key(address) == address_key(f" {address} ")
    assert len(without_credentials(address)) <= 200
    with suppress(AiclError):
        assert isinstance(OFFLINE.fetch(1, address), bytes)


class Offline(Downloader):
    def _get(self, url, deadline):
        return str(url).encode()


OFFLINE = Offline(LabelStudio("http://127.0.0.1:1/prefix", "unused"), [])
