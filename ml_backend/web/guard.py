"""What a request must have before any route sees it: the secret, and a sane size."""

import hmac
import re
from base64 import b64decode
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ml_backend.config.environment import USER_NAME
from ml_backend.project.connection import webhook_token
from ml_backend.project.panel import PANEL_PATH
from ml_backend.web.refusals import refusal
from ml_backend.web.sessions import CONSOLE_PATH, GRID_PATH, SESSION_COOKIE, Sessions

# "Retrieve Predictions" sends every selected task in one request.
MAX_REQUEST_BYTES = 256 * 2**20
# For a request that needs no password.
MAX_LOGIN_BYTES = 4096
# The longest address that a browser passes on, which can be an inline image.
MAX_PANEL_BYTES = 3 * 2**20
SAME_ORIGIN_HEADER = "X-Aicl-Console"


class Guard:
    def __init__(self, app: ASGIApp, secret: str, sessions: Sessions) -> None:
        self._app, self._secret, self._sessions = app, secret, sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        objection = self._objection(Request(scope)) if scope["type"] == "http" else None
        await (objection or self._app)(scope, receive, send)

    def _objection(self, request: Request) -> Response | None:
        path, authorization = request.scope["path"], request.headers.get("Authorization", "")
        if path in ("/", "/health"):
            return None
        if path.startswith(PANEL_PATH):
            # Its routes check the token in their path.
            return _size_objection(request, MAX_PANEL_BYTES)
        if path.startswith(CONSOLE_PATH.rstrip("/")):
            return self._console_objection(request, path)
        request.state.webhook_project = self._webhook_project(authorization) if path == "/webhook" else None
        if request.state.webhook_project is None and not self._has_secret(authorization):
            return refusal(
                401,
                "The backend's secret is missing or wrong. Run `aicl connect PROJECT_ID`, or choose Basic "
                f"Authentication with the user name {USER_NAME} and the password that `aicl secret` prints.",
            )
        return _size_objection(request, MAX_REQUEST_BYTES)

    def _console_objection(self, request: Request, path: str) -> Response | None:
        """Its files and its login are open. A page of another origin cannot send the header, even from this host."""
        if request.method not in ("GET", "HEAD") and SAME_ORIGIN_HEADER not in request.headers:
            return refusal(403, "The request does not come from the console's own page.")
        if not path.startswith(f"{CONSOLE_PATH}api"):
            return _size_objection(request, MAX_LOGIN_BYTES)
        request.state.session = session = self._sessions.find(request.cookies.get(SESSION_COOKIE, ""))
        if session is None:
            return refusal(401, "Log in again.")
        if not (session.is_manager or path.startswith(f"{GRID_PATH}/")):
            return refusal(403, "Only a manager can do this. Log in with the console's password.")
        return _size_objection(request, MAX_REQUEST_BYTES)

    def _has_secret(self, authorization: str) -> bool:
        with suppress(ValueError):
            password = b64decode(authorization.removeprefix("Basic "), validate=True).partition(b":")[2]
            return hmac.compare_digest(password, self._secret.encode())
        return False

    def _webhook_project(self, authorization: str) -> int | None:
        match = re.fullmatch(r"Bearer (([0-9]{1,18})\.[0-9a-f]+)", authorization)
        genuine = match and hmac.compare_digest(match[1], webhook_token(self._secret, int(match[2])))
        return int(match[2]) if match and genuine else None


def _size_objection(request: Request, most: int) -> Response | None:
    if "Transfer-Encoding" in request.headers:
        return refusal(411, "Send the request with a Content-Length.")
    if int(request.headers.get("Content-Length", 0)) > most:
        return refusal(413, f"The request is larger than {most:,} bytes. Send less at a time.")
    return None
