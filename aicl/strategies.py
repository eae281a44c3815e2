"""The names of the method's variants. Free of heavy imports, so that settings and the CLI can use them."""

from enum import StrEnum

DEFAULT_SELECTION = "srs"
# Examples in a prompt.
DEFAULT_NEIGHBOURS = 3


# The share of the images that experts label first, unless a budget is set.
DEFAULT_BUDGET_SHARE = 0.1
# The fewest and the most labels that this comes to.
DEFAULT_BUDGET_RANGE = (10, 200)


def default_budget(images: int) -> int:
    least, most = DEFAULT_BUDGET_RANGE
    return min(max(round(images * DEFAULT_BUDGET_SHARE), least), most)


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
