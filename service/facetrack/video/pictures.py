"""From a decoded frame to the pixels that a player shows."""

from collections.abc import Callable
from typing import NamedTuple, cast

import av
import cv2
import numpy as np

from tracker_core.arrays import Pixels

# Formats whose first plane is the grey image already.
_PLANAR = {f"yuv{full}{layout}p" for full in ("", "j") for layout in (420, 422, 444)}
_LARGE_PX = 900
_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}


class Orientation(NamedTuple):
    """Any of the four turns, mirrored or not. The flips follow the transposition."""

    transposed: bool = False
    flip_x: bool = False
    flip_y: bool = False


def orientation_of(frame: av.VideoFrame) -> Orientation:
    """`frame.rotation` would take a mirror for half a turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    # It takes (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(cast(bytes, matrix), np.int32)[:5].tolist()
    if abs(b) + abs(c) > abs(a) + abs(d):
        return Orientation(True, c < 0, b < 0)
    return Orientation(False, a < 0, d < 0)


class Picture(NamedTuple):
    pixels: Pixels
    colour: Callable[[], Pixels] | None = None  # makes it in BGR, if `pixels` are grey


def picture_of(frame: av.VideoFrame, orientation: Orientation, colour: bool) -> Picture:
    """Few frames' colours are ever read, so those of a grey picture are converted on demand."""

    def in_colour() -> Pixels:
        # Only histograms are taken of it, and of regions that are tens of pixels across.
        shrink = 2 if min(frame.width, frame.height) < _LARGE_PX else 4
        width, height = (max(side // shrink, 1) for side in (frame.width, frame.height))
        return shown_pixels(frame.reformat(width, height, "bgr24"), orientation, True)

    return Picture(shown_pixels(frame, orientation, colour), None if colour else in_colour)


def shown_pixels(frame: av.VideoFrame, orientation: Orientation, colour: bool) -> Pixels:
    if not colour and frame.format.name in _PLANAR:
        plane = frame.planes[0]
        pixels = np.frombuffer(cast(bytes, plane), np.uint8).reshape(-1, plane.line_size)
        pixels = pixels[: frame.height, : frame.width]
    else:
        pixels = cast(Pixels, frame.to_ndarray(format="bgr24" if colour else "gray"))
    if orientation.transposed:
        pixels = cast(Pixels, cv2.transpose(pixels))
    flip = _FLIP_CODES.get((orientation.flip_x, orientation.flip_y))
    return pixels if flip is None else cast(Pixels, cv2.flip(pixels, flip))
