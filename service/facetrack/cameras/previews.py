"""A tracked frame as a JPEG for people to look at. It exists only in memory."""

from typing import cast

import cv2
import numpy as np

from facetrack.cameras.pulling import Shot
from facetrack.protocol import Result
from facetrack.video.pictures import shown_pixels
from tracker_core.arrays import Pixels

_QUALITY = 80


def preview_of(shot: Shot, result: Result, max_width: int | None) -> bytes:
    """Always encoded anew, since a camera's own headers may hold its address or its user."""
    if shot.frame:
        pixels = shown_pixels(shot.frame, shot.orientation, colour=True)
    else:
        jpeg = np.frombuffer(cast(bytes, shot.image), np.uint8)
        pixels = cast(Pixels, cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    if max_width and max_width < result.width:
        size = max_width, max(round(max_width * result.height / result.width), 1)
        pixels = cast(Pixels, cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    return cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, _QUALITY))[1].tobytes()
