"""The wording of a prompt, and the schema of its answer."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from aicl.questions import NONE_OF_THESE, Label, Labels, Question
from aicl.strategies import Prompting

Picture = TypeVar("Picture")

# The longest side of an image in a prompt, in pixels.
IMAGE_SIDE = 768


@dataclass(frozen=True)
class Case(Generic[Picture]):
    """An image, the question that came with it if any, and its labels if it is an example."""

    picture: Picture
    text: str = ""
    labels: Labels | None = None


@dataclass(frozen=True)
class Brief:
    """The part of a prompt that is the same for every image."""

    questions: tuple[Question, ...]
    instructions: str = ""
    prompting: Prompting = Prompting.SIM_TOPK_PC

    def prompt(self, examples: Sequence[Case[Picture]], query: Case[Picture]) -> list[str | Picture]:
        """Text and pictures in turn, the query's picture last. `examples` come nearest first."""
        parts: list[str | Picture] = [self._task()]
        for number, example in enumerate(examples, 1):
            parts += [f"Image {number}:", example.picture, self._statement(number, example)]
        return [*parts, "Query image:", query.picture, self._request(query)]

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
        lines = ["Classify the query image, which is the last image in this message."]
        if self.instructions:
            lines.append(f"The project's instructions: {self.instructions}")
        for question in self.questions:
            about = f" for answer{self.suffix(question, ' ')} ({question.name})" if len(self.questions) > 1 else ""
            how_many = "every class that applies" if question.multiple else "exactly one class"
            lines.append(f"Choose {how_many}{about}:")
            for name in question.classes:
                description = question.descriptions.get(name)
                lines.append(f"- {_quoted(name)}: {description}" if description else f"- {_quoted(name)}")
        return "\n".join(lines)

    def _statement(self, number: int, example: Case[Picture]) -> str:
        labels = example.labels or {}
        label = "; ".join(
            (f"{question.name}: " if len(self.questions) > 1 else "") + _quoted_classes(labels[question.name])
            for question in self.questions
            if question.name in labels
        )
        asked = f"The question for image {number} was {_quoted(example.text)}. " if example.text else ""
        if self.prompting in (Prompting.RANDOM_PR, Prompting.TOPK_PR):
            return f"{asked}Its label: {label}."
        by_experts = f"{asked}Domain experts have labelled image {number} as {label}."
        if self.prompting is Prompting.CONTRASTIVE:
            return f"{by_experts} It is shown for comparison, and need not resemble the query image."
        return f"{by_experts} Image {number} is similar to the query image."

    def _request(self, query: Case[Picture]) -> str:
        lines = [f"The question for the query image is {_quoted(query.text)}."] if query.text else []
        lines.append("Reply with these fields and nothing else:")
        for question in self.questions:
            wanted = f"the classes, separated by semicolons, or {NONE_OF_THESE}" if question.multiple else "the class"
            lines.append(f"Answer Choice{self.suffix(question, ' ')}: [{wanted}]")
        return "\n".join([*lines, "Confidence Score: [a number from 0 to 1]", "Reasoning: [one short sentence]"])


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _quoted_classes(label: Label) -> str:
    return " and ".join(map(_quoted, label)) or NONE_OF_THESE
