"""Label Studio's two kinds of token."""

import threading
import time
from collections.abc import Generator

import httpx

from ml_backend.label_studio.rate_limits import PatientClient

# An access token lasts 300 seconds.
ACCESS_TOKEN_REUSE_SECONDS = 240


class TokenAuth(httpx.Auth):
    """Sends a legacy token as it is, and exchanges a personal access token (a JWT) for short-lived access tokens."""

    requires_response_body = False

    def __init__(self, base_url: str, token: str) -> None:
        self._refresh_url = f"{base_url}/api/token/refresh/"
        self._token = token
        self._access = ""
        self._renew_at = 0.0
        self._lock = threading.Lock()

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response]:
        if self._token.count(".") != 2:
            request.headers["Authorization"] = f"Token {self._token}"
            yield request
            return
        request.headers["Authorization"] = f"Bearer {self._access_token()}"
        if (yield request).status_code == 401:
            self._renew_at = 0
            request.headers["Authorization"] = f"Bearer {self._access_token()}"
            yield request

    def _access_token(self) -> str:
        with self._lock:
            if time.monotonic() >= self._renew_at:
                with PatientClient(timeout=30) as http:
                    reply = http.post(self._refresh_url, json={"refresh": self._token})
                self._access = reply.raise_for_status().json()["access"]
                self._renew_at = time.monotonic() + ACCESS_TOKEN_REUSE_SECONDS
            return self._access
