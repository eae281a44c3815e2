"""One request to an LMM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from genai_prices import Usage
from pydantic_ai import BinaryContent, ModelRequest, ModelResponse, UserPromptPart, exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition

from aicl.lmm.connecting import connect
from aicl.lmm.faults import LmmBusy, LmmHalted
from aicl.lmm.models import ModelName
from aicl.lmm.prompts import Brief, query_start
from aicl.lmm.providers import KEY_VARIABLES, without_keys
from aicl.lmm.replies import Answer, Failure, read_reply

# A provider that asks us to wait for more seconds than this has run out of quota.
LONGEST_RETRY_DELAY = 300
# Seconds after which a spent quota is tried again, unless the provider says.
QUOTA_RETRY_DELAY = 3600
# A provider's explanation is cut to this many characters.
MAX_REASON_LENGTH = 300
UNFINISHED = {"content_filter": Failure.REFUSED, "length": Failure.CUT_OFF}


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
        self._model, self._settings = connect(name, url, timeout)
        self._takes_schema = True

    async def ask(self, prompt: Sequence[str | bytes], brief: Brief) -> Reply:
        """Send a prompt whose pictures are JPEG files. Raises LmmBusy or LmmHalted, and never retries those."""
        try:
            response = await self._request(prompt, brief)
        except (exceptions.ModelAuthenticationError, exceptions.ModelNotFoundError) as error:
            raise self._fault(error) from None
        except exceptions.ModelRequestRejectedError as error:
            answer = Answer(reason=_reason(error) or _shown(str(error)), failure=Failure.REJECTED)
            return Reply(answer, self.name.model, paid=False)
        except exceptions.UnexpectedModelBehavior as error:
            failure = Failure.REFUSED if isinstance(error, exceptions.ContentFilterError) else Failure.EMPTY
            return Reply(Answer(failure=failure), self.name.model)
        except exceptions.ModelAPIError as error:
            raise self._fault(error) from None

        unfinished = UNFINISHED.get(response.finish_reason or "")
        answer = Answer(failure=unfinished) if unfinished else read_reply(response.text or "", brief)
        cost = self.name.price(Usage.from_raw(response.usage))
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
        return BinaryContent(jpeg, media_type="image/jpeg", vendor_metadata=level if self.name.is_gemini else None)

    def _fault(self, error: exceptions.ModelAPIError) -> LmmHalted | LmmBusy:
        reason, wait = _reason(error), error.retry_after
        said = f" It says: {reason}" if reason else ""
        if isinstance(error, exceptions.ModelAuthenticationError):
            fix = f"Correct {KEY_VARIABLES[self.name.provider]} and restart the backend."
            return LmmHalted(f"{self.name} rejects the credentials. {fix}{said}")
        if isinstance(error, exceptions.ModelNotFoundError):
            fix = "Correct AICL_LMM or AICL_LMM_URL and restart the backend."
            return LmmHalted(f"The server has no model {self.name}. {fix}{said}")
        long_wait = wait if wait and wait > LONGEST_RETRY_DELAY else None
        # Gemini reports a spent monthly cap as it does a passing rate limit.
        if isinstance(error, exceptions.ModelQuotaExceededError) or long_wait or "spending cap" in reason:
            message = f"The account's quota for {self.name} is used up. Add credit, or wait.{said}"
            return LmmHalted(message, long_wait or QUOTA_RETRY_DELAY)
        if isinstance(error, exceptions.ModelRequestTimeout | exceptions.ModelTimeoutError):
            return LmmBusy("no answer in time", maybe_charged=True)
        if isinstance(error, exceptions.ModelHTTPError):
            return LmmBusy(f"status {error.status_code}", wait, reason=reason)
        was_sent = isinstance(error, exceptions.ModelConnectionError) and error.phase in ("write", "read")
        return LmmBusy("no connection", maybe_charged=was_sent, reason=_shown(str(error)))


def _reason(error: exceptions.ModelAPIError) -> str:
    """The provider's own explanation, which each nests under its own keys."""
    found = error.body
    while isinstance(found, Mapping):
        found = next((found[key] for key in ("message", "Message", "error", "Error") if key in found), None)
    return _shown(found) if isinstance(found, str) else ""


def _shown(text: str) -> str:
    return " ".join(without_keys(text).split())[:MAX_REASON_LENGTH]
