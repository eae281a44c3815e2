"""Faults and slowness for the backend's real processes, which load this through the variables from `installed`."""

import os
import signal
import threading
import time
from pathlib import Path

CRASHES, HANGS = b"crash the decoder", b"hang the decoder"
"""Add one to the end of an image file."""


def installed(folder):
    """Makes the encoder `standin:SECONDS` available, and the decoder's faults. Each crash adds a line to `crashes`."""
    (about := folder / "stand_ins-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: stand-ins\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[aicl.encoders]\nstandin = tests.support.stand_ins:sleeping_encoder\n")
    hook = f"from tests.support.stand_ins import break_decoder\nbreak_decoder({str(folder / 'crashes')!r})\n"
    (folder / "sitecustomize.py").write_text(hook)
    return {"PYTHONPATH": os.pathsep.join(map(str, (folder, Path(__file__).parents[2])))}


def break_decoder(log):
    from PIL import ImageFile

    load = ImageFile.ImageFile.load

    def faulty_load(image):
        # A picture that has come from another process has no file.
        source = getattr(image, "fp", None)
        content = source.getvalue() if hasattr(source, "getvalue") else b""
        if content.endswith(CRASHES):
            with Path(log).open("a") as file:
                file.write("crash\n")
            os.kill(os.getpid(), signal.SIGKILL)
        if content.endswith(HANGS):
            threading.Event().wait()
        return load(image)

    ImageFile.ImageFile.load = faulty_load


def sleeping_encoder(models, _device):
    """It takes that many seconds an image, one batch at a time as a GPU would, and next to no processor."""
    from tests.support.memory.encoder import PixelEncoder

    encoder, device = PixelEncoder(models[0]), threading.Lock()
    embed = encoder.embed

    def slow_embed(images):
        with device:
            time.sleep(float(models[0].partition(":")[2]) * len(images))
        return embed(images)

    encoder.embed = slow_embed
    return encoder
