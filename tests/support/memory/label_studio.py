"""A Label Studio in memory, with the routes that the backend and the tests use. tests/test_contract.py holds it to
the real one.
"""

import json
import re
from collections import defaultdict
from copy import deepcopy
from datetime import UTC, datetime
from email import message_from_bytes
from email.utils import formatdate
from itertools import count
from urllib.parse import quote

import httpx

from ml_backend.demo.local_label_studio import VERSION

ROUTES = []


class Refused(Exception):
    """Its arguments are the status and the body."""


def route(method, pattern):
    def add(handler):
        ROUTES.append((method, re.compile(pattern.replace("ID", r"(\d+)") + "/?"), handler))
        return handler

    return add


def file_name(part):
    """Browsers and httpx send a file's name as UTF-8, which the email parser takes for ASCII."""
    raw = dict(part.raw_items())["Content-Disposition"].encode(errors="surrogateescape").decode()
    return re.search(r'filename="(.*)"', raw)[1]


class Table(dict):
    def __init__(self):
        self._ids = count(1)

    def __missing__(self, _id):
        raise Refused(404, {"detail": "Not found."})

    def add(self, row):
        row["id"] = next(self._ids)
        return self.setdefault(row["id"], row)

    def where(self, **wanted):
        return [row for row in self.values() if wanted.items() <= row.items()]

    def remove(self, **wanted):
        for row in self.where(**wanted):
            del self[row["id"]]


