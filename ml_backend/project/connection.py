"""This backend's entry in a project's Settings > Model."""

import threading

from aicl.errors import AiclError
from ml_backend.config.environment import USER_NAME, signature
from ml_backend.config.lanes import Lane
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.client import LabelStudioError
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.controls import is_under
from ml_backend.label_studio.names import BACKEND_TITLE, MODEL_VERSION, OUR_ORDER
from ml_backend.label_studio.replies import BackendEntry, Json, RemoteProject
from ml_backend.project.finished_notice import show_finished
from ml_backend.project.lmm import approve
from ml_backend.project.panel import hide_panel, old_panel_removals
from ml_backend.project.services import Services
from ml_backend.store.projects import NotConnected
from ml_backend.store.rows import Scope
from ml_backend.store.schema import Project

# How long a project is taken to be connected before Label Studio is asked again.
RECHECK_SECONDS = 10
# Listing backends makes Label Studio save them, which could undo an edit that is under way.
EDIT_SECONDS = 2
# Settings are saved whole, so of two changes at once, one would be lost.
_CHANGING_SETTINGS = threading.Lock()


def webhook_token(secret: str, project_id: int) -> str:
    """Every Label Studio user can read a webhook's headers, so this token can only send one project's events."""
    return f"{project_id}.{signature(secret, f'webhook {project_id}')}"


def webhook_settings(secret: str, project_id: int) -> Json:
    """Every event, with our token and without its bulky payload."""
    headers = {"Authorization": f"Bearer {webhook_token(secret, project_id)}"}
    return {"headers": headers, "send_payload": False, "send_for_all_actions": True, "is_active": True}


def connect(services: Services, project_id: int, changes: Json) -> ProjectSettings:
    """Register the backend, or repair its registration, keeping the settings that `changes` does not name."""
    url = services.environment.url
    assert url is not None
    remote, backends = services.label_studio.project(project_id), services.label_studio.backends(project_id)
    entry = next((b for b in backends if b.url == url or _looks_like_ours(b)), None)
    known = services.store.projects.find(project_id)
    # A project that was held back from the LMM must not start sending because it was disconnected for a while.
    kept = known.settings if known and known.created == remote.created else None
    settings, saved = _save(
        services, remote, entry, url, ProjectSettings.parse(entry.extra_params if entry else kept), changes
    )
    if entry and entry.url != url:
        services.label_studio.delete_webhooks(project_id, f"{entry.url}/webhook")
    store = services.store
    with (
        store.projects.edit(project_id) as project,
        store.queues.edit(project_id) as queue,
        store.mirrors.edit(project_id) as mirror,
    ):
        project.leaving, queue.order_set, mirror.read_as = False, False, None
    _adopt(services, services.store.projects.get(project_id), saved)
    services.store.jobs.wake(project_id, Lane.SYNC)
    return settings


def disconnect(services: Services, project_id: int) -> int:
    """Left to the sync job, which could otherwise be halfway through undoing it. Returns the job's ticket."""
    with services.store.projects.edit(project_id) as project:
        project.leaving = True
    return services.store.jobs.wake(project_id, Lane.SYNC)


def change_settings(services: Services, project_id: int, changes: Json) -> ProjectSettings:
    with _CHANGING_SETTINGS:
        entry, is_ours = _find_entry(services, services.store.projects.get(project_id))
        if entry is None or not is_ours:
            raise NotConnected(project_id)
        remote = services.label_studio.project(project_id)
        settings, _ = _save(services, remote, entry, entry.url, ProjectSettings.parse(entry.extra_params), changes)
    services.store.jobs.wake(project_id, Lane.SYNC)
    return settings


def is_connected(services: Services, project: Project, remote: RemoteProject) -> bool:
    """Look now and then, since Label Studio does not say when a backend is added or removed."""
    now = services.clock()
    checked, edited = now - project.connection_checked_at < RECHECK_SECONDS, now - project.setup_at < EDIT_SECONDS
    if project.backend_url and not project.leaving and (checked or (edited and project.connection_checked_at)):
        return True
    entry, is_ours = _find_entry(services, project)
    if entry and not is_ours:
        # Label Studio is left as it is, since the project belongs to that other backend.
        mark_disconnected(services, project.id)
    elif entry is None or project.leaving:
        _withdraw(services, project, remote, entry)
    else:
        _adopt(services, project, entry)
        return True
    return False


def mark_disconnected(services: Services, project_id: int) -> None:
    with services.store.projects.edit(project_id) as project:
        project.backend_url, project.leaving = None, False
    services.store.jobs.drop_request(project_id, Lane.ASK)


