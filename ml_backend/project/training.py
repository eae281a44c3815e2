"""A manager's commands about retraining."""

from aicl.errors import AiclError
from aicl.strategies import Depth
from ml_backend.config.lanes import Lane
from ml_backend.project.services import Services
from ml_backend.reports.status import Version, Versions
from ml_backend.store.schema import Stage

# Triggers come in bursts, and the label that caused one has yet to be read.
GATHER_SECONDS = 2
CANCELLED = "Training was cancelled, and the encoder in use is unchanged."


def request_training(
    services: Services, project_id: int, depth: Depth | None = None, delay: float = GATHER_SECONDS
) -> int:
    """Returns the training job's ticket."""
    store = services.store
    store.projects.get(project_id)
    store.jobs.wake(project_id, Lane.SYNC)
    return store.jobs.start(project_id, Lane.TRAIN, {"depth": depth}, delay)


def cancel_training(services: Services, project_id: int) -> bool:
    """Returns whether there was any."""
    store = services.store
    busy = store.jobs.is_busy(store.projects.get(project_id).id, Lane.TRAIN)
    store.jobs.cancel(project_id, Lane.TRAIN)
    for message in store.messages.under_way([Lane.TRAIN], project_id):
        store.messages.end(message.id, Stage.FAILED, CANCELLED)
    store.jobs.wake(project_id, Lane.SYNC)
    return busy


def versions(services: Services, project_id: int) -> Versions:
    """Those made from the project's present encoder, oldest first."""
    setup, made = services.setup(project_id), services.store.versions.of_project(project_id).values()
    return Versions(
        in_use=setup.version.number if setup.version else 0,
        versions=[Version.model_validate(version.summary) for version in made if version.base == setup.encoder.key],
    )


def roll_back(services: Services, project_id: int, number: int | None) -> int:
    """Use that version, or else the one before the present. 0 is the pretrained encoder. Returns the number."""
    listed = versions(services, project_id)
    usable = [0, *(version.number for version in listed.versions if version.accepted)]
    if number is None:
        if not listed.in_use:
            raise AiclError("The pretrained encoder is in use, so there is nothing to roll back.")
        number = max(earlier for earlier in usable if earlier < listed.in_use)
    if number not in usable:
        raise AiclError(f"Version {number} does not exist or was rejected. Choose from {', '.join(map(str, usable))}.")
    with services.store.projects.edit(project_id) as project:
        project.encoder_version = number or None
    services.store.jobs.wake(project_id, Lane.SYNC)
    return number
