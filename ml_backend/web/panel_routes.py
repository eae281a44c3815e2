"""The evidence panel, drawn when an annotator's browser asks for it. Its routes are opened by the project's token."""

import hmac
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends, HTTPException, Request
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel

from aicl.questions import spelled
from ml_backend.config.environment import signature
from ml_backend.label_studio.addresses import address_key
from ml_backend.label_studio.config import MAX_SLOTS
from ml_backend.planning.setup import Setup
from ml_backend.project.panel import PANEL_PATH, panel_token
from ml_backend.project.services import Services
from ml_backend.store.rows import JOINER, TaskRow
from ml_backend.web.pictures import Position, thumbnail_of
from ml_backend.web.protocol import Id

FILES = Path(__file__).with_name("panel")
FILE_HEADERS = {"Content-Security-Policy": "default-src 'self'; base-uri 'none'", "Cache-Control": "no-cache"}
# The editor asks for the panel within this many seconds of getting the task. If the prediction has changed within
# that time, the editor may hold either version.
LOADING_SECONDS = 3
# Images that are shown of an example.
MOST_THUMBNAILS = 4
# What the editor writes for a field that a task lacks.
NO_ADDRESS = ("", "undefined", "null")


class Example(BaseModel):
    task: int
    label: str
    question: str
    thumbnails: list[str]


class Panel(BaseModel):
    suggested: str | None
    score: float
    examples: list[Example]
    lmm_label: str | None
    lmm_reason: str
    finished: bool
    """The project has met its target."""


def panel_routes(services: Services) -> APIRouter:
    def connected_project(project_id: Id, token: str) -> int:
        project = services.store.projects.find(project_id)
        if not (project and project.backend_url and _same(token, panel_token(services.environment, project))):
            raise HTTPException(404)
        return project_id

    routes = APIRouter(prefix=f"{PANEL_PATH}{{project_id}}/{{token}}", dependencies=[Depends(connected_project)])

    @routes.get("/")
    def page() -> Response:
        return FileResponse(FILES / "index.html", headers=FILE_HEADERS)

    @routes.get("/panel.{kind}")
    def asset(kind: Literal["js", "css"]) -> Response:
        return FileResponse(FILES / f"panel.{kind}", headers=FILE_HEADERS)

    @routes.post("/content")
    def content(
        project_id: int,
        address: Annotated[str, Body()],
        question: Annotated[str | None, Body()] = None,
        others: Annotated[tuple[str, ...], Body(max_length=MAX_SLOTS)] = (),
    ) -> Panel | None:
        """`address` and `others` are those of the first image in each slot."""
        keys = {slot: address_key(one) for slot, one in enumerate([address, *others]) if one.strip() not in NO_ADDRESS}
        tasks = services.store.tasks.at_address(project_id, next(iter(keys.values()), ""))
        tasks = [task for task in tasks if task.content is None or _first_keys(task) == keys]
        if question is not None:
            tasks = [task for task in tasks if task.text == " ".join(question.split())]
        return _panel(services, services.setup(project_id), tasks)

    @routes.get("/thumbnails/{task_id}/{key}")
    def thumbnail(task_id: Id, key: str, request: Request, position: Position = 0) -> Response:
        task = services.store.tasks.among([task_id]).get(task_id)
        if task is None or not _same(key, _thumbnail_key(services, task)):
            raise HTTPException(404)
        return thumbnail_of(services, task.project_id, task_id, request, position)

    return routes


def _panel(services: Services, setup: Setup, candidates: list[TaskRow]) -> Panel | None:
    """The editor shows one of the candidates. There is a panel only if it is right for whichever is still open."""
    tasks, now = [task for task in candidates if not task.finished], services.clock() + setup.project.clock_offset
    if not tasks or any(
        not task.is_preannotated or now - (task.fill_times or [now])[-1] < LOADING_SECONDS for task in tasks
    ):
        return None
    task = tasks[0]
    evidence = services.store.evidence.find(task.project_id, task.id)
    if evidence is None or any((other.item, other.predicted) != (evidence.item, task.predicted) for other in tasks):
        return None
    rows, lending = services.store.tasks.among(evidence.examples), (setup.project.id, *setup.lenders)
    examples = [
        rows[i] for i in evidence.examples if i in rows and rows[i].is_example and rows[i].project_id in lending
    ]
    # A count of 0 marks a write that is under way.
    settled = all(other.prediction_count and now - other.predicted_at >= LOADING_SECONDS for other in tasks)
    return Panel(
        suggested=spelled(task.predicted) if settled else None,
        score=task.confidence,
        examples=[
            Example(
                task=one.id,
                label=spelled(one.labels),
                question=one.text,
                thumbnails=[
                    f"thumbnails/{one.id}/{_thumbnail_key(services, one)}?position={position}"
                    for position in range(len(one.address_key.split(JOINER)))[:MOST_THUMBNAILS]
                ],
            )
            for one in examples
        ],
        lmm_label=spelled(evidence.lmm_labels) or None,
        lmm_reason=evidence.lmm_reason,
        finished=bool((setup.project.report.status or {}).get("done")),
    )


def _first_keys(task: TaskRow) -> dict[int, str]:
    """By slot, the address key of its first image."""
    return dict(reversed(list(zip(task.slots, task.address_key.split(JOINER), strict=True))))


def _thumbnail_key(services: Services, task: TaskRow) -> str:
    return signature(services.environment.secret, f"thumbnail {task.project_id} {task.id} {task.address_key}")[:32]


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())
