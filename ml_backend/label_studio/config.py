"""What a project's labelling config asks, and the result format that goes with it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from aicl.errors import AiclError
from aicl.questions import Label, Labels, Question
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.controls import PATH_SEPARATOR, Control
from ml_backend.label_studio.replies import Json

EVIDENCE_FIELD = "aicl_evidence"
# Levels of tags in a labelling config.
MAX_DEPTH = 100

# Tags that show something which an answer could depend on, and which the encoder would not see beside the first image.
MEDIA_TAGS = ("image", "video", "audio", "audioplus", "pdf", "timeseries")


@dataclass(frozen=True)
class LabellingConfig:
    image_field: str
    question_field: str | None
    controls: tuple[Control, ...]
    unhandled: tuple[str, ...]
    shows_evidence: bool
    media: tuple[str, ...]
    """The values of the tags that show a task's images, videos and the like."""

    @classmethod
    def parse(cls, xml: str | None, settings: ProjectSettings) -> Self:
        tags = list(_walk(_parse_xml(xml or "<View/>")))
        shown = {_field(tag): tag for tag, _ in tags if tag.tag in ("text", "header")}
        question_field = settings.question_field or next((f for f in shown if f and f.lower() == "question"), None)
        images = [tag for tag, _ in tags if tag.tag == "image" and _field(tag)]
        targets = {tag.get("name") for tag in [*images, *([shown[question_field]] if question_field in shown else [])]}
        controls = [(tag, conditional) for tag, conditional in tags if tag.get("toname")]
        handled = [
            control
            for tag, conditional in controls
            if not conditional and not targets.isdisjoint(map(str.strip, tag.attrib["toname"].split(",")))
            if (control := _control(tag, settings))
        ]
        if not (images and handled):
            raise AiclError(
                "The labelling config has no Image tag with Choices to pre-annotate. Under Settings > Labeling "
                "Interface, add an Image tag and a Choices or Taxonomy tag that has at least two Choice tags and names "
                "the image in toName."
            )
        names, media = {control.name for control in handled}, [t for t, _ in tags if t.tag in MEDIA_TAGS and _field(t)]
        return cls(
            _field(images[0]) or "",
            question_field,
            tuple(handled),
            unhandled=tuple(tag.get("name", tag.tag) for tag, _ in controls if tag.get("name") not in names),
            shows_evidence=any(tag.tag == "markdown" and _field(tag) == EVIDENCE_FIELD for tag, _ in tags),
            media=tuple(dict.fromkeys(tag.get("value") or f"each of {tag.get('valuelist')}" for tag in media)),
        )

    @property
    def why_left_to_annotators(self) -> str | None:
        """Which of several images a control is about cannot be told from its toName, so none is answered."""
        if len(self.media) == 1 and not self.media[0].startswith("each of"):
            return None
        return (
            f"Experts see more than one image in a task ({', '.join(self.media)}), and the backend would see only "
            f"one. So it picks and pre-annotates nothing, and leaves {', '.join(c.name for c in self.controls)} to the "
            "annotators. Their labels are exported as usual."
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

    def image_addresses(self, data: Json) -> list[str]:
        """Of the images that are classified together."""
        return [self.image_address(data)]

    def image_address(self, data: Json) -> str:
        address = field_value(data, self.image_field) or data.get("$undefined$")
        return address if isinstance(address, str) else ""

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
    match = re.search(r"\$([\w.\-]+)", tag.get("value") or tag.get("valuelist", ""))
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


def _control(tag: Element, settings: ProjectSettings) -> Control | None:
    if tag.tag not in ("choices", "taxonomy") or tag.get("value") or tag.get("apiurl"):
        return None
    if any(_is_on(tag, attribute) for attribute in ("perregion", "peritem", "allownested", "labeling")):
        return None
    paths = {
        PATH_SEPARATOR.join(choice.attrib["value"] for choice in path): path
        for path in _choices(tag)
        if not (_is_on(tag, "leafsonly") and len(path[-1]))
    }
    multiple = tag.get("choice") == "multiple"
    if len(paths) < (1 if multiple else 2):
        return None
    described = {name: settings.descriptions.get(name) or path[-1].get("hint", "") for name, path in paths.items()}
    return Control(
        Question(tag.get("name", ""), tuple(paths), multiple, {n: text for n, text in described.items() if text}),
        kind=tag.tag,
        to_name=tag.attrib["toname"],
        stored={name: tuple(c.get("alias") or c.attrib["value"] for c in path) for name, path in paths.items()},
        renames=settings.renames,
    )
