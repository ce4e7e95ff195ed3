"""The fast memory: the head as it looked a moment ago, which can be followed from behind too."""

import math

import cv2
import numpy as np

from tracker_core.appearance.patches import PATCH_PX, PATCH_SIZE, sample_patches
from tracker_core.arrays import Doubles, Floats, compiled
from tracker_core.frame import WINDOW_FACE_PX, Window

# In face heights. It takes in the head's outline, and is exactly half the window's resolution.
_HEAD_SPAN = 2 * PATCH_PX / WINDOW_FACE_PX
_SHARPNESS = 60.0


def head_patch(window: Window, x: float, y: float, height: float) -> Floats:
    patch: Floats = sample_patches(window, np.array(((x, y, math.log(height)),)), _HEAD_SPAN)[0]
    return patch


@compiled
def correlation(first: Floats, second: Floats) -> float:
    """Of two patches with zero mean."""
    both = first_squares = second_squares = np.float32(0.0)
    for i in range(len(first)):
        both += first[i] * second[i]
        first_squares += first[i] * first[i]
        second_squares += second[i] * second[i]
    return float(both / math.sqrt(first_squares * second_squares + 1e-6))


def log_likelihood(template: Floats, window: Window, boxes: Doubles) -> Doubles:
    matches = sample_patches(window, boxes, _HEAD_SPAN) @ template
    return matches.astype(np.float64) * (_SHARPNESS / PATCH_SIZE)


@compiled
def _best_shift(scores: Floats, cost: float) -> tuple[float, float]:
    """The peak's offset from the centre, where a squared step from there costs `cost`."""
    middle, best, best_row, best_column = (len(scores) - 1) / 2, -np.inf, 1, 1
    for row in range(1, len(scores) - 1):
        for column in range(1, len(scores) - 1):
            score = scores[row, column] - cost * ((row - middle) ** 2 + (column - middle) ** 2)
            if score > best:
                best, best_row, best_column = score, row, column
    shift = [best_column - middle, best_row - middle]
    for axis, (down, right) in enumerate(((0, 1), (1, 0))):
        before = scores[best_row - down, best_column - right]
        after = scores[best_row + down, best_column + right]
        bend = max(2 * scores[best_row, best_column] - before - after, 1e-3)
        shift[axis] += min(max(0.5 * (after - before) / bend, -0.5), 0.5)
    return shift[0], shift[1]


def locate(template: Floats, window: Window, spread: float) -> tuple[float, float]:
    """Where the template fits best, expecting it within `spread` heights of the window's centre."""
    half = cv2.resize(window.pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    scores = cv2.matchTemplate(half, template.reshape(PATCH_PX, PATCH_PX), cv2.TM_CCOEFF_NORMED)
    cost = 0.5 / _SHARPNESS / (spread * WINDOW_FACE_PX / 2) ** 2
    right, down = _best_shift(np.asarray(scores, np.float32), cost)
    return window.x + 2 * right * window.step, window.y + 2 * down * window.step
