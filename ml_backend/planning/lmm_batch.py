"""The next LMM requests of a project, as the sync job hands them to the ask job."""

from pydantic import BaseModel

from aicl.lmm.caps import Caps
from aicl.lmm.prompts import Brief
from ml_backend.fingerprint import fingerprint

PromptImage = int | tuple[int, int]
"""A task's id for its one image, or that and a position among its images."""


class Request(BaseModel):
    item: str
    prompt: list[PromptImage | str]
    shown: dict[str, str]
    """A fingerprint of the labels of each example in the prompt, by item."""


class RequestBatch(BaseModel):
    model: str
    setup: str
    """A fingerprint of the model and of all in the prompt that is the same for every task."""
    brief: Brief
    caps: Caps
    last_answer: int
    """Answers up to this id have been taken into account."""
    lenders: list[int] = []
    """The other projects whose images the requests may hold."""
    requests: list[Request] = []

    @property
    def caps_name(self) -> str:
        """It changes with anything that could make room for a request that the caps have stopped."""
        return fingerprint(self.setup, self.caps.spend, self.caps.requests)
