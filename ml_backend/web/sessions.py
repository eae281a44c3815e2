"""The console's logins. They are kept in memory, so a restart ends them, as logging out does."""

import secrets

from cachetools import TTLCache

CONSOLE_PATH = "/console/"
SESSION_COOKIE = "aicl_session"
# How long a login to the console lasts.
SESSION_SECONDS = 12 * 3600
# Beyond this many logins, the oldest ends.
MOST_SESSIONS = 1000


class Sessions:
    """Use it within one event loop."""

    def __init__(self) -> None:
        self._open: TTLCache[str, bool] = TTLCache(MOST_SESSIONS, SESSION_SECONDS)

    def start(self) -> str:
        """Returns the cookie's value."""
        self._open[cookie := secrets.token_urlsafe()] = True
        return cookie

    def end(self, cookie: str) -> None:
        self._open.pop(cookie, None)

    def __contains__(self, cookie: str) -> bool:
        return cookie in self._open
