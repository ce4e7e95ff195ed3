"""Multi-view face tracking: arrays in, values out."""

import os
from typing import TYPE_CHECKING

from tracker_core.options import Region, TrackerOptions
from tracker_core.places import Target
from tracker_core.results import Ended, Event, Face, FrameResult, Summary

# Unless this is set when it loads, ONNX Runtime keeps a device id and reports to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from tracker_core.models import load_models
    from tracker_core.tracker import Tracker

__all__ = [
    "Ended",
    "Event",
    "Face",
    "FrameResult",
    "Region",
    "Summary",
    "Target",
    "Tracker",
    "TrackerOptions",
    "load_models",
]


def __getattr__(name: str) -> object:
    # numba and ONNX Runtime take most of a second to import, and clients need only the types.
    if name not in {"Tracker", "load_models"}:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tracker_core import tracker

    return getattr(tracker, name)
