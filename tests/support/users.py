"""People and their tools, acting on a real Label Studio and a real `aicl`."""

import csv
import io
import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from aicl.encoders.presets import CLIP
from aicl.errors import AiclError
from aicl.selection import LEAST_LEAD
from label_config import template
from ml_backend.client import Backend
from ml_backend.config.environment import Environment
from ml_backend.demo.processes import free_port, running
from ml_backend.label_studio.client import TASK_FIELDS, LabelStudio

AICL = str(Path(sys.executable).with_name("aicl"))
DIGIT_CONFIG = (
    '<View><Image name="image" value="$image"/><Choices name="label" toName="image">'
    + "".join(f'<Choice value="{digit}"/>' for digit in range(10))
    + "</Choices></View>"
)
# For a fifth of the default's work, it too has every view and reads class names.
SMALL_CLIP = {"AICL_ENCODERS": f"small-clip={CLIP}~160"}
SMALL_ENCODER = {"AICL_ENCODERS": "small=timm:resnet18.a1_in1k~112"}
# The same at its usual size. The samples of released store formats were made with it.
RESNET = {"AICL_ENCODERS": "small=timm:resnet18.a1_in1k"}
# On one core and one machine, a project has two batches of 16 under way.
ONE_CORE, IMAGES_IN_HAND = {"OMP_NUM_THREADS": "1", "AICL_DEVICE": "cpu"}, 32
EVIDENCE_CONFIG = template("single_choice", list("0123456789"))


def eventually(condition, seconds=180):
    """A costly condition is asked less often, to leave the processor to what it waits for."""
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if outcome := condition():
            return outcome
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(min(0.1 + 2 * (time.monotonic() - asked), 1))


def choice(label, name="label", origin="manual"):
    chosen = [label] if isinstance(label, str) else list(label)
    return {"from_name": name, "to_name": "image", "type": "choices", "value": {"choices": chosen}, "origin": origin}


def chosen(prediction):
    """The class in a single-choice prediction, or None if it is blank."""
    return prediction["result"][0]["value"]["choices"][0] if prediction["result"] else None


class User:
    clock, pause = staticmethod(time.time), staticmethod(time.sleep)

    def __init__(self, url, token):
        self.url, self.token = url, token
        self.http = httpx.Client(
            base_url=url, headers={"Authorization": f"Token {token}", "Connection": "close"}, timeout=300
        )

    def __call__(self, method, path, body=None, **options):
        reply = self.http.request(method, path, json=body, **options)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text[:500]}"
        return reply.json() if reply.content else None

    def invite(self):
        """Sign up a colleague."""
        with httpx.Client(base_url=self.url, follow_redirects=True) as browser:
            page = "/user/signup/?token=" + self("GET", "/api/invite")["token"]
            browser.get(page)
            form = {"email": f"{uuid.uuid4().hex}@example.com", "password": uuid.uuid4().hex, "how_find_us": "Other"}
            browser.post(page, data={**form, "csrfmiddlewaretoken": browser.cookies["csrftoken"]})
            return User(self.url, browser.get("/api/current-user/token").json()["token"])


