"""What goes over the wire to each provider, and what is made of its replies."""

import asyncio
import os
import time
from io import BytesIO

import google.auth
import pytest
from google.oauth2.credentials import Credentials
from PIL import Image

from aicl.lmm import backoff, retries
from aicl.lmm.client import Lmm
from aicl.lmm.connecting import connect
from aicl.lmm.faults import LmmBusy, LmmHalted
from aicl.lmm.models import ModelName
from aicl.lmm.prompts import Brief, Case
from aicl.lmm.providers import KEY_VARIABLES
from aicl.lmm.replies import Failure
from aicl.questions import Question
from tests.support.fake_lmm import Fault, Say, answer

pytestmark = pytest.mark.slow

BRIEF = Brief((Question("colour", ("red", "blue")),))
MODELS = {
    "gemini": "gemini",
    "anthropic": "anthropic:claude-haiku-5-5",
    "openai": "openai:qwen2.5-vl",
    "vertex": "vertex",
    "azure": "azure:gpt-4.1",
    "bedrock": "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0",
    "ollama": "ollama:qwen3-vl",
}
PATHS = {
    "gemini": "/v1beta/models/gemini-3.5-flash-lite:generateContent",
    "anthropic": "/v1/messages",
    "openai": "/v1/chat/completions",
    "vertex": "/projects/clinic/locations/europe-west4/publishers/google/models/gemini-3.5-flash-lite:generateContent",
    "azure": "/openai/v1/chat/completions",
    "bedrock": "/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0/converse",
    "ollama": "/v1/chat/completions",
}
# US dollars for a million input tokens and a million output tokens.
RATES = {"gemini": (0.3, 2.5), "vertex": (0.3, 2.5), "anthropic": (0.1, 0.5), "azure": (2, 8), "bedrock": (1.1, 5.5)}


def credentials_of(provider):
    """Bedrock's API keys go only over https, so its requests are signed instead."""
    return ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] if provider == "bedrock" else [KEY_VARIABLES[provider]]


def only(*providers):
    return pytest.mark.parametrize("provider", providers, indirect=True)


def swatch(colour):
    jpeg = BytesIO()
    Image.new("RGB", (64, 64), colour).save(jpeg, "JPEG")
    return jpeg.getvalue()


PROMPT = BRIEF.prompt([Case(swatch("blue"), labels={"colour": ("blue",)})], Case(swatch("red")))


