"""What the routes of an import take and give."""

from typing import Any

from pydantic import BaseModel, Field

from ml_backend.reports.status import Loading
from ml_backend.transfer.loading.options import LabelFile

# In one import.
MAX_FILES = 1_000_000


class NewProject(BaseModel):
    title: str
    classes: list[str]
    multiple: bool = False
    """An image can have several classes, or none."""
    origin: str | None = None
    """Such as a folder's path. A project that was made for the same origin and classes is used again."""
    settings: dict[str, Any] = {}
    connect: bool = True
    """Otherwise the settings are only checked."""


class ProjectLink(BaseModel):
    project: int
    url: str
    is_new: bool = False


class OfferedFile(BaseModel):
    path: str = Field(min_length=1, max_length=4096)
    """Under the folder, with forward slashes."""
    size: int = Field(ge=0)
    digest: str | None = None
    """Its SHA-256, which saves sending a file that the project has."""


class Offer(BaseModel):
    """All the files of a folder, images or not."""

    files: list[OfferedFile] = Field(max_length=MAX_FILES)
    folder: str = ""
    table: LabelFile | None = None
    """With labels, task fields or both."""
    labels_from_folders: bool = False
    map: list[str] = []
    """The classes that folders' names stand for, as `LoadOptions.map`."""


class ImportPlan(BaseModel):
    key: str
    batches: list[list[int]]
    """The files to send in each request, by their place in the offer."""


class Skipped(BaseModel):
    name: str
    cause: str


class Imported(BaseModel):
    project: int
    url: str
    added: int = 0
    already_there: int = 0
    skipped: list[Skipped] = []
    ignored: dict[str, int] = {}
    """The number of files that are not images, by extension."""
    renamed: dict[str, str] = {}
    """The `file_name` of each image whose own name another image in the project had."""
    labels: Loading | None = None
    """If there was a table, or labels were to come from the folders."""
    connected: bool = False
    ever_connected: bool = False
