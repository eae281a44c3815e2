"""What people have said about a task, told apart from what models have."""

from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from aicl.questions import Label, Labels
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.config_history import ConfigHistory, opened_at, was_edited
from ml_backend.label_studio.controls import RESULT_ID_PREFIX, result_items
from ml_backend.label_studio.names import OUR_VERSIONS
from ml_backend.label_studio.replies import Annotation, Json, RemoteTask

# The editor starts its timer up to this many seconds after Label Studio has sent it the task.
LOADING_SECONDS = 2
STATEMENT_KEY = "aicl"


class Source(StrEnum):
    EXPERT = "expert"
    """Labelled without our pre-annotation in view. These labels count towards the budget."""
    REVIEWED = "reviewed"
    """A person accepted or corrected our pre-annotation."""
    BULK = "bulk"
    """A prediction that "Create Annotations From Predictions" copied, and that nobody has saved since."""
    MODEL = "model"
    NONE = "none"


class GridNote(BaseModel):
    """How an annotation came about in the console's grid."""

    page: str = ""
    passive: bool = True
    """The reviewer left the suggestion as it was."""
    score: float | None = None
    """The suggestion's, if there was one."""
    overruled: list[int] = []
    """The annotations that were ground truth until this one was saved."""


class Statement(BaseModel):
    """What an annotation that we load, export or save from the grid says of itself, in a result's `meta`, since
    it has no history in the editor. Such an annotation answers only the controls that it names.
    """

    source: Literal[Source.EXPERT, Source.REVIEWED] = Source.EXPERT
    agreement: float = Field(1, gt=0, le=1)
    image_changed: bool = False
    grid: GridNote | None = None


@dataclass(frozen=True)
class Opinion:
    """One person's annotation."""

    annotation: Annotation
    labels: dict[str, Label]
    asked: set[str]
    statement: Statement

    @property
    def is_passive(self) -> bool:
        return self.statement.grid is not None and self.statement.grid.passive


@dataclass(frozen=True)
class Verdict:
    labels: dict[str, Label] = field(default_factory=dict)
    """As people gave them, also where the config lacks a class."""
    accepted: dict[str, Label] = field(default_factory=dict)
    """What was accepted in bulk, if no person has labelled the task."""
    source: Source = Source.NONE
    annotator: int | None = None
    skipped: bool = False
    closed: bool = False
    """Something was submitted, so the labelling queue has finished with the task."""
    unasked: bool = False
    """People submitted it without one of today's controls on screen."""
    agreement: float = 1.0
    """The share of the deciding annotations that gave the label, for the control where that is lowest."""
    first_annotation: int = 0
    """Its id, which gives the order in which tasks were labelled."""
    saved_at: float = 0
    """When a deciding annotation was last saved, on Label Studio's clock."""
    served: bool = False
    """It was labelled in the editor, on top of our prediction, blank or not."""
    corrected: bool = False
    """It is `reviewed`, and the person is known to have changed the suggestion that they saw."""
    in_grid: bool = False
    """The label was given in the console's grid alone."""
    work: list[Json] | None = None
    """For each annotation: its `annotator`, its `seconds`, its `grid` note and, if there are several, its `labels`."""
    labelled_item: str | None = None


class AnnotationReader:
    def __init__(self, config: LabellingConfig, history: ConfigHistory) -> None:
        self._config, self._history = config, history

    def verdict(self, task: RemoteTask, fill_times: Sequence[float] = ()) -> Verdict:
        """Ground truth decides if there is any, then the majority, then the latest. A suggestion that was only
        confirmed in the grid gives way to any other annotation.
        """
        submitted = [annotation for annotation in task.annotations if not annotation.was_cancelled]
        skipped = len(submitted) < len(task.annotations)
        if not submitted:
            return Verdict(skipped=skipped)
        opinions = sorted(self.opinions(task, fill_times), key=lambda one: one.annotation.updated_at, reverse=True)
        if not opinions:
            return self._bulk_verdict(submitted, skipped)

        labels, agreement = {}, min(opinion.statement.agreement for opinion in opinions)
        for name in (control.name for control in self._config.controls):
            answers = _without_passive([opinion for opinion in opinions if name in opinion.labels])
            deciding = [opinion for opinion in answers if opinion.annotation.ground_truth] or answers
            for label, votes in Counter(opinion.labels[name] for opinion in deciding).most_common(1):
                labels[name], agreement = label, min(agreement, votes / len(deciding))

        answers = _without_passive([opinion for opinion in opinions if opinion.labels])
        behind_it = [opinion for opinion in answers if opinion.labels.items() <= labels.items()] or answers
        blind = any(opinion.statement.source == Source.EXPERT for opinion in behind_it)
        ours, in_grid = _our_predictions(task), bool(behind_it) and all(one.statement.grid for one in behind_it)
        return Verdict(
            labels,
            source=Source.EXPERT if blind else Source.REVIEWED if labels else Source.NONE,
            annotator=opinions[0].annotation.completed_by,
            skipped=skipped,
            closed=True,
            unasked=len(set().union(*(opinion.asked for opinion in opinions))) < len(self._config.controls),
            agreement=agreement,
            first_annotation=min(opinion.annotation.id for opinion in opinions),
            saved_at=opinions[0].annotation.updated_at,
            served=any(opinion.annotation.parent_prediction in ours for opinion in opinions),
            corrected=in_grid and not (blind or behind_it[0].is_passive),
            in_grid=in_grid,
            work=[_work(opinion, with_labels=len(opinions) > 1) for opinion in opinions],
            labelled_item="unknown" if opinions[0].statement.image_changed else None,
        )

    def opinions(self, task: RemoteTask, fill_times: Sequence[float]) -> list[Opinion]:
        ours = _our_predictions(task)
        return [
            self._opinion(annotation, fill_times if annotation.parent_prediction in ours else ())
            for annotation in task.annotations
            if not (annotation.was_cancelled or _is_machine_copy(annotation))
        ]

    def _opinion(self, annotation: Annotation, fill_times: Sequence[float]) -> Opinion:
        labels, statement = self._labels(annotation), statement_of(annotation)
        if statement and not was_edited(annotation):
            return Opinion(annotation, labels, set(labels), statement)
        asked = self._history.asked(self._config, annotation) | labels.keys()
        none_of_these = {q.name: () for q in self._config.questions if q.multiple and q.name in asked}
        saw_ours = _saw_preannotation(annotation, fill_times) or (statement and statement.source == Source.REVIEWED)
        return Opinion(
            annotation, none_of_these | labels, asked, Statement(source=Source.REVIEWED if saw_ours else Source.EXPERT)
        )

    def _labels(self, annotation: Annotation) -> dict[str, Label]:
        given, reused = self._config.read(annotation.result), self._history.reused_since(annotation)
        return {c.name: c.renamed(given[c.name], reused) for c in self._config.controls if c.name in given}

    def _bulk_verdict(self, copies: list[Annotation], skipped: bool) -> Verdict:
        copy = max(copies, key=lambda copy: (bool(self._labels(copy)), copy.id))
        accepted = self._labels(copy)
        source, saved_at = Source.BULK if accepted else Source.NONE, copy.updated_at
        return Verdict(accepted=accepted, source=source, skipped=skipped, closed=True, saved_at=saved_at)


