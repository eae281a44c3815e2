"""Labelling-config templates."""

from collections.abc import Sequence
from importlib.resources import files
from xml.etree.ElementTree import SubElement, indent, tostring

from defusedxml.ElementTree import fromstring


def template(name: str, classes: Sequence[str] | None = None) -> str:
    """The XML of a template, with `classes` in place of those of its first Choices tag."""
    xml = files(__name__).joinpath(f"{name}.xml").read_text(encoding="utf-8")
    if classes is None:
        return xml
    root = fromstring(xml)
    choices = next(root.iter("Choices"))
    del choices[:]
    for value in classes:
        SubElement(choices, "Choice", value=value)
    indent(root)
    return tostring(root, encoding="unicode")
