"""The five views, and head angles in degrees: yaw, then pitch, then roll, as on a gimbal."""

import math

import numpy as np

from tracker_core.arrays import Doubles, compiled
from tracker_core.results import VIEWS

VIEW_COUNT = len(VIEWS)
VIEW_SPACING = 45.0
VIEW_YAWS = VIEW_SPACING * (np.arange(VIEW_COUNT) - VIEW_COUNT // 2)


@compiled
def view_shares(yaw: float) -> Doubles:
    """Split a yaw between its two nearest views, so that `expected_yaw` gives it back."""
    clipped = min(max(yaw, VIEW_YAWS[0]), VIEW_YAWS[-1])
    shares: Doubles = np.maximum(0.0, 1.0 - np.abs(VIEW_YAWS - clipped) / VIEW_SPACING)
    return shares


@compiled
def expected_yaw(posterior: Doubles) -> float:
    """Wang and Ji (2008) eq. 18, which is eq. 10 of the 2005 paper."""
    return float(np.sum(VIEW_YAWS * posterior))


@compiled
def _head_axes(yaw: float, pitch: float, roll: float) -> tuple[complex, complex, complex, float]:
    """The head's side, top and nose directions in the image (x + i * up), and the nose's depth."""
    yaw, pitch, roll = math.radians(yaw), math.radians(pitch), math.radians(roll)
    side = complex(math.cos(yaw), 0.0)
    top = complex(-math.sin(yaw) * math.sin(pitch), math.cos(pitch))
    nose = complex(math.sin(yaw) * math.cos(pitch), math.sin(pitch))
    cos, sin = math.cos(roll), math.sin(roll)
    return side * cos - top * sin, side * sin + top * cos, nose, math.cos(yaw) * math.cos(pitch)


@compiled
def turn_angles(yaw: float, pitch: float, roll: float, turn: float) -> tuple[float, float, float]:
    """The angles of a head after its picture is turned clockwise by `turn` radians."""
    side, top, nose, depth = _head_axes(yaw, pitch, roll)
    rotation = complex(math.cos(turn), -math.sin(turn))
    side, top, nose = side * rotation, top * rotation, nose * rotation
    return (
        math.degrees(math.atan2(nose.real, depth)),
        math.degrees(math.asin(min(max(nose.imag, -1.0), 1.0))),
        math.degrees(math.atan2(-side.imag, top.imag)),
    )


@compiled
def lean(yaw: float, pitch: float, roll: float) -> float:
    """How far the top of the head leans clockwise in the image, in radians."""
    top = _head_axes(yaw, pitch, roll)[1]
    return math.atan2(top.real, top.imag)
