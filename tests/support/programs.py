"""Real PostgreSQL, Redis and S3 servers on loopback. tests/install_programs.sh installs them."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from ml_backend.demo.local_label_studio import LocalLabelStudio, installed
from ml_backend.demo.processes import free_port
from tests.support.users import eventually

PLACES = [*Path("/usr/lib/postgresql").glob("*/bin"), Path(sys.prefix, "tools", "bin")]


def program(name):
    found = shutil.which(name, path=os.pathsep.join([*map(str, PLACES), os.environ["PATH"]]))
    assert found, f"{name} is missing; run tests/install_programs.sh"
    return found


@contextmanager
def listening(command, port, **options):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)

    def accepts():
        assert process.poll() is None, f"{command[0]} has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(accepts)
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def postgres(password="for-tests"):
    """Yields the port, and a function that runs a script as the superuser."""
    port, env = free_port(), os.environ | {"PGPASSWORD": password, "LC_ALL": "C"}
    # It refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None

    def psql(script, **variables):
        command = [
            program("psql"),
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-U",
            "postgres",
            "-v",
            "ON_ERROR_STOP=1",
            "-qAt",
        ]
        return subprocess.run(command, input=script, env=env | variables, text=True, capture_output=True)

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "env": env}
        init = [
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run([program("initdb"), *init], check=True, capture_output=True, **options)
        settings = ["-D", "data", "-p", str(port), "-h", "127.0.0.1", "-k", "", "-F"]
        with listening([program("postgres"), *settings], port, **options) as server:
            try:
                eventually(lambda: psql("SELECT 1").returncode == 0)
                yield port, psql
            finally:
                server.send_signal(3)
                server.wait()


def redis(port, *options):
    return listening(
        [program("redis-server"), "--port", str(port), "--save", "", "--bind", "127.0.0.1", *options], port
    )


@contextmanager
def s3(folder, key, secret):
    """SeaweedFS. Yields its address."""
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    options = {**ports, "dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.volumeSizeLimitMB": 8}
    options |= {
        "volume.max": 100,
        "volume.minFreeSpace": 0,
        "master.telemetry": "false",
        "master.raftHashicorp": "true",
    }
    options |= {"s3.port.iceberg": 0}
    command = [program("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    env = os.environ | {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
    with listening(command, ports["s3.port"], env=env, cwd=folder):
        yield f"http://127.0.0.1:{ports['s3.port']}"


def new_label_studio(folder):
    """A copy of one that has been started once and never used, which saves the minute of a first start."""
    original = LocalLabelStudio(installed().parents[1] / "unused", free_port())
    with FileLock(original.folder.with_suffix(".lock")):
        if not (done := original.folder / "complete").exists():
            shutil.rmtree(original.folder, ignore_errors=True)
            with original.started():
                done.touch()
    shutil.copytree(original.folder, folder, dirs_exist_ok=True)
    return LocalLabelStudio(folder, free_port())
