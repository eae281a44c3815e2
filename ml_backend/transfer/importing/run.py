"""One import: a client offers a folder's files, sends those that are wanted in batches, and asks for the outcome."""

import re
import secrets
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from hashlib import sha256
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import urlsplit

from aicl.errors import AiclError, UnreadableImage
from aicl.io.dicom import is_dicom
from aicl.io.files import has_image_suffix, is_hidden, may_be_image, suffix
from aicl.io.images import browsers_show, png_of, suffix_of, verify
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.addresses import upload_address
from ml_backend.label_studio.client import FILES_PER_UPLOAD, LabelStudioError
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.downloads import MAX_BYTES
from ml_backend.label_studio.replies import Json
from ml_backend.project.services import Services
from ml_backend.transfer.file_names import FILE_NAME_FIELD
from ml_backend.transfer.importing.held_images import DIGEST_KEY, HeldImage, HeldImages
from ml_backend.transfer.importing.models import Imported, ImportPlan, Offer, Skipped
from ml_backend.transfer.importing.new_project import project_url
from ml_backend.transfer.importing.supplied import Supplied

# A request holds no more than this, unless it has only one file.
BATCH_BYTES = 32 * 2**20
# Label Studio recounts the project after each request that adds tasks, so small files wait until there are this many.
TASKS_PER_REQUEST = 1000
DECODED_AT_ONCE = 4
# Label Studio keeps 100 characters of an upload's path.
MAX_STEM_LENGTH = 50
TOO_LARGE = f"the file is larger than {MAX_BYTES >> 20} MB"


class Picture(NamedTuple):
    """A file that is ready to upload."""

    name: str
    content: bytes
    suffix: str
    digest: str


