"""The providers of LMMs."""

import os
from typing import NamedTuple


class Provider(NamedTuple):
    key_variable: str
    """The environment variable with its credentials."""
    price_list: str
    """Its name in the `genai-prices` package."""


PROVIDERS = {
    "gemini": Provider("GEMINI_API_KEY", "google"),
    "anthropic": Provider("ANTHROPIC_API_KEY", "anthropic"),
    "openai": Provider("OPENAI_API_KEY", "openai"),
    "vertex": Provider("GOOGLE_APPLICATION_CREDENTIALS", "google"),
    "azure": Provider("AZURE_OPENAI_API_KEY", "azure"),
    "bedrock": Provider("AWS_BEARER_TOKEN_BEDROCK", "aws"),
    "ollama": Provider("OLLAMA_API_KEY", "ollama"),
}
KEY_VARIABLES = {name: provider.key_variable for name, provider in PROVIDERS.items()}
SECRET_VARIABLES = (*KEY_VARIABLES.values(), "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# Anything shorter would also blot out ordinary words.
SHORTEST_REDACTED = 8


def without_keys(text: str, *other_secrets: str) -> str:
    for secret in (*(os.environ.get(variable, "") for variable in SECRET_VARIABLES), *other_secrets):
        if len(secret) >= SHORTEST_REDACTED:
            text = text.replace(secret, "[secret]")
    return text
