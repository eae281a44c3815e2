"""What the coordinator needs of an engine."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Protocol

from aicl.errors import AiclError
from ml_backend.config.lanes import Lane


class BrokerDown(AiclError):
    pass


class Census(NamedTuple):
    workers: Mapping[Lane, int]
    held: Collection[str]
    """The ids of the messages that workers say they have."""
    queued: Mapping[Lane, int]
    """How many messages wait in the broker."""


class Runner(Protocol):
    patience: float
    """A running message that no worker has had for this many seconds is lost."""
    reports_ends: bool
    """Whether it calls `on_end`. If not, the store has to be asked again and again which messages have ended."""

    def send(self, lane: Lane, message_id: str, on_end: Callable[[], None]) -> None:
        """The message may be lost on its way."""

    def census(self) -> Census:
        """Raises BrokerDown."""
