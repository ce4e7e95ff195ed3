"""Deciding which of a frame's peaks are faces, and spending the closer looks where they matter."""

import math
from dataclasses import dataclass

import numpy as np

from tracker_core.appearance.template import correlation, head_patch, locate
from tracker_core.arrays import Doubles, Floats
from tracker_core.frame import Frame, Window
from tracker_core.generic.model import verify
from tracker_core.generic.sightings import Sighting, as_sightings, merge_cells
from tracker_core.identity.linking import link, overlaps
from tracker_core.identity.track import Track
from tracker_core.models import Models

VERIFY_PERIOD_S = 0.15
EMBED_PERIOD_S = 0.75
# A new face is embedded more often, while it may still prove to be someone known.
YOUNG_S, _YOUNG_EMBED_PERIOD_S = 3.0, 0.2
_TURNED_DEGREES, NEW_LOOK_DEGREES = 4.0, 20.0
_SURE_LOGIT = 1.0
_CANDIDATE_LOGIT, _HOPEFUL_LOGIT = 0.5, -1.0
_UNEXPECTED_LOGITS, _CROWDED_LOGITS = 2.5, 3.0
# A peak this near a better face, in heights, is its echo. One with a high logit may be nearer.
_ECHO_REACH, _SURE_ECHO_REACH, DISTINCT_LOGIT = 0.6, 0.4, 4.0
# A head's look has broken when it differs from the last frame's by this much more than usual.
_BREAK_FACTOR, _BREAK_MARGIN = 2.5, 0.12
SUSPECT_CHANGE = 0.2
_ALIGNED_MATCH = 0.9


@dataclass(slots=True, eq=False)
class Observation:
    sighting: Sighting
    nearest: Track | None  # the track that position alone would give it to
    crowded: bool  # it overlaps some other track too
    match: float = 0.0  # of its head with the nearest track's template
    verified: Sighting | None = None
    embedding: Floats | None = None
    # Where its look has changed: its likeness to the nearest track's face of a frame ago.
    continuity: float = -1.0
    # Nothing casts doubt on its being `nearest`.
    settled: bool = False

    @property
    def best(self) -> Sighting:
        return self.verified or self.sighting

    @property
    def logit(self) -> float:
        return (self.sighting.logit + 2 * self.best.logit) / 3

    def evidence(self, start_logit: float) -> float:
        """Toward starting a track. The edge of a head can pass for a profile beside it."""
        return self.logit - start_logit - _CROWDED_LOGITS * self.crowded


def change_of_look(track: Track, match: float) -> float:
    """How far a head differs from the last frame's, beyond its usual: 1 or more is a break."""
    return (1 - match - _BREAK_FACTOR * (1 - track.motion.steadiness)) / _BREAK_MARGIN


def _due(last_s: float, period_s: float, track: Track, frame: Frame) -> bool:
    # Each id has its own phase, so that faces found together are not all re-checked together.
    phase = track.id * 0.618
    return int(frame.time / period_s + phase) != int(last_s / period_s + phase)


def _assess(seen: Observation, track: Track, window: Window, frame: Frame) -> bool:
    """Settle a linked observation if nothing speaks against it; return whether to verify it."""
    face, motion = seen.sighting, track.motion
    seen.match = correlation(motion.template, head_patch(window, face.x, face.y, face.height))
    if seen.match < _ALIGNED_MATCH:  # perhaps only because the box is a little off
        aligned = head_patch(window, *locate(motion.template, window, 0.5), motion.height)
        seen.match = max(seen.match, correlation(motion.template, aligned))
    young = frame.time - track.attention.first_seen_s < YOUNG_S
    seen.settled = not (
        track.state != "tracked"
        or not track.id
        or track.owed
        or seen.crowded
        or frame.cut
        or change_of_look(track, seen.match) > SUSPECT_CHANGE
        or abs(motion.shown[4] - track.learned_yaw) > NEW_LOOK_DEGREES
        or _due(track.embedded_at, _YOUNG_EMBED_PERIOD_S if young else EMBED_PERIOD_S, track, frame)
    )
    turn = (face.angles - motion.rough_angles).tolist()
    return (
        not seen.settled
        or face.logit < _SURE_LOGIT
        or max(map(abs, turn)) > _TURNED_DEGREES
        or _due(track.verified_at, VERIFY_PERIOD_S, track, frame)
    )


