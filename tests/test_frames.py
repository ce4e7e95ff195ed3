"""Frames as cameras and browsers send them, and as they go wrong, over a real socket."""

import base64
import io
import json
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from facetrack import frames
from facetrack.errors import BadFrame
from facetrack.settings import Settings
from tests.processes import ask, receive
from tests.scenes import centre, events, id_at, jpeg, pair
from tracker_core import Tracker

CLEAN = jpeg(pair())
# What to do to an upright picture so that each EXIF orientation undoes it.
UNDOING = {1: None, 2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}


def saved(kind="JPEG", mode="RGB", orientation=1, zoom=1, **details):
    picture = Image.fromarray(cv2.resize(pair(), None, fx=zoom, fy=zoom)[..., ::-1]).convert(mode)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    if UNDOING[orientation] is not None:
        picture = picture.transpose(UNDOING[orientation])
    picture.save(file, kind, exif=exif, **details)
    return file.getvalue()


def without_huffman_tables(data):
    while 0 < (at := data.find(b"\xff\xc4")) < data.find(b"\xff\xda"):
        data = data[:at] + data[at + 2 + int.from_bytes(data[at + 2 : at + 4]) :]
    return data


def declaring(width, height):
    at = CLEAN.index(b"\xff\xc0") + 5
    return CLEAN[:at] + struct.pack(">HH", height, width) + CLEAN[at + 4 : 700]


def as_text(prefix="", encode=base64.b64encode):
    return json.dumps({"image": prefix + encode(CLEAN).decode()})


