"""Looking for each followed face in a window around its predicted place."""

from collections import defaultdict

import numpy as np

from tracker_core.arrays import Doubles, Floats
from tracker_core.frame import WINDOW_FACE_PX, Frame, Window
from tracker_core.generic.layout import FACE
from tracker_core.generic.model import CELL_FLOOR, GenericModel, Place, cut_windows, face_cells
from tracker_core.generic.sightings import Sighting, decode_cells
from tracker_core.identity.track import Track

NARROW_PX, WIDE_PX, WIDEST_PX = 56, 88, 136
# The prediction error, in heights, up to which the narrow window is enough.
_NARROW_SPREAD = 0.25
# Under this, a face that was there a frame ago is looked for in the widest window at once.
_FOUND_LOGIT = 1.0
# More windows in one call would fall out of the processor's cache.
_BATCH = 8


def _with_colour(frame: Frame, pixels: Floats, place: Place) -> Window:
    size = len(pixels), len(pixels)
    return Window(pixels, *place, frame.colour.window(*place, size) if frame.colour else None)


def window_on(face: Sighting, frame: Frame) -> Window:
    place = face.x, face.y, face.height / WINDOW_FACE_PX
    return _with_colour(
        frame, cut_windows(frame.pyramid, [place], (NARROW_PX, NARROW_PX))[0], place
    )


def look_around(
    model: GenericModel, frame: Frame, tracks: list[Track], hiders: set[int]
) -> tuple[dict[Track, Window], list[Doubles]]:
    """Each track's window, which widens with speed and doubt, and the face cells in them all."""
    windows: dict[Track, Window] = {}
    cells, by_side = [], defaultdict(list)
    for track in tracks:
        calm = track.state == "tracked" and track.motion.spread(frame.step_s) < _NARROW_SPREAD
        by_side[NARROW_PX if calm and track.id not in hiders else WIDE_PX].append(track)
    for side, group in by_side.items():
        for start in range(0, len(group), _BATCH):
            batch = group[start : start + _BATCH]
            motions = (track.motion for track in batch)
            places = [(*m.predicted(frame.step_s), m.height / WINDOW_FACE_PX) for m in motions]
            pixels = cut_windows(frame.pyramid, places, (side, side))
            scores = model.score_windows(pixels)
            cells.append(decode_cells(scores, np.array(places), CELL_FLOOR))
            bests = scores[:, FACE].max(axis=(1, 2)).tolist()
            for track, window, place, best in zip(batch, pixels, places, bests, strict=True):
                windows[track] = _with_colour(frame, window, place)
                if track.state == "tracked" and best < _FOUND_LOGIT:
                    widest = cut_windows(frame.pyramid, [place], (WIDEST_PX, WIDEST_PX))
                    cells.append(face_cells(model, widest, [place]))
    return windows, cells
