"""A project as the store and Label Studio hold it: loading its state, and a manager's commands."""


class NotYet(Exception):
    """Raised by a job that has to wait for another. It is run again shortly."""
