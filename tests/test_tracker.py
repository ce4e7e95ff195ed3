import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from facetrack.cli.evaluate import marks_of
from tests.processes import ROOT
from tests.scenes import carphone, centre, events, id_at, pair, stage
from tracker_core import Region, Tracker, TrackerOptions, load_models
from tracker_core.evaluation.scores import is_on


def run(frames, **options):
    tracker = Tracker(TrackerOptions(**options))
    return [tracker.update(frame) for frame in frames]


def noisy(image, count, sigma=4):
    rng = np.random.default_rng(0)
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return [
        (grey + rng.normal(0, sigma, grey.shape)).clip(0, 255).astype("u1") for _ in range(count)
    ]


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("method", ["collaborative", "factorial", "generic", "template"])
def test_every_method_holds_a_talking_head(method, grey):
    results = run([f[..., 1].copy() if grey else f for f in carphone()], method=method)
    assert events(results) == [("appeared", 1)]
    for result, reference in zip(results, run(carphone()), strict=True):
        assert is_on(*marks_of(result), *marks_of(reference))
        # Only the template, with nothing to anchor it, drifts about the face.
        assert method == "template" or id_at(result, *centre(reference.faces[0])) == 1
        assert sum(result.faces[0].pose.posterior.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("generic", "method"), [("adaboost", "collaborative"), ("svm", "factorial")]
)
def test_the_papers_classifiers_find_and_follow_a_face_alone(generic, method):
    tracker = Tracker(TrackerOptions(method=method), load_models(generic=generic))
    results = [tracker.update(stage(("astronaut", 200 + 3 * i, 170))) for i in range(40)]
    assert {id_at(results[i], 200 + 3 * i, 170) for i in range(10, 40)} == {1}
    face = results[-1].faces[0]
    assert (face.pose.view, face.angles.pitch, face.angles.roll) == ("frontal", None, None)


def test_template_keeps_the_pose_that_it_started_with():
    faces = [result.faces[0] for result in run(carphone(), method="template")]
    assert faces[0].angles == faces[-1].angles and faces[0].pose == faces[-1].pose


def test_mirrored_clip_gives_mirrored_yaw_and_roll():
    def angles(frames):
        return np.array(
            [(a.yaw, a.pitch, a.roll) for r in run(frames) for a in [r.faces[0].angles]]
        )

    plain, mirrored = angles(carphone()), angles([cv2.flip(frame, 1) for frame in carphone()])
    assert np.ptp(plain, axis=0).min() > 8
    assert np.abs(plain - mirrored * (-1, 1, -1)).mean(axis=0).max() < 3


@pytest.mark.parametrize("degrees", [-45, -20, 20, 45])
def test_clockwise_is_positive_roll(degrees):
    upright, rolled = (run([stage(("astronaut", 300, 180, 100, d))] * 3)[-1] for d in (0, degrees))
    change = rolled.faces[0].angles.roll - upright.faces[0].angles.roll
    assert change == pytest.approx(degrees, abs=7)


def test_interleaved_and_concurrent_trackers_give_what_each_gives_alone():
    clips = carphone()[:40], [stage(("hopper", 200 + 4 * i, 170)) for i in range(40)]
    alone, trackers = [run(clip) for clip in clips], (Tracker(), Tracker())
    for index in range(40):
        for tracker, clip, expected in zip(trackers, clips, alone, strict=True):
            assert tracker.update(clip[index]) == expected[index]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, clips)) == alone


@pytest.mark.parametrize("height", [20, 40, 200, 400])
def test_faces_from_tiny_to_taller_than_the_frame_are_found_at_the_start(height):
    (face,) = run([stage(("astronaut", 320, 180, height, 0))] * 3, min_face_px=20)[-1].faces
    assert face.box.height == pytest.approx(height, rel=0.25)


@pytest.mark.parametrize("pan", [0, 5])
def test_a_new_face_is_listed_within_three_tenths_of_a_second(pan):
    frames = [stage(*[("driver", 400, 200, 40, 0)] * (i >= 20)) for i in range(30)]
    results = run([np.roll(frame, pan * i, axis=1) for i, frame in enumerate(frames)])
    assert not results[19].faces and len(results[29].faces) == 1


