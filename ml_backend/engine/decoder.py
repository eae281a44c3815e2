"""Decoding image files, which anyone who can import a task supplies, and which decoders written in C can crash on."""

import threading
from collections.abc import Callable
from contextlib import suppress

from aicl.errors import UnreadableImage
from ml_backend.config.lanes import MAX_CRASHES
from ml_backend.engine.child_process import ChildProcess, ProcessEnded

# For one file.
TIME_LIMIT_SECONDS = 60
# A decoder's process ends when it has been unused for this long.
IDLE_SECONDS = 300


class Decoder:
    """In this process."""

    def run[T](self, function: Callable[[bytes, int], T], content: bytes, side: int) -> T:
        """`function` is one of `aicl.io.images`."""
        return function(content, side)


class IsolatedDecoder(Decoder):
    def __init__(self, time_limit: float = TIME_LIMIT_SECONDS) -> None:
        self._shared = ChildProcess(f"{__name__}:Decoder", idle_seconds=IDLE_SECONDS)
        self._single = ChildProcess(f"{__name__}:Decoder", idle_seconds=IDLE_SECONDS)
        self._one_at_a_time, self._time_limit = threading.Lock(), time_limit

    def run[T](self, function: Callable[[bytes, int], T], content: bytes, side: int) -> T:
        """A crash takes the other files in that process with it, so each is then tried alone."""
        with suppress(ProcessEnded):
            return self._shared.call("run", function, content, side, time_limit=self._time_limit)
        for _ in range(MAX_CRASHES - 1):
            try:
                with self._one_at_a_time:
                    return self._single.call("run", function, content, side, time_limit=self._time_limit)
            except ProcessEnded as ended:
                cause = str(ended)
        raise UnreadableImage(f"the file stopped the decoder {MAX_CRASHES} times ({cause}), so it is set aside")
