"""Pretrained models that turn images and text into vectors. Only `presets` can be imported without torch."""
