"""Face tracking: the tracker in process, the service, its client and its command line."""

from typing import TYPE_CHECKING

import tracker_core
from facetrack.extras import missing_extra

if TYPE_CHECKING:
    from tracker_core import *  # noqa: F403
else:
    __all__ = tracker_core.__all__

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return getattr(tracker_core, name)
        except ModuleNotFoundError as error:  # an install of the client alone has no tracker
            raise ModuleNotFoundError(missing_extra(error, "tracker"), name=error.name) from None
