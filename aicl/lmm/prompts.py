"""The wording of a prompt, and the schema of its answer."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from aicl.questions import NONE_OF_THESE, Label, Labels, Question
from aicl.strategies import Prompting

# The longest side of an image in a prompt, in pixels.
IMAGE_SIDE = 768
# Of a task with more images than this, that many are shown, evenly spaced.
MOST_IMAGES_OF_A_TASK = 20
# Providers refuse more in one request, so the furthest examples are left out.
MOST_IMAGES = 100
QUERY_HEADINGS = {"image": "Query image:", "case": "Query case:"}


@dataclass(frozen=True)
class Album[Picture]:
    """The images of a task that has several, each after its slot."""

    images: Sequence[tuple[int, Picture]]

    def __len__(self) -> int:
        """The number that a prompt shows."""
        return min(len(self.images), MOST_IMAGES_OF_A_TASK)

    def parts(self, slot_names: Sequence[str]) -> Iterator[str | Picture]:
        slots = [slot for slot, _ in self.images]
        for index in (number * len(slots) // len(self) for number in range(len(self))):
            slot, picture = self.images[index]
            place = f", {slots[: index + 1].count(slot)} of {slots.count(slot)}" if slots.count(slot) > 1 else ""
            yield from (f"{_quoted(slot_names[slot])}{place}:", picture)


@dataclass(frozen=True)
class Case[Picture]:
    """An image, the question that came with it if any, and its labels if it is an example."""

    picture: Picture | Album[Picture]
    text: str = ""
    labels: Labels | None = None


@dataclass(frozen=True)
class Brief:
    """The part of a prompt that is the same for every image."""

    questions: tuple[Question, ...]
    instructions: str = ""
    prompting: Prompting = Prompting.SIM_TOPK_PC
    slots: tuple[str, ...] = ()
    """Where tasks have several images, the name of each slot."""

    @property
    def _unit(self) -> str:
        return "case" if self.slots else "image"

    def prompt[Picture](self, examples: Sequence[Case[Picture]], query: Case[Picture]) -> list[str | Picture]:
        """Text and pictures in turn, the query's last. `examples` come nearest first."""
        parts: list[str | Picture] = [self._task()]
        room = MOST_IMAGES - _image_count(query)
        for number, example in enumerate(examples, 1):
            if (room := room - _image_count(example)) < 0:
                break
            parts += [f"{self._unit.title()} {number}:", *self._pictures(example), self._statement(number, example)]
        return [*parts, QUERY_HEADINGS[self._unit], *self._pictures(query), self._request(query)]

    def _pictures[Picture](self, case: Case[Picture]) -> list[str | Picture]:
        return list(case.picture.parts(self.slots)) if isinstance(case.picture, Album) else [case.picture]

    def suffix(self, question: Question, separator: str) -> str:
        """What tells a question's answer field from the others', if there are others."""
        return f"{separator}{self.questions.index(question) + 1}" if len(self.questions) > 1 else ""

    def schema(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for question in self.questions:
            one = {"type": "string", "enum": list(question.classes)}
            fields[f"answer{self.suffix(question, '_')}"] = (
                {"type": "array", "items": one} if question.multiple else one
            )
        fields |= {"confidence": {"type": "number"}, "reasoning": {"type": "string"}}
        return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}

    def _task(self) -> str:
        lines = [f"Classify the query {self._unit}, which is the last {self._unit} in this message."]
        if self.slots:
            lines.append("A case is one or more named images, which are judged together.")
        if self.instructions:
            lines.append(f"The project's instructions: {self.instructions}")
        for question in self.questions:
            about = f" for answer{self.suffix(question, ' ')} ({question.name})" if len(self.questions) > 1 else ""
            if question.slots and self.slots:
                about += f", going by {' and '.join(_quoted(self.slots[slot]) for slot in question.slots)}"
            how_many = "every class that applies" if question.multiple else "exactly one class"
            lines.append(f"Choose {how_many}{about}:")
            for name in question.classes:
                description = question.descriptions.get(name)
                lines.append(f"- {_quoted(name)}: {description}" if description else f"- {_quoted(name)}")
        return "\n".join(lines)

    def _statement[Picture](self, number: int, example: Case[Picture]) -> str:
        labels, unit = example.labels or {}, self._unit
        label = "; ".join(
            (f"{question.name}: " if len(self.questions) > 1 else "") + _quoted_classes(labels[question.name])
            for question in self.questions
            if question.name in labels
        )
        asked = f"The question for {unit} {number} was {_quoted(example.text)}. " if example.text else ""
        if self.prompting in (Prompting.RANDOM_PR, Prompting.TOPK_PR):
            return f"{asked}Its label: {label}."
        by_experts = f"{asked}Domain experts have labelled {unit} {number} as {label}."
        if self.prompting is Prompting.CONTRASTIVE:
            return f"{by_experts} It is shown for comparison, and need not resemble the query {unit}."
        return f"{by_experts} {unit.title()} {number} is similar to the query {unit}."

    def _request[Picture](self, query: Case[Picture]) -> str:
        lines = [f"The question for the query {self._unit} is {_quoted(query.text)}."] if query.text else []
        lines.append("Reply with these fields and nothing else:")
        for question in self.questions:
            wanted = f"the classes, separated by semicolons, or {NONE_OF_THESE}" if question.multiple else "the class"
            lines.append(f"Answer Choice{self.suffix(question, ' ')}: [{wanted}]")
        return "\n".join([*lines, "Confidence Score: [a number from 0 to 1]", "Reasoning: [one short sentence]"])


def query_start(prompt: Sequence[object]) -> int:
    """The index of the part from which on the pictures are the query's."""
    return max((index for index, part in enumerate(prompt) if part in QUERY_HEADINGS.values()), default=0)


def _image_count[Picture](case: Case[Picture]) -> int:
    return len(case.picture) if isinstance(case.picture, Album) else 1


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _quoted_classes(label: Label) -> str:
    return " and ".join(map(_quoted, label)) or NONE_OF_THESE
