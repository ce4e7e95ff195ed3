"""Cutting windows out of a frame. Training and tracking share this, so both see the same pixels."""

import math
from typing import cast

import cv2
import numpy as np

from tracker_core.arrays import Floats, Pixels, compiled

# Bilinear sampling aliases once it steps over more source pixels than this.
_MAX_STEP = 1.6
# In square-root grey levels: keeps the noise of a flat window from being blown up into texture.
_CONTRAST_FLOOR = 0.25


class Pyramid:
    """A grey image and its halvings, each built when first needed.

    `pixel_size` is the width of one of the image's pixels in the caller's coordinates, whose
    origin is the top-left corner of the top-left pixel.
    """

    def __init__(self, grey: Pixels, pixel_size: float = 1.0) -> None:
        self._levels = [grey]
        self.pixel_size = pixel_size

    def level(self, index: int) -> Pixels:
        while len(self._levels) <= index:
            last = self._levels[-1]
            height, width = max(last.shape[0] // 2, 1), max(last.shape[1] // 2, 1)
            even = last[: 2 * height, : 2 * width]
            half = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
            self._levels.append(cast(Pixels, half))
        return self._levels[index]

    def keep(self, pixel_size: float) -> "Pyramid":
        """A copy, no finer than `pixel_size`, that outlives the caller's reuse of its array."""
        index = max(int(math.log2(pixel_size / self.pixel_size)), 0)
        return Pyramid(self.level(index).copy(), self.pixel_size * (1 << index))

    def window(
        self, x: float, y: float, step: float, size: tuple[int, int], turn: float = 0.0
    ) -> Pixels:
        """Sample `size` (width, height) pixels, `step` apart, centred on (x, y).

        The window's axes are turned clockwise by `turn` radians. Past the edge, the edge repeats.
        """
        index = max(0, math.ceil(math.log2(step / self.pixel_size / _MAX_STEP)))
        unit = self.pixel_size * (1 << index)
        cos, sin = math.cos(turn) * step / unit, math.sin(turn) * step / unit
        half_width, half_height = (size[0] - 1) / 2, (size[1] - 1) / 2
        to_source = np.array(
            (
                (cos, -sin, x / unit - 0.5 - cos * half_width + sin * half_height),
                (sin, cos, y / unit - 0.5 - sin * half_width - cos * half_height),
            )
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        source = self.level(index)
        return cast(
            Pixels, cv2.warpAffine(source, to_source, size, None, flags, cv2.BORDER_REPLICATE)
        )


@compiled
def standardise(window: Pixels, out: Floats) -> None:
    """Write the window's square root, at zero mean and near unit variance, into `out`.

    The square root lifts shadows, so a backlit face keeps its share of the contrast.
    """
    source, values = window.reshape(-1), out.reshape(-1)
    total = squares = np.float32(0.0)
    for i in range(values.size):
        values[i] = np.sqrt(np.float32(source[i]) + np.float32(4.0))
        total += values[i]
    mean = total / np.float32(values.size)
    for i in range(values.size):
        values[i] -= mean
        squares += values[i] * values[i]
    gain = np.float32(1.0 / math.sqrt(squares / values.size + _CONTRAST_FLOOR**2))
    for i in range(values.size):
        values[i] *= gain
