"""From the tags that ask for classes to controls, and why the others are left to the annotators."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement

from aicl.errors import AiclError
from aicl.questions import Question
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.controls import PATH_SEPARATOR, Control
from ml_backend.label_studio.replies import Json

CLASS_TAGS = ("choices", "taxonomy", "rating")
# Levels of tags in a labelling config, and of choices in a task.
MAX_DEPTH = 100
# The highest `maxRating`.
MAX_RATING = 100
UNSERVED_ATTRIBUTES = {
    "perregion": "is asked about each region",
    "peritem": "is asked about each image of a list",
    "allownested": "has nested choices, where a Taxonomy would do",
    "labeling": "labels regions",
}


class Unserved(AiclError):
    """A tag cannot be pre-annotated. The message completes a sentence that starts with the tag's name."""


def check_kind(tag: Element) -> None:
    """Raises Unserved unless the tag asks for classes of a whole task."""
    if tag.tag not in CLASS_TAGS:
        raise Unserved("is not a Choices, Taxonomy or Rating tag")
    if cause := next((cause for name, cause in UNSERVED_ATTRIBUTES.items() if _is_on(tag, name)), None):
        raise Unserved(cause)
    if tag.get("apiurl"):
        raise Unserved("loads its choices from another server")


def control_for(tag: Element, to_name: str, settings: ProjectSettings, options: Sequence[Json] = ()) -> Control:
    """`options` are the choices that the tasks supply, as `plain_options` gives them. Raises Unserved."""
    tag = deepcopy(tag)
    _add_choices(tag, _stars(tag) if tag.tag == "rating" else options)
    paths = {
        PATH_SEPARATOR.join(choice.attrib["value"] for choice in path): path
        for path in _choices(tag)
        if not (_is_on(tag, "leafsonly") and len(path[-1]))
    }
    multiple = tag.get("choice") == "multiple"
    if len(paths) < (1 if multiple else 2):
        raise Unserved("has fewer than two choices")
    described = {name: settings.descriptions.get(name) or path[-1].get("hint", "") for name, path in paths.items()}
    return Control(
        Question(tag.get("name", ""), tuple(paths), multiple, {n: text for n, text in described.items() if text}),
        kind=tag.tag,
        to_name=to_name,
        stored={name: tuple(c.get("alias") or c.attrib["value"] for c in path) for name, path in paths.items()},
        renames=settings.renames,
        required=_is_on(tag, "required"),
    )


def classless_control(tag: Element) -> Control:
    """For a tag whose choices are not known. It reads whatever people choose."""
    question = Question(tag.attrib["name"], (), tag.get("choice") == "multiple")
    return Control(question, tag.tag, tag.attrib["toname"].partition(",")[0].strip(), stored={}, renames={})


def plain_options(options: object, depth: int = 0) -> list[Json]:
    """The choices in a task's field, with only what tells their classes."""
    listed = options if isinstance(options, list) and depth < MAX_DEPTH else []
    return [
        {name: str(option[name]) for name in ("value", "alias", "hint") if option.get(name) not in (None, "")}
        | {"children": plain_options(option.get("children"), depth + 1)}
        for option in listed
        if isinstance(option, dict) and option.get("value") not in (None, "")
    ]


def options_key(options: Sequence[Json]) -> list[tuple[str, str, object]]:
    """The same for the same classes in any order."""
    return sorted(((one["value"], one.get("alias", ""), options_key(one["children"])) for one in options), key=str)


def with_own_images(controls: Sequence[Control], named: Sequence[set[int]], slot_count: int) -> Iterator[Control]:
    """`named` holds the slots in each control's toName. Label Studio wants a name there even for a control that is
    about all the images, so a single name counts only where the config gives other images controls too.
    """
    pairs = list(zip(controls, named, strict=True))

    def elsewhere(slots: set[int]) -> list[Control]:
        return [control for control, others in pairs if others and others.isdisjoint(slots)]

    def is_repeated(control: Control, slots: set[int]) -> bool:
        return any(other.question.classes == control.question.classes for other in elsewhere(slots))

    for control, slots in pairs:
        # Beside a control that each image has, one that only this image has is likely to compare them.
        is_extra = any(others == slots and is_repeated(other, others) for other, others in pairs)
        is_own = len(slots) > 1 or is_repeated(control, slots) or (bool(elsewhere(slots)) and not is_extra)
        own = tuple(sorted(slots)) if is_own and len(slots) < slot_count else ()
        yield replace(control, question=replace(control.question, slots=own))


def _is_on(tag: Element, attribute: str) -> bool:
    return tag.get(attribute, "").lower() == "true"


def _stars(tag: Element) -> list[Json]:
    most = tag.get("maxrating", "5").strip()
    if not re.fullmatch("[0-9]{1,9}", most) or int(most) > MAX_RATING:
        raise Unserved(f"has a maxRating that is not a whole number up to {MAX_RATING}")
    return [
        {"value": str(n), "hint": f"a rating of {n} out of {most}", "children": []} for n in range(1, int(most) + 1)
    ]


def _add_choices(parent: Element, options: Sequence[Json]) -> None:
    for option in options:
        attributes = {name: text for name, text in option.items() if name != "children"}
        _add_choices(SubElement(parent, "choice", attributes), option["children"])


def _choices(parent: Element, ancestors: tuple[Element, ...] = ()) -> Iterator[tuple[Element, ...]]:
    """Each Choice below `parent`, after its ancestors."""
    for child in parent:
        is_choice = child.tag == "choice" and bool(child.get("value"))
        if is_choice:
            yield (*ancestors, child)
        yield from _choices(child, (*ancestors, child) if is_choice else ancestors)
