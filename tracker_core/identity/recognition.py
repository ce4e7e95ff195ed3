"""Who is who. The less that position says, the more alike two faces must be."""

import math

from tracker_core.frame import Frame
from tracker_core.identity.gallery import likeness
from tracker_core.identity.observing import Observation, is_break
from tracker_core.identity.track import Track

# The likeness that a face needs to take a track's id: with no help from position; in the track's
# place after a cut or a sudden change of look; where the track was hidden; and where the track
# saw it a frame ago.
RETURN_LIKENESS = 0.85
BREAK_LIKENESS = 0.72
RESUME_LIKENESS = 0.45
STAY_LIKENESS = 0.25
# Between rivals for one face, looks count for more than position.
_POSITION_SAY = 0.3
_PLACE_MEMORY_S = 5.0
# How far from its last place an unseen face is still expected: heights, more a second, at most.
_REACH, _WANDER, _FURTHEST = 1.1, 2.0, 2.0


def needed_likeness(track: Track, x: float, y: float, height: float, frame: Frame) -> float:
    """For a face at this place to be a track that did not see it a frame ago."""
    motion, unseen_s = track.motion, frame.time - track.seen_at
    expected_x, expected_y = motion.predicted(frame.step_s)
    reach = min(_REACH + motion.spread(frame.step_s) + _WANDER * unseen_s, _FURTHEST)
    distance = math.hypot(x - expected_x, y - expected_y) / (reach * motion.height)
    growth = math.log(height / motion.height) / math.log(2)
    trust = math.exp(-(distance**4) - growth**4 - (unseen_s / _PLACE_MEMORY_S) ** 2)
    left = track.vanished or frame.cut or track.state == "lost"
    least = (
        RETURN_LIKENESS
        if track.vanished and unseen_s > 0.5
        else BREAK_LIKENESS
        if left
        else RESUME_LIKENESS
    )
    return RETURN_LIKENESS + trust * (least - RETURN_LIKENESS)


def _claim(track: Track, seen: Observation, frame: Frame) -> float | None:
    """How strong a claim the track has to a face, if it has one."""
    face, linked = seen.best, seen.nearest is track
    assert seen.embedding is not None
    if not len(track.learned.gallery):
        return 0.0 if linked and not frame.cut else None
    alike = likeness(track.learned.gallery, seen.embedding)
    if linked and track.state == "tracked":
        needed = BREAK_LIKENESS if frame.cut or is_break(track, seen.match) else STAY_LIKENESS
        if seen.crowded and not frame.cut:  # the other head is what changed its look
            needed = min(needed, RESUME_LIKENESS)
    else:
        needed = needed_likeness(track, face.x, face.y, face.height, frame)
    return alike - _POSITION_SAY * needed if alike > needed else None


def assign(
    tracks: list[Track], observations: list[Observation], frame: Frame
) -> tuple[dict[Track, Observation], list[Observation]]:
    """The observation of each track that has one, and those that are nobody known."""
    matches = {seen.nearest: seen for seen in observations if seen.nearest and seen.settled}
    unsettled = [seen for seen in observations if not seen.settled]
    if not unsettled:
        return matches, []
    pairs = [
        # An unconfirmed track must not keep a face from the known person whom it matches too.
        (bool(track.id), claim, track, seen)
        for track in tracks
        if track not in matches
        for seen in unsettled
        if (claim := _claim(track, seen, frame)) is not None
    ]
    for _, _, track, seen in sorted(pairs, key=lambda pair: pair[:2], reverse=True):
        if track not in matches and seen in unsettled:
            matches[track] = seen
            unsettled.remove(seen)
    return matches, unsettled


def was_replaced(track: Track, observations: list[Observation]) -> bool:
    """Whether someone else has taken a track's very place from one frame to the next."""
    return track.state == "tracked" and any(
        seen.nearest is track and not seen.crowded and is_break(track, seen.match)
        for seen in observations
    )


def earlier_self(young: Track, tracks: list[Track], frame: Frame) -> Track | None:
    """The track that a new face has proved to be, now that more of it has been seen."""
    best, best_margin, motion = None, 0.0, young.motion
    for track in tracks:
        gone_before = track.id and track.seen_at < young.attention.first_seen_s
        if gone_before and len(track.learned.gallery) and len(young.learned.gallery):
            needed = needed_likeness(track, motion.x, motion.y, motion.height, frame)
            margin = likeness(track.learned.gallery, young.learned.gallery) - needed
            if margin > best_margin:
                best, best_margin = track, margin
    return best
