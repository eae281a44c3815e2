"""A task's images as JPEG, whatever their format, with no metadata."""

import hashlib
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response

from aicl.errors import AiclError
from aicl.io.images import anonymous_jpeg, decode
from aicl.io.thumbnails import THUMBNAIL_SIDE, thumbnail
from ml_backend.project.services import Services
from ml_backend.store.images import ImageId
from ml_backend.store.schema import TaskImage
from ml_backend.web.protocol import Id

# Of an enlarged picture, in pixels at the longest.
ENLARGED_SIDE = 2048

Position = Annotated[int, Query(ge=0, lt=2**31)]


def picture_routes(services: Services) -> APIRouter:
    routes = APIRouter()

    @routes.get("/{project_id}/thumbnails/{task_id}")
    def small(project_id: Id, task_id: Id, request: Request, position: Position = 0) -> Response:
        return thumbnail_of(services, project_id, task_id, request, position)

    @routes.get("/{project_id}/pictures/{task_id}")
    def enlarged(project_id: Id, task_id: Id, request: Request, position: Position = 0) -> Response:
        def make(image: TaskImage) -> bytes:
            content = services.downloader.fetch(task_id, image.address)
            return services.decoder.run(anonymous_jpeg, content, ENLARGED_SIDE)

        return _picture(services, project_id, (task_id, position), request, make)

    return routes


def thumbnail_of(services: Services, project_id: int, task_id: int, request: Request, position: int = 0) -> Response:
    """Most are in the store from when the image was embedded."""

    def make(image: TaskImage) -> bytes:
        if image.digest and (kept := services.store.thumbnails.find(image.digest)):
            return kept
        content = services.downloader.fetch(task_id, image.address)
        jpeg = thumbnail(services.decoder.run(decode, content, THUMBNAIL_SIDE))
        if hashlib.sha256(content).hexdigest() == image.digest:
            services.store.thumbnails.add({image.digest: jpeg}, services.environment.thumbnail_bytes)
        return jpeg

    return _picture(services, project_id, (task_id, position), request, make)


def _picture(
    services: Services, project_id: int, image_id: ImageId, request: Request, make: Callable[[TaskImage], bytes]
) -> Response:
    """A browser asks each time whether its copy holds, since the login may have ended or the image been replaced."""
    if (image := services.store.images.find(project_id, image_id)) is None:
        raise AiclError(f"Project {project_id} has no task {image_id[0]}, or that has no such image.")
    headers = {"Cache-Control": "private, no-cache", "ETag": f'"{image.digest or image.address_key}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(make(image), media_type="image/jpeg", headers=headers)
