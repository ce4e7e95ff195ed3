"""Who is who. The less that position says, the more alike two faces must be."""

import math

from tracker_core.frame import Frame
from tracker_core.identity.gallery import likeness
from tracker_core.identity.observing import Observation, is_break
from tracker_core.identity.track import Track

# The likeness that a face needs to take a track's id: with no help from position, when it comes
# out just where the track was hidden, and when the track saw it there a frame ago.
RETURN_LIKENESS = 0.62
RESUME_LIKENESS = 0.30
STAY_LIKENESS = 0.05
_PLACE_MEMORY_S = 6.0
_WANDER = 0.6  # heights a second, while unseen
# What is left of position's say after a cut or a sudden change of look.
_BROKEN_TRUST = 0.4


def needed_likeness(track: Track, x: float, y: float, height: float, frame: Frame) -> float:
    """For a face at this place to be a track that did not see it a frame ago."""
    motion, unseen_s = track.motion, frame.time - track.seen_at
    expected_x, expected_y = motion.predicted(frame.step_s)
    reach = motion.height * min(0.6 + motion.spread(frame.step_s) + _WANDER * unseen_s, 1.5)
    distance = math.hypot(x - expected_x, y - expected_y) / reach
    growth = math.log(height / motion.height) / 0.5
    trust = math.exp(-0.5 * (distance**2 + growth**2) - unseen_s / _PLACE_MEMORY_S)
    if track.vanished or frame.cut:
        trust *= _BROKEN_TRUST
    return RETURN_LIKENESS + trust * (RESUME_LIKENESS - RETURN_LIKENESS)


def _margin(track: Track, seen: Observation, frame: Frame) -> float:
    """Positive if the face may be the track's."""
    face, linked = seen.best, seen.nearest is track
    assert seen.embedding is not None
    if not len(track.learned.gallery):
        return 0.01 if linked and not frame.cut else -1.0
    needed = needed_likeness(track, face.x, face.y, face.height, frame)
    if linked and track.state == "tracked":
        if frame.cut or is_break(track, seen.match):
            needed = RETURN_LIKENESS + _BROKEN_TRUST * (STAY_LIKENESS - RETURN_LIKENESS)
        elif not seen.crowded:
            needed = STAY_LIKENESS
    return likeness(track.learned.gallery, seen.embedding) - needed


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
        (bool(track.id), margin, track, seen)
        for track in tracks
        if track not in matches
        for seen in unsettled
        if (margin := _margin(track, seen, frame)) > 0
    ]
    for _, _, track, seen in sorted(pairs, key=lambda pair: pair[:2], reverse=True):
        if track not in matches and seen in unsettled:
            matches[track] = seen
            unsettled.remove(seen)
    return matches, unsettled


def earlier_self(young: Track, tracks: list[Track], frame: Frame) -> Track | None:
    """The track that a new face has proved to be, now that more of it has been seen."""
    best, best_margin, motion = None, 0.0, young.motion
    for track in tracks:
        gone_before = track.id and track.seen_at < young.attention.first_seen_s
        if gone_before and len(track.learned.gallery) and len(young.learned.gallery):
            needed = needed_likeness(track, motion.x, motion.y, motion.height, frame)
            margin = likeness(track.learned.gallery, young.learned.gallery) - needed - 0.05
            if margin > best_margin:
                best, best_margin = track, margin
    return best
