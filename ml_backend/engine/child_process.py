"""An object in a process of its own, so that its crash, hang or memory cannot harm the caller.

It is served by a `multiprocessing` manager, not by a process pool, because several calls have to share one loaded
model, and a pool's process takes one call at a time.
"""

import multiprocessing
import os
import secrets
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from multiprocessing.managers import BaseManager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from aicl.errors import AiclError

# Forking would break CUDA, and copy locks that other threads hold.
SPAWN = multiprocessing.get_context("spawn")


class ProcessEnded(Exception):
    """The process ended during a call, or was killed at a call's time limit. The message says which."""


class ChildProcess:
    """It is started by the first call, and again by the first after it has ended. Threads can call at once."""

    def __init__(
        self,
        factory: str,
        *arguments: object,
        prepare: Callable[[], None] | None = None,
        idle_seconds: float | None = None,
    ) -> None:
        """`factory` is `module:name`, so that only the child imports it. `prepare` runs before its threads start.

        After `idle_seconds` with no call the process is ended, which gives all its memory back.
        """
        self._recipe, self._prepare, self._idle_seconds = (factory, arguments), prepare, idle_seconds
        self._lock = threading.Lock()
        self._running: _Running | None = None
        self._calls = 0
        self._last_call = 0.0

    def call(self, method: str, *arguments: object, time_limit: float | None = None) -> Any:
        """Returns what the method does, or raises what it does. At the limit, every call in the process ends."""
        running = self._enter()
        timer = threading.Timer(time_limit or 0, running.kill, [f"it passed the limit of {time_limit or 0:g} seconds"])
        timer.daemon = True
        if time_limit:
            timer.start()
        try:
            return running.host.call(method, arguments)
        except EOFError, ConnectionError, FileNotFoundError:
            raise ProcessEnded(running.why_ended()) from None
        finally:
            timer.cancel()
            with self._lock:
                self._calls, self._last_call = self._calls - 1, time.monotonic()

    def stop(self) -> None:
        if running := self._running:
            running.kill("it was stopped")

    def _enter(self) -> _Running:
        with self._lock:
            if self._running is None or self._running.has_ended:
                self.stop()
                self._running = _Running(*self._recipe, self._prepare)
                if self._idle_seconds:
                    threading.Thread(
                        target=self._stop_when_idle, args=[self._running, self._idle_seconds], daemon=True
                    ).start()
            self._calls += 1
            return self._running

    def _stop_when_idle(self, running: _Running, seconds: float) -> None:
        while not running.has_ended:
            time.sleep(seconds / 4)
            with self._lock:
                if not self._calls and time.monotonic() - self._last_call > seconds:
                    running.kill("it was idle")


class _Running:
    def __init__(self, factory: str, arguments: tuple[object, ...], prepare: Callable[[], None] | None) -> None:
        self._why_killed: str | None = None
        try:
            self._socket = Path(tempfile.gettempdir(), f"aicl-{secrets.token_hex(6)}")
            self._manager = _Manager(str(self._socket), ctx=SPAWN)
            self._manager.start(_prepare_process, (prepare, self._socket))
            self.host = self._manager.Host(factory, arguments)  # type: ignore[attr-defined]
            pid = self.host.pid()
            [self._process] = (child for child in multiprocessing.active_children() if child.pid == pid)
        except (EOFError, OSError) as error:
            raise AiclError(
                f"A process could not be started ({error!r}). Check the free memory and disk space."
            ) from None

    @property
    def has_ended(self) -> bool:
        return self._why_killed is not None or not self._process.is_alive()

    def kill(self, why: str) -> None:
        self._why_killed = self._why_killed or why
        self._process.kill()
        self._process.join()
        self._socket.unlink(missing_ok=True)

    def why_ended(self) -> str:
        self._process.join(1)
        code = self._process.exitcode or 0
        self.kill(signal.strsignal(-code) or "" if code < 0 else f"exit code {code}")
        return self._why_killed or ""


class _Host:
    def __init__(self, factory: str, arguments: tuple[object, ...]) -> None:
        # Made by a call, so that an error in making it reaches the caller as it is.
        self._target = cache(lambda: resolve_name(factory)(*arguments))
        self._making = threading.Lock()

    def pid(self) -> int:
        return os.getpid()

    def call(self, method: str, arguments: tuple[object, ...]) -> Any:
        with self._making:
            target = self._target()
        return getattr(target, method)(*arguments)


class _Manager(BaseManager):
    pass


_Manager.register("Host", _Host)


def _prepare_process(prepare: Callable[[], None] | None, socket: Path) -> None:
    end_with_parent(socket)
    if prepare:
        prepare()


def end_with_parent(*leftovers: Path) -> None:
    """At once, even if the parent is killed, since all work can be cut off and repeated."""

    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        for file in leftovers:
            with suppress(OSError):
                file.unlink()
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
