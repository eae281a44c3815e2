import os
import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from rich.console import Console

from aicl.errors import AiclError
from ml_backend.client import Backend
from ml_backend.config.environment import DEFAULT_PORT, Environment
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.demo.local_label_studio import USER, LocalLabelStudio, installed
from ml_backend.demo.processes import LOOPBACK, free_port, running
from ml_backend.demo.samples import Sample, digits_sample, folder_sample
from ml_backend.label_studio.client import LabelStudio

LABEL_STUDIO_PORT = 8080


def run_demo(
    environment: Environment, images: Path | None, labels: str | None, budget: str | None, port: int | None
) -> None:
    if labels and not images:
        raise AiclError("--labels names the classes of your own images. Add --images DIR.")
    ProjectSettings.parse({"budget": budget})
    folder = environment.data_folder.resolve() / "demo"
    folder.mkdir(exist_ok=True)
    sample = folder_sample(images, labels) if images else digits_sample(folder / "digits")
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        with FileLock(folder / "demo.lock", timeout=0), suppress(KeyboardInterrupt):
            if port and free_port(port) != port:
                raise AiclError(f"Port {port} is in use. Choose another --port.")
            _run(folder, sample, budget, port or free_port(LABEL_STUDIO_PORT))
    except Timeout:
        raise AiclError(f"A demo is already running in {folder}. Stop it first.") from None
    print("\nStopped. Run the demo again to carry on.")


def _run(folder: Path, sample: Sample, budget: str | None, port: int) -> None:
    installed()
    server = LocalLabelStudio(folder / "label-studio", port)
    print("Starting Label Studio; its first start takes a minute ...", flush=True)
    with server.started() as label_studio_process:
        backend_port = free_port(DEFAULT_PORT)
        backend_url = f"http://{LOOPBACK}:{backend_port}"
        os.environ.update(
            LABEL_STUDIO_URL=server.url,
            LABEL_STUDIO_API_KEY=server.token,
            AICL_HOME=str(folder),
            AICL_URL=backend_url,
        )
        command = [sys.executable, "-m", "ml_backend", "serve", "--port", str(backend_port)]
        with running(command, os.environ, backend_port, folder / "backend.log") as backend_process:
            project_id = _prepare_project(LabelStudio(server.url, server.token), sample, budget)
            aicl = f"AICL_HOME={shlex.quote(str(folder))} {shlex.quote(str(Path(sys.executable).with_name('aicl')))}"
            print(
                f'\nOpen {server.url}/projects/{project_id}/data and press "Label All Tasks".\n'
                f"  Email:    {USER}\n  Password: {server.password}\n\n"
                f"The manager's console is at {backend_url}/console/\n  Password: {Environment.read().secret}\n\n"
                f"Progress:  {aicl} status {project_id}\n"
                f"Results:   {aicl} export {project_id} --output labels.csv\n\n"
                "Ctrl-C stops everything.",
                flush=True,
            )
            while label_studio_process.poll() is None and backend_process.poll() is None:
                time.sleep(0.5)
            raise AiclError(f"A server has stopped. The logs are in {folder}.")


def _prepare_project(label_studio: LabelStudio, sample: Sample, budget: str | None) -> int:
    """Create the project, or finish one that an earlier run began, and wait for its first picks."""
    backend, settings = Backend(), {"budget": budget or sample.budget}
    earlier = next((project.id for project in label_studio.projects() if project.title == sample.title), None)
    project_id = earlier or sample.folder.project(backend, sample.classes, settings, sample.title).project
    print("Importing and embedding the images; the first run downloads the encoders (700 MB) ...", flush=True)
    with Console().status("") as spinner:
        outcome = sample.folder.upload(
            backend,
            project_id,
            not earlier,
            lambda doing, done, total: spinner.update(f"{doing}: {done:,} of {total:,}"),
        )
        for file in outcome.skipped:
            print(f"Skipped {file.name!r}: {file.cause}.")
        backend.call("POST", f"/{project_id}/connect", json=settings if budget or not outcome.ever_connected else {})
        for status in backend.settle(project_id):
            spinner.update(f"{status.embedding.done:,} of {status.tasks:,} embedded")
    return project_id
