"""A private Label Studio on loopback. Its dependencies clash with ours, so it has an environment of its own."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from aicl.errors import AiclError
from ml_backend.config.environment import kept_secret
from ml_backend.demo.processes import LOOPBACK, running

VERSION = "1.23.2"
# Its pinned NumPy has no build for a later Python. uv finds one of these on the machine, or downloads it.
PYTHONS = ">=3.11,<3.14"
USER = "admin@example.com"


@dataclass(frozen=True)
class LocalLabelStudio:
    folder: Path
    port: int
    version: str = VERSION

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def token(self) -> str:
        return kept_secret(self.folder / "token")

    @property
    def password(self) -> str:
        return kept_secret(self.folder / "password")

    @contextmanager
    def started(self, public_url: str | None = None, **settings: str) -> Iterator[subprocess.Popen[bytes]]:
        """`settings` are environment variables that override ours."""
        (self.folder / "files").mkdir(parents=True, exist_ok=True)
        # The operator's variables are meant for their own Label Studio and its database.
        inherited = {n: v for n, v in os.environ.items() if not n.startswith(("LABEL_STUDIO_", "DJANGO_", "POSTGRE_"))}
        ours = {
            "LABEL_STUDIO_BASE_DATA_DIR": str(self.folder),
            "LABEL_STUDIO_USERNAME": USER,
            "LABEL_STUDIO_PASSWORD": self.password,
            "LABEL_STUDIO_USER_TOKEN": self.token,
            "LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN": "true",
            "DISABLE_SIGNUP_WITHOUT_LINK": "true",
            "LOCAL_FILES_SERVING_ENABLED": "true",
            "LOCAL_FILES_DOCUMENT_ROOT": str(self.folder / "files"),
            "ML_BLOCK_LOCAL_IP": "false",
            "SSRF_PROTECTION_ENABLED": "false",
            "COLLECT_ANALYTICS": "false",
            "LATEST_VERSION_CHECK": "false",
            "SENTRY_DSN": "",
            "FRONTEND_SENTRY_DSN": "",
        }
        address = ["--internal-host", LOOPBACK, "--port", str(self.port), "--host", public_url or self.url]
        command = [str(installed(self.version)), "start", "--no-browser", *address]
        with running(command, inherited | ours | settings, self.port, self.folder / "label-studio.log") as process:
            yield process


def installed(version: str = VERSION) -> Path:
    """The `label-studio` executable, installed in the user's cache folder on first use."""
    cache = user_cache_path("label-studio-aicl", ensure_exists=True)
    folder = cache / f"label-studio-{version}"
    with FileLock(cache / "install.lock"):
        if not ((folder / "complete").exists() and (folder / "bin" / "python").exists()):
            print(f"Installing Label Studio {version} in {folder} ...", flush=True)
            for arguments in (
                ["venv", "--clear", "--python", PYTHONS, "--no-project", str(folder)],
                ["pip", "install", "--compile-bytecode", "--python", str(folder), f"label-studio=={version}"],
            ):
                if subprocess.run([find_uv_bin(), "--quiet", *arguments]).returncode:
                    raise AiclError("Label Studio could not be installed, for the reason above.")
            (folder / "complete").touch()
    return folder / "bin" / "label-studio"
