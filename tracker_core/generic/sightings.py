"""From a generic model's output cells to faces in the frame."""

import math
from typing import NamedTuple

import numpy as np

from tracker_core.arrays import Doubles, Floats, compiled
from tracker_core.generic import layout
from tracker_core.generic.layout import ANGLES, BOX, CHANNELS, CLEAR, FACE, STRIDE, VIEW
from tracker_core.pose import VIEW_COUNT

# Two boxes whose centres are closer than this many heights, at a like size, are one face.
_SAME_FACE = 0.36


class Sighting(NamedTuple):
    """One face as a generic model saw it, in the frame's pixels."""

    logit: float
    x: float  # of the centre
    y: float
    width: float
    height: float
    views: Doubles  # (5,) probabilities, given a face
    angles: Doubles  # (3,) degrees; NaN from a model that regresses none
    clear: float  # logit that nothing covers it


def as_sightings(rows: Doubles) -> list[Sighting]:
    return [
        Sighting(*values[:VIEW], row[VIEW:ANGLES], row[ANGLES:CLEAR], values[CLEAR])  # type: ignore[call-arg]
        for row, values in zip(rows, rows.tolist(), strict=True)
    ]


def probability(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


@compiled
def decode_cells(cells: Floats, places: Doubles, floor: float) -> Doubles:
    """Rows in `Sighting` order for the cells whose logit passes `floor`.

    `cells` is (windows, channels, rows, columns); `places` holds each window's x, y and step.
    """
    count, _, rows, columns = cells.shape
    found = np.empty((int(np.sum(cells[:, FACE] > floor)), CHANNELS))
    used = 0
    for window in range(count):
        x, y, step = places[window]
        for row in range(rows):
            for column in range(columns):
                cell = cells[window, :, row, column]
                if not cell[FACE] > floor:
                    continue
                face = found[used]
                used += 1
                face[FACE], face[CLEAR] = cell[FACE], cell[CLEAR]
                face[BOX] = x + (column + 0.5 - columns / 2 + cell[BOX]) * STRIDE * step
                face[BOX + 1] = y + (row + 0.5 - rows / 2 + cell[BOX + 1]) * STRIDE * step
                for side in (BOX + 2, BOX + 3):
                    face[side] = step * layout.BOX_UNIT_PX * math.exp(min(max(cell[side], -2), 2))
                top, total = cell[VIEW:ANGLES].max(), 0.0
                for view in range(VIEW, ANGLES):
                    face[view] = math.exp(cell[view] - top)
                    total += face[view]
                for view in range(VIEW, VIEW + VIEW_COUNT):
                    face[view] /= total
                for angle in range(ANGLES, CLEAR):
                    face[angle] = cell[angle] * layout.ANGLE_UNIT
    return found


@compiled
def same_face(
    x: float, y: float, height: float, other_x: float, other_y: float, other_height: float
) -> bool:
    reach = _SAME_FACE * max(height, other_height)
    return math.hypot(x - other_x, y - other_y) < reach and 0.4 < height / other_height < 2.5


@compiled
def merge_cells(rows: Doubles) -> Doubles:
    """One row for each face, best first: its best logit, and the weighted mean of the rest."""
    peaks = np.zeros_like(rows)
    left = rows[:, FACE].copy()
    count = 0
    while left.size and left.max() > -np.inf:
        best, peak, total = rows[left.argmax()], peaks[count], 0.0
        for index, row in enumerate(rows):
            if left[index] > -np.inf and same_face(
                best[BOX], best[BOX + 1], best[BOX + 3], row[BOX], row[BOX + 1], row[BOX + 3]
            ):
                left[index] = -np.inf
                weight = math.exp(0.5 * (row[FACE] - best[FACE]))
                total += weight
                for channel in range(CHANNELS):
                    peak[channel] += weight * row[channel]
        for channel in range(CHANNELS):
            peak[channel] /= total
        peak[FACE] = best[FACE]
        count += 1
    return peaks[:count]
