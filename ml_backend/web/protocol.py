"""The routes that Label Studio calls. They check, take note and wake a job; none does slow work."""

from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Request
from pydantic import BaseModel, Field

from ml_backend.config.lanes import Lane
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.names import MODEL_VERSION
from ml_backend.label_studio.replies import Json
from ml_backend.project.lmm import approve
from ml_backend.project.services import Services
from ml_backend.project.training import request_training

# The first /setup of a connection comes before Label Studio has saved it.
SAVE_SECONDS = 1

Id = Annotated[int, Field(ge=0, lt=2**63)]


class AboutProject(BaseModel):
    project: str = Field(pattern=r"^[0-9]{1,18}\.[0-9]{1,18}$")
    """Its id and its time of creation."""

    @property
    def project_id(self) -> int:
        return int(self.project.partition(".")[0])


class SetupCall(AboutProject):
    label_config: str | None = Field(None, alias="schema")
    extra_params: Any = None


class TaskToPredict(BaseModel):
    predictions: list[Json] = []


class PredictCall(AboutProject):
    tasks: list[TaskToPredict]


class EventProject(BaseModel):
    id: Id


class Event(BaseModel):
    action: str = ""
    project: EventProject | None = None


def protocol_routes(services: Services) -> APIRouter:
    routes, store = APIRouter(), services.store

    def wake(project_id: int, train: bool = False) -> None:
        project = store.projects.find(project_id)
        if project is None or project.backend_url is None:
            return
        if train:
            request_training(services, project_id)
        else:
            store.jobs.wake(project_id, Lane.SYNC)

    def wake_all() -> None:
        """For an event that the label-studio-ml adapter passes on, which does not say whose it is."""
        for project_id in store.projects.connected():
            wake(project_id)

    @routes.get("/health")
    async def health() -> Json:
        return {"status": "UP"}

    @routes.get("/versions")
    async def versions() -> Json:
        return {"versions": [MODEL_VERSION]}

    @routes.post("/setup")
    def setup(call: SetupCall) -> Json:
        settings = ProjectSettings.parse(call.extra_params)
        LabellingConfig.parse(call.label_config, settings)
        services.encoder_for(settings)
        before = store.projects.find(call.project_id)
        store.projects.record_setup(call.project_id, int(call.project.partition(".")[2]), settings.as_extra_params())
        after = store.projects.get(call.project_id)
        if before and before.organization and settings.lmm_share > ProjectSettings.parse(before.settings).lmm_share:
            approve(services, call.project_id, early=settings.preannotate_now)
        if before is None or after.backend_url is None or before.settings != after.settings:
            store.jobs.wake(call.project_id, Lane.SYNC, delay=SAVE_SECONDS)
        return {"model_version": MODEL_VERSION}

    @routes.post("/predict")
    def predict(call: PredictCall, afterwards: BackgroundTasks) -> Json:
        """A task that has our prediction gets it back. Any other is left to the sync job, the only writer, since
        Label Studio would store what is returned here and the task could end up with two.
        """
        results = [
            [
                {name: prediction.get(name) for name in ("result", "score", "model_version")}
                for prediction in task.predictions
                if prediction.get("model_version") == MODEL_VERSION
            ]
            for task in call.tasks
        ]
        if not all(results):
            afterwards.add_task(wake, call.project_id)
        return {"results": results}

    @routes.post("/webhook")
    async def webhook(event: Event, request: Request, afterwards: BackgroundTasks) -> Json:
        if project_id := request.state.webhook_project or (event.project and event.project.id):
            afterwards.add_task(wake, project_id, train=event.action == "START_TRAINING")
        else:
            afterwards.add_task(wake_all)
        return {"status": "ok"}

    @routes.post("/train")
    async def train(call: AboutProject, afterwards: BackgroundTasks) -> Json:
        """What "Start Training" calls on a server that has its webhook feature flag turned off."""
        afterwards.add_task(wake, call.project_id, train=True)
        return {"status": "ok"}

    return routes