def _find_entry(services: Services, project: Project) -> tuple[BackendEntry | None, bool]:
    """The project's entry for a backend such as this, and whether it leads to this very one.

    Listing the entries makes Label Studio call them. The stored address proves nothing, as the store may be a copy.
    """
    listed_at, url = services.clock(), services.environment.url
    backends = services.label_studio.backends(project.id)
    entries = [*(b for b in backends if b.url in (project.backend_url, url)), *filter(_looks_like_ours, backends)]
    if not entries:
        return None, False
    entry, called_us = entries[0], services.store.projects.get(project.id).setup_at >= listed_at
    if called_us or entry.reachable:
        return entry, called_us
    if entry.url == project.backend_url != url and not project.leaving:
        raise AiclError(
            f"Label Studio cannot reach the project's backend at {entry.url}. "
            f"To have it use this one, at {url}, run `aicl connect {project.id}`."
        )
    return entry, entry.url in (project.backend_url, url)


def _looks_like_ours(backend: BackendEntry) -> bool:
    """Behind the label-studio-ml adapter, the version is that package's."""
    return backend.model_version == MODEL_VERSION or backend.basic_auth_user == USER_NAME


def _adopt(services: Services, project: Project, entry: BackendEntry) -> None:
    """`entry` has just been saved by Label Studio, so it tells that server's time. A Date header may be a proxy's."""
    url, clock_offset = entry.url, entry.updated_at - services.clock()
    organization = project.organization or services.label_studio.organization()
    with services.store.projects.edit(project.id) as row:
        row.backend_url, row.organization, row.clock_offset = url, organization, clock_offset
    if project.organization is None:
        approve(services, project.id)
    wanted = webhook_settings(services.environment.secret, project.id)
    services.label_studio.ensure_webhook(project.id, f"{url}/webhook", wanted)
    with services.store.projects.edit(project.id) as row:
        row.connection_checked_at = services.clock()


def _withdraw(services: Services, project: Project, remote: RemoteProject, entry: BackendEntry | None) -> None:
    """Put back the settings that are still as we made them. Predictions stay, since a browser may hold one."""
    label_studio = services.label_studio
    before = project.queue.earlier_order or {}
    earlier = {name: value for name, value in before.items() if remote.task_order[name] == OUR_ORDER[name]}
    if entry:
        if remote.model_version == entry.title:
            earlier["model_version"] = ""
        label_studio.delete_backend(entry.id)
    if project.backend_url:
        label_studio.delete_webhooks(project.id, f"{project.backend_url}/webhook")
    if project.queue.ranked_tab:
        label_studio.delete_tab(project.queue.ranked_tab)
    try:
        if earlier:
            label_studio.change_project(project.id, earlier)
    except LabelStudioError as error:
        if error.status != 400:
            raise
        # The earlier version is gone, or was the title that Label Studio itself filled in on connecting.
        label_studio.change_project(project.id, earlier | {"model_version": ""})
    hide_panel(services, remote)
    show_finished(services, project, remote, None)
    services.store.evidence.replace(project.id, [])
    for remove in old_panel_removals(services, services.store.tasks.rows(Scope(project.id))):
        remove()
    with services.store.queues.edit(project.id) as queue:
        queue.order_set, queue.earlier_order, queue.ranked_tab = False, None, None
        mark_disconnected(services, project.id)


def _save(
    services: Services,
    remote: RemoteProject,
    entry: BackendEntry | None,
    url: str,
    before: ProjectSettings,
    changes: Json,
) -> tuple[ProjectSettings, BackendEntry]:
    """Returns the saved entry too. Label Studio passes the settings on to /setup, which is how they reach the store."""
    settings = before.changed(changes)
    config = LabellingConfig.parse(remote.label_config, settings)
    services.encoder_for(settings)
    classes = [name for question in config.questions for name in question.classes]
    for name, description in (changes.get("descriptions") or {}).items():
        if description and name not in classes:
            raise AiclError(f"The project has no class {name!r} to describe. Choose from {', '.join(classes)}.")
    for name, share in (changes.get("recall") or {}).items():
        if share and name not in classes:
            raise AiclError(f"The project has no class {name!r} to find. Choose from {', '.join(classes)}.")
    for old, new in (changes.get("renames") or {}).items():
        if new:
            _check_rename(config, old, new)
    lenders = settings.borrow_from if "borrow_from" in changes else []
    organization = services.label_studio.organization() if lenders else None
    for lender in lenders:
        if not services.can_lend(lender, organization):
            raise AiclError(f"Project {lender} of this Label Studio is not connected. Run `aicl connect {lender}`.")
    backend = {
        "project": remote.id,
        "title": entry.title if entry else BACKEND_TITLE,
        "url": url,
        "auth_method": "BASIC_AUTH",
        "basic_auth_user": USER_NAME,
        "basic_auth_pass": services.environment.secret,
        "extra_params": settings.as_extra_params(),
    }
    return settings, services.label_studio.save_backend(entry.id if entry else None, backend)


def _check_rename(config: LabellingConfig, old: str, new: str) -> None:
    with_new = [control for control in config.controls if any(is_under(name, new) for name in control.stored)]
    if not with_new:
        classes = ", ".join(name for control in config.controls for name in control.stored)
        raise AiclError(f"The project has no class {new!r}. Choose from {classes}, or add it to the labelling config.")
    if all(old in control.stored for control in with_new):
        raise AiclError(f"{old!r} is still a class. Rename or remove it under Settings > Labeling Interface first.")
