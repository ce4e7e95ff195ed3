"""Telling a live picture from a frozen one: see "Frozen pictures" in docs/cameras.md."""

import math
import statistics
import zlib
from collections import deque

import cv2
import numpy as np

from tracker_core.arrays import Pixels

_START_OF_SCAN = b"\xff\xda"
_SAMPLED_ROWS = 120
# Something has moved if the mean of a cell of samples has changed by more than an encoder's error.
_CELL_SAMPLES, _MOVED_LEVELS = 4, 6
# A sensor's noise changes this share of the samples in most frames. An encoder that refines one
# and the same picture does so only just after a keyframe.
_NOISY_SHARE, _NOISE_FRAMES = 0.05, 15
# A living face may seem not to move for this long.
_REST_S = 1.0
# An encoder may repeat a quiet, empty room for this long, until its next keyframe.
_QUIET_S = 5.0
_MAX_REMEMBERED = 1000


class Stillness:
    def __init__(self) -> None:
        self.has_faces = False  # seen in the last picture that was tracked
        self._scan = b""
        self._last: Pixels = np.empty((0, 0), np.uint8)
        self._cells = self._last
        self._moved_at = self._differed_at = -math.inf
        self._changed: deque[float] = deque(maxlen=_NOISE_FRAMES)
        # Checksums of the pictures since anything moved, before and after the last keyframe.
        self._earlier, self._recent = set[int](), set[int]()

    def is_new_jpeg(self, jpeg: bytes) -> bool:
        """Headers do not count, since they may hold the time."""
        last, self._scan = self._scan, jpeg[max(jpeg.rfind(_START_OF_SCAN), 0) :]
        return self._scan != last

    def is_new(self, pixels: Pixels, is_keyframe: bool, time: float) -> bool:
        step = max(min(pixels.shape[:2]) // _SAMPLED_ROWS, 1)
        luma = pixels if pixels.ndim == 2 else pixels[..., 1]
        samples = np.ascontiguousarray(luma[::step, ::step])
        if self._has_moved(samples):
            self._moved_at, self._earlier, self._recent = time, set(), set()
        if is_keyframe or len(self._recent) > _MAX_REMEMBERED:
            self._earlier, self._recent = self._recent, set()
        checksum = zlib.crc32(samples.data)
        is_repeat = checksum in self._recent or checksum in self._earlier
        self._recent.add(checksum)
        self._differed_at = self._differed_at if is_repeat else time
        if not self.has_faces:
            return time - self._differed_at <= _QUIET_S
        is_restless = time - self._moved_at <= _REST_S
        return not is_repeat and (is_restless or statistics.median(self._changed) >= _NOISY_SHARE)

    def _has_moved(self, samples: Pixels) -> bool:
        size = [max(side // _CELL_SAMPLES, 1) for side in samples.shape[::-1]]
        cells = cv2.resize(samples, size, interpolation=cv2.INTER_AREA).astype(np.uint8, copy=False)
        last, self._last = self._last, samples
        if last.shape == samples.shape:
            self._changed.append(np.count_nonzero(samples != last) / samples.size)
            if cv2.norm(cells, self._cells, cv2.NORM_INF) <= _MOVED_LEVELS:
                return False
        self._cells = cells
        return True
