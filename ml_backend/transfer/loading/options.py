"""A label file as it is sent to the backend, with what its owner says about it."""

from base64 import b64encode
from typing import Self

from pydantic import BaseModel

from aicl.errors import AiclError

MAX_FILE_BYTES = 50 * 2**20


class LoadOptions(BaseModel):
    name: str = "The file"
    """Its extension says what kind of file it is."""
    image_column: list[str] = []
    label_column: list[str] = []
    """Each a heading, or CONTROL=HEADING."""
    map: list[str] = []
    """Each CODE=CLASS, or several of those with commas between them."""
    sheet: str = ""
    dry_run: bool = False


class LabelFile(LoadOptions):
    content: str
    """In base 64."""

    @classmethod
    def of(cls, content: bytes, options: LoadOptions) -> Self:
        check_size(options.name, len(content))
        return cls(content=b64encode(content).decode(), **options.model_dump())


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise AiclError(f"{name} is larger than {MAX_FILE_BYTES >> 20} MB. Split it.")
