"""Reading a reply, whether it is JSON or the papers' text format. Nothing is guessed from free prose."""

import json
import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from aicl.lmm.prompts import Brief
from aicl.questions import NONE_OF_THESE, Label, Question

# An answer's reasoning is cut to this many characters.
MAX_REASON_LENGTH = 600
WRAPPING = " \t\r\n[]\"'`*.“”"
TEXT_FIELD = re.compile(
    r"^[ \t*#>-]{0,8}(answer|confidence|reasoning)(?: choice| score)?(?: (\d+))?[ *]{0,4}:[\s*]*(.*)",
    re.IGNORECASE | re.MULTILINE,
)


class Failure(StrEnum):
    """Why a request gave no label."""

    REFUSED = "refused or blocked"
    EMPTY = "empty answer"
    CUT_OFF = "cut off"
    NO_ANSWER = "no class named"
    OFF_LIST = "off-list answer"
    REJECTED = "request rejected"
    SERVER_ERROR = "server error"
    UNREADABLE = "image unreadable"


@dataclass(frozen=True)
class Answer:
    """Labels for every question, or else a failure."""

    labels: dict[str, Label] = field(default_factory=dict)
    confidence: float | None = None
    reason: str = ""
    failure: Failure | None = None


def read_reply(reply: str, brief: Brief) -> Answer:
    reply = re.sub(r"\A\s*<think>.*?</think>", "", reply, flags=re.DOTALL).strip()
    if not reply:
        return Answer(failure=Failure.EMPTY)
    fields = _json_fields(reply) or _text_fields(reply)
    labels = {}
    for question in brief.questions:
        given = fields.get(f"answer{brief.suffix(question, '_')}")
        # Small models often reply with the bare class.
        label = _label(reply if not fields and len(brief.questions) == 1 else given, question)
        if label is None:
            return Answer(failure=Failure.NO_ANSWER if given is None else Failure.OFF_LIST)
        labels[question.name] = label
    reason = " ".join(str(fields.get("reasoning") or "").split()).strip("[]* ")[:MAX_REASON_LENGTH]
    # A lone surrogate is valid in JSON, and could not be stored.
    return Answer(labels, _confidence(fields.get("confidence")), reason.encode(errors="replace").decode())


def _json_fields(reply: str) -> dict[str, Any]:
    try:
        fields = json.loads(reply.removeprefix("```json").strip("`"))
    except ValueError, RecursionError:
        return {}
    if not isinstance(fields, dict):
        return {}
    return {re.sub(r"[ _](choice|score)", "", name.lower()).replace(" ", "_"): value for name, value in fields.items()}


def _text_fields(reply: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, number, value in TEXT_FIELD.findall(reply):
        key = name.lower() + (f"_{number}" if number else "")
        contradicts = key.startswith("answer") and _plain(fields.get(key, value)) != _plain(value)
        fields[key] = "" if contradicts else value
    return fields


def _plain(text: str) -> str:
    return " ".join(text.strip(WRAPPING).replace("_", " ").split()).casefold()


def _class_named(given: object, question: Question) -> str | None:
    text = {True: "yes", False: "no"}[given] if isinstance(given, bool) else str(given)
    for spelling in (str.strip, lambda name: name.strip(WRAPPING), _plain):
        matches = [name for name in question.classes if spelling(name) == spelling(text) != ""]
        if len(matches) == 1:
            return matches[0]
    return None


def _label(given: object, question: Question) -> Label | None:
    if given is None:
        return None
    if not isinstance(given, list):
        if name := _class_named(given, question):
            return (name,)
        if _plain(str(given)) in (NONE_OF_THESE, "none"):
            return () if question.multiple else None
        given = re.split(";" if ";" in str(given) else ",", str(given))
    names = {_class_named(part, question) for part in given}
    if None in names or not (question.multiple or len(names) == 1):
        return None
    return tuple(name for name in question.classes if name in names)


def _confidence(given: object) -> float | None:
    """From 0 to 1. Models also answer in percent."""
    match = re.match(r"[\s\[*]*(\d*\.?\d+) ?(%?)", str(given)[:40])
    if not match:
        return None
    number = float(match[1])
    number = number / 100 if match[2] or number > 1 else number
    return number if number <= 1 else None
