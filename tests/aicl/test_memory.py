"""Decoding large images within a bound on memory."""

import subprocess
import sys

import pytest
from PIL import Image

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]

SCRIPT = """
import resource, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from aicl.io.images import decode

def kilobytes(name):
    return int(Path("/proc/self/status").read_text().split(name)[1].split()[0])

content, before = Path(sys.argv[1]).read_bytes(), kilobytes("VmRSS:")
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs code that has an 80-megapixel PNG as `content`, and returns what it prints."""
    Image.new("RGB", (10_000, 8000), "teal").save(
        file := tmp_path_factory.mktemp("large") / "large.png", compress_level=1
    )

    def run(code):
        finished = subprocess.run([sys.executable, "-c", SCRIPT + code, file], capture_output=True, text=True)
        return finished.stdout + finished.stderr

    return run


def test_four_of_the_largest_images_take_the_memory_of_one(run):
    code = "list(ThreadPoolExecutor(4).map(decode, [content] * 4, [224] * 4)); print(kilobytes('VmHWM:') - before)"
    assert 300_000 < int(run(code)) < 600_000


def test_a_lack_of_memory_is_not_called_damage(run):
    code = "resource.setrlimit(resource.RLIMIT_AS, [1024 * (kilobytes('VmSize:') + 100_000)] * 2); decode(content, 224)"
    assert run(code).strip().endswith("ImageUnavailable: there was not enough memory to decode the image")
