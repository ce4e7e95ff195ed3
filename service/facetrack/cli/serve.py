"""`facetrack serve`."""

import os
import tempfile

import uvicorn
from redis.connection import parse_url

from facetrack.api.access import is_loopback
from facetrack.logs import log_config
from facetrack.settings import read_settings

_GRACE_S = 5


def serve(host: str | None, port: int | None, workers: int | None) -> None:
    settings = read_settings(host=host, port=port, workers=workers)
    if not settings.api_key and not is_loopback(settings.host):
        raise ValueError(
            f"set FACETRACK_API_KEY to listen on {settings.host}, which is not loopback"
        )
    if settings.redis_url:
        parse_url(settings.redis_url.get_secret_value().strip())  # type: ignore[no-untyped-call]
    elif settings.workers > 1:
        raise ValueError("several workers must share their sessions: set FACETRACK_REDIS_URL")
    with tempfile.TemporaryDirectory(prefix="facetrack-metrics-") as folder:
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        uvicorn.run(
            "facetrack.api.app:create_app",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            ws="facetrack.api.transport:ImpatientWebSocket",
            ws_max_size=settings.max_message_bytes,
            ws_per_message_deflate=False,
            # A pong waits behind a fast sender's frames. The idle limit finds dead peers instead.
            ws_ping_timeout=None,
            timeout_graceful_shutdown=_GRACE_S,
            # Compiling the kernels holds the GIL for seconds at a time.
            timeout_worker_healthcheck=60,
            log_config=log_config(settings.log_level),
            log_level="warning",
            access_log=False,
            server_header=False,
        )
