"""Sending a folder of images to the backend, for `aicl import` and the demo."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import Any

from aicl.errors import AiclError
from aicl.io.files import SUFFIXES, may_be_image, name_under, path_text, visible_files
from ml_backend.client import Backend
from ml_backend.transfer.importing.models import Imported, ImportPlan, NewProject, Offer, OfferedFile, ProjectLink

ShowProgress = Callable[[str, int, int], None]
"""Takes what is being done, the steps done and the steps in all."""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.name = path_text(self.path.name)
        self._files = visible_files(self.path)
        self.names = [name_under(self.path, file) for file in self._files]
        if not any(map(may_be_image, self.names)):
            raise AiclError(f"{path} holds no image that ends in {', '.join(SUFFIXES)}.")

    def project(
        self,
        backend: Backend,
        classes: Sequence[str],
        settings: dict[str, Any],
        title: str | None = None,
        multiple: bool = False,
    ) -> ProjectLink:
        """The one for this folder and these classes, made if there is none. It is left to be connected after the
        upload, so that the first picks are chosen from all the images.
        """
        asked = NewProject(
            title=title or self.name,
            classes=list(classes),
            multiple=multiple,
            origin=path_text(str(self.path)),
            settings=settings,
            connect=False,
        )
        return ProjectLink.model_validate(backend.call("POST", "/", json=asked.model_dump()))

    def upload(self, backend: Backend, project_id: int, is_new: bool, show: ShowProgress, **supplied: Any) -> Imported:
        """`supplied` are the fields of `Offer` that say where labels come from."""
        offer = Offer(files=[], folder=self.name, **supplied)
        for done, (file, name) in enumerate(zip(self._files, self.names, strict=True)):
            show("Looking through the folder", done, len(self._files))
            digest = None if is_new or not may_be_image(name) else _digest(file)
            offer.files.append(OfferedFile(path=name, size=file.stat().st_size, digest=digest))
        plan = ImportPlan.model_validate(backend.call("POST", f"/{project_id}/imports", json=offer.model_dump()))
        path, done, total = f"/{project_id}/imports/{plan.key}", 0, sum(map(len, plan.batches))
        for batch in plan.batches:
            show("Uploading", done, total)
            files = {}
            for place in batch:
                # The backend lists a file that it never got.
                with suppress(OSError):
                    files[str(place)] = ("file", self._files[place].read_bytes())
            backend.call("POST", f"{path}/files", files=files)
            done += len(batch)
        return Imported.model_validate(backend.call("POST", f"{path}/finish"))


def _digest(file: Path) -> str | None:
    with suppress(OSError), file.open("rb") as content:
        return file_digest(content, "sha256").hexdigest()
    return None
