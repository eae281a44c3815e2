"""The manager's routes for moving labels in and out, and for the model."""

import tempfile
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import Response, StreamingResponse
from starlette.background import BackgroundTask

from aicl.errors import AiclError
from ml_backend.config.lanes import Lane
from ml_backend.project.models import project_model
from ml_backend.project.pool_questions import Pools, probabilities
from ml_backend.project.services import Services
from ml_backend.reports.status import SUMMARY_HEADER
from ml_backend.transfer.export_folders import write_class_folders
from ml_backend.transfer.export_formats import WRITERS
from ml_backend.transfer.export_rows import Export, Filters
from ml_backend.transfer.loading.options import LabelFile, LoadOptions
from ml_backend.transfer.report.page import quality_report
from ml_backend.web.import_routes import import_routes

# An export is sent in pieces of this size.
PIECE_BYTES = 2**20


def transfer_routes(services: Services, pools: Pools) -> APIRouter:
    routes, store = APIRouter(), services.store
    routes.include_router(import_routes(services))

    @routes.get("/{project_id}/export/{kind}")
    def export(
        project_id: int, kind: Literal["csv", "jsonl", "parquet", "json", "zip"], filters: Annotated[Filters, Query()]
    ) -> Response:
        """Written to a nameless file first, so that a failure is an error and never a short download."""
        setup = services.setup(project_id)
        write = partial(write_class_folders, services.downloader) if kind == "zip" else WRITERS[kind]
        export = Export(
            services, setup, filters, pools.ask(probabilities, project_id) if filters.probabilities else None
        )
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
        page = quality_report(services, services.setup(project_id), pools.ask(probabilities, project_id))
        headers = {"Content-Disposition": f"attachment; filename=project-{project_id}-report.html"}
        return Response(page.encode(errors="replace"), headers=headers, media_type="text/html")

    @routes.get("/{project_id}/model")
    def model(project_id: int) -> Response:
        project_model(store, pools, project_id).save(file := BytesIO())
        headers = {"Content-Disposition": f"attachment; filename=project-{project_id}.aicl"}
        return Response(file.getbuffer(), headers=headers, media_type="application/octet-stream")

    @routes.post("/{project_id}/labels")
    def load_labels(
        project_id: int, table: Annotated[bytes, Depends(_body)], options: Annotated[LoadOptions, Query()]
    ) -> int:
        file = LabelFile.of(table, options)
        if store.jobs.is_busy(store.projects.get(project_id).id, Lane.LOAD):
            raise AiclError("Another table is being loaded into this project. Wait for it.")
        return store.jobs.start(project_id, Lane.LOAD, file.model_dump())

    return routes


async def _body(request: Request) -> bytes:
    """As it was sent. FastAPI would parse a file that a browser calls JSON."""
    return await request.body()
