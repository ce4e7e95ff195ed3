"""The life cycle of tracks: confirmed, occluded, lost, returned and ended."""

from tracker_core.frame import Frame
from tracker_core.identity import gallery
from tracker_core.identity.observing import YOUNG_S, Observation
from tracker_core.identity.recognition import earlier_self
from tracker_core.identity.track import Track
from tracker_core.options import TrackerOptions
from tracker_core.places import places_of
from tracker_core.results import Ended, Event, Face

# An unseen face stays listed this long while something holds it, and this long after nothing does.
HELD_S, COAST_S = 4.0, 1.0
# Logits beyond the generic model's starting threshold: enough at once, and the frames to get there.
_CONFIRMING_EVIDENCE = 2.5
_TRIAL_FRAMES = 6


class Roster:
    """A stream's tracks, in order of id once confirmed."""

    def __init__(self, options: TrackerOptions) -> None:
        self._options = options
        self.tracks: list[Track] = []
        self.next_id = 1
        self._events: list[Event | Ended] = []

    def live(self) -> list[Track]:
        return [track for track in self.tracks if track.state != "lost"]

    def hiders(self, time: float) -> set[int]:
        """The ids of the faces from behind which a lost one may come out at any moment."""
        return {t.behind for t in self.tracks if t.behind and time - t.seen_at < HELD_S}

    def mark_seen(self, track: Track, seen: Observation, evidence: float, frame: Frame) -> None:
        if track.state == "lost":
            self._events.append(Event("returned", track.id))
        track.state, track.vanished, track.behind = "tracked", False, 0
        if not track.id:
            track.sightings += 1
            track.evidence += evidence
            if track.sightings > _TRIAL_FRAMES:
                self.tracks.remove(track)
        if track.embedded_at == frame.time and frame.time - track.attention.first_seen_s < YOUNG_S:
            self._settle_identity(track, seen, frame)

    def _settle_identity(self, track: Track, seen: Observation, frame: Frame) -> None:
        if track not in self.tracks or not (track.id or track.evidence > _CONFIRMING_EVIDENCE):
            return
        if earlier := earlier_self(track, seen, self.tracks, frame):
            if track.id:
                self._events.append(Ended("ended", track.id, merged_into=earlier.id))
            if earlier.state == "lost":
                self._events.append(Event("returned", earlier.id))
            looks, track.learned.gallery = track.learned.gallery, earlier.learned.gallery
            for look in looks:
                track.learned.gallery = gallery.with_look(track.learned.gallery, look)
            earlier.attention.absorb(track.attention)
            track.id, track.attention = earlier.id, earlier.attention
            track.learned.model = earlier.learned.model
            self.tracks.remove(earlier)
        elif not track.id:
            track.id, self.next_id = self.next_id, self.next_id + 1
            self._events.append(Event("appeared", track.id))
        self.tracks.sort(key=lambda each: each.id)

    def mark_unseen(self, track: Track, left_its_place: bool, frame: Frame) -> None:
        motion = track.motion
        track.state = "occluded"
        inside = 0 < motion.x < frame.width and 0 < motion.y < frame.height
        overdue = frame.time - track.seen_at > HELD_S or frame.time - track.held_at > COAST_S
        if not track.id or track.vanished or left_its_place or overdue or not inside:
            self.lose(track)

    def lose(self, track: Track) -> None:
        if not track.id:
            self.tracks.remove(track)
            return
        track.state = "lost"
        track.motion.speed_x = track.motion.speed_y = 0.0
        self._events.append(Event("lost", track.id))

    def age(self, frame: Frame) -> None:
        """Keep up with the lost tracks, and end those that are too old or too many."""
        lost = sorted((t for t in self.tracks if t.state == "lost"), key=lambda t: -t.seen_at)
        for rank, track in enumerate(lost):
            for front in self.tracks if track.behind else ():
                if front.id == track.behind:  # it is most likely still there
                    track.motion.x, track.motion.y = front.motion.x, front.motion.y
            track.vanished |= frame.cut
            too_old = frame.time - track.seen_at > self._options.remember_s
            if too_old or rank >= self._options.max_remembered:
                self.tracks.remove(track)
                self._events.append(Ended("ended", track.id, track.attention.summary(track.id)))

    def report(self, frame: Frame) -> tuple[list[Face], list[Event | Ended]]:
        """The listed faces, each credited with this frame, and the events since the last report."""
        faces, options = [], self._options
        for track in self.tracks:
            if track.id and track.state != "lost":
                faces.append(face := track.face())
                places = places_of(face, frame.width, frame.height, options.zones, options.targets)
                track.attention.count(face, frame.tick, places)
        events, self._events = self._events, []
        return faces, events
