"""Keeping to a server's rate limits, such as those of Label Studio's cloud."""

import random
import time
from typing import Any

import httpx

# After waiting this many seconds in all, the refusal is passed on.
MOST_SECONDS = 60
# Seconds to wait if the server does not say.
USUAL_DELAY = 1


class PatientClient(httpx.Client):
    """Sends a request again after a 429, which says that it has had no effect."""

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        # In one piece, an upload is sent with one write instead of three for each file.
        request.read()
        deadline = time.monotonic() + MOST_SECONDS
        while (reply := super().send(request, **options)).status_code == httpx.codes.TOO_MANY_REQUESTS:
            asked = reply.headers.get("Retry-After", "")
            # It varies, so that requests which were refused together are not sent again together.
            delay = max(int(asked) if asked.isdecimal() else 0, USUAL_DELAY) * random.uniform(1, 1.5)
            if time.monotonic() + delay > deadline:
                break
            reply.close()
            time.sleep(delay)
        return reply
