"""Starting and stopping the servers of the demo and of the tests."""

import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from aicl.errors import AiclError

LOOPBACK = "127.0.0.1"
# How long a server has to answer. Label Studio's first start takes minutes on a slow machine.
START_SECONDS = 600
# How long it has to stop before it is killed.
STOP_SECONDS = 15


def free_port(preferred: int = 0) -> int:
    with suppress(OSError), socket.create_server((LOOPBACK, preferred)) as probe:
        return probe.getsockname()[1]
    return free_port()


@contextmanager
def running(
    command: Sequence[str | Path], env: Mapping[str, str], port: int, log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server for the length of the block, which begins once its /health answers."""
    with log.open("ab") as output:
        process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _healthy(port):
            if process.poll() is not None or time.monotonic() > deadline:
                last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise AiclError(f"A server did not start. Its log, {log}, ends: {last_line}")
            time.sleep(0.2)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        process.kill()
        process.wait()


def _healthy(port: int) -> bool:
    try:
        return httpx.get(f"http://{LOOPBACK}:{port}/health", timeout=5, verify=False, trust_env=False).is_success
    except httpx.TransportError:
        return False
