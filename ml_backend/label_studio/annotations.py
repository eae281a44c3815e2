"""What people have said about a task, told apart from what models have."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from aicl.questions import Label
from ml_backend.label_studio.client import MODEL_VERSION, Json
from ml_backend.label_studio.config import RESULT_ID_PREFIX, LabellingConfig, result_items


class Source(StrEnum):
    EXPERT = "expert"
    """Labelled without our pre-annotation in view. These labels count towards the budget."""
    REVIEWED = "reviewed"
    """A person accepted or corrected our pre-annotation."""
    MODEL = "model"
    NONE = "none"


@dataclass(frozen=True)
class Verdict:
    labels: dict[str, Label] = field(default_factory=dict)
    source: Source = Source.NONE
    annotator: int | None = None
    skipped: bool = False
    closed: bool = False
    """Something was submitted, so the labelling queue has finished with the task."""
    disputed: bool = False
    first_annotation: int = 0
    """Its id, which gives the order in which tasks were labelled."""
    served: bool = False
    """It was labelled in the editor, on top of our prediction, blank or not."""


def read_verdict(task: Json, config: LabellingConfig) -> Verdict:
    """Ground truth decides if there is any, then the majority, then the latest."""
    annotations = sorted(task["annotations"], key=lambda annotation: annotation["updated_at"], reverse=True)
    submitted = [annotation for annotation in annotations if not annotation["was_cancelled"]]
    by_people = [annotation for annotation in submitted if not _is_machine_copy(annotation)]
    deciding = [annotation for annotation in by_people if annotation["ground_truth"]] or by_people

    opinions = [config.read(annotation["result"]) for annotation in deciding]
    labels, disputed = {}, False
    for question in config.questions:
        if counts := Counter(opinion[question.name] for opinion in opinions if question.name in opinion):
            labels[question.name] = counts.most_common(1)[0][0]
            disputed |= len(counts) > 1

    skipped, closed = len(submitted) < len(annotations), bool(submitted)
    if not labels:
        return Verdict(skipped=skipped, closed=closed)
    ours = {p["id"]: p["result"] for p in task["predictions"] if p["model_version"] == MODEL_VERSION}
    anchored = all(
        ours.get(one["parent_prediction"]) or any(map(_is_ours, result_items(one["result"]))) for one in by_people
    )
    return Verdict(
        labels,
        Source.REVIEWED if anchored else Source.EXPERT,
        deciding[0]["completed_by"],
        skipped,
        closed,
        disputed,
        min(annotation["id"] for annotation in by_people),
        any(annotation["parent_prediction"] in ours for annotation in by_people),
    )


def _is_ours(item: Json) -> bool:
    return str(item.get("id")).startswith(RESULT_ID_PREFIX)


def _is_machine_copy(annotation: Json) -> bool:
    """Whether "Create Annotations From Predictions" made it, and nobody has saved it since.

    A submit always sets `updated_by`. The link to the prediction is lost when that is deleted or the task is exported
    and imported, but our result id remains, without the `origin` that the editor adds.
    """
    if annotation["updated_by"] is not None:
        return False
    return annotation["parent_prediction"] is not None or any(
        _is_ours(item) and "origin" not in item for item in result_items(annotation["result"])
    )
