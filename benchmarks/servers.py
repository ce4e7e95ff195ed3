"""Servers and their Redis as separate processes, and what they use."""

import contextlib
import functools
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil
import redis

_REDIS_CONFIG = Path(__file__).parents[1] / "docker/redis.conf"
_STARTING_S = 120


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Member:
    """A process that can be stopped and started again. `probe` raises until it is ready."""

    def __init__(
        self, name: str, command: list[str], settings: dict[str, str], probe: Callable[[], object]
    ) -> None:
        self.name, self._command, self._settings, self._probe = name, command, settings, probe
        self._start()

    def _start(self) -> None:
        quiet, started = subprocess.DEVNULL, time.monotonic()
        self.process = psutil.Popen(
            self._command, env=os.environ | self._settings, stdout=quiet, stderr=quiet
        )
        while time.monotonic() - started < _STARTING_S:
            time.sleep(0.02)
            with contextlib.suppress(httpx.HTTPError, redis.RedisError, OSError):
                self._probe()
                break
        self.ready_s = time.monotonic() - started

    def restart(self, signal: int, pause_s: float) -> None:
        self.process.send_signal(signal)
        self.process.wait()
        time.sleep(pause_s)
        self._start()

    def close(self) -> None:
        for process in [*self.process.children(), self.process]:
            process.kill()
        self.process.wait()


@dataclass(frozen=True)
class Deployment:
    http: httpx.Client
    server: Member
    store: Member | None
    redis: Any

    @property
    def ready_s(self) -> float:
        return self.server.ready_s

    def cpu_s(self) -> float:
        """Of the server, its workers and Redis."""
        server = self.server.process
        processes = [server, *server.children(), *([self.store.process] if self.store else [])]
        return float(sum(sum(each.cpu_times()[:2]) for each in processes))

    def memory_mb(self) -> float:
        return float(self.server.process.memory_info().rss / 1e6)

    def peak_memory_mb(self) -> float:
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6

    def create(self, **options: object) -> str:
        return str(self.http.post("/sessions", json=options).raise_for_status().json()["id"])

    def stream_url(self, session_id: str) -> str:
        return f"ws://127.0.0.1:{self.http.base_url.port}/sessions/{session_id}/stream"


@dataclass(frozen=True)
class Cluster:
    replicas: list[Deployment]
    members: list[Member]


@contextlib.contextmanager
def cluster(
    replicas: int = 2, with_redis: bool = True, workers: int = 1, core: int | None = None
) -> Iterator[Cluster]:
    """Redis has the shipped settings. With `core`, the servers and Redis are confined to it."""
    pinned = [] if core is None else ["taskset", "-c", str(core)]
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        store, client, url, deployments = None, None, "", []
        if with_redis:
            client = redis.Redis.from_url(url := f"redis://127.0.0.1:{(port := free_port())}")
            config = _REDIS_CONFIG.read_text().replace("0.0.0.0", "127.0.0.1")
            (path := Path(folder, "redis.conf")).write_text(config.replace("/data", folder))
            command = [*pinned, "redis-server", str(path), "--port", str(port)]
            stack.callback((store := Member("Redis", command, {}, client.ping)).close)
        settings = {"FACETRACK_REDIS_URL": url, "FACETRACK_DATA_DIR": folder, "TMPDIR": folder}
        for _ in range(replicas):
            address = f"http://127.0.0.1:{(port := free_port())}"
            http = stack.enter_context(httpx.Client(base_url=address, timeout=60, trust_env=False))
            command = [*pinned, sys.executable, "-m", "facetrack", "serve", f"--port={port}"]
            probe = functools.partial(http.get, "/healthz")
            server = Member("a replica", [*command, f"--workers={workers}"], settings, probe)
            stack.callback(server.close)
            deployments.append(Deployment(http, server, store, client))
        time.sleep(3 * (workers - 1))
        yield Cluster(
            deployments, [each.server for each in deployments] + ([store] if store else [])
        )


@contextlib.contextmanager
def deploy(
    with_redis: bool = True, workers: int = 1, core: int | None = None
) -> Iterator[Deployment]:
    with cluster(1, with_redis, workers, core) as one:
        yield one.replicas[0]
