"""Error replies. Label Studio discards their bodies and shows the manager only the HTTP reason phrase."""

import re
from typing import Any

import h11
from fastapi.responses import JSONResponse
from uvicorn.protocols.http.h11_impl import H11Protocol

REASON_HEADER = "x-reason"
# Of the reason phrase in an HTTP status line.
MAX_REASON_LENGTH = 600


def refusal(status: int, message: str) -> JSONResponse:
    # Label Studio shows the phrase as HTML, and a status line takes only printable ASCII.
    reason = re.sub(r"[^ -;=?-~]", "?", message.replace(" > ", " / "))[:MAX_REASON_LENGTH].strip()
    # No Basic challenge goes with a 401: a browser would keep the password and send it with other sites' requests.
    return JSONResponse({"detail": message}, status, {REASON_HEADER: reason})


class ReasonPhraseProtocol(H11Protocol):
    """Uses a refusal's message as the reason phrase, which ASGI has no way to set."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        send = self.conn.send

        def send_with_reason(event: Any) -> Any:
            if isinstance(event, h11.Response) and (reason := dict(event.headers).get(REASON_HEADER.encode())):
                event = h11.Response(status_code=event.status_code, headers=event.headers, reason=reason)
            return send(event)

        self.conn.send = send_with_reason  # type: ignore[method-assign]
