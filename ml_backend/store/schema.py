"""The tables. Label Studio is the truth for tasks, annotations and settings; those rows mirror it.

A change here, or to the JSON in a column, needs a migration and a sample: see CONTRIBUTING.md.
"""

from enum import StrEnum
from functools import lru_cache
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Integer, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from aicl.questions import Label

Json = dict[str, Any]


class StoredLabels(TypeDecorator[dict[str, Label]]):
    impl = JSON(none_as_null=True)
    cache_ok = True

    def process_bind_param(self, value: dict[str, Label] | None, dialect: object) -> Any:
        return value or None

    def process_result_value(self, value: Any, dialect: object) -> dict[str, Label]:
        return _shared_labels(*((name, tuple(label)) for name, label in (value or {}).items()))


@lru_cache(maxsize=4096)
def _shared_labels(*labels: tuple[str, Label]) -> dict[str, Label]:
    """Many tasks have the same labels, and all are held in memory. Nothing may change the result."""
    return dict(labels)


class StoredText(TypeDecorator[str]):
    """Tasks and LMMs can supply NULs and half surrogate pairs, which a database would refuse."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value and value.replace("\0", "").encode(errors="replace").decode()


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        Json: JSON(none_as_null=True),
        list[Any]: JSON,
        str: StoredText,
        float: Double,
        int: BigInteger().with_variant(Integer, "sqlite"),
    }


def _project_key(**options: Any) -> Mapped[Any]:
    return mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), **options)


class Project(Base):
    """A project's identity and connection. What each part of the backend keeps for it has a table of its own."""

    __tablename__ = "projects"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    created: Mapped[int]
    """Label Studio's creation time, which tells this project from one with the same id on a rebuilt server."""
    organization: Mapped[str | None]
    """A fingerprint of the organization that it belongs to, which tells a deleted project from a wrong server."""
    settings: Mapped[str] = mapped_column(default="{}")
    setup_at: Mapped[float] = mapped_column(default=0)
    backend_url: Mapped[str | None]
    """The address at which Label Studio has this backend; None unless connected."""
    connection_checked_at: Mapped[float] = mapped_column(default=0)
    clock_offset: Mapped[float] = mapped_column(default=0)
    """How far Label Studio's clock is ahead of ours, at least."""
    leaving: Mapped[bool] = mapped_column(default=False)
    """A manager has asked to disconnect it."""
    encoder_version: Mapped[int | None]
    revision: Mapped[int]
    """Rises with each write to the project's tasks, so that a reader need fetch only those written since."""

    mirror: Mapped[MirrorState] = relationship(lazy="joined", viewonly=True)
    queue: Mapped[QueueState] = relationship(lazy="joined", viewonly=True)
    lmm: Mapped[LmmState] = relationship(lazy="joined", viewonly=True)
    report: Mapped[Report] = relationship(lazy="joined", viewonly=True)


class MirrorState(Base):
    """What has been read from Label Studio, other than the tasks."""

    __tablename__ = "mirror_states"

    project_id: Mapped[int] = _project_key(primary_key=True)
    config: Mapped[str | None]
    config_history: Mapped[Json | None]
    task_choices: Mapped[Json | None]
    """A `TaskChoices` for each control that reads its choices from the task."""
    instructions: Mapped[str] = mapped_column(default="")
    read_as: Mapped[str | None]
    """A fingerprint of what the mirrored tasks were interpreted with."""
    read_until: Mapped[float | None]
    last_arrival_at: Mapped[float] = mapped_column(default=0)
    looked_at: Mapped[float] = mapped_column(default=0)
    last_change_at: Mapped[float] = mapped_column(default=0)


