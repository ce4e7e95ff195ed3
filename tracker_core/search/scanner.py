"""Finding new faces: the pyramid is cut into tiles, and each frame pays for only a few."""

import math

import cv2
import numpy as np

from tracker_core.arrays import Doubles, Pixels, compiled
from tracker_core.generic.layout import STRIDE
from tracker_core.generic.model import GenericModel, cut_windows, face_cells
from tracker_core.imaging import Pyramid
from tracker_core.search.background import Background

# The smallest face looked for is this high at the finest level; each level covers an octave.
_SCANNED_FACE_PX = 17.0
_TILE_CORE_PX = 112
# A still face can sit on the line between two tiles for ever. A moving one soon leaves it.
_STILL_MARGIN_PX, _MOVING_MARGIN_PX = 18, 8
# How often a tile is scanned when something moves in it, and when nothing does.
MOVING_PERIOD_S, STILL_PERIOD_S = 0.24, 5.0

# In scanned pixels: how far a face's centre can be from its motion, and the height of a followed
# face whose hair and torso cannot hide one of this level's size, since that one is further away.
_MOTION_REACH_PX, _DWARFING_PX = 16, 70

# Standardising a tile of plain wall would give a lone face more contrast than training ever did.
_LOUDEST = 3.5

# Columns of the tile table: the centre and reach in frame pixels, the step, the size as scanned.
_X, _Y, _REACH_X, _REACH_Y, _STEP, _WIDTH, _HEIGHT = range(7)


@compiled
def _padded(length: float, step: float, margin_px: int) -> int:
    """The side of the window that scans `length` frame pixels."""
    return STRIDE * math.ceil((length / step + 2 * margin_px) / STRIDE)


def lay_tiles(width: int, height: int, smallest_face_px: float) -> Doubles:
    """Coarsest first, since large faces are the likeliest and the cheapest to look for."""
    tiles: list[tuple[float, ...]] = []
    step = smallest_face_px / _SCANNED_FACE_PX
    while not tiles or step * _SCANNED_FACE_PX < 1.2 * min(width, height):
        columns, rows = (math.ceil(side / step / _TILE_CORE_PX) for side in (width, height))
        cores = width / columns, height / rows
        size = [_padded(core, step, _STILL_MARGIN_PX) for core in cores]
        tiles += [
            (
                (column + 0.5) * cores[0],
                (row + 0.5) * cores[1],
                cores[0] / 2,
                cores[1] / 2,
                step,
                *size,
            )
            for row in range(rows)
            for column in range(columns)
        ]
        step *= 2
    return np.array(tiles[::-1])


@compiled
def _is_on_a_body(x: float, y: float, faces: Doubles) -> bool:
    """Whether a point is on the hair or the torso of one of `faces` (x, y, height)."""
    for face in faces:
        across, down = abs(x - face[0]) / face[2], (y - face[1]) / face[2]
        if (across < 0.75 and -0.95 < down < 0.6) or (across < 1.3 and 0.6 <= down < 2.5):
            return True
    return False


@compiled
def _mark_moving(
    tiles: Doubles, stirred: Doubles, moving: Pixels, cell_px: float, faces: Doubles
) -> None:
    """Grow each tile's `stirred` rectangle (left, top, right, bottom) over what moves in it."""
    for index, tile in enumerate(tiles if moving.any() else tiles[:0]):
        top, bottom = (tile[_Y] - tile[_REACH_Y]) / cell_px, (tile[_Y] + tile[_REACH_Y]) / cell_px
        left, right = (tile[_X] - tile[_REACH_X]) / cell_px, (tile[_X] + tile[_REACH_X]) / cell_px
        area, larger = stirred[index], faces[faces[:, 2] > _DWARFING_PX * tile[_STEP]]
        for row in range(int(top), min(int(bottom) + 1, moving.shape[0])):
            for column in range(int(left), min(int(right) + 1, moving.shape[1])):
                x, y = (column + 0.5) * cell_px, (row + 0.5) * cell_px
                if moving[row, column] and not _is_on_a_body(x, y, larger):
                    area[0], area[1] = min(area[0], x), min(area[1], y)
                    area[2], area[3] = max(area[2], x), max(area[3], y)


