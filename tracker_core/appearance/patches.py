"""The small normalised patches that the specific models compare."""

import math

import numpy as np

from tracker_core.arrays import Doubles, Floats, compiled
from tracker_core.frame import Window

PATCH_PX = 20
PATCH_SIZE = PATCH_PX * PATCH_PX
_VARIANCE_FLOOR = 1e-3


@compiled
def _sample(pixels: Floats, x: float, y: float, step: float, boxes: Doubles, span: float) -> Floats:
    side = len(pixels)
    patches = np.empty((len(boxes), PATCH_SIZE), np.float32)
    # Unsigned indices spare the inner loop a test for negative ones.
    cells, shares = np.empty((2, PATCH_PX), np.uint32), np.empty((2, PATCH_PX), np.float32)
    for index in range(len(boxes)):
        pitch = span * math.exp(boxes[index, 2]) / step / PATCH_PX
        for axis, centre in enumerate((x, y)):
            first = (boxes[index, axis] - centre) / step + (side - 1 - pitch * (PATCH_PX - 1)) / 2
            for i in range(PATCH_PX):
                at = first + pitch * i
                at = min(at, side - 1.001) if at > 0 else 0.0
                cells[axis, i], shares[axis, i] = int(at), at - int(at)
        patch = patches[index]
        for row in range(PATCH_PX):
            above, below, down = pixels[cells[1, row]], pixels[cells[1, row] + 1], shares[1, row]
            for column in range(PATCH_PX):
                left, right = cells[0, column], cells[0, column] + np.uint32(1)
                start = above[left] + down * (below[left] - above[left])
                end = above[right] + down * (below[right] - above[right])
                patch[np.uint32(row * PATCH_PX + column)] = start + shares[0, column] * (
                    end - start
                )
        total = squares = np.float32(0.0)
        for i in range(PATCH_SIZE):
            total += patch[i]
            squares += patch[i] * patch[i]
        mean = total / np.float32(PATCH_SIZE)
        gain = np.float32((abs(squares / PATCH_SIZE - mean * mean) + _VARIANCE_FLOOR) ** -0.5)
        for i in range(PATCH_SIZE):
            patch[i] = (patch[i] - mean) * gain
    return patches


def sample_patches(window: Window, boxes: Doubles, span: float = 1.0) -> Floats:
    """(n, 400) patches of zero mean and unit variance, each `span` face heights across.

    Each row of `boxes` starts with centre x, centre y and log height.
    """
    return _sample(window.pixels, window.x, window.y, window.step, boxes, span)
