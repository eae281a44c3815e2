"""The real backend, store, jobs and CLI in one process, with an in-memory Label Studio and a clock that tests move."""

import asyncio
import json
import os
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
import pytest
import typer

from aicl.errors import AiclError
from ml_backend.cli.main import app
from ml_backend.config.environment import Environment
from ml_backend.config.lanes import Lane
from ml_backend.coordinator.coordinator import Coordinator
from ml_backend.engine.decoder import Decoder
from ml_backend.project.services import Services
from ml_backend.store.database import open_database
from ml_backend.store.formats import migrate
from ml_backend.web.app import create_app
from tests.support.memory.encoder import PixelModels
from tests.support.memory.engine import InMemoryRunner
from tests.support.memory.label_studio import InMemoryLabelStudio
from tests.support.users import Aicl, User

MOST_STEPS_IN_A_ROW, MOST_POLLS = 2000, 30
cli = cache(lambda: typer.main.get_command(app))


@cache
def empty_store():
    with TemporaryDirectory() as folder:
        migrate(engine := open_database(file := Path(folder, "store")))
        engine.dispose()
        return file.read_bytes()


class Clock:
    """Each reading takes a tenth of a millisecond, so no two events have the same time."""

    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        self.now += 1e-4
        return self.now


@contextmanager
def _variables(values):
    with pytest.MonkeyPatch.context() as environment:
        for name in [name for name in os.environ.keys() - values.keys() if name.startswith("AICL_")]:
            environment.delenv(name)
        for name, value in values.items():
            environment.setenv(name, value)
        yield


class InMemoryUser(User):
    def __init__(self, world, url):
        self._world, self.clock, self.pause = world, world.clock, world.sleep
        super().__init__(url, world.servers[url].add_user())

    def invite(self):
        return InMemoryUser(self._world, self.url)


class World:
    def __init__(self, folder):
        self.folder, self.clock, self.servers, self.backends = folder, Clock(), {}, []
        self.manager = self.new_label_studio()
        self.label_studio = self.servers[self.manager.url]

    @contextmanager
    def networked(self):
        """Every request that httpx sends goes to one of the `servers`, and none to a socket."""

        def deliver(_transport, request):
            if (server := self.servers.get(f"http://{request.url.netloc.decode()}")) is None:
                raise httpx.ConnectError("connection refused", request=request)
            return server(request)

        idle = dict.fromkeys(("__init__", "__exit__", "close"), lambda *_, **__: None)
        with patch.multiple(httpx.HTTPTransport, handle_request=deliver, __enter__=lambda self: self, **idle):
            yield self

    def new_label_studio(self):
        """Returns its first user."""
        url = f"http://label-studio-{len(self.servers)}.test"
        self.servers[url] = InMemoryLabelStudio(self.clock)
        return InMemoryUser(self, url)

    def aicl(self, home="aicl", user=None, **variables):
        return InMemoryAicl(self, self.folder / home, user or self.manager, **variables)

    def add_local_file(self, name, content):
        """Returns its address."""
        self.label_studio.files[name] = content
        return f"/data/local-files/?d={name}"

    def sleep(self, seconds):
        self.clock.now += seconds
        for backend in self.backends:
            backend.work()


class InMemoryAicl(Aicl):
    """Its jobs run only while a command waits for them, or in `World.sleep`."""

    def __init__(self, world, home, user, **variables):
        super().__init__(home, user, **({"AICL_ENCODERS": "clip"} | variables))
        own = {"LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY", "AICL_HOME", "AICL_ENCODERS", "COLUMNS", *variables}
        self.env = {name: self.env[name] for name in own}
        self.url = self.env.setdefault("AICL_URL", f"http://{home.name}.test")
        self.world, self.models, self.stalled_lanes = world, PixelModels(), set()

    @contextmanager
    def serving(self):
        self.home.mkdir(exist_ok=True)
        if not (file := self.home / "aicl.sqlite3").exists():
            file.write_bytes(empty_store())
        with _variables(self.env):
            self.services = Services(Environment.read(), self.world.clock, Decoder())
        self.store = self.services.store
        migrate(self.store.engine)
        self.runner = InMemoryRunner(self.services, self.models)
        self.coordinator = Coordinator(self.services, self.runner)
        self.coordinator.take_over()
        self._app = httpx.ASGITransport(create_app(self.services, self.coordinator))
        self.world.servers[self.url] = lambda request: asyncio.run(self._answer(request))
        self.world.backends.append(self)
        try:
            yield self
        finally:
            self.world.backends.remove(self)
            del self.world.servers[self.url]
            self.store.engine.dispose()

    async def _answer(self, request):
        reply = await self._app.handle_async_request(request)
        return httpx.Response(reply.status_code, headers=reply.headers, content=await reply.aread())

    def work(self):
        """Run the jobs that are due, until none is."""
        with _variables(self.env):
            for _ in range(MOST_STEPS_IN_A_ROW):
                if not self._step():
                    return
        raise AssertionError("the jobs never come to rest")

    def _step(self):
        """A stalled heavy lane's messages are sent, but no worker takes them."""
        scheduler, jobs, busy = self.coordinator.scheduler, self.store.jobs, False
        due = jobs.due(set(Lane) - self.stalled_lanes)
        for job in (job for job in due if job.lane in scheduler.handlers):
            scheduler.run(jobs.begin(job.project_id, job.lane))
        for lane, dispatcher in self.coordinator.dispatchers.items():
            if dispatcher.busy or any(job.lane == lane for job in due) or lane in self.stalled_lanes:
                busy |= dispatcher.step()
                while lane not in self.stalled_lanes and self.runner.run_one(lane):
                    busy = True
        return busy or any(job.lane in scheduler.handlers for job in due)

    def wait(self, project):
        """The status once all is done, also if no image could be read."""
        finished = self.run("wait", project.id, "--json")
        assert finished.stdout, finished.stderr
        return json.loads(finished.stdout)

    def run(self, *arguments):
        polls, output, errors = iter(range(MOST_POLLS)), TextIOWrapper(BytesIO(), "utf-8"), StringIO()

        def poll(_seconds):
            self.world.sleep(min(next(polls), 1))

        with (
            _variables(self.env),
            patch("ml_backend.client.sleep", poll),
            redirect_stdout(output),
            redirect_stderr(errors),
        ):
            try:
                code = cli().main(list(map(str, arguments)), standalone_mode=False) or 0
            except AiclError as error:
                code = 1
                print(f"Error: {error}", file=sys.stderr)
        output.seek(0)
        return CompletedProcess(arguments, code, output.read(), errors.getvalue())
