"""The calls that the backend makes to Label Studio."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from itertools import count
from typing import Any

import httpx
from pydantic import TypeAdapter, ValidationError

from aicl.errors import AiclError
from ml_backend.config.environment import describe_invalid
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.auth import TokenAuth
from ml_backend.label_studio.names import RANKED_TAB
from ml_backend.label_studio.rate_limits import PatientClient
from ml_backend.label_studio.releases import Release
from ml_backend.label_studio.replies import (
    Annotation,
    BackendEntry,
    Json,
    Prediction,
    ProjectTitle,
    RemoteProject,
    RemoteTask,
    TaskData,
    TaskId,
    TaskOrigin,
    Upload,
    User,
    Webhook,
)

# On SQLite, Label Studio fails on a page that holds 1,000 uploaded files.
PAGE_SIZE = 900
# Label Studio refuses more in one request.
FILES_PER_UPLOAD = 100
# The list also filters the fields of nested annotations.
TASK_FIELDS = (
    "id,data,predictions,annotations,"
    "result,was_cancelled,ground_truth,parent_prediction,completed_by,updated_by,created_at,updated_at,lead_time"
)


class LabelStudioError(AiclError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class LabelStudioUnreachable(LabelStudioError):
    pass


class NotFound(LabelStudioError):
    pass


class LabelStudio:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.http = PatientClient(
            base_url=url,
            auth=TokenAuth(url, token),
            timeout=httpx.Timeout(300, connect=5),
            # On a kept-alive connection, Label Studio's own web server stalls 40 ms a reply on a delayed ACK.
            headers={} if url.startswith("https") else {"Connection": "close"},
        )

    def check_access(self) -> User:
        """Returns the token's user."""
        try:
            return self._typed(User, self._call("GET", "/api/current-user/whoami", timeout=10))
        except NotFound:
            raise self._not_label_studio() from None

    def organization(self) -> str:
        """A name for the token's organization that one on another server does not share."""
        found = self._call("GET", f"/api/organizations/{self.check_access().active_organization}")
        return fingerprint(found["id"], found["created_at"])

    @cached_property
    def release(self) -> Release:
        """This needs no token."""
        try:
            return self._typed(Release, self._call("GET", "/api/version/", auth=None, timeout=10))
        except NotFound:
            raise self._not_label_studio() from None

    def project(self, project_id: int) -> RemoteProject:
        try:
            return self._project("GET", project_id)
        except NotFound:
            raise NotFound(
                f"Label Studio at {self.url} has no project {project_id}. "
                "The id is the number after /projects/ in the project's address.",
                404,
            ) from None

    def projects(self) -> list[ProjectTitle]:
        """Newest first."""
        found: list[ProjectTitle] = []
        for number in count(1):
            params = {"page": number, "page_size": 100, "include": ",".join(ProjectTitle.model_fields)}
            page = self._call("GET", "/api/projects/", params=params)
            found += self._typed(list[ProjectTitle], page["results"])
            if not page["next"]:
                break
        return found

    def create_project(self, title: str, label_config: str, description: str = "") -> int:
        project = {"title": title, "label_config": label_config, "description": description}
        return self._call("POST", "/api/projects/", json=project)["id"]

    def delete_project(self, project_id: int) -> None:
        self._send("DELETE", f"/api/projects/{project_id}/")

    def change_project(self, project_id: int, settings: Json) -> RemoteProject:
        return self._project("PATCH", project_id, json=settings)

    def add_ranked_tab(self, project_id: int) -> int:
        """A Data Manager tab with the open tasks that have a score, lowest first."""
        tabs = self._call("GET", "/api/dm/views/", params={"project": project_id})
        if made := [tab["id"] for tab in tabs if tab["data"].get("title") == RANKED_TAB]:
            return made[0]
        open_and_scored = [
            _filter("total_annotations", "equal", "Number", 0),
            _filter("predictions_score", "greater", "Number", 0),
        ]
        ranked: Json = {
            "filters": {"conjunction": "and", "items": open_and_scored},
            "ordering": ["tasks:predictions_score"],
        }
        # Label Studio shows its default tab only while a project has no other.
        for data in [*([] if tabs else [{"title": "Default"}]), {"title": RANKED_TAB, **ranked}]:
            tab = {"project": project_id, "data": {"type": "list", "target": "tasks", **data}}
            tab_id = self._call("POST", "/api/dm/views/", json=tab)["id"]
        return tab_id

    def delete_tab(self, tab_id: int) -> None:
        with suppress(NotFound):
            self._send("DELETE", f"/api/dm/views/{tab_id}/")

    def upload(self, project_id: int, files: dict[str, bytes]) -> None:
        self._call("POST", f"/api/projects/{project_id}/import", files={n: (n, body) for n, body in files.items()})

    def store_files(self, project_id: int, files: Sequence[tuple[str, bytes]]) -> list[Upload]:
        """Upload files, each a name and its content, without making tasks of them. The result is in their order."""
        path, form = f"/api/projects/{project_id}", {str(place): file for place, file in enumerate(files)}
        ids = self._call("POST", f"{path}/import", params={"commit_to_project": False}, files=form)["file_upload_ids"]
        stored = self._typed(list[Upload], self._call("GET", f"{path}/file-uploads", params={"ids": json.dumps(ids)}))
        by_id = {upload.id: upload for upload in stored}
        return [by_id[upload_id] for upload_id in ids]

    def add_tasks(self, project_id: int, tasks: Sequence[Json]) -> list[int]:
        """Returns their ids, unless the server imports in the background, as the paid editions do."""
        reply = self._call("POST", f"/api/projects/{project_id}/import", params={"return_task_ids": True}, json=tasks)
        ids = reply.get("task_ids", [])
        # When SQLite is busy, Label Studio starts the import again, and by then it has dropped the annotations.
        if ids and not reply["annotation_count"]:
            for task_id, task in zip(ids, tasks, strict=True):
                for annotation in task.get("annotations", []):
                    self.add_annotation(task_id, **{"ground_truth": True} | annotation)
        return ids

    def tasks(self, project_id: int, changed_since: float | None = None) -> Iterator[list[RemoteTask]]:
        """Pages of tasks with their annotations and predictions."""
        since = f"{datetime.fromtimestamp(changed_since or 0, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        filters = [_filter("updated_at", "greater", "Datetime", since)] if changed_since else []
        pages = self.task_pages(project_id, filters, {"fields": "all", "include": TASK_FIELDS})
        return (self._typed(list[RemoteTask], page) for page in pages)

    def task_ids(self, project_id: int) -> set[int]:
        pages = self.task_pages(project_id, [], {"include": "id"})
        return {task.id for page in pages for task in self._typed(list[TaskId], page)}

    def task_data(self, project_id: int) -> Iterator[list[TaskData]]:
        """Pages of tasks with their data alone."""
        return (self._typed(list[TaskData], page) for page in self.task_pages(project_id, [], {"include": "id,data"}))

    def task_origins(self, project_id: int) -> Iterator[list[TaskOrigin]]:
        pages = self.task_pages(project_id, [], {"include": ",".join(TaskOrigin.model_fields)})
        return (self._typed(list[TaskOrigin], page) for page in pages)

    def annotations(self, task_id: int) -> list[Annotation]:
        """Without the skips."""
        return self._typed(list[Annotation], self._call("GET", f"/api/tasks/{task_id}/annotations/"))

    def add_annotation(self, task_id: int, result: list[Json], **fields: object) -> None:
        """If it is ground truth, the task's other annotations no longer are. A `unique_id` is refused a second time."""
        self._call("POST", f"/api/tasks/{task_id}/annotations/", json={"result": result, **fields})

    def mark_ground_truth(self, annotation_id: int) -> None:
        self._call("PATCH", f"/api/annotations/{annotation_id}/", json={"ground_truth": True})

    def delete_annotation(self, annotation_id: int) -> None:
        with suppress(NotFound):
            self._send("DELETE", f"/api/annotations/{annotation_id}/")

    def users(self) -> list[User]:
        """Of the token's organization."""
        return self._typed(list[User], self._call("GET", "/api/users/"))

    def remove_task_field(self, project_id: int, task_id: int, field: str) -> None:
        self.change_task_data(project_id, task_id, lambda data: {name: data[name] for name in data if name != field})

    def change_task_data(self, project_id: int, task_id: int, change: Callable[[Json], Json]) -> None:
        """The API replaces a task's data whole and on no condition, so the data is read just before."""
        this_one = _filter("id", "equal", "Number", task_id)
        for [task] in self.task_pages(project_id, [this_one], {"include": "id,data"}):
            if (data := change(task["data"])) != task["data"]:
                self._call("PATCH", f"/api/tasks/{task_id}/", json={"data": data})

    def recount_columns(self, project_id: int) -> None:
        """Until then the Data Manager keeps a column for a field that no task has any more."""
        self._send("POST", f"/api/projects/{project_id}/summary/reset/")

    def predictions(self, project_id: int) -> list[Prediction]:
        return self._typed(list[Prediction], self._call("GET", "/api/predictions/", params={"project": project_id}))

    def add_prediction(self, prediction: Json) -> Prediction:
        return self._typed(Prediction, self._call("POST", "/api/predictions/", json=prediction))

    def import_predictions(self, project_id: int, predictions: Sequence[Json]) -> None:
        created = self._call("POST", f"/api/projects/{project_id}/import/predictions", json=predictions)["created"]
        if created != len(predictions):
            raise LabelStudioError(
                f"Label Studio dropped {len(predictions) - created} of {len(predictions)} predictions as not matching "
                "the labelling config. Its log gives the reason.",
                201,
            )

    def change_prediction(self, prediction_id: int, changes: Json) -> Prediction:
        return self._typed(Prediction, self._call("PATCH", f"/api/predictions/{prediction_id}/", json=changes))

    def backends(self, project_id: int) -> list[BackendEntry]:
        """The project's ML backends. Label Studio calls each one's /health and /setup before it answers."""
        return self._typed(list[BackendEntry], self._call("GET", "/api/ml/", params={"project": project_id}))

    def save_backend(self, backend_id: int | None, backend: Json) -> BackendEntry:
        method, path = ("PATCH", f"/api/ml/{backend_id}") if backend_id else ("POST", "/api/ml/")
        return self._typed(BackendEntry, self._register_address(method, path, backend["url"], backend))

    def delete_backend(self, backend_id: int) -> None:
        self._send("DELETE", f"/api/ml/{backend_id}")

    def check_address_guard(self, url: str) -> None:
        """Both guards are applied before the rest of a request is validated, and the rest of these is invalid."""
        for path in ("/api/ml/", "/api/webhooks/"):
            try:
                self._register_address("POST", path, url, {"url": url, "is_active": [], "is_interactive": []})
            except LabelStudioError as error:
                if error.status != 400:
                    raise

    def webhooks(self, project_id: int, url: str) -> list[Webhook]:
        webhooks = self._typed(list[Webhook], self._call("GET", "/api/webhooks/", params={"project": project_id}))
        return [webhook for webhook in webhooks if webhook.url == url]

    def delete_webhooks(self, project_id: int, url: str) -> None:
        for webhook in self.webhooks(project_id, url):
            self._send("DELETE", f"/api/webhooks/{webhook.id}/")

    def ensure_webhook(self, project_id: int, url: str, wanted: Json) -> None:
        webhook = next(iter(self.webhooks(project_id, url)), None)
        if webhook is None:
            self._register_address("POST", "/api/webhooks/", url, {"project": project_id, "url": url, **wanted})
        elif not webhook.has(wanted):
            self._register_address("PATCH", f"/api/webhooks/{webhook.id}/", url, wanted)

    @contextmanager
    def _explained_errors(self) -> Iterator[None]:
        """Turn a failed request into an error that names the cause and the fix."""
        try:
            yield
        except httpx.TransportError as error:
            raise LabelStudioUnreachable(
                f"Cannot reach Label Studio at {self.url} ({error or type(error).__name__}). "
                "Start it, or correct LABEL_STUDIO_URL."
            ) from error
        except httpx.HTTPStatusError as error:
            raise self._refusal(error.response) from error

    def _register_address(self, method: str, path: str, url: str, body: Json) -> Json:
        try:
            return self._call(method, path, json=body)
        except LabelStudioError as error:
            if error.status == 403:
                raise LabelStudioError(
                    f"Label Studio blocks backends at local addresses such as {url}. Restart it with both "
                    "ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false, then connect again."
                ) from error
            if "health check failed" in str(error):
                raise LabelStudioError(
                    f"Label Studio cannot reach the backend at {url}. Set AICL_URL to an address that it can reach, "
                    "and start `aicl serve` with a --host that listens there."
                ) from error
            raise

    def task_pages(self, project_id: int, filters: list[Json], params: Json) -> Iterator[list[Json]]:
        """Untyped, with the fields that `params` asks for."""
        # Paging by id loses no task when others are added or deleted meanwhile.
        last_id = 0
        params = {"project": project_id, "page_size": PAGE_SIZE, "resolve_uri": "false", **params}
        while True:
            items = [*filters, _filter("id", "greater", "Number", last_id)]
            query = {"filters": {"conjunction": "and", "items": items}, "ordering": ["tasks:id"]}
            page = self._call("GET", "/api/tasks/", params={**params, "query": json.dumps(query)})
            if page["tasks"]:
                yield page["tasks"]
                last_id = page["tasks"][-1]["id"]
            if len(page["tasks"]) >= page["total"]:
                return

    def _project(self, method: str, project_id: int, **options: Any) -> RemoteProject:
        # The other fields include counts that take long in a large project.
        fields = {"include": ",".join(RemoteProject.model_fields)}
        return self._typed(RemoteProject, self._call(method, f"/api/projects/{project_id}/", params=fields, **options))

    def _typed[T](self, kind: type[T], reply: Any) -> T:
        try:
            return _adapter(kind).validate_python(reply)
        except ValidationError as error:
            raise LabelStudioError(
                f"Label Studio at {self.url} sent a reply of an unknown form ({describe_invalid(error)[:200]}). "
                "Check LABEL_STUDIO_URL, and that its version is supported."
            ) from None

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return self._json(self._send(method, path, **options))

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self._explained_errors():
            return self.http.request(method, path, **options).raise_for_status()

    def _json(self, reply: httpx.Response) -> Any:
        try:
            return reply.json()
        except ValueError:
            raise self._not_label_studio() from None

    def _not_label_studio(self) -> LabelStudioError:
        return LabelStudioError(f"The server at {self.url} does not answer as Label Studio. Correct LABEL_STUDIO_URL.")

    def _refusal(self, reply: httpx.Response) -> LabelStudioError:
        status = reply.status_code
        if status == 401:
            return LabelStudioError(
                f"Label Studio at {self.url} rejects the backend's token. Set LABEL_STUDIO_API_KEY to a personal "
                "access token from its Account & Settings page, or to a legacy one if the organization allows those.",
                status,
            )
        if reply.is_redirect:
            return LabelStudioError(
                f"{self.url} redirects to {reply.headers.get('Location')}. Set LABEL_STUDIO_URL to the final address."
            )
        kind = NotFound if status == 404 else LabelStudioUnreachable if status in (429, 502, 503) else LabelStudioError
        request = reply.request
        return kind(f"Label Studio answered {status} to {request.method} {request.url.path}: {_detail(reply)}", status)


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _detail(reply: httpx.Response) -> str:
    if "json" not in reply.headers.get("Content-Type", ""):
        return reply.reason_phrase
    body = reply.json()
    return str(body.get("validation_errors") or body.get("detail") if isinstance(body, dict) else body)[:500]


def _filter(column: str, operator: str, kind: str, value: str | int) -> Json:
    return {"filter": f"filter:tasks:{column}", "operator": operator, "type": kind, "value": value}
