"""The operator's settings. Keys, addresses, paths and ceilings come only from here, never from a project."""

import hmac
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

from filelock import FileLock, Timeout
from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, PositiveFloat, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from aicl.errors import AiclError
from aicl.lmm.providers import without_keys
lazy from aicl.lmm.models import ModelName

DEFAULT_PORT = 9090
USER_NAME = "aicl"


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's complaints on one line, without the values, which may be secret."""
    return "; ".join(
        ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])
        for problem in error.errors()
    )


def split_commas(text: object) -> object:
    return [part.strip() for part in text.split(",") if part.strip()] if isinstance(text, str) else text


def _address(text: str) -> str:
    if (url := HttpUrl(text)).username or url.password:
        raise ValueError("must not hold a user name or password, since the address is shown in messages")
    return str(url).rstrip("/")


Address = Annotated[str, AfterValidator(_address)]
Rates = Annotated[tuple[PositiveFloat, PositiveFloat] | None, NoDecode, BeforeValidator(split_commas)]
CommaList = Annotated[list[str], NoDecode, BeforeValidator(split_commas)]


def _url_of(*schemes: str) -> AfterValidator:
    def check(url: SecretStr) -> SecretStr:
        if urlsplit(url.get_secret_value()).scheme not in schemes:
            raise ValueError(f"must start with {schemes[0]}://")
        return url

    return AfterValidator(check)