class QueueState(Base):
    """How far the project's labelling queue in Label Studio has been set up and filled."""

    __tablename__ = "queue_states"

    project_id: Mapped[int] = _project_key(primary_key=True)
    order_set: Mapped[bool] = mapped_column(default=False)
    earlier_order: Mapped[Json | None]
    """Label Studio's settings as they were before the backend changed them."""
    ranked_tab: Mapped[int | None]
    plan: Mapped[Json | None]
    sweep: Mapped[Json | None]
    pending_import: Mapped[Json | None]
    """A bulk import of predictions that has had no reply yet, and must not be sent again too soon."""
    preannotating: Mapped[bool] = mapped_column(default=False)
    """The budget has been spent once. Pre-annotation then goes on, even if more picks are wanted."""
    for_target: Mapped[list[Any] | None] = mapped_column(JSON(none_as_null=True))
    """The ids of the blank tasks that wait for experts on the way to the target, in order."""
    instructions_were_shown: Mapped[bool | None]
    """Label Studio's setting as it was before the notice that the work is finished."""


class LmmState(Base):
    """What the project may spend on the LMM, and what it has."""

    __tablename__ = "lmm_states"

    project_id: Mapped[int] = _project_key(primary_key=True)
    approval: Mapped[Json | None]
    pause: Mapped[str | None]
    """Why no request is sent for now."""
    resume_at: Mapped[float | None]
    cap_reached: Mapped[str | None]
    """The model and caps that last stopped a request, so that changing one lets requests go on."""
    spend: Mapped[float] = mapped_column(default=0)
    requests: Mapped[int] = mapped_column(default=0)
    answers_deleted_at: Mapped[int] = mapped_column(default=0)
    """In nanoseconds. When it changes, a reader must drop the answers that it remembers."""


class Report(Base):
    """What the last sync pass found."""

    __tablename__ = "reports"

    project_id: Mapped[int] = _project_key(primary_key=True)
    status: Mapped[Json | None]
    settled: Mapped[int] = mapped_column(default=0)
    """The latest sync ticket after which nothing was left to do."""


class Task(Base):
    __tablename__ = "tasks"
    __table_args__ = (Index("tasks_by_revision", "project_id", "revision"),)

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    project_id: Mapped[int] = _project_key()
    revision: Mapped[int]
    text: Mapped[str]
    domain: Mapped[str]
    group_name: Mapped[str] = mapped_column(default="")
    """The value of the project's `group_field`."""
    wave: Mapped[int]
    """How many examples the project had when the task arrived."""
    has_old_panel: Mapped[bool]
    """Its data still holds the evidence that version 0.1.0 wrote there."""

    # As in `Verdict`.
    labels: Mapped[dict[str, Label]] = mapped_column(StoredLabels, nullable=True)
    accepted: Mapped[dict[str, Label]] = mapped_column(StoredLabels, nullable=True)
    source: Mapped[str]
    annotator: Mapped[int | None]
    skipped: Mapped[bool]
    closed: Mapped[bool]
    unasked: Mapped[bool]
    agreement: Mapped[float]
    first_annotation: Mapped[int]
    saved_at: Mapped[float]
    served: Mapped[bool]
    corrected: Mapped[bool]
    in_grid: Mapped[bool]
    work: Mapped[list[Any] | None] = mapped_column(JSON(none_as_null=True))
    labelled_item: Mapped[str | None]
    """What was shown to those who labelled or opened it, if the image or the question has been replaced since."""
    replaced_at: Mapped[float]
    annotation_count: Mapped[int]

    prediction_count: Mapped[int]
    """Of all models."""
    prediction_id: Mapped[int | None]
    queued: Mapped[bool]
    """Whether our prediction has the version that the labelling queue serves."""
    predicted: Mapped[dict[str, Label]] = mapped_column(StoredLabels, nullable=True)
    score: Mapped[float | None]
    fill_times: Mapped[list[Any] | None] = mapped_column(JSON(none_as_null=True))
    """When the prediction was filled in, made blank, filled in again and so on, by Label Studio's clock."""
    predicted_at: Mapped[float]
    """When its classes last changed, by Label Studio's clock."""

    # As in `Stamp`.
    predicted_item: Mapped[str | None]
    predicted_basis: Mapped[str | None]
    predicted_by: Mapped[str | None]
    uncapped_score: Mapped[float | None]

    fields: Mapped[Json | None]
    """The short values of its data, as text, for the grid's filter."""
    choice_keys: Mapped[Json | None]
    """For each control that reads its choices from the task, a fingerprint of them."""