class Project:
    def __init__(self, user, config=DIGIT_CONFIG, existing=None, **fields):
        """A new project, unless `existing` has the id of one."""
        self.user, new = user, {"title": "Test project", "label_config": config, **fields}
        self.id = existing or user("POST", "/api/projects", new)["id"]
        self.truth = {}
        """The right label of each task."""
        self.submitted = set()

    def upload(self, labelled_files, suffix=".png"):
        """Returns the new tasks' ids, in order."""
        new = []
        for start in range(0, len(labelled_files), 50):
            batch = enumerate(labelled_files[start : start + 50], start)
            files = {f"{number}{suffix}": (f"{number}{suffix}", file) for number, (file, _) in batch}
            new += self.user("POST", f"/api/projects/{self.id}/import?return_task_ids=true", files=files)["task_ids"]
        tasks = self.tasks()
        ids = sorted(new, key=lambda task: int(Path(tasks[task]["data"]["image"]).stem.partition("-")[2]))
        self.truth |= {task_id: label for task_id, (_, label) in zip(ids, labelled_files, strict=True)}
        return ids

    def import_tasks(self, tasks, truth=None):
        ids = LabelStudio(self.user.url, self.user.token).add_tasks(self.id, tasks)
        self.truth |= dict(zip(ids, truth or [], strict=False))
        return ids

    def tasks(self):
        pages = LabelStudio(self.user.url, self.user.token).task_pages(
            self.id, [], {"fields": "all", "include": TASK_FIELDS}
        )
        return {task["id"]: task for page in pages for task in page}

    def predictions(self):
        """Ours, by task. No task may have two."""
        ours = [p for p in self.user("GET", f"/api/predictions?project={self.id}") if p["model_version"] == "aicl"]
        by_task = {prediction["task"]: prediction for prediction in ours}
        assert len(by_task) == len(ours)
        return by_task

    def preannotations(self, labelled=()):
        return {task: p for task, p in self.predictions().items() if p["result"] and task not in labelled}

    def accuracy(self, labelled=()):
        """Over all tasks but those labelled, every one of which must be pre-annotated."""
        predictions = self.preannotations(labelled)
        assert predictions.keys() == self.truth.keys() - set(labelled)
        return sum(chosen(p) == self.truth[task] for task, p in predictions.items()) / len(predictions)

    def next(self, user=None):
        return (user or self.user)("GET", f"/api/projects/{self.id}/next")

    def submit(self, task_id, result=None, parent=None, user=None, **fields):
        result = [choice(self.truth[task_id])] if result is None else result
        if not fields.get("was_cancelled"):
            self.submitted.add(task_id)
        body = {"result": result, "parent_prediction": parent, **fields}
        return (user or self.user)("POST", f"/api/tasks/{task_id}/annotations", body)

    def open(self, user=None, task_id=None):
        """What "Label All Tasks" shows, or else that task."""
        if task_id is None:
            return Editor(self, user or self.user, self.next(user))
        shown = [p for p in self.tasks()[task_id]["predictions"] if p["model_version"] == "aicl"]
        return Editor(self, user or self.user, {"id": task_id, "predictions": shown})

    def configure(self, config):
        self.user("PATCH", f"/api/projects/{self.id}", {"label_config": config})

    @property
    def config(self):
        return self.user("GET", f"/api/projects/{self.id}")["label_config"]

    def accept_in_bulk(self, task_ids):
        selection = {"selectedItems": {"all": False, "included": list(task_ids)}, "model_version": "aicl"}
        self.user("POST", f"/api/dm/actions?id=predictions_to_annotations&project={self.id}", selection)

    def open_picks(self):
        return {
            task for task, p in self.predictions().items() if (p["score"] or 1) < 0.01 and task not in self.submitted
        }

    def agree_with_the_preannotations(self):
        """So that an audit's verdict does not depend on which tasks it draws."""
        self.truth |= {task: chosen(p) for task, p in self.preannotations(self.submitted).items()}

    def label_picks(self, count, pace=None, user=None, result_for=None):
        """Label what "Label All Tasks" serves, which must be blank picks. Returns the annotations by task.

        The expert takes `pace` seconds a task, or else keeps step with the backend, which makes the picks repeatable.
        """
        annotations = {}
        for left in range(count, 0, -1):
            self.user.pause(0)
            if pace is None:
                eventually(lambda left=left: len(self.open_picks()) >= min(left, LEAST_LEAD))
            task = self.next(user)
            [prediction] = task["predictions"]
            assert prediction["result"] == []
            assert prediction["score"] < 0.01
            self.user.pause(pace or 0)
            result = result_for and result_for(self.truth[task["id"]])
            annotations[task["id"]] = self.submit(task["id"], result, prediction["id"], user)
        return annotations


