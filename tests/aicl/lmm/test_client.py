"""What goes over the wire to each provider, and what is made of its replies."""

import asyncio
import os
import time
from io import BytesIO

import pytest
from PIL import Image

from aicl.lmm import backoff, retries
from aicl.lmm.client import Lmm, LmmBusy, LmmHalted
from aicl.lmm.models import KEY_VARIABLES, ModelName
from aicl.lmm.prompts import Brief, Case
from aicl.lmm.replies import Failure
from aicl.questions import Question
from tests.support.fake_lmm import Fault, Say, answer

pytestmark = pytest.mark.slow

BRIEF = Brief((Question("colour", ("red", "blue")),))
MODELS = {"gemini": "gemini", "anthropic": "anthropic:claude-haiku-5-5", "openai": "openai:qwen2.5-vl"}


def swatch(colour):
    jpeg = BytesIO()
    Image.new("RGB", (64, 64), colour).save(jpeg, "JPEG")
    return jpeg.getvalue()


PROMPT = BRIEF.prompt([Case(swatch("blue"), labels={"colour": ("blue",)})], Case(swatch("red")))


@pytest.fixture(params=MODELS)
def provider(request, monkeypatch):
    for variable in ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN", *KEY_VARIABLES.values()):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv(KEY_VARIABLES[request.param], "the-key")
    return request.param


@pytest.fixture
def ask(provider, fake_lmm):
    """Sends the prompt to a server that gives these replies in turn."""
    url = fake_lmm.url + ("/v1" if provider == "openai" else "")
    lmm = Lmm(ModelName.parse(MODELS[provider]), url, timeout=3)

    def ask(*replies, retry=False):
        remaining = iter(replies)
        fake_lmm.respond = lambda _: reply() if callable(reply := next(remaining)) else reply
        return runner.run(
            retries.Retrier(lmm.name).run(lambda: lmm.ask(PROMPT, BRIEF)) if retry else lmm.ask(PROMPT, BRIEF)
        )

    with asyncio.Runner() as runner:
        yield ask


def test_the_request_has_the_prompt_in_order_the_schema_and_the_key(ask, provider, fake_lmm):
    reply = ask(answer("red", 0.7, "All red."))
    [seen] = fake_lmm.seen
    assert (seen.provider, seen.parts) == (provider, PROMPT)
    assert seen.schema["properties"]["answer"]["enum"] == ["red", "blue"]
    header = "x-goog-api-key" if provider == "gemini" else "authorization"
    assert seen.headers[header].endswith("the-key")
    assert ": 2048" in str(seen.body)
    assert (reply.answer.labels, reply.answer.confidence, reply.answer.reason) == (
        {"colour": ("red",)},
        0.7,
        "All red.",
    )
    dollars_per_million = {"gemini": 1500 * 0.3 + 40 * 2.5, "anthropic": 1500 * 0.1 + 40 * 0.5}.get(provider)
    assert reply.cost == (dollars_per_million and pytest.approx(dollars_per_million / 1e6))


def test_a_server_without_structured_output_is_asked_for_text_from_then_on(ask, fake_lmm):
    text = Say("Answer Choice: [red]\nConfidence Score: [0.9]\nReasoning: [All red.]")
    assert ask(Fault("rejected"), text).answer.labels == {"colour": ("red",)}
    ask(text)
    assert [seen.schema is None for seen in fake_lmm.seen] == [False, True, True]


def test_a_request_rejected_for_another_cause_keeps_the_schema_and_costs_nothing(ask, fake_lmm):
    reply = ask(Fault("rejected"), Fault("rejected"))
    assert (reply.answer.failure, reply.paid) == (Failure.REJECTED, False)
    ask(answer("red"))
    assert fake_lmm.seen[-1].schema


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (Say("red", "blocked"), Failure.REFUSED),
        (Say("Answer Choice: red", "length"), Failure.CUT_OFF),
        (Say(""), Failure.EMPTY),
        (answer("green"), Failure.OFF_LIST),
    ],
)
def test_a_spoiled_reply_gives_no_label(ask, reply, failure):
    given = ask(reply).answer
    assert (given.labels, given.failure) == ({}, failure)


@pytest.mark.parametrize(("fault", "words"), [("bad key", "_API_KEY"), ("no quota", "quota"), ("no model", "no model")])
def test_faults_that_halt(ask, fake_lmm, fault, words):
    with pytest.raises(LmmHalted, match=words):
        ask(Fault(fault))
    assert len(fake_lmm.seen) == 1


def test_a_stated_retry_delay_is_followed(ask, fake_lmm):
    assert ask(Fault("busy", retry_after=1), answer("red"), retry=True).answer.labels
    assert fake_lmm.seen[1].at - fake_lmm.seen[0].at >= 1


def test_server_errors_back_off_and_end_in_a_pause(ask, fake_lmm, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_DELAY", 0.01)
    with pytest.raises(LmmHalted, match=r"not answering \(status 500\)") as halt:
        ask(*[Fault("broken")] * 6, retry=True)
    assert halt.value.retry_after
    assert fake_lmm.seen[5].at - fake_lmm.seen[4].at >= 0.16


def test_a_request_times_out(ask):
    with pytest.raises(LmmBusy) as busy:
        ask(lambda: time.sleep(4) or answer("red"))
    assert busy.value.maybe_charged


def test_only_a_local_server_needs_no_key(provider, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLES[provider])
    with pytest.raises(LmmHalted, match=f"Set {KEY_VARIABLES[provider]}"):
        Lmm(ModelName.parse(MODELS[provider]))
    assert Lmm(ModelName.parse("openai:qwen2.5-vl"), "http://127.0.0.1:1/v1").name.price(1, 1) is None


@pytest.mark.skipif("AICL_TEST_LMM" not in os.environ, reason="paid API: set AICL_TEST_LMM and the provider's key")
def test_a_hosted_model():
    reply = asyncio.run(Lmm(ModelName.parse(os.environ["AICL_TEST_LMM"])).ask(PROMPT, BRIEF))
    assert reply.answer.labels == {"colour": ("red",)}
    assert 0 < reply.cost < 0.05


def test_other_variables_change_neither_the_address_nor_the_account(provider, fake_lmm, monkeypatch):
    fake_lmm.respond = lambda seen: answer("red")
    for name in ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "theirs")
    for name in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Account: theirs")
    name = ModelName.parse(MODELS[provider])
    asyncio.run(Lmm(name, fake_lmm.url).ask(PROMPT, BRIEF))
    [seen] = fake_lmm.seen
    assert "the-key" in str(seen.headers)
    assert "theirs" not in f"{seen.path} {seen.headers}"
    # Nothing is sent to the provider's own address, so this is read from the client.
    for variable in ("GOOGLE_GEMINI_BASE_URL", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"):
        monkeypatch.setenv(variable, f"{fake_lmm.url}/theirs")
    assert "theirs" not in Lmm(name)._model.base_url

    monkeypatch.delenv(KEY_VARIABLES[provider])
    with pytest.raises(LmmHalted, match=f"Set {KEY_VARIABLES[provider]}"):
        Lmm(name)
