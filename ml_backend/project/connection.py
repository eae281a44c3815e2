"""This backend's entry in a project's Settings > Model."""

import threading

from aicl.errors import AiclError
from ml_backend.config.environment import USER_NAME, signature
from ml_backend.config.lanes import Lane
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.client import (
    BACKEND_TITLE,
    MODEL_VERSION,
    OUR_ORDER,
    Json,
    LabelStudioError,
    creation_time,
    seconds,
)
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.controls import is_under
from ml_backend.planning.lmm_approval import approve
from ml_backend.project.panel import hide_panel, old_panel_removals
from ml_backend.project.services import Services
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Project
from ml_backend.store.tasks import Scope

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
    entry = next((b for b in backends if _url(b) == url or _looks_like_ours(b)), None)
    known = services.store.projects.find(project_id)
    # A project that was held back from the LMM must not start sending because it was disconnected for a while.
    kept = known.settings if known and known.created == creation_time(remote) else None
    settings, saved = _save(
        services, remote, {**(entry or {"title": BACKEND_TITLE, "extra_params": kept}), "url": url}, changes
    )
    if entry and _url(entry) != url:
        services.label_studio.delete_webhooks(project_id, f"{_url(entry)}/webhook")
    services.store.projects.update(project_id, order_set=False, read_as=None, leaving=False)
    _adopt(services, services.store.projects.get(project_id), saved)
    services.store.jobs.wake(project_id, Lane.SYNC)
    return settings


def disconnect(services: Services, project_id: int) -> int:
    """Left to the sync job, which could otherwise be halfway through undoing it. Returns the job's ticket."""
    services.store.projects.update(project_id, leaving=True)
    return services.store.jobs.wake(project_id, Lane.SYNC)


def change_settings(services: Services, project_id: int, changes: Json) -> ProjectSettings:
    with _CHANGING_SETTINGS:
        entry, is_ours = _find_entry(services, services.store.projects.get(project_id))
        if entry is None or not is_ours:
            raise NotConnected(project_id)
        settings, _ = _save(services, services.label_studio.project(project_id), entry, changes)
    services.store.jobs.wake(project_id, Lane.SYNC)
    return settings


def is_connected(services: Services, project: Project, remote: Json) -> bool:
    """Look now and then, since Label Studio does not say when a backend is added or removed."""
    now = services.clock()
    checked, edited = now - project.connection_checked_at < RECHECK_SECONDS, now - project.setup_at < EDIT_SECONDS
    if project.backend_url and not project.leaving and (checked or (edited and project.connection_checked_at)):
        return True
    entry, is_ours = _find_entry(services, project)
    if entry and not is_ours:
        # Label Studio is left as it is, since the project belongs to that other backend.
        services.store.projects.update(project.id, backend_url=None, leaving=False, lmm_queue=None)
    elif entry is None or project.leaving:
        _withdraw(services, project, remote, entry)
    else:
        _adopt(services, project, entry)
        return True
    return False


def _find_entry(services: Services, project: Project) -> tuple[Json | None, bool]:
    """The project's entry for a backend such as this, and whether it leads to this very one.

    Listing the entries makes Label Studio call them. The stored address proves nothing, as the store may be a copy.
    """
    listed_at, url = services.clock(), services.environment.url
    backends = services.label_studio.backends(project.id)
    entries = [*(b for b in backends if _url(b) in (project.backend_url, url)), *filter(_looks_like_ours, backends)]
    if not entries:
        return None, False
    entry, called_us = entries[0], services.store.projects.get(project.id).setup_at >= listed_at
    if called_us or entry["state"] == "CO":
        return entry, called_us
    if _url(entry) == project.backend_url != url and not project.leaving:
        raise AiclError(
            f"Label Studio cannot reach the project's backend at {_url(entry)}. "
            f"To have it use this one, at {url}, run `aicl connect {project.id}`."
        )
    return entry, _url(entry) in (project.backend_url, url)


def _url(backend: Json) -> str:
    return backend["url"].rstrip("/")


