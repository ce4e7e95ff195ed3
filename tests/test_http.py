import base64
import json
import re

import cv2
import httpx
import numpy as np
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis import checks

from tests.cameras import MjpegCamera
from tests.conftest import KEY
from tests.processes import ask, close_code, facetrack, wait_for
from tests.scenes import jpeg, pair

FRAME = jpeg(pair())


def test_a_result_has_the_documented_shape(server):
    response = server.http.post("/sessions")
    session = response.json()
    assert (
        response.status_code == 201 and session["stream_url"] == f"/sessions/{session['id']}/stream"
    )
    assert re.fullmatch(r"[\w-]{43}", session["token"]) and session["expires_in_s"] == 3600
    assert session["options"].items() >= {"method": "collaborative", "max_faces": 64}.items()
    with server.stream(session) as stream:
        assert stream.subprotocol == "facetrack"
        stream.send(FRAME)
        result = json.loads(stream.recv())
    face = result.pop("faces")[0]
    assert result == {
        "type": "result",
        "frame": 0,
        "timestamp_ms": 0,
        "tag": None,
        "dropped": 0,
        "width": 640,
        "height": 360,
        "capped": False,
        "events": [{"type": "appeared", "face_id": 1}, {"type": "appeared", "face_id": 2}],
    }
    assert list(face) == ["id", "state", "confidence", "box", "pose", "angles"]
    assert [*face["box"], *face["angles"]] == ["x", "y", "width", "height", "yaw", "pitch", "roll"]
    assert list(face["pose"]["posterior"]) == [
        "full_left",
        "half_left",
        "frontal",
        "half_right",
        "full_right",
    ]


@pytest.mark.parametrize("method", ["collaborative", "factorial"])
def test_posted_frames_and_streams_share_a_session(server, method):
    session = server.create(method=method)
    path = f"/sessions/{session['id']}"
    first = server.post(session, FRAME, tag="door", timestamp_ms=40).json()
    assert (first["frame"], first["tag"], first["timestamp_ms"]) == (0, "door", 40)
    with server.stream(session) as stream:
        assert not ask(stream, FRAME).events
        assert server.post(session, FRAME).status_code == 409
        assert server.http.get(path).json()["connected"]
    last = server.post(session, FRAME).json()
    info = server.http.get(path).json()
    assert (last["frame"], last["events"], info["frames"]) == (2, [], 3)
    assert info["faces"] == last["faces"] and len(info["summaries"]) == 2


def test_a_bad_posted_frame_gets_the_streams_error_body(server):
    session = server.create()
    for body, query, status, code in [
        (b"junk", {}, 422, "bad_image"),
        (bytes(2**24 + 1), {}, 413, "too_large"),
        (iter([bytes(2**20)] * 17), {}, 413, "too_large"),
        (FRAME, {"timestamp_ms": "nan"}, 422, "bad_message"),
    ]:
        response = server.post(session, body, **query)
        assert (response.status_code, response.json()["code"]) == (status, code)
    form = server.http.post(f"/sessions/{session['id']}/frames", files={"image": FRAME})
    assert "multipart" in form.json()["message"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"colour": 1}', 422, "colour"),
        ('{"fps": NaN}', 422, "fps"),
        ('{"max_faces": 65}', 422, "the limit is 64"),
        (
            '{"ignore_regions": [{"x": 300, "y": 0, "width": 1, "height": 1}]}',
            422,
            "ignore_regions.0.x",
        ),
        (b"\xff{", 422, "JSON"),
        (" " * 4097, 413, "4,096"),
    ],
)
def test_bad_options_are_refused_by_name(server, body, status, cause):
    response = server.http.post("/sessions", content=body)
    assert response.status_code == status and cause in response.json()["detail"]


def test_appearance_is_a_picture_of_five_views(server):
    session = server.create()
    server.post(session, FRAME)
    path = f"/sessions/{session['id']}/faces/%d/appearance.png"
    picture = cv2.imdecode(np.frombuffer(server.http.get(path % 1).content, "u1"), 0)
    assert picture.shape == (400, 480) and picture.std() > 20
    assert server.http.get(path % 3).status_code == 404


def test_delete_closes_the_stream_and_a_newer_stream_closes_the_older(server):
    session = server.create()
    with server.stream(session) as older:
        ask(older, FRAME)
        with server.stream(session) as newer:
            assert close_code(older) == 4409
            result = ask(newer, FRAME)
            assert (result.frame, result.events) == (1, [])
            assert server.http.delete(f"/sessions/{session['id']}").status_code == 204
            assert close_code(newer) == 4404
    assert server.http.get(f"/sessions/{session['id']}").status_code == 404
    with server.stream(session) as late:
        assert close_code(late) == 4404


def test_limits_paging_and_metrics(start_server):
    server = start_server(max_sessions=5, idle_timeout_s=1, max_image_bytes=100_000)
    sessions = [server.create() for _ in range(5)]
    assert server.http.post("/sessions").status_code == 429
    listed, cursor = [], ""
    while cursor is not None:
        page = server.http.get("/sessions", params={"limit": 2, "cursor": cursor}).json()
        listed, cursor = listed + [each["id"] for each in page["sessions"]], page["next_cursor"]
    assert listed == sorted(session["id"] for session in sessions)
    with server.stream(sessions[0]) as stream:
        ask(stream, b"")
        wait_for(lambda: ask(stream, FRAME) and server.metric("facetrack_faces") == 2)
        assert close_code(stream) == 4408
    assert server.metric("facetrack_errors_total") == 1
    assert server.metric("facetrack_frames_total") == server.metric("facetrack_frame_seconds_count")
    with server.stream(sessions[1]) as stream:
        stream.send(bytes(220_000))
        assert close_code(stream) in (1009, 1006)  # the reset can overtake the close frame


