"""Who is who. The less that position says, the more alike two faces must be."""

import math

from tracker_core.frame import Frame, Window
from tracker_core.identity.gallery import likeness
from tracker_core.identity.linking import OVERLAP, overlaps
from tracker_core.identity.observing import Observation, is_break
from tracker_core.identity.track import Track

# The likeness that a face needs to take a track's id: with no help from position; in the track's
# place after a cut or a sudden change of look; where the track was hidden; and where the track
# saw it a frame ago, but beside another face. A lone face that has not changed is never in doubt.
RETURN_LIKENESS = 0.85
BREAK_LIKENESS = 0.72
RESUME_LIKENESS = 0.45
STAY_LIKENESS = 0.25
# Between rivals for one face, looks count for more than position.
_POSITION_SAY = 0.3
_PLACE_MEMORY_S = 5.0
# How far from its last place an unseen face is still expected: heights, more a second, at most.
_REACH, _WANDER, _FURTHEST = 1.1, 2.0, 2.0
_RESTLESS_REACH = 3.0
_REAPPEARING_S, _STEADY = 0.5, 0.95
_PROFILE_ALLOWANCE = 0.25
_UNBROKEN_CLAIM = 2.0


def needed_likeness(track: Track, seen: Observation, frame: Frame) -> float:
    """For a face to be a track that did not see it a frame ago."""
    face, motion, unseen_s = seen.best, track.motion, frame.time - track.seen_at
    x, y = motion.predicted(frame.step_s)
    reach = min(_REACH + _WANDER * unseen_s, _FURTHEST) + motion.spread(frame.step_s)
    reach += _RESTLESS_REACH * (1 - motion.steadiness)
    distance = math.hypot(face.x - x, face.y - y) / (reach * motion.height)
    growth = math.log(face.height / motion.height) / math.log(2)
    trust = math.exp(-(distance**4) - growth**4 - (unseen_s / _PLACE_MEMORY_S) ** 2)
    if track.vanished:
        least = RETURN_LIKENESS if unseen_s > _REAPPEARING_S else BREAK_LIKENESS
    elif frame.cut or (track.state == "lost" and not track.behind and unseen_s > _REAPPEARING_S):
        least = BREAK_LIKENESS
    else:
        # A profile says little about who it is, so it says little against.
        least = RESUME_LIKENESS - _PROFILE_ALLOWANCE * (face.views[0] + face.views[-1])
        if track.behind and seen.crowded:  # it may come out from behind any head
            trust = max(trust, 0.6)
    return float(RETURN_LIKENESS + trust * (least - RETURN_LIKENESS))


def _claim(track: Track, seen: Observation, frame: Frame) -> float | None:
    """How strong a claim the track has to a face, if it has one."""
    linked = seen.nearest is track
    assert seen.embedding is not None
    if not len(track.learned.gallery):
        return 0.0 if linked and not frame.cut else None
    alike = likeness(track.learned.gallery, seen.embedding)
    if not linked or track.state != "tracked":
        needed = needed_likeness(track, seen, frame)
    elif frame.cut:
        needed = BREAK_LIKENESS
    elif is_break(track, seen.match):
        # A restless head's look breaks often, and in a crowd it is the other head that broke it.
        restless = BREAK_LIKENESS - max(_STEADY - track.motion.steadiness, 0)
        needed = RESUME_LIKENESS if seen.crowded else restless
    elif seen.crowded:
        needed = STAY_LIKENESS
    else:
        return _UNBROKEN_CLAIM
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


def face_in_front(track: Track, window: Window, matches: dict[Track, Observation]) -> Track | None:
    """The track that hides a missing one: the same as before, or else the nearest that overlaps.

    It must have been seen along with the missing one, or it may only be that one under a new id.
    """
    fronts = [
        other
        for other, seen in matches.items()
        if other.id
        and other.attention.first_seen_s <= track.seen_at
        and overlaps(
            seen.sighting,
            window.x,
            window.y,
            track.motion.height,
            OVERLAP + 0.5 * (other.id == track.behind),
        )
    ]
    return min(
        fronts,
        key=lambda t: (
            t.id != track.behind,
            math.hypot(t.motion.x - window.x, t.motion.y - window.y),
        ),
        default=None,
    )


def was_replaced(track: Track, observations: list[Observation]) -> bool:
    """Whether someone else has taken a track's very place from one frame to the next."""
    return track.state == "tracked" and any(
        seen.nearest is track and not seen.crowded and is_break(track, seen.match)
        for seen in observations
    )


def earlier_self(
    young: Track, seen: Observation, tracks: list[Track], frame: Frame
) -> Track | None:
    """The track that a new face has proved to be, now that more of it has been seen."""
    best, best_margin = None, 0.0
    for track in tracks:
        gone_before = track.id and track.seen_at < young.attention.first_seen_s
        if gone_before and len(track.learned.gallery) and len(young.learned.gallery):
            needed = needed_likeness(track, seen, frame)
            margin = likeness(track.learned.gallery, young.learned.gallery) - needed
            if margin > best_margin:
                best, best_margin = track, margin
    return best
