"""Real child processes."""

import os
import platform
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from aicl.errors import UnreadableImage
from aicl.io.images import decode
from ml_backend.engine.child_process import ChildProcess, ProcessEnded
from ml_backend.engine.decoder import IsolatedDecoder
from tests.support import stand_ins
from tests.support.drawings import drawing
from tests.support.users import eventually

pytestmark = pytest.mark.slow
MODULE = "importlib:import_module"


def has_ended(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_errors_pass_through_and_a_crash_or_a_time_limit_brings_a_new_process():
    child = ChildProcess(MODULE, "os")
    first = child.call("getpid")
    with pytest.raises(KeyError):
        ChildProcess(MODULE, "operator").call("getitem", {}, 1)
    assert child.call("getpid") == first != os.getpid()
    with pytest.raises(ProcessEnded, match="exit code 3"):
        child.call("_exit", 3)
    second = child.call("getpid")
    with pytest.raises(ProcessEnded, match=r"limit of 0\.2 seconds"):
        child.call("read", child.call("pipe")[0], 1, time_limit=0.2)
    assert has_ended(second)
    assert child.call("getpid") not in (first, second)
    child.stop()


def test_calls_run_at_once_and_an_idle_process_ends_but_a_busy_one_does_not():
    child = ChildProcess(MODULE, "os", idle_seconds=0.4)
    (reading, writing), pid = child.call("pipe"), child.call("getpid")
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(child.call, "read", reading, 1)
        time.sleep(1)
        child.call("write", writing, b"!")
        assert waiting.result() == b"!"
    eventually(lambda: has_ended(pid), 20)


def test_a_child_ends_when_its_parent_is_killed():
    script = (
        "import os; from ml_backend.engine.child_process import ChildProcess; "
        f"child = ChildProcess({MODULE!r}, 'os'); print(child.call('getpid'), flush=True); os.kill(os.getpid(), 9)"
    )
    pid = int(subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).stdout)
    eventually(lambda: has_ended(pid), 20)


@pytest.mark.parametrize(("fault", "cause"), [(stand_ins.CRASHES, "Killed"), (stand_ins.HANGS, "limit of 2 seconds")])
def test_only_the_file_that_stops_the_decoder_is_set_aside(tmp_path, monkeypatch, fault, cause):
    monkeypatch.setenv("PYTHONPATH", stand_ins.installed(tmp_path)["PYTHONPATH"])
    decoder, files = IsolatedDecoder(time_limit=2), [drawing(seed) for seed in range(12)]
    files[5] += fault
    with ThreadPoolExecutor(4) as threads:
        runs = [threads.submit(decoder.run, decode, file, 48) for file in files]
    with pytest.raises(UnreadableImage, match=f"stopped the decoder 3 times .*{cause}"):
        runs.pop(5).result()
    assert [run.result().tobytes() for run in runs] == [decode(file, 48).tobytes() for file in files[:5] + files[6:]]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_goes_back_to_the_system():
    script = """
import psutil, time
from ml_backend.engine.processes import keep_returning_memory
held = lambda: psutil.Process().memory_info().rss
blocks = [bytearray(b"x") * 50_000 for _ in range(2000)]
full, blocks = held(), blocks[::-100]
assert held() > full - 10e6
keep_returning_memory(0.01)
while held() > full - 80e6:
    time.sleep(0.01)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
