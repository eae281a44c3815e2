"""What the backend tells a manager about a project."""

from typing import Any, Literal

from pydantic import BaseModel, computed_field

from aicl.accuracy import Accuracy
from ml_backend.config.lanes import RECURRING_LANES
from ml_backend.label_studio.names import RANKED_TAB
from ml_backend.reports.outlook import Outlook, TargetStatus, duration

# Failed images that the status names.
MAX_LISTED_FAILURES = 20
# Task ids in one message.
MOST_TASKS_NAMED = 5
# In an export's reply: how many rows it has, and how many tasks have no label.
SUMMARY_HEADER = "X-Aicl-Summary"
# While an import is being embedded, the first picks are chosen from this many images.
FIRST_POOL_SIZE = 48


def dollars(amount: float | None) -> str:
    return f"US${amount or 0:,.{4 if 0 < (amount or 0) < 0.1 else 2}f}"


def task_count(tasks: int) -> str:
    return "1 task" if tasks == 1 else f"{tasks:,} tasks"


def named_tasks(ids: list[int]) -> str:
    shown = ", ".join(map(str, ids[:MOST_TASKS_NAMED]))
    return (
        f"task {shown}" if len(ids) == 1 else f"{task_count(len(ids))} ({shown}{', …' * (len(ids) > MOST_TASKS_NAMED)})"
    )


class ImageFailure(BaseModel):
    task: int
    address: str
    cause: str


class EmbeddingStatus(BaseModel):
    queued: int = 0
    running: int = 0
    done: int = 0
    failed: int = 0
    failures: list[ImageFailure] = []
    encoder: str = ""
    device: str | None = None


class Labelling(BaseModel):
    budget: int = 0
    labelled: int = 0
    """Expert labels, which count towards the budget."""
    queued: int = 0
    reviewed: int = 0
    borrowed: int = 0
    last_saved_at: float = 0
    """When a label was last given or edited, on Label Studio's clock."""


class Preannotation(BaseModel):
    started: bool = False
    covers_all: bool = False
    """False while only the spares behind the last picks are pre-annotated."""
    done: int = 0
    total: int = 0
    """The tasks that no annotation has dealt with."""
    accepted_in_bulk: int = 0
    outdated: int = 0
    mean_score: float | None = None


class UnknownClass(BaseModel):
    """A class that annotations have and the labelling config lacks."""

    control: str
    name: str
    tasks: int


class Estimate(BaseModel):
    """The LMM requests that are still to come, as far as the cap allows."""

    model: str
    share: float = 1
    checks: int
    tasks: int
    beyond_cap: int = 0
    price: float | None
    """In US dollars; None if the model's price is unknown."""
    spend_left: float | None
    requests_left: int | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        price = "at an unknown price" if self.price is None else f"for about {dollars(self.price)}"
        left = f"{self.requests_left:,} more requests" if self.price is None else f"{dollars(self.spend_left)} more"
        cut = f", so {self.beyond_cap:,} further requests would not be sent" if self.beyond_cap else ""
        return (
            f"{self.checks + self.tasks:,} requests to {self.model}, {price}: {self.checks:,} checks and "
            f"{self.tasks:,} tasks, at a share of {100 * self.share:g}%. The cap allows {left}{cut}."
        )


class LmmStatus(BaseModel):
    model: str
    checks: int = 0
    checks_wanted: int = 0
    answered: int = 0
    wanted: int = 0
    failures: dict[str, int] = {}
    accuracy: dict[str, Accuracy] = {}
    """Of `vote`, `lmm` and `combined`, on the checks."""
    requests: int = 0
    request_cap: int | None = None
    spend: float | None = None
    """In US dollars; None where the price is unknown, and requests are capped instead."""
    spend_cap: float | None = None
    off: bool = False
    """The manager has set its share to 0."""
    stopped: str | None = None
    held: str | None = None
    """Why nothing is sent until a manager approves the `estimate`."""
    estimate: Estimate | None = None
    """Of a run that has yet to start."""
    prompt: str | None = None
    """A fingerprint of the prompt that the estimate is for."""


class DryRun(Estimate):
    prompt: list[str]


class Version(BaseModel):
    """A retrained encoder. `before` and `after` hold the held-out accuracy of the `vote` and the `nearest` example."""

    number: int
    depth: str
    trained_on: int
    judged_on: int
    before: dict[str, float]
    after: dict[str, float]
    accepted: bool
    seconds: float


class Versions(BaseModel):
    in_use: int
    """0 is the pretrained encoder."""
    versions: list[Version]


