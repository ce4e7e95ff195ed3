"""A server and its Redis as separate processes, and what they use."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import httpx
import psutil
import redis


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def _running(command: list[str], environment: dict[str, str]) -> Iterator[psutil.Process]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=quiet, stderr=quiet
    ) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


@dataclass(frozen=True)
class Deployment:
    http: httpx.Client
    server: psutil.Process
    store: psutil.Process | None
    redis: Any
    ready_s: float

    def cpu_s(self) -> float:
        """Of the server, its workers and Redis."""
        processes = [self.server, *self.server.children(), *([self.store] if self.store else [])]
        return float(sum(sum(each.cpu_times()[:2]) for each in processes))

    def memory_mb(self) -> float:
        return float(self.server.memory_info().rss / 1e6)

    def create(self, **options: object) -> str:
        return str(self.http.post("/sessions", json=options).raise_for_status().json()["id"])

    def stream_url(self, session_id: str) -> str:
        return f"ws://127.0.0.1:{self.http.base_url.port}/sessions/{session_id}/stream"


@contextlib.contextmanager
def deploy(
    with_redis: bool = True, workers: int = 1, core: int | None = None
) -> Iterator[Deployment]:
    """With `core`, the server and Redis are confined to it."""
    port, redis_port = _free_port(), _free_port()
    url = f"redis://127.0.0.1:{redis_port}" if with_redis else ""
    pinned = [] if core is None else ["taskset", "-c", str(core)]
    with contextlib.ExitStack() as stack:
        store = None
        if with_redis:
            command = [
                "redis-server",
                "--bind",
                "127.0.0.1",
                "--port",
                str(redis_port),
                "--save",
                "",
            ]
            store = stack.enter_context(_running(pinned + command, {}))
        command = [
            sys.executable,
            "-m",
            "facetrack",
            "serve",
            f"--port={port}",
            f"--workers={workers}",
        ]
        http = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60))
        started = time.monotonic()
        server = stack.enter_context(_running(pinned + command, {"FACETRACK_REDIS_URL": url}))
        while time.monotonic() - started < 120:
            time.sleep(0.02)
            with contextlib.suppress(httpx.HTTPError):
                http.get("/readyz").raise_for_status()
                break
        ready_s = time.monotonic() - started
        time.sleep(3 * (workers - 1))
        client = redis.Redis.from_url(url) if with_redis else None
        yield Deployment(http, server, store, client, ready_s)
