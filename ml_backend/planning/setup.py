from dataclasses import dataclass
from functools import cached_property

from aicl.encoders.presets import EncoderSpec
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.config import LabellingConfig, TaskChoices
from ml_backend.label_studio.config_history import ConfigHistory
from ml_backend.label_studio.names import MODEL_VERSION
from ml_backend.reports.status import Status
from ml_backend.store.rows import Scope
from ml_backend.store.schema import EncoderVersion, Project


@dataclass(frozen=True)
class Setup:
    """A project as it is configured now."""

    project: Project
    settings: ProjectSettings
    written_config: LabellingConfig
    """Without the choices that it reads from the tasks."""
    encoder_name: str
    encoder: EncoderSpec
    version: EncoderVersion | None
    lenders: list[int]
    """Those named in `borrow_from` that are connected, in the same Label Studio."""

    @cached_property
    def config(self) -> LabellingConfig:
        if not self.written_config.choice_fields:
            return self.written_config
        return LabellingConfig.parse(self.project.mirror.config, self.settings, self.task_choices)

    @property
    def task_choices(self) -> dict[str, TaskChoices]:
        return {name: TaskChoices(**found) for name, found in (self.project.mirror.task_choices or {}).items()}

    @property
    def config_history(self) -> ConfigHistory:
        return ConfigHistory.model_validate(self.project.mirror.config_history or {})

    @property
    def last_status(self) -> Status:
        """As the last sync pass reported it."""
        return Status.model_validate(self.project.report.status or {"project": self.project.id})

    @property
    def scope(self) -> Scope:
        return Scope(self.project.id, self.lenders)

    @property
    def encoder_keys(self) -> list[str]:
        """The encoders that each image is embedded with."""
        return [self.encoder.key, *([self.version.key] if self.version else [])]

    @property
    def model_version(self) -> str:
        """As exports give it."""
        return f"{MODEL_VERSION}/{self.encoder_name}/{self.version.number if self.version else 0}"

    @property
    def text_key(self) -> str:
        return f"{self.encoder.text_key} of project {self.project.id}"
