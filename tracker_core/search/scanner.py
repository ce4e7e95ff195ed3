"""Finding new faces: the pyramid is cut into tiles, and each frame pays for only a few."""

import math
from collections.abc import Sequence

import numpy as np

from tracker_core.arrays import Doubles, Ints, Pixels, compiled
from tracker_core.generic.layout import STRIDE
from tracker_core.generic.model import GenericModel, cut_windows, face_cells
from tracker_core.imaging import Pyramid
from tracker_core.search.background import Background

# The smallest face looked for is this high at the finest level; each level covers an octave.
_SCANNED_FACE_PX = 17.5
_TILE_CORE_PX, _TILE_MARGIN_PX = 112, 8
# How often a tile is scanned when something moves in it, and when nothing does.
MOVING_PERIOD_S, STILL_PERIOD_S = 0.2, 4.0

# Columns of the tile table: the centre and reach in frame pixels, the step, the size as scanned.
_X, _Y, _REACH_X, _REACH_Y, _STEP, _WIDTH, _HEIGHT = range(7)


def lay_tiles(width: int, height: int, smallest_face_px: float) -> Doubles:
    """Coarsest first, since large faces are the likeliest and the cheapest to look for."""
    tiles: list[tuple[float, ...]] = []
    step = smallest_face_px / _SCANNED_FACE_PX
    while not tiles or step * _SCANNED_FACE_PX < 1.2 * min(width, height):
        columns, rows = (math.ceil(side / step / _TILE_CORE_PX) for side in (width, height))
        cores = width / columns, height / rows
        size = [STRIDE * math.ceil((core / step + 2 * _TILE_MARGIN_PX) / STRIDE) for core in cores]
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
def _mark_moving(tiles: Doubles, stirred: Ints, moving: Pixels, cell_px: float) -> None:
    if not moving.any():
        return
    for index, tile in enumerate(tiles):
        top, bottom = (tile[_Y] - tile[_REACH_Y]) / cell_px, (tile[_Y] + tile[_REACH_Y]) / cell_px
        left, right = (tile[_X] - tile[_REACH_X]) / cell_px, (tile[_X] + tile[_REACH_X]) / cell_px
        if moving[int(top) : int(bottom) + 1, int(left) : int(right) + 1].any():
            stirred[index] = 1


@compiled
def _choose(tiles: Doubles, stirred: Ints, waited_s: Doubles, elapsed_s: float) -> Ints:
    """The due tiles that fit this frame's budget: moving ones first, then the longest waiting."""
    pixels = 0.0
    for index in range(len(tiles)):
        waited_s[index] += elapsed_s
        pixels += tiles[index, _WIDTH] * tiles[index, _HEIGHT]
    chosen, count = np.empty(len(tiles), np.int64), 0
    for flag, period_s in ((1, MOVING_PERIOD_S), (0, STILL_PERIOD_S)):
        budget = pixels * elapsed_s / period_s
        while budget > 0:
            best, longest = -1, period_s - 1e-6
            for index in range(len(tiles)):
                if stirred[index] == flag and waited_s[index] > longest:
                    best, longest = index, waited_s[index]
            if best < 0:
                break
            chosen[count], stirred[best], waited_s[best] = best, 0, 0.0
            count += 1
            budget -= tiles[best, _WIDTH] * tiles[best, _HEIGHT]
    return chosen[:count]


class Scanner:
    """Scans frames of one size. Its first frame is scanned whole."""

    def __init__(self, pyramid: Pyramid, width: int, height: int, smallest_face_px: float) -> None:
        self._tiles = lay_tiles(width, height, smallest_face_px)
        self._stirred = np.zeros(len(self._tiles), np.int64)
        self._waited_s = np.zeros(len(self._tiles))
        self._level = max(int(math.log2(0.8 * smallest_face_px / pyramid.pixel_size)), 0)
        cell_px = float(pyramid.pixel_size * 2**self._level)
        self.background = Background(pyramid.level(self._level), cell_px)
        self._fresh = True

    def watch(self, pyramid: Pyramid, elapsed_s: float, faces: Doubles) -> bool:
        """Note what moves apart from `faces`, and return whether the frame follows a cut."""
        moving, cut = self.background.update(pyramid.level(self._level), faces, elapsed_s)
        _mark_moving(self._tiles, self._stirred, moving, self.background.cell_px)
        return cut

    def scan(self, model: GenericModel, pyramid: Pyramid, elapsed_s: float) -> list[Doubles]:
        """Face cells from this frame's share of the tiles."""
        chosen: Sequence[int]
        if self._fresh:
            chosen, self._fresh = range(len(self._tiles)), False
        else:
            chosen = _choose(self._tiles, self._stirred, self._waited_s, elapsed_s).tolist()
        cells = []
        for index in chosen:
            x, y, _, _, step, width, height = self._tiles[index].tolist()
            places = [(x, y, step)]
            window = cut_windows(pyramid, places, (int(width), int(height)))
            cells.append(face_cells(model, window, places))
        return cells
