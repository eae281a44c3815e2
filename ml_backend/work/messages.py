"""What the coordinator asks of a worker, and what the worker notes in reply."""

from pydantic import BaseModel

from aicl.lmm.prompts import Brief
from aicl.strategies import Depth
from ml_backend.planning.lmm_batch import Request
from ml_backend.store.images import ImageId


class EmbedMessage(BaseModel):
    """With nothing to embed, it has the encoder loaded."""

    encoder: str
    """Its name, among those that the server offers."""
    encoder_key: str
    """Lets a worker check that it means the same by that name."""
    key: str
    """What the vectors are stored under: that key, a retrained version's, or the texts'."""
    images: list[ImageId] = []
    digests: list[str] = []
    """Of embedded images whose vectors go through a retrained head."""
    texts: list[str] = []


class EmbedOutcome(BaseModel):
    device: str | None = None
    """None until the image encoder has loaded."""
    batch_size: int = 0
    waiting_for: str | None = None
    """A server that is slow to send an image."""
    stored: bool = False
    all_known: bool = False
    """Every image had been embedded before."""


class AskMessage(BaseModel):
    model: str
    setup: str
    brief: Brief
    lenders: list[int]
    request: Request


class AskOutcome(BaseModel):
    charged: bool = False
    """The provider has charged for the request, or may have."""
    cost: float | None = None
    stored: bool = False
    """An answer, usable or not, is in the store."""
    busy: str | None = None
    """The provider's passing fault."""
    image_trouble: str | None = None
    """Why an image cannot be had just now."""
    halted: str | None = None
    """Why no request can succeed."""
    retry_after: float | None = None


class TrainMessage(BaseModel):
    depth: Depth | None
    attempt: int
