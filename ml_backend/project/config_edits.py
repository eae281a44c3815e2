"""The changes that the backend makes to a project's labelling config."""

from collections.abc import Callable

from ml_backend.label_studio.client import LabelStudioError
from ml_backend.label_studio.replies import RemoteProject
from ml_backend.label_studio.to_names import with_single_names
from ml_backend.project.services import Services


def edit_config(services: Services, remote: RemoteProject, edit: Callable[[str], str]) -> LabelStudioError | None:
    """Returns Label Studio's objection, if it has one."""
    if not remote.label_config or edit(remote.label_config) == remote.label_config:
        return None
    # Read again, so as not to undo what a manager has saved since this pass began.
    latest = services.label_studio.project(remote.id).label_config or ""
    try:
        services.label_studio.change_project(remote.id, {"label_config": edit(latest)})
    except LabelStudioError as error:
        if error.status != 400:
            raise
        return error
    return None


def make_controls_save(services: Services, remote: RemoteProject) -> str | None:
    """Returns what the manager has to do, if the config cannot be changed."""
    if objection := edit_config(services, remote, with_single_names):
        return (
            "Label Studio's editor does not save a control whose toName lists several tags, and it refused the "
            f"correction. Leave only the first name in each toName. {objection}"
        )
    return None
