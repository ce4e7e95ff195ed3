"""Twelve H.264 cameras on one core, with cameras and a replica killed along the way."""

import argparse
import contextlib
import itertools
import math
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np

from benchmarks import print_table
from benchmarks.rtsp import USER, Publisher, encode, mediamtx_command
from benchmarks.servers import Cluster, Deployment, Member, cluster, free_port
from facetrack import Tracker
from facetrack.protocol import SessionOptions
from facetrack.video.sources import open_source
from tracker_core.arrays import Pixels

FPS, SIZE = 15, (640, 480)
# Each scene's clip, its seconds and its people. Between them, everybody is forgotten.
SCENES = [
    ("webcam.wmv", 22, 1),
    ("noface_bottles.mp4", 12, 0),
    ("staged_grid.mp4", 10, 4),
    ("noface_bottles.mp4", 12, 0),
]
LOOP_FRAMES = FPS * sum(seconds for _, seconds, _ in SCENES)
REMEMBER_S = 10
OPTIONS = {
    "remember_s": REMEMBER_S,
    "zones": {"left": [[0, 0], [0.6, 0], [0.6, 1], [0, 1]]},
    "targets": {"ahead": {"yaw": [-30, 30]}},
}
SECONDS = ("observed_s", "in_view_s", "facing_s", "zone seconds", "target seconds")
_BITS, _BIT_PX = 10, 16
_CAMERA_OUTAGE_S, _REPLICA_OUTAGE_S = 20, 30

# For each frame of the loop: the people in it, and what it adds to each of `SECONDS`.
Known = list[tuple[list[int], list[float]]]


def loop_frames(folder: Path) -> Iterator[Pixels]:
    """Each carries its number in its corner, so that a preview shows how old it is."""
    numbers = itertools.count()
    for name, seconds, _ in SCENES:
        frames = itertools.islice(open_source(str(folder / name), colour=True).frames, 0, 480, 2)
        images = [cv2.resize(each.pixels, SIZE) for each in frames if each.pixels is not None]
        for image in itertools.islice(itertools.cycle(images + images[-2:0:-1]), seconds * FPS):
            bits = 255 * (next(numbers) >> np.arange(_BITS) & 1)
            image[:_BIT_PX, : _BITS * _BIT_PX] = bits.repeat(_BIT_PX)[:, None]
            yield cast(Pixels, image)


