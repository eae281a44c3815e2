"""`aicl doctor`: each link from Label Studio to the LMM, tried in turn with this process's environment."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from itertools import cycle, islice
from typing import Literal

from PIL import Image
from pydantic import BaseModel

from aicl.encoders.loading import load_encoder
from aicl.encoders.presets import offered
from aicl.errors import AiclError, UnreadableImage
from aicl.io.images import browsers_show, decode
from aicl.lmm.faults import LmmBusy
from aicl.lmm.prompts import IMAGE_SIDE, Brief, Case
from aicl.questions import Question
from aicl.strategies import DEFAULT_NEIGHBOURS
from ml_backend.client import Backend
from ml_backend.config.environment import Environment
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.addresses import without_credentials
from ml_backend.label_studio.client import LabelStudio
from ml_backend.label_studio.config import LabellingConfig, TaskChoices
from ml_backend.label_studio.downloads import Downloader
from ml_backend.label_studio.names import OUR_ORDER
from ml_backend.project.connection import webhook_settings
lazy from aicl.encoders.devices import gpu_trouble
lazy from aicl.lmm.client import Lmm

COLOURS = ("red", "blue")
# Of the picture that the device is tried with, in pixels.
SAMPLE_SIDE = 224


class CheckResult(BaseModel):
    check: str
    outcome: Literal["ok", "failed", "skipped"]
    detail: str
    """For a failure, its cause and its fix."""


class Doctor:
    def __init__(self, environment: Environment) -> None:
        self._environment, self._backend = environment, Backend(environment)
        self._failed: set[str] = set()

    def examine(self, project_id: int | None) -> Iterator[CheckResult]:
        """That project, or else all that are connected. Nothing is changed, and no task's image is sent anywhere."""
        yield self._run("server", self._server)
        yield self._run("token", self._token, "server")
        yield self._run("backend", self._running_backend)
        yield self._run("address guard", self._address_guard, "token")
        listed = [] if project_id or "backend" in self._failed else self._backend.call("GET", "/")
        for project in [project_id] if project_id else [status["project"] for status in listed]:
            config, webhook = f"project {project}: labelling config", f"project {project}: webhook"
            yield self._run(config, partial(self._labelling_config, project), "token")
            yield self._run(webhook, partial(self._webhook, project), config, "backend")
            yield self._run(f"project {project}: task order", partial(self._task_order, project), webhook)
            yield self._run(f"project {project}: jobs", partial(self._jobs, project), webhook)
            yield self._run(f"project {project}: labels", partial(self._labels, project), webhook)
            yield self._run(f"project {project}: sample image", partial(self._sample_image, project), config)
        yield self._run("device", self._device)
        yield self._run("LMM", self._lmm)

    def _run(self, name: str, check: Callable[[], str], *needs: str) -> CheckResult:
        if unmet := [need for need in needs if need in self._failed]:
            self._failed.add(name)
            return CheckResult(check=name, outcome="skipped", detail=f"It needs the check of {unmet[0]} to pass.")
        try:
            return CheckResult(check=name, outcome="ok", detail=check())
        except AiclError as error:
            self._failed.add(name)
            return CheckResult(check=name, outcome="failed", detail=self._environment.redact(str(error)))

    @property
    def _label_studio(self) -> LabelStudio:
        return LabelStudio(self._environment.label_studio_url, self._environment.api_key)

    def _server(self) -> str:
        url = self._environment.label_studio_url
        release = LabelStudio(url, "").release
        return " ".join([f"Label Studio {release} at {url}.", *release.shortcomings])

    def _token(self) -> str:
        return f"It belongs to {self._label_studio.check_access().email}."

    def _running_backend(self) -> str:
        self._backend.call("GET", "/")
        return f"It answers at {self._backend.url}."

    def _jobs(self, project_id: int) -> str:
        status = self._backend.status(project_id)
        if troubles := [*status.errors, *status.unstaffed]:
            raise AiclError(troubles[0])
        return "None is failing or waits for a worker."

    def _labels(self, project_id: int) -> str:
        if problems := self._backend.status(project_id).label_problems:
            raise AiclError(" ".join(problems))
        return "Every annotation can be read."

    def _address_guard(self) -> str:
        self._label_studio.check_address_guard(self._backend.url)
        return f"Label Studio allows {self._backend.url}."

    def _config(self, project_id: int) -> LabellingConfig:
        try:
            settings = ProjectSettings.parse(self._backend.call("GET", f"/{project_id}/settings"))
        except AiclError:
            settings = ProjectSettings()
        config = LabellingConfig.parse(xml := self._label_studio.project(project_id).label_config, settings)
        if not (config.choice_fields and (tasks := next(self._label_studio.task_data(project_id), []))):
            return config
        choices = {name: TaskChoices(options=found) for name, found in config.options_in(tasks[0].data).items()}
        return LabellingConfig.parse(xml, settings, choices)

    def _labelling_config(self, project_id: int) -> str:
        config = self._config(project_id)
        if config.why_left_to_annotators:
            raise AiclError(config.why_left_to_annotators)
        asked = ", ".join(f"{question.name} ({len(question.classes)} classes)" for question in config.questions)
        return f"{asked} on {', '.join(slot.value for slot in config.slots)}"

    def _webhook(self, project_id: int) -> str:
        if not (status := self._backend.status(project_id)).connected or status.backend_url is None:
            raise AiclError(status.next_step)
        repair = f"Run `aicl connect {project_id}`."
        # Listing makes Label Studio call the backend.
        entries = [b for b in self._label_studio.backends(project_id) if b.url == status.backend_url]
        if not entries or not entries[0].reachable:
            cause = entries[0].error_message or "no connection" if entries else "the model is gone"
            raise AiclError(f"Label Studio cannot call {status.backend_url} ({cause}). Check AICL_URL. {repair}")
        wanted = webhook_settings(self._environment.secret, project_id)
        webhooks = self._label_studio.webhooks(project_id, f"{status.backend_url}/webhook")
        if not any(webhook.has(wanted) for webhook in webhooks):
            raise AiclError(f"The webhook is missing, switched off or edited, so picks come late. {repair}")
        return f"Label Studio reaches {status.backend_url}, and its events go there."

    def _task_order(self, project_id: int) -> str:
        self._backend.catch_up(project_id)
        if ordering_problem := self._backend.status(project_id).ordering_problem:
            raise AiclError(ordering_problem)
        remote = self._label_studio.project(project_id)
        return "Picks are served first." if remote.task_order == OUR_ORDER else "It is set with the first picks."

    def _sample_image(self, project_id: int) -> str:
        environment = self._environment
        if not (tasks := next(self._label_studio.task_data(project_id), [])):
            return "The project has no tasks yet."
        task_id = tasks[0].id
        downloader = Downloader(self._label_studio, environment.image_hosts, environment.browser_url)
        for address in dict(self._config(project_id).images(tasks[0].data)).values():
            try:
                decode(content := downloader.fetch(task_id, address), SAMPLE_SIDE)
            except UnreadableImage as error:
                raise AiclError(
                    f"Task {task_id} ({without_credentials(address)}): {error}. Correct its address or the project's "
                    f"storage, and run `aicl retry {project_id}`."
                ) from None
        caveat = "" if browsers_show(content) else ", though most browsers cannot show its format"
        return f"The image of task {task_id} can be fetched and read{caveat}."

    def _device(self) -> str:
        name, spec = next(iter(offered(self._environment.encoders).items()))
        if not self._environment.device and (trouble := gpu_trouble()):
            raise AiclError(f"{trouble} To do without it, set AICL_DEVICE=cpu.")
        encoder = load_encoder(spec, self._environment.device)
        try:
            encoder.embed([encoder.prepare(Image.new("RGB", (SAMPLE_SIDE, SAMPLE_SIDE)))])
        except RuntimeError as error:
            raise AiclError(
                f"{name} fails on {encoder} ({error}). Update the driver, or set AICL_DEVICE=cpu."
            ) from None
        return f"{name} runs on {encoder}."

    def _lmm(self) -> str:
        """The prompt has as many images as a project's, of the same size, since some servers take only one."""
        environment = self._environment
        if (name := environment.lmm_name) is None:
            return "None is set, so no image is sent out."
        lmm, brief = Lmm(name, environment.lmm_url, environment.lmm_timeout), Brief((Question("colour", COLOURS),))
        shown = islice(cycle(reversed(COLOURS)), DEFAULT_NEIGHBOURS)
        examples = [Case(_swatch(colour), labels={"colour": (colour,)}) for colour in shown]
        try:
            answer = asyncio.run(lmm.ask(brief.prompt(examples, Case(_swatch("red"))), brief)).answer
        except LmmBusy as fault:
            raise AiclError(f"{name} is not answering ({fault}). Check AICL_LMM_URL, or try later.") from None
        if answer.failure or answer.labels["colour"] != ("red",):
            said = f"{answer.failure}: {answer.reason}".strip(": ") if answer.failure else "it says blue"
            raise AiclError(
                f"{name} cannot tell a red picture among {len(examples) + 1} ({said}). "
                "Set AICL_LMM to a model that reads several images at once."
            )
        caveat = "" if name.has_price else " Its price is unknown, so requests are capped unless AICL_LMM_PRICE is set."
        return f"{name} answers, and can tell a red picture.{caveat}"


def _swatch(colour: str) -> bytes:
    jpeg = BytesIO()
    Image.new("RGB", (IMAGE_SIDE, IMAGE_SIDE), colour).save(jpeg, "JPEG")
    return jpeg.getvalue()
