"""Server settings. Each is the environment variable FACETRACK_<NAME>; an empty one is unset."""

import base64
import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    DirectoryPath,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from facetrack.protocol import explain
from tracker_core.options import GenericName

if TYPE_CHECKING:
    from tracker_core.models import Models

_DEFAULT_PORT = 8000
_Settings = TypeVar("_Settings", bound=BaseSettings)


def _signing_key(secret: SecretStr) -> bytes | None:
    text = secret.get_secret_value().strip().removeprefix("whsec_").rstrip("=")
    with contextlib.suppress(ValueError):
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    return None


class TrackingSettings(BaseSettings):
    """All that a command reads when it serves nothing."""

    model_config = SettingsConfigDict(
        env_prefix="FACETRACK_",
        env_ignore_empty=True,
        frozen=True,
        hide_input_in_errors=True,
        str_strip_whitespace=True,
    )

    api_key: SecretStr | None = None
    generic_model: GenericName = "network"
    model_dir: DirectoryPath | None = None

    @field_validator("log_level", "generic_model", mode="before", check_fields=False)
    @classmethod
    def _lower(cls, value: str) -> str:
        return value.strip().lower()

    def load_models(self) -> "Models":
        from tracker_core.models import SHIPPED_WEIGHTS, load_models  # a client needs no numba

        return load_models(self.model_dir or SHIPPED_WEIGHTS, self.generic_model)


class Settings(TrackingSettings):
    host: str = "127.0.0.1"
    port: int = Field(_DEFAULT_PORT, ge=1, le=65535)
    workers: PositiveInt = 1
    threads: PositiveInt = 2
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    allowed_origins: Annotated[tuple[str, ...], NoDecode] = ()
    redis_url: SecretStr | None = None
    data_dir: Path | None = None

    event_days: float = Field(30, gt=0, le=36_500)
    max_events: PositiveInt = 500_000
    totals_days: float = Field(400, gt=0, le=36_500)
    max_cameras: PositiveInt = 256
    camera_timeout_s: float = Field(10, gt=0, le=3600)
    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    mqtt_url: SecretStr | None = None

    max_image_bytes: PositiveInt = 16 * 1024 * 1024
    max_image_pixels: PositiveInt = 34_000_000
    max_jpeg_scans: PositiveInt = 64
    max_buffered_bytes: PositiveInt = 256 * 1024 * 1024
    max_tracked_pixels: PositiveInt = 400_000_000
    max_connections: PositiveInt = 2048
    max_tag_chars: PositiveInt = 256
    max_options_bytes: PositiveInt = 4096
    max_sessions: PositiveInt = 1000
    max_faces: PositiveInt = 64
    max_remembered: NonNegativeInt = 128
    session_ttl_s: PositiveInt = 3600
    send_timeout_s: PositiveFloat = 10.0
    upload_timeout_s: PositiveFloat = 10.0
    idle_timeout_s: PositiveFloat = 300.0
    max_queue_ms: PositiveFloat = 250.0

    @field_validator("allowed_origins", mode="before")
    @classmethod
    def _split_origins(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return tuple(origin.rstrip("/").lower() for origin in value.replace(",", " ").split())

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, value: object) -> object:
        """Beside a service named facetrack, Kubernetes sets this to that service's address."""
        return _DEFAULT_PORT if str(value).startswith(("tcp://", "udp://", "sctp://")) else value

    @field_validator("webhook_url", "mqtt_url")
    @classmethod
    def _check_address(cls, value: SecretStr | None, field: ValidationInfo) -> SecretStr | None:
        scheme = "http" if field.field_name == "webhook_url" else "mqtt"
        if value is None:
            return None
        with contextlib.suppress(ValueError):
            address = urlsplit(text := value.get_secret_value().strip())
            if address.scheme in (scheme, f"{scheme}s") and address.hostname and address.port != 0:
                return SecretStr(text)
        raise ValueError(f"give {scheme}://HOST or {scheme}s://HOST, with or without a port")

    @field_validator("webhook_secret")
    @classmethod
    def _check_secret(cls, value: SecretStr | None) -> SecretStr | None:
        if value is not None and not _signing_key(value):
            raise ValueError(
                "give whsec_ and then base64, such as `openssl rand -base64 32` prints"
            )
        return value

    @property
    def webhook_key(self) -> bytes | None:
        return _signing_key(self.webhook_secret) if self.webhook_secret else None

    @property
    def event_age_s(self) -> float:
        return 86_400 * self.event_days

    @property
    def totals_age_s(self) -> float:
        return 86_400 * self.totals_days

    @property
    def max_message_bytes(self) -> int:
        """The transport's limit: room for the largest image in base64."""
        return self.max_image_bytes * 3 // 2 + 65_536


def _read(kind: type[_Settings]) -> _Settings:
    try:
        return kind()
    except ValidationError as error:
        raise ValueError(f"bad FACETRACK_ setting: {explain(error)}") from None


def read_tracking_settings() -> TrackingSettings:
    return _read(TrackingSettings)


def read_settings(**overrides: object) -> Settings:
    """Overrides go through the environment, since that is all a worker process inherits."""
    for name, value in overrides.items():
        if value is not None:
            os.environ[f"FACETRACK_{name.upper()}"] = str(value)
    return _read(Settings)
