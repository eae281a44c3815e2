from fastapi import Request
from fastapi.responses import Response

from aicl.errors import AiclError
from aicl.io.images import anonymous_jpeg
from ml_backend.project.services import Services

# In pixels, at the longest.
THUMBNAIL_SIDE = 160


def thumbnail_of(services: Services, project_id: int, task_id: int, request: Request) -> Response:
    """A browser asks each time whether its copy holds, since a task's image can be replaced."""
    task = services.store.tasks.among([task_id]).get(task_id)
    if task is None or task.project_id != project_id:
        raise AiclError(f"Project {project_id} has no task {task_id}.")
    headers = {"Cache-Control": "private, no-cache", "ETag": f'"{task.content or task.address_key}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    first_image = services.store.images.of_tasks([task_id])[task_id][0]
    jpeg = services.decoder.run(anonymous_jpeg, services.downloader.fetch(task_id, first_image.address), THUMBNAIL_SIDE)
    return Response(jpeg, media_type="image/jpeg", headers=headers)
