"""The project settings that make Label Studio serve our queue, and what is done where it does not."""

from ml_backend.label_studio.client import BACKEND_TITLE, MODEL_VERSION, OUR_ORDER, RANKED_TAB, Json, LabelStudioError
from ml_backend.project.services import Services
from ml_backend.store.schema import Project

# This many labels in a row from the queue, none of them on a pick, show that the queue is not served in order.
TELLING_LABELS = 3


def take_over_order(services: Services, project: Project, remote: Json) -> Json | None:
    """Once for each connection, and again if Label Studio has dropped our version. A manager's choice stands.

    Returns Label Studio's project if it has been changed.
    """
    dropped = remote["show_collab_predictions"] and remote["model_version"] in (None, "", BACKEND_TITLE)
    if project.order_set and not dropped:
        return None
    if project.earlier_order is None:
        services.store.projects.update(project.id, earlier_order={name: remote[name] for name in OUR_ORDER})
    try:
        now = services.label_studio.change_project(project.id, OUR_ORDER)
    except LabelStudioError as error:
        if "sampling" not in str(error):
            raise
        now = services.label_studio.change_project(project.id, OUR_ORDER | {"sampling": remote["sampling"]})
    services.store.projects.update(project.id, order_set=True)
    return now


def why_order_fails(project_id: int, remote: Json, picks_passed_over: int) -> str | None:
    """What tells that "Label All Tasks" does not serve the picks first, once the order has been taken over."""
    in_order = remote["sampling"] == OUR_ORDER["sampling"] and remote["model_version"] in (MODEL_VERSION, None)
    if not in_order:
        return (
            "The project's task sampling or pre-labelling is not as the backend set it, so picks are not served first. "
            f"If someone changed it, `aicl connect {project_id}` puts it back."
        )
    if picks_passed_over >= TELLING_LABELS:
        return "Experts have been labelling other tasks while picks wait, so this server may ignore our task order."
    return None


def offer_ranked_tab(services: Services, project: Project) -> str:
    """Make the tab, once, and return how to use it."""
    if project.ranked_tab is None:
        services.store.projects.update(project.id, ranked_tab=services.label_studio.add_ranked_tab(project.id))
    return f'Otherwise experts can take turns in the tab "{RANKED_TAB}", with "Label Tasks As Displayed".'
