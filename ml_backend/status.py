"""What the backend tells a manager about a project."""

from typing import Any, Literal

from pydantic import BaseModel, computed_field

from aicl.accuracy import Accuracy
from ml_backend.label_studio.client import RANKED_TAB
from ml_backend.lanes import RECURRING_LANES

MAX_LISTED_FAILURES = 20


class ImageFailure(BaseModel):
    task: int
    address: str
    cause: str


class Embedding(BaseModel):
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


class Preannotation(BaseModel):
    started: bool = False
    done: int = 0
    total: int = 0
    outdated: int = 0
    mean_score: float | None = None
    evidence_left: int = 0


class Lmm(BaseModel):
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
    stopped: str | None = None


class DryRun(BaseModel):
    model: str
    checks: int
    tasks: int
    price: float | None
    """An estimate in US dollars; None if the model's price is unknown."""
    spend_left: float | None
    requests_left: int | None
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
            f"{self.of:,} pre-annotations. If the scores are right, it has a {self.chance:.0%} chance of passing"
            + (f", and then certifies about {self.usually_certified:,}." if self.chance else ".")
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
    """Those of the set that passed which were not audited."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        bound = f"at most {100 * self.error:g}% wrong, with {100 * self.confidence:g}% confidence"
        unjudged = (
            f", counting {self.unjudged} that were skipped, deleted or not labelled blind" if self.unjudged else ""
        )
        found = f"{self.wrong} of the {self.size} audited were wrong{unjudged}."
        return {
            "running": f"The audit for {bound} has {self.labelled} of its {self.size} labels.",
            "certified": f"{self.certified:,} pre-annotations are certified: {bound}. {found}",
            "failed": f"Nothing could be certified as {bound}: {found} Raise the budget, or allow more error.",
            "cancelled": f"The audit for {bound} was cancelled.",
        }[self.state]


class Loading(BaseModel):
    loaded: int = 0
    total: int = 0
    already_there: int = 0
    left_out: dict[str, list[str]] = {}
    """The rows that were not loaded, by cause."""


class Pace(BaseModel):
    """Where a stage stood when its present stretch of work began."""

    since: float
    left: int


class Job(BaseModel):
    busy: bool
    finished: int
    error: str | None
    result: dict[str, Any] | None


class Status(BaseModel):
    project: int
    title: str = ""
    connected: bool = True
    backend_url: str | None = None
    tasks: int = 0
    embedding: Embedding = Embedding()
    labelling: Labelling = Labelling()
    preannotation: Preannotation = Preannotation()
    lmm: Lmm | None = None
    encoder_version: int | None = None
    shifted: int = 0
    """Tasks of a later import that resemble no example, if there are enough to say that the data has shifted."""
    audits: list[AuditReport] = []
    seconds_left: dict[str, float] = {}
    """For the stages that are under way, going by their pace."""
    paces: dict[str, Pace] = {}
    notes: list[str] = []
    unstaffed: list[str] = []
    """The work that waits for a worker which is not there."""
    disorder: str | None = None
    """Why "Label All Tasks" does not serve the picks first, and what to do."""
    settled: int = 0
    """The latest sync ticket after which nothing was left to do."""
    jobs: dict[str, Job] = {}

    def work_left(self) -> dict[str, int]:
        """Tasks, by stage."""
        lmm, audit = self.lmm, self.audits[-1] if self.audits else None
        return {
            "embedding": self.tasks - self.embedding.done - self.embedding.failed,
            "labelling": max(self.labelling.budget - self.labelling.labelled, 0),
            "preannotation": self.preannotation.outdated,
            "evidence": self.preannotation.evidence_left,
            "lmm": lmm.checks_wanted + lmm.wanted - lmm.checks - lmm.answered if lmm and not lmm.stopped else 0,
            "audit": audit.size - audit.labelled if audit and audit.state == "running" else 0,
        }

    @computed_field  # type: ignore[prop-decorator]
    @property
    def next_step(self) -> str:
        labelling, press = self.labelling, 'Have an expert press "Label All Tasks" in Label Studio'
        if self.disorder:
            press = f'Have an expert open the tab "{RANKED_TAB}" in Label Studio'
        if not self.connected:
            return f"The project is no longer connected. Run `aicl connect {self.project}`."
        if self.errors or self.unstaffed:
            return "Put right the error shown."
        if not self.tasks:
            return "Import images in Label Studio."
        if labelling.queued:
            return f"{press}, and label {labelling.budget - labelling.labelled:,} more picks."
        if self.audits and self.audits[-1].state == "running":
            return f"{press}, and label {self.audits[-1].size - self.audits[-1].labelled:,} more audit tasks."
        if self.embedding.done + self.embedding.failed < self.tasks:
            return "Wait for the images to be embedded."
        if self.shifted:
            return "Raise the budget, so that some of the new kind of images are labelled."
        if any(audit.state == "certified" for audit in self.audits):
            return "Export the certified labels, and have annotators review the rest."
        if self.preannotation.done:
            return "Have annotators review the pre-annotations, least certain first; or certify them; or export."
        return "Export the labels." if labelling.labelled else "Wait for the first picks."

    @computed_field  # type: ignore[prop-decorator]
    @property
    def errors(self) -> list[str]:
        """What keeps the backend from catching up."""
        errors = (job.error for lane, job in self.jobs.items() if lane in RECURRING_LANES)
        return list(dict.fromkeys(filter(None, errors)))