@compiled
def _choose(tiles: Doubles, stirred: Doubles, waited_s: Doubles, elapsed_s: float) -> Doubles:
    """This frame's share of the due tiles, as rows of x, y, step, width and height.

    Moving tiles go first, cropped to their motion. `waited_s` has a row for each kind of scan.
    """
    waited_s += elapsed_s
    chosen, count = np.empty((2 * len(tiles), 5)), 0
    for still, period_s in enumerate((MOVING_PERIOD_S, STILL_PERIOD_S)):
        margin_px, budget = _STILL_MARGIN_PX if still else _MOVING_MARGIN_PX, 0.0
        for tile in tiles:
            width = _padded(2 * tile[_REACH_X], tile[_STEP], margin_px)
            budget += (
                width * _padded(2 * tile[_REACH_Y], tile[_STEP], margin_px) * elapsed_s / period_s
            )
        while budget > 0:
            # Due means that waiting one more frame would overrun the period.
            best, longest = -1, max(period_s - elapsed_s, 0.0)
            for index in range(len(tiles)):
                if (still or stirred[index, 0] < np.inf) and waited_s[still, index] > longest:
                    best, longest = index, waited_s[still, index]
            if best < 0:
                break
            tile, area, window = tiles[best], stirred[best], chosen[count]
            window[2] = step = tile[_STEP]
            whole = True
            for axis in range(2):
                low, high = (
                    tile[_X + axis] - tile[_REACH_X + axis],
                    tile[_X + axis] + tile[_REACH_X + axis],
                )
                if not still:
                    low = max(low, area[axis] - _MOTION_REACH_PX * step)
                    high = min(high, area[axis + 2] + _MOTION_REACH_PX * step)
                window[axis], window[3 + axis] = (
                    (low + high) / 2,
                    _padded(high - low, step, margin_px),
                )
                whole &= high - low > 2 * tile[_REACH_X + axis] - step
            area[:2], area[2:], waited_s[0, best] = np.inf, -np.inf, 0.0
            if whole:
                waited_s[1, best] = 0.0
            budget -= window[3] * window[4]
            count += 1
    return chosen[:count]


class Scanner:
    """Scans frames of one size. Its first frame is scanned whole."""

    def __init__(self, pyramid: Pyramid, width: int, height: int, smallest_face_px: float) -> None:
        self._tiles = lay_tiles(width, height, smallest_face_px)
        self._stirred = np.tile((np.inf, np.inf, -np.inf, -np.inf), (len(self._tiles), 1))
        self._waited_s = np.zeros((2, len(self._tiles)))
        self._level = max(int(math.log2(0.8 * smallest_face_px / pyramid.pixel_size)), 0)
        cell_px = float(pyramid.pixel_size * 2**self._level)
        self.background = Background(pyramid.level(self._level), cell_px)
        self._fresh = True

    def watch(self, pyramid: Pyramid, elapsed_s: float, faces: Doubles) -> bool:
        """Note what moves apart from `faces`, and return whether the frame follows a cut."""
        moving, cut = self.background.update(pyramid.level(self._level), faces, elapsed_s)
        _mark_moving(self._tiles, self._stirred, moving, self.background.cell_px, faces)
        return cut

    def scan(self, model: GenericModel, pyramid: Pyramid, elapsed_s: float) -> list[Doubles]:
        """Face cells from this frame's share of the tiles."""
        if self._fresh:
            chosen, self._fresh = self._tiles[:, (_X, _Y, _STEP, _WIDTH, _HEIGHT)], False
        else:
            chosen = _choose(self._tiles, self._stirred, self._waited_s, elapsed_s)
        cells = []
        for x, y, step, width, height in chosen.tolist():
            places = [(x, y, step)]
            window = cut_windows(pyramid, places, (int(width), int(height)))
            if (loudest := cv2.norm(window[0], cv2.NORM_INF)) > _LOUDEST:
                window *= _LOUDEST / loudest
            cells.append(face_cells(model, window, places))
        return cells
