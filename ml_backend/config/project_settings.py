"""A manager's settings for one project, kept as the backend's "extra params" in Label Studio."""

import json
import math
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from aicl import plugins
from aicl.errors import AiclError
from aicl.strategies import DEFAULT_NEIGHBOURS, DEFAULT_SELECTION, Depth, Distance, Prompting, default_budget
from ml_backend.config.environment import describe_invalid, split_commas

# Of the extra params, in characters.
MAX_LENGTH = 200_000


def _percentage(value: object) -> float | None:
    match = re.fullmatch(r"\s*(\d{1,3}(?:[.,]\d+)?)\s*%\s*", value) if isinstance(value, str) else None
    return float(match[1].replace(",", ".")) if match else None


def _budget(value: object) -> int | str | None:
    percent = _percentage(value)
    if percent is not None and percent <= 100:
        return f"{percent:g}%"
    if re.fullmatch(r"\d{1,9}", str(value).strip()):
        return int(str(value))
    if value is None:
        return None
    raise ValueError('must be a count such as 70 or a percentage such as "10%"')


def share_or_percentage(value: object) -> object:
    percent = _percentage(value)
    if percent is None and isinstance(value, str) and re.fullmatch(r"\s*[1-9]\d(?:[.,]\d+)?\s*", value):
        raise ValueError(f"write it as a percentage, {value.strip()}%, or as a share of 1")
    return value if percent is None else round(percent / 100, 10)


def _installed_selector(name: str) -> str:
    if name not in (installed := plugins.names(plugins.SELECTORS)):
        raise ValueError(f"must be one of {', '.join(installed)}")
    return name


Share = Annotated[float, BeforeValidator(share_or_percentage)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class ProjectSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    target: Annotated[float | None, BeforeValidator(share_or_percentage)] = Field(
        None,
        ge=0.5,
        le=1,
        description="How much of the whole set must be right, such as 95%. Experts label until it is.",
    )
    confidence: Share = Field(
        0.95, ge=0.5, le=0.9999, description="The chance that a finished set does meet its target."
    )
    recall: dict[str, Annotated[Share, Field(gt=0, le=1)]] = Field(
        {}, description="For a target: how much of a class must be found, such as melanoma=90%."
    )
    budget: Annotated[int | str | None, BeforeValidator(_budget)] = Field(
        None, description="Expert labels wanted: a count, or a percentage of the tasks. Default: 10%, from 10 to 200."
    )
    selection: Annotated[str, AnyCase, AfterValidator(_installed_selector)] = Field(
        DEFAULT_SELECTION, description="How picks are chosen: srs, srs-paper, random, begin, or a plug-in's name."
    )
    batches: int = Field(1, ge=1, le=1000, description="How many first batches srs-paper spends the budget on.")
    preannotate_now: bool = Field(False, description="Pre-annotate without waiting for the budget to be spent.")
    encoder: str | None = Field(None, description="One of the encoders that the server offers. Default: its first.")
    question_field: str | None = Field(
        None, description="The task field with a question about the image. Default: question, if the config shows it."
    )
    domain_field: str | None = Field(
        None, description="The task field that names the image's origin. Default: domain, hospital, scanner or site."
    )
    group_field: str | None = Field(
        None, description="The task field, such as the patient, whose tasks are never used to judge each other."
    )
    borrow_from: Annotated[list[int], BeforeValidator(split_commas)] = Field(
        [], max_length=50, description="Ids of connected projects whose examples are used too."
    )
    renames: dict[str, str] = Field(
        {},
        description="For each class that has left the config, the class that its labels count as. See `aicl rename`.",
    )
    training_depth: Annotated[Depth | None, AnyCase] = Field(
        None, description="What retraining changes: head, blocks, full or paper. Default: head."
    )

    prompting: Annotated[Prompting, AnyCase] = Field(
        Prompting.SIM_TOPK_PC, description="The LMM's prompt: simtopkpc, topkpr, randompr, contrastive or zero-shot."
    )
    neighbours: int = Field(DEFAULT_NEIGHBOURS, ge=1, le=16, description="Examples in each prompt.")
    distance: Annotated[Distance, AnyCase] = Field(
        Distance.COSINE, description="How the nearest examples are found: cosine, euclidean or manhattan."
    )
    instructions: str = Field("", max_length=10_000, description="For the LMM. Default: the annotators' instructions.")
    descriptions: dict[str, Annotated[str, Field(max_length=2000)]] = Field(
        {}, description="What each class looks like. Default: the Choice's hint."
    )
    lmm_share: Share = Field(
        1, ge=0, le=1, description="The least certain share of the tasks that goes to the LMM. 0 sends nothing."
    )
    spend_cap: float = Field(5, ge=0, description="The most that the project may spend on the LMM, in US dollars.")
    request_cap: int = Field(2000, ge=0, description="The most requests to an LMM whose price is unknown.")

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = {name.strip().lower().replace("-", "_"): value for name, value in values.items()}
        if unknown := values.keys() - cls.model_fields.keys():
            raise ValueError(f"there is no setting {min(unknown)!r}; choose from {', '.join(cls.model_fields)}")
        return values

    @model_validator(mode="after")
    def _recall_has_a_target(self) -> Self:
        if self.recall and self.target is None:
            raise ValueError("recall needs a target too, such as 95%")
        return self

    @classmethod
    def parse(cls, extra_params: object) -> Self:
        """Read extra params, which are text when typed in Label Studio and may be an object when set by its API."""
        values = extra_params or {}
        if isinstance(values, str):
            if len(values) > MAX_LENGTH:
                raise AiclError(f"The extra params are longer than {MAX_LENGTH:,} characters. Shorten them.")
            try:
                values = json.loads(values.strip() or "{}")
            except (ValueError, RecursionError) as error:
                raise AiclError(f'The extra params are not JSON ({error}). Write them as {{"budget": 70}}.') from None
        if not isinstance(values, dict):
            raise AiclError('The extra params must be a JSON object. Write them as {"budget": 70}.')
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise AiclError(f"Correct the project's settings: {describe_invalid(error)}.") from None

    def changed(self, changes: dict[str, Any]) -> Self:
        """Apply `changes`, in which None restores a default. Mappings are merged, and an empty entry is removed."""
        values = {**self.model_dump(), **changes}
        for name in ("descriptions", "recall", "renames"):
            merged = {**getattr(self, name), **(changes.get(name) or {})}
            values[name] = {key: text for key, text in merged.items() if text}
        if changes.get("target", True) is None or changes.get("recall", True) is None:
            values["recall"] = {}
        return self.parse({name: value for name, value in values.items() if value is not None})

    def as_extra_params(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def budget_for(self, tasks: int) -> int:
        """The number of expert labels wanted in a project of that many tasks."""
        if isinstance(self.budget, int):
            return self.budget
        if self.budget is None:
            return default_budget(tasks)
        return math.ceil(round(tasks * float(self.budget.removesuffix("%")) / 100, 6))
