"""The papers' own generic models: five Real AdaBoost cascades (2008), or five SVMs (2005).

Both slide over the same features, and both reduce to sums of table look-ups: a boosted weak
classifier is a table over one feature, and so is each feature's term of an intersection kernel.
"""

import math
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from tracker_core.arrays import Floats, Ints, Pixels, compiled
from tracker_core.generic import layout
from tracker_core.generic.layout import ANGLES, BOX, CLEAR, FACE, STRIDE, VIEW
from tracker_core.pose import VIEW_COUNT

# A classifier sees BLOCKS x BLOCKS blocks of BLOCK_PX pixels, around a face FACE_PX high.
BLOCK_PX, BLOCKS, FACE_PX = 3, 9, 21.0
_ORIENTATIONS = 8
CHANNELS = _ORIENTATIONS + 2  # then gradient strength, and brightness against the surroundings
FEATURES = BLOCKS * BLOCKS * CHANNELS
LEVELS = 8

_WINDOW_FACES_PX = (19.0, 23.2, 28.3, 34.5)
_CROP_FACES_PX = (28.0, 32.0, 36.5)
_ASPECT = 0.78
_REJECTED = -20.0


@compiled
def block_features(pixels: Floats) -> Pixels:
    """(rows, columns, CHANNELS) levels: signed gradient orientations, normalised locally."""
    rows, columns = pixels.shape[0] // BLOCK_PX, pixels.shape[1] // BLOCK_PX
    sums = np.zeros((rows, columns, CHANNELS), np.float32)
    for y in range(rows * BLOCK_PX):
        above, below = pixels[max(y - 1, 0)], pixels[min(y + 1, len(pixels) - 1)]
        for x in range(columns * BLOCK_PX):
            across = pixels[y, min(x + 1, pixels.shape[1] - 1)] - pixels[y, max(x - 1, 0)]
            down = below[x] - above[x]
            # A gradient is the sum of one along its nearest axis and one along a diagonal.
            small, large = min(abs(across), abs(down)), max(abs(across), abs(down))
            axis = int(across < 0) if abs(across) > abs(down) else 2 + int(down < 0)
            block = sums[y // BLOCK_PX, x // BLOCK_PX]
            block[axis] += large - small
            block[4 + int(across < 0) + 2 * int(down < 0)] += 1.414 * small
            block[_ORIENTATIONS] += large + 0.414 * small
            block[_ORIENTATIONS + 1] += pixels[y, x]
    levels = np.empty((rows, columns, CHANNELS), np.uint8)
    for row in range(rows):
        for column in range(columns):
            strength = brightness = 0.0
            for down_by in range(-1, 2):
                for right_by in range(-1, 2):
                    near = sums[
                        min(max(row + down_by, 0), rows - 1),
                        min(max(column + right_by, 0), columns - 1),
                    ]
                    strength += near[_ORIENTATIONS] / 9
                    brightness += near[_ORIENTATIONS + 1] / 9
            block, gain = sums[row, column], 1 / (strength + 0.5)
            for channel in range(CHANNELS):
                if channel < _ORIENTATIONS:
                    share = math.sqrt(block[channel] * gain)
                elif channel == _ORIENTATIONS:
                    share = 0.5 * block[channel] * gain
                else:
                    share = 0.5 + 0.6 * (block[channel] - brightness) * gain
                levels[row, column, channel] = min(max(int(share * LEVELS), 0), LEVELS - 1)
    return levels


@compiled
def view_logit(levels: Pixels, start: int, offsets: Ints, tables: Floats, floors: Floats) -> float:
    """One view's classifier at one place. It stops as soon as the sum falls under a floor."""
    total = np.float32(0.0)
    for term in range(len(offsets)):
        total += tables[term, levels[np.uint64(start + offsets[term])]]
        if total < floors[term]:
            return _REJECTED
    return float(total)


@compiled
def _slide(
    levels: Pixels, features: Ints, tables: Floats, floors: Floats, zoom: float, cells: Floats
) -> None:
    """Keep in each of `cells` the best box centred in it. `levels` were shrunk by `zoom`."""
    rows, columns = levels.shape[:2]
    row_length = BLOCKS * CHANNELS
    offsets = features // row_length * columns * CHANNELS + features % row_length
    flat, logits = levels.reshape(-1), np.empty(VIEW_COUNT)
    for row in range(rows - BLOCKS + 1):
        for column in range(columns - BLOCKS + 1):
            start = (row * columns + column) * CHANNELS
            for view in range(VIEW_COUNT):
                logits[view] = view_logit(flat, start, offsets[view], tables[view], floors[view])
            x = (column + (BLOCKS - columns) / 2) * BLOCK_PX * zoom / STRIDE + cells.shape[2] / 2
            y = (row + (BLOCKS - rows) / 2) * BLOCK_PX * zoom / STRIDE + cells.shape[1] / 2
            if not (0 <= x < cells.shape[2] and 0 <= y < cells.shape[1]):
                continue
            cell = cells[:, int(y), int(x)]
            if logits.max() > cell[FACE]:
                cell[FACE] = cell[CLEAR] = logits.max()
                cell[BOX], cell[BOX + 1] = x - int(x) - 0.5, y - int(y) - 0.5
                cell[BOX + 3] = math.log(FACE_PX * zoom / layout.BOX_UNIT_PX)
                cell[BOX + 2] = cell[BOX + 3] + math.log(_ASPECT)
                # Eq. 8 (2008) and eq. 7 (2005) are both the logistic of the sum; logs of it here.
                cell[VIEW:ANGLES] = -np.log1p(np.exp(-logits))


def features_at_zoom(window: Floats, zoom: float, margin_blocks: int) -> Pixels:
    """Features of a window shrunk by `zoom` about its centre, and widened by a margin."""
    height, width = window.shape
    size = [
        BLOCK_PX * (round(side / zoom / BLOCK_PX / 2 - 0.5) * 2 + 1 + 2 * margin_blocks)
        for side in (width, height)
    ]
    shifts = [
        ((side - 1) - zoom * (new - 1)) / 2 for side, new in zip((width, height), size, strict=True)
    ]
    to_source = np.array(((zoom, 0, shifts[0]), (0, zoom, shifts[1])))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    shrunk = cv2.warpAffine(window, to_source, size, None, flags, cv2.BORDER_REPLICATE)
    return block_features(cast(Floats, shrunk))


class ViewClassifiers:
    """The file holds, for each view and term, a feature, a table of logits and a floor."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as arrays:
            self._terms = arrays["features"], arrays["tables"], arrays["floors"]
            self.start_logit, self.keep_logit = arrays["thresholds"].tolist()

    def _score(
        self, windows: Floats, shape: tuple[int, int], faces_px: tuple[float, ...], margin: int
    ) -> Floats:
        cells = np.zeros((len(windows), layout.CHANNELS, *shape), np.float32)
        cells[:, FACE], cells[:, ANGLES:CLEAR] = 2 * _REJECTED, np.nan
        for window, its_cells in zip(windows, cells, strict=True):
            for face_px in faces_px:
                zoom = face_px / FACE_PX
                _slide(features_at_zoom(window, zoom, margin), *self._terms, zoom, its_cells)
        return cells

    def score_windows(self, windows: Floats) -> Floats:
        shape = windows.shape[1] // STRIDE, windows.shape[2] // STRIDE
        return self._score(windows, shape, _WINDOW_FACES_PX, 2)

    def score_crops(self, crops: Floats) -> Floats:
        return self._score(crops, (1, 1), _CROP_FACES_PX, 1)
