"""Cameras on loopback, and the calls that an operator makes about them."""

import contextlib
import functools
import http.server
import itertools
import json
import threading
import time

from benchmarks.rtsp import USER, Publisher, mediamtx_command
from tests.processes import Process, free_port, program, wait_for
from tests.relays import serving
from tests.scenes import carphone, jpeg

PASSWORD = "s3cret@Pw+!"


@functools.cache
def talking():
    """JPEGs of a talking head, which loop without a jump."""
    jpegs = [jpeg(frame) for frame in carphone()[:30]]
    return jpegs + jpegs[-2:0:-1]


@contextlib.contextmanager
def web_server(answer, port=0, tls=None):
    """`answer` is given each request's handler. Yields the server's address."""
    methods = {"do_GET": answer, "log_message": lambda *_: None}
    handler = type("Handler", (http.server.BaseHTTPRequestHandler,), methods)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", port), handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    with serving(server):
        yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"


def reply(request, status=200, body=b"", **headers):
    request.send_response(status)
    for name, value in {"Content_Length": len(body), **headers}.items():
        request.send_header(name.replace("_", "-"), value)
    request.end_headers()
    request.wfile.write(body)


class MjpegCamera(contextlib.ExitStack):
    """It loops `jpegs`, which may be replaced at any time. With none, it stalls."""

    def __init__(self, jpegs=None, fps=15, port=0, tls=None):
        super().__init__()
        self.jpegs, self._fps = talking() if jpegs is None else jpegs, fps
        self.watchers, self._closed = set(), threading.Event()
        address = self.enter_context(web_server(lambda each: self._send(each), port, tls))
        self.url = f"{address}/video"
        self.callback(self._closed.set)

    def _send(self, request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        self.watchers.add(request)
        try:
            while not self._closed.wait(1 / self._fps - time.time() % (1 / self._fps)):
                if jpegs := self.jpegs:
                    image = jpegs[round(time.time() * self._fps) % len(jpegs)]
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                    request.wfile.write(head % len(image) + image + b"\r\n")
        finally:
            self.watchers.remove(request)


class Mediamtx(Process):
    def __init__(self, folder):
        program("mediamtx")
        self.folder, self.port = folder, free_port()
        self.start()

    def start(self):
        log = self.folder / f"mediamtx-{time.monotonic_ns()}.log"
        self.launch(mediamtx_command(self.folder, self.port, PASSWORD), log)
        wait_for(lambda: "[RTSP]" in log.read_text())

    def url(self, path, password=PASSWORD):
        return f"rtsp://{USER}:{password}@127.0.0.1:{self.port}/{path}"

    def publish(self, clip, path):
        return contextlib.closing(Publisher(clip, f"rtsp://127.0.0.1:{self.port}/{path}"))


class Camera:
    """A camera in a server, which is removed with its totals on leaving."""

    _numbers = itertools.count()

    def __init__(self, server, url, name=None, **body):
        self.server, self.name = server, name or f"camera-{next(self._numbers)}"
        self.path = f"/cameras/{self.name}"
        response = self.put(url=url, **body)
        assert response.status_code == 201, response.text

    def put(self, **body):
        return self.server.http.put(self.path, json=body)

    def get(self, suffix="", **query):
        return self.server.http.get(self.path + suffix, params=query)

    def info(self):
        return self.get().raise_for_status().json()

    def until(self, status, cause="", seconds=30, faces=None):
        def reached():
            info = self.info()
            has_faces = faces in (None, len(info["faces"]))
            return (
                info["status"] == status and cause in (info["error"] or "") and has_faces and info
            )

        return wait_for(reached, seconds)

    def events(self):
        return self.server.events(camera=self.name)

    def story(self):
        return [each["type"] for each in self.events()]

    def total(self, *path):
        periods = self.get("/totals").raise_for_status().json()["periods"]
        return round(sum(functools.reduce(dict.get, path, each) for each in periods), 3)

    @contextlib.contextmanager
    def results(self, server=None):
        with (server or self.server).http.stream("GET", f"{self.path}/results") as response:
            lines = response.raise_for_status().iter_lines()
            yield (json.loads(line[6:]) for line in lines if line.startswith("data: "))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.http.delete(self.path, params={"totals": "delete"})
