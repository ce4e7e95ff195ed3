"""The costliest that a client may send within the default limits, for `benchmarks.resilience`."""

import asyncio
import base64
import contextlib
import functools
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from multiprocessing.synchronize import Event
from typing import Literal

import cv2
import httpx
import numpy as np
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException
from websockets.frames import Frame, Opcode

from facetrack.settings import Settings

SIDE = 5800
_LIMITS = Settings.model_construct()


def _encoded(kind: str, image: np.ndarray, *flags: int) -> bytes:
    return cv2.imencode(kind, image, flags)[1].tobytes()


def _blots(across: int) -> np.ndarray:
    small = np.random.default_rng(0).integers(0, 256, (across, across, 3), np.uint8)
    return cv2.resize(small, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


@functools.cache
def largest_jpeg() -> bytes:
    data = _encoded(".jpg", _blots(700), cv2.IMWRITE_JPEG_QUALITY, 85)
    assert len(data) <= _LIMITS.max_image_bytes
    return data.ljust(_LIMITS.max_image_bytes, b"\0")


def most_scans() -> bytes:
    full_colour = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    data = _encoded(".jpg", _blots(4), cv2.IMWRITE_JPEG_PROGRESSIVE, 1, *full_colour)
    scans = [b"\xff\xda" + scan for scan in data[:-2].split(b"\xff\xda")[1:]]
    return data[:-2] + min(scans, key=len) * (_LIMITS.max_jpeg_scans - len(scans)) + data[-2:]


def deepest_png() -> bytes:
    return _encoded(".png", np.zeros((SIDE, SIDE, 4), np.uint16))


def in_base64() -> bytes:
    text = json.dumps({"image": base64.b64encode(largest_jpeg()).decode()})
    return Frame(Opcode.TEXT, text.encode()).serialize(mask=True)


def tiny_labels() -> bytes:
    label, image = Frame(Opcode.TEXT, b"{}"), Frame(Opcode.BINARY, b"")
    return label.serialize(mask=True) * 400_000 + image.serialize(mask=True)


def tiled_faces() -> bytes:
    from skimage import data  # the test extra has it

    head = cv2.resize(data.astronaut()[30:210, 134:314, ::-1], (72, 72))  # type: ignore[no-untyped-call]
    return _encoded(".jpg", np.tile(head, (80, 80, 1)), cv2.IMWRITE_JPEG_QUALITY, 70)


@dataclass(frozen=True)
class Load:
    make: Callable[[], bytes]
    way: Literal["post", "stream", "wire"] = "stream"  # `wire` is framed for a WebSocket already
    clients: int = 4
    options: dict[str, object] = field(default_factory=dict)


_FINEST = {"min_face_px": 12, "fps": 0.1, "method": "factorial"}
COSTLIEST = {
    "34 megapixels searched for 12-pixel faces": Load(largest_jpeg, options=_FINEST),
    "64 scans of 34 megapixels": Load(most_scans),
    "34 megapixels of 16-bit PNG": Load(deepest_png, options=_FINEST),
    "6,400 faces": Load(tiled_faces, options={"min_face_px": 30, "fps": 0.1}),
    "16 MiB in base64": Load(in_base64, "wire"),
    "16 MiB posted": Load(largest_jpeg, "post"),
    "400,000 empty labels": Load(tiny_labels, "wire"),
}
CROWDS = {
    "80 clients posting 16 MiB": [Load(largest_jpeg, "post", 80)],
    "80 `latest` streams of 16 MiB": [Load(largest_jpeg, "stream", 80, {"delivery": "latest"})],
    "20 clients of each costly kind": [replace(each, clients=20) for each in COSTLIEST.values()],
}


async def _pester(http: httpx.AsyncClient, load: Load, message: bytes) -> None:
    path = f"/sessions/{(await http.post('/sessions', json=load.options)).json()['id']}"
    url = f"ws://127.0.0.1:{http.base_url.port}{path}/stream"
    while True:
        with contextlib.suppress(OSError, WebSocketException, httpx.TransportError):
            if load.way == "post":
                await http.post(f"{path}/frames", content=message)
                continue
            async with connect(url, compression=None, ping_interval=None) as socket:
                while True:
                    if load.way == "wire":
                        socket.transport.write(message)
                    else:
                        await socket.send(message)
                    if load.options.get("delivery") != "latest":
                        await socket.recv()
        await asyncio.sleep(0.1)


def send(url: str, loads: list[Load], seconds: float, began: Event) -> None:
    """It stops by itself after `seconds`."""
    messages = [load.make() for load in loads]
    os.nice(5)  # it stands for another machine, so it should not take the measuring client's core

    async def main() -> None:
        limits = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(
            base_url=url, timeout=None, limits=limits, trust_env=False
        ) as http:
            clients = [
                _pester(http, load, message)
                for load, message in zip(loads, messages, strict=True)
                for _ in range(load.clients)
            ]
            began.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*clients, asyncio.sleep(seconds)), seconds)

    asyncio.run(main())
