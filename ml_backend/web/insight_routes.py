"""The manager's routes for looking at a project's data."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import Response

from ml_backend.config.lanes import Lane
from ml_backend.grid.people import Person, people_of
from ml_backend.label_studio.replies import Json, ProjectTitle
from ml_backend.project.pool_questions import Pools, nearest
from ml_backend.project.services import Services
from ml_backend.reports.insights import Insights, Neighbour

# The most neighbours that one request can ask for.
MAX_NEIGHBOURS = 1000


def insight_routes(services: Services, pools: Pools) -> APIRouter:
    routes, store = APIRouter(), services.store

    @routes.get("/unconnected")
    def unconnected_projects() -> list[ProjectTitle]:
        """Label Studio's others, newest first."""
        connected = store.projects.connected()
        return [project for project in services.label_studio.projects() if project.id not in connected]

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
        return pools.ask(nearest, project_id, task_id, count)

    @routes.get("/{project_id}/people")
    def people(project_id: int) -> list[Person]:
        found, names = pools.ask(people_of, project_id), {user.id: user.name for user in services.label_studio.users()}
        return [person.model_copy(update={"name": names.get(person.id, f"User {person.id}")}) for person in found]

    return routes
