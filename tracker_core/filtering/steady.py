"""Smoothing that holds a still head still and lets go as soon as it moves."""

import math

from tracker_core.arrays import Doubles, compiled

# A reading is centre x, centre y, width, height, yaw, pitch and roll.
READING_SIZE = 7
# Changes well under these are noise and changes well over them are motion: in heights, in degrees.
_BOX_NOISE = (0.03, 0.03, 0.08, 0.08)
_ANGLE_NOISE = 4.5
_STILL_MEMORY_S = 0.6


@compiled
def steady(shown: Doubles, reading: Doubles, elapsed_s: float) -> None:
    """Move `shown` toward `reading`, in place."""
    least = 1 - math.exp(-elapsed_s / _STILL_MEMORY_S)
    for i in range(READING_SIZE):
        change = reading[i] - shown[i]
        motion = (change / (_BOX_NOISE[i] * reading[3] if i < 4 else _ANGLE_NOISE)) ** 4
        shown[i] += change * (least + (1 - least) * motion / (1 + motion))
