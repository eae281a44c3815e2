"""Label Studio's replies, as far as the backend uses them. All times are seconds on Label Studio's clock."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

Json = dict[str, Any]
Time = Annotated[float, BeforeValidator(lambda text: datetime.fromisoformat(str(text)).timestamp())]


class User(BaseModel):
    id: int
    email: str
    first_name: str = ""
    last_name: str = ""
    active_organization: int | None

    @property
    def name(self) -> str:
        return f"{self.first_name} {self.last_name}".strip() or self.email


class ProjectTitle(BaseModel):
    id: int
    title: str | None
    description: str | None = None


class RemoteProject(ProjectTitle):
    created_at: Time
    label_config: str | None
    expert_instruction: str | None
    show_instruction: bool
    task_number: int
    total_predictions_number: int
    total_annotations_number: int
    skipped_annotations_number: int
    sampling: str | None
    model_version: str | None
    show_collab_predictions: bool

    @property
    def created(self) -> int:
        """The time of its creation, as /setup gives it."""
        return int(self.created_at)

    @property
    def annotation_count(self) -> int:
        """Skips included."""
        return self.total_annotations_number + self.skipped_annotations_number

    @property
    def task_order(self) -> Json:
        """The settings that decide what "Label All Tasks" serves."""
        return self.model_dump(include={"sampling", "model_version", "show_collab_predictions"})


class Annotation(BaseModel):
    id: int
    result: Any
    """Any JSON that a client has saved. `controls.result_items` reads it."""
    was_cancelled: bool
    ground_truth: bool
    parent_prediction: int | None
    completed_by: int | None
    updated_by: int | None
    created_at: Time
    updated_at: Time
    lead_time: float | None


class Prediction(BaseModel):
    id: int
    task: int
    result: Any
    score: float | None
    model_version: str | None
    updated_at: Time


class TaskId(BaseModel):
    id: int


class TaskData(TaskId):
    data: Json


class TaskOrigin(TaskData):
    meta: Any = None


class Upload(BaseModel):
    id: int
    file: str
    """Its name in Label Studio's storage."""


class RemoteTask(TaskData):
    updated_at: Time
    annotations: list[Annotation]
    predictions: list[Prediction]


class BackendEntry(BaseModel):
    """A model under a project's Settings > Model."""

    id: int
    title: str | None
    url: Annotated[str, BeforeValidator(lambda url: str(url).rstrip("/"))]
    state: str
    error_message: str | None = None
    model_version: str | None
    basic_auth_user: str | None = None
    extra_params: Any = None
    updated_at: Time

    @property
    def reachable(self) -> bool:
        """Whether Label Studio's last call to it worked."""
        return self.state == "CO"


class Webhook(BaseModel):
    id: int
    url: str
    headers: Json
    send_payload: bool
    send_for_all_actions: bool
    is_active: bool

    def has(self, settings: Json) -> bool:
        return settings.items() <= self.model_dump().items()
