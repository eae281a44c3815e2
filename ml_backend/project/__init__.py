"""The worker's jobs. Each compares what is with what should be and does the difference, so any can be repeated."""


class NotYet(Exception):
    """Raised by a job that has to wait for another. It is run again shortly."""
