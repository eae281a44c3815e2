"""This backend's entry in a project's Settings > Model."""

import hmac
import time

from aicl.errors import AiclError
from ml_backend.label_studio.client import BACKEND_TITLE, MODEL_VERSION, Json
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.project_settings import ProjectSettings
from ml_backend.services import Services
from ml_backend.store.jobs import Lane
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Project

USER_NAME = "aicl"
RECHECK_SECONDS = 10
# Listing backends makes Label Studio save them, which could undo an edit that is under way.
EDIT_SECONDS = 2


def webhook_token(secret: str, project_id: int) -> str:
    """Every Label Studio user can read a webhook's headers, so this token can only send one project's events."""
    return f"{project_id}.{hmac.new(secret.encode(), b'webhook %d' % project_id, 'sha256').hexdigest()}"


def connect(services: Services, project_id: int, changes: Json) -> ProjectSettings:
    """Register the backend, or repair its registration, keeping the settings that `changes` does not name."""
    url = services.environment.url
    assert url is not None
    remote, _ = services.label_studio.project(project_id)
    backends = services.label_studio.backends(project_id)
    entry = next((b for b in backends if b["url"].rstrip("/") == url or b["model_version"] == MODEL_VERSION), None)
    settings = _save(services, remote, {**(entry or {"title": BACKEND_TITLE}), "url": url}, changes)
    _adopt(services, project_id, url)
    services.store.projects.update(project_id, order_set=False, read_as=None)
    services.store.jobs.wake(project_id, Lane.SYNC)
    return settings


def change_settings(services: Services, project_id: int, changes: Json) -> ProjectSettings:
    entry = _own_entry(services, services.store.projects.get(project_id))
    if entry is None:
        raise NotConnected(project_id)
    settings = _save(services, services.label_studio.project(project_id)[0], entry, changes)
    services.store.jobs.wake(project_id, Lane.SYNC)
    return settings


def is_connected(services: Services, project: Project) -> bool:
    """Look now and then, since Label Studio does not say when a backend is added or removed."""
    now = time.time()
    checked, edited = now - project.connection_checked_at < RECHECK_SECONDS, now - project.setup_at < EDIT_SECONDS
    if project.backend_url and (checked or edited):
        return True
    entry = _own_entry(services, project)
    if entry is None:
        services.store.projects.update(project.id, backend_url=None, order_set=False)
        return False
    _adopt(services, project.id, entry["url"].rstrip("/"))
    return True


def _own_entry(services: Services, project: Project) -> Json | None:
    listed_at = time.time()
    backends = services.label_studio.backends(project.id)
    known = [b for b in backends if b["url"].rstrip("/") in (project.backend_url, services.environment.url)]
    # Under another name, such as localhost, it is ours if the listing made Label Studio call us.
    if not known and services.store.projects.get(project.id).setup_at >= listed_at:
        known = [b for b in backends if b["model_version"] == MODEL_VERSION]
    return known[0] if known else None


def _adopt(services: Services, project_id: int, url: str) -> None:
    services.store.projects.update(project_id, backend_url=url)
    token = webhook_token(services.environment.secret, project_id)
    services.label_studio.secure_webhook(project_id, f"{url}/webhook", f"Bearer {token}")
    services.store.projects.update(project_id, connection_checked_at=time.time())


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
