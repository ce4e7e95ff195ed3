"""Real servers on loopback, started and stopped by the tests."""

import contextlib
import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
import redis
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from facetrack.protocol import Answer

ROOT = Path(__file__).parents[1]
FACETRACK = [sys.executable, "-m", "facetrack"]
ANSWER = TypeAdapter(Answer)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return path or pytest.skip(f"{name} is not on the PATH")


def environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FACETRACK_")}
    return inherited | {f"FACETRACK_{k.upper()}": str(v) for k, v in settings.items()}


def facetrack(*arguments, cwd=None, **settings):
    command = [*FACETRACK, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=environment(**settings), cwd=cwd
    )


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(httpx.HTTPError, redis.ConnectionError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)


class Process:
    process = None

    def launch(self, command, log, **details):
        self.log = log
        with log.open("a") as file:
            self.process = subprocess.Popen(
                command, stdout=file, stderr=file, start_new_session=True, **details
            )

    def stop(self, how=signal.SIGKILL):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, how)
            self.process.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Redis(Process):
    """It runs on the deployment's own configuration file."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        config = (ROOT / "docker/redis.conf").read_text()
        self.snapshot = folder / "dump.rdb"
        config = config.replace("0.0.0.0", "127.0.0.1").replace("/data", f'"{folder}"')
        (folder / "redis.conf").write_text(f"{config}\nport {self.port}\n")
        self.start()

    def start(self):
        self.launch(
            [program("redis-server"), self.folder / "redis.conf"], self.folder / "redis.log"
        )
        wait_for(self.client.ping)

    def crash(self, back_to):
        """Kill it, and leave on its disk only that snapshot, or nothing for None."""
        self.stop()
        shutil.rmtree(self.folder / "appendonlydir")
        self.snapshot.unlink(missing_ok=True)
        if back_to:
            self.snapshot.write_bytes(back_to)

    def take_snapshot(self):
        self.client.save()
        return self.snapshot.read_bytes()

    def fields(self, session):
        stored = self.client.hgetall(f"facetrack:{{{session['id']}}}")
        return {name.decode(): value for name, value in stored.items()}


class Mosquitto(Process):
    def __init__(self, folder, user, password):
        self.folder, self.port = folder, free_port()
        (passwords := folder / "passwords").touch(0o600)
        subprocess.run([program("mosquitto_passwd"), "-b", passwords, user, password], check=True)
        (folder / "mosquitto.conf").write_text(
            f"listener {self.port} 127.0.0.1\npassword_file {passwords}\nuser {getpass.getuser()}\n"
            f"persistence true\npersistence_location {folder}/\n"
        )
        self.start()

    def start(self):
        command = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
        self.launch(command, self.folder / f"mosquitto-{time.monotonic_ns()}.log")
        wait_for(lambda: " running" in self.log.read_text())


class Endpoint:
    def __init__(self, url, key=None):
        self.url = url
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(
            base_url=url, headers=headers | {"Connection": "close"}, timeout=30
        )

    def create(self, **options):
        response = self.http.post("/sessions", json=options)
        assert response.status_code == 201, response.text
        return response.json()

    def stream(self, session, **details):
        details.setdefault("subprotocols", ["facetrack", f"bearer.{session['token']}"])
        return connect(self.url.replace("http", "ws") + session["stream_url"], **details)

    def post(self, session, image, **query):
        return self.http.post(f"/sessions/{session['id']}/frames", content=image, params=query)

    def events(self, **query):
        found, cursor = [], ""
        while True:
            response = self.http.get("/events", params={"after": cursor, **query})
            page = response.raise_for_status().json()
            if not page["events"]:
                return found
            found, cursor = found + page["events"], page["next_cursor"]

    def story(self, session):
        return [(each["type"], each["face_id"]) for each in self.events(session=session["id"])]

    def info(self, session):
        return self.http.get(f"/sessions/{session['id']}")

    def delete(self, session):
        return self.http.delete(f"/sessions/{session['id']}")

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


class Server(Process, Endpoint):
    def __init__(self, folder, host="127.0.0.1", port=None, wrapper=(), **settings):
        self.folder, self.port = folder, port or free_port()
        Endpoint.__init__(self, f"http://{host}:{self.port}", settings.get("api_key"))
        self.command = [*wrapper, *FACETRACK, "serve", "--host", host, "--port", str(self.port)]
        self.settings = {"data_dir": folder / "data", **settings}
        self.start()

    def start(self):
        log = self.folder / f"server-{time.monotonic_ns()}.log"
        self.launch(self.command, log, env=environment(**self.settings))

        def ready():
            assert self.process.poll() is None, log.read_text()
            workers = log.read_text().count('"ready"')
            return workers == self.settings.get("workers", 1) and self.http.get("/healthz")

        wait_for(ready, 200)


def receive(stream):
    return ANSWER.validate_json(stream.recv(30))


def ask(stream, image, **label):
    if label:
        stream.send(json.dumps(label))
    stream.send(image)
    return receive(stream)


def close_code(stream):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            stream.recv(20)
    return closed.value.rcvd.code if closed.value.rcvd else 1006