def _variable(name: str, default: Any, description: str, **limits: Any) -> Any:
    return Field(default, alias=name, description=description, **limits)


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, validate_by_name=False, str_strip_whitespace=True)

    label_studio_url: Address = _variable(
        "LABEL_STUDIO_URL", "http://localhost:8080", "Where the backend reaches Label Studio, with any path prefix."
    )
    label_studio_api_key: SecretStr | None = _variable(
        "LABEL_STUDIO_API_KEY", None, "A personal access token, or a legacy one. For `serve`, `worker` and `doctor`."
    )
    given_browser_url: Address | None = _variable(
        "AICL_BROWSER_URL", None, "Where browsers reach Label Studio, if that is not `LABEL_STUDIO_URL`."
    )
    home: Path = Field(
        default_factory=lambda: user_data_path("label-studio-aicl"),
        alias="AICL_HOME",
        description="The data folder. Default: the user's, such as `~/.local/share/label-studio-aicl`.",
    )
    url: Address | None = _variable(
        "AICL_URL", None, "Where Label Studio and the CLI reach the backend. Default: where `aicl serve` listens."
    )
    public_url: Address | None = _variable(
        "AICL_PUBLIC_URL", None, "Where annotators' browsers reach the backend's evidence panel. Default: `AICL_URL`."
    )
    given_secret: SecretStr | None = _variable(
        "AICL_SECRET", None, "The password of the console and of every route but `/health`. Default: a random one."
    )
    database_url: Annotated[SecretStr, _url_of("postgresql", "postgres", "postgresql+psycopg")] | None = _variable(
        "AICL_DATABASE_URL", None, "A PostgreSQL database for the store. Default: SQLite in the data folder."
    )
    redis_url: Annotated[SecretStr, _url_of("redis", "rediss", "unix")] | None = _variable(
        "AICL_REDIS_URL", None, "With `AICL_DATABASE_URL`, lets `aicl worker` run on other machines."
    )
    image_hosts: CommaList = _variable(
        "AICL_IMAGE_HOSTS", [], "Private hosts that images may come from, as `host` or `host:port`, with commas."
    )
    thumbnail_megabytes: float = _variable(
        "AICL_THUMBNAIL_MB", 1000, "Room in the store for thumbnails, of about 10 kB each. 0 keeps none.", ge=0
    )
    device: str | None = _variable("AICL_DEVICE", None, "`cpu`, `cuda:1` and so on. Default: a GPU if there is one.")
    encoders: CommaList = _variable(
        "AICL_ENCODERS", [], "The encoders that projects choose from. Default: the presets."
    )
    lmm: str | None = _variable(
        "AICL_LMM", None, "`gemini`, or [`PROVIDER:MODEL`](lmm.md). Unset, no image is sent out."
    )
    lmm_url: Address | None = _variable("AICL_LMM_URL", None, "Another base address for the LMM, such as a local one.")
    lmm_price: Rates = _variable(
        "AICL_LMM_PRICE", None, "US dollars for a million input tokens and a million output tokens, as `0.30,2.50`."
    )
    lmm_concurrency: int = _variable("AICL_LMM_CONCURRENCY", 8, "Requests at a time, over all workers.", ge=1, le=256)
    lmm_rate: float | None = _variable("AICL_LMM_RATE", None, "The most requests a minute, over all workers.", gt=0)
    lmm_timeout: float = _variable("AICL_LMM_TIMEOUT", 180, "Seconds for one request.", gt=0)
    max_spend: float = _variable("AICL_MAX_SPEND", 50, "The ceiling on each project's `spend_cap`.", ge=0)
    max_requests: int = _variable("AICL_MAX_REQUESTS", 100_000, "The ceiling on each project's `request_cap`.", ge=0)
    log_format: Annotated[Literal["text", "json"], BeforeValidator(str.lower)] = _variable(
        "AICL_LOG_FORMAT", "text", "Or `json`, for one object a line."
    )

    @classmethod
    def read(cls) -> Self:
        try:
            environment = cls()
        except ValidationError as error:
            raise AiclError(f"Correct the environment variable {describe_invalid(error)}.") from None
        if environment.redis_url and not environment.database_url:
            raise AiclError("AICL_REDIS_URL is set without AICL_DATABASE_URL. Set both, or neither.")
        return environment

    @cached_property
    def data_folder(self) -> Path:
        folder = self.home.expanduser()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.stat()
        # A folder for everyone, such as /tmp, is left as it is; the files in it are private too.
        if found.st_mode & 0o077 and found.st_uid == os.getuid() and not found.st_mode & stat.S_ISVTX:
            folder.chmod(0o700)
        return folder

    @property
    def store_file(self) -> Path:
        return self.data_folder / "aicl.sqlite3"

    @contextmanager
    def sole_use(self, advice: str) -> Iterator[None]:
        """Of the data folder, which one `aicl serve` holds while it runs."""
        try:
            held = FileLock(self.data_folder / "serve.lock").acquire(timeout=0)
        except Timeout:
            raise AiclError(f"Another `aicl serve` is using {self.home}. {advice}") from None
        with held:
            yield

    @property
    def lmm_name(self) -> ModelName | None:
        return ModelName.parse(self.lmm, self.lmm_price) if self.lmm else None

    @property
    def thumbnail_bytes(self) -> float:
        return self.thumbnail_megabytes * 10**6

    @property
    def browser_url(self) -> str:
        return self.given_browser_url or self.label_studio_url

    @property
    def address_file(self) -> Path:
        """Where `aicl serve` leaves its address for the other commands."""
        return self.data_folder / "address"

    @property
    def alive_file(self) -> Path:
        """A worker touches it every few seconds, for a container's health check."""
        return self.data_folder / "alive"

    @property
    def api_key(self) -> str:
        if self.label_studio_api_key is None:
            raise AiclError("Set LABEL_STUDIO_API_KEY to a token from Label Studio's Account & Settings page.")
        return self.label_studio_api_key.get_secret_value().strip()

    @cached_property
    def secret(self) -> str:
        """The password of the backend's routes, made on first use."""
        if self.given_secret:
            return self.given_secret.get_secret_value()
        return kept_secret(self.data_folder / "secret")

    def redact(self, text: str) -> str:
        """For words that are not our own, such as a library's exception or a server's reply."""
        urls = [url.get_secret_value() for url in (self.database_url, self.redis_url) if url]
        passwords = [urlsplit(url).password or "" for url in urls]
        token = self.api_key if self.label_studio_api_key else ""
        return without_keys(text, self.secret, token, *passwords, *map(unquote, passwords))


def signature(secret: str, text: str) -> str:
    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()


def kept_secret(path: Path) -> str:
    """Read a random secret from `path`, first making it, for the owner's eyes only, if there is none."""
    if not (path.exists() and path.stat().st_size):
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secrets.token_hex(20))
    return path.read_text().strip()