def _without_passive(opinions: list[Opinion]) -> list[Opinion]:
    return [opinion for opinion in opinions if not opinion.is_passive] or opinions


def _work(opinion: Opinion, with_labels: bool) -> Json:
    annotation, grid = opinion.annotation, opinion.statement.grid
    work: Json = {"annotator": annotation.completed_by, "seconds": annotation.lead_time}
    if grid:
        work["grid"] = grid.model_dump(include={"passive", "score"})
    return work | {"labels": opinion.labels} if with_labels else work


def is_correction(annotation: Annotation, differs: bool, predicted_at: float) -> bool:
    """`differs` says that its labels are not our prediction's, which was last changed at `predicted_at`.

    That alone is not enough: the person may have accepted an earlier prediction, which was rewritten while they looked.
    """
    origins = {str(item.get("origin")) for item in result_items(annotation.result)}
    unchanged_since = predicted_at < opened_at(annotation) - LOADING_SECONDS
    return differs and origins != {"prediction"} and ("prediction-changed" in origins or unchanged_since)


def stated_result(config: LabellingConfig, labels: Labels, statement: Statement, original: object = None) -> list[Json]:
    """A person's labels as a result that means the same in any project. The rest of the `original` result is kept."""
    theirs = {item["from_name"]: item for item in result_items(original) if str(item.get("from_name")) in labels}
    items = [theirs.get(item["from_name"], {}) | item for item in config.result(labels)]
    for item in items:
        del item["id"]
        item.pop("origin", None)
    items += [item for item in result_items(original) if str(item.get("from_name")) not in labels]
    if items and (labels or any(question.multiple for question in config.questions)):
        meta = items[0]["meta"] if isinstance(items[0].get("meta"), dict) else {}
        items[0] = items[0] | {"meta": meta | {STATEMENT_KEY: statement.model_dump(mode="json", exclude_none=True)}}
    return items


def statement_of(annotation: Annotation) -> Statement | None:
    for meta in (item.get("meta") for item in result_items(annotation.result)):
        if isinstance(meta, dict) and STATEMENT_KEY in meta:
            with suppress(ValidationError):
                return Statement.model_validate(meta[STATEMENT_KEY])
    return None


def _saw_preannotation(annotation: Annotation, fill_times: Sequence[float]) -> bool:
    """What the prediction holds now says nothing: it may have been filled in or emptied while the task was open.

    The editor keeps our result's id and marks its origin, unless the person has unticked it. Then the times decide.
    """
    items = result_items(annotation.result)
    if any(map(_is_ours, items)) or (fill_times and any(str(i.get("origin")).startswith("prediction") for i in items)):
        return True
    opened = opened_at(annotation)
    earliest = opened - LOADING_SECONDS if annotation.lead_time else opened
    return all(bisect(fill_times, moment) % 2 for moment in (earliest, opened))


def _our_predictions(task: RemoteTask) -> set[int]:
    return {p.id for p in task.predictions if p.model_version in OUR_VERSIONS}


def _is_ours(item: Json) -> bool:
    return str(item.get("id")).startswith(RESULT_ID_PREFIX)


def _is_machine_copy(annotation: Annotation) -> bool:
    """Whether "Create Annotations From Predictions" made it, and nobody has saved it since.

    A submit always sets `updated_by`. The link to the prediction is lost when that is deleted or the task is exported
    and imported, but our result id remains, without the `origin` that the editor adds.
    """
    if annotation.updated_by is not None:
        return False
    return annotation.parent_prediction is not None or any(
        _is_ours(item) and "origin" not in item for item in result_items(annotation.result)
    )
