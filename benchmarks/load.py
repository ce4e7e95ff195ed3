"""The service under load from this process, on loopback. It needs Linux and two cores."""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
import uvloop
from websockets.asyncio.client import connect
from websockets.sync.client import connect as connect_now

from benchmarks import print_table
from benchmarks.servers import Deployment, deploy
from facetrack.cli.evaluate import find_videos, load_clip
from tracker_core.evaluation.clips import Variation

FPS = 30
SETTLING_S = 2.0
Row = tuple[str, str]


def drive(
    deployment: Deployment, jpegs: list[bytes], streams: int, seconds: float, paced: bool
) -> tuple[list[float], float, float]:
    """Each answer's delay, the server's CPU seconds and its memory, after a time to settle.

    A paced frame's delay counts from when it was due, so a slow server cannot hide its backlog.
    """
    sessions, delays = [deployment.create() for _ in range(streams)], []
    looped = jpegs + jpegs[::-1]

    async def all_streams() -> tuple[float, float]:
        sockets = [
            await connect(deployment.stream_url(each), compression=None) for each in sessions
        ]
        start = time.monotonic() + SETTLING_S

        async def one(index: int) -> None:
            due, frame = start - SETTLING_S + index / streams * (0.5 + 1 / FPS), 17 * index
            while due < start + seconds:
                if paced:
                    await asyncio.sleep(due - time.monotonic())
                await sockets[index].send(looped[frame % len(looped)])
                await sockets[index].recv()
                if due >= start:
                    delays.append(time.monotonic() - due)
                due, frame = due + 1 / FPS if paced else time.monotonic(), frame + 1

        running = asyncio.gather(*map(one, range(streams)))
        await asyncio.sleep(SETTLING_S)
        before = deployment.cpu_s()
        await running
        used = deployment.cpu_s() - before, deployment.memory_mb()
        await asyncio.gather(*(socket.close() for socket in sockets))
        return used

    used = uvloop.run(all_streams())
    for session in sessions:
        deployment.http.delete(f"/sessions/{session}")
    return delays, *used


def capacity(jpegs: list[bytes]) -> Iterator[Row]:
    with deploy(core=0) as one:
        idle_mb = one.memory_mb()
        yield "ready after; idle memory", f"{one.ready_s:.1f} s; {idle_mb:.0f} MB"
        for streams in range(12, 41, 2):
            late_ms = 1000 * np.quantile(drive(one, jpegs, streams, 8, True)[0], 0.99)
            yield f"{streams} streams on one core: 99% of answers within", f"{late_ms:.0f} ms"
            if late_ms > 50:
                break
        for streams in (4, 100):
            delays, _, memory_mb = drive(one, jpegs, streams, 8, False)
            yield f"frames a second on one core, {streams} sessions", f"{len(delays) / 8:.0f}"
        yield "memory for each of those 100 sessions", f"{(memory_mb - idle_mb) / 100:.2f} MB"
    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {0, 1})
    with deploy(workers=2) as two:
        before = time.process_time()
        delays, cpu_s, _ = drive(two, jpegs, 32, 8, False)
        own = (time.process_time() - before) / (8 + SETTLING_S)
        shares = f"the server used {cpu_s / 8:.2f} cores, and the load {own:.2f}"
        yield "frames a second, two workers on two cores", f"{len(delays) / 8:.0f} ({shares})"
    os.sched_setaffinity(0, everywhere)


def redis_cost(jpegs: list[bytes]) -> Iterator[Row]:
    seconds, streams, costs = 20, 8, []
    for with_redis in (False, True):
        with deploy(with_redis, core=0) as deployment:
            delays, cpu_s, _ = drive(deployment, jpegs, streams, seconds, True)
            costs.append(1000 * cpu_s / len(delays))
            if not with_redis:
                continue
            stream_s, store = streams * (seconds + SETTLING_S), deployment.redis
            sent = store.info("stats")["total_net_input_bytes"] / stream_s / 1000
            calls = store.info("commandstats")["cmdstat_evalsha"]["calls"] / stream_s
            busy = (
                1000 * store.info("cpu")["used_cpu_sys"] + 1000 * store.info("cpu")["used_cpu_user"]
            )
            yield (
                "Redis, a stream a second",
                f"{sent:.1f} KB; {calls:.1f} calls; {busy / stream_s:.2f} CPU ms",
            )
            session = deployment.create()
            for jpeg in jpegs:
                deployment.http.post(f"/sessions/{session}/frames", content=jpeg)
            size = store.memory_usage(f"facetrack:{{{session}}}", samples=0)
            yield "Redis memory, a session with one face", f"{size / 1000:.0f} KB"
    yield "CPU ms a frame at 30 a second: memory store; Redis", f"{costs[0]:.2f}; {costs[1]:.2f}"


def soak(jpegs: list[bytes]) -> Iterator[Row]:
    """200,000 frames on eight long streams, then 5,000 short sessions."""
    looped = jpegs + jpegs[::-1]
    with deploy() as deployment, contextlib.ExitStack() as stack:
        urls = [deployment.stream_url(deployment.create()) for _ in range(8)]
        streams, sizes = [stack.enter_context(connect_now(url)) for url in urls], []
        for frame in range(25_000):
            for stream in streams:
                stream.send(looped[frame % len(looped)])
            for stream in streams:
                stream.recv()
            if frame % 5000 == 4999:
                sizes.append(deployment.memory_mb())
        stack.close()
        yield "MB after each 40,000 frames", ", ".join(f"{size:.0f}" for size in sizes)
        sizes = []
        for count in range(5000):
            session = deployment.create()
            with connect_now(deployment.stream_url(session)) as stream:
                stream.send(jpegs[0])
                stream.recv()
            deployment.http.delete(f"/sessions/{session}")
            if count % 1000 == 999:
                sizes.append(deployment.memory_mb())
        yield "MB after each 1,000 sessions", ", ".join(f"{size:.0f}" for size in sizes)


def main(folder: Path, part: list[str] | None = None) -> None:
    jpegs = load_clip(find_videos(folder, ["webcam"])[0], Variation()).jpegs
    os.sched_setaffinity(0, {1})
    parts = {"capacity": capacity, "redis": redis_cost, "soak": soak}
    print_table(
        ["measure", "result"], (row for name in part or parts for row in parts[name](jpegs))
    )


if __name__ == "__main__":
    typer.run(main)
