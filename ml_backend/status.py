"""What the backend tells a manager about a project."""

from typing import Any

from pydantic import BaseModel

MAX_LISTED_FAILURES = 20
RECURRING_LANES = ("sync", "embed", "ask")


class ImageFailure(BaseModel):
    task: int
    address: str
    cause: str


class Embedding(BaseModel):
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


class Accuracy(BaseModel):
    value: float
    low: float
    high: float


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


class Training(BaseModel):
    stage: str = "waiting"
    done: int = 0
    total: int = 0
    version: Version | None = None
    repeated: bool = False
    """These examples had been trained on already, and `version` is that run's."""


class Job(BaseModel):
    busy: bool
    finished: int
    error: str | None
    result: dict[str, Any] | None


class Status(BaseModel):
    project: int
    title: str = ""
    connected: bool = True
    tasks: int = 0
    embedding: Embedding = Embedding()
    labelling: Labelling = Labelling()
    preannotation: Preannotation = Preannotation()
    lmm: Lmm | None = None
    encoder_version: int | None = None
    shifted: int = 0
    """Tasks of a later import that resemble no example, if there are enough to say that the data has shifted."""
    notes: list[str] = []
    settled: int = 0
    """The latest sync ticket after which nothing was left to do."""
    jobs: dict[str, Job] = {}

    @property
    def errors(self) -> list[str]:
        """What keeps the backend from catching up."""
        errors = (job.error for lane, job in self.jobs.items() if lane in RECURRING_LANES)
        return list(dict.fromkeys(filter(None, errors)))
