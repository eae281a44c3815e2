"""The kinds of job, and which of them workers can take."""

from enum import StrEnum


class Lane(StrEnum):
    """A kind of job. Each has threads or processes of its own, so that slow kinds never hold up quick ones."""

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
"""The heavy lanes, whose jobs are done as messages, in other processes."""
RECURRING_LANES = (Lane.SYNC, Lane.EMBED, Lane.ASK)
"""These start by themselves, and are tried again until they succeed. The others run on request."""
MAX_CRASHES = 3
"""Work during which its process has ended this many times is not tried again."""
