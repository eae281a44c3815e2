"""What a project's labelling config asks, and the result format that goes with it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from aicl.errors import AiclError
from aicl.questions import Label, Labels, Question
from ml_backend.label_studio.client import Json
from ml_backend.project_settings import ProjectSettings

EVIDENCE_FIELD = "aicl_evidence"
# Label Studio copies a result's id into annotations, so our own output can be recognised there.
RESULT_ID_PREFIX = "aicl-"
MAX_DEPTH = 100

Stored = tuple[str, ...]
"""A class as results name it: its alias or value, after those of its ancestors in a taxonomy."""


@dataclass(frozen=True)
class Control:
    """A Choices or Taxonomy tag that we pre-annotate."""

    question: Question
    kind: str
    to_name: str
    stored: Mapping[str, Stored]

    @cached_property
    def _names(self) -> dict[Stored, str]:
        return {stored: name for name, stored in self.stored.items()}

    def result(self, label: Label) -> Json:
        values = [list(self.stored[name]) if self.kind == "taxonomy" else self.stored[name][0] for name in label]
        return {
            "id": RESULT_ID_PREFIX + self.question.name,
            "from_name": self.question.name,
            "to_name": self.to_name,
            "type": self.kind,
            "value": {self.kind: values},
        }

    def read(self, result: object) -> Label | None:
        """The label in a result, or None if it has none that the config allows. Nothing ticked is "none of these"."""
        ours = (item.get("value") for item in result_items(result) if item.get("from_name") == self.question.name)
        chosen = (value.get(self.kind) or [] for value in ours if isinstance(value, dict))
        values = [value for some in chosen for value in (some if isinstance(some, list) else [some])]
        paths = [tuple(map(str, value)) if isinstance(value, list) else (str(value),) for value in values]
        names = {self._names.get(path, " / ".join(path)) for path in paths}
        label = tuple(name for name in self.question.classes if name in names)
        if self.question.multiple:
            return label if label or not values else None
        return label if len(label) == 1 or (label and self.kind == "taxonomy") else None


@dataclass(frozen=True)
class LabellingConfig:
    image_field: str
    question_field: str | None
    controls: tuple[Control, ...]
    unhandled: tuple[str, ...]
    shows_evidence: bool

    @classmethod
    def parse(cls, xml: str | None, settings: ProjectSettings) -> Self:
        tags = list(_walk(_parse_xml(xml or "<View/>")))
        shown = {_field(tag): tag for tag, _ in tags if tag.tag in ("text", "header")}
        question_field = settings.question_field or next((f for f in shown if f and f.lower() == "question"), None)
        text_names = {shown[question_field].get("name")} if question_field in shown else set()
        controls = [(tag, conditional) for tag, conditional in tags if tag.get("toname")]

        for image in (tag for tag, _ in tags if tag.tag == "image"):
            handled = [
                control
                for tag, conditional in controls
                if not conditional and tag.get("toname") in {image.get("name"), *text_names}
                if (control := _control(tag, settings.descriptions))
            ]
            if handled and (image_field := _field(image)):
                names = {control.question.name for control in handled}
                return cls(
                    image_field,
                    question_field,
                    tuple(handled),
                    unhandled=tuple(tag.get("name", tag.tag) for tag, _ in controls if tag.get("name") not in names),
                    shows_evidence=any(tag.tag == "markdown" and _field(tag) == EVIDENCE_FIELD for tag, _ in tags),
                )
        raise AiclError(
            "The labelling config has no Image tag with Choices to pre-annotate. Under Settings > Labeling Interface, "
            "add an Image tag and a Choices or Taxonomy tag that has at least two Choice tags and names the image "
            "in toName."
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

    def image_address(self, data: Json) -> str:
        address = field_value(data, self.image_field) or data.get("$undefined$")
        return address if isinstance(address, str) else ""

    def persons_result(self, labels: Labels) -> list[Json]:
        """Without the id that marks a result as our own output."""
        return [{name: item[name] for name in item if name != "id"} for item in self.result(labels)]

    def result(self, labels: Labels) -> list[Json]:
        return [c.result(labels[c.question.name]) for c in self.controls if c.question.name in labels]

    def read(self, result: object) -> dict[str, Label]:
        return {c.question.name: label for c in self.controls if (label := c.read(result)) is not None}


def result_items(result: object) -> list[Json]:
    """Label Studio's API stores any JSON as a result."""
    return [item for item in result if isinstance(item, dict)] if isinstance(result, list) else []


def field_value(data: Any, field: str) -> Any:
    """A field of a task's data, in which dots lead into nested objects. A table's heading may be in any case."""
    if field in data:
        return data[field]
    if headings := [name for name in data if name.strip().casefold() == field.casefold()]:
        return data[headings[0]]
    for key in field.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _parse_xml(xml: str) -> Element:
    try:
        root = fromstring(xml, forbid_dtd=True)
    except (ParseError, DefusedXmlException) as error:
        raise AiclError(f"The labelling config is not plain XML ({error}). Correct it in Label Studio.") from None
    for tag in root.iter():
        tag.tag, tag.attrib = tag.tag.lower(), {name.lower(): value for name, value in tag.attrib.items()}
    return root


def _walk(tag: Element, conditional: bool = False, depth: int = 0) -> Iterator[tuple[Element, bool]]:
    """Each tag, and whether it shows only under some condition."""
    if depth > MAX_DEPTH:
        raise AiclError(f"The labelling config nests tags more than {MAX_DEPTH} deep. Flatten it.")
    conditional = conditional or "visiblewhen" in tag.attrib
    yield tag, conditional
    for child in tag:
        yield from _walk(child, conditional, depth + 1)


def _field(tag: Element) -> str | None:
    match = re.search(r"\$([\w.\-]+)", tag.get("value", ""))
    return match[1] if match else None


def _is_on(tag: Element, attribute: str) -> bool:
    return tag.get(attribute, "").lower() == "true"


def _choices(parent: Element, ancestors: tuple[Element, ...] = ()) -> Iterator[tuple[Element, ...]]:
    """Each Choice below `parent`, after its ancestors."""
    for child in parent:
        is_choice = child.tag == "choice" and bool(child.get("value"))
        if is_choice:
            yield (*ancestors, child)
        yield from _choices(child, (*ancestors, child) if is_choice else ancestors)


def _control(tag: Element, descriptions: Mapping[str, str]) -> Control | None:
    if tag.tag not in ("choices", "taxonomy") or tag.get("value") or tag.get("apiurl"):
        return None
    if any(_is_on(tag, attribute) for attribute in ("perregion", "peritem", "allownested", "labeling")):
        return None
    paths = {
        " / ".join(choice.attrib["value"] for choice in path): path
        for path in _choices(tag)
        if not (_is_on(tag, "leafsonly") and len(path[-1]))
    }
    multiple = tag.get("choice") == "multiple"
    if len(paths) < (1 if multiple else 2):
        return None
    described = {name: descriptions.get(name) or path[-1].get("hint", "") for name, path in paths.items()}
    return Control(
        Question(tag.get("name", ""), tuple(paths), multiple, {n: text for n, text in described.items() if text}),
        kind=tag.tag,
        to_name=tag.attrib["toname"],
        stored={name: tuple(c.get("alias") or c.attrib["value"] for c in path) for name, path in paths.items()},
    )
