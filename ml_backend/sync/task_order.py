"""The project settings that make Label Studio serve our queue, and what is done where it does not."""

from ml_backend.label_studio.client import LabelStudioError
from ml_backend.label_studio.names import BACKEND_TITLE, MODEL_VERSION, OUR_ORDER, RANKED_TAB
from ml_backend.label_studio.releases import Release
from ml_backend.label_studio.replies import RemoteProject
from ml_backend.project.services import Services
from ml_backend.store.schema import Project

# This many labels in a row from the queue, none of them on a pick, show that the queue is not served in order.
TELLING_LABELS = 3


def take_over_order(services: Services, project: Project, remote: RemoteProject) -> RemoteProject | None:
    """Once for each connection, and again if Label Studio has dropped our version. A manager's choice stands.

    Returns Label Studio's project if it has been changed.
    """
    dropped = remote.show_collab_predictions and remote.model_version in (None, "", BACKEND_TITLE)
    if project.queue.order_set and not dropped:
        return None
    if project.queue.earlier_order is None:
        with services.store.queues.edit(project.id) as queue:
            queue.earlier_order = remote.task_order
    try:
        now = services.label_studio.change_project(project.id, OUR_ORDER)
    except LabelStudioError as error:
        if "sampling" not in str(error):
            raise
        now = services.label_studio.change_project(project.id, OUR_ORDER | {"sampling": remote.sampling})
    with services.store.queues.edit(project.id) as queue:
        queue.order_set = True
    return now


def why_order_fails(project_id: int, remote: RemoteProject, release: Release, picks_passed_over: int) -> str | None:
    """What tells that "Label All Tasks" does not serve the picks first, once the order has been taken over."""
    in_order = remote.sampling == OUR_ORDER["sampling"] and remote.model_version in (MODEL_VERSION, None)
    if not in_order:
        return (
            "The project's task sampling or pre-labelling is not as the backend set it, so picks are not served first. "
            f"If someone changed it, connecting again puts it back. Run `aicl connect {project_id}`."
        )
    if not release.keeps_task_order:
        return f"Label Studio {release.edition} serves the picks first only while the project has a single member."
    if picks_passed_over >= TELLING_LABELS:
        return "Experts have been labelling other tasks while picks wait, so this server may ignore our task order."
    return None


def offer_ranked_tab(services: Services, project: Project) -> str:
    """Make the tab, once, and return how to use it."""
    if project.queue.ranked_tab is None:
        tab_id = services.label_studio.add_ranked_tab(project.id)
        with services.store.queues.edit(project.id) as queue:
            queue.ranked_tab = tab_id
    return f'Otherwise experts can take turns in the tab "{RANKED_TAB}", with "Label Tasks As Displayed".'
