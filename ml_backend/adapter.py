"""A model class for servers that are run with the `label-studio-ml` package. It relays to `aicl serve`."""

from typing import Any

import flask
import httpx
from label_studio_ml.model import LabelStudioMLBase

from aicl.errors import AiclError
from ml_backend.client import Backend
from ml_backend.label_studio.replies import Json


class AiclModel(LabelStudioMLBase):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # The package builds a model for each /setup, but passes on neither the project nor the extra params.
        if flask.has_request_context() and flask.request.path == "/setup":
            _relay("/setup", flask.request.get_json())

    def predict(self, tasks: list[Json], **_options: Any) -> list[Any]:
        """The tasks go without their predictions, which Label Studio would store again under this package's version."""
        return _relay("/predict", {"project": flask.request.get_json()["project"], "tasks": [{}] * len(tasks)})[
            "results"
        ]

    def process_event(self, event: str, data: Json, *_job: Any) -> None:
        """The package runs this in a process of its own, with no request to take credentials from."""
        Backend().send_event({"action": event, "project": data.get("project")})


def _relay(path: str, body: Json) -> Json:
    """With the caller's own credentials, since the package checks none."""
    credentials = {"Authorization": flask.request.headers.get("Authorization", "none")}
    reply = httpx.post(Backend().url + path, json=body, headers=credentials)
    if reply.is_error:
        raise AiclError(reply.reason_phrase)
    return reply.json()
