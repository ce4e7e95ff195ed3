"""The specific model of Wang and Ji (2005): a colour histogram, updated online."""

import math

import cv2
import msgspec
import numpy as np

from tracker_core.arrays import Doubles, Pixels, compiled
from tracker_core.frame import Window

# Brightness gets most of the bins, so that grey video still has a histogram worth comparing.
_LUMA_BINS, _CHROMA_BINS, _CHROMA_BIN_WIDTH = 12, 5, 12
BINS = _LUMA_BINS * _CHROMA_BINS**2
_SAMPLES_ACROSS = 14
_SHARPNESS = 25.0
# Sec. 2.3's 10% a frame, at 30 frames a second.
MEMORY_S = -1 / (30 * math.log(0.9))


@compiled
def _histograms(ycrcb: Pixels, x: float, y: float, step: float, boxes: Doubles) -> Doubles:
    """One normalised histogram a box, with pixels weighted down toward its rim."""
    side, histograms = len(ycrcb), np.zeros((len(boxes), BINS))
    for index in range(len(boxes)):
        radius = 0.55 * math.exp(boxes[index, 2]) / step
        centre_x = (boxes[index, 0] - x) / step + side / 2
        centre_y = (boxes[index, 1] - y) / step + side / 2
        for i in range(_SAMPLES_ACROSS**2):
            down = (2 * (i // _SAMPLES_ACROSS) + 1) / _SAMPLES_ACROSS - 1
            right = (2 * (i % _SAMPLES_ACROSS) + 1) / _SAMPLES_ACROSS - 1
            row = min(max(int(centre_y + down * radius), 0), side - 1)
            column = min(max(int(centre_x + 0.8 * right * radius), 0), side - 1)
            slot = int(ycrcb[row, column, 0]) * _LUMA_BINS // 256
            for channel in (1, 2):
                chroma = (
                    ycrcb[row, column, channel] - 128.0
                ) / _CHROMA_BIN_WIDTH + _CHROMA_BINS / 2
                slot = slot * _CHROMA_BINS + min(max(int(chroma), 0), _CHROMA_BINS - 1)
            histograms[index, slot] += max(1 - down**2 - right**2, 0.0)
        histograms[index] /= histograms[index].sum()
    return histograms


def histograms(window: Window, boxes: Doubles) -> Doubles:
    assert window.colour is not None
    ycrcb = np.asarray(cv2.cvtColor(window.colour, cv2.COLOR_BGR2YCrCb), np.uint8)
    return _histograms(ycrcb, window.x, window.y, window.step, boxes)


class Histogram(msgspec.Struct, tag="histogram", eq=False):
    shares: Doubles  # (BINS,), all zero until the first face

    def is_whole(self) -> bool:
        return self.shares.shape == (BINS,) and self.shares.min() >= 0

    def log_likelihood(self, window: Window, boxes: Doubles, views: Doubles) -> Doubles:
        """Proportional to the Bhattacharyya coefficient."""
        overlap: Doubles = np.sqrt(histograms(window, boxes)) @ np.sqrt(self.shares)
        return _SHARPNESS * overlap

    def learn(self, window: Window, box: Doubles, views: Doubles, elapsed_s: float) -> None:
        rate = 1 - math.exp(-elapsed_s / MEMORY_S) if self.shares.any() else 1.0
        self.shares += rate * (histograms(window, box)[0] - self.shares)
