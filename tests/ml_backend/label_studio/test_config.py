import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aicl.errors import AiclError
from label_config import template
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.task_data import field_value
from ml_backend.label_studio.to_names import with_all_names, with_single_names

TWO = '<Choice value="a"/><Choice value="b"/>'


def parsed(*tags, **settings):
    xml = f'<View><Image name="image" value="$scan"/>{"".join(tags)}</View>'
    return LabellingConfig.parse(xml, ProjectSettings.parse(settings))


def test_people_and_the_lmm_get_values_and_hints_and_results_get_aliases():
    choices = '<Choice value="Melanoma" alias="mel" hint="Dark"/><Choice value="Mole" hint="Even"/>'
    config = parsed(f'<Choices name="dx" toName="image">{choices}</Choices>', descriptions={"Mole": "Round"})
    [question] = config.questions
    assert (config.image_field, question.classes) == ("scan", ("Melanoma", "Mole"))
    assert question.descriptions == {"Melanoma": "Dark", "Mole": "Round"}
    [item] = config.result({"dx": ("Melanoma",)})
    assert (item["from_name"], item["to_name"], item["value"]) == ("dx", "image", {"choices": ["mel"]})
    assert config.read([item]) == {"dx": ("Melanoma",)}
    gone = config.read([{**item, "value": {"choices": ["gone"]}}])
    assert (gone, config.allowed(gone), config.read([])) == ({"dx": ("gone",)}, {}, {})


def test_controls_that_cannot_be_preannotated_are_named():
    config = parsed(
        f'<Choices name="kept" toName="image">{TWO}</Choices>',
        f'<Choices name="region" toName="image" perRegion="true">{TWO}</Choices>',
        f'<View visibleWhen="choice-selected"><Choices name="sometimes" toName="image">{TWO}</Choices></View>',
        '<Choices name="dynamic" toName="image" value="$options"/><TextArea name="notes" toName="image"/>',
    )
    assert [question.name for question in config.questions] == ["kept"]
    assert config.unhandled == (
        "region (is asked about each region)",
        "sometimes (is shown only under a condition)",
        "dynamic (reads its choices from $options in the task, and no task has been found with any)",
        "notes (is not a Choices, Taxonomy or Rating tag)",
    )


def test_a_taxonomys_classes_are_its_paths():
    tree = '<Choice value="Skin"><Choice value="Mole" alias="nv"/></Choice><Choice value="Other"/>'
    assert parsed(f'<Taxonomy name="t" toName="image">{tree}</Taxonomy>').questions[0].classes == (
        "Skin",
        "Skin / Mole",
        "Other",
    )
    config = parsed(f'<Taxonomy name="t" toName="image" leafsOnly="true">{tree}</Taxonomy>')
    assert config.questions[0].classes == ("Skin / Mole", "Other")
    assert config.result({"t": ("Skin / Mole",)})[0]["value"] == {"taxonomy": [["Skin", "nv"]]}


@pytest.mark.parametrize(
    ("xml", "words"),
    [
        ("<View></View>", "no Image tag with Choices"),
        (None, "no Image tag with Choices"),
        ('<View><Video name="v" value="$v"/><Rating name="r" toName="v"/></View>', "shows a video"),
        ('<View><Image name="i" value="a.png"/><Rating name="r" toName="i"/></View>', "reads no field"),
        ('<View><Image name="i" valueList="$i"/><Rating name="r" toName="i" perItem="true"/></View>', "each image of"),
        ("<View>", "not plain XML"),
        ('<!DOCTYPE View [<!ENTITY a "b">]><View>&a;</View>', "not plain XML"),
        ("<View>" * 2000 + "</View>" * 2000, "more than 100 deep"),
    ],
    ids=range(8),
)
def test_unusable_configs(xml, words):
    with pytest.raises(AiclError, match=words):
        LabellingConfig.parse(xml, ProjectSettings())


@given(st.lists(st.text(st.characters(exclude_categories=("C",)), min_size=1), min_size=2, max_size=6, unique=True))
def test_any_class_names_survive_the_template_and_a_result(classes):
    config = LabellingConfig.parse(template("single_choice", classes), ProjectSettings())
    assert config.questions[0].classes == tuple(classes)
    assert config.shows_evidence
    assert config.read(config.result({"label": (classes[-1],)})) == {"label": (classes[-1],)}


@pytest.mark.parametrize("heading", ["hospital", "Hospital", " HOSPITAL "])
def test_a_fields_heading_as_a_spreadsheet_has_it(heading):
    assert field_value({"image": "a.png", heading: "St Mary"}, "hospital") == "St Mary"


@pytest.mark.parametrize(
    ("controls", "slots"),
    [
        ([("image", TWO)], [()]),
        ([("image, other", TWO)], [()]),
        ([("image", TWO), ("other", TWO)], [(0,), (1,)]),
        ([("image", TWO), ("other", TWO), ("image", TWO + '<Choice value="c"/>')], [(0,), (1,), ()]),
    ],
)
def test_a_control_is_about_one_image_only_where_the_others_have_controls_too(controls, slots):
    tags = (f'<Choices name="c{n}" toName="{to}">{choices}</Choices>' for n, (to, choices) in enumerate(controls))
    assert [question.slots for question in parsed('<Image name="other" value="$other"/>', *tags).questions] == slots


def test_the_editor_gets_one_name_for_each_control_and_the_backend_gets_all():
    written = """<Pairwise name="p" toName="a,b"/><Rating hint="x > y" toname='a, b'/><TextArea\n toName="b,a"/>"""
    edited = with_single_names(written)
    assert re.findall(r"""\btoname=["'](.*?)["']""", edited, re.IGNORECASE) == ["a,b", "a", "b"]
    assert (with_all_names(edited), with_single_names(edited)) == (written, edited)
    assert with_single_names(edited.replace('toName="b"', 'toName="c,d"')).endswith('toName="c" aiclToName="c,d"/>')
