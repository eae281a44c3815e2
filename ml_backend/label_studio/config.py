"""What a project's labelling config asks, and the result format that goes with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring
from pydantic import BaseModel

from aicl.errors import AiclError
from aicl.questions import Label, Labels, Question
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.control_tags import (
    MAX_DEPTH,
    Unserved,
    check_kind,
    classless_control,
    control_for,
    plain_options,
    with_own_images,
)
from ml_backend.label_studio.controls import Control
from ml_backend.label_studio.replies import Json
from ml_backend.label_studio.task_data import field_in, resolved

EVIDENCE_FIELD = "aicl_evidence"
# Image tags with different values. The pool's memory grows with each.
MAX_SLOTS = 12
# Tags that show something which an answer could depend on, and which the encoder cannot see.
UNSEEN_MEDIA = {
    "video": "a video",
    "audio": "audio",
    "audioplus": "audio",
    "pdf": "a PDF",
    "timeseries": "a time series",
}


class Slot(NamedTuple):
    """A place on the screen for an image, or a list of them."""

    name: str
    value: str
    is_list: bool

    def addresses(self, data: Json) -> list[str]:
        found = resolved(self.value, data)
        return [one for one in (found if isinstance(found, list) else [found]) if isinstance(one, str) and one.strip()]


class TaskChoices(BaseModel):
    """What the tasks hold for a control that reads its choices from them."""

    options: list[Json] = []
    """As `plain_options` gives them, if all tasks have the same."""
    differing: list[int] = []
    """Otherwise, two tasks that have different ones."""


@dataclass(frozen=True)
class LabellingConfig:
    slots: tuple[Slot, ...]
    question_field: str | None
    controls: tuple[Control, ...]
    unhandled: tuple[str, ...]
    """The name of each other control, with the cause."""
    choice_fields: Mapping[str, str]
    """By control, the value that reads its choices from the task."""
    shows_evidence: bool
    unseen: tuple[str, ...]
    """What experts see in a task and the backend cannot."""

    @classmethod
    def parse(
        cls, xml: str | None, settings: ProjectSettings, choices: Mapping[str, TaskChoices] | None = None
    ) -> Self:
        """`choices` is by control. One that needs them is left to the annotators until they are known."""
        tags = list(_walk(_parse_xml(xml or "<View/>")))
        shown = {_field(tag): tag for tag, _ in tags if tag.tag in ("text", "header")}
        question_field = settings.question_field or next((f for f in shown if f and f.lower() == "question"), None)
        slots, slot_of = _slots([tag for tag, _ in tags if tag.tag == "image" and _field(tag)])
        targets = {*slot_of, *([shown[question_field].get("name")] if question_field in shown else [])}

        controls, named, causes, choice_fields = [], [], {}, {}
        for tag, hindrance in (one for one in tags if one[0].get("toname")):
            name, to_names = tag.get("name", tag.tag), [one.strip() for one in tag.attrib["toname"].split(",")]
            try:
                check_kind(tag)
                if hindrance or targets.isdisjoint(to_names):
                    raise Unserved(hindrance or "names no Image tag in its toName")
                options = []
                if tag.tag != "rating" and _field(tag):
                    choice_fields[name] = tag.attrib["value"]
                    options = _options(tag, (choices or {}).get(name))
                # The editor drops a result whose to_name is not one tag's name.
                controls.append(control_for(tag, next(one for one in to_names if one in targets), settings, options))
                named.append({slot_of[one] for one in to_names if one in slot_of})
            except Unserved as cause:
                causes[name] = str(cause)
        if not (slots and (controls or choice_fields)):
            raise AiclError(_why_unusable([tag for tag, _ in tags], bool(slots), causes))
        # With none to serve, people's answers to these are still read and exported.
        classless = (classless_control(tag) for tag, _ in tags if tag.get("name") in choice_fields)
        return cls(
            slots,
            question_field,
            tuple(with_own_images(controls, named, len(slots)) if controls else classless),
            tuple(f"{name} ({cause})" for name, cause in causes.items()),
            choice_fields,
            shows_evidence=any(tag.tag == "markdown" and _field(tag) == EVIDENCE_FIELD for tag, _ in tags),
            unseen=tuple(dict.fromkeys(_unseen([tag for tag, _ in tags], slots))),
        )

    @property
    def why_left_to_annotators(self) -> str | None:
        if not any(question.classes for question in self.questions):
            return (
                f"The backend can answer none of the controls: {', '.join(self.unhandled)}. So it picks and "
                "pre-annotates nothing. Choices that are read from the task are used once all tasks have the same."
            )
        if not self.unseen:
            return None
        return (
            f"Experts see {' and '.join(self.unseen)} in a task, which the backend cannot take in. So it picks and "
            f"pre-annotates nothing, and leaves {', '.join(c.name for c in self.controls)} to the annotators. "
            "Their labels are exported as usual."
        )

    @property
    def questions(self) -> tuple[Question, ...]:
        return tuple(control.question for control in self.controls)

    @property
    def label_columns(self) -> dict[str, Question]:
        """The heading of each question's column in a table."""
        return {
            "label" if len(self.controls) == 1 else f"label:{question.name}": question for question in self.questions
        }

    @property
    def image_field(self) -> str:
        """That of the first Image tag."""
        return field_in(self.slots[0].value) or ""

    def images(self, data: Json) -> list[tuple[int, str]]:
        """The slot and address of each image that is shown. A task with none gets one empty address, which fails."""
        found = [(number, address) for number, slot in enumerate(self.slots) for address in slot.addresses(data)]
        # Label Studio's name for the field of a file that was uploaded before there was a config.
        return found or [(0, uploaded if isinstance(uploaded := data.get("$undefined$"), str) else "")]

    def image_addresses(self, data: Json) -> list[str]:
        """Of the images that are classified together."""
        return [address for _, address in self.images(data)]

    def image_address(self, data: Json) -> str:
        """Of the first."""
        return self.image_addresses(data)[0]

    def options_in(self, data: Json) -> dict[str, list[Json]]:
        """For each control that reads its choices from the task, this task's."""
        return {name: plain_options(resolved(value, data)) for name, value in self.choice_fields.items()}

    def result(self, labels: Labels) -> list[Json]:
        return [control.result(labels[control.name]) for control in self.controls if control.name in labels]

    def read(self, result: object) -> dict[str, Label]:
        return {c.name: label for c in self.controls if (label := c.read(result)) is not None}

    def renamed(self, labels: Labels) -> dict[str, Label]:
        """For today's controls, in today's names."""
        return {c.name: c.renamed(labels[c.name]) for c in self.controls if c.name in labels}

    def allowed(self, labels: Labels) -> dict[str, Label]:
        """Those of the labels that could be given today."""
        return {c.name: labels[c.name] for c in self.controls if c.name in labels and c.allows(labels[c.name])}


