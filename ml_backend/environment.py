"""The operator's settings. Keys, addresses, paths and ceilings come only from here, never from a project."""

import os
import secrets
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from aicl.errors import AiclError

DEFAULT_PORT = 9090


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's complaints on one line, without the values, which may be secret."""
    return "; ".join(
        ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])
        for problem in error.errors()
    )


def split_commas(text: object) -> object:
    return [part.strip() for part in text.split(",") if part.strip()] if isinstance(text, str) else text


Address = Annotated[str, AfterValidator(lambda text: str(HttpUrl(text)).rstrip("/"))]
CommaList = Annotated[list[str], NoDecode, BeforeValidator(split_commas)]


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, validate_by_name=False, str_strip_whitespace=True)

    label_studio_url: Address = Field("http://localhost:8080", alias="LABEL_STUDIO_URL")
    label_studio_api_key: SecretStr | None = Field(None, alias="LABEL_STUDIO_API_KEY")
    home: Path = Field(default_factory=lambda: user_data_path("label-studio-aicl"), alias="AICL_HOME")
    url: Address | None = Field(None, alias="AICL_URL")
    given_secret: SecretStr | None = Field(None, alias="AICL_SECRET")
    image_hosts: CommaList = Field([], alias="AICL_IMAGE_HOSTS")
    device: str | None = Field(None, alias="AICL_DEVICE")
    encoders: CommaList = Field([], alias="AICL_ENCODERS")
    lmm: str | None = Field(None, alias="AICL_LMM")
    lmm_url: Address | None = Field(None, alias="AICL_LMM_URL")
    lmm_concurrency: int = Field(8, ge=1, le=256, alias="AICL_LMM_CONCURRENCY")
    lmm_timeout: float = Field(180, gt=0, alias="AICL_LMM_TIMEOUT")
    max_spend: float = Field(50, ge=0, alias="AICL_MAX_SPEND")
    max_requests: int = Field(100_000, ge=0, alias="AICL_MAX_REQUESTS")

    @classmethod
    def read(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            raise AiclError(f"Correct the environment variable {describe_invalid(error)}.") from None

    @cached_property
    def data_folder(self) -> Path:
        folder = self.home.expanduser()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    @property
    def address_file(self) -> Path:
        """Where `aicl serve` leaves its address for the other commands."""
        return self.data_folder / "address"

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


def kept_secret(path: Path) -> str:
    """Read a random secret from `path`, first making it, for the owner's eyes only, if there is none."""
    if not (path.exists() and path.stat().st_size):
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secrets.token_hex(20))
    return path.read_text().strip()
