"""Telling whether a project has a file already, whatever the file is called now and however it got there."""

from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from aicl.errors import UnreadableImage
from aicl.questions import Label
from ml_backend.label_studio.addresses import as_uploaded
from ml_backend.label_studio.annotations import AnnotationReader
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.config_history import ConfigHistory
from ml_backend.project.services import Services
from ml_backend.transfer.file_names import file_names

# In the `meta` of an imported task: the digest of the file as its owner has it, before any conversion.
DIGEST_KEY = "aicl_sha256"


class HeldImage(NamedTuple):
    task: int
    name: str
    address: str
    fields: Container[str]


class HeldImages:
    """As they were when an import began."""

    def __init__(self, services: Services, project_id: int, config: LabellingConfig, offered: Container[str]) -> None:
        """`offered` has every name that the import's files could have in the project."""
        self._services, self._project_id, self._config, self._offered = services, project_id, config, offered
        self.names: set[str] = set()
        self._by_name: dict[tuple[str, str], HeldImage] = {}
        self._moved: dict[str, HeldImage] = {}
        self._unfetched: dict[str, list[HeldImage]] = defaultdict(list)
        mirrored = services.store.tasks.by_id(project_id)
        for task in (task for page in services.label_studio.task_origins(project_id) for task in page):
            addresses = config.image_addresses(task.data)
            digests = mirrored[task.id].digests if task.id in mirrored else []
            if isinstance(task.meta, dict) and DIGEST_KEY in task.meta:
                digests = [str(task.meta[DIGEST_KEY])]
            for place, (address, name) in enumerate(zip(addresses, file_names(task.data, addresses), strict=True)):
                self.names.add(name)
                image = HeldImage(task.id, name, address, tuple(task.data))
                if place < len(digests):
                    self._add(digests[place], image._replace(address=""))
                else:
                    self._unfetched[_last_part(name)].append(image)

    def find(self, digest: str, names: list[str]) -> HeldImage | None:
        """Two equal files in a folder are two tasks, so one under another name counts only if that name is gone."""
        for image in self._unfetched.pop(_last_part(names[0]), []):
            with suppress(UnreadableImage):
                self._add(sha256(self._services.downloader.fetch(image.task, image.address)).hexdigest(), image)
        same_name = (self._by_name[digest, name] for name in names if (digest, name) in self._by_name)
        return next(same_name, self._moved.get(digest))

    @cached_property
    def labels(self) -> dict[int, dict[str, Label]]:
        """People's, by task. The mirror may be behind, and has none until the project is connected."""
        known = self._services.store.projects.find(self._project_id)
        history = ConfigHistory.model_validate((known and known.mirror.config_history) or {})
        history.note(self._config, 0, 0)
        reader, pages = AnnotationReader(self._config, history), self._services.label_studio.tasks(self._project_id)
        return {task.id: reader.verdict(task).labels for page in pages for task in page}

    def _add(self, digest: str, image: HeldImage) -> None:
        self._by_name[digest, image.name] = image
        if image.name not in self._offered:
            self._moved[digest] = image


def _last_part(name: str) -> str:
    return as_uploaded(name.rpartition("/")[2])
