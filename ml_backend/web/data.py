"""The manager's routes for looking at a project's data, and for moving labels in and out."""

import tempfile
from base64 import b64encode
from contextlib import ExitStack
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query, Request
from fastapi.responses import Response, StreamingResponse
from starlette.background import BackgroundTask

from aicl.errors import AiclError
from ml_backend.config.lanes import Lane
from ml_backend.label_studio.replies import Json
from ml_backend.project.pool_client import Pools
from ml_backend.project.services import Services
from ml_backend.reports.insights import Insights, Neighbour
from ml_backend.reports.status import SUMMARY_HEADER
from ml_backend.transfer.export_folders import write_class_folders
from ml_backend.transfer.export_formats import WRITERS
from ml_backend.transfer.export_rows import Export, Filters
from ml_backend.transfer.report.page import quality_report
from ml_backend.web.thumbnails import thumbnail_of

# An export is sent in pieces of this size.
PIECE_BYTES = 2**20
# The largest table of labels.
MAX_TABLE_BYTES = 50 * 2**20
# The most neighbours that one request can ask for.
MAX_NEIGHBOURS = 1000


def data_routes(services: Services, pools: Pools) -> APIRouter:
    routes, store = APIRouter(), services.store

    @routes.get("/{project_id}/outline")
    def outline(project_id: int) -> Json:
        """Where the project is in Label Studio, and its classes with their descriptions."""
        questions = services.setup(project_id).config.questions
        classes = {name: question.descriptions.get(name, "") for question in questions for name in question.classes}
        return {
            "url": f"{services.environment.browser_url}/projects/{project_id}/data",
            "classes": list(classes.items()),
            "controls": {question.name: question.classes for question in questions},
        }

    @routes.post("/{project_id}/insights")
    def work_out_insights(project_id: int) -> int:
        return store.jobs.start(store.projects.get(project_id).id, Lane.INSIGHTS, {})

    @routes.get("/{project_id}/insights")
    def latest_insights(project_id: int) -> Insights | None:
        report = store.insights.report(project_id)
        return Insights.model_validate(report) if report else None

    @routes.get("/{project_id}/map")
    def latest_map(project_id: int) -> Response:
        return Response(store.insights.points(project_id) or "null", media_type="application/json")

    @routes.get("/{project_id}/nearest/{task_id}")
    def nearest_tasks(
        project_id: int, task_id: int, count: Annotated[int, Query(ge=1, le=MAX_NEIGHBOURS)] = 20
    ) -> list[Neighbour]:
        return pools.nearest(project_id, task_id, count)

    @routes.get("/{project_id}/thumbnails/{task_id}")
    def thumbnail(project_id: int, task_id: int, request: Request) -> Response:
        return thumbnail_of(services, project_id, task_id, request)

    @routes.get("/{project_id}/export/{kind}")
    def export(
        project_id: int, kind: Literal["csv", "jsonl", "parquet", "json", "zip"], filters: Annotated[Filters, Query()]
    ) -> Response:
        """Written to a nameless file first, so that a failure is an error and never a short download."""
        setup = services.setup(project_id)
        write = partial(write_class_folders, services.downloader) if kind == "zip" else WRITERS[kind]
        export = Export(services, setup, filters, pools.probabilities(project_id) if filters.probabilities else None)
        with ExitStack() as unless_written:
            file = unless_written.enter_context(tempfile.TemporaryFile(dir=services.environment.data_folder))
            write(export.rows(with_annotations=kind == "json"), setup.config, file)
            unless_written.pop_all()
        headers = {
            "Content-Length": str(file.tell()),
            SUMMARY_HEADER: export.summary,
            "Content-Disposition": f"attachment; filename=project-{project_id}.{kind}",
        }
        file.seek(0)
        pieces = iter(partial(file.read, PIECE_BYTES), b"")
        return StreamingResponse(pieces, 200, headers, "application/octet-stream", BackgroundTask(file.close))

    @routes.get("/{project_id}/report")
    def report(project_id: int) -> Response:
        page = quality_report(services, services.setup(project_id), pools.probabilities(project_id))
        headers = {"Content-Disposition": f"attachment; filename=project-{project_id}-report.html"}
        return Response(page.encode(errors="replace"), headers=headers, media_type="text/html")

    @routes.post("/{project_id}/labels")
    def load_labels(
        project_id: int, table: Annotated[bytes, Body()], name: str = "The file", dry_run: bool = False
    ) -> int:
        if len(table) > MAX_TABLE_BYTES:
            raise AiclError(f"{name} is larger than {MAX_TABLE_BYTES >> 20} MB. Split it.")
        if store.jobs.is_busy(store.projects.get(project_id).id, Lane.LOAD):
            raise AiclError("Another table is being loaded into this project. Wait for it.")
        return store.jobs.start(
            project_id, Lane.LOAD, {"name": name, "content": b64encode(table).decode(), "dry_run": dry_run}
        )

    return routes
