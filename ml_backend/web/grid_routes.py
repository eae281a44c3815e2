"""The grid's routes, for annotators and managers alike."""

from collections import Counter, defaultdict
from functools import cache
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Request

from ml_backend.grid.confirming import Confirmation, Saving, confirm, saving, undo
from ml_backend.grid.paging import Page, PageRequest, next_page
from ml_backend.label_studio.replies import Json, User
from ml_backend.project.pool_questions import Pools
from ml_backend.project.services import Services
from ml_backend.project.status import current_status
from ml_backend.web.pictures import picture_routes
from ml_backend.web.protocol import Id
from ml_backend.web.reviewers import NotAllowed
from ml_backend.web.sessions import Session

# Of each task field, the commonest values that the filter offers. Any other can be typed.
MOST_VALUES = 100

PageIds = Annotated[list[str], Body(max_length=200)]


def grid_routes(services: Services, pools: Pools) -> APIRouter:
    store, backend_user = services.store, cache(services.label_studio.check_access)

    def user_of(session: Session) -> User:
        return session.reviewer.user if session.reviewer else backend_user()

    def can_open(session: Session, project_id: int) -> bool:
        return session.is_manager or bool(session.reviewer and session.reviewer.can_open(project_id))

    def check_access(project_id: Id, request: Request) -> None:
        if not can_open(request.state.session, project_id):
            raise NotAllowed("Your Label Studio token does not open this project.")

    def reviewer_id(request: Request) -> int:
        return user_of(request.state.session).id

    routes, of_project = APIRouter(), APIRouter(dependencies=[Depends(check_access)])
    ReviewerId = Annotated[int, Depends(reviewer_id)]

    @routes.get("/")
    def overview(request: Request) -> Json:
        """Who is logged in, and the connected projects that they can open."""
        session: Session = request.state.session
        opened = [project_id for project_id in store.projects.connected() if can_open(session, project_id)]
        return {
            "is_manager": session.is_manager,
            "has_lmm": services.lmm is not None,
            "projects": [{"project": one, "title": current_status(store, one).title} for one in opened],
        }

    @of_project.get("/{project_id}")
    def outline(project_id: int, request: Request) -> Json:
        setup, status, session = services.setup(project_id), current_status(store, project_id), request.state.session
        return {
            "title": status.title,
            "url": f"{services.environment.browser_url}/projects/{project_id}/data",
            "is_manager": session.is_manager,
            "reviewer": user_of(session).name,
            "has_own_token": session.reviewer is not None,
            "can_search": setup.encoder.language_model is not None,
            "controls": [
                {
                    "name": c.name,
                    "classes": c.question.classes,
                    "multiple": c.question.multiple,
                    "takes_several": c.takes_several,
                }
                for c in setup.config.controls
            ],
        }

    @of_project.get("/{project_id}/fields")
    def field_values(project_id: int) -> dict[str, list[str]]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for fields in store.tasks.fields(project_id).values():
            for name, value in fields.items():
                counts[name][value] += 1
        return {name: [value for value, _ in found.most_common(MOST_VALUES)] for name, found in counts.items()}

    @of_project.post("/{project_id}/pages")
    def open_page(project_id: int, asked: PageRequest, reviewer: ReviewerId) -> Page:
        return pools.ask(next_page, store.projects.get(project_id).id, reviewer, asked)

    @of_project.post("/{project_id}/pages/{page_id}/confirmation")
    def confirm_page(project_id: int, page_id: str, confirmation: Confirmation, reviewer: ReviewerId) -> None:
        confirm(services, project_id, page_id, reviewer, confirmation)

    @of_project.delete("/{project_id}/pages/{page_id}/confirmation")
    def undo_page(project_id: int, page_id: str, reviewer: ReviewerId) -> str:
        return undo(store, project_id, page_id, reviewer)

    @of_project.post("/{project_id}/holds")
    def hold_pages(project_id: int, tab: Annotated[str, Body(max_length=64)], keep: PageIds) -> None:
        store.pages.hold_only(project_id, tab, keep)

    @of_project.post("/{project_id}/progress")
    def progress(project_id: int, pages: PageIds, reviewer: ReviewerId) -> Json:
        """Of saving those pages, and of the project."""
        status = current_status(store, project_id)
        found: list[Saving] = saving(store, project_id, pages, reviewer)
        picks_waiting = status.labelling.queued + (status.target.queued if status.target else 0)
        return {
            "pages": found,
            "done": status.done,
            "picks": picks_waiting,
            "checks": status.target.checks if status.target else 0,
            "preannotated": status.preannotation.started,
        }

    of_project.include_router(picture_routes(services))
    routes.include_router(of_project)
    return routes
