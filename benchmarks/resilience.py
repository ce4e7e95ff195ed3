"""The service through faults and beside a hostile client, on loopback. It needs Linux."""

import asyncio
import collections
import contextlib
import json
import multiprocessing
import random
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

import httpx
import numpy as np
import typer
import uvloop
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from benchmarks import hostile, print_table
from benchmarks.load import drive
from benchmarks.servers import Cluster, Deployment, cluster, deploy
from facetrack.cli.evaluate import find_videos, load_clip
from tracker_core.evaluation.clips import Variation

STREAMS, STREAM_FPS = 20, 10
# Seconds between one fault's being mended and the next.
CALM_S = (0.5, 2.5)
Row = tuple[str, str]
# A session, a face and a type.
Told = collections.Counter[tuple[str, int, str]]


class Camera:
    """Sends a clip round and round to any replica that will have it, and notes what it is told."""

    def __init__(self, replicas: list[Deployment], jpegs: list[bytes], seed: int) -> None:
        self._replicas, self._jpegs, self._rng = replicas, jpegs, random.Random(seed)
        # A frame stands for half a second, so that faces come, go and end often.
        self.session = replicas[0].create(fps=2, remember_s=3)
        self.told, self.refusals, self.numbers = Told(), 0, list[int]()

    async def run(self, done: asyncio.Event) -> None:
        position = self._rng.randrange(len(self._jpegs))
        while not done.is_set():
            url = self._rng.choice(self._replicas).stream_url(self.session)
            try:
                async with connect(url, compression=None) as socket:
                    while not done.is_set():
                        await socket.send(self._jpegs[position % len(self._jpegs)])
                        answer = json.loads(await socket.recv())
                        position += 5
                        self.numbers.append(answer["frame"])
                        for event in answer["events"]:
                            self.told[self.session, event["face_id"], event["type"]] += 1
                        await asyncio.sleep(1 / STREAM_FPS)
            except (OSError, WebSocketException) as error:
                self.refusals += getattr(getattr(error, "rcvd", None), "code", 0) in (4404, 4409)
                await asyncio.sleep(0.1)


async def read_log(replicas: list[Deployment], cursor: str = "") -> AsyncIterator[dict[str, str]]:
    """To its end, from whichever replica answers."""
    async with httpx.AsyncClient(trust_env=False) as http:
        for _ in range(100_000):
            url = f"{random.choice(replicas).http.base_url}/events?limit=1000&after={cursor}"
            try:
                page = (await http.get(url)).raise_for_status().json()
            except httpx.HTTPError:
                await asyncio.sleep(0.1)
                continue
            if not page["events"]:
                return
            for event in page["events"]:
                yield event
            cursor = page["next_cursor"]


async def play_faults(servers: Cluster, jpegs: list[bytes], faults: int, seed: int) -> list[Row]:
    rng, done, replicas = random.Random(seed), asyncio.Event(), servers.replicas
    cameras = [Camera(replicas, jpegs, seed + index) for index in range(STREAMS)]
    followed: list[dict[str, str]] = []

    async def follow() -> None:
        cursor = followed[-1]["cursor"] if followed else ""
        followed.extend([event async for event in read_log(replicas, cursor)])

    running = asyncio.gather(*(camera.run(done) for camera in cameras))
    dealt = collections.Counter[str]()
    for _ in range(faults):
        await asyncio.sleep(rng.uniform(*CALM_S))
        await follow()
        victim, how = rng.choice(servers.members), rng.choice((signal.SIGTERM, signal.SIGKILL))
        dealt[f"{how.name} to {victim.name}"] += 1
        await asyncio.to_thread(victim.restart, how, rng.uniform(0, 1))
    await asyncio.sleep(CALM_S[1])
    done.set()
    await running
    for camera in cameras:
        replicas[0].http.delete(f"/sessions/{camera.session}").raise_for_status()
    await follow()
    events = [event async for event in read_log(replicas)]

    logged = Told((each["session"], int(each["face_id"]), each["type"]) for each in events)
    told = sum((camera.told for camera in cameras), Told())
    faces = {key[:2] for key in logged}
    broken = sum(logged[*face, "appeared"] != 1 or logged[*face, "ended"] != 1 for face in faces)
    steps_back = [-np.diff(camera.numbers).min(initial=1) + 1 for camera in cameras]
    return [
        ("faults", ", ".join(f"{count} {name}" for name, count in sorted(dealt.items()))),
        ("frames answered", f"{sum(len(camera.numbers) for camera in cameras):,}"),
        ("events told to clients; in the log", f"{told.total():,}; {len(events):,}"),
        ("**events lost**: told, and not in the log", str((told - logged).total())),
        ("**events doubled** in the log", str(len(events) - len({each["id"] for each in events}))),
        ("faces that do not appear once and end once", f"{broken} of {len(faces):,}"),
        ("a reader who resumed through it all has the same log", str(followed == events)),
        ("streams closed with 4404 or 4409", str(sum(camera.refusals for camera in cameras))),
        ("the most frame numbers that one kill repeated", str(max(steps_back))),
    ]


@contextlib.contextmanager
def pestered(deployment: Deployment, loads: list[hostile.Load], seconds: float) -> Iterator[None]:
    """From a process of its own, so that it does not hold up the measurement."""
    spawn = multiprocessing.get_context("spawn")
    began, url = spawn.Event(), str(deployment.http.base_url)
    process = spawn.Process(target=hostile.send, args=(url, loads, seconds, began))
    process.start()
    try:
        assert began.wait(120), "the hostile client did not start"
        yield
        assert process.is_alive(), "the hostile client failed"
    finally:
        process.kill()
        process.join()


def delays(jpegs: list[bytes], seconds: float) -> Iterator[Row]:
    worst = 0.0
    for name, load in {"nothing": None, **hostile.COSTLIEST}.items():
        with deploy() as deployment, pestered(deployment, [load] if load else [], seconds + 60):
            late_ms = 1000 * float(np.quantile(drive(deployment, jpegs, 1, seconds, True)[0], 0.99))
        worst = max(worst, late_ms)
        yield f"99% of a stream's answers, beside {name}", f"{late_ms:.0f} ms"
    yield "**the worst of those**", f"{worst:.0f} ms"


def memory(seconds: float) -> Iterator[Row]:
    worst = 0.0
    for name, loads in hostile.CROWDS.items():
        with deploy() as deployment, pestered(deployment, loads, seconds + 60):
            time.sleep(seconds)
            peak_mb = deployment.peak_memory_mb()
        worst = max(worst, peak_mb)
        yield f"a worker's peak memory, under {name}", f"{peak_mb:.0f} MB"
    yield "**the most of those**", f"{worst:.0f} MB"


def main(
    folder: Path,
    part: list[str] | None = None,
    faults: int = 30,
    seconds: float = 20,
    seed: int = 0,
) -> None:
    """The parts are `faults`, `delays` and `memory`."""

    def clip(name: str) -> list[bytes]:
        return load_clip(find_videos(folder, [name])[0], Variation()).jpegs

    def through_faults() -> Iterator[Row]:
        jpegs = clip("real_sitcom")
        with cluster() as servers:
            yield from uvloop.run(play_faults(servers, jpegs, faults, seed))

    parts: dict[str, Callable[[], Iterator[Row]]] = {
        "faults": through_faults,
        "delays": lambda: delays(clip("webcam"), seconds),
        "memory": lambda: memory(seconds),
    }
    print_table(["measure", "result"], (row for name in part or parts for row in parts[name]()))


if __name__ == "__main__":
    typer.run(main)
