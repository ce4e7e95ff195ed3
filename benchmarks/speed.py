"""CPU time a frame, from JPEG bytes to result, beside the peers and through every interface."""

import json
import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import typer
from websockets.sync.client import connect

from benchmarks import print_table
from benchmarks.servers import Deployment, deploy
from facetrack.cli.evaluate import find_videos, load_clip, track_jpeg
from facetrack.video.sources import open_source
from tracker_core import Tracker, load_models
from tracker_core.arrays import Doubles, Pixels
from tracker_core.evaluation.clips import Clip, Variation, make_clip
from tracker_core.warm_up import warm_up

PEERS = Path(__file__).with_name("peers.py")
PEER_NAMES = ("BlazeFace short", "BlazeFace full", "Face Mesh", "YuNet-s")
REAL_CLIPS = {"webcam": 1, "staged_grid": 4, "interview": 1}  # and their faces
SIZES = ((320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160))
REPEATS = 3


def frames_of(folder: Path, name: str) -> list[Pixels]:
    source = open_source(str(find_videos(folder, [name])[0]), colour=True)
    return [frame.pixels for frame in source.frames if frame.pixels is not None]


def stage(folder: Path, size: tuple[int, int], faces: int, moving: bool) -> Clip:
    """A grid of the webcam's talking head on a still of a building, with sensor noise."""
    talking, across = frames_of(folder, "webcam"), math.ceil(math.sqrt(faces))
    scene = cv2.resize(frames_of(folder, "noface_building")[0], size, interpolation=cv2.INTER_CUBIC)
    noise = np.random.default_rng(0).normal(0, 2, (size[1] + 120, size[0], 1)).astype(np.int16)

    def frame(index: int) -> tuple[Pixels, float]:
        image, side = scene.copy(), size[1] // max(across, 2)
        for face in range(faces):
            head = talking[(index + 2 * face) % len(talking)][30:450, 110:530]
            top, left = face // across * side, face % across * size[0] // across
            image[top : top + side, left : left + side] = cv2.resize(
                head, (side, side), interpolation=cv2.INTER_AREA
            )
        shift = round(size[0] / 40 * (1 + math.sin(index / 6))) * moving
        noisy = np.roll(image, shift, axis=1) + noise[index * 37 % 120 :][: size[1]]
        return noisy.clip(0, 255).astype(np.uint8), index / 30

    name = f"{size[0]}x{size[1]}, {faces} faces, {'moving' if moving else 'still'}"
    return make_clip(name, map(frame, range(135)), None, Variation())


def library_ms(clip: Clip) -> tuple[Doubles, float]:
    """Each frame's time after the first, as the median of the repeats; and the mean face count."""
    runs = []
    for _ in range(REPEATS):
        tracker, marks, faces = Tracker(), [], 0
        for jpeg, seconds in zip(clip.jpegs, clip.times, strict=True):
            faces += len(track_jpeg(tracker, jpeg, seconds).faces)
            marks.append(time.thread_time())
        runs.append(1000 * np.diff(marks))
    return np.median(runs, axis=0), faces / len(clip.jpegs)


def decode_ms(clip: Clip) -> float:
    runs = []
    for _ in range(REPEATS):
        started = time.thread_time()
        for jpeg in clip.jpegs:
            cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        runs.append(1000 * (time.thread_time() - started) / len(clip.jpegs))
    return median(runs)


def server_ms(deployment: Deployment, clip: Clip, posted: bool) -> float:
    """The server and Redis together, over sessions that each send the clip at its own rate."""
    fps, started = (len(clip.times) - 1) / clip.times[-1], deployment.cpu_s()
    for _ in range(REPEATS):
        session = deployment.create(fps=fps)
        if posted:
            for jpeg, seconds in zip(clip.jpegs, clip.times, strict=True):
                path = f"/sessions/{session}/frames?timestamp_ms={1000 * seconds}"
                deployment.http.post(path, content=jpeg).raise_for_status()
            continue
        with connect(deployment.stream_url(session)) as stream:
            for jpeg in clip.jpegs:
                stream.send(jpeg)
                stream.recv()
    return 1000 * (deployment.cpu_s() - started) / REPEATS / len(clip.jpegs)


