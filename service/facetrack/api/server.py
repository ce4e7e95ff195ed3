"""Running the application under uvicorn."""

import multiprocessing
import os
import sys
import tempfile
import threading
import time

import uvicorn

from facetrack import metrics
from facetrack.logs import log_config
from facetrack.settings import Settings

_GRACE_S = 5
_ROLL_CALL_S = 0.5


def _keep_forgetting_dead_workers(folder: str) -> None:
    while True:
        time.sleep(_ROLL_CALL_S)
        metrics.forget_dead_workers(
            folder, {each.pid for each in multiprocessing.active_children()}
        )


def run(settings: Settings) -> None:
    with tempfile.TemporaryDirectory(prefix="facetrack-metrics-") as folder:
        if settings.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            threading.Thread(
                target=_keep_forgetting_dead_workers, args=[folder], daemon=True
            ).start()
        uvicorn.run(
            "facetrack.api.app:create_app",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            # The MQTT client cannot run on Windows's default loop.
            loop="asyncio:SelectorEventLoop" if sys.platform == "win32" else "auto",
            http="facetrack.api.transport:Http",
            ws="facetrack.api.transport:WebSocket",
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
