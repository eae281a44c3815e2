"""docker-compose.yml's commands and settings, run as plain processes on loopback with no folder in common."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from ipaddress import ip_network
from pathlib import Path

from ml_backend.demo.local_label_studio import installed
from ml_backend.demo.processes import free_port, running
from tests.support import stand_ins
from tests.support.fake_lmm import FakeLmm
from tests.support.programs import listening, postgres, program
from tests.support.users import AICL, ONE_CORE, RESNET, Aicl, User, eventually

ROOT = Path(__file__).parents[2]
BACKEND_IP, CONCURRENCY = "198.51.100.10", 4
UNSET = {name: value for name, value in os.environ.items() if not name.startswith(("AICL_", "LABEL_STUDIO_"))}


def compose_config(folder, *options):
    command = [program("docker-compose"), *options, "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=UNSET, capture_output=True, text=True)


def read_compose(folder):
    for name in ("docker-compose.yml", "Makefile"):
        shutil.copy(ROOT / name, folder)
    assert "required variable" in compose_config(folder).stderr
    subprocess.run(["make", ".env", "EMAIL=admin@example.com"], cwd=folder, check=True)
    return json.loads(compose_config(folder, "--profile", "*").stdout)


class Deployment:
    def __init__(self, compose, folder, stack, **variables):
        """`variables` are for every process of ours."""
        self._variables = stand_ins.installed(folder) | variables
        self.crashes = folder / "crashes"
        self._folder, self.stack, self.lmm = folder, stack, stack.enter_context(FakeLmm().serving())
        database = compose["services"]["postgres"]["environment"]
        postgres_port, self.psql = stack.enter_context(postgres(database["POSTGRES_PASSWORD"]))
        self.psql(compose["configs"]["databases"]["content"], **database).check_returncode()

        self.ports = {"5432": postgres_port, "6379": free_port(), "8080": free_port(), "9090": free_port()}
        text = json.dumps(compose["services"]).replace("$$", "$")
        for host in ("@postgres:", "@redis:", "//label-studio:", f"//{BACKEND_IP}:", '"postgres",', '"0.0.0.0",'):
            text = text.replace(host, host.replace(host.strip('@/:",'), "127.0.0.1"))
        for port, ours in self.ports.items():
            for before in ':" ':
                for after in '"/ ':
                    text = text.replace(
                        f"{before}{port}{after}",
                        f"{before}{ours}{after}" if before + after != "  " or port == "6379" else f" {port} ",
                    )
        # The backend's address is the one hole in the guard here too.
        others = ip_network("127.0.0.0/8").address_exclude(ip_network("127.0.0.1/32"))
        self.services = json.loads(text.replace("127.0.0.0/8", ",".join(map(str, others))))

    def environment(self, service, name=None, **extra):
        given = {key: value for key, value in self.services[service]["environment"].items() if value is not None}
        home = str(self._folder / (name or service))
        from_dot_env = {"AICL_LMM": "gemini", "AICL_LMM_URL": self.lmm.url, "AICL_LMM_CONCURRENCY": str(CONCURRENCY)}
        from_dot_env |= {"AICL_IMAGE_HOSTS": "127.0.0.1", "GEMINI_API_KEY": f"key-of-{name}", **RESNET}
        assert from_dot_env.keys() <= self.services["worker"]["environment"].keys()
        ours = {} if service == "label-studio" else self._variables | extra
        return UNSET | given | from_dot_env | ONE_CORE | {"AICL_HOME": home, "LABEL_STUDIO_BASE_DATA_DIR": home} | ours

    def is_healthy(self, service, name=None):
        kind, *test = self.services[service]["healthcheck"]["test"]
        command = ["sh", "-c", *test] if kind == "CMD-SHELL" else [program(test[0]), *test[1:]]
        env = self.environment(service, name) | {"PATH": f"{Path(program('redis-cli')).parent}:{os.environ['PATH']}"}
        return subprocess.run(command, env=env, capture_output=True).returncode == 0

    def start_redis(self):
        _, *options = self.services["redis"]["command"]
        command = [program("redis-server"), *options, "--bind", "127.0.0.1"]
        self.redis = self.stack.enter_context(listening(command, self.ports["6379"]))

    def start_web(self):
        _, *options = self.services["label-studio"]["command"]
        for command, service, port in (
            ([installed(), *options], "label-studio", "8080"),
            ([AICL, *self.services["backend"]["command"]], "backend", "9090"),
        ):
            self.stack.enter_context(running(command, self.environment(service), self.ports[port], self.log(service)))
        backend = self.environment("backend")
        self.manager = User(backend["LABEL_STUDIO_URL"], backend["LABEL_STUDIO_API_KEY"])
        self.aicl = Aicl(self._folder, self.manager, AICL_URL=backend["AICL_URL"], AICL_SECRET=backend["AICL_SECRET"])

    @contextmanager
    def worker(self, name, service="worker", *options, **variables):
        with self.log(name).open("w") as log:
            command, env = (
                [AICL, *self.services[service]["command"], *options],
                self.environment(service, name, **variables),
            )
            process = subprocess.Popen(command, env=env, stderr=log, start_new_session=True)
        try:
            eventually(lambda: self.is_healthy(service, name))
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGCONT)
            process.terminate()
            process.wait()

    def log(self, name):
        return self._folder / f"{name}.log"

    def ask_store(self, query):
        return self.psql(f"\\connect aicl\n{query}").stdout.split()
