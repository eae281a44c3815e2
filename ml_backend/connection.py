"""This backend's entry in a project's Settings > Model."""

import hmac

from aicl.errors import AiclError
from ml_backend.environment import USER_NAME
from ml_backend.label_studio.client import (
    BACKEND_TITLE,
    MODEL_VERSION,
    OUR_ORDER,
    Json,
    LabelStudioError,
    creation_time,
)
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.lanes import Lane
from ml_backend.project_settings import ProjectSettings
from ml_backend.services import Services
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Project

RECHECK_SECONDS = 10
# Listing backends makes Label Studio save them, which could undo an edit that is under way.
EDIT_SECONDS = 2


def webhook_token(secret: str, project_id: int) -> str:
    """Every Label Studio user can read a webhook's headers, so this token can only send one project's events."""
    return f"{project_id}.{hmac.new(secret.encode(), b'webhook %d' % project_id, 'sha256').hexdigest()}"


def webhook_settings(secret: str, project_id: int) -> Json:
    """Every event, with our token and without its bulky payload."""
    headers = {"Authorization": f"Bearer {webhook_token(secret, project_id)}"}
    return {"headers": headers, "send_payload": False, "send_for_all_actions": True, "is_active": True}


def connect(services: Services, project_id: int, changes: Json) -> ProjectSettings:
    """Register the backend, or repair its registration, keeping the settings that `changes` does not name."""
    url = services.environment.url
    assert url is not None
    remote, _ = services.label_studio.project(project_id)
    backends = services.label_studio.backends(project_id)
    entry = next((b for b in backends if b["url"].rstrip("/") == url or _looks_like_ours(b)), None)
    known = services.store.projects.find(project_id)
    # A project that was held back from the LMM must not start sending because it was disconnected for a while.
    kept = known.settings if known and known.created == creation_time(remote) else None
    settings = _save(
        services, remote, {**(entry or {"title": BACKEND_TITLE, "extra_params": kept}), "url": url}, changes
    )
    services.store.projects.update(project_id, order_set=False, read_as=None, leaving=False)
    _adopt(services, services.store.projects.get(project_id), url)
    services.store.jobs.wake(project_id, Lane.SYNC)
    return settings


def disconnect(services: Services, project_id: int) -> int:
    """Left to the sync job, which could otherwise be halfway through undoing it. Returns the job's ticket."""
    services.store.projects.update(project_id, leaving=True)
    return services.store.jobs.wake(project_id, Lane.SYNC)


def change_settings(services: Services, project_id: int, changes: Json) -> ProjectSettings:
    entry = _own_entry(services, services.store.projects.get(project_id))
    if entry is None:
        raise NotConnected(project_id)
    settings = _save(services, services.label_studio.project(project_id)[0], entry, changes)
    services.store.jobs.wake(project_id, Lane.SYNC)
    return settings


def is_connected(services: Services, project: Project, remote: Json) -> bool:
    """Look now and then, since Label Studio does not say when a backend is added or removed."""
    now = services.clock()
    checked, edited = now - project.connection_checked_at < RECHECK_SECONDS, now - project.setup_at < EDIT_SECONDS
    if project.backend_url and not project.leaving and (checked or edited):
        return True
    entry = _own_entry(services, project)
    if entry is None or project.leaving:
        _withdraw(services, project, remote, entry)
        return False
    _adopt(services, project, entry["url"].rstrip("/"))
    return True


def _own_entry(services: Services, project: Project) -> Json | None:
    listed_at = services.clock()
    backends = services.label_studio.backends(project.id)
    known = [b for b in backends if b["url"].rstrip("/") in (project.backend_url, services.environment.url)]
    # Under another name, such as localhost, it is ours if the listing made Label Studio call us.
    if not known and services.store.projects.get(project.id).setup_at >= listed_at:
        known = [b for b in backends if _looks_like_ours(b)]
    return known[0] if known else None


def _looks_like_ours(backend: Json) -> bool:
    """Behind the label-studio-ml adapter, the version is that package's."""
    return backend["model_version"] == MODEL_VERSION or backend["basic_auth_user"] == USER_NAME


def _adopt(services: Services, project: Project, url: str) -> None:
    organization = project.organization or services.label_studio.organization()
    services.store.projects.update(project.id, backend_url=url, organization=organization)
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
    blank = dict.fromkeys(("backend_url", "earlier_order", "ranked_tab", "lmm_queue"))
    services.store.projects.update(project.id, order_set=False, leaving=False, **blank)


def _save(services: Services, remote: Json, entry: Json, changes: Json) -> ProjectSettings:
    """Label Studio passes the saved settings on to /setup, which is how they reach the store."""
    settings = ProjectSettings.parse(entry.get("extra_params")).changed(changes)
    config = LabellingConfig.parse(remote["label_config"], settings)
    services.encoder_for(settings)
    classes = [name for question in config.questions for name in question.classes]
    for name, description in (changes.get("descriptions") or {}).items():
        if description and name not in classes:
            raise AiclError(f"The project has no class {name!r} to describe. Choose from {', '.join(classes)}.")
    for lender in settings.borrow_from if "borrow_from" in changes else ():
        services.store.projects.get(lender)
    backend = {
        "project": remote["id"],
        "title": entry["title"],
        "url": entry["url"],
        "auth_method": "BASIC_AUTH",
        "basic_auth_user": USER_NAME,
        "basic_auth_pass": services.environment.secret,
        "extra_params": settings.as_extra_params(),
    }
    services.label_studio.save_backend(entry.get("id"), backend)
    return settings