class InMemoryLabelStudio:
    def __init__(self, clock):
        self.clock, self.created_at = clock, self._time(clock())
        self.release = {"release": VERSION, "edition": "Community"}
        self.projects, self.tasks, self.annotations, self.predictions = Table(), Table(), Table(), Table()
        self.backends, self.webhooks, self.tabs, self.uploads = Table(), Table(), Table(), Table()
        self.tokens, self.files, self.locks = [], {}, {}
        self.date_offset = 0
        """How far the Date header is ahead of the clock, as behind a proxy."""
        self.is_busy = False
        """An import then loses its annotations, as it does on a locked SQLite database."""
        self.requests = []

    def add_user(self):
        """Returns the token."""
        self.tokens.append(f"token-of-user-{len(self.tokens) + 1}")
        return self.tokens[-1]

    def __call__(self, request):
        self.requests.append(request)
        try:
            status, content = 201 if request.method == "POST" else 200, self._answer(request)
        except Refused as refusal:
            status, content = refusal.args
        body = {"content": content} if isinstance(content, bytes) else {"json": content}
        return httpx.Response(
            status, headers={"Date": formatdate(self.clock() + self.date_offset, usegmt=True)}, **body
        )

    def _answer(self, request):
        if request.url.path == "/api/version/":
            return self.release
        if (token := request.headers.get("Authorization", "").removeprefix("Token ")) not in self.tokens:
            raise Refused(401, {"detail": "Invalid token."})
        request.user, request.query = self.tokens.index(token) + 1, request.url.params
        is_json = request.headers.get("Content-Type") == "application/json"
        request.body = json.loads(request.read()) if is_json else None
        for method, pattern, handler in ROUTES:
            if method == request.method and (match := pattern.fullmatch(request.url.path)):
                return handler(self, request, *map(int, match.groups()))
        raise NotImplementedError(f"{request.method} {request.url.path}")

    @staticmethod
    def _time(seconds):
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"

    def _now(self):
        return self._time(self.clock())

    def _touch(self, task_id):
        self.tasks[task_id]["updated_at"] = self._now()

    def _announce(self, project_id, action):
        for webhook in self.webhooks.where(project=project_id, is_active=True):
            try:
                httpx.post(webhook["url"], json={"action": action}, headers=webhook["headers"])
            except httpx.TransportError:
                continue

    @route("GET", "/api/current-user/whoami")
    def whoami(self, request):
        return {"id": request.user, "email": f"{request.user}@example.com", "active_organization": 1}

    @route("GET", "/api/users")
    def users(self, _request):
        return [
            {"id": n, "email": f"{n}@example.com", "active_organization": 1} for n in range(1, len(self.tokens) + 1)
        ]

    @route("GET", "/api/organizations/ID")
    def organization(self, _request, organization_id):
        return {"id": organization_id, "created_at": self.created_at}

    @route("GET", r"/(?:data/.*|tasks/\d+/presign)")
    def file(self, request):
        if (name := request.query.get("d") or request.url.path) not in self.files:
            raise Refused(404, b"")
        return self.files[name]

    @route("POST", "/api/projects")
    def create_project(self, request):
        usual = {"sampling": "Sequential sampling", "model_version": "", "show_collab_predictions": True}
        usual |= {
            "expert_instruction": "",
            "show_instruction": False,
            "maximum_annotations": 1,
            "created_at": self._now(),
        }
        return self.projects.add(usual | request.body)

    @route("GET", "/api/projects")
    def list_projects(self, request):
        projects, size = list(reversed(self.projects.values())), int(request.query.get("page_size", 30))
        end = size * int(request.query.get("page", 1))
        following = "the next page" if end < len(projects) else None
        return {"count": len(projects), "next": following, "results": projects[end - size : end]}

    @route("GET", "/api/projects/ID")
    def project(self, _request, project_id):
        return self.projects[project_id] | {
            "task_number": len(self.tasks.where(project=project_id)),
            "total_predictions_number": len(self.predictions.where(project=project_id)),
            "total_annotations_number": len(self.annotations.where(project=project_id, was_cancelled=False)),
            "skipped_annotations_number": len(self.annotations.where(project=project_id, was_cancelled=True)),
        }

    @route("PATCH", "/api/projects/ID")
    def change_project(self, request, project_id):
        version = request.body.get("model_version")
        known = self.predictions.where(project=project_id, model_version=version)
        if version and not (known or self.backends.where(project=project_id, title=version)):
            raise Refused(400, {"detail": "Model version doesn't exist either as live model or as static predictions."})
        self.projects[project_id].update(request.body)
        self._announce(project_id, "PROJECT_UPDATED")
        return self.project(request, project_id)

    @route("DELETE", "/api/projects/ID")
    def delete_project(self, _request, project_id):
        del self.projects[project_id]
        for table in (self.tasks, self.annotations, self.predictions, self.backends, self.webhooks):
            table.remove(project=project_id)

    @route("POST", "/api/projects/ID/summary/reset")
    def recount_columns(self, _request, _project_id):
        """No summary is kept here."""

    @route("POST", "/api/projects/ID/import")
    def import_tasks(self, request, project_id):
        ids, uploads = [], [] if request.body is not None else list(self._uploads(request, project_id))
        if request.query.get("commit_to_project") == "false":
            return {"file_upload_ids": [upload["id"] for upload in uploads]}
        annotations_before = len(self.annotations)
        for entry in request.body or [{"image": quote(f"/data/{upload['file']}")} for upload in uploads]:
            entry = entry if "data" in entry else {"data": entry}
            task = self.tasks.add({"project": project_id, "data": entry["data"], "updated_at": self._now()})
            task["meta"] = entry.get("meta", {})
            for annotation in [] if self.is_busy else entry.get("annotations", []):
                self._annotate(task, {"ground_truth": True} | annotation | {"completed_by": request.user})
            for prediction in entry.get("predictions", []):
                self._predict(prediction | {"task": task["id"]})
            ids.append(task["id"])
        self._announce(project_id, "TASKS_CREATED")
        return {"task_ids": ids, "annotation_count": len(self.annotations) - annotations_before}

    def _uploads(self, request, project_id):
        form = message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.read())
        if len(set(re.findall(r'name="[^"]*" value="(\$\w+)"', self.projects[project_id]["label_config"]))) > 1:
            raise Refused(400, {"validation_errors": ["Your label config has more than one data key"]})
        for part in form.get_payload():
            name = re.sub(r"[^-\w.]", "", file_name(part).replace(" ", "_"))
            path = f"/data/upload/{project_id}/{len(self.files):08x}-{name}"
            self.files[path] = part.get_payload(decode=True)
            yield self.uploads.add({"file": path.removeprefix("/data/")})

    @route("GET", "/api/projects/ID/file-uploads")
    def list_uploads(self, request, _project_id):
        return [self.uploads[upload_id] for upload_id in json.loads(request.query["ids"])]

    @route("GET", "/api/tasks")
    def list_tasks(self, request):
        tasks = self.tasks.where(project=int(request.query["project"]))
        for condition in json.loads(request.query["query"])["filters"]["items"]:
            name, compare = condition["filter"].rpartition(":")[2], {"greater": "__lt__", "equal": "__eq__"}
            tasks = [task for task in tasks if getattr(condition["value"], compare[condition["operator"]])(task[name])]
        fields, nested = request.query["include"].split(","), defaultdict(list)
        for annotation in self.annotations.values():
            nested["annotations", annotation["task"]].append({n: annotation[n] for n in annotation if n in fields})
        for prediction in self.predictions.values():
            nested["predictions", prediction["task"]].append(prediction)
        known = ("id", "data", "meta", "updated_at", "annotations", "predictions")
        names = [name for name in known if name in fields]
        page = tasks[: int(request.query["page_size"])]
        return {"total": len(tasks), "tasks": [{n: t.get(n, nested[n, t["id"]]) for n in names} for t in page]}

    @route("PATCH", "/api/tasks/ID")
    def change_task(self, request, task_id):
        self.tasks[task_id].update(request.body, updated_at=self._now())
        return self.tasks[task_id]

    @route("DELETE", "/api/tasks/ID")
    def delete_task(self, _request, task_id):
        task = self.tasks.pop(task_id)
        self.annotations.remove(task=task_id)
        self.predictions.remove(task=task_id)
        self._announce(task["project"], "TASKS_DELETED")

    @route("GET", "/api/projects/ID/next")
    def next_task(self, request, project_id):
        project, user = self.projects[project_id], request.user
        overlap, version = project["maximum_annotations"], project["model_version"]
        shown = {p["task"]: p for p in self.predictions.where(project=project_id, model_version=version)}
        annotations = self.annotations.where(project=project_id)
        given = [annotation["task"] for annotation in annotations if not annotation["was_cancelled"]]
        seen = {annotation["task"] for annotation in annotations if annotation["completed_by"] == user}
        left = [t["id"] for t in self.tasks.where(project=project_id) if given.count(t["id"]) < overlap]
        left = [task for task in left if task not in seen]
        locks = [task for (other, _), task in self.locks.items() if other != user]
        ranked = sorted((task for task in left if task in shown), key=lambda task: shown[task]["score"] or -1)
        held = [task for task in left if task == self.locks.get((user, project_id))]
        begun = [task for task in left if task in given]
        in_order = (project["sampling"] == "Uncertainty sampling" and ranked) or left
        free = [task for task in [*begun, *in_order] if given.count(task) + locks.count(task) < overlap]
        if not held + free:
            raise Refused(404, {"detail": "There are no tasks"})
        task_id = self.locks[user, project_id] = (held + free)[0]
        return self.tasks[task_id] | {"predictions": [shown[task_id]] if task_id in shown else []}

    def _annotate(self, task, fields):
        usual = {"was_cancelled": False, "ground_truth": False, "parent_prediction": None, "updated_by": None}
        usual |= {"lead_time": None, "created_at": self._now(), "updated_at": self._now()}
        self._touch(task["id"])
        return self.annotations.add(usual | deepcopy(fields) | {"task": task["id"], "project": task["project"]})

    @route("POST", "/api/tasks/ID/annotations")
    def submit(self, request, task_id):
        task = self.tasks[task_id]
        if request.body.get("parent_prediction") not in (None, *self.predictions):
            raise Refused(400, {"validation_errors": {"parent_prediction": ["Invalid pk"]}})
        if "unique_id" in request.body and self.annotations.where(unique_id=request.body["unique_id"]):
            raise Refused(409, {"detail": "Annotation with this unique id already exists"})
        self._keep_one_ground_truth(request, task_id)
        annotation = self._annotate(task, {"completed_by": request.user} | request.body | {"updated_by": request.user})
        if self.locks.get((request.user, task["project"])) == task_id:
            del self.locks[request.user, task["project"]]
        self._announce(task["project"], "ANNOTATION_CREATED")
        return annotation

    def _keep_one_ground_truth(self, request, task_id):
        for annotation in self.annotations.where(task=task_id) if request.body.get("ground_truth") else ():
            annotation["ground_truth"] = False

    @route("GET", "/api/tasks/ID/annotations")
    def list_annotations(self, _request, task_id):
        return self.annotations.where(task=self.tasks[task_id]["id"], was_cancelled=False)

    @route("PATCH", "/api/annotations/ID")
    def change_annotation(self, request, annotation_id):
        annotation = self.annotations[annotation_id]
        self._keep_one_ground_truth(request, annotation["task"])
        annotation.update(request.body, updated_at=self._now(), updated_by=request.user)
        self._touch(annotation["task"])
        self._announce(annotation["project"], "ANNOTATION_UPDATED")
        return annotation

    @route("DELETE", "/api/annotations/ID")
    def delete_annotation(self, _request, annotation_id):
        annotation = self.annotations.pop(annotation_id)
        self._touch(annotation["task"])
        self._announce(annotation["project"], "ANNOTATIONS_DELETED")

    @route("POST", "/api/dm/actions")
    def accept_in_bulk(self, request):
        assert request.query["id"] == "predictions_to_annotations"
        project_id, used = int(request.query["project"]), {a["parent_prediction"] for a in self.annotations.values()}
        for prediction in self.predictions.where(project=project_id, model_version=request.body["model_version"]):
            if prediction["task"] in request.body["selectedItems"]["included"] and prediction["id"] not in used:
                copy = {"result": prediction["result"], "parent_prediction": prediction["id"]}
                self._annotate(self.tasks[prediction["task"]], copy | {"completed_by": request.user})
        self._announce(project_id, "ANNOTATIONS_CREATED")

    def _predict(self, fields):
        usual = {"score": None, "project": self.tasks[fields["task"]]["project"]}
        return self.predictions.add(usual | fields | {"created_at": self._now(), "updated_at": self._now()})

    @route("GET", "/api/predictions")
    def list_predictions(self, request):
        return self.predictions.where(project=int(request.query["project"]))

    @route("GET", "/api/predictions/ID")
    def prediction(self, _request, prediction_id):
        return self.predictions[prediction_id]

    @route("POST", "/api/predictions")
    def add_prediction(self, request):
        self._touch(request.body["task"])
        return self._predict(request.body)

    @route("PATCH", "/api/predictions/ID")
    def change_prediction(self, request, prediction_id):
        prediction = self.predictions[prediction_id]
        prediction.update(request.body, updated_at=self._now())
        self._touch(prediction["task"])
        return prediction

    @route("POST", "/api/projects/ID/import/predictions")
    def import_predictions(self, request, _project_id):
        return {"created": len([self._predict(one) for one in request.body if 0 <= one["score"] <= 1])}

    def _check(self, backend):
        """Call the backend, and return its entry as the API shows it."""
        project, url = self.projects[backend["project"]], backend["url"]
        name = f"{project['id']}.{int(datetime.fromisoformat(project['created_at']).timestamp())}"
        setup = {"project": name, "schema": project["label_config"], "extra_params": backend.get("extra_params")}
        try:
            reply = httpx.post(
                f"{url}/setup", json=setup, auth=(backend["basic_auth_user"], backend["basic_auth_pass"])
            )
            backend["state"] = "CO" if reply.is_success else "ER"
            backend["model_version"] = reply.json().get("model_version", backend.get("model_version"))
        except httpx.TransportError:
            backend["state"] = "DI"
        backend["updated_at"] = self._now()
        return {name: value for name, value in backend.items() if name != "basic_auth_pass"}

    @route("GET", "/api/ml")
    def list_backends(self, request):
        return [self._check(backend) for backend in self.backends.where(project=int(request.query["project"]))]

    @route("POST", "/api/ml")
    def add_backend(self, request):
        backend, project = self.backends.add(request.body), self.projects[request.body["project"]]
        project["model_version"] = project["model_version"] or backend["title"]
        usual = {"headers": {}, "send_payload": True, "send_for_all_actions": True, "is_active": True}
        self.webhooks.add(usual | {"project": project["id"], "url": f"{backend['url']}/webhook"})
        return self._check(backend)

    @route("PATCH", "/api/ml/ID")
    def change_backend(self, request, backend_id):
        self.backends[backend_id].update(request.body)
        return self._check(self.backends[backend_id])

    @route("DELETE", "/api/ml/ID")
    def delete_backend(self, _request, backend_id):
        del self.backends[backend_id]

    @route("GET", "/api/webhooks")
    def list_webhooks(self, request):
        return self.webhooks.where(project=int(request.query["project"]))

    @route("POST", "/api/webhooks")
    def add_webhook(self, request):
        return self.webhooks.add(request.body)

    @route("PATCH", "/api/webhooks/ID")
    def change_webhook(self, request, webhook_id):
        self.webhooks[webhook_id].update(request.body)
        return self.webhooks[webhook_id]

    @route("DELETE", "/api/webhooks/ID")
    def delete_webhook(self, _request, webhook_id):
        del self.webhooks[webhook_id]

    @route("GET", "/api/dm/views")
    def list_tabs(self, request):
        return self.tabs.where(project=int(request.query["project"]))

    @route("POST", "/api/dm/views")
    def add_tab(self, request):
        return self.tabs.add(request.body)

    @route("DELETE", "/api/dm/views/ID")
    def delete_tab(self, _request, tab_id):
        del self.tabs[tab_id]
