"""The manager's routes for making a project and uploading a folder's images to it."""

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from ml_backend.label_studio.client import FILES_PER_UPLOAD
from ml_backend.project.services import Services
from ml_backend.transfer.importing.models import Imported, ImportPlan, NewProject, Offer, ProjectLink
from ml_backend.transfer.importing.new_project import make_project
from ml_backend.transfer.importing.under_way import imports_of


def import_routes(services: Services) -> APIRouter:
    routes, imports = APIRouter(), imports_of(services)

    @routes.post("/")
    def create_project(asked: NewProject) -> ProjectLink:
        return make_project(services, asked)

    @routes.post("/{project_id}/imports")
    def begin_import(project_id: int, offer: Offer) -> ImportPlan:
        return imports.begin(project_id, offer)

    @routes.post("/{project_id}/imports/{key}/files")
    async def add_files(project_id: int, key: str, request: Request) -> None:
        """A form with one of the plan's batches. Each file's field is named by its place in the offer."""
        async with request.form(max_files=FILES_PER_UPLOAD) as form:
            sent = ((place, file) for place, file in form.items() if isinstance(file, UploadFile))
            files = {int(place): await file.read() for place, file in sent if place.isdecimal()}
        await run_in_threadpool(imports.get(project_id, key).add, files)

    @routes.post("/{project_id}/imports/{key}/finish")
    def finish_import(project_id: int, key: str) -> Imported:
        run = imports.get(project_id, key)
        try:
            return run.finish()
        finally:
            imports.forget(project_id, run)

    return routes