def _parse_xml(xml: str) -> Element:
    try:
        root = fromstring(xml, forbid_dtd=True)
    except (ParseError, DefusedXmlException) as error:
        raise AiclError(f"The labelling config is not plain XML ({error}). Correct it in Label Studio.") from None
    for tag in root.iter():
        tag.tag, tag.attrib = tag.tag.lower(), {name.lower(): value for name, value in tag.attrib.items()}
    return root


def _walk(tag: Element, hindrance: str = "", depth: int = 0) -> Iterator[tuple[Element, str]]:
    """Each tag, and why it is not on screen exactly once in every task, if so."""
    if depth > MAX_DEPTH:
        raise AiclError(f"The labelling config nests tags more than {MAX_DEPTH} deep. Flatten it.")
    if tag.tag == "repeater":
        hindrance = "is inside a Repeater"
    elif "visiblewhen" in tag.attrib:
        hindrance = "is shown only under a condition"
    yield tag, hindrance
    for child in tag:
        yield from _walk(child, hindrance, depth + 1)


def _value(tag: Element) -> str:
    return tag.get("valuelist") or tag.get("value", "")


def _field(tag: Element) -> str | None:
    return field_in(_value(tag))


def _slots(images: list[Element]) -> tuple[tuple[Slot, ...], dict[str, int]]:
    """With the slot of each tag, by its name. Tags that show the same image share one."""
    slots: dict[str, Slot] = {}
    for tag in images:
        slots.setdefault(_value(tag), Slot(tag.get("name", ""), _value(tag), bool(tag.get("valuelist"))))
    numbers = {value: number for number, value in enumerate(slots)}
    return tuple(slots.values()), {tag.get("name", ""): numbers[_value(tag)] for tag in images}


def _options(tag: Element, found: TaskChoices | None) -> list[Json]:
    read = f"reads its choices from {tag.attrib['value']} in the task"
    if found and found.differing:
        raise Unserved(f"{read}, and those of tasks {' and '.join(map(str, found.differing))} differ")
    if found is None or not (found.options or len(tag)):
        raise Unserved(f"{read}, and no task has been found with any")
    return found.options


def _unseen(tags: list[Element], slots: tuple[Slot, ...]) -> Iterator[str]:
    yield from (f"{UNSEEN_MEDIA[tag.tag]} ({_value(tag)})" for tag in tags if tag.tag in UNSEEN_MEDIA and _field(tag))
    yield from (f"the images of a Repeater ({slot.value})" for slot in slots if "{{" in slot.value)
    if len(slots) > MAX_SLOTS:
        yield f"more than {MAX_SLOTS} Image tags"


def _why_unusable(tags: list[Element], has_images: bool, causes: Mapping[str, str]) -> str:
    remedy = (
        "Under Settings > Labeling Interface, give it an Image tag, and a Choices, Taxonomy or Rating tag that names "
        "the image in toName and is asked once about the whole task."
    )
    if has_images and causes:
        listed = "; ".join(f"{name} {cause}" for name, cause in causes.items())
        return f"The labelling config has no control that can be pre-annotated: {listed}. {remedy}"
    if has_images:
        cause = "It asks nothing about its image."
    elif any(tag.tag == "image" for tag in tags):
        cause = 'Its Image tag reads no field of the task, as value="$image" would.'
    else:
        cause = (
            f"It shows {' and '.join(dict.fromkeys(_unseen(tags, ()))) or 'no image'}, and only images are classified."
        )
    return f"The labelling config has no Image tag with Choices to pre-annotate. {cause} {remedy}"