class Training(BaseModel):
    stage: str = "waiting"
    done: int = 0
    total: int = 0
    version: Version | None = None
    repeated: bool = False
    """These examples had been trained on already, and `version` is that run's."""


class AuditPlan(BaseModel):
    labels: int
    candidates: int
    of: int
    chance: float
    """That anything is certified, if the scores are right."""
    usually_certified: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        return (
            f"The audit takes {self.labels:,} extra expert labels, drawn from the surest {self.candidates:,} of "
            f"{self.of:,} pre-annotations. If the scores are right, it has "
            + (
                f"a {self.chance:.0%} chance of passing, and then certifies about {self.usually_certified:,}."
                if self.chance >= 0.01
                else "next to no chance of passing."
            )
        )


class AuditReport(BaseModel):
    number: int
    error: float
    confidence: float
    state: Literal["running", "certified", "failed", "cancelled"] = "running"
    labelled: int
    size: int
    wrong: int = 0
    unjudged: int = 0
    """Skipped, deleted, or labelled with the pre-annotation in view. These count among the wrong."""
    passed: int = 0
    certified: int = 0
    """Those of the set that passed which were not audited, and are still their tasks' labels."""
    superseded: int = 0
    """Those that were certified, and have since been labelled by a person, changed or deleted."""
    classes: dict[str, int] = {}
    """How many of the certified have each label, commonest first."""
    waiting: list[int] = []
    """The last few tasks, which Label Studio keeps from others for a day if someone has left them open."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        bound = f"at most {100 * self.error:g}% wrong, with {100 * self.confidence:g}% confidence"
        unjudged = (
            f", counting {self.unjudged} that were skipped, deleted or not labelled blind" if self.unjudged else ""
        )
        found = f"{self.wrong} of the {self.size} audited were wrong{unjudged}."
        since = f" That bound was for {self.superseded:,} more too, since labelled by people or changed."
        found += since if self.superseded else ""
        counts = [f"{count:,} {name}" for name, count in self.classes.items()]
        listed = ", ".join(counts[:MOST_TASKS_NAMED]) + " and others" * (len(counts) > MOST_TASKS_NAMED)
        made_of = f" They are {listed}; the bound says nothing of any one class." * bool(counts)
        return {
            "running": f"The audit for {bound} has {self.labelled} of its {self.size} labels.",
            "certified": f"{self.certified:,} pre-annotations are certified: {bound}. {found}{made_of}",
            "failed": f"Nothing could be certified as {bound}: {found} Raise the budget, or allow more error.",
            "cancelled": f"The audit for {bound} was cancelled.",
        }[self.state]


class Loading(BaseModel):
    loaded: int = 0
    total: int = 0
    already_there: int = 0
    left_out: dict[str, list[str]] = {}
    """The rows that were not loaded, by cause."""
    notes: list[str] = []
    """How the file was understood, where its headings did not say."""


class Pace(BaseModel):
    """Where a stage stood when its present stretch of work began."""

    since: float
    left: int


class JobStatus(BaseModel):
    busy: bool
    finished: int
    error: str | None
    result: dict[str, Any] | None


class Status(BaseModel):
    project: int
    title: str = ""
    done: bool = False
    """The project has a target, and it is met."""
    target: TargetStatus | None = None
    outlook: Outlook | None = None
    connected: bool = True
    backend_url: str | None = None
    tasks: int = 0
    embedding: EmbeddingStatus = EmbeddingStatus()
    labelling: Labelling = Labelling()
    preannotation: Preannotation = Preannotation()
    lmm: LmmStatus | None = None
    encoder_version: int | None = None
    shifted: int = 0
    """Tasks of a later import that resemble no example, if there are enough to say that the data has shifted."""
    audits: list[AuditReport] = []
    seconds_left: dict[str, float] = {}
    """For the stages that are under way, going by their pace."""
    paces: dict[str, Pace] = {}
    notes: list[str] = []
    label_problems: list[str] = []
    """What is wrong with annotations, each with the step that mends it."""
    unknown_classes: list[UnknownClass] = []
    changed_images: int = 0
    """Tasks whose image or question was replaced after they were labelled."""
    old_panels: int = 0
    """Tasks from whose data the evidence of version 0.1.0 has yet to be removed."""
    left_to_annotators: str | None = None
    """Why nothing is picked or pre-annotated, if so."""
    unstaffed: list[str] = []
    """The work that waits for a worker which is not there."""
    ordering_problem: str | None = None
    """Why "Label All Tasks" does not serve the picks first, and what to do."""
    settled: int = 0
    """The latest sync ticket after which nothing was left to do."""
    jobs: dict[str, JobStatus] = {}

    @property
    def no_image_readable(self) -> bool:
        return 0 < self.tasks == self.embedding.failed

    def work_left(self) -> dict[str, int]:
        """Tasks, by stage."""
        lmm, audit = self.lmm, self.audits[-1] if self.audits else None
        sending = lmm and not (lmm.stopped or lmm.held)
        return {
            "embedding": self.tasks - self.embedding.done - self.embedding.failed,
            "labelling": max(self.labelling.budget - self.labelling.labelled, 0),
            "preannotation": self.preannotation.outdated,
            "old_panels": self.old_panels,
            "lmm": lmm.checks_wanted + lmm.wanted - lmm.checks - lmm.answered if sending and lmm else 0,
            "audit": audit.size - audit.labelled if audit and audit.state == "running" else 0,
        }

    @computed_field  # type: ignore[prop-decorator]
    @property
    def next_step(self) -> str:
        labelling, press = self.labelling, 'Have an expert press "Label All Tasks" in Label Studio'
        if self.ordering_problem:
            press = f'Have an expert open the tab "{RANKED_TAB}" in Label Studio'
        if not self.connected:
            return f"The project is no longer connected. Run `aicl connect {self.project}`."
        if self.errors or self.unstaffed:
            return "Put right the error shown."
        if not self.tasks:
            return "Import images, or wait for those that are on their way."
        if self.no_image_readable:
            return f"Correct the images' addresses or their storage, and retry. `aicl retry {self.project}` does that."
        if self.unknown_classes:
            return "Say what the classes that are missing from the labelling config are called now, or add them to it."
        if self.left_to_annotators:
            return "Have annotators label the tasks in Label Studio, and then export."
        if self.done:
            return "The data set is finished. Export the labels, and the report."
        if self.target and self.target.stage == "blocked":
            return "Deal with the tasks that the target counts as wrong."
        if self.target and self.target.checks and not labelling.queued:
            also = ' Others can press "Label All Tasks" in Label Studio.' * bool(self.target.queued)
            return f"Have an expert open the console's grid, where some confirmed labels wait for a blind check.{also}"
        if self.target and (labelling.queued or self.target.queued):
            return f"{press.replace('an expert', 'experts')}, and keep labelling until the data set is finished."
        if labelling.queued:
            return f"{press}, and label {max(labelling.budget - labelling.labelled, labelling.queued):,} more picks."
        if self.audits and self.audits[-1].state == "running":
            audit = self.audits[-1]
            by_hand = f" If they are not served, open them from the table: tasks {', '.join(map(str, audit.waiting))}."
            return (
                f"{press}, and label {audit.size - audit.labelled:,} more audit tasks.{by_hand * bool(audit.waiting)}"
            )
        if self.embedding.done + self.embedding.failed < self.tasks:
            return (
                self._wait_for_picks()
                if labelling.labelled < labelling.budget
                else "Wait for the images to be embedded."
            )
        if self.lmm and self.lmm.held:
            return "Approve the LMM's price, or go on with the pre-annotations as they are."
        if self.target and self.target.stage != "picks":
            return "Wait for the labels to be written."
        if self.shifted:
            return "Raise the budget, so that some of the new kind of images are labelled."
        if any(audit.certified for audit in self.audits):
            return "Export the certified labels, and have annotators review the rest."
        if self.preannotation.done:
            return "Set a target, and experts are served what it takes. Or have annotators review the pre-annotations."
        given = labelling.labelled or labelling.reviewed or self.preannotation.accepted_in_bulk
        return "Export the labels." if given else "Wait for the first picks."

    def _wait_for_picks(self) -> str:
        wanted, done = min(FIRST_POOL_SIZE, self.tasks), self.embedding.done
        if self.embedding.device is None:
            when = "once the encoder has loaded, which takes seconds unless it must be downloaded first"
        elif done < wanted:
            left = self.seconds_left.get("embedding", 0) * (wanted - done) / self.work_left()["embedding"]
            when = f"once {wanted} images are embedded ({done} so far{f', about {duration(left)} more' * bool(left)})"
        else:
            when = "with the next images that are embedded"
        return f"Wait for the picks before anyone labels. They come {when}."

    @computed_field  # type: ignore[prop-decorator]
    @property
    def errors(self) -> list[str]:
        """What keeps the backend from catching up."""
        errors = (job.error for lane, job in self.jobs.items() if lane in RECURRING_LANES)
        return list(dict.fromkeys(filter(None, errors)))
