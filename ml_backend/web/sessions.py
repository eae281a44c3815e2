"""The console's logins. They are kept in memory, so a restart ends them, as logging out does."""

import secrets
import threading
from dataclasses import dataclass

from cachetools import TTLCache

from ml_backend.web.reviewers import Reviewer

CONSOLE_PATH = "/console/"
# The only routes that an annotator's login opens.
GRID_PATH = f"{CONSOLE_PATH}api/grid"
SESSION_COOKIE = "aicl_session"
# How long a login to the console lasts.
SESSION_SECONDS = 12 * 3600
# Beyond this many logins, the oldest ends.
MOST_SESSIONS = 1000


@dataclass(frozen=True)
class Session:
    is_manager: bool
    reviewer: Reviewer | None
    """None for a manager who has given no token of their own."""


class Sessions:
    def __init__(self) -> None:
        self._open: TTLCache[str, Session] = TTLCache(MOST_SESSIONS, SESSION_SECONDS)
        self._lock = threading.Lock()

    def start(self, session: Session) -> str:
        """Returns the cookie's value."""
        with self._lock:
            self._open[cookie := secrets.token_urlsafe()] = session
        return cookie

    def end(self, cookie: str) -> None:
        with self._lock:
            self._open.pop(cookie, None)

    def find(self, cookie: str) -> Session | None:
        with self._lock:
            return self._open.get(cookie)
