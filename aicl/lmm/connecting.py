"""Each provider's SDK, set up so that only our own variables decide where images go, and under whose account."""

import os

from pydantic_ai import ModelSettings
from pydantic_ai.models import Model
lazy import boto3
lazy import google.auth
lazy from botocore.config import Config
lazy from google.auth.exceptions import GoogleAuthError
lazy from pydantic_ai.models.anthropic import AnthropicModel
lazy from pydantic_ai.models.bedrock import BedrockConverseModel
lazy from pydantic_ai.models.google import GoogleModel
lazy from pydantic_ai.models.openai import OpenAIChatModel, OpenAIChatModelSettings
lazy from pydantic_ai.providers.anthropic import AnthropicProvider
lazy from pydantic_ai.providers.azure import AzureProvider
lazy from pydantic_ai.providers.bedrock import BedrockProvider
lazy from pydantic_ai.providers.google import GoogleProvider
lazy from pydantic_ai.providers.google_cloud import GoogleCloudProvider
lazy from pydantic_ai.providers.ollama import OllamaProvider
lazy from pydantic_ai.providers.openai import OpenAIProvider

from aicl.lmm.faults import LmmHalted
from aicl.lmm.models import MAX_OUTPUT_TOKENS, ModelName
from aicl.lmm.providers import KEY_VARIABLES

SDK_PREFIXES = ("GOOGLE_", "GEMINI_", "ANTHROPIC_", "OPENAI_", "AZURE_OPENAI_", "OLLAMA_")
OUR_VARIABLES = (*KEY_VARIABLES.values(), "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
# A local server needs none, but the SDK wants one.
NO_KEY = "none"
OLLAMA_URL = "http://127.0.0.1:11434"
# Room for as many requests at a time as an operator may ask for.
MOST_CONNECTIONS = 256


def connect(name: ModelName, url: str | None, timeout: float) -> tuple[Model, ModelSettings]:
    """The settings allow one attempt for each request, since every attempt has to be booked."""
    # The SDKs read other keys, addresses, accounts and headers, some at every request and with no way to override them.
    for other in [one for one in os.environ if one.startswith(SDK_PREFIXES) and one not in OUR_VARIABLES]:
        del os.environ[other]
    settings = ModelSettings(max_tokens=MAX_OUTPUT_TOKENS, request_timeout=timeout, thinking=False)
    if name.is_gemini and name.model.endswith("-latest"):
        # An alias may stand for a model that refuses to think less than this.
        settings["thinking"] = "low"
    if name.provider == "bedrock":
        return _bedrock(name, url, timeout), settings
    return _model(name, url), settings | ModelSettings(max_retries=0, timeout=timeout)


def _model(name: ModelName, url: str | None) -> Model:
    if name.provider == "vertex":
        return _vertex(name, url)
    variable = KEY_VARIABLES[name.provider]
    is_local = name.provider == "ollama" or (url and name.provider == "openai")
    key = (os.environ.get(variable) or NO_KEY) if is_local else _required(name, variable, "an API key")
    match name.provider:
        case "gemini":
            return GoogleModel(name.model, provider=GoogleProvider(api_key=key, base_url=url))
        case "anthropic":
            return AnthropicModel(name.model, provider=AnthropicProvider(api_key=key, base_url=url))
        case "azure":
            if not url:
                raise LmmHalted(f"{name} needs its resource's address. Set AICL_LMM_URL and restart the backend.")
            endpoint = f"{url.partition('/openai/')[0].removesuffix('/openai')}/openai/v1"
            return OpenAIChatModel(name.model, provider=AzureProvider(api_key=key, azure_endpoint=endpoint))
        case "ollama":
            ollama = OllamaProvider(api_key=key, base_url=f"{(url or OLLAMA_URL).removesuffix('/v1')}/v1")
            # Its models otherwise think until the reply is cut off.
            no_thinking = OpenAIChatModelSettings(openai_reasoning_effort="none")
            return OpenAIChatModel(name.model, provider=ollama, settings=no_thinking)
    return OpenAIChatModel(name.model, provider=OpenAIProvider(api_key=key, base_url=url))


def _vertex(name: ModelName, url: str | None) -> Model:
    """The region has no default, since it decides where the images are processed."""
    project = _required(name, "GOOGLE_CLOUD_PROJECT", "a project")
    location = _required(name, "GOOGLE_CLOUD_LOCATION", "a region")
    try:
        credentials, _ = google.auth.default()
    except GoogleAuthError as error:
        raise LmmHalted(
            f"{name} has no credentials ({error}). Set {KEY_VARIABLES['vertex']} and restart the backend."
        ) from None
    provider = GoogleCloudProvider(credentials=credentials, project=project, location=location, base_url=url)
    return GoogleModel(name.model, provider=provider)


def _bedrock(name: ModelName, url: str | None, timeout: float) -> Model:
    session = boto3.Session(region_name=_required(name, "AWS_REGION", "a region"))
    key = os.environ.get(variable := KEY_VARIABLES["bedrock"])
    if not (key or session.get_credentials()):
        raise LmmHalted(f"{name} has no credentials. Set {variable} and restart the backend.")
    if key and url and not url.startswith("https:"):
        raise LmmHalted(f"{variable} is sent only over https. Correct AICL_LMM_URL and restart the backend.")
    config = Config(
        read_timeout=timeout,
        retries={"total_max_attempts": 1},
        max_pool_connections=MOST_CONNECTIONS,
        ignore_configured_endpoint_urls=True,
    )
    client = session.client("bedrock-runtime", endpoint_url=url, config=config)
    return BedrockConverseModel(name.model, provider=BedrockProvider(bedrock_client=client))


def _required(name: ModelName, variable: str, what: str) -> str:
    if not (value := os.environ.get(variable)):
        raise LmmHalted(f"{name} needs {what}. Set {variable} and restart the backend.")
    return value