def test_a_face_that_comes_without_motion_is_found():
    empty, full = stage(), stage(("astronaut", 320, 180))
    fading = [cv2.addWeighted(empty, 1 - share, full, share, 0) for share in np.linspace(0, 1, 400)]
    assert events(run(fading + [full] * 10, fps=2)) == [("appeared", 1)]


def test_a_still_face_gives_still_numbers():
    faces = [result.faces[0] for result in run(noisy(stage(("driver", 300, 180)), 120))[30:]]
    boxes = np.array([(*centre(face), face.box.width, face.box.height) for face in faces])
    assert boxes.std(axis=0).max() < 0.005 * boxes[0, 3]
    assert (
        np.std([(f.angles.yaw, f.angles.pitch, f.angles.roll) for f in faces], axis=0).max() < 0.5
    )


def test_a_quick_move_is_followed_without_lag():
    poses = [(200, 0)] * 20 + [(200 + 15 * i, 6 * i) for i in range(1, 6)] + [(275, 30)] * 30
    faces = [r.faces[0] for r in run([stage(("astronaut", x, 180, 80, d)) for x, d in poses])]
    assert centre(faces[24]) == pytest.approx(centre(faces[-1]), abs=4)
    assert faces[24].angles.roll == pytest.approx(faces[-1].angles.roll, abs=4)


def behind_a_board(left):
    image = stage(("astronaut", 320, 180))
    return cv2.rectangle(image, (left, 60), (left + 170, 360), (70, 60, 50), -1)


@pytest.mark.parametrize("lefts", [range(0, 500, 8), [0] * 20 + [235] * 20 + [0] * 5])
def test_face_keeps_its_id_while_a_board_hides_it(lefts):
    results = run([behind_a_board(left) for left in lefts])
    assert events(results) == [("appeared", 1)]
    assert "occluded" in {result.faces[0].state for result in results}
    assert id_at(results[-1], 320, 180) == 1


def test_face_stays_listed_while_it_passes_behind_a_pillar():
    frames = (stage(("astronaut", x, 180)) for x in range(120, 520, 5))
    results = run(cv2.rectangle(frame, (270, 0), (370, 360), (60, 60, 60), -1) for frame in frames)
    assert events(results) == [("appeared", 1)]
    assert results[40].faces[0].state == "occluded" and id_at(results[-1], 515, 180) == 1


def test_a_hidden_face_learns_nothing_and_is_not_listed_for_ever():
    tracker = Tracker()
    for left in [0] * 20 + [235]:
        tracker.update(behind_a_board(left))
    learned = tracker.snapshot()["learned:1"]
    assert events([tracker.update(behind_a_board(235)) for _ in range(130)]) == [("lost", 1)]
    assert tracker.snapshot()["learned:1"] == learned


