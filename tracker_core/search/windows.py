"""Looking for each followed face in a window around its predicted place."""

from collections.abc import Sequence

from tracker_core.arrays import Doubles
from tracker_core.frame import WINDOW_FACE_PX, Frame, Window
from tracker_core.generic.layout import FACE
from tracker_core.generic.model import GenericModel, Place, cut_windows, face_cells
from tracker_core.identity.track import Track

NARROW_PX, WIDE_PX, WIDEST_PX = 56, 88, 136
# The prediction error, in heights, up to which the narrow window is enough.
_NARROW_SPREAD = 0.25


def cut(frame: Frame, places: Sequence[Place], side: int) -> list[Window]:
    size = (side, side)
    return [
        Window(pixels, *place, frame.colour.window(*place, size) if frame.colour else None)
        for pixels, place in zip(cut_windows(frame.pyramid, places, size), places, strict=True)
    ]


def look_around(
    model: GenericModel, frame: Frame, tracks: list[Track]
) -> tuple[dict[Track, Window], list[Doubles]]:
    """Each track's window, which widens with speed and doubt, and the face cells in them all."""
    windows, cells = {}, []
    for track in tracks:
        motion, seen = track.motion, track.state == "tracked"
        place = (*motion.predicted(frame.step_s), motion.height / WINDOW_FACE_PX)
        side = NARROW_PX if seen and motion.spread(frame.step_s) < _NARROW_SPREAD else WIDE_PX
        window = windows[track] = cut(frame, [place], side)[0]
        found = face_cells(model, window.pixels[None], [place])
        just_missed = seen and not (len(found) and found[:, FACE].max() > 1)
        if just_missed:
            widest = cut_windows(frame.pyramid, [place], (WIDEST_PX, WIDEST_PX))
            cells.append(face_cells(model, widest, [place]))
        cells.append(found)
    return windows, cells
