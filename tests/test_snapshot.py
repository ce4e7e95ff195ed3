import zlib

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.processes import ROOT, ask
from tests.scenes import carphone, events, id_at, jpeg, pair, stage
from tracker_core import Tracker, TrackerOptions
from tracker_core.arrays import Doubles, Floats, Ints
from tracker_core.identity.track import Track
from tracker_core.snapshot import Header, pack, unpack

# Every field of a session's Redis hash, written by version 1. Never regenerate it.
VERSION_1 = ROOT / "tests/fixtures/session-v1.msgpack"


def tracked(method="collaborative"):
    tracker = Tracker(TrackerOptions(method=method))
    for _ in range(15):
        tracker.update(pair())
    return tracker


@pytest.fixture(scope="module")
def blobs():
    return tracked().snapshot()


@pytest.mark.parametrize("method", ["collaborative", "factorial", "generic", "template"])
def test_a_restored_tracker_is_the_same_and_carries_on(method):
    first, second = tracked(method), Tracker(TrackerOptions(method=method))
    assert second.restore(first.snapshot()) == []
    assert second.snapshot() == first.snapshot() and second.summaries() == first.summaries()
    result = second.update(pair())
    assert not result.events and id_at(result, 180, 170) == id_at(first.update(pair()), 180, 170)


@pytest.mark.parametrize("later", [30, 60, 90, 119])
@pytest.mark.parametrize("shift", [0, 90])
def test_a_face_keeps_its_id_on_the_first_frame_after_a_stale_snapshot(later, shift):
    first, second = Tracker(), Tracker()
    for frame in carphone()[:15]:
        first.update(frame)
    second.restore(first.snapshot(), next_id=1000)
    results = [second.update(np.roll(frame, shift, axis=1)) for frame in carphone()[later:]]
    assert not events(results)
    assert [(face.id, face.state) for face in results[0].faces] == [(1, "tracked")]


def test_a_face_takes_under_100_kb(blobs):
    assert len(blobs["face:1"]) + len(blobs["learned:1"]) + 24 * 96 * 4 < 100_000


def test_unchanged_appearance_is_not_packed_again():
    tracker = tracked()
    names, time = set(tracker.snapshot()), tracker.time
    tracker.update(stage(("astronaut", 180, 170)))
    learned = [blob for name, blob in tracker.snapshot(time, names).items() if "learned" in name]
    assert sorted(map(bool, learned)) == [False, True]


@given(
    st.sampled_from(["face:1", "learned:1"]), st.integers(0, 1500), st.integers(0, 7), st.booleans()
)
def test_a_damaged_face_is_dropped_and_reported_and_the_rest_stays(blobs, name, at, bit, cut):
    blob = bytearray(blobs[name])
    blob[at] ^= 1 << bit
    tracker = Tracker()
    (problem,) = tracker.restore(blobs | {name: bytes(blob[:at] if cut else blob)})
    assert problem.startswith("face:1") and [face.id for face in tracker.faces()] == [2]
    assert tracker.next_id == 3


@given(
    st.sampled_from(["header", "face:1", "learned:1"]), st.integers(5, 120), st.binary(max_size=6)
)
def test_junk_under_a_right_checksum_is_read_or_reported(blobs, name, at, junk):
    body = blobs[name][5:at] + junk + blobs[name][at + len(junk) :]
    tracker = Tracker()
    problems = tracker.restore(
        blobs | {name: b"\1" + zlib.crc32(body).to_bytes(4, "little") + body}
    )
    assert problems or len(tracker.faces()) == 2


def test_arrays_of_the_wrong_shape_never_reach_compiled_code(blobs):
    track = unpack(blobs["face:1"], Track)
    track.motion.template = np.zeros(3, "f")
    assert "wrong shapes" in Tracker().restore(blobs | {"face:1": pack(track)})[0]


def test_faces_keep_their_ids_when_the_weights_change(blobs):
    header, tracker = unpack(blobs["header"], Header), Tracker()
    header.embedder = "other"
    assert "other embedder" in tracker.restore(blobs | {"header": pack(header)})[0]
    results = [tracker.update(pair()) for _ in range(20)]
    assert not events(results) and len(results[-1].faces) == 2


def test_a_version_1_session_opens_whole(redis_server, start_server):
    session = {"id": "1" * 32, "token": "", "stream_url": f"/sessions/{'1' * 32}/stream"}
    fields = msgspec.msgpack.decode(VERSION_1.read_bytes())
    redis_server.client.hset(f"facetrack:{{{session['id']}}}", mapping=fields)
    server = start_server(redis_url=redis_server.url)
    info = server.http.get(f"/sessions/{session['id']}").json()
    assert (info["frames"], info["options"]["remember_s"]) == (30, 60)
    assert info["summaries"][0]["in_view_s"] == pytest.approx(1)
    assert server.http.get(f"/sessions/{session['id']}/faces/1/appearance.png").status_code == 200
    with server.stream(session) as stream:
        result = ask(stream, jpeg(stage(("astronaut", 180, 170))))
    assert (result.frame, id_at(result, 180, 170), result.events) == (30, 1, [])
    assert server.metric("facetrack_unreadable_state_total") == 0


def test_arrays_come_back_with_their_own_element_type():
    class Record(msgspec.Struct):
        single: Floats
        double: Doubles
        whole: Ints

    arrays = [np.arange(6, dtype=kind).reshape(2, 3) for kind in ("f4", "f8", "i8")]
    read = msgspec.structs.astuple(unpack(pack(Record(*arrays)), Record))
    assert [(a.dtype, a.tolist()) for a in read] == [(a.dtype, a.tolist()) for a in arrays]
