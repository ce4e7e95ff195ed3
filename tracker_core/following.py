"""A visible face's step from frame to frame: filter, report and learn."""

import math

import numpy as np

from tracker_core.appearance import template
from tracker_core.arrays import Doubles
from tracker_core.filtering import particles
from tracker_core.filtering.measurement import weigh_by_generic
from tracker_core.filtering.methods import Method
from tracker_core.filtering.steady import steady
from tracker_core.filtering.views import predict_views
from tracker_core.frame import Frame, Window
from tracker_core.generic.sightings import probability
from tracker_core.identity import gallery
from tracker_core.identity.observing import DISTINCT_LOGIT, Observation
from tracker_core.identity.track import Anchor, Motion, Track
from tracker_core.pose import expected_yaw
from tracker_core.search.windows import window_on

_NO_GUIDE = (math.nan, math.nan, math.nan)
_SIZE_DRIFT = 0.6  # of the log height, a second
_BLIND_SIZE_SPREAD = 0.004
# Beyond this many heights from its prediction, a face is picked up afresh.
_JUMP = 0.6
_STEADINESS_RATE = 0.3  # a frame, like the match that it averages
CONFIDENCE_MEMORY_S = 0.2
_LEARNING_LOGIT, _SIZING_LOGIT = 1.0, 6.0


def blend(elapsed_s: float, memory_s: float) -> float:
    return 1 - math.exp(-elapsed_s / memory_s)


def motion_at(seen: Observation, frame: Frame) -> tuple[Motion, Window]:
    """A motion state that starts at an observation, and a window there."""
    face = seen.best
    window = window_on(face, frame)
    has_angles = not math.isnan(face.angles[0])
    angles = face.angles if has_angles else (expected_yaw(face.views), 0.0, 0.0)
    motion = Motion(
        cloud=particles.cloud_at(face.x, face.y, face.height, 0.0, 0.0),
        views=face.views.copy(),
        shown=np.array((face.x, face.y, face.width, face.height, *angles)),
        fine_angles=np.array(angles),
        rough_angles=np.nan_to_num(seen.sighting.angles),
        template=template.head_patch(window, face.x, face.y, face.height),
        anchor=Anchor(face.x, face.y, face.height, 0.0, float(angles[0]), frame.time),
        has_angles=has_angles,
    )
    motion.take_estimate()
    return motion, window


class Follower:
    """Steps tracks by one method. `perturbation` is the 2008 paper's test noise, in face sizes."""

    def __init__(self, method: Method, rng: np.random.Generator) -> None:
        self.method, self._rng, self.perturbation = method, rng, 0.0

    def filter(
        self, track: Track, window: Window, seen: Observation | None, step_s: float
    ) -> Doubles:
        """Eq. 2 (2008), or eq. 5 and 11 (2005). Returns the estimate as a cloud of one."""
        method, motion, model = self.method, track.motion, track.learned.model
        face = seen.sighting if seen and method.uses_generic else None
        by_template = method.uses_template and not face
        spread, guide = motion.spread(step_s), _NO_GUIDE
        size_spread = 0.02 + _SIZE_DRIFT * step_s if seen else _BLIND_SIZE_SPREAD
        if seen and face:
            # A weak sighting is mostly a face half out of sight, and its box is only that half.
            belief = min(max(seen.logit / _SIZING_LOGIT, 0.1), 1.0)
            growth = belief * math.log(face.height / motion.height)
            guide = (face.x, face.y, math.log(motion.height) + growth)
            size_spread = max(size_spread, abs(growth) / 2)
        elif by_template:
            guide = (*template.locate(motion.template, window, spread), math.log(motion.height))
        if guide is not _NO_GUIDE:
            miss = math.hypot(guide[0] - window.x, guide[1] - window.y) / motion.height
            spread = max(spread, miss)

        noise = self._rng.standard_normal((particles.COUNT // 2, 3))
        cloud = motion.cloud = particles.resample(motion.cloud, self._rng.random())
        particles.propagate(cloud, noise, step_s, (spread, size_spread), guide)
        views = predict_views(motion.views, step_s, method.switches_views)
        if by_template:
            particles.reweight(cloud, template.log_likelihood(motion.template, window, cloud))
        elif model:
            particles.reweight(cloud, model.log_likelihood(window, cloud, views))
        if seen and face:
            odds = probability(seen.logit)
            motion.views = weigh_by_generic(cloud, views, guide, odds, seen.best.views)
        if self.perturbation:
            scale = self.perturbation * np.array((motion.height, motion.height, 1.0))
            cloud[:, :3] += scale * self._rng.standard_normal(3)
        return motion.take_estimate()

    def see(self, track: Track, window: Window | None, seen: Observation, frame: Frame) -> None:
        """Step a track whose face is in this frame. A track that was not live has no window."""
        face, motion = seen.sighting, track.motion
        track.seen_at = track.held_at = frame.time
        if window and math.hypot(face.x - window.x, face.y - window.y) < _JUMP * motion.height:
            box = self.filter(track, window, seen, frame.step_s)
            self._report(motion, seen, frame.step_s)
            if seen.nearest is track and track.state == "tracked" and not track.owed:
                motion.steadiness += _STEADINESS_RATE * (seen.match - motion.steadiness)
            motion.template = template.head_patch(window, motion.x, motion.y, motion.height)
        else:
            track.motion, window = motion_at(seen, frame)
            track.motion.steadiness = min(motion.steadiness, track.motion.steadiness)
            box = track.motion.take_estimate()
        rate = blend(frame.step_s, CONFIDENCE_MEMORY_S) if track.state == "tracked" else 1.0
        track.confidence += rate * (probability(seen.logit) - track.confidence)
        self.learn(track, window, box, seen, frame)
        m, clear = track.motion, seen.logit > DISTINCT_LOGIT and not track.covered
        if clear or not m.anchor.reaches(m.x, m.y, frame.time):
            speed = math.hypot(m.speed_x, m.speed_y)
            m.anchor = Anchor(m.x, m.y, m.height, speed, float(m.fine_angles[0]), frame.time)

    def _report(self, motion: Motion, seen: Observation, step_s: float) -> None:
        face = seen.sighting
        if self.method.uses_generic and not motion.has_angles:
            motion.fine_angles[0] = expected_yaw(motion.views)
        elif self.method.uses_generic and seen.verified:
            motion.fine_angles, motion.rough_angles = seen.verified.angles, face.angles
        angles = motion.fine_angles.tolist()
        width = motion.height * face.width / face.height
        steady(motion.shown, np.array((motion.x, motion.y, width, motion.height, *angles)), step_s)

    def learn(
        self, track: Track, window: Window, box: Doubles, seen: Observation, frame: Frame
    ) -> None:
        """Learn only from a face that the generic model trusts (2008, sec. V-A)."""
        learned = track.learned
        if seen.verified:
            track.verified_at = frame.time
            track.covered = seen.verified.clear < 0
        trusted = seen.logit > _LEARNING_LOGIT and not seen.crowded and not track.owed
        if seen.embedding is not None:
            track.embedded_at = frame.time
            if trusted or not len(learned.gallery):
                learned.gallery = gallery.with_look(learned.gallery, seen.embedding)
                track.learned_yaw = float(track.motion.shown[4])
        if learned.model and trusted and not track.covered:
            learned.model.learn(window, box, track.motion.views, frame.step_s)
