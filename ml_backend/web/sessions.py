"""The console's login: a cookie that holds its own expiry, signed with the backend's secret."""

import hmac
import time

CONSOLE_PATH = "/console/"
SESSION_COOKIE = "aicl_session"
SESSION_SECONDS = 12 * 3600


def new_session(secret: str) -> str:
    return _signed(secret, str(int(time.time()) + SESSION_SECONDS))


def is_valid_session(secret: str, cookie: str) -> bool:
    expiry = cookie.partition(".")[0]
    return hmac.compare_digest(cookie.encode(), _signed(secret, expiry).encode()) and int(expiry) > time.time()


def _signed(secret: str, expiry: str) -> str:
    return f"{expiry}.{hmac.new(secret.encode(), f'console {expiry}'.encode(), 'sha256').hexdigest()}"