def test_the_key_opens_everything_and_a_token_only_its_session(keyed_server):
    mine, other = keyed_server.create(), keyed_server.create()

    def status(method, path, secret):
        headers = {"Authorization": f"bearer {secret}".encode()} if secret else {}
        return httpx.request(method, keyed_server.url + path, headers=headers).status_code

    path = f"/sessions/{mine['id']}"
    own_routes = [
        ("GET", ""),
        ("POST", "/frames"),
        ("GET", "/faces/1/appearance.png"),
        ("DELETE", ""),
    ]
    for secret in (None, "wröng", other["token"]):
        assert {status(method, path + tail, secret) for method, tail in own_routes} == {401}
        assert {status(method, "/sessions", secret) for method in ("GET", "POST")} == {401}
    assert status("GET", path, KEY) == status("GET", path, mine["token"]) == 200
    for details in (
        {"subprotocols": None},
        {"subprotocols": ["facetrack", f"bearer.{other['token']}"]},
    ):
        with keyed_server.stream(
            mine, additional_headers={"Authorization": f"Bearer {KEY}"}
        ) as good:
            ask(good, FRAME)
            with keyed_server.stream(mine, **details) as bad:
                assert close_code(bad) == 4401
            assert ask(good, FRAME).faces


def test_logs_are_json_with_no_secret_tag_or_pixel(keyed_server):
    session = keyed_server.create()
    keyed_server.post(session, FRAME, tag="private-tag")
    with keyed_server.stream(
        session | {"stream_url": session["stream_url"] + "?private-query"}
    ) as stream:
        ask(stream, json.dumps({"image": base64.b64encode(FRAME).decode()}))
    text = keyed_server.log.read_text()
    assert "stream opened" in [json.loads(line)["event"] for line in text.splitlines()]
    assert not [word for word in (KEY, session["token"], "private", "/9j/") if word in text]


def test_without_a_key_foreign_pages_and_hosts_are_refused(server):
    session = server.create()
    for headers in (
        {"Origin": "https://other.test"},
        {"Origin": "null"},
        {"Host": "other.test"},
        {"Host": "["},
    ):
        assert server.http.post("/sessions", headers=headers).status_code == 403
    assert server.http.post("/sessions", headers={"Origin": server.url}).status_code == 201
    with server.stream(session, origin="https://other.test") as stream:
        assert close_code(stream) == 4401


def test_only_allowed_origins_pass_a_preflight(keyed_server):
    def preflight(origin):
        asked = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization",
        }
        return keyed_server.http.options(
            "/sessions", headers={"Origin": origin, **asked}
        ).status_code

    assert (preflight("https://app.test"), preflight("https://other.test")) == (200, 400)


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["--host", "0.0.0.0"], {"api_key": ""}, "FACETRACK_API_KEY"),
        (["--host", "0.0.0.0"], {"api_key": " "}, "FACETRACK_API_KEY"),
        (["--workers", 2], {}, "FACETRACK_REDIS_URL"),
        ([], {"max_sessions": "many"}, "max_sessions"),
        ([], {"redis_url": "localhost"}, "redis://"),
        ([], {"webhook_url": "localhost/hook"}, "http://"),
        ([], {"webhook_secret": "not base64!"}, "whsec_"),
        ([], {"mqtt_url": "mqtt://localhost:port"}, "mqtt://"),
        ([], {"data_dir": __file__}, "FACETRACK_DATA_DIR"),
    ],
)
def test_unsafe_or_wrong_settings_stop_the_start(arguments, environment, cause):
    done = facetrack("serve", *arguments, **environment)
    assert done.returncode == 1 and cause in done.stderr and done.stderr.count("\n") == 1


@pytest.fixture
def camera_url():
    with MjpegCamera() as camera:
        yield camera.url


def test_generated_requests_get_documented_answers(keyed_server, camera_url):
    schema = schemathesis.openapi.from_url(f"{keyed_server.url}/openapi.json")
    checks.load_all_checks()
    names = ["not_a_server_error", "status_code_conformance", "response_schema_conformance"]
    operations = [result.ok() for result in schema.get_all_operations()]
    # The results of a camera never end, and the others are to find one that is not yet deleted.
    operations = [each for each in operations if not each.path.endswith("/results")]
    operations.sort(key=lambda each: (each.method != "put", each.method == "delete"))
    assert len(operations) >= 9
    for operation in operations:
        session = keyed_server.create()
        if "preview" in operation.path:
            wait_for(lambda: keyed_server.http.get("/cameras/generated/preview").is_success)

        @given(
            operation.as_strategy() | operation.as_strategy(schemathesis.GenerationMode.NEGATIVE)
            if operation.path.startswith(("/sessions", "/events", "/cameras"))
            else operation.as_strategy()
        )
        @settings(max_examples=25, suppress_health_check=list(HealthCheck))
        def probe(case):
            if "session_id" in (case.path_parameters or {}):
                case.path_parameters["session_id"] = session["id"]  # noqa: B023
            if "name" in (case.path_parameters or {}):
                case.path_parameters["name"] = "generated"
            if operation.method == "put":  # noqa: B023
                # The server would call whatever host a generated address named.
                case.body = (case.body if isinstance(case.body, dict) else {}) | {"url": camera_url}
            headers = {"Authorization": f"Bearer {KEY}"}
            case.call_and_validate(headers=headers, checks=checks.CHECKS.get_by_names(names))

        probe()