def peers_ms(
    clip: Clip, faces: int, python: Path | None, yunet: Path | None
) -> dict[str, list[float]]:
    if not python:
        return {}
    with tempfile.NamedTemporaryFile(suffix=".pickle") as file:
        pickle.dump((clip.jpegs, faces), file)
        file.flush()
        command: list[Path | str] = [python, PEERS, file.name, *([yunet] if yunet else [])]
        return dict(json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL)))


def command_s(*command: object) -> tuple[float, float]:
    """The median wall and CPU seconds of a whole command."""
    runs = []
    for _ in range(REPEATS):
        before = os.times()
        subprocess.run(list(map(str, command)), capture_output=True, check=True)
        runs.append(np.subtract(os.times(), before))
    middle = np.median(runs, axis=0)
    return middle[4], middle[2] + middle[3]


def commands(folder: Path, python: Path | None) -> Iterator[list[object]]:
    video, ours = find_videos(folder, ["interview"])[0], (sys.executable, "-m", "facetrack")
    decode = "import av, sys; [None for _ in av.open(sys.argv[1]).decode(video=0)]"
    with tempfile.TemporaryDirectory() as scratch:
        jobs: dict[str, tuple[object, ...]] = {
            "`facetrack --help`": (*ours, "--help"),
            "decoding `interview` alone": (sys.executable, "-c", decode, video),
            "`facetrack track` on it": (*ours, "track", video, f"--output={scratch}/out.jsonl"),
            **({"Face Mesh on it": (python, PEERS, video)} if python else {}),
        }
        for name, command in jobs.items():
            yield [name, *(f"{seconds:.2f}" for seconds in command_s(*command))]


def main(
    folder: Path, peers: Path | None = None, yunet: Path | None = None, staged: bool = True
) -> None:
    """`peers` is the Python of an environment with mediapipe 0.10.21, norfair and onnxruntime."""
    cv2.setNumThreads(1)
    warm_up(load_models())

    def row(clip: Clip, faces: int, deployment: Deployment) -> list[object]:
        (times, found), floor = library_ms(clip), decode_ms(clip)
        theirs = peers_ms(clip, faces, peers, yunet)
        ours = [times.mean(), *(server_ms(deployment, clip, posted) for posted in (False, True))]
        cells = [clip.name, f"{found:.1f}", *(f"{ms:.2f}" for ms in (floor, *ours))]
        cells.append(f"{np.quantile(times, 0.99) / np.median(times):.1f}")
        for ms, count in (theirs.get(name, (math.nan, faces)) for name in PEER_NAMES):
            cells.append(f"{ms:.1f} ({ms / ours[0]:.1f}x){'†' * bool(count < 0.9 * faces)}")
        return list(cells)

    def rows(deployment: Deployment) -> Iterator[list[object]]:
        for name, faces in REAL_CLIPS.items():
            yield row(load_clip(find_videos(folder, [name])[0], Variation()), faces, deployment)
        scenes = [(size, faces, False) for faces in (0, 1) for size in SIZES]
        scenes += [(size, faces, True) for size in (SIZES[1], SIZES[3]) for faces in (0, 1)]
        scenes += [(SIZES[3], faces, False) for faces in (4, 16, 64)]
        for size, faces, moving in scenes if staged else ():
            yield row(stage(folder, size, faces, moving), faces, deployment)

    ours = ["faces", "grey decode", "library", "WebSocket", "posted", "p99 / median"]
    with deploy() as deployment:
        print_table(["CPU ms a frame", *ours, *PEER_NAMES], rows(deployment))
    print("\n(Nx) is the peer's time over the library's. † It misses over a tenth of the faces.")
    print_table(["command", "wall s", "CPU s"], commands(folder, peers))


if __name__ == "__main__":
    typer.run(main)
