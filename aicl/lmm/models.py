"""Which model is meant by a name, and what it costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from genai_prices import Usage, calc_price

from aicl.errors import AiclError
from aicl.lmm.keys import KEY_VARIABLES
from aicl.lmm.prompts import query_start

DEFAULT_GEMINI = "gemini-3.5-flash-lite"

# A reply is cut off after this many.
MAX_OUTPUT_TOKENS = 2048
# What an image is booked at against the spend cap.
MOST_TOKENS_PER_IMAGE = 2000
# The length of a reply, for estimates.
USUAL_OUTPUT_TOKENS = 80
# An image at Gemini's "low" resolution.
GEMINI_EXAMPLE_TOKENS = 280
# One at its "medium" resolution.
GEMINI_QUERY_TOKENS = 560
# Other providers charge by area, up to about this for our largest image.
USUAL_IMAGE_TOKENS = 790


@dataclass(frozen=True)
class ModelName:
    provider: str
    model: str

    @classmethod
    def parse(cls, name: str) -> Self:
        provider, _, model = name.strip().partition(":")
        provider = provider.lower()
        model = model or (DEFAULT_GEMINI if provider == "gemini" else "")
        if provider not in KEY_VARIABLES or not model:
            raise AiclError(f"{name!r} names no LMM. Write gemini, gemini:MODEL, anthropic:MODEL or openai:MODEL.")
        return cls(provider, model)

    def __str__(self) -> str:
        return f"{self.provider}:{self.model}"

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """In US dollars, or None if the model's price is unknown."""
        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        try:
            priced = calc_price(usage, self.model, provider_id="google" if self.provider == "gemini" else self.provider)
        except LookupError:
            return None
        return float(priced.total_price) or None

    def highest_price(self, prompt: Sequence[object]) -> float | None:
        """A token covers at least one byte, so this is a bound. The text is counted twice to allow for the schema."""
        tokens = sum(2 * len(part.encode()) if isinstance(part, str) else MOST_TOKENS_PER_IMAGE for part in prompt)
        return self.price(tokens, MAX_OUTPUT_TOKENS)

    def usual_price(self, prompt: Sequence[object]) -> float | None:
        texts = [part for part in prompt if isinstance(part, str)]
        images = len(prompt) - len(texts)
        if self.provider == "gemini":
            queried = sum(not isinstance(part, str) for part in prompt[query_start(prompt) :])
            image_tokens = (images - queried) * GEMINI_EXAMPLE_TOKENS + queried * GEMINI_QUERY_TOKENS
        else:
            image_tokens = images * USUAL_IMAGE_TOKENS
        return self.price(image_tokens + sum(map(len, texts)) // 3, USUAL_OUTPUT_TOKENS)
