"""The running account of where one face has looked."""

import msgspec

from tracker_core.clock import Tick
from tracker_core.places import Places, add_seconds
from tracker_core.results import VIEWS, Face, Summary

FACING_DEGREES = 20.0


class Attention(msgspec.Struct):
    first_seen_s: float
    last_seen_s: float
    in_view_s: float = 0.0
    facing_s: float = 0.0
    pose_s: dict[str, float] = msgspec.field(default_factory=lambda: dict.fromkeys(VIEWS, 0.0))
    zone_s: dict[str, float] = {}
    target_s: dict[str, float] = {}

    def count(self, face: Face, tick: Tick, places: Places) -> None:
        """Credit a listed face with this frame. Its first is worth one usual step at most."""
        uncounted_s = tick.time - self.first_seen_s + tick.usual_s - self.in_view_s
        seconds = min(tick.watched_s, max(uncounted_s, min(tick.elapsed_s, tick.usual_s)))
        self.in_view_s += seconds
        add_seconds(self.zone_s, places.zones, seconds)
        add_seconds(self.target_s, places.targets, seconds)
        if face.state == "tracked":
            self.last_seen_s = tick.time
            self.pose_s[face.pose.view] += seconds
            if max(abs(face.angles.yaw), abs(face.angles.pitch or 0.0)) <= FACING_DEGREES:
                self.facing_s += seconds

    def absorb(self, later: "Attention") -> None:
        self.last_seen_s = later.last_seen_s
        self.in_view_s += later.in_view_s
        self.facing_s += later.facing_s
        self.pose_s = {view: self.pose_s[view] + later.pose_s[view] for view in VIEWS}
        add_seconds(self.zone_s, later.zone_s)
        add_seconds(self.target_s, later.target_s)

    def summary(self, face_id: int) -> Summary:
        return Summary(
            face_id,
            round(1000 * self.first_seen_s, 1),
            round(1000 * self.last_seen_s, 1),
            round(self.in_view_s, 3),
            round(self.facing_s, 3),
            {view: round(seconds, 3) for view, seconds in self.pose_s.items()},
            {name: round(seconds, 3) for name, seconds in self.zone_s.items()},
            {name: round(seconds, 3) for name, seconds in self.target_s.items()},
        )
