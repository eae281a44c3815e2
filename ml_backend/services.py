"""What the web process and the worker both work with."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from aicl.encoders.presets import EncoderSpec, offered
from aicl.errors import AiclError
from aicl.lmm.models import ModelName
from ml_backend.environment import Environment
from ml_backend.label_studio.client import LabelStudio
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.downloads import Downloader
from ml_backend.project_settings import ProjectSettings
from ml_backend.store import Store
from ml_backend.store.schema import EncoderVersion, Project
from ml_backend.store.tasks import Scope


@dataclass(frozen=True)
class Setup:
    """A project as it is configured now."""

    project: Project
    settings: ProjectSettings
    config: LabellingConfig
    encoder_name: str
    encoder: EncoderSpec
    version: EncoderVersion | None

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.project.id, self.settings.borrow_from)

    @property
    def encoder_keys(self) -> list[str]:
        """The encoders that each image is embedded with."""
        return [self.encoder.key, *([self.version.key] if self.version else [])]


class Services:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.lmm = ModelName.parse(environment.lmm) if environment.lmm else None
        self.encoders = offered(environment.encoders)
        self.label_studio = LabelStudio(environment.label_studio_url, environment.api_key)
        self.downloader = Downloader(self.label_studio, environment.image_hosts)
        self.store = Store(environment.data_folder)

    def encoder_for(self, settings: ProjectSettings) -> EncoderSpec:
        name = self._encoder_name(settings)
        if name not in self.encoders:
            raise AiclError(
                f"This server offers no encoder {name!r}. Choose from {', '.join(self.encoders)}, "
                "or have the operator add it to AICL_ENCODERS."
            )
        return self.encoders[name]

    def weights_file(self, version: EncoderVersion) -> Path:
        folder = self.environment.data_folder / "encoders"
        folder.mkdir(exist_ok=True)
        return folder / f"{version.key}.safetensors"

    def setup(self, project_id: int) -> Setup:
        project = self.store.projects.get(project_id)
        settings = ProjectSettings.parse(project.settings)
        encoder = self.encoder_for(settings)
        version = self.store.versions.find(project_id, project.encoder_version)
        config = LabellingConfig.parse(project.config, settings)
        return Setup(
            project,
            settings,
            config,
            self._encoder_name(settings),
            encoder,
            version if version and version.base == encoder.key else None,
        )

    def _encoder_name(self, settings: ProjectSettings) -> str:
        return settings.encoder or next(iter(self.encoders))
