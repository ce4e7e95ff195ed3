"""Frames from a video file, an image folder, a camera or a network stream."""

import re
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from facetrack.video.containers import DEFAULT_FPS, Access, SourceError, Video, Warn, redact
from facetrack.video.live import follow_live
from tracker_core.arrays import Pixels

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}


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
    fps: float = DEFAULT_FPS


def natural_order(path: Path) -> list[str | int]:
    parts = re.split("([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _read_folder(paths: list[Path], colour: bool, fps: float) -> Generator[SourceFrame, None, None]:
    flags = cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE
    for index, path in enumerate(paths):
        data = np.fromfile(path, np.uint8)
        pixels = cast(Pixels | None, cv2.imdecode(data, flags)) if data.size else None
        name = path.name.encode(errors="replace").decode()
        yield SourceFrame(pixels, round(1000 * index / fps, 3), name)


def _read_camera(index: int) -> Iterator[Pixels]:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    camera = cv2.VideoCapture(index)
    if not camera.isOpened():
        raise SourceError(f"cannot open camera {index}")
    try:
        while (read := camera.read())[0]:
            yield cast(Pixels, read[1])
    finally:
        camera.release()


def _live(connect: Callable[[], Iterator[Pixels]], label: str, fps: float, warn: Warn) -> Source:
    """Frames are timed by arrival, since a stream's own clock restarts with each connection."""
    started = time.monotonic()

    def timed() -> Iterator[SourceFrame]:
        for pixels in connect():
            yield SourceFrame(pixels, round(1000 * (time.monotonic() - started), 1))

    return Source(follow_live(timed, label, warn), live=True, fps=fps)


def _recording(video: Video, colour: bool, warn: Warn, files: list[Path]) -> Source:
    frames = (SourceFrame(pixels, round(1000 * s, 3)) for pixels, s in video.frames(colour, warn))
    return Source(frames, video.count, files, fps=video.fps)


def _open_url(
    url: str, colour: bool, fps: float | None, access: Access, live: bool | None, warn: Warn
) -> Source:
    label = redact(url)
    opened = [Video(url, label, fps, access)]
    if live is None:
        live = not opened[0].is_recording()
    if not live:
        return _recording(opened[0], colour, warn, [])

    def connect() -> Iterator[Pixels]:
        video = opened.pop() if opened else Video(url, label, fps, access)
        return (pixels for pixels, _ in video.frames(colour, warn, live=True))

    return _live(connect, label, fps or DEFAULT_FPS, warn)


def open_source(
    address: str,
    colour: bool,
    fps: float | None = None,
    *,
    access: Access | None = None,
    live: bool | None = None,
    warn: Warn = print,
) -> Source:
    """`fps` times the frames that have no time of their own. `live` says what a URL is."""
    if "://" in address:
        return _open_url(address, colour, fps, access or Access(), live, warn)
    path, rate = Path(address), fps or DEFAULT_FPS
    if path.is_dir():
        images = (each for each in path.iterdir() if each.suffix.lower() in IMAGE_SUFFIXES)
        paths = sorted((p for p in images if p.is_file() and p.name[0] != "."), key=natural_order)
        if not paths:
            raise SourceError(f"{path} holds no images; to track videos, name one at a time")
        return Source(_read_folder(paths, colour, rate), len(paths), paths, fps=rate)
    if not path.exists():
        if address.isdecimal():
            return _live(lambda: _read_camera(int(address)), f"camera {address}", rate, warn)
        raise SourceError(f"{address} does not exist")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Source(_read_folder([path], colour, rate), 1, [path], fps=rate)
    return _recording(Video(str(path.resolve()), address, fps), colour, warn, [path])
