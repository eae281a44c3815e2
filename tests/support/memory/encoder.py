"""An encoder that needs no torch: an image's vector is its colours and a coarse copy of it."""

import zlib

import numpy as np
from sklearn.preprocessing import normalize


class PixelEncoder:
    side, batch_size = 8, 16

    def __init__(self, name):
        self._name = name

    def __str__(self):
        return "pixels"

    def prepare(self, picture):
        red, green, blue = np.asarray(picture, np.float32).reshape(-1, 3).T / 255
        colours = [(red - blue > 0.5).mean(), (blue - red > 0.5).mean(), green.mean() / 10, 0.1]
        return np.array(colours), np.asarray(picture.convert("L").resize((8, 8)), np.float32).ravel() + 1

    def embed(self, images):
        colours, coarse = map(normalize, zip(*images, strict=True))
        return {self._name: colours, "coarse": coarse}


class PixelModels:
    """In place of `ml_backend.work.models.Models`."""

    def __init__(self):
        self.loaded = []

    def encoder(self, spec):
        self.loaded.append(spec)
        return PixelEncoder(spec.models[0])

    def embed_texts(self, _model, texts):
        """Noise, so guesses from class names are as poor as they can be on specialist images."""
        return normalize([np.random.default_rng(zlib.crc32(text.encode())).normal(size=4) for text in texts])
