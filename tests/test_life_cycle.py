"""What must hold for any stream, however its faces, times and sizes jump about."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.scenes import stage
from tracker_core import Tracker, TrackerOptions
from tracker_core.filtering.methods import METHODS

NAMES = ("astronaut", "driver", "hopper")
SIZES = ((640, 360), (320, 180), (360, 360), (3, 2))
# What an event does to a face, and the states that it may come from.
TRANSITIONS = {
    "appeared": ("listed", {None}),
    "lost": ("lost", {"listed"}),
    "returned": ("listed", {"lost"}),
    "ended": ("ended", {"lost", "listed"}),
}


def erratic_frames(rng):
    places, shown, size, time = rng.uniform(0, 400, (3, 4)), np.ones(3, bool), SIZES[0], 0.0
    for _ in range(40):
        places += rng.normal(0, rng.choice([3, 40]), places.shape)
        shown ^= rng.random(3) < 0.1
        size = SIZES[rng.integers(len(SIZES))] if rng.random() < 0.06 else size
        time += rng.choice([1 / 30] * 12 + [0, -5, 0.4, 1e6])
        faces = [
            (n, x, y, 30 + h % 150, d % 60 - 30)
            for n, (x, y, h, d) in zip(NAMES, places, strict=True)
        ]
        yield cv2.resize(stage(*(f for f, on in zip(faces, shown, strict=True) if on)), size), time


@given(st.integers(0, 10**6), st.sampled_from(list(METHODS)), st.integers(1, 3))
def test_events_account_for_every_listed_face(seed, method, max_faces):
    options = TrackerOptions(method=method, max_faces=max_faces, max_remembered=2, remember_s=1)
    rng, tracker, states = np.random.default_rng(seed), Tracker(options), {}
    for image, time in erratic_frames(rng):
        if rng.random() < 0.1:
            assert tracker.restore(tracker.snapshot()) == []
        result = tracker.update(image, time)
        for event in result.events:
            after, before = TRANSITIONS[event.type]
            assert states.get(event.face_id) in before
            assert event.type != "appeared" or event.face_id > max(states, default=0)
            states[event.face_id] = after
        listed = sorted(each for each, state in states.items() if state == "listed")
        assert [face.id for face in result.faces] == listed and len(listed) <= max_faces
        for face in result.faces:
            numbers = [face.box.x, face.box.y, face.angles.yaw, *face.pose.posterior.values()]
            assert np.isfinite(numbers).all() and 0 <= face.confidence <= 1
