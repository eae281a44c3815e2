"""Why a request to an LMM got no reply."""

from aicl.errors import AiclError


class LmmHalted(AiclError):
    """No request can succeed until someone acts, or until `retry_after` seconds have passed."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class LmmBusy(Exception):
    """The same request may succeed later."""

    def __init__(
        self, kind: str, retry_after: float | None = None, maybe_charged: bool = False, reason: str = ""
    ) -> None:
        """`kind` is one of a few phrases, and `reason` is in the provider's own words."""
        super().__init__(f"{kind}: {reason}" if reason else kind)
        self.kind, self.retry_after, self.maybe_charged = kind, retry_after, maybe_charged