@pytest.mark.parametrize("step", [1, 5])
@pytest.mark.parametrize("bounce", [False, True])
def test_two_faces_keep_their_ids_through_a_meeting(bounce, step):
    gaps = [abs(gap) if bounce else gap for gap in range(150, -151, -3 * step)]
    frames = [stage(("driver", 320 - gap, 175), ("astronaut", 320 + gap, 185)) for gap in gaps]
    results = run(frames, fps=30 / step)
    assert len(events(results)) == 2
    assert id_at(results[-1], 320 - gaps[-1], 175) == id_at(results[0], 170, 175)
    assert id_at(results[-1], 320 + gaps[-1], 185) == id_at(results[0], 470, 185)
    assert [face.state for face in results[len(gaps) // 2].faces].count("tracked") == 1


def visit(name, x, count=20):
    return [stage((name, x + i, 180)) for i in range(count)]


def test_a_face_returns_under_its_id_anywhere_and_a_stranger_does_not_take_it():
    gap = [stage()] * 45
    results = run(
        visit("astronaut", 150) + gap + visit("driver", 170) + gap + visit("astronaut", 480)
    )
    assert events(results) == [
        ("appeared", 1),
        ("lost", 1),
        ("appeared", 2),
        ("lost", 2),
        ("returned", 1),
    ]


@pytest.mark.parametrize(
    "names", [("astronaut", "driver"), ("driver", "hopper"), ("hopper", "astronaut")]
)
def test_an_id_does_not_pass_to_a_stranger_across_a_cut(names):
    results = run(visit(names[0], 300) + visit(names[1], 320))
    assert all(face.id == 2 for result in results[20:] for face in result.faces)
    assert id_at(results[-1], 340, 180) == 2


def test_a_face_seen_leaving_an_empty_wall_is_not_left_behind_as_occluded():
    results = run([stage()] * 20 + visit("astronaut", 150) + [stage()])
    assert results[-2].faces and not results[-1].faces


def test_a_forgotten_face_ends_with_its_summary_and_its_id_is_not_reused():
    results = run(
        visit("astronaut", 150, 30) + [stage()] * 70 + visit("astronaut", 150), remember_s=2
    )
    assert events(results) == [("appeared", 1), ("lost", 1), ("ended", 1), ("appeared", 2)]
    (summary,) = (event.summary for r in results for event in r.events if event.type == "ended")
    assert (summary.first_seen_ms, summary.last_seen_ms) == pytest.approx((0, 966.7))
    assert (summary.facing_s, summary.pose_s["frontal"]) == pytest.approx((1, 1), abs=0.01)
    assert 1 <= summary.in_view_s <= 2.1


def test_the_cap_on_faces_is_kept_and_reported():
    results = run([pair()] * 20, max_faces=1)
    assert all(len(result.faces) == 1 and result.capped for result in results)
    assert not run([pair()], max_faces=2)[0].capped


def test_an_ignored_region_starts_no_track():
    (face,) = run([pair()] * 10, ignore_regions=(Region(0, 0, 0.5, 1),))[-1].faces
    assert centre(face)[0] > 320


def test_faces_under_the_smallest_size_are_left_alone():
    image = stage(("astronaut", 150, 180, 50, 0), ("driver", 450, 180, 130, 0))
    assert len(run([image] * 5, min_face_px=100)[-1].faces) == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2), (7, 13, 3), (481, 643)])
def test_blank_and_noisy_frames_of_any_shape_hold_no_face(shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert not events(run([noise, noise * 0, noise, noise | 255]))


@pytest.mark.parametrize(
    "image", [np.zeros((9, 9)), np.zeros((9, 9, 2), "u1"), np.zeros((0, 9), "u1"), None]
)
def test_a_wrong_array_is_refused_by_name(image):
    with pytest.raises(ValueError, match="8-bit"):
        Tracker().update(image)


def test_nothing_compiles_after_warm_up_and_torch_is_never_imported():
    script = """
import gc, sys, numba
from tracker_core import Tracker, load_models
from tracker_core.warm_up import warm_up
from tests.scenes import carphone, stage
XS = range(99, -99, -6)
def count():
    kernels = (o for o in gc.get_objects() if type(o) is numba.core.registry.CPUDispatcher)
    ours = (k for k in kernels if "tracker_core" in k.py_func.__module__)
    return {k.py_func.__name__: len(k.signatures) for k in ours if k.signatures}
warm_up(load_models())
before, tracker = count(), Tracker()
crossing = [stage(("driver", 320 - x, 175), ("astronaut", 320 + x, 185)) for x in XS]
for index, frame in enumerate(carphone() + crossing + [stage()] * 40):
    tracker.update(frame, index // 2 if index < 4 else None)
    tracker.restore(tracker.snapshot()) if index == 50 else None
assert count() == before, set(count().items()) - set(before.items())
assert not {"torch", "fastapi", "redis"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_no_telemetry_is_left_on(tmp_path):
    script = "import tracker_core, numpy; tracker_core.Tracker().update(numpy.zeros((9, 9), 'u1'))"
    clean = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    subprocess.run([sys.executable, "-c", script], env=clean, check=True)
    assert not list(tmp_path.rglob("*Microsoft*"))
