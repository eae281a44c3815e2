"""The models that a worker holds in memory. Only this part of embedding needs torch."""

import logging
from functools import cache, lru_cache, partial

from aicl.cci.networks import Head, Tower
from aicl.encoders.encoder import Encoder, TextEncoder
from aicl.encoders.presets import EncoderSpec
from ml_backend.project.services import Services

log = logging.getLogger(__name__)


class Models:
    def __init__(self, services: Services) -> None:
        self._versions, self._device = services.store.versions, services.environment.device
        self.encoder = cache(self._load_encoder)
        self.text_encoder = lru_cache(1)(partial(TextEncoder, device=self._device))
        self.tower = lru_cache(2)(self._load_tower)

    def head(self, key: str) -> Head:
        return Head.load(self._versions.weights(key))

    def _load_encoder(self, spec: EncoderSpec) -> Encoder:
        encoder = Encoder.load(spec, self._device)
        log.info("Loaded the encoder %s on %s", "+".join(spec.models), encoder)
        return encoder

    def _load_tower(self, base: EncoderSpec, key: str) -> Encoder:
        return Encoder([Tower.load(base.models[0], self._versions.weights(key))], self._device)
