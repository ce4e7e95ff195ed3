"""Everything known about one face. These records are also the stored format: see `snapshot`."""

import math
from typing import Literal

import msgspec
import numpy as np

from tracker_core.arrays import Doubles, Floats
from tracker_core.filtering.methods import SpecificModel
from tracker_core.filtering.particles import LOG_HEIGHT, SPEED_X, SPEED_Y, X, Y, estimate
from tracker_core.identity.attention import Attention
from tracker_core.results import VIEWS, Angles, Box, Face, Pose

# How fast a face may depart from its predicted path: heights a second, and a share of its speed.
_DRIFT = 2.0
_SPEED_DOUBT = 0.6
_TETHER, _SPEED_ALLOWANCE = 0.5, 1.5
_CALM_SPEED, _CALM_STEADINESS = 2.0, 0.85


class Anchor(msgspec.Struct):
    """The last clear look at a face: pixels, pixels a second, degrees and stream time."""

    x: float
    y: float
    height: float
    speed: float
    yaw: float
    time: float

    def reaches(self, x: float, y: float, time: float) -> bool:
        """Whether the face could be at this place by now."""
        travel = _SPEED_ALLOWANCE * self.speed * (time - self.time)
        return math.hypot(x - self.x, y - self.y) < _TETHER * self.height + travel


class Motion(msgspec.Struct, eq=False):
    """Where a face is and how it is turned."""

    cloud: Doubles  # see `particles`
    views: Doubles  # (5,) posterior
    shown: Doubles  # the steadied reading: see `steady`
    fine_angles: Doubles  # (3,) the verifier's latest
    rough_angles: Doubles  # (3,) the dense model's, in that same frame
    template: Floats  # (400,)
    anchor: Anchor
    has_angles: bool  # the generic model regresses them
    # The cloud's mean: pixels, and pixels a second.
    x: float = 0.0
    y: float = 0.0
    height: float = 0.0
    speed_x: float = 0.0
    speed_y: float = 0.0
    # How well the template has lately matched from one frame to the next.
    steadiness: float = 0.75

    def take_estimate(self) -> Doubles:
        """Read the cloud's mean into the fields, and return it as a cloud of one."""
        mean = estimate(self.cloud)
        self.x, self.y, log_height, self.speed_x, self.speed_y, _ = mean[0].tolist()
        self.height = math.exp(log_height)
        return mean

    def predicted(self, elapsed_s: float) -> tuple[float, float]:
        return self.x + elapsed_s * self.speed_x, self.y + elapsed_s * self.speed_y

    def spread(self, elapsed_s: float) -> float:
        """The standard error of the prediction, in heights."""
        speed = math.hypot(self.speed_x, self.speed_y) / self.height
        return 0.04 + elapsed_s * (_DRIFT + _SPEED_DOUBT * speed)

    def is_calm(self) -> bool:
        slow = math.hypot(self.speed_x, self.speed_y) < _CALM_SPEED * self.height
        return slow and self.steadiness > _CALM_STEADINESS

    def rescale(self, factor_x: float, factor_y: float) -> None:
        self.cloud[:, (X, SPEED_X)] *= factor_x
        self.cloud[:, (Y, SPEED_Y)] *= factor_y
        self.cloud[:, LOG_HEIGHT] += math.log(factor_y)
        self.shown[:4] *= np.array((factor_x, factor_y, factor_x, factor_y))
        self.take_estimate()


class Learned(msgspec.Struct, eq=False):
    """What a face looks like. It is large and changes slowly, so it is stored apart."""

    model: SpecificModel | None
    gallery: Floats  # see `gallery`


class Track(msgspec.Struct, eq=False):
    id: int  # 0 until the face is confirmed
    state: Literal["tracked", "occluded", "lost"]
    motion: Motion
    learned: Learned
    attention: Attention
    confidence: float
    # Stream times, in seconds.
    seen_at: float
    held_at: float  # last seen, or followed by its specific model
    verified_at: float
    embedded_at: float
    # Its yaw when the gallery last learned a look.
    learned_yaw: float = 0.0
    # While unconfirmed: frames seen, and the sum of their logits beyond the starting threshold.
    sightings: int = 0
    evidence: float = 0.0
    # It left abruptly, so whoever next stands in its place may well be someone else.
    vanished: bool = False
    # The verifier last saw something over it.
    covered: bool = False
    # The id of the face that it is hidden behind, or 0.
    behind: int = 0
    # The likeness that its face has yet to show, since when, and the seconds that fell short.
    owed: float = 0.0
    owed_at: float = 0.0
    owed_s: float = 0.0

    def face(self) -> Face:
        x, y, width, height, yaw, pitch, roll = self.motion.shown.round(1).tolist()
        shares = self.motion.views.round(4).tolist()
        best = shares.index(max(shares))
        shares[best] = round(shares[best] + 1 - sum(shares), 4)
        return Face(
            self.id,
            "tracked" if self.state == "tracked" else "occluded",
            round(self.confidence, 3),
            Box(round(x - width / 2, 1), round(y - height / 2, 1), width, height),
            Pose(VIEWS[best], dict(zip(VIEWS, shares, strict=True))),
            Angles(yaw, pitch, roll) if self.motion.has_angles else Angles(yaw, None, None),
        )
