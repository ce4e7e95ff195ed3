"""Zones and targets, in the library and in a session."""

import cv2
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from facetrack import Face, Target, Tracker, TrackerOptions
from tests.scenes import jpeg, pair, stage
from tracker_core.places import contains, places_of
from tracker_core.results import Angles, Box, Pose

LEFT = [(0, 0), (0.5, 0), (0.5, 1), (0, 1)]
RIGHT = [(0.5, 0), (1, 0), (1, 1), (0.5, 1)]
ZONES = {"left": LEFT, "right": RIGHT}
POINTS = st.tuples(st.integers(0, 64), st.integers(0, 64))


@given(st.lists(POINTS, min_size=3, max_size=12), POINTS)
def test_a_polygon_contains_what_opencv_says(corners, point):
    side = cv2.pointPolygonTest(np.array(corners, np.int32), point, False)
    assume(side != 0)
    assert contains(corners, *point) == (side > 0)


@given(st.floats(0.001, 0.999), st.floats(0.1, 0.9), st.floats(0.1, 0.9))
def test_a_point_on_a_shared_edge_is_in_one_zone(y, top, bottom):
    edge, x = [(top, 0), (bottom, 1)], top + y * (bottom - top)
    halves = [(0, 0), *edge, (0, 1)], [(1, 0), (1, 1), *edge[::-1]]
    assert sum(contains(half, x, y) for half in halves) == 1


@pytest.mark.parametrize(
    ("x", "state", "angles", "zone", "looks"),
    [
        (10, "tracked", (30, 0), "left", {"screen", "any"}),
        (-30, "tracked", (55, 25), "left", {"screen", "any"}),
        (10, "tracked", (30, None), "left", {"screen", "any"}),
        (10, "tracked", (30, 26), "left", {"any"}),
        (10, "tracked", (-30, 0), "left", set()),
        (10, "occluded", (30, 0), "left", set()),
        (120, "tracked", (30, 0), "right", {"any"}),
    ],
)
def test_a_look_needs_a_seen_face_its_angles_and_its_zone(x, state, angles, zone, looks):
    targets = {"screen": Target((20, 55), (-10, 25), "left"), "any": Target((20, 55))}
    face = Face(1, state, 1, Box(x, 40, 20, 20), Pose("frontal", {}), Angles(*angles, 0))
    places = places_of(face, 100, 100, ZONES, targets)
    assert [name for name, inside in places.zones.items() if inside] == [zone]
    assert {name for name, looking in places.targets.items() if looking} == looks


def test_a_walk_is_shared_between_zones_across_a_restore():
    targets = {"ahead": {"yaw": [-30, 30], "zone": "right"}, "aside": Target((50, 90))}
    options = TrackerOptions(fps=10, zones=ZONES, targets=targets)
    tracker = Tracker(options)
    for step in range(40):
        tracker.update(stage(("astronaut", 245 + 8 * step, 180)))
        if step == 20:
            blobs, tracker = tracker.snapshot(), Tracker(options)
            assert tracker.restore(blobs) == []
    (summary,) = tracker.summaries()
    assert summary.zones == pytest.approx({"left": 1, "right": 3}, abs=0.25)
    assert sum(summary.zones.values()) == pytest.approx(summary.in_view_s, abs=0.002)
    assert summary.targets == {"ahead": summary.zones["right"], "aside": 0}


def test_a_session_reports_zones_and_targets_in_summaries_and_the_log(server):
    name = '=Käse, "vorn" <b>'
    targets = {"camera": {"yaw": [-45, 45], "pitch": [-45, 45], "zone": name}}
    session = server.create(zones={name: LEFT}, targets=targets)
    for step in range(11):
        answer = server.post(session, jpeg(pair()), timestamp_ms=100 * step).json()
    left = min(answer["faces"], key=lambda face: face["box"]["x"])["id"]
    summaries = server.info(session).json()["summaries"]
    for each in summaries:
        seconds = each["in_view_s"] if each["face_id"] == left else 0
        assert (each["zones"], each["targets"]) == ({name: seconds}, {"camera": seconds})
    server.delete(session)
    logged = [each["summary"] for each in server.events(session=session["id"]) if each["summary"]]
    assert len(logged) == 2 and [s["zones"] for s in logged] == [s["zones"] for s in summaries]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"zones": {"a": [[0, 0], [640, 0], [640, 480]]}}, "fractions of the frame"),
        ({"zones": {"a": [[0, 0], [0.1, 0.1], [0.3, 0.3]]}}, "not in one line"),
        ({"zones": {"a": []}}, "3 items|three corners"),
        ({"targets": {"a": {"yaw": [55, 20]}}}, "least, greatest"),
        ({"targets": {"a": {"yaw": [0, 9], "zone": "till"}}}, "zone 'till'"),
    ],
)
def test_a_bad_zone_or_target_is_refused_with_its_cause(server, options, cause):
    with pytest.raises(ValueError, match=cause):
        TrackerOptions(**options)
    response = server.http.post("/sessions", json=options)
    assert response.status_code == 422
    assert any(each in response.json()["detail"] for each in cause.split("|"))
