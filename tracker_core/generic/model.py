"""What the tracker asks of a generic face model, and how it is shown a frame."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from tracker_core.arrays import Doubles, Floats
from tracker_core.generic.layout import CROP_FACE_PX, CROP_PX
from tracker_core.generic.sightings import Sighting, as_sightings, decode_cells
from tracker_core.imaging import Pyramid, standardise

Place = tuple[float, float, float]  # a window's centre x and y, and the step between its pixels

# Cells below this logit are background.
CELL_FLOOR = -2.0


class GenericModel(Protocol):
    """Trained once and never changed online. Outputs follow `layout`."""

    start_logit: float  # a face must score this to start a track
    keep_logit: float  # and this to go on counting as seen

    def score_windows(self, windows: Floats) -> Floats:
        """(count, height, width) to (count, channels, height / 8, width / 8)."""

    def score_crops(self, crops: Floats) -> Floats:
        """(count, 48, 48) crops, each centred on a possible face, to (count, channels, 1, 1)."""


def cut_windows(pyramid: Pyramid, places: Sequence[Place], size: tuple[int, int]) -> Floats:
    windows = np.empty((len(places), size[1], size[0]), np.float32)
    for index, (x, y, step) in enumerate(places):
        standardise(pyramid.window(x, y, step, size), windows[index])
    return windows


def face_cells(model: GenericModel, windows: Floats, places: Sequence[Place]) -> Doubles:
    return decode_cells(model.score_windows(windows), np.array(places), CELL_FLOOR)


def verify(model: GenericModel, pyramid: Pyramid, faces: Sequence[Sighting]) -> list[Sighting]:
    """A closer look at each face."""
    if not faces:
        return []
    places = [(face.x, face.y, face.height / CROP_FACE_PX) for face in faces]
    cells = model.score_crops(cut_windows(pyramid, places, (CROP_PX, CROP_PX)))
    return as_sightings(decode_cells(cells, np.array(places), -np.inf))
