"""The names of the method's variants. Free of heavy imports, so that settings and the CLI can use them."""

from enum import StrEnum

DEFAULT_SELECTION = "srs"
# Examples in a prompt.
DEFAULT_NEIGHBOURS = 3


class Prompting(StrEnum):
    """Which examples an LMM is shown, and what it is told about them."""

    ZERO_SHOT = "zero-shot"
    RANDOM_PR = "randompr"
    TOPK_PR = "topkpr"
    SIM_TOPK_PC = "simtopkpc"
    CONTRASTIVE = "contrastive"


class Distance(StrEnum):
    COSINE = "cosine"
    EUCLIDEAN = "euclidean"
    MANHATTAN = "manhattan"


class Depth(StrEnum):
    """How much of the encoder is retrained."""

    HEAD = "head"
    BLOCKS = "blocks"
    FULL = "full"
    PAPER = "paper"
