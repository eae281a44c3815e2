import gc
import weakref
from types import SimpleNamespace

import pytest

from aicl.encoders.loading import load_text_encoder
from aicl.encoders.presets import CLIP
from ml_backend.work import models
from tests.support.users import eventually


@pytest.mark.torch
def test_a_text_model_is_kept_while_it_is_used_and_then_freed(monkeypatch, request):
    loaded = []

    def load(model, device):
        encoder = load_text_encoder(model, device)
        loaded.append(weakref.ref(next(encoder._model.parameters())))
        return encoder

    monkeypatch.setattr(models, "load_text_encoder", load)
    services = SimpleNamespace(store=SimpleNamespace(versions=None), environment=SimpleNamespace(device="cpu"))
    held = models.Models(services)
    # An idle process never collects cycles.
    gc.disable()
    request.addfinalizer(gc.enable)
    held.embed_texts(CLIP, ["a forest"])
    monkeypatch.setattr(models, "TEXT_MODEL_SECONDS", 0.1)
    held.embed_texts(CLIP, ["a river"])
    [weights] = loaded
    eventually(lambda: weights() is None, 10)