class Editor:
    """A task on an annotator's screen. It submits what Label Studio's editor does, as test_browser.py checks."""

    def __init__(self, project, user, task):
        self._project, self._user, self._opened, self.task = project, user, user.clock(), task["id"]
        self._prediction = next(iter(task["predictions"]), {"id": None, "result": []})
        self._items = {item["from_name"]: item | {"origin": "prediction"} for item in self._prediction["result"]}
        self.ticked = {name: item["value"]["choices"] for name, item in self._items.items()}

    def untick(self):
        self._items.clear()

    def tick(self, label, name="label"):
        item = choice(label, name) | {"id": uuid.uuid4().hex[:10]}
        if name in self._items and item["value"] != self._items[name]["value"]:
            item |= {"id": self._items[name]["id"], "origin": "prediction-changed"}
        elif name in self._items:
            item = self._items[name]
        self._items[name] = item
        return self

    def submit(self, seconds=1, **fields):
        self._user.pause(seconds)
        result = [item for item in self._items.values() if item["value"]["choices"]]
        fields["lead_time"] = self._user.clock() - self._opened
        return self._project.submit(self.task, result, self._prediction["id"], self._user, **fields)

    def skip(self):
        self.untick()
        return self.submit(was_cancelled=True)


class Aicl:
    """The `aicl` command with one set of environment variables."""

    def __init__(self, home, user, **variables):
        self.home, self.port = Path(home), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AICL_")}
        own = {
            "LABEL_STUDIO_URL": user.url,
            "LABEL_STUDIO_API_KEY": user.token,
            "AICL_HOME": str(home),
            "COLUMNS": "200",
        }
        self.env = inherited | own | variables
        self.user, self.executable, self.process = user, AICL, None

    @contextmanager
    def serving(self):
        self.home.mkdir(exist_ok=True)
        with running(
            [self.executable, "serve", "--port", str(self.port)], self.env, self.port, self.home / "log"
        ) as self.process:
            yield self

    def __call__(self, *arguments):
        finished = self.run(*arguments)
        assert finished.returncode == 0, finished.stderr + self.log[-3000:]
        return finished.stdout

    def fails(self, *arguments):
        """The message of a command that must fail."""
        finished = self.run(*arguments)
        assert finished.returncode == 1, finished.stdout + finished.stderr
        assert "Traceback" not in finished.stderr
        return finished.stderr

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def wait(self, project):
        """As `aicl wait --json`, without the half second that a new process takes."""
        try:
            *_, status = self._client().settle(project.id)
        except AiclError as error:
            raise AssertionError(f"{error}\n{self.log[-3000:]}") from None
        return status.model_dump(mode="json")

    def status(self, project):
        """As `aicl status --json`, for asking often."""
        return self._client().call("GET", f"/{project.id}")

    def _client(self):
        ours = ("AICL_HOME", "AICL_URL", "AICL_SECRET")
        return Backend(Environment(**{name: value for name, value in self.env.items() if name in ours}))

    def exported(self, project):
        return {int(row["task_id"]): row for row in csv.DictReader(io.StringIO(self("export", project.id)))}

    def records(self, project, *options):
        """The export's rows by task, with their values' types."""
        self("export", project.id, "--output", file := self.home / "export.jsonl", *options)
        return {row["task_id"]: row for row in map(json.loads, file.read_text().splitlines())}

    def words(self, *arguments):
        """What a command prints, on one line."""
        return " ".join(self(*arguments).split())

    def metrics(self):
        """Each sample's value, by its name and its labels' values."""
        reply = httpx.get(f"{self.env.get('AICL_URL', self.url)}/metrics", auth=("aicl", self("secret").strip()))
        samples = (sample for family in text_string_to_metric_families(reply.text) for sample in family.samples)
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    @property
    def log(self):
        return (self.home / "log").read_text() if (self.home / "log").exists() else ""

    def run(self, *arguments):
        return subprocess.run(
            [self.executable, *map(str, arguments)], env=self.env, capture_output=True, text=True, timeout=3000
        )
