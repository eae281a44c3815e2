from fastapi import Request
from fastapi.responses import Response

from aicl.errors import AiclError
from aicl.io.images import anonymous_jpeg
from ml_backend.project.services import Services

THUMBNAIL_SIDE = 160


def thumbnail_of(services: Services, project_id: int, task_id: int, request: Request) -> Response:
    """A browser asks each time whether its copy holds, since a task's image can be replaced."""
    task = services.store.tasks.whole([task_id]).get(task_id)
    if task is None or task.project_id != project_id:
        raise AiclError(f"Project {project_id} has no task {task_id}.")
    headers = {"Cache-Control": "private, no-cache", "ETag": f'"{task.digest or task.address_key}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    jpeg = anonymous_jpeg(services.downloader.fetch(task_id, task.address), THUMBNAIL_SIDE)
    return Response(jpeg, media_type="image/jpeg", headers=headers)
