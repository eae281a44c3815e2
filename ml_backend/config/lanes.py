"""The kinds of job, and which processes take them."""

from enum import StrEnum


class Lane(StrEnum):
    """A kind of job. Each has threads of its own, so that slow kinds never hold up quick ones."""

    SYNC = "sync"
    EMBED = "embed"
    ASK = "ask"
    DRY_RUN = "dry_run"
    TRAIN = "train"
    INSIGHTS = "insights"
    LOAD = "load"


class Work(StrEnum):
    """What `aicl worker` can take over. The other lanes stay with `aicl serve`, which holds the pools in memory."""

    GPU = "gpu"
    LMM = "lmm"


WORK_OF_LANE = {Lane.EMBED: Work.GPU, Lane.TRAIN: Work.GPU, Lane.ASK: Work.LMM}
RECURRING_LANES = (Lane.SYNC, Lane.EMBED, Lane.ASK)
SHARED_LANES = (Lane.EMBED, Lane.ASK)
"""Any number of workers join a run of these, each claiming its own images or requests."""
