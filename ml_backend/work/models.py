"""The models that a worker holds in memory."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from cachetools import LRUCache, cached

from aicl.encoders.interface import ImageEncoder
from aicl.encoders.loading import load_encoder, load_head, load_text_encoder, load_tower
from aicl.encoders.presets import EncoderSpec
from aicl.questions import Floats
from ml_backend.project.services import Services

log = logging.getLogger(__name__)


# Of each kind. Loading another unloads the one that has been unused longest.
LOADED_MODELS = 2
# Most projects need a text model once, for their class names, so it is unloaded when unused for this long.
TEXT_MODEL_SECONDS = 60


class Models:
    def __init__(self, services: Services) -> None:
        self._versions, self._device = services.store.versions, services.environment.device
        self.encoder = _kept(self._load_encoder)
        self.tower = _kept(self._load_tower)
        self._text_encoder = _kept(partial(load_text_encoder, device=self._device))
        self._unloading: threading.Timer | None = None

    def embed_texts(self, model: str, texts: list[str]) -> Floats:
        self._postpone_unloading()
        return self._text_encoder(model).embed(texts)

    def apply_head(self, key: str, views: dict[str, Floats]) -> dict[str, Floats]:
        return load_head(self._versions.weights(key)).embed(views)

    def _postpone_unloading(self) -> None:
        if self._unloading:
            self._unloading.cancel()
        unload = self._text_encoder.cache_clear  # type: ignore[attr-defined]
        self._unloading = timer = threading.Timer(TEXT_MODEL_SECONDS, unload)
        timer.daemon = True
        timer.start()

    def _load_encoder(self, spec: EncoderSpec) -> ImageEncoder:
        encoder = load_encoder(spec, self._device)
        log.info("Loaded the encoder %s on %s", "+".join(spec.models), encoder)
        return encoder

    def _load_tower(self, base: EncoderSpec, key: str) -> ImageEncoder:
        return load_tower(base, self._versions.weights(key), self._device)


def _kept[Function: Callable[..., Any]](load: Function) -> Function:
    """A second thread that wants a model which is being loaded waits for it."""
    return cast(Function, cached(LRUCache(LOADED_MODELS), condition=threading.Condition())(load))