@pytest.fixture(params=MODELS)
def provider(request, monkeypatch):
    for variable in ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN", *KEY_VARIABLES.values()):
        monkeypatch.delenv(variable, raising=False)
    for variable in credentials_of(request.param):
        monkeypatch.setenv(variable, "the-key!")
    places = {"GOOGLE_CLOUD_PROJECT": "clinic", "GOOGLE_CLOUD_LOCATION": "europe-west4", "AWS_REGION": "eu-west-1"}
    # Neither cloud's SDK may look for credentials on the network.
    for variable, value in (places | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(variable, value)
    monkeypatch.setattr(google.auth, "default", lambda: (Credentials("the-key!"), None))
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
    assert seen.parts == PROMPT
    assert PATHS[provider] in seen.path
    assert seen.schema["properties"]["answer"]["enum"] == ["red", "blue"]
    header = "x-goog-api-key" if provider == "gemini" else "authorization"
    assert "the-key!" in seen.headers[header]
    assert ": 2048" in str(seen.body)
    assert (reply.answer.labels, reply.answer.confidence, reply.answer.reason) == (
        {"colour": ("red",)},
        0.7,
        "All red.",
    )
    rates = RATES.get(provider)
    assert reply.cost == (rates and pytest.approx((1500 * rates[0] + 40 * rates[1]) / 1e6))


@only("gemini")
@pytest.mark.parametrize(("model", "level"), [("gemini-3.5-flash-lite", "MINIMAL"), ("gemini-flash-latest", "LOW")])
def test_gemini_thinks_as_little_as_the_model_is_sure_to_allow(provider, fake_lmm, model, level):
    fake_lmm.respond = lambda _: answer("red")
    asyncio.run(Lmm(ModelName("gemini", model), fake_lmm.url).ask(PROMPT, BRIEF))
    assert list(fake_lmm.seen[0].body["generationConfig"]["thinkingConfig"].values()).count(level) == 1


@only("bedrock")
def test_bedrocks_api_key_goes_as_a_bearer_token_and_only_over_https(provider, fake_lmm, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLES["bedrock"], "api-key")
    name, sent = ModelName.parse(MODELS[provider]), []
    with pytest.raises(LmmHalted, match="only over https"):
        Lmm(name, fake_lmm.url)
    client = connect(name, fake_lmm.url.replace("http:", "https:"), 3)[0].client
    client.meta.events.register("before-send", lambda request, **_: sent.append(request) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        client.converse(modelId=name.model)
    assert sent[0].headers["Authorization"] == b"Bearer api-key"


@only("ollama")
def test_ollama_gets_the_limit_that_it_reads_and_is_told_not_to_think(ask, fake_lmm):
    ask(answer("red"))
    assert fake_lmm.seen[0].body.items() >= {"max_tokens": 2048, "reasoning_effort": "none"}.items()


@only("openai")
@pytest.mark.parametrize(
    ("model", "rates", "tokens", "written", "dollars_per_million"),
    [
        ("gpt-5.6", None, 4500, 4500, 4500 * 6.25 + 40 * 30),
        ("gpt-4o-mini", None, 51_300, 0, 51_300 * 0.15 + 40 * 0.6),
        ("our-own", (2, 10), 1500, 0, 1500 * 2 + 40 * 10),
    ],
)
def test_all_usage_is_paid_for_within_the_booking(
    provider, fake_lmm, model, rates, tokens, written, dollars_per_million
):
    fake_lmm.respond = lambda _: Say(answer("red").text, input_tokens=tokens, cache_write_tokens=written)
    name = ModelName("openai", model, rates)
    cost = asyncio.run(Lmm(name, fake_lmm.url).ask(PROMPT, BRIEF)).cost
    assert cost == pytest.approx(dollars_per_million / 1e6)
    assert cost < name.highest_price(PROMPT)


def test_a_booking_allows_for_a_dearer_write_to_the_cache():
    assert ModelName("openai", "gpt-5.6").highest_price([b""]) == pytest.approx((2000 * 6.25 + 2048 * 30) / 1e6)


@pytest.mark.parametrize("fault", ["busy", "bad key", "no model"])
def test_the_providers_own_reason_is_passed_on_without_the_key(ask, fault):
    with pytest.raises((LmmBusy, LmmHalted), match=r"API key not valid: \[secret\] is on hold"):
        ask(Fault(fault, message="API key not valid: the-key! is on hold."))


@only("gemini")
def test_a_spent_monthly_cap_is_no_passing_fault(ask):
    with pytest.raises(LmmHalted, match=r"quota .* used up.* exceeded its monthly spending cap"):
        ask(Fault("busy", message="Your project has exceeded its monthly spending cap."))


@pytest.mark.parametrize(
    ("provider", "variable"),
    [("vertex", "GOOGLE_CLOUD_LOCATION"), ("bedrock", "AWS_REGION"), ("azure", "AICL_LMM_URL")],
    indirect=["provider"],
)
def test_where_a_cloud_processes_the_images_has_no_default(provider, variable, monkeypatch):
    monkeypatch.delenv(variable, raising=False)
    with pytest.raises(LmmHalted, match=f"Set {variable}"):
        Lmm(ModelName.parse(MODELS[provider]))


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


@pytest.mark.parametrize(
    ("fault", "words"), [("bad key", "Correct [A-Z_]+ and"), ("no quota", "quota"), ("no model", "no model")]
)
def test_faults_that_halt(ask, fake_lmm, fault, words):
    with pytest.raises(LmmHalted, match=words):
        ask(Fault(fault))
    assert len(fake_lmm.seen) == 1


@only("gemini", "anthropic", "openai")
def test_a_stated_retry_delay_is_followed(ask, fake_lmm):
    assert ask(Fault("busy", retry_after=1), answer("red"), retry=True).answer.labels
    assert fake_lmm.seen[1].at - fake_lmm.seen[0].at >= 1


def test_server_errors_back_off_and_end_in_a_pause(ask, fake_lmm, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_DELAY", 0.01)
    with pytest.raises(LmmHalted, match=r"not answering \(status 500: Internal error.\)") as halt:
        ask(*[Fault("broken")] * 6, retry=True)
    assert halt.value.retry_after
    assert fake_lmm.seen[5].at - fake_lmm.seen[4].at >= 0.16


@only("gemini", "anthropic", "openai", "bedrock")
def test_a_request_times_out(ask):
    with pytest.raises(LmmBusy) as busy:
        ask(lambda: time.sleep(4) or answer("red"))
    assert busy.value.maybe_charged


@only("gemini", "anthropic", "openai", "azure", "bedrock")
def test_only_a_local_server_needs_no_key(provider, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for variable in credentials_of(provider):
        monkeypatch.delenv(variable)
    with pytest.raises(LmmHalted, match=f"Set {KEY_VARIABLES[provider]}"):
        Lmm(ModelName.parse(MODELS[provider]))
    assert not Lmm(ModelName.parse("openai:qwen2.5-vl"), "http://127.0.0.1:1/v1").name.has_price


@pytest.mark.skipif("AICL_TEST_LMM" not in os.environ, reason="paid API: set AICL_TEST_LMM and the provider's key")
def test_a_hosted_model():
    reply = asyncio.run(Lmm(ModelName.parse(os.environ["AICL_TEST_LMM"])).ask(PROMPT, BRIEF))
    assert reply.answer.labels == {"colour": ("red",)}
    assert 0 < reply.cost < 0.05


@only("gemini", "anthropic", "openai")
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
