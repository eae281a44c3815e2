"""Writing a command's output file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from aicl.errors import AiclError


@contextmanager
def written_whole(output: Path) -> Iterator[Path]:
    """Yields where to make a file or folder. That becomes `output` only if the block ends well."""
    try:
        # Beside the target, so that it can be put in place in one step.
        with tempfile.TemporaryDirectory(prefix=".aicl-", dir=output.resolve().parent) as scratch:
            yield (made := Path(scratch, "output"))
            made.replace(output.resolve())
    except OSError as error:
        raise AiclError(f"Cannot write {output}: {error.strerror}.") from None


def save_reply(reply: httpx.Response, file: Path) -> None:
    with file.open("wb") as opened:
        opened.writelines(reply.iter_bytes())