def _is_worth_a_look(
    face: Sighting, crowded: bool, missing: list[tuple[float, float, float]]
) -> bool:
    """Weak peaks are many and nearly all false, except near a face that has gone missing."""
    if face.logit > _CANDIDATE_LOGIT + _CROWDED_LOGITS * crowded:
        return True
    return face.logit > _HOPEFUL_LOGIT and any(overlaps(face, *place, 2.5) for place in missing)


def _surprise(seen: Observation, frame: Frame) -> float:
    """The further a face is from what was expected, the more logits it takes to believe it."""
    if not seen.nearest:
        return _UNEXPECTED_LOGITS
    face, motion = seen.best, seen.nearest.motion
    x, y = motion.predicted(frame.step_s)
    miss = math.hypot(face.x - x, face.y - y) / motion.height
    miss += abs(math.log(face.height / motion.height)) + 0.5 * (seen.nearest.state != "tracked")
    return _UNEXPECTED_LOGITS * min(miss, 1.0)


def _is_echo(seen: Observation, better: list[Observation]) -> bool:
    """Whether a peak is only another look at a face that is explained already."""
    face = seen.best
    reach = _SURE_ECHO_REACH if seen.logit > DISTINCT_LOGIT else _ECHO_REACH
    alone = seen.nearest and not seen.crowded and seen.settled
    return not alone and any(overlaps(s.best, face.x, face.y, face.height, reach) for s in better)


def _continuity(models: Models, seen: Observation, embedding: Floats, frame: Frame) -> float:
    """The gallery can be a second old, which is too old to judge a sudden change by."""
    track = seen.nearest
    if not (track and frame.previous) or track.state != "tracked" or track.owed or seen.crowded:
        return -1.0
    if not frame.cut and change_of_look(track, seen.match) <= SUSPECT_CHANGE:
        return -1.0
    m = track.motion
    before = seen.best._replace(x=m.x, y=m.y, height=m.height, angles=m.fine_angles)
    return float(models.embedder(frame.previous, [before])[0] @ embedding)


def observe(
    models: Models,
    frame: Frame,
    windows: dict[Track, Window],
    cells: list[Doubles],
    hiders: set[int],
) -> list[Observation]:
    """The faces among `cells`. Those that are not settled carry an embedding."""
    peaks = merge_cells(np.concatenate(cells))
    tracks = list(windows)
    rows = [
        (window.x, window.y, track.motion.height, track.motion.spread(frame.step_s))
        for track, window in windows.items()
    ]
    owners, crowd = link(np.array(rows).reshape(-1, 4), peaks)

    observations, doubted = [], []
    linked = set(owners.tolist())
    missing = [
        row[:3]
        for index, row in enumerate(rows)
        if index not in linked or tracks[index].id in hiders
    ]
    for face, owner, near in zip(as_sightings(peaks), owners.tolist(), crowd.tolist(), strict=True):
        if owner >= 0:
            track = tracks[owner]
            observations.append(seen := Observation(face, track, near > 1))
            if _assess(seen, track, windows[track], frame):
                doubted.append(seen)
        elif _is_worth_a_look(face, near > 0, missing):
            observations.append(seen := Observation(face, None, near > 0))
            doubted.append(seen)
    if not doubted:
        return observations

    generic = models.generic
    closer = verify(generic, frame.pyramid, [seen.sighting for seen in doubted])
    for seen, verified in zip(doubted, closer, strict=True):
        seen.verified = verified
    faces = [seen for seen in observations if seen.settled and not seen.verified]
    for seen in sorted(doubted, key=lambda seen: (seen.settled, seen.logit), reverse=True):
        if seen.logit > generic.keep_logit + _surprise(seen, frame) and not _is_echo(seen, faces):
            faces.append(seen)
    unsettled = [seen for seen in faces if not seen.settled]
    embeddings = models.embedder(frame.pyramid, [seen.best for seen in unsettled])
    for seen, embedding in zip(unsettled, embeddings, strict=True):
        seen.embedding = embedding
        seen.continuity = _continuity(models, seen, embedding, frame)
    return faces
