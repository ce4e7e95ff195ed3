"""Who is who. The less that position says, the more alike two faces must be.

Where position speaks for a face and its looks fall a little short, as in a blur or a half-hidden
moment, it keeps the id on credit: it learns nothing, and must pay up in its next clear frames.
"""

import math
from typing import NamedTuple

from tracker_core.frame import Frame, Window
from tracker_core.generic.sightings import Sighting
from tracker_core.identity.gallery import likeness
from tracker_core.identity.linking import OVERLAP, overlaps
from tracker_core.identity.observing import (
    DISTINCT_LOGIT,
    NEW_LOOK_DEGREES,
    SUSPECT_CHANGE,
    Observation,
    change_of_look,
)
from tracker_core.identity.track import Track
from tracker_core.pose import expected_yaw

# The likeness that a face needs to take a track's id: with no help from position; in the track's
# place after a cut or a sudden change of look; and where the track was hidden or is jostled.
RETURN_LIKENESS = 0.80
BREAK_LIKENESS = 0.77
RESUME_LIKENESS = 0.42
_CREDIT, _CREDIT_S, _DEBT_LAPSES_S = 0.25, 0.25, 3.0
# No blur changes a look by this much.
_UTTER_CHANGE = 2.0
# Between rivals for one face, looks count for more than position, but nothing beats continuity.
_POSITION_SAY, _UNBROKEN_CLAIM = 0.3, 2.0
# How far from its last place an unseen face is expected: heights, more a second, and at most; and
# more again for a restless one.
_REACH, _WANDER, _FURTHEST, _RESTLESS_REACH = 1.1, 2.0, 2.0, 3.0
_PLACE_MEMORY_S, _REAPPEARING_S = 5.0, 0.5
_STEADY, _RESTLESS_ALLOWANCE, _SMALL_CHANGE_ALLOWANCE = 0.95, 1.5, 0.1
# A hidden face may come out from behind any head, and the one that hid it may overlap it less.
_EMERGING_TRUST, _STICKINESS = 0.75, 0.5


class Terms(NamedTuple):
    needed: float
    credit: float  # how far short of that a face may fall for now


def _is_whole(face: Sighting, frame: Frame) -> bool:
    return min(face.x, face.y, frame.width - face.x, frame.height - face.y) > face.height / 2


def _terms_for_unseen(track: Track, seen: Observation, frame: Frame) -> Terms:
    """For a face to be a track that did not see it a frame ago."""
    face, motion, unseen_s = seen.best, track.motion, frame.time - track.seen_at
    x, y = motion.predicted(frame.step_s)
    reach = min(_REACH + _WANDER * unseen_s, _FURTHEST) + motion.spread(frame.step_s)
    reach += _RESTLESS_REACH * (1 - motion.steadiness)
    distance = math.hypot(face.x - x, face.y - y) / (reach * motion.height)
    growth = math.log2(face.height / motion.height)
    trust = math.exp(-(distance**4) - growth**4 - (unseen_s / _PLACE_MEMORY_S) ** 2)
    gone = track.state == "lost" and not track.behind and unseen_s > _REAPPEARING_S
    if track.vanished or frame.cut or gone:
        least = RETURN_LIKENESS if track.vanished and gone else BREAK_LIKENESS
        return Terms(RETURN_LIKENESS + trust * (least - RETURN_LIKENESS), 0.0)
    if track.behind and seen.crowded:
        trust = max(trust, _EMERGING_TRUST)
    return Terms(RETURN_LIKENESS + trust * (RESUME_LIKENESS - RETURN_LIKENESS), trust * _CREDIT)


def _terms(track: Track, seen: Observation, frame: Frame) -> Terms | None:
    """None for a lone face that has not changed since the last frame: it is never in doubt."""
    if seen.nearest is not track or track.state != "tracked":
        return _terms_for_unseen(track, seen, frame)
    if frame.cut:
        return Terms(BREAK_LIKENESS, 0.0)
    if seen.crowded:  # the other head is enough to change its look
        return Terms(RESUME_LIKENESS, _CREDIT)
    if (change := change_of_look(track, seen.match)) > SUSPECT_CHANGE:
        # A restless head's look changes often, and a small change is less of a sign.
        allowance = _RESTLESS_ALLOWANCE * max(_STEADY - track.motion.steadiness, 0)
        allowance += _SMALL_CHANGE_ALLOWANCE * max(1 - change, 0)
        credit = _CREDIT if _is_whole(seen.best, frame) else math.inf  # half a face tells nothing
        return Terms(BREAK_LIKENESS - allowance, credit if change < _UTTER_CHANGE else 0.0)
    return Terms(track.owed, math.inf) if track.owed else None


def _claim(track: Track, seen: Observation, frame: Frame) -> tuple[float, float] | None:
    """If the track has a claim to a face: how strong it is, and the likeness that it would owe."""
    assert seen.embedding is not None
    if not len(track.learned.gallery):
        return (0.0, 0.0) if seen.nearest is track and not frame.cut else None
    if not (terms := _terms(track, seen, frame)):
        return _UNBROKEN_CLAIM, 0.0
    alike, needed = likeness(track.learned.gallery, seen.embedding), max(terms.needed, track.owed)
    alike = max(alike, seen.continuity) if seen.nearest is track else alike
    strength = alike - _POSITION_SAY * terms.needed
    if alike > needed:
        return strength, 0.0
    has_credit = track.owed_s < _CREDIT_S and alike > terms.needed - terms.credit
    return (strength, needed) if has_credit else None


def _keep_account(track: Track, owed: float, seen: Observation, frame: Frame) -> None:
    """A debt grows only on looks that could have paid it, and lapses if none comes."""
    if not track.owed:
        track.owed_at = frame.time
    track.owed = owed if frame.time - track.owed_at < _DEBT_LAPSES_S else 0.0
    face = seen.best
    turned = abs(expected_yaw(face.views) - track.learned_yaw) > NEW_LOOK_DEGREES
    clear = _is_whole(face, frame) and face.clear > 0 and seen.logit > DISTINCT_LOGIT
    telling = clear and not (turned or seen.crowded)
    track.owed_s = track.owed_s + frame.step_s * telling if track.owed else 0.0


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
        if (claim := _claim(track, seen, frame))
    ]
    for _, (_, owed), track, seen in sorted(pairs, key=lambda pair: pair[:2], reverse=True):
        if track not in matches and seen in unsettled:
            matches[track] = seen
            unsettled.remove(seen)
            _keep_account(track, owed, seen, frame)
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
            OVERLAP + _STICKINESS * (other.id == track.behind),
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
        seen.nearest is track
        and not seen.crowded
        and (track.owed or change_of_look(track, seen.match) > SUSPECT_CHANGE)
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
            needed = _terms_for_unseen(track, seen, frame).needed
            margin = likeness(track.learned.gallery, young.learned.gallery) - needed
            if margin > best_margin:
                best, best_margin = track, margin
    return best
