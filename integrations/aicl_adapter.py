"""A model class for servers that are run with the `label-studio-ml` package. It relays to `aicl serve`.

That package does not run on Python 3.14 or later, so this file needs nothing else of ours. Copy it beside `_wsgi.py`.
"""

import os
from typing import Any

import flask
import requests
from label_studio_ml.model import LabelStudioMLBase

BACKEND_URL, SECRET = os.environ["AICL_URL"].rstrip("/"), os.environ["AICL_SECRET"]
TIMEOUT_SECONDS = 30


class AiclModel(LabelStudioMLBase):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # The package builds a model for each /setup, but passes on neither the project nor the extra params.
        if flask.has_request_context() and flask.request.path == "/setup":
            _relay("/setup", flask.request.get_json())

    def predict(self, tasks: list[dict[str, Any]], **_options: Any) -> list[Any]:
        """The tasks go without their predictions, which Label Studio would store again under this package's version."""
        call = {"project": flask.request.get_json()["project"], "tasks": [{}] * len(tasks)}
        return _relay("/predict", call)["results"]

    def process_event(self, event: str, data: dict[str, Any], *_job: Any) -> None:
        """The package runs this in a process of its own, with no request to take credentials from."""
        _post("/webhook", {"action": event, "project": data.get("project")}, auth=("aicl", SECRET))


def _relay(path: str, body: dict[str, Any]) -> dict[str, Any]:
    """With the caller's own credentials, since the package checks none."""
    return _post(path, body, headers={"Authorization": flask.request.headers.get("Authorization", "none")})


def _post(path: str, body: dict[str, Any], **credentials: Any) -> dict[str, Any]:
    reply = requests.post(BACKEND_URL + path, json=body, timeout=TIMEOUT_SECONDS, **credentials)
    if not reply.ok:
        raise RuntimeError(reply.reason)
    return reply.json()