def frame_number(preview: bytes) -> int:
    pixels = cast(Pixels, cv2.imdecode(np.frombuffer(preview, np.uint8), cv2.IMREAD_GRAYSCALE))
    step = _BIT_PX * pixels.shape[1] // SIZE[0]
    return int((pixels[step // 2, step // 2 :: step][:_BITS] > 128) @ (1 << np.arange(_BITS)))


def track_once(clip: Path) -> Known:
    """What the library finds in the clip when it is given every frame."""
    tracker, known = Tracker(SessionOptions.model_validate(OPTIONS).for_tracker(128)), []
    sums, before = dict[int, list[float]](), np.zeros(len(SECONDS) - 1)
    for number, frame in enumerate(open_source(str(clip), colour=True).frames):
        result = tracker.update(cast(Pixels, frame.pixels), number / FPS)
        for event in result.events:
            if getattr(event, "merged_into", None):
                del sums[event.face_id]
        for each in tracker.summaries():
            places = each.zones["left"], each.targets["ahead"]
            sums[each.face_id] = [each.in_view_s, each.facing_s, *places]
        now = np.reshape(list(sums.values()), (-1, len(before))).sum(axis=0)
        known.append(([face.id for face in result.faces], [1 / FPS, *(now - before)]))
        before = now
    print(f"The loop shows {sum(each[2] for each in SCENES)} people, and {len(sums)} were found.")
    return [([each for each in people if each in sums], gains) for people, gains in known]


class Source:
    """One camera, and the frames that it has sent."""

    def __init__(self, name: str, clip: Path, port: int, began_at: float) -> None:
        self.name, self._clip, self._began_at = name, clip, began_at
        self._url = f"rtsp://127.0.0.1:{port}/{name}"
        self._sent: list[range] = []
        self.publisher: Publisher | None = None

    def _number(self) -> float:
        return (time.time() - self._began_at) * FPS

    def start(self) -> None:
        self.publisher = Publisher(self._clip, self._url, self._began_at)
        self._first = math.ceil(self._number())

    def stop(self) -> None:
        if publisher := self.publisher:
            self.publisher = None
            self._sent.append(range(self._first, math.ceil(self._number())))
            publisher.close()

    def age_s(self, preview: bytes) -> float:
        return (self._number() - frame_number(preview)) % LOOP_FRAMES / FPS

    def known_totals(self, known: Known) -> list[float]:
        visits, seconds, seen = 0, np.zeros(len(SECONDS)), dict[int, float]()
        for number in itertools.chain(*self._sent):
            people, gains = known[number % LOOP_FRAMES]
            seconds += gains
            for person in people:
                visits += number - seen.get(person, -math.inf) > REMEMBER_S * FPS
                seen[person] = number
        return [visits, *seconds]


def counted_totals(server: Deployment, name: str) -> list[float]:
    periods = server.http.get(f"/cameras/{name}/totals").raise_for_status().json()["periods"]
    rows = (
        [each[field] for field in ("visits", *SECONDS[:3])]
        + [each["zones"]["left"]["seconds"], each["targets"]["ahead"]["seconds"]]
        for each in periods
    )
    return [sum(column) for column in zip(*rows, strict=True)]


def logged_totals(server: Deployment) -> tuple[int, float]:
    """Visits and seconds in view, by the event log."""
    events, cursor = list[Any](), ""
    while page := server.http.get("/events", params={"after": cursor}).json()["events"]:
        events, cursor = events + page, page[-1]["cursor"]
    visits = sum((each["type"] == "appeared") - bool(each["merged_into"]) for each in events)
    return visits, sum(each["summary"]["in_view_s"] for each in events if each["summary"])


def sample_delays(
    server: Deployment, sources: list[Source], delays: list[float], done: threading.Event
) -> None:
    for source in itertools.cycle(sources):
        if done.wait(0.47):
            return
        response = server.http.get(f"/cameras/{source.name}/preview.jpg?width=160")
        if response.is_success and source.publisher:
            delays.append(source.age_s(response.content))


def wait_until_it_runs(server: Deployment, count: int) -> float:
    began = time.monotonic()
    while f'cameras{{status="up"}} {count}.0' not in server.http.get("/metrics").text:
        if time.monotonic() - began > 60:
            return math.inf
        time.sleep(0.1)
    return time.monotonic() - began


def used_s(deployed: Cluster) -> float:
    return float(sum(sum(each.process.cpu_times()[:2]) for each in deployed.members))


def run_faults(
    replicas: list[Deployment], sources: list[Source], minutes: int
) -> tuple[list[float], list[float]]:
    """One fault a minute. Returns each takeover's seconds, and each minute's memory."""
    (survivor, victim), takeovers, memory = replicas, [], []
    began, in_turn = time.monotonic(), itertools.cycle(sources)
    for minute in range(minutes):
        time.sleep(10)
        if minute % 7 == 1:
            victim.server.process.kill()
            takeovers.append(wait_until_it_runs(survivor, len(sources)))
            victim.server.restart(signal.SIGKILL, max(_REPLICA_OUTAGE_S - takeovers[-1], 0))
        else:
            (source := next(in_turn)).stop()
            time.sleep(_CAMERA_OUTAGE_S)
            source.start()
        time.sleep(max(began + 60 * (minute + 1) - time.monotonic(), 0))
        memory.append(survivor.memory_mb())
    return takeovers, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--cameras", type=int, default=12)
    arguments, port = parser.parse_args(), free_port()
    core, *other_cores = sorted(os.sched_getaffinity(0))
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clip = encode(folder / "loop.mp4", loop_frames(arguments.clips), FPS, preset="veryfast")
        known = track_once(clip)
        replicas = (deployed := stack.enter_context(cluster(core=core))).replicas
        os.sched_setaffinity(0, other_cores or [core])
        command = mediamtx_command(folder, port, "secret")
        relay = Member(
            "mediamtx", command, {}, lambda: socket.create_connection(("127.0.0.1", port)).close()
        )
        stack.callback(relay.close)
        server, sources, delays, done = replicas[0], [], list[float](), threading.Event()
        for index in range(arguments.cameras):
            began_at = time.time() - index / arguments.cameras * (LOOP_FRAMES + 1) / FPS
            sources.append(source := Source(f"camera-{index}", clip, port, began_at))
            source.start()
            stack.callback(source.stop)
            body = {
                "url": f"rtsp://{USER}:secret@127.0.0.1:{port}/{source.name}",
                "options": OPTIONS,
            }
            server.http.put(f"/cameras/{source.name}", json=body).raise_for_status()
        sampler = threading.Thread(target=sample_delays, args=(server, sources, delays, done))
        sampler.start()
        stack.callback(done.set)
        takeovers, memory = run_faults(replicas, sources, arguments.minutes)

        cpu_s = -used_s(deployed)
        time.sleep(LOOP_FRAMES / FPS)
        cpu_s += used_s(deployed)
        rates = [each["fps"] for each in server.http.get("/cameras").json()["cameras"]]
        done.set()
        sampler.join()
        for source in sources:
            source.stop()
        for source in sources:
            server.http.delete(f"/cameras/{source.name}").raise_for_status()
        wanted = np.sum([source.known_totals(known) for source in sources], axis=0)
        counted = np.sum([counted_totals(server, source.name) for source in sources], axis=0)
        visits, in_view_s = logged_totals(server)

    rows = zip(("visits", *SECONDS), wanted, counted, strict=True)
    print_table(
        ("Total", "Known", "Counted", "Difference"),
        ((name, f"{a:,.0f}", f"{b:,.0f}", f"{b / a - 1:+.2%}") for name, a, b in rows),
    )
    print(f"\nThe event log has {visits:,} visits and {in_view_s:,.3f} s in view.")
    print(f"The totals have {counted[0]:,.0f} and {counted[2]:,.3f} s.")
    median, slow, worst = 1000 * np.percentile(delays, (50, 99, 100))
    print(f"Delay of {len(delays)} previews: {median:.0f} ms, 99% {slow:.0f}, worst {worst:.0f}.")
    print("Takeovers, s:", *(f"{each:.1f}" for each in takeovers))
    print("Memory of the replica that lived, MB each minute:", *map(round, memory))
    print(
        f"In the last loop: {cpu_s * FPS / LOOP_FRAMES:.0%} of the core, {min(rates)} fps or more."
    )


if __name__ == "__main__":
    main()
