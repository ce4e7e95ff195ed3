"""Prometheus metrics, summed over the workers of one server."""

import os

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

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


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
