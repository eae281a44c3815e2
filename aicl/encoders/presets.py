"""The encoders on offer, by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from aicl import plugins
from aicl.errors import AiclError

CLIP = "open_clip:ViT-B-32-quickgelu/openai"
# At the end of a model's name, it allows 8-bit arithmetic.
INT8 = "~int8"
PRESETS = {
    "clip-dino": f"{CLIP}+timm:vit_small_patch14_dinov2.lvd142m",
    "clip": CLIP,
    "fast": f"{CLIP}~160{INT8}",
    "siglip2": "open_clip:ViT-B-16-SigLIP2/webli",
    "clip-l14": "open_clip:ViT-L-14/laion2b_s32b_b82k",
    "vit-l16": "timm:vit_large_patch16_224.augreg_in21k",
    "dino-b16": "timm:vit_base_patch16_224.dino",
}
# Raise it when a change to preprocessing or to the views makes cached vectors stale.
REVISION = 2


@dataclass(frozen=True)
class EncoderSpec:
    """One or more models, each `open_clip:ARCHITECTURE/WEIGHTS`, `timm:NAME`, or either library's name followed by
    `hf-hub:REPOSITORY` or `local-dir:FOLDER`. `~160` after one runs it on pictures of that side, and `~int8` after
    that in 8-bit integers where those are faster. A plug-in's models have its own prefix.
    """

    models: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """A preset's name, or models joined by `+`."""
        models = tuple(PRESETS.get(text, text).split("+"))
        if text not in PRESETS and not all(prefix_of(model) in plugins.names(plugins.ENCODERS) for model in models):
            raise AiclError(
                f"{text!r} names no encoder. Choose from {', '.join(PRESETS)}, "
                "write open_clip:ARCHITECTURE/WEIGHTS or timm:NAME, or install the plug-in that provides it."
            )
        return cls(models)

    @property
    def key(self) -> str:
        """Names its vectors in a cache."""
        return f"{'+'.join(self.models)}@{REVISION}"

    @property
    def language_model(self) -> str | None:
        """The model, if any, whose text vectors can be compared with its image vectors."""
        # SigLIP's tokenizer needs the `transformers` package, which nothing else here does.
        return next((model for model in self.models if model.startswith("open_clip:") and "SigLIP" not in model), None)

    @property
    def can_be_fine_tuned(self) -> bool:
        """Whether the weights of its first model can be retrained. A head can be trained on any encoder."""
        return prefix_of(self.models[0]) in ("open_clip", "timm")

    @property
    def text_model(self) -> str:
        return with_side(self.language_model or CLIP)[0]

    @property
    def text_key(self) -> str:
        return f"text:{self.text_model}@{REVISION}"


def with_side(model: str) -> tuple[str, int | None]:
    """The model's name, and the side in pixels that it is to be run at, if that is given."""
    name, _, side = (model := model.removesuffix(INT8)).rpartition("~")
    return (name, int(side)) if name and side.isdecimal() else (model, None)


def prefix_of(model: str) -> str:
    """It names the plug-in that loads the model."""
    return model.partition(":")[0] if ":" in model else ""


def offered(entries: Sequence[str]) -> dict[str, EncoderSpec]:
    """Read a list of presets and `NAME=MODELS` entries. The first is the default; an empty list offers the presets."""
    pairs = (entry.split("=", 1) for entry in entries or PRESETS)
    return {pair[0].strip(): EncoderSpec.parse(pair[-1].strip()) for pair in pairs}
