"""Making a project from a title and the names of its classes."""

import re
from contextlib import suppress

from aicl.errors import AiclError
from label_config import template
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.client import LabelStudioError
from ml_backend.label_studio.panel_tag import without_panel_tag
from ml_backend.project.connection import connect
from ml_backend.project.services import Services
from ml_backend.transfer.importing.models import NewProject, ProjectLink

# Label Studio's limits, in characters.
SHORTEST_TITLE, LONGEST_TITLE = 3, 50
# The editor would take `$name` for a task's field, and XML cannot hold the others.
UNFIT_FOR_A_CLASS = re.compile(r"\$\w|[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def make_project(services: Services, asked: NewProject) -> ProjectLink:
    """Unless an earlier call has made it for the same origin. The mark in its description outlasts a new title."""
    label_studio, classes = services.label_studio, _checked_classes(asked)
    ProjectSettings().changed(asked.settings)
    mark = asked.origin and f"Import {fingerprint(asked.origin, sorted(classes), asked.multiple)[:12]}"
    for earlier in label_studio.projects() if mark else ():
        if mark and mark in (earlier.description or ""):
            return ProjectLink(project=earlier.id, url=project_url(services, earlier.id))
    config = template("multi_label" if asked.multiple else "single_choice", classes)
    config = config if label_studio.release.has_markdown else without_panel_tag(config)
    project_id = label_studio.create_project(_title(asked.title), config, mark or "")
    if asked.connect:
        try:
            connect(services, project_id, asked.settings)
        except AiclError:
            # Or each attempt would leave an empty project behind.
            with suppress(LabelStudioError):
                label_studio.delete_project(project_id)
            raise
    return ProjectLink(project=project_id, url=project_url(services, project_id), is_new=True)


def project_url(services: Services, project_id: int) -> str:
    return f"{services.environment.browser_url}/projects/{project_id}/data"


def _checked_classes(asked: NewProject) -> list[str]:
    classes = list(dict.fromkeys(" ".join(name.split()) for name in asked.classes if name.strip()))
    if len(classes) < (1 if asked.multiple else 2):
        raise AiclError("Name at least two classes, such as benign and malignant.")
    for name in classes:
        if unfit := UNFIT_FOR_A_CLASS.search(name):
            raise AiclError(f"Label Studio cannot show a class with {unfit[0]!r} in its name. Rename {name!r}.")
    return classes


def _title(wanted: str) -> str:
    title = " ".join(wanted.split())[:LONGEST_TITLE].strip()
    return title if len(title) >= SHORTEST_TITLE else f"Images {title}".strip()
