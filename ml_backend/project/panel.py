"""Putting the evidence panel into a project's labelling config, and taking it out again."""

from collections.abc import Callable, Sequence
from functools import partial
from urllib.parse import urlsplit

from ml_backend.config.environment import Environment, signature
from ml_backend.label_studio.config import EVIDENCE_FIELD
from ml_backend.label_studio.panel_tag import is_quotable, with_panel, without_panel
from ml_backend.label_studio.replies import RemoteProject
from ml_backend.planning.setup import Setup
from ml_backend.project.config_edits import edit_config
from ml_backend.project.pools import slots_with_lists
from ml_backend.project.services import Services
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import Project

PANEL_PATH = "/evidence/"
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
# A longer question does not go into the panel's address.
MAX_QUESTION_LENGTH = 1000


def panel_token(environment: Environment, project: Project) -> str:
    """Every Label Studio user can read the config, so this opens only the panels of tasks whose address one knows."""
    return signature(environment.secret, f"panel {project.id} {project.created}")[:32]


def show_panel(services: Services, setup: Setup, tasks: Sequence[TaskRow], remote: RemoteProject) -> str | None:
    """Make the config embed this backend's panel, if it asks for one. Returns why it cannot, if so."""
    environment, config, project = services.environment, setup.config, setup.project
    if not config.shows_evidence:
        return None
    base = environment.public_url or environment.url or ""
    if obstacle := _obstacle(base, environment.browser_url, tasks):
        hide_panel(services, remote)
        return f"The evidence panel is off. {obstacle}"
    lists = slots_with_lists(setup, tasks)
    first, *others = (
        f"{slot.value}[0]" if slot.is_list or several else slot.value
        for slot, several in zip(config.slots, lists, strict=True)
    )
    asks = config.question_field and all(is_quotable(t.text) and len(t.text) < MAX_QUESTION_LENGTH for t in tasks)
    question = f"${config.question_field}" if asks else ""
    values = [first, question, *others] if question or others else [first]
    url = f"{base}{PANEL_PATH}{project.id}/{panel_token(environment, project)}/"
    objection = edit_config(services, remote, lambda xml: with_panel(xml, url, values))
    return f"The evidence panel is off, since the labelling config cannot be saved. {objection}" if objection else None


def hide_panel(services: Services, remote: RemoteProject) -> None:
    edit_config(services, remote, without_panel)


def old_panel_removals(services: Services, tasks: Sequence[TaskRow]) -> list[Callable[[], None]]:
    """Version 0.1.0 wrote each panel into its task's data, with other tasks' addresses and labels."""
    affected = [task for task in tasks if task.has_old_panel]

    def remove(task: TaskRow) -> None:
        services.label_studio.remove_task_field(task.project_id, task.id, EVIDENCE_FIELD)
        if task is affected[-1]:
            services.label_studio.recount_columns(task.project_id)
        services.store.tasks.update(task.project_id, {task.id: {"has_old_panel": False}})

    return [partial(remove, task) for task in affected]


def _obstacle(base: str, browser_url: str, tasks: Sequence[TaskRow]) -> str | None:
    ours, theirs = urlsplit(base), urlsplit(browser_url)
    if ours.hostname in LOOPBACK_HOSTS:
        reachable = theirs.hostname in LOOPBACK_HOSTS
    else:
        reachable = ours.scheme == "https" or theirs.scheme == "http"
    if not reachable:
        return f"A browser at {browser_url} cannot load it from {base}. Set AICL_PUBLIC_URL to an address that it can."
    if unsafe := next((task for task in tasks if not task.quotable), None):
        return f"The image address of task {unsafe.id} has a quotation mark, `<` or line break. Percent-encode it."
    return None
