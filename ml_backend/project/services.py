"""What every process of the backend works with."""

import logging
import time

from aicl.encoders.presets import EncoderSpec, offered
from aicl.errors import AiclError
from ml_backend.config.environment import Environment
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.engine.decoder import Decoder, IsolatedDecoder
from ml_backend.label_studio.client import LabelStudio, LabelStudioUnreachable
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.downloads import Downloader
from ml_backend.planning.setup import Setup
from ml_backend.store import open_store
from ml_backend.store.table import Clock

log = logging.getLogger(__name__)


class Services:
    def __init__(self, environment: Environment, clock: Clock = time.time, decoder: Decoder | None = None) -> None:
        self.environment, self.clock = environment, clock
        self.lmm = environment.lmm_name
        self.encoders = offered(environment.encoders)
        self.label_studio = LabelStudio(environment.label_studio_url, environment.api_key)
        self.downloader = Downloader(self.label_studio, environment.image_hosts, environment.browser_url)
        self.decoder = decoder or IsolatedDecoder()
        self.store = open_store(environment, clock)

    def check_label_studio(self) -> None:
        """One that is down may only be starting."""
        try:
            self.label_studio.check_access()
        except LabelStudioUnreachable as error:
            log.warning("%s", error)

    def encoder_for(self, settings: ProjectSettings) -> EncoderSpec:
        name = self._encoder_name(settings)
        if name not in self.encoders:
            raise AiclError(
                f"This server offers no encoder {name!r}. Choose from {', '.join(self.encoders)}. "
                "Or have the operator add it to AICL_ENCODERS."
            )
        return self.encoders[name]

    def setup(self, project_id: int) -> Setup:
        project = self.store.projects.get(project_id)
        settings = ProjectSettings.parse(project.settings)
        encoder = self.encoder_for(settings)
        version = self.store.versions.find(project_id, project.encoder_version)
        config = LabellingConfig.parse(project.mirror.config, settings)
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
