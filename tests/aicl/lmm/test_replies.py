import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aicl.lmm.prompts import Brief
from aicl.lmm.replies import Failure, read_reply
from aicl.questions import Question

BRIEF = Brief((Question("label", ("cat", "Sea_Lake", "a, b", "yes", "C", "c", "1.5")),))
FINDINGS = Question("findings", ("Mass", "Edema", "Nodule"), multiple=True)


@pytest.mark.parametrize(
    ("reply", "label", "confidence", "reason"),
    [
        ("Answer Choice: cat\nConfidence Score: 0.9\nReasoning: Whiskers.", "cat", 0.9, "Whiskers."),
        ("Answer Choice: [Cat]\r\nConfidence Score: [0.85]\r\nReasoning: [Whiskers.]", "cat", 0.85, "Whiskers."),
        (
            "---BEGIN---\nAnswer Choice: sea lake\nConfidence Score: 95\nReasoning: Blue\n---END---",
            "Sea_Lake",
            0.95,
            "Blue",
        ),
        ('**Answer Choice:** "a, b"\n**Confidence Score:** 1%', "a, b", 0.01, ""),
        ("Answer:\nC\nConfidence: high", "C", None, ""),
        ("<think>Answer Choice: yes</think>Answer Choice: 1.5", "1.5", None, ""),
        ('```json\n{"answer": "c", "confidence": 1, "reasoning": "Small."}\n```', "c", 1, "Small."),
        ('{"Answer Choice": true, "Confidence Score": -3}', "yes", None, ""),
        (" Cat.", "cat", None, ""),
    ],
)
def test_readable_replies(reply, label, confidence, reason):
    answer = read_reply(reply, BRIEF)
    assert (answer.labels, answer.confidence, answer.reason) == ({"label": (label,)}, confidence, reason)


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (" \n", Failure.EMPTY),
        ("Answer Choice: [Tree]\nReasoning: There is no cat.", Failure.OFF_LIST),
        ("Answer Choice: not a cat", Failure.OFF_LIST),
        ("Answer Choice: cat; yes", Failure.OFF_LIST),
        ("Answer Choice: cat\nAnswer Choice: yes", Failure.OFF_LIST),
        ("Answer Choice: none of these", Failure.OFF_LIST),
        ("Sorry, I cannot say whether this is a cat.", Failure.NO_ANSWER),
        ('{"answer": "ca', Failure.NO_ANSWER),
        ('{"answer": null}', Failure.NO_ANSWER),
    ],
)
def test_replies_that_give_no_label(reply, failure):
    answer = read_reply(reply, BRIEF)
    assert (answer.labels, answer.failure) == ({}, failure)


@pytest.mark.parametrize(
    ("reply", "findings"),
    [
        ("Answer Choice 1: cat\nAnswer Choice 2: [nodule; Mass]", ("Mass", "Nodule")),
        ("Answer Choice 2: None of these\nAnswer Choice 1: cat", ()),
        ('{"answer_1": "cat", "answer_2": ["Edema"]}', ("Edema",)),
        ('{"answer_1": "cat", "answer_2": []}', ()),
    ],
)
def test_several_questions_and_several_classes(reply, findings):
    assert read_reply(reply, Brief((*BRIEF.questions, FINDINGS))).labels == {"label": ("cat",), "findings": findings}


@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=2, max_size=5, unique=True), st.text())
def test_a_structured_answer_is_read_whatever_the_class_names_and_the_reason(classes, reason):
    reply = json.dumps({"answer": classes[0], "confidence": 0.5, "reasoning": reason + "</think>Answer Choice: x"})
    assert read_reply(reply, Brief((Question("label", tuple(classes)),))).labels == {"label": (classes[0],)}


@given(
    st.lists(st.sampled_from(["Answer Choice:", "Confidence:", "cat", "\n", "{", '"answer":', "[", "}"]) | st.text())
)
def test_any_reply_gives_a_listed_class_or_a_failure(pieces):
    answer = read_reply("".join(pieces), BRIEF)
    assert answer.failure or answer.labels["label"][0] in BRIEF.questions[0].classes
    assert 0 <= (answer.confidence or 0) <= 1
