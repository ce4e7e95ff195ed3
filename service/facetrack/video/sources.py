"""Frames from a video file, an image folder, a camera or a network stream."""

import re
import ssl
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import av
import certifi
import cv2
import numpy as np
from av.container import InputContainer

from facetrack.video.live import follow_live
from tracker_core.arrays import Pixels

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}
# Formats whose first plane is the grey image already.
_PLANAR = {f"yuv{full}{layout}p" for full in ("", "j") for layout in (420, 422, 444)}
_WHOLE_SHARE = 0.95
# Before version 19, PyAV refuses a file whose title is not UTF-8 unless it is told otherwise.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)

Warn = Callable[[str], None]


class SourceError(ValueError):
    """Its message never holds a password."""


@dataclass(frozen=True, slots=True, eq=False)
class SourceFrame:
    pixels: Pixels | None  # upright; None for an image file that cannot be read
    timestamp_ms: float
    name: str | None = None


@dataclass(frozen=True, slots=True)
class Source:
    frames: Generator[SourceFrame, None, None]
    count: int | None = None
    files: list[Path] = field(default_factory=list)
    live: bool = False


def redact(address: str) -> str:
    """Cameras take passwords before the host, in the query and even in the path: keep the host."""
    scheme, _, rest = address.partition("://")
    authority = re.split("[/?#]", rest)[0]
    # With an @ further on, what looks like the host may be the start of a password.
    host = "..." if "@" in rest[len(authority) :] else authority.rpartition("@")[2]
    return f"{scheme}://{host}"


def natural_order(path: Path) -> list[str | int]:
    parts = re.split("([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _upright_pixels(frame: av.VideoFrame, colour: bool) -> Pixels:
    if not colour and frame.format.name in _PLANAR:
        plane = frame.planes[0]
        pixels = np.frombuffer(cast(bytes, plane), np.uint8).reshape(-1, plane.line_size)
        pixels = pixels[: frame.height, : frame.width]
    else:
        pixels = cast(Pixels, frame.to_ndarray(format="bgr24" if colour else "gray"))
    turns = round(frame.rotation / 90) % 4
    return np.ascontiguousarray(np.rot90(pixels, turns)) if turns else pixels


def _open_container(address: str, label: str, timeout_s: float | None) -> InputContainer:
    options = {"rtsp_transport": "tcp"} if address.startswith("rtsp") else {}
    options["ca_file"] = ssl.get_default_verify_paths().cafile or certifi.where()
    try:
        container = av.open(address, options=options, timeout=timeout_s, **_ANY_METADATA)
    except av.FFmpegError as error:
        reason = "timed out" if isinstance(error, av.error.ExitError) else error.strerror
        raise SourceError(f"cannot open {label}: {reason}") from None
    if not container.streams.video:
        container.close()
        raise SourceError(f"{label} holds no video")
    return cast(InputContainer, container)


def _decode(
    container: InputContainer, label: str, colour: bool, fps: float, warn: Warn
) -> Generator[SourceFrame, None, None]:
    """Damaged packets are skipped, as a player would."""
    stream, origin, seconds, damaged = container.streams.video[0], None, -1 / fps, 0
    declared_s = float((stream.duration or 0) * (stream.time_base or 0))
    with container:
        try:
            for packet in container.demux(stream):
                try:
                    decoded = packet.decode()
                except av.InvalidDataError:
                    decoded, damaged = [], damaged + 1
                for frame in decoded:
                    seconds = seconds + 1 / fps if frame.time is None else frame.time
                    origin = seconds if origin is None else origin
                    yield SourceFrame(
                        _upright_pixels(frame, colour), round(1000 * (seconds - origin), 3)
                    )
        except av.FFmpegError as error:
            raise SourceError(f"cannot read {label}: {error.strerror}") from None
    if origin is None:
        raise SourceError(f"{label} has no readable frame")
    if seconds - origin < _WHOLE_SHARE * declared_s - 1:
        warn(f"{label} ends after {seconds - origin:.1f} s of {declared_s:.1f}: is it cut short?")
    if damaged:
        warn(f"{label}: skipped {damaged} damaged packets")


def _read_folder(paths: list[Path], colour: bool, fps: float) -> Generator[SourceFrame, None, None]:
    flags = cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE
    for index, path in enumerate(paths):
        data = np.fromfile(path, np.uint8)
        pixels = cast(Pixels | None, cv2.imdecode(data, flags)) if data.size else None
        name = path.name.encode(errors="replace").decode()
        yield SourceFrame(pixels, round(1000 * index / fps, 3), name)


def _read_camera(index: int) -> Iterator[SourceFrame]:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    camera = cv2.VideoCapture(index)
    if not camera.isOpened():
        raise SourceError(f"cannot open camera {index}")
    try:
        while (read := camera.read())[0]:
            yield SourceFrame(cast(Pixels, read[1]), 0.0)
    finally:
        camera.release()


def _live(connect: Callable[[], Iterator[SourceFrame]], label: str, warn: Warn) -> Source:
    """Frames are timed by arrival, since a stream's own clock restarts with each connection."""
    started = time.monotonic()

    def timed() -> Iterator[SourceFrame]:
        for frame in connect():
            yield SourceFrame(frame.pixels, round(1000 * (time.monotonic() - started), 1))

    return Source(follow_live(timed, label, warn), live=True)


def open_source(
    address: str, colour: bool, fps: float = 30.0, timeout_s: float = 10.0, warn: Warn = print
) -> Source:
    """`fps` times the frames that have no time of their own."""
    if "://" in address:
        label = redact(address)
        first = _open_container(address, label, timeout_s)
        if first.duration:  # a recording on a web server
            return Source(_decode(first, label, colour, fps, warn))
        opened = [first]

        def connect() -> Iterator[SourceFrame]:
            container = opened.pop() if opened else _open_container(address, label, timeout_s)
            return _decode(container, label, colour, fps, warn)

        return _live(connect, label, warn)
    path = Path(address)
    if path.is_dir():
        images = (each for each in path.iterdir() if each.suffix.lower() in IMAGE_SUFFIXES)
        paths = sorted((p for p in images if p.is_file() and p.name[0] != "."), key=natural_order)
        if not paths:
            raise SourceError(f"{path} holds no images; to track videos, name one at a time")
        return Source(_read_folder(paths, colour, fps), len(paths), paths)
    if not path.exists():
        if address.isdecimal():
            return _live(lambda: _read_camera(int(address)), f"camera {address}", warn)
        raise SourceError(f"{address} does not exist")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Source(_read_folder([path], colour, fps), 1, [path])
    container = _open_container(str(path.resolve()), address, None)
    # Only for files: each decoding thread would hold back one frame of a live source.
    container.streams.video[0].codec_context.thread_type = "AUTO"
    count = container.streams.video[0].frames or None
    return Source(_decode(container, address, colour, fps, warn), count, [path])
