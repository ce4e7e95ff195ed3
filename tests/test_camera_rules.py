"""The rules behind cameras, apart from any server."""

import functools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.rtsp import encode
from facetrack.cameras.records import State, Transition, advance
from facetrack.cameras.sharing import plan
from facetrack.cameras.stillness import Stillness
from facetrack.video.sources import open_source
from tests.scenes import carphone, jpeg

OWNERS = st.dictionaries(st.text("abc", max_size=4), st.sampled_from(["", "dead", *"wxyz"]))


@given(OWNERS, st.sets(st.sampled_from("wxyz"), min_size=1))
def test_a_plan_is_even_and_is_reached_whoever_claims_first(owners, workers):
    planned = plan(owners, workers)
    loads = [Counter(planned.values())[each] for each in workers]
    assert sum(loads) == len(owners) and max(loads) - min(loads) <= 1
    assert plan(planned, workers) == planned
    for worker in [*sorted(workers, reverse=True)] * 4:
        owners |= {name: worker for name, to in plan(owners, workers).items() if to == worker}
    assert plan(owners, workers) == owners


def test_the_cameras_of_a_dead_worker_are_the_only_ones_to_move():
    owners = dict(zip("abcdef", "xyzxyz", strict=True))
    assert plan(owners, "xy") == owners | {"c": "x", "f": "y"}


@given(st.lists(st.sampled_from(["connecting", "up", "down"])), st.integers(0, 10))
def test_a_status_that_is_written_twice_is_logged_once(statuses, written):
    changes = [Transition(time, status) for time, status in enumerate(statuses, 1)]
    state, first = advance("door", State(), changes[:written])
    state, second = advance("door", state, changes)
    assert (state, first + second) == advance("door", State(), changes)


@functools.cache
def scene(kind):
    still, rng = carphone()[0], np.random.default_rng(0)
    if kind == "noisy":
        grains = (rng.normal(0, 3, (*still.shape[:2], 1)) for _ in range(90))
        return [np.clip(still + grain, 0, 255).astype(np.uint8) for grain in grains]
    if kind == "quiet":  # it changes faintly, and only with every third keyframe
        return [still + np.uint8(still < 200) * np.uint8(n // 45 % 4) for n in range(180)]
    return carphone()[:90] if kind == "moving" else [still] * 240


RATES = {
    "quality": {"preset": "veryfast", "crf": "23"},
    "constant": {"preset": "veryfast", "b": "150k", "maxrate": "150k", "bufsize": "150k"},
}


@pytest.mark.parametrize(
    ("kind", "rate", "has_faces", "is_live"),
    [
        ("frozen", "quality", True, False),
        ("frozen", "constant", True, False),
        ("frozen", "quality", False, False),
        ("quiet", "quality", False, True),
        ("moving", "constant", True, True),
        ("noisy", "quality", True, True),
        ("noisy", "constant", False, True),
    ],
)
def test_a_picture_encoded_again_and_again_is_frozen(tmp_path, kind, rate, has_faces, is_live):
    clip, stillness = encode(tmp_path / "clip.mp4", scene(kind), **RATES[rate]), Stillness()
    stillness.has_faces = has_faces
    pictures = [frame.pixels for frame in open_source(str(clip), colour=False).frames]
    news = [stillness.is_new(each, n % 15 == 0, n / 15) for n, each in enumerate(pictures)]
    assert np.mean(news[-30:]) > 0.8 if is_live else not any(news[-30:])


def test_a_jpeg_with_a_new_header_is_the_same_picture():
    stillness, one, other = Stillness(), jpeg(carphone()[0]), jpeg(carphone()[1])
    stamped = one[:2] + b"\xff\xfe\x00\x0712:00" + one[2:]
    assert list(map(stillness.is_new_jpeg, (one, stamped, other, one))) == [True, False, True, True]