class TaskImage(Base):
    """One of a task's images. Images are what is fetched and embedded; a task's are classified together."""

    __tablename__ = "task_images"
    __table_args__ = (Index("images_by_digest", "digest"), Index("images_by_address", "address_key"))

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    slot: Mapped[int] = mapped_column(default=0)
    """Which of the config's Image tags shows it."""
    digest: Mapped[str | None]
    """The SHA-256 of its file, once that has been fetched."""
    showable: Mapped[bool] = mapped_column(default=True)
    """Whether browsers can show its format."""
    error: Mapped[str | None]
    retries_left: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    """How many times in a row the process that was embedding it has ended."""
    refetch: Mapped[bool] = mapped_column(default=False)
    """The file at its address may have been overwritten."""
    address_key: Mapped[str]
    """A fingerprint of the address, the same in each form that Label Studio gives it."""
    quotable: Mapped[bool]
    """Whether the address stays text inside an HTML attribute."""
    # Last, so that SQLite need not read past an inline image to reach the other columns.
    address: Mapped[str]


class Evidence(Base):
    """What the panel shows beside a pre-annotation, other than the pre-annotation itself."""

    __tablename__ = "evidence"

    project_id: Mapped[int] = _project_key(primary_key=True)
    task_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    item: Mapped[str]
    examples: Mapped[list[Any]]
    """Task ids, nearest first."""
    lmm_labels: Mapped[dict[str, Label]] = mapped_column(StoredLabels, nullable=True)
    lmm_reason: Mapped[str]


class Thumbnail(Base):
    __tablename__ = "thumbnails"
    __table_args__ = (Index("thumbnails_by_use", "used_at", "size"),)

    digest: Mapped[str] = mapped_column(primary_key=True)
    used_at: Mapped[float]
    size: Mapped[int]
    jpeg: Mapped[bytes]


class PageStage(StrEnum):
    OPEN = "open"
    CONFIRMED = "confirmed"
    SAVED = "saved"
    UNDOING = "undoing"
    UNDONE = "undone"


class GridPage(Base):
    __tablename__ = "grid_pages"

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = _project_key()
    tab: Mapped[str]
    """Names the browser tab that shows it."""
    reviewer: Mapped[int]
    """Their id in Label Studio."""
    blind: Mapped[bool]
    """It shows no labels, since a target's audit has drawn its tasks."""
    stage: Mapped[str]
    opened_at: Mapped[float]
    changed_at: Mapped[float]
    seconds: Mapped[float] = mapped_column(default=0)
    """How long the reviewer had it on screen."""
    entries: Mapped[list[Any]]
    """Each is a `grid.entries.Entry`."""
    trouble: Mapped[str | None]
    """Why the last try to save it failed."""


