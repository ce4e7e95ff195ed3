"""Taking every track through one frame, once the frame's faces have been observed."""

import numpy as np

from tracker_core.carrying import carry
from tracker_core.filtering.methods import METHODS
from tracker_core.following import Follower, motion_at
from tracker_core.frame import Frame, Window
from tracker_core.generic.sightings import probability
from tracker_core.identity import gallery
from tracker_core.identity.attention import Attention
from tracker_core.identity.observing import Observation
from tracker_core.identity.recognition import assign, face_in_front, was_replaced
from tracker_core.identity.roster import Roster
from tracker_core.identity.track import Learned, Track
from tracker_core.models import Models
from tracker_core.options import TrackerOptions
from tracker_core.search.background import Background

# A face is tried from this share of the smallest size.
_SIZE_TOLERANCE = 0.75


class Stepper:
    def __init__(self, options: TrackerOptions, models: Models, roster: Roster) -> None:
        self._options, self._models, self._roster = options, models, roster
        self.follower = Follower(METHODS[options.method], np.random.default_rng(options.seed))
        self.capped = False

    def step(
        self,
        frame: Frame,
        windows: dict[Track, Window],
        observations: list[Observation],
        background: Background,
    ) -> None:
        if self._options.ignore_regions:
            observations = [seen for seen in observations if not self._is_ignored(seen, frame)]
        matches, strangers = assign(self._roster.tracks, observations, frame)
        for track, window in windows.items():
            if track not in matches:
                self._step_unseen(track, window, frame, matches, observations, background)
        self._step_seen(frame, windows, matches, strangers)

    def _step_unseen(
        self,
        track: Track,
        window: Window,
        frame: Frame,
        matches: dict[Track, Observation],
        observations: list[Observation],
        background: Background,
    ) -> None:
        motion, front = track.motion, face_in_front(track, window, matches)
        track.behind = front.id if front else 0
        bare = not front and background.is_bare(window.x, window.y, motion.height)
        # A face that fades from a bare place is going behind part of the scene, such as a pillar.
        left = bare and track.state == "tracked" and motion.anchor.time == track.seen_at
        # A quick face that has left its place will turn up nearby.
        blinked_out = left and motion.is_calm()
        track.vanished |= frame.cut or blinked_out or was_replaced(track, observations)
        carry(self.follower, track, window, matches[front].sighting if front else None, bare, frame)
        self._roster.mark_unseen(track, left, frame)

    def _is_ignored(self, seen: Observation, frame: Frame) -> bool:
        across, down = seen.best.x / frame.width, seen.best.y / frame.height
        return any(
            x <= across <= x + width and y <= down <= y + height
            for x, y, width, height in self._options.ignore_regions
        )

    def _step_seen(
        self,
        frame: Frame,
        windows: dict[Track, Window],
        matches: dict[Track, Observation],
        strangers: list[Observation],
    ) -> None:
        roster, start_logit = self._roster, self._models.generic.start_logit
        smallest_px = _SIZE_TOLERANCE * self._options.smallest_face_px(frame.width, frame.height)
        arrivals: list[tuple[Track | None, Observation]] = [
            (None, seen)
            for seen in strangers
            if seen.evidence(start_logit) > 0 and seen.best.height > smallest_px
        ]
        room = self._options.max_faces - len(roster.live())
        self.capped &= room <= 0
        stepped = []
        for known, seen in [*matches.items(), *arrivals]:
            room -= known not in windows
            if known not in windows and room < 0:
                self.capped = True
            elif known:
                self.follower.see(known, windows.get(known), seen, frame)
                stepped.append((known, seen))
            else:
                stepped.append((self._start(seen, frame), seen))
        # Only now, since confirming a face compares it with those that are not in this frame.
        for track, seen in stepped:
            roster.mark_seen(track, seen, seen.evidence(start_logit), frame)

    def _start(self, seen: Observation, frame: Frame) -> Track:
        motion, window = motion_at(seen, frame)
        model = self.follower.method.new_model(self._models.initial_appearance)
        now = frame.time
        learned, attention = Learned(model, gallery.EMPTY), Attention(now, now)
        track = Track(
            0, "tracked", motion, learned, attention, probability(seen.logit), now, now, now, now
        )
        self.follower.learn(track, window, motion.take_estimate(), seen, frame)
        self._roster.tracks.append(track)
        return track
