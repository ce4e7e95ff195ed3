"""The rule of docs/time.md: four seconds of one face are four seconds."""

import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.scenes import stage
from tracker_core import Tracker
from tracker_core.clock import Clock

EPOCH = 1_800_000_000.0


def steady(seconds=4, fps=30, start=0.0):
    return [start + index / fps for index in range(round(seconds * fps))]


def swapped(stamps):
    return [stamps[index ^ 1] for index in range(len(stamps))]


def replaced(stamps, where, value):
    return [value if index in where else stamp for index, stamp in enumerate(stamps)]


def ticks(stamps, fps=30):
    """The clock is stored and read again between frames."""
    clock = Clock()
    for stamp in stamps:
        yield clock.tick(stamp, 1 / fps)
        clock = msgspec.msgpack.decode(msgspec.msgpack.encode(clock), type=Clock)


def watched(stamps, fps=30):
    return sum(tick.watched_s for tick in ticks(stamps, fps))


UNBROKEN = {
    "clean": steady(),
    "none": [None] * 120,
    "constant": [0] * 120,
    "every other": replaced(steady(start=EPOCH), range(0, 120, 2), None),
    "seconds sent as milliseconds": [stamp / 1000 for stamp in steady()],
    "whole seconds": [math.floor(stamp) for stamp in steady()],
    "whole seconds at 10 fps": [math.floor(stamp) for stamp in steady(fps=10)],
    "whole seconds at 60 fps": [math.floor(stamp) for stamp in steady(fps=60)],
    "tenths": [math.floor(10 * stamp) / 10 for stamp in steady()],
    "swapped": swapped(steady(start=EPOCH)),
    "swapped at 15 fps": swapped(steady(fps=15)),
    "a zero": replaced(steady(start=EPOCH), [60], 0),
    "a zero first": replaced(steady(start=EPOCH), [0], 0),
    "many zeros": replaced(steady(start=EPOCH), range(30, 90), 0),
    "a zero now and then": replaced(steady(start=500), range(5, 120, 7), 0),
    "one in milliseconds": replaced(steady(start=EPOCH), [60], 1000 * EPOCH),
    "stuck for a while": replaced(steady(), range(30, 90), 1),
    "restarted": steady(2, start=100) + steady(2),
    "looped": steady(2) * 2,
    "set by a time server": steady(2) + steady(2, start=EPOCH),
    "back and forth": steady(1, start=60) + steady(1) + steady(2, start=62),
    "sent twice": steady()[:64] + steady()[60:],
    "in bursts": [(index // 4) * 4 / 30 + index % 4 / 1000 for index in range(120)],
}


@pytest.mark.parametrize("stamps", UNBROKEN.values(), ids=UNBROKEN)
def test_four_seconds_are_four_seconds(stamps):
    first, *_, last = ticks(stamps)
    assert watched(stamps) == pytest.approx(4, abs=0.12)
    assert last.time - first.time == pytest.approx(3.95, abs=0.12)


@pytest.mark.parametrize("fps", [5, 15, 30, 60])
@pytest.mark.parametrize("start", [0.25, 0.5, 0.95])
def test_whole_seconds_may_begin_at_any_moment(fps, start):
    stamps = [math.floor(stamp) for stamp in steady(10, fps, EPOCH + start)]
    assert watched(stamps) == pytest.approx(10, abs=0.1 if fps == 30 else 1)


@pytest.mark.parametrize("at", [120, 135, 147])
def test_whole_seconds_hide_no_stall(at):
    stamps = [math.floor(stamp + 7 * (index >= at)) for index, stamp in enumerate(steady(10))]
    assert watched(stamps) == pytest.approx(10, abs=0.1)


def test_whole_seconds_follow_a_camera_that_speeds_up():
    stamps = [math.floor(stamp) for stamp in steady(5, fps=1) + steady(5, start=5)]
    assert watched(stamps) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("stall_s", [1.5, 7, 90_000])
@pytest.mark.parametrize("at", [[1], [60], [60, 61], [30, 60, 90]])
def test_a_stall_passes_but_is_not_watched(stall_s, at):
    stamps = [stamp + stall_s * sum(i >= j for j in at) for i, stamp in enumerate(steady())]
    assert watched(stamps) == pytest.approx(4, abs=0.01)
    assert [tick.time for tick in ticks(stamps)] == pytest.approx(stamps)


@pytest.mark.parametrize("step_s", [0.5, 1, 2, 5, 10])
@pytest.mark.parametrize("fast_s", [0, 2])
def test_a_slow_camera_is_not_stalled(step_s, fast_s):
    jitter = np.random.default_rng(0).uniform(0.96, 1, 12)
    stamps = steady(fast_s) + list(fast_s + np.cumsum(step_s * jitter))
    assert watched(stamps) == pytest.approx(stamps[-1] - stamps[0], abs=0.8)


def test_a_slower_one_must_state_its_rate():
    stamps = steady(600, fps=1 / 60)
    assert watched(stamps) < 1 and watched(stamps, fps=1 / 60) == pytest.approx(600)


@given(st.lists(st.floats(2e-4, 1e6), min_size=1), st.sampled_from([0, EPOCH]))
def test_rising_timestamps_are_stream_time(steps, start):
    stamps = list(start + np.cumsum(steps))
    assert [tick.time for tick in ticks(stamps)] == pytest.approx(stamps, rel=0, abs=1e-5)


@given(st.lists(st.none() | st.floats(-20, 20) | st.floats(-1e13, 1e13), min_size=1))
def test_time_never_goes_back_and_no_more_is_watched_than_has_passed(stamps):
    every = list(ticks(stamps))
    assert all(tick.elapsed_s > 0 and tick.watched_s > 0 for tick in every)
    assert [tick.time for tick in every] == sorted(tick.time for tick in every)
    assert watched(stamps) <= sum(tick.elapsed_s for tick in every) + 1e-6


@given(st.lists(st.none() | st.floats(-1e6, 1e6), min_size=2, max_size=20))
def test_stream_time_always_moves_forward(stamps):
    assert (np.diff([tick.time for tick in ticks(stamps)]) > 0).all()


def test_time_goes_on_by_the_usual_step_from_a_timestamp_that_went_back():
    times = [tick.time for tick in ticks([5.0, 5.1, 5.1, 0.0, 0.2])]
    assert times == pytest.approx([5, 5.1, 5.2, 5.3, 5.5])


def test_a_clock_of_format_version_1_carries_on():
    clock = msgspec.convert({"now": 12.0, "last_stamp": 2.0}, Clock)
    assert clock.tick(2.5, 1 / 30)[:3] == (12.5, 0.5, 0.5)


@pytest.mark.parametrize("stall_s", [0.8, 7])
def test_a_face_that_arrives_after_a_stall_gains_none_of_it(stall_s):
    tracker, face = Tracker(), stage(("astronaut", 180, 170))
    for stamp in steady(0.5):
        tracker.update(stage(), stamp)
    listed = sum(len(tracker.update(face, t).faces) for t in steady(start=0.5 + stall_s))
    (summary,) = tracker.summaries()
    assert listed > 110 and summary.in_view_s == pytest.approx(listed / 30, abs=0.01)
    assert summary.first_seen_ms == pytest.approx(500 + 1000 * stall_s, abs=300)


@pytest.mark.parametrize("name", ["whole seconds at 10 fps", "swapped", "a zero", "looped"])
def test_a_tracked_face_keeps_its_id_and_its_seconds(name):
    tracker, face = Tracker(), stage(("astronaut", 180, 170))
    for stamp in UNBROKEN[name]:
        tracker.update(face, stamp)
    (summary,) = tracker.summaries()
    assert summary.in_view_s == pytest.approx(4, abs=0.15)
    assert sum(summary.pose_s.values()) == pytest.approx(summary.in_view_s, abs=0.01)