class Embedding(Base):
    __tablename__ = "embeddings"

    encoder: Mapped[str] = mapped_column(ForeignKey("encoder_layouts.encoder", ondelete="CASCADE"), primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    vector: Mapped[bytes]


class EncoderLayout(Base):
    """The views that an encoder's vectors consist of, in order, with their widths."""

    __tablename__ = "encoder_layouts"

    encoder: Mapped[str] = mapped_column(primary_key=True)
    widths: Mapped[list[Any]]
    project_id: Mapped[int | None] = _project_key()
    """The owner of vectors that are not shared: those of texts, and those of a retrained encoder."""


class EncoderVersion(Base):
    __tablename__ = "encoder_versions"

    project_id: Mapped[int] = _project_key(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    """Names its weights and its embeddings."""
    base: Mapped[str]
    basis: Mapped[str]
    """A fingerprint of the examples and the recipe."""
    trained_on: Mapped[list[Any]]
    summary: Mapped[Json]


class WeightsPart(Base):
    """A stretch of a safetensors file."""

    __tablename__ = "weights"

    key: Mapped[str] = mapped_column(ForeignKey("encoder_versions.key", ondelete="CASCADE"), primary_key=True)
    start: Mapped[int] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class LmmAnswer(Base):
    __tablename__ = "lmm_answers"
    __table_args__ = (Index("answers_by_setup", "project_id", "setup", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = _project_key()
    setup: Mapped[str]
    """A fingerprint of the model and of all in the prompt that is the same for every task."""
    item: Mapped[str]
    shown: Mapped[Json]
    """A fingerprint of the labels of each example in the prompt, by item."""
    labels: Mapped[dict[str, Label]] = mapped_column(StoredLabels, nullable=True)
    confidence: Mapped[float | None]
    reason: Mapped[str]
    failure: Mapped[str | None]
    model: Mapped[str]
    paid: Mapped[bool]


class Audit(Base):
    __tablename__ = "audits"

    project_id: Mapped[int] = _project_key(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    confidence: Mapped[float]
    design: Mapped[Json]
    sample: Mapped[list[Any]]
    """The rank and id of each task that is audited, in the order of serving."""
    outcome: Mapped[Json | None]
    candidates: Mapped[list[Any]] = mapped_column(deferred=True)
    """By rank: each task's id, content, labels, score, model version and item when the audit began."""


class TargetSample(Base):
    """The frozen labels of an audit on the way to a target. What experts say of them is in the tasks."""

    __tablename__ = "target_samples"

    project_id: Mapped[int] = _project_key(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    classes: Mapped[list[Any]]
    """Those whose misses it bounds."""
    set_size: Mapped[int]
    questions: Mapped[Json]
    """By control: whether it took several classes, and its classes."""
    model_version: Mapped[str]
    entries: Mapped[list[Any]]
    """In the order of drawing: each task's id, item, labels, score and weight."""


class ProjectInsights(Base):
    __tablename__ = "insights"

    project_id: Mapped[int] = _project_key(primary_key=True)
    report: Mapped[Json]
    points: Mapped[str]
    """The map, as the JSON that the console reads."""


class Job(Base):
    __tablename__ = "jobs"

    project_id: Mapped[int] = _project_key(primary_key=True)
    lane: Mapped[str] = mapped_column(primary_key=True)
    due: Mapped[float | None]
    running: Mapped[bool] = mapped_column(default=False)
    cancelled: Mapped[bool] = mapped_column(default=False)
    requested: Mapped[int] = mapped_column(default=0)
    """The latest ticket handed out."""
    finished: Mapped[int] = mapped_column(default=0)
    """The latest ticket that a whole run has covered."""
    result: Mapped[Json | None]
    error: Mapped[str | None]
    failures: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    """How many of its runs in a row the coordinator has ended in."""
    request: Mapped[Json | None]

    @property
    def busy(self) -> bool:
        return self.running or self.due is not None


class Stage(StrEnum):
    """How far a message has got."""

    SENT = "sent"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    """Its function raised an error."""
    CRASHED = "crashed"
    """Its process ended, passed the time limit or stopped answering."""


class Message(Base):
    """A piece of heavy work that is under way. Only its id goes through the broker."""

    __tablename__ = "messages"

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[int] = _project_key()
    lane: Mapped[str]
    stage: Mapped[str]
    sent_at: Mapped[float]
    subjects: Mapped[list[Any]]
    """Names for the images, texts or request that it is about, so that they are not sent twice at once."""
    booked: Mapped[float | None]
    """For an LMM request, the dollars that the ledger holds for it."""
    outcome: Mapped[Json | None]
    """What its function has noted so far."""
    error: Mapped[str | None]
    body: Mapped[Json]

    @property
    def ended(self) -> bool:
        return self.stage not in (Stage.SENT, Stage.RUNNING)


class Staffing(Base):
    """The workers that take a lane's messages, as last counted."""

    __tablename__ = "staffing"

    lane: Mapped[str] = mapped_column(primary_key=True)
    workers: Mapped[int]
    problem: Mapped[str | None]
    """Why they could not be counted."""


class Counter(Base):
    __tablename__ = "counters"

    name: Mapped[str] = mapped_column(primary_key=True)
    label: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[int]
