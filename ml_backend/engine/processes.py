"""Settings for the backend's processes."""

import ctypes
import gc
import os
import platform
import threading
import time

from ml_backend.config.environment import Environment
from ml_backend.config.logs import configure_logging

# How much lower a background process's priority is than its parent's. So Label Studio's and our replies come first,
# then picks, and then embedding and training.
NICENESS = 5
# A pass over a large project makes many objects and no cycles, so the garbage collector waits for this many.
OBJECTS_PER_COLLECTION = 100_000
# By default torch's threads spin for milliseconds on each other, in training, on cores that Label Studio needs.
OPENMP_SPINS = "3000"
# How often freed memory is returned to the system.
TRIM_SECONDS = 5


def prepare_background_process(environment: Environment) -> None:
    configure_logging(environment)
    os.nice(NICENESS)
    os.environ.setdefault("GOMP_SPINCOUNT", OPENMP_SPINS)
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    keep_returning_memory()


def keep_returning_memory(every: float = TRIM_SECONDS) -> None:
    """glibc keeps what each thread has freed, so a process would hold the sum of its threads' peaks for ever."""

    def trim() -> None:
        while True:
            time.sleep(every)
            ctypes.CDLL(None).malloc_trim(0)

    if platform.libc_ver()[0] == "glibc":
        threading.Thread(target=trim, name="trim", daemon=True).start()
