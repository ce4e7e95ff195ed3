"""Face tracking: the tracker in process, the service, its client and its command line."""

from typing import TYPE_CHECKING

import tracker_core
from facetrack.extras import missing_extra
from tracker_core import Ended, Event, Face, FrameResult, Region, Summary, TrackerOptions

if TYPE_CHECKING:
    from tracker_core import Tracker, load_models

__all__ = [
    "Ended",
    "Event",
    "Face",
    "FrameResult",
    "Region",
    "Summary",
    "Tracker",
    "TrackerOptions",
    "load_models",
]


def __getattr__(name: str) -> object:
    # The tracker's libraries are slow to import, and an install of the client alone has none.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(tracker_core, name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(missing_extra(error, "tracker"), name=error.name) from None
