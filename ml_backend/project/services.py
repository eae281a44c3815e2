"""What the web process and the worker both work with."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from aicl.encoders.presets import EncoderSpec, offered
from aicl.errors import AiclError
from aicl.lmm.models import ModelName
from ml_backend.config.environment import Environment
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.coordination.local import Doorbell, Throttle
from ml_backend.coordination.shared import SharedDoorbell, SharedThrottle, check_redis
from ml_backend.label_studio.client import MODEL_VERSION, LabelStudio, LabelStudioUnreachable
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.downloads import Downloader
from ml_backend.store import Store
from ml_backend.store.schema import EncoderVersion, Project
from ml_backend.store.table import Clock
from ml_backend.store.tasks import Scope

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    """A project as it is configured now."""

    project: Project
    settings: ProjectSettings
    config: LabellingConfig
    encoder_name: str
    encoder: EncoderSpec
    version: EncoderVersion | None
    lenders: list[int]
    """Those named in `borrow_from` that are connected, in the same Label Studio."""

    @cached_property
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

    @property
    def encoder_order(self) -> dict[str, str]:
        """Lets a worker check that it means the same by the encoder's name."""
        return {"encoder": self.encoder_name, "models": self.encoder.key}


def open_store(environment: Environment, on_wake: Callable[[], None] = lambda: None, clock: Clock = time.time) -> Store:
    if environment.database_url:
        return Store(environment.database_url.get_secret_value(), on_wake, clock)
    environment.store_file.touch(0o600)
    return Store(environment.store_file, on_wake, clock)


class Services:
    def __init__(self, environment: Environment, clock: Clock = time.time) -> None:
        self.environment, self.clock = environment, clock
        self.lmm = ModelName.parse(environment.lmm) if environment.lmm else None
        self.encoders = offered(environment.encoders)
        self.label_studio = LabelStudio(environment.label_studio_url, environment.api_key)
        self.downloader = Downloader(self.label_studio, environment.image_hosts, environment.browser_url)
        self._redis_url = environment.redis_url.get_secret_value() if environment.redis_url else None
        self.doorbell = SharedDoorbell(self._redis_url) if self._redis_url else Doorbell()
        self.store = open_store(environment, self.doorbell.ring, clock)

    def check_servers(self) -> None:
        """A Label Studio that is down may only be starting."""
        if self._redis_url:
            check_redis(self._redis_url)
        try:
            self.label_studio.check_access()
        except LabelStudioUnreachable as error:
            log.warning("%s", error)

    def new_throttle(self) -> Throttle:
        limits = self.environment.lmm_concurrency, self.environment.lmm_rate
        return SharedThrottle(self._redis_url, *limits) if self._redis_url else Throttle(*limits)

    def encoder_for(self, settings: ProjectSettings) -> EncoderSpec:
        name = self._encoder_name(settings)
        if name not in self.encoders:
            raise AiclError(
                f"This server offers no encoder {name!r}. Choose from {', '.join(self.encoders)}, "
                "or have the operator add it to AICL_ENCODERS."
            )
        return self.encoders[name]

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
            [lender for lender in settings.borrow_from if self.can_lend(lender, project.organization)],
        )

    def can_lend(self, project_id: int, organization: str | None) -> bool:
        lender = self.store.projects.find(project_id)
        return lender is not None and lender.backend_url is not None and lender.organization == organization

    def lets_images_out(self, project_id: int) -> bool:
        """Whether a project's images may go to the LMM, also as examples in another project's prompts."""
        project = self.store.projects.find(project_id)
        return bool(project and project.backend_url and ProjectSettings.parse(project.settings).lmm_share)

    def _encoder_name(self, settings: ProjectSettings) -> str:
        return settings.encoder or next(iter(self.encoders))
