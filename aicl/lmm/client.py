"""One request to an LMM, through its maker's SDK."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic_ai import BinaryContent, ModelRequest, ModelResponse, ModelSettings, UserPromptPart, exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
lazy from pydantic_ai.models.anthropic import AnthropicModel
lazy from pydantic_ai.models.google import GoogleModel
lazy from pydantic_ai.models.openai import OpenAIChatModel
lazy from pydantic_ai.providers.anthropic import AnthropicProvider
lazy from pydantic_ai.providers.google import GoogleProvider
lazy from pydantic_ai.providers.openai import OpenAIProvider

from aicl.errors import AiclError
from aicl.lmm.keys import KEY_VARIABLES
from aicl.lmm.models import MAX_OUTPUT_TOKENS, ModelName
from aicl.lmm.prompts import Brief, query_start
from aicl.lmm.replies import Answer, Failure, read_reply

# A provider that asks us to wait for more seconds than this has run out of quota.
LONGEST_RETRY_DELAY = 300
# Seconds after which a spent quota is tried again, unless the provider says.
QUOTA_RETRY_DELAY = 3600
SDK_PREFIXES = ("GOOGLE_", "GEMINI_", "ANTHROPIC_", "OPENAI_")
# A local server needs none, but the SDK wants one.
NO_KEY = "none"
UNFINISHED = {"content_filter": Failure.REFUSED, "length": Failure.CUT_OFF}


class LmmHalted(AiclError):
    """No request can succeed until someone acts, or until `retry_after` seconds have passed."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class LmmBusy(Exception):
    """The same request may succeed later."""

    def __init__(self, cause: str, retry_after: float | None = None, maybe_charged: bool = False) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        self.maybe_charged = maybe_charged


@dataclass(frozen=True)
class Reply:
    answer: Answer
    model: str
    paid: bool = True
    cost: float | None = None
    """In US dollars; None if the price or the usage is unknown."""


class Lmm:
    """Use it within one event loop."""

    def __init__(self, name: ModelName, url: str | None = None, timeout: float = 180) -> None:
        self.name = name
        self._model = _connect(name, url)
        self._settings = ModelSettings(
            max_tokens=MAX_OUTPUT_TOKENS, max_retries=0, request_timeout=timeout, timeout=timeout, thinking=False
        )
        self._takes_schema = True

    async def ask(self, prompt: Sequence[str | bytes], brief: Brief) -> Reply:
        """Send a prompt whose pictures are JPEG files. Raises LmmBusy or LmmHalted, and never retries those."""
        try:
            response = await self._request(prompt, brief)
        except exceptions.ModelAuthenticationError:
            variable = KEY_VARIABLES[self.name.provider]
            raise LmmHalted(f"{self.name} rejects the API key. Correct {variable} and restart the backend.") from None
        except exceptions.ModelNotFoundError:
            raise LmmHalted(
                f"The server has no model {self.name}. Correct AICL_LMM or AICL_LMM_URL and restart the backend."
            ) from None
        except exceptions.ModelQuotaExceededError:
            raise self._out_of_quota(QUOTA_RETRY_DELAY) from None
        except exceptions.ModelRequestRejectedError as error:
            return Reply(Answer(reason=str(error)[:300], failure=Failure.REJECTED), self.name.model, paid=False)
        except exceptions.UnexpectedModelBehavior as error:
            failure = Failure.REFUSED if isinstance(error, exceptions.ContentFilterError) else Failure.EMPTY
            return Reply(Answer(failure=failure), self.name.model)
        except exceptions.ModelRequestTimeout, exceptions.ModelTimeoutError:
            raise LmmBusy("no answer in time", maybe_charged=True) from None
        except exceptions.ModelHTTPError as error:
            if error.retry_after and error.retry_after > LONGEST_RETRY_DELAY:
                raise self._out_of_quota(error.retry_after) from None
            raise LmmBusy(f"status {error.status_code}", error.retry_after) from None
        except exceptions.ModelAPIError:
            raise LmmBusy("no connection") from None

        unfinished = UNFINISHED.get(response.finish_reason or "")
        answer = Answer(failure=unfinished) if unfinished else read_reply(response.text or "", brief)
        cost = self.name.price(response.usage.input_tokens, response.usage.output_tokens)
        return Reply(answer, response.model_name or self.name.model, cost=cost)

    async def _request(self, prompt: Sequence[str | bytes], brief: Brief) -> ModelResponse:
        query = query_start(prompt)
        content = [p if isinstance(p, str) else self._image(p, index >= query) for index, p in enumerate(prompt)]
        messages = [ModelRequest([UserPromptPart(content)])]
        if self._takes_schema:
            schema = OutputObjectDefinition(brief.schema(), name="classification", strict=True)
            parameters = ModelRequestParameters(output_mode="native", output_object=schema)
            try:
                return await model_request(
                    self._model, messages, model_settings=self._settings, model_request_parameters=parameters
                )
            except exceptions.ModelAuthenticationError, exceptions.ModelNotFoundError:
                raise
            except exceptions.ModelRequestRejectedError, exceptions.UserError:
                pass  # If the same request succeeds without the schema, then that was the cause.
        response = await model_request(self._model, messages, model_settings=self._settings)
        self._takes_schema = False
        return response

    def _image(self, jpeg: bytes, is_query: bool) -> BinaryContent:
        level = {"media_resolution": {"level": "MEDIA_RESOLUTION_MEDIUM" if is_query else "MEDIA_RESOLUTION_LOW"}}
        return BinaryContent(
            jpeg, media_type="image/jpeg", vendor_metadata=level if self.name.provider == "gemini" else None
        )

    def _out_of_quota(self, retry_after: float) -> LmmHalted:
        return LmmHalted(f"The account's quota for {self.name} is used up. Add credit, or wait.", retry_after)


def _connect(name: ModelName, url: str | None) -> Model:
    """Only our own variables decide where images go, and under whose account. The others leave this process."""
    variable = KEY_VARIABLES[name.provider]
    key = os.environ.get(variable) or (NO_KEY if url and name.provider == "openai" else None)
    if key is None:
        raise LmmHalted(f"{name} needs an API key. Set {variable} and restart the backend.")
    # The SDKs read other keys, addresses, accounts and headers, some at every request and with no way to override them.
    for other in [one for one in os.environ if one.startswith(SDK_PREFIXES) and one not in KEY_VARIABLES.values()]:
        del os.environ[other]
    # Each SDK takes about a second to import, so only the one in use is.
    if name.provider == "gemini":
        return GoogleModel(name.model, provider=GoogleProvider(api_key=key, base_url=url))
    if name.provider == "anthropic":
        return AnthropicModel(name.model, provider=AnthropicProvider(api_key=key, base_url=url))

    return OpenAIChatModel(name.model, provider=OpenAIProvider(api_key=key, base_url=url))
