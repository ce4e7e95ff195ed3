"""What moves in the scene, and when the scene itself is replaced."""

import math

import cv2
import numpy as np

from tracker_core.arrays import Pixels, compiled

_MEMORY_S = 2.0
_CUT_CORRELATION = 0.55


@compiled
def _correlation(first: Pixels, second: Pixels) -> float:
    """Near 1 for two pictures that are alike, and also for two that are both flat."""
    a, b = first.reshape(-1), second.reshape(-1)
    sum_a = sum_b = sum_aa = sum_bb = sum_ab = 0
    for i in range(len(a)):
        left, right = np.int64(a[i]), np.int64(b[i])
        sum_a, sum_b, sum_ab = sum_a + left, sum_b + right, sum_ab + left * right
        sum_aa, sum_bb = sum_aa + left * left, sum_bb + right * right
    count, noise = len(a), 4.0 * len(a)
    spread = (sum_aa - sum_a**2 / count + noise) * (sum_bb - sum_b**2 / count + noise)
    return (sum_ab - sum_a * sum_b / count + noise) / math.sqrt(spread)


class Background:
    """A mixture of Gaussians for each pixel of a thumbnail: Wang and Ji (2005), sec. 5.2."""

    def __init__(self) -> None:
        self._mixture = cv2.createBackgroundSubtractorMOG2(varThreshold=9, detectShadows=False)
        self._mixture.setNMixtures(3)
        self._mixture.setVarInit(6)
        self._mixture.setVarMin(2)
        self._last: Pixels | None = None
        self._usual_correlation = 1.0

    def update(self, thumbnail: Pixels, elapsed_s: float) -> tuple[Pixels, bool]:
        """The mask of moving pixels, and whether this frame follows a cut."""
        rate = 1 - math.exp(-elapsed_s / _MEMORY_S)
        moving = np.asarray(self._mixture.apply(thumbnail, None, rate), np.uint8)
        last, self._last = self._last, thumbnail.copy()
        if last is None:
            return np.zeros_like(moving), False
        correlation = _correlation(last, self._last)
        # A camera that is swung about never correlates well, and that is no cut.
        cut = correlation < _CUT_CORRELATION * self._usual_correlation
        self._usual_correlation += 0.3 * (max(correlation, 0.0) - self._usual_correlation)
        return moving, cut