def _looks_like_ours(backend: Json) -> bool:
    """Behind the label-studio-ml adapter, the version is that package's."""
    return backend["model_version"] == MODEL_VERSION or backend["basic_auth_user"] == USER_NAME


def _adopt(services: Services, project: Project, entry: Json) -> None:
    """`entry` has just been saved by Label Studio, so it tells that server's time. A Date header may be a proxy's."""
    url, clock_offset = _url(entry), seconds(entry["updated_at"]) - services.clock()
    organization = project.organization or services.label_studio.organization()
    services.store.projects.update(project.id, backend_url=url, organization=organization, clock_offset=clock_offset)
    if project.organization is None:
        approve(services, project.id)
    wanted = webhook_settings(services.environment.secret, project.id)
    services.label_studio.ensure_webhook(project.id, f"{url}/webhook", wanted)
    services.store.projects.update(project.id, connection_checked_at=services.clock())


def _withdraw(services: Services, project: Project, remote: Json, entry: Json | None) -> None:
    """Put back the settings that are still as we made them. Predictions stay, since a browser may hold one."""
    label_studio = services.label_studio
    earlier = {name: value for name, value in (project.earlier_order or {}).items() if remote[name] == OUR_ORDER[name]}
    if entry:
        if remote["model_version"] == entry["title"]:
            earlier["model_version"] = ""
        label_studio.delete_backend(entry["id"])
    if project.backend_url:
        label_studio.delete_webhooks(project.id, f"{project.backend_url}/webhook")
    if project.ranked_tab:
        label_studio.delete_tab(project.ranked_tab)
    try:
        if earlier:
            label_studio.change_project(project.id, earlier)
    except LabelStudioError as error:
        if error.status != 400:
            raise
        # The earlier version is gone, or was the title that Label Studio itself filled in on connecting.
        label_studio.change_project(project.id, earlier | {"model_version": ""})
    hide_panel(services, project.id, remote)
    services.store.evidence.replace(project.id, [])
    for remove in old_panel_removals(services, services.store.tasks.rows(Scope(project.id))):
        remove()
    blank = dict.fromkeys(("backend_url", "earlier_order", "ranked_tab", "lmm_queue"))
    services.store.projects.update(project.id, order_set=False, leaving=False, **blank)


def _save(services: Services, remote: Json, entry: Json, changes: Json) -> tuple[ProjectSettings, Json]:
    """Returns the saved entry too. Label Studio passes the settings on to /setup, which is how they reach the store."""
    settings = ProjectSettings.parse(entry.get("extra_params")).changed(changes)
    config = LabellingConfig.parse(remote["label_config"], settings)
    services.encoder_for(settings)
    classes = [name for question in config.questions for name in question.classes]
    for name, description in (changes.get("descriptions") or {}).items():
        if description and name not in classes:
            raise AiclError(f"The project has no class {name!r} to describe. Choose from {', '.join(classes)}.")
    for old, new in (changes.get("renames") or {}).items():
        if new:
            _check_rename(config, old, new)
    lenders = settings.borrow_from if "borrow_from" in changes else []
    organization = services.label_studio.organization() if lenders else None
    for lender in lenders:
        if not services.can_lend(lender, organization):
            raise AiclError(f"Project {lender} of this Label Studio is not connected. Run `aicl connect {lender}`.")
    backend = {
        "project": remote["id"],
        "title": entry["title"],
        "url": entry["url"],
        "auth_method": "BASIC_AUTH",
        "basic_auth_user": USER_NAME,
        "basic_auth_pass": services.environment.secret,
        "extra_params": settings.as_extra_params(),
    }
    return settings, services.label_studio.save_backend(entry.get("id"), backend)


def _check_rename(config: LabellingConfig, old: str, new: str) -> None:
    with_new = [control for control in config.controls if any(is_under(name, new) for name in control.stored)]
    if not with_new:
        classes = ", ".join(name for control in config.controls for name in control.stored)
        raise AiclError(f"The project has no class {new!r}. Choose from {classes}, or add it to the labelling config.")
    if all(old in control.stored for control in with_new):
        raise AiclError(f"{old!r} is still a class. Rename or remove it under Settings > Labeling Interface first.")