class ImportRun:
    """A batch is checked while the one before it is written to Label Studio."""

    def __init__(self, services: Services, project_id: int, offer: Offer) -> None:
        self._services, self._project_id, self._offer = services, project_id, offer
        self._turn, self._ended = threading.Lock(), False
        self._decoders, self._writer = ThreadPoolExecutor(DECODED_AT_ONCE), ThreadPoolExecutor(1)
        self._writing: Future[None] = self._writer.submit(lambda: None)
        self._waiting_tasks: list[Json] = []
        self._waiting_bytes = 0
        self._outcome = Imported(project=project_id, url=project_url(services, project_id))
        self._config = _config_for_uploads(services, project_id)

        visible = {place: file.path for place, file in enumerate(offer.files) if not is_hidden(file.path)}
        self._paths = {place: path for place, path in visible.items() if may_be_image(path)}
        self._ignored = Counter(suffix(path) for place, path in visible.items() if place not in self._paths)
        if not self._paths:
            raise AiclError(
                "The folder holds no images. They can be JPEG, PNG, WebP, AVIF, GIF, BMP, TIFF or DICOM files."
            )
        names = {name for path in self._paths.values() for name in self._names(path)}
        self._supplied = Supplied(offer, self._paths, self._config)
        self._completed: set[int] = set()
        self._held = HeldImages(services, project_id, self._config, names)
        wanted = {place: offer.files[place].size for place in self._paths if self._is_wanted(place)}
        self._awaited = set(wanted)
        self.plan = ImportPlan(key=secrets.token_hex(8), batches=list(_batches(wanted)))

    def add(self, files: Mapping[int, bytes]) -> None:
        """By their place in the offer. A file that is sent twice counts once."""
        with self._turn:
            if self._ended:
                raise cut_off()
            new, held = {}, {}
            for place in sorted(files.keys() & self._awaited):
                self._awaited.remove(place)
                path, content = self._paths[place], files[place]
                if not (has_image_suffix(path) or is_dicom(content)):
                    self._ignored[suffix(path)] += 1
                elif image := self._held.find(digest := sha256(content).hexdigest(), self._names(path)):
                    self._outcome.already_there += 1
                    held[place] = image
                else:
                    new[place] = self._decoders.submit(self._picture, path, content, digest)
            pictures = {}
            for place, decoding in new.items():
                try:
                    pictures[place] = self._with_free_name(decoding.result())
                except UnreadableImage as error:
                    self._skip(place, str(error))
            self._writing.result()
            self._writing = self._writer.submit(self._write, pictures, held)

    def finish(self) -> Imported:
        self.end()
        self._writing.result()
        for place in sorted(self._awaited):
            self._skip(place, "the file could not be read")
        known, outcome = self._services.store.projects.find(self._project_id), self._outcome
        outcome.ignored = dict(self._ignored.most_common())
        outcome.labels = self._supplied.report if self._offer.table or self._offer.labels_from_folders else None
        outcome.connected = bool(known and known.backend_url)
        outcome.ever_connected = bool(known and known.organization)
        return outcome

    def end(self) -> None:
        """Returns once nothing more of this import can reach Label Studio."""
        with self._turn:
            if not self._ended:
                self._writing = self._writer.submit(self._write_last, self._writing)
            self._ended = True
            self._decoders.shutdown()
            self._writer.shutdown()

    def _is_wanted(self, place: int) -> bool:
        """One that the project has is sent too if labels or fields come with it, so that the client sees progress."""
        file = self._offer.files[place]
        if file.size > MAX_BYTES:
            self._skip(place, TOO_LARGE)
        elif (
            file.digest
            and not self._supplied.has_any_for(place)
            and self._held.find(file.digest, self._names(file.path))
        ):
            self._outcome.already_there += 1
        else:
            return True
        return False

    def _names(self, path: str) -> list[str]:
        """Its own, and the one that it gets if another image has that."""
        return [path, f"{self._offer.folder or 'added'}/{path}"]

    def _with_free_name(self, picture: Picture) -> Picture:
        name = next((name for name in self._names(picture.name) if name not in self._held.names), None)
        if name is None:
            raise UnreadableImage("other images in the project have this name; rename the file or its folder")
        if name != picture.name:
            self._outcome.renamed[picture.name] = name
        self._held.names.add(name)
        return picture._replace(name=name)

    def _skip(self, place: int, cause: str) -> None:
        self._outcome.skipped.append(Skipped(name=self._paths[place], cause=cause))

    def _picture(self, path: str, content: bytes, digest: str) -> Picture:
        decoder = self._services.decoder
        if browsers_show(content):
            decoder.run(verify, content, 1)
            return Picture(path, content, suffix_of(content), digest)
        if len(png := decoder.run(png_of, content, 2**30)) > MAX_BYTES:
            raise UnreadableImage(f"as a picture for browsers, {TOO_LARGE}")
        return Picture(path, png, ".png", digest)

    def _write(self, pictures: Mapping[int, Picture], held: Mapping[int, HeldImage]) -> None:
        """A task is made in one step with its name, digest and label, so an import can be cut off at any point."""
        label_studio = self._services.label_studio
        base_path = urlsplit(self._services.environment.browser_url).path
        for place, image in held.items():
            self._complete(place, image)
        # Converting can have made the files larger.
        for places in _batches({place: len(picture.content) for place, picture in pictures.items()}):
            files = [(_upload_name(pictures[place]), pictures[place].content) for place in places]
            try:
                uploads = label_studio.store_files(self._project_id, files)
            except LabelStudioError as error:
                if "more than one data key" not in str(error):
                    raise
                raise _needs_more_than_an_image(self._project_id) from None
            self._waiting_tasks += [
                self._task(place, pictures[place], upload_address(base_path, upload.file), upload.id)
                for place, upload in zip(places, uploads, strict=True)
            ]
            self._waiting_bytes += sum(len(content) for _, content in files)
            if len(self._waiting_tasks) >= TASKS_PER_REQUEST or self._waiting_bytes >= BATCH_BYTES:
                self._add_waiting_tasks()

    def _write_last(self, before: Future[None]) -> None:
        self._add_waiting_tasks()
        before.result()

    def _add_waiting_tasks(self) -> None:
        tasks, self._waiting_tasks, self._waiting_bytes = self._waiting_tasks, [], 0
        if tasks:
            self._services.label_studio.add_tasks(self._project_id, tasks)
            self._outcome.added += len(tasks)

    def _task(self, place: int, picture: Picture, address: str, upload_id: int) -> Json:
        ours = {self._config.image_field: address, FILE_NAME_FIELD: picture.name}
        task = {"data": ours | self._supplied.fields(place) | ours, "meta": {DIGEST_KEY: picture.digest}}
        annotations = self._supplied.annotations(place, {})
        return task | {"file_upload_id": upload_id} | ({"annotations": annotations} if annotations else {})

    def _complete(self, place: int, image: HeldImage) -> None:
        """Give a task that was there already the labels and fields that it lacks."""
        if image.task in self._completed or not self._supplied.has_any_for(place):
            return
        self._completed.add(image.task)
        label_studio, fields = self._services.label_studio, self._supplied.fields(place)
        if any(name not in image.fields for name in fields):
            label_studio.change_task_data(self._project_id, image.task, lambda data: fields | data)
        for annotation in self._supplied.annotations(place, self._held.labels.get(image.task, {})):
            label_studio.add_annotation(image.task, **annotation)


def cut_off() -> AiclError:
    return AiclError(
        "The import was cut off, by a restart of the backend or by another import into this project. "
        "Start it again, and it will carry on."
    )


def _config_for_uploads(services: Services, project_id: int) -> LabellingConfig:
    known = services.store.projects.find(project_id)
    settings = ProjectSettings.parse(known.settings if known else None)
    config = LabellingConfig.parse(services.label_studio.project(project_id).label_config, settings)
    if config.image_addresses({config.image_field: "an address"}) != ["an address"]:
        raise _needs_more_than_an_image(project_id)
    return config


def _needs_more_than_an_image(project_id: int) -> AiclError:
    return AiclError(
        f"A task of project {project_id} shows more than one image file, such as a second image or a text, so a file "
        "alone cannot make one. Import a list of its tasks in Label Studio."
    )


def _batches(sizes: Mapping[int, int]) -> Iterator[list[int]]:
    batch: list[int] = []
    total = 0
    for place, size in sizes.items():
        if batch and (len(batch) == FILES_PER_UPLOAD or total + size > BATCH_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(place)
        total += size
    if batch:
        yield batch


def _upload_name(picture: Picture) -> str:
    """One that is the same in an address, on any disk and in any cloud storage."""
    return re.sub(r"[^\w-]", "_", PurePosixPath(picture.name).stem, flags=re.ASCII)[:MAX_STEM_LENGTH] + picture.suffix
