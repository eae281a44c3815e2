"""Which model is meant by a name, and what it costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from genai_prices import Usage, calc_price

from aicl.errors import AiclError
from aicl.lmm.prompts import query_start
from aicl.lmm.providers import PROVIDERS

GOOGLE = ("gemini", "vertex")
DEFAULT_GEMINI = "gemini-3.5-flash-lite"

# A reply is cut off after this many.
MAX_OUTPUT_TOKENS = 2048
# What an image is booked at against the spend cap.
MOST_TOKENS_PER_IMAGE = 2000
# gpt-4o-mini counts 2,833 tokens for an image and 5,667 for each of its tiles, of which ours have up to four.
GPT_4O_MINI_IMAGE_TOKENS = 25_501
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
    rates: tuple[float, float] | None = None
    """The operator's own price, in US dollars for a million input tokens and for a million output tokens."""

    @classmethod
    def parse(cls, name: str, rates: tuple[float, float] | None = None) -> Self:
        provider, _, model = name.strip().partition(":")
        provider = provider.lower()
        model = model or (DEFAULT_GEMINI if provider in GOOGLE else "")
        if provider not in PROVIDERS or not model:
            raise AiclError(f"{name!r} names no LMM. Write gemini, or PROVIDER:MODEL with {', '.join(PROVIDERS)}.")
        return cls(provider, model, rates)

    def __str__(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def is_gemini(self) -> bool:
        return self.provider in GOOGLE

    @property
    def has_price(self) -> bool:
        return self.price(Usage(input_tokens=1, output_tokens=1)) is not None

    def price(self, usage: Usage) -> float | None:
        """In US dollars, or None if the model's price is unknown."""
        if self.rates:
            return (self.rates[0] * int(usage.input_tokens) + self.rates[1] * int(usage.output_tokens)) / 1e6 or None
        try:
            return (
                float(calc_price(usage, self.model, provider_id=PROVIDERS[self.provider].price_list).total_price)
                or None
            )
        except LookupError:
            return None

    def highest_price(self, prompt: Sequence[object]) -> float | None:
        """A token covers at least one byte, so this is a bound. The text is counted twice to allow for the schema."""
        each_image = self._image_tokens(MOST_TOKENS_PER_IMAGE)
        tokens = sum(2 * len(part.encode()) if isinstance(part, str) else each_image for part in prompt)
        # Some providers write a prompt to their cache unasked, and charge more for that.
        usages = (
            Usage(input_tokens=tokens, output_tokens=MAX_OUTPUT_TOKENS, cache_write_tokens=n) for n in (0, tokens)
        )
        return max(filter(None, map(self.price, usages)), default=None)

    def usual_price(self, prompt: Sequence[object]) -> float | None:
        texts = [part for part in prompt if isinstance(part, str)]
        images = len(prompt) - len(texts)
        if self.is_gemini:
            queried = sum(not isinstance(part, str) for part in prompt[query_start(prompt) :])
            image_tokens = (images - queried) * GEMINI_EXAMPLE_TOKENS + queried * GEMINI_QUERY_TOKENS
        else:
            image_tokens = images * self._image_tokens(USUAL_IMAGE_TOKENS)
        tokens = image_tokens + sum(map(len, texts)) // 3
        return self.price(Usage(input_tokens=tokens, output_tokens=USUAL_OUTPUT_TOKENS))

    def _image_tokens(self, with_most_models: int) -> int:
        return GPT_4O_MINI_IMAGE_TOKENS if "gpt-4o-mini" in self.model.lower() else with_most_models
