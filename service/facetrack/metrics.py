"""Prometheus metrics, summed over the workers of one server."""

import os
import time
from collections.abc import Container
from pathlib import Path

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

from facetrack.protocol import FrameError, Result

_SECONDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

FRAMES = Counter("facetrack_frames", "Frames tracked")
DROPPED = Counter("facetrack_dropped_frames", "Frames replaced by a newer one")
ERRORS = Counter("facetrack_errors", "Error answers", ["code"])
LATENCY = Histogram("facetrack_frame_seconds", "Waiting, decoding and tracking", buckets=_SECONDS)
STREAMS = Gauge("facetrack_streams", "Open streams", multiprocess_mode="livesum")
FACES = Gauge("facetrack_faces", "Faces listed in open streams", multiprocess_mode="livesum")
STORE_ERRORS = Counter("facetrack_store_errors", "Failed writes to the session store")
STORE_LAG = Gauge(
    "facetrack_store_lag_seconds",
    "The longest that an open session has gone unsaved",
    multiprocess_mode="livemax",
)
UNREADABLE = Counter("facetrack_unreadable_state", "Stored faces dropped as unreadable")
CAMERAS = Gauge("facetrack_cameras", "Cameras run here", ["status"], multiprocess_mode="livesum")
CAMERA_FAILURES = Counter("facetrack_camera_failures", "Connections to cameras that failed")
CAMERA_DELAY = Histogram(
    "facetrack_camera_delay_seconds", "From a picture's arrival to its result", buckets=_SECONDS
)
DELIVERED = Counter("facetrack_delivered_events", "Events that a receiver took", ["receiver"])
DELIVERY_FAILURES = Counter("facetrack_delivery_failures", "Failed attempts", ["receiver"])
DELIVERY_GAPS = Counter(
    "facetrack_delivery_gaps", "Times that events left the log before delivery", ["receiver"]
)
DELIVERY_LAG = Gauge(
    "facetrack_delivery_lag_seconds",
    "The age of the oldest event that is not yet delivered",
    ["receiver"],
    multiprocess_mode="livemax",
)


def count_answer(answer: Result | FrameError, started: float) -> None:
    if isinstance(answer, Result):
        FRAMES.inc()
        LATENCY.observe(time.monotonic() - started)
    else:
        ERRORS.labels(answer.code).inc()


def forget_dead_workers(folder: str, living: Container[int | None]) -> None:
    """Their counters go on counting towards the sums, but their gauges are no longer true."""
    for path in Path(folder).glob("gauge_live*.db"):
        if (pid := int(path.stem.rpartition("_")[2])) not in living:
            multiprocess.mark_process_dead(pid, folder)  # type: ignore[no-untyped-call]


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