ORDINARY = {
    "grey": saved(mode="L"),
    "progressive": saved(progressive=True),
    "cmyk": saved(mode="CMYK"),
    "low quality": saved(quality=20),
    "no huffman tables": without_huffman_tables(CLEAN),
    "vendor bytes": CLEAN + b"\0vendor\xff\xd8" * 20,
    **{f"orientation {number}": saved(orientation=number) for number in UNDOING},
    "png with alpha": saved("PNG", "RGBA"),
    "png with a palette": saved("PNG", "P"),
    "turned png": saved("PNG", orientation=6),
    "16-bit png": cv2.imencode(".png", pair().astype(np.uint16) * 257)[1].tobytes(),
    "webp": saved("WEBP"),
    "turned webp": saved("WEBP", orientation=8),
    "base64": as_text(),
    "wrapped base64": as_text(encode=base64.encodebytes),
    "unpadded base64url": as_text(encode=lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")),
    "data url": as_text("data:image/jpeg;base64,"),
}
BAD = {
    "empty": (b"", "bad_image", "empty"),
    "cut short": (CLEAN[: len(CLEAN) // 2], "bad_image", "cut short"),
    "cut in the header": (CLEAN[:30], "bad_image", "cut short"),
    "cut png": (saved("PNG")[:5000], "bad_image", "cut short"),
    "not an image": (b"<html>401</html>", "bad_image", "not a JPEG"),
    "another format": (saved("BMP"), "bad_image", "not a JPEG"),
    "huge picture": (declaring(16000, 16000), "too_large", "16000x16000"),
    "too many bytes": (CLEAN + bytes(2**24), "too_large", "16,777,216"),
    "bad base64": ('{"image": "é"}', "bad_image", "base64"),
    "bad json": ("{oops", "bad_message", "JSON"),
    "not an object": ("[1]", "bad_message", "object"),
    "nan": ('{"timestamp_ms": NaN}', "bad_message", "timestamp_ms"),
    "infinity": ('{"timestamp_ms": 1e999}', "bad_message", "timestamp_ms"),
    "misspelt": ('{"timestamp": 1}', "bad_message", "timestamp"),
    "long tag": (json.dumps({"tag": "x" * 257}), "bad_message", "257"),
}


def answers(server, *messages):
    with server.stream(server.create()) as stream:
        return [ask(stream, message) for message in messages]


def assert_same_faces(result, expected, zoom=1):
    faces, wanted = (sorted(each.faces, key=centre) for each in (result, expected))
    assert len(faces) == len(wanted) == 2
    for face, other in zip(faces, wanted, strict=True):
        assert np.divide(centre(face), zoom) == pytest.approx(centre(other), abs=4)
        assert face.box.height / zoom == pytest.approx(other.box.height, rel=0.08)
        assert face.angles.yaw == pytest.approx(other.angles.yaw, abs=6)


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_frame_gives_the_clean_result(server, name):
    result = answers(server, ORDINARY[name])[0]
    assert (result.width, result.height) == (640, 360)
    assert_same_faces(result, answers(server, CLEAN)[0])


@pytest.mark.parametrize(("zoom", "orientation"), [(0.773, 1), (3.003, 6), (6.01, 1)])
def test_ids_carry_over_a_change_to_an_odd_resolution(server, zoom, orientation):
    results = answers(server, CLEAN, CLEAN, *[saved(zoom=zoom, orientation=orientation)] * 2, CLEAN)
    assert (results[2].width, results[2].height) == (round(640 * zoom), round(360 * zoom))
    assert not events(results[1:])
    assert_same_faces(results[3], results[1], zoom)


def test_timestamps_that_repeat_jump_or_go_back_change_no_id(server):
    stamps = [1000, 1033, 1033, 1033, 1.8e12, 1.8e12 + 33, 0, 33, -5]
    with server.stream(server.create()) as stream:
        results = [ask(stream, CLEAN, timestamp_ms=stamp) for stamp in stamps]
    assert [result.timestamp_ms for result in results] == stamps and not events(results[1:])
    assert len({id_at(result, 180, 170) for result in results}) == 1
    assert_same_faces(results[-1], results[1])


@pytest.mark.parametrize("name", BAD)
def test_a_bad_frame_gets_its_cause_and_changes_no_track(server, name):
    message, code, cause = BAD[name]
    _, error, after = answers(server, CLEAN, message, CLEAN)
    assert (error.type, error.code) == ("error", code) and cause in error.message
    assert (error.frame, after.frame) == ((None, 1) if code == "bad_message" else (1, 2))
    assert after.faces == answers(server, CLEAN, CLEAN)[1].faces


@pytest.mark.parametrize("tag", ['"}\n<script>\u2028\0🙂', 17])
def test_a_label_belongs_to_the_next_frame_alone(server, tag):
    with server.stream(server.create(fps=10)) as stream:
        assert ask(stream, b"", tag=tag).tag == tag
        assert ask(stream, CLEAN, tag=tag, timestamp_ms=500).tag == tag
        stream.send(CLEAN)
        plain = receive(stream)
    assert (plain.tag, plain.timestamp_ms) == (None, 600)


def test_a_bad_label_can_refuse_its_own_frame(server):
    session = server.create()
    session["stream_url"] += "?bad_label=refuse"
    with server.stream(session) as stream:
        refused, following = ask(stream, CLEAN, tag="x" * 300), ask(stream, CLEAN)
    assert (refused.frame, refused.code) == (0, "bad_message")
    assert (following.frame, len(following.events)) == (1, 2)


values = (
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.lists(st.integers())
)
objects = st.dictionaries(st.sampled_from(["tag", "timestamp_ms", "image", "x"]), values)


@given(st.text() | objects.map(json.dumps))
def test_any_text_is_a_message_or_a_short_refusal(text):
    try:
        message = frames.read_message(text, Settings())
    except BadFrame as error:
        assert error.code == "bad_message" and len(frames.refuse(error).model_dump_json()) < 600
    else:
        assert message.timestamp_ms is None or np.isfinite(message.timestamp_ms)


@given(
    st.sampled_from(["grey", "orientation 6", "webp", "turned png"]),
    st.integers(0, 260),
    st.binary(max_size=4),
)
def test_any_damage_to_a_header_is_answered(name, at, junk):
    data = ORDINARY[name][:at] + junk + ORDINARY[name][at + len(junk) :]
    settings = Settings(max_image_pixels=10**6)
    try:
        assert frames.open_image(data, Tracker(), settings).decode().pixels.size
    except BadFrame as error:
        assert error.code in ("bad_image", "too_large")
