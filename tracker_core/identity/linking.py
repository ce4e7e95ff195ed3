"""Pairing faces with tracks by position alone. One face explains one place."""

import math

import numpy as np

from tracker_core.arrays import Doubles, Ints, compiled
from tracker_core.generic.layout import BOX, FACE
from tracker_core.generic.sightings import Sighting

_LARGEST_SIZE_CHANGE = 1.7
# Two heads whose centres are nearer than this, in heights, overlap.
OVERLAP = 0.9


def overlaps(face: Sighting, x: float, y: float, height: float, reach: float = OVERLAP) -> bool:
    return math.hypot(face.x - x, face.y - y) < reach * max(face.height, height)


@compiled
def link(predictions: Doubles, peaks: Doubles) -> tuple[Ints, Ints]:
    """For each peak, the row of its track or -1, and how many predictions overlap it.

    A prediction is x, y, height and the standard error in heights. The best pairs go first.
    """
    costs = np.full((len(predictions), len(peaks)), np.inf)
    crowd = np.zeros(len(peaks), np.int64)
    for row, (x, y, height, spread) in enumerate(predictions):
        for column, peak in enumerate(peaks):
            distance = math.hypot(peak[BOX] - x, peak[BOX + 1] - y) / height
            reach = min(0.35 + 2 * spread, 1.5)
            if distance < 2:
                growth = abs(math.log(peak[BOX + 3] / height))
                crowd[column] += distance * height < OVERLAP * max(height, peak[BOX + 3])
                if distance < reach and growth < math.log(_LARGEST_SIZE_CHANGE):
                    costs[row, column] = distance + growth - 0.25 * min(peak[FACE], 3.0)
    owners = np.full(len(peaks), -1)
    for _ in range(min(costs.shape)):
        row, column = divmod(int(costs.argmin()), len(peaks))
        if costs[row, column] == np.inf:
            break
        owners[column] = row
        costs[row, :] = costs[:, column] = np.inf
    return owners, crowd
