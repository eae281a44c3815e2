"""When a request that met a passing fault is tried again."""

import random

# After this many attempts a request counts as failed.
MAX_ATTEMPTS = 10
# This many failed attempts, with no other request answered meanwhile, mean that the provider is down.
ATTEMPTS_BEFORE_OUTAGE = 6
# Seconds before the second attempt. Each later wait is twice as long.
FIRST_DELAY = 0.5
# Seconds between attempts, at most, unless the provider asks for more.
LONGEST_DELAY = 30
# Seconds for which nothing is sent to a provider that is down.
OUTAGE_DELAY = 300


def is_outage(attempts: int, others_answered: bool) -> bool:
    return attempts >= ATTEMPTS_BEFORE_OUTAGE and not others_answered


def retry_delay(attempts: int, asked_for: float | None) -> float:
    """Seconds. They vary a little, so that requests which failed together are not sent again together."""
    return (asked_for or min(FIRST_DELAY * 2 ** (attempts - 1), LONGEST_DELAY)) * random.uniform(1, 1.2)
