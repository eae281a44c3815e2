"""What follows from the end of a job's run: its tickets, its error and its next try."""

import logging

from aicl.errors import AiclError
from ml_backend.config.lanes import MAX_CRASHES, RECURRING_LANES, WORK_OF_LANE, Lane
from ml_backend.config.logs import describe_failure
from ml_backend.project import NotYet
from ml_backend.project.services import Services
from ml_backend.store.counters import Total
from ml_backend.store.schema import Job

log = logging.getLogger(__name__)

# A job that has to wait for another is run again after this long.
NOT_YET_SECONDS = 2
# Seconds before a failed job's second try. Each later wait is twice as long.
FIRST_RETRY_DELAY = 0.5
# Seconds between tries, at most.
LONGEST_RETRY_DELAY = 60


def record_outcome(services: Services, job: Job, error: Exception | None) -> None:
    jobs, lane = services.store.jobs, Lane(job.lane)
    with services.store.atomically():
        if isinstance(error, NotYet):
            jobs.wake(job.project_id, lane, delay=NOT_YET_SECONDS)
            jobs.end(job, False, job.error, job.failures)
        elif error and lane in RECURRING_LANES:
            # One failure can be a race with someone's edit in Label Studio, and is retried in silence.
            _retry(services, job, _report(services, job, error, silently=not job.failures))
        else:
            jobs.end(job, True, _report(services, job, error) if error else None, job.failures + 1 if error else 0)
            if lane is not Lane.SYNC:
                jobs.wake(job.project_id, Lane.SYNC)


def record_interruption(services: Services, job: Job) -> None:
    """For a job that was running when the coordinator last ended. It may have been the cause."""
    jobs = services.store.jobs
    if job.lane in WORK_OF_LANE:
        jobs.wake(job.project_id, Lane(job.lane))
        jobs.end(job, False, job.error, job.failures)
        return
    error = AiclError(f"The backend has ended several times during the {job.lane} job. It may need more memory.")
    if job.crashes + 1 < MAX_CRASHES:
        _retry(services, job, _report(services, job, error, silently=True))
    else:
        record_outcome(services, job, error)
    jobs.count_crash(job)


def _retry(services: Services, job: Job, shown: str | None) -> None:
    delay = min(FIRST_RETRY_DELAY * 2 ** min(job.failures, 10), LONGEST_RETRY_DELAY)
    services.store.jobs.wake(job.project_id, Lane(job.lane), delay)
    services.store.jobs.end(job, False, shown, job.failures + 1)


def _report(services: Services, job: Job, error: Exception, silently: bool = False) -> str | None:
    """Count the failure, and return its message. That is logged if it is new."""
    services.store.counters.add(Total.JOB_FAILURES, job.lane)
    message = None if silently else describe_failure(services.environment, job.lane, error)
    if message and message != job.error:
        trace = None if isinstance(error, AiclError) else error
        log.error("%s", message, exc_info=trace, extra={"project": job.project_id})
    return message
