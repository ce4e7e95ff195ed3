"""What moves in the scene, and when the scene itself is replaced."""

import math
from typing import cast

import cv2
import numpy as np

from tracker_core.arrays import Doubles, Floats, Pixels, compiled

_MEMORY_S = 2.0
_FACE_REACH, _HEAD_REACH = 0.4, 0.55
_CUT_CORRELATION, _CHANGED_LEVELS = 0.55, 4
# The empty scene is known at a pixel once it has gone this long without a face over it.
_KNOWN_S = 0.3
# A place is bare again when it differs from the empty scene by this share of its brightness, or
# by this share of what it did a frame ago.
_BARE_DIFFERENCE, _BARE_DROP = 0.04, 0.7


@compiled
def _correlation(first: Pixels, second: Pixels) -> float:
    """Near 1 for two pictures that are alike, and also for two that are both flat."""
    a, b = first.reshape(-1), second.reshape(-1)
    sum_a = sum_b = sum_aa = sum_bb = sum_ab = np.int64(0)
    for i in range(len(a)):
        left, right = np.int64(a[i]), np.int64(b[i])
        sum_a, sum_b, sum_ab = sum_a + left, sum_b + right, sum_ab + left * right
        sum_aa, sum_bb = sum_aa + left * left, sum_bb + right * right
    count, noise = len(a), 4.0 * len(a)
    spread = (sum_aa - sum_a**2 / count + noise) * (sum_bb - sum_b**2 / count + noise)
    return float(sum_ab - sum_a * sum_b / count + noise) / math.sqrt(spread)


@compiled
def _cells(face: Doubles, cell_px: float, reach: float) -> tuple[int, int, int, int]:
    """Top, bottom, left and right of the cells within `reach` heights of a face (x, y, height)."""
    x, y, span = face[0] / cell_px, face[1] / cell_px, reach * face[2] / cell_px
    top, bottom = int(max(y - span, 0)), int(max(y + span + 1, 0))
    return top, bottom, int(max(x - 0.8 * span, 0)), int(max(x + 0.8 * span + 1, 0))


@compiled
def _learn_empty_scene(
    scene: Floats, thumbnail: Pixels, moving: Pixels, faces: Doubles, cell_px: float, step_s: float
) -> None:
    """`scene` is (2, rows, columns): running means, and the seconds that each stands on.

    The faces' own motion is also cleared from `moving`.
    """
    steps = np.full(thumbnail.shape, np.float32(step_s))
    for face in faces:
        top, bottom, left, right = _cells(face, cell_px, _HEAD_REACH)
        steps[top:bottom, left:right] = 0
        moving[top:bottom, left:right] = 0
    means, seconds = scene[0].reshape(-1), scene[1].reshape(-1)
    pixels, gains = thumbnail.reshape(-1), steps.reshape(-1)
    for i in range(len(means)):
        seconds[i] = min(seconds[i] + gains[i], np.float32(_MEMORY_S))
        means[i] += (pixels[i] - means[i]) * gains[i] / (seconds[i] + np.float32(1e-9))


class Background:
    """Models of a thumbnail of the scene, whose pixels are `cell_px` frame pixels wide."""

    def __init__(self, thumbnail: Pixels, cell_px: float) -> None:
        # Wang and Ji (2005), sec. 5.2.
        self._mixture = cv2.createBackgroundSubtractorMOG2(varThreshold=16, detectShadows=False)
        self._mixture.setNMixtures(3)
        self._mixture.setVarInit(4)
        self._mixture.setVarMin(2)
        self._mixture.apply(thumbnail)
        self.cell_px = cell_px
        self._before = self._now = thumbnail.copy()
        self._scene = np.zeros((2, *thumbnail.shape), np.float32)
        self._usual_correlation = 1.0

    def update(self, thumbnail: Pixels, faces: Doubles, step_s: float) -> tuple[Pixels, bool]:
        """The mask of what moves besides `faces`, and whether this frame follows a cut."""
        self._before, self._now = self._now, thumbnail.copy()
        rate = 1 - math.exp(-step_s / _MEMORY_S)
        moving = cast(Pixels, self._mixture.apply(self._now, None, rate))
        _learn_empty_scene(self._scene, self._now, moving, faces, self.cell_px, step_s)
        correlation = _correlation(self._before, self._now)
        # A camera that is swung about never correlates well, and that is no cut.
        cut = correlation < _CUT_CORRELATION * self._usual_correlation
        if cut:  # unless it is only something large that came into view
            cut = bool(np.mean(cv2.absdiff(self._before, self._now) > _CHANGED_LEVELS) > 0.5)
        self._usual_correlation += 0.3 * (max(correlation, 0.0) - self._usual_correlation)
        return moving, cut

    def is_bare(self, x: float, y: float, height: float) -> bool:
        """Whether the scene behind a face shows again, which means it is gone and not hidden."""
        face = np.array((x, y, height))
        bounds = (_cells(face, self.cell_px, reach) for reach in (_FACE_REACH, _HEAD_REACH))
        inner, head = (np.s_[top:bottom, left:right] for top, bottom, left, right in bounds)
        now, empty = self._now[inner].astype(np.float32), self._scene[0][inner]
        known = self._scene[1][inner] >= _KNOWN_S
        if (
            known.sum() > known.size / 2
            and abs(now - empty)[known].mean() < _BARE_DIFFERENCE * now.mean()
        ):
            return True
        # Where the scene was never seen empty, guess that it goes on as around the head.
        hole = np.zeros_like(self._now)
        hole[head] = 1
        if hole.all() or not now.size or min(hole.shape) < 2:
            return False
        guess = np.where(known, empty, cv2.inpaint(self._before, hole, 2, cv2.INPAINT_NS)[inner])
        return bool(abs(now - guess).sum() < _BARE_DROP * abs(self._before[inner] - guess).sum())
