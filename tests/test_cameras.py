"""One server's cameras: adding them, watching them, and all that can go wrong with one."""

import base64
import csv
import io
import itertools
import json
import signal
import time

import cv2
import numpy as np
import pytest

from benchmarks.rtsp import encode
from tests.cameras import PASSWORD, Camera, Mediamtx, MjpegCamera, reply, talking, web_server
from tests.processes import Endpoint, Server, close_code, free_port, wait_for
from tests.relays import private_tls
from tests.scenes import carphone, jpeg

EVERYWHERE = [[0, 0], [1, 0], [1, 1], [0, 1]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its time-out is longer than the 2 s that mediamtx takes to refuse a password."""
    folder = tmp_path_factory.mktemp("cameras")
    settings = {"api_key": "key", "camera_timeout_s": 3, "log_level": "debug", "max_cameras": 16}
    with Server(folder, **settings) as started:
        yield started


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    frames = carphone()[:30] + carphone()[30:0:-1]
    return encode(tmp_path_factory.mktemp("clip") / "talking.mp4", frames, preset="ultrafast")


@pytest.fixture
def mediamtx(tmp_path):
    with Mediamtx(tmp_path) as started:
        yield started


def size_of(image):
    return cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR).shape[1::-1]


def test_an_rtsp_camera_is_tracked_watched_and_counted(server, mediamtx, clip):
    options = {"zones": {"shop": EVERYWHERE}, "targets": {"door": {"yaw": [80, 90]}}}
    with (
        mediamtx.publish(clip, "door"),
        Camera(server, mediamtx.url("door"), options=options) as camera,
    ):
        info = camera.until("up", faces=1)
        assert (info["url"], info["width"]) == (f"rtsp://127.0.0.1:{mediamtx.port}", 352)
        assert camera.name in [
            each["name"] for each in server.http.get("/cameras").json()["cameras"]
        ]
        with camera.results() as one, camera.results() as other:
            first = list(itertools.islice(one, 20))
            assert first[-1] in itertools.islice(other, 20)
        assert 0 <= time.time() - first[-1]["timestamp_ms"] / 1000 < 10
        assert size_of(camera.get("/preview.jpg").content) == (352, 288)
        preview = camera.get("/preview", width=176).json()
        assert size_of(base64.b64decode(preview["image"].partition(",")[2])) == (176, 144)
        assert preview["result"]["faces"][0]["id"] == info["faces"][0]["id"]

        (stream,) = server.http.get("/sessions?connected=true").json()["sessions"]
        assert (stream["id"], stream["camera"]) == (info["session"], camera.name)
        assert [each["face_id"] for each in stream["in_view"]] == [1]
        wait_for(lambda: camera.total("zones", "shop", "visits"))
        assert server.http.delete(camera.path).status_code == 204
        assert camera.get().status_code == server.info(stream).status_code == 404
        assert camera.story() == ["camera_up", "appeared", "ended"]
        summary = camera.events()[-1]["summary"]
        assert camera.total("visits") == 1 and camera.total("targets", "door", "seconds") == 0
        assert camera.total("in_view_s") == summary["in_view_s"] <= camera.total("observed_s")
        assert camera.total("zones", "shop", "seconds") == summary["zones"]["shop"] > 1

        download = server.http.get(f"{camera.path}/totals", headers={"Accept": "text/csv"})
        assert download.text == camera.get("/totals", format="csv").text
        rows = list(csv.DictReader(io.StringIO(download.text)))
        assert len(rows) == 25 and sum(int(row["zone:shop:visits"]) for row in rows) == 1
        assert camera.put(url="http://127.0.0.1:1").status_code == 201
        assert camera.total("visits") == 1
    assert camera.get("/totals").status_code == 404
    with Camera(server, "http://127.0.0.1:1", camera.name) as anew:
        assert anew.total("visits") == anew.total("observed_s") == 0


def test_a_camera_may_be_down_at_first_stall_reboot_and_change(server, mediamtx, clip, tmp_path):
    larger = [cv2.resize(frame, (528, 432)) for frame in carphone()[:30]]
    other_clip = encode(tmp_path / "other.mp4", larger + larger[::-1], codec="mpeg4")
    mediamtx.stop()
    with Camera(server, mediamtx.url("door")) as camera:
        camera.until("down", "refused")
        assert "refused" in camera.get("/preview.jpg").json()["detail"]
        mediamtx.start()
        camera.until("down", "not found")
        with mediamtx.publish(clip, "door"):
            camera.until("up", faces=1)
            mediamtx.process.send_signal(signal.SIGSTOP)
            assert camera.until("down", "timed out")["faces"] == []
            mediamtx.stop()
        mediamtx.start()
        with mediamtx.publish(other_clip, "door"):
            assert camera.until("up", faces=1)["width"] == 528
            statuses = [each for each in camera.events() if each["face_id"] is None]
    assert [each["type"] for each in statuses] == ["camera_down", "camera_up"] * 2
    assert "refused" in statuses[0]["error"] and "timed out" in statuses[2]["error"]


def test_a_password_is_told_to_nobody_but_the_camera(server, mediamtx, clip):
    secrets = {
        mediamtx.url("door", f"not-{PASSWORD}"): "wrong password",
        f"http://127.0.0.1:1/video?user=admin&pwd={PASSWORD}": "refused",
        f"rtsp://127.0.0.1:1/user=admin_password={PASSWORD}_channel=1": "refused",
        mediamtx.url("door"): "",
    }
    said = []
    with mediamtx.publish(clip, "door"), Camera(server, "http://127.0.0.1:1") as camera:
        for url, cause in secrets.items():
            said += [camera.put(url=url).text, str(camera.until("down" if cause else "up", cause))]
            said += [camera.get("/preview").text, server.http.get("/cameras").text]
        for body in ({"url": [PASSWORD]}, {"url": f"rtsp://a:{PASSWORD}#@127.0.0.1"}, PASSWORD):
            refused = server.http.put(camera.path, json=body)
            assert refused.status_code == 422
            said.append(refused.text)
        said += [server.http.get(path).text for path in ("/metrics", "/sessions", "/events")]
    assert "s3cret" not in "".join(said) + server.log.read_text()
    assert not any(b"s3cret" in path.read_bytes() for path in server.folder.glob("data/*"))


@pytest.mark.parametrize(
    "url",
    [
        "/etc/passwd",
        "file:///etc/passwd",
        "concat:http://127.0.0.1:1|file:///etc/passwd",
        "subfile,,start,0,end,0,,:http://127.0.0.1:1",
        "tcp://127.0.0.1:1",
        "0",
        "rtsp://",
        "rtsp://localhost:1/rest-of-a-password@127.0.0.1:1/",
        "http://127.0.0.1:99999/",
        "http://127.0.0.1:1/\r\nHost: other",
    ],
)
def test_only_rtsp_and_http_addresses_are_taken(server, url):
    response = server.http.put("/cameras/bad", json={"url": url})
    assert response.status_code == 422 and response.json()["detail"].startswith("url: ")


def test_no_redirect_or_playlist_leads_to_a_local_file(server, tmp_path):
    local = encode(tmp_path / "local.ts", carphone()[:30], preset="ultrafast")
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n".format
    pages = {
        "/file.m3u8": playlist(local.as_uri()),
        "/path.m3u8": playlist(f"file:{local}"),
        "/crypto.m3u8": playlist(f"crypto+{local.as_uri()}"),
        "/nested.m3u8": f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{tmp_path.as_uri()}/local.m3u8\n",
        "/list.ffconcat": f"ffconcat version 1.0\nfile '{local.as_uri()}'\n",
        "/login.html": "<html>Sign in</html>",
        "/honest.m3u8": playlist("segment.ts"),
    }
    (tmp_path / "local.m3u8").write_text(playlist("local.ts"))

    def answer(request):
        if request.path in pages:
            return reply(request, body=pages[request.path].encode())
        if request.path == "/segment.ts":
            return reply(request, body=local.read_bytes())
        reply(request, 302, Location=local.as_uri() if request.path == "/away" else "/honest.m3u8")

    with web_server(answer) as site:
        for path in (*pages, "/away", "/moved.m3u8"):
            with Camera(server, site + path) as camera:
                if path in ("/honest.m3u8", "/moved.m3u8"):
                    camera.until("up", faces=1)
                else:
                    camera.until("down")
                    assert camera.story() == ["camera_down"], path


def test_a_frozen_picture_earns_no_seconds_and_its_faces_end(server):
    with MjpegCamera() as source, Camera(server, source.url, options={"remember_s": 4}) as camera:
        camera.until("up", faces=1)
        began, source.jpegs = time.time(), talking()[:1]
        camera.until("down", "frozen")
        wait_for(lambda: "ended" in camera.story())
        up, appeared, _, ended = camera.events()
        assert time.time() - began > 3.5 and camera.get("/preview.jpg").is_success
        moved_s = began - np.datetime64(up["time"][:-1]).astype(float) / 1000
        assert ended["summary"]["facing_s"] <= camera.total("observed_s") < moved_s + 1
        source.jpegs = talking()
        assert camera.until("up", faces=1)["faces"][0]["id"] > appeared["face_id"]


def test_a_camera_may_change_its_size_or_send_what_is_no_picture(server):
    with MjpegCamera() as source, Camera(server, source.url) as camera:
        camera.until("up", faces=1)
        source.jpegs = [jpeg(cv2.resize(frame, (704, 576))) for frame in carphone()[:10]]
        wait_for(lambda: camera.info()["width"] == 704)
        source.jpegs = [each[:700] for each in talking()]
        camera.until("down", "undecodable")
        source.jpegs = talking()
        assert camera.until("up", faces=1)["faces"][0]["id"] == 1


def test_an_address_that_gives_one_picture_is_asked_again_and_again(server):
    jpegs = itertools.cycle(talking())
    with (
        web_server(lambda each: reply(each, body=next(jpegs), Content_Type="image/jpeg")) as site,
        Camera(server, f"{site}/snapshot.jpg") as camera,
    ):
        wait_for(lambda: camera.total("in_view_s") > 1)
        assert camera.story() == ["camera_up", "appeared"]


def test_max_fps_thins_the_frames_and_not_the_seconds(server, mediamtx, clip):
    with (
        mediamtx.publish(clip, "door"),
        MjpegCamera() as source,
        Camera(server, mediamtx.url("door"), max_fps=3) as h264,
        Camera(server, source.url, max_fps=3) as mjpeg,
        h264.results() as h264_results,
        mjpeg.results() as mjpeg_results,
    ):
        for camera, results in ((h264, h264_results), (mjpeg, mjpeg_results)):
            first, *_, last = itertools.islice(results, 8)
            assert last["timestamp_ms"] - first["timestamp_ms"] > 2000
            assert last["frame"] - first["frame"] > 25
            server.http.delete(camera.path)
            summary = camera.events()[-1]["summary"]
            seen_s = (summary["last_seen_ms"] - summary["first_seen_ms"]) / 1000
            assert summary["in_view_s"] == pytest.approx(seen_s, abs=0.4)


def test_a_private_certificate_is_refused_unless_the_operator_says_otherwise(server, tmp_path):
    with (
        MjpegCamera(tls=private_tls(tmp_path / "ca.pem")) as source,
        Camera(server, source.url) as camera,
    ):
        camera.until("down", "verify_tls")
        camera.put(verify_tls=False)
        camera.until("up")
        assert camera.put(max_fps=5).json()["verify_tls"] is False


def test_a_camera_is_edited_without_its_address_and_lets_go_when_removed(server):
    with MjpegCamera() as source:
        with Camera(server, f" {source.url.replace('http', 'HTTP')}\n") as camera:
            before = camera.until("up", faces=1)
            same = camera.put(url=before["url"], options=before["options"])
            assert (same.status_code, same.json()["since"]) == (200, before["since"])
            assert server.http.put(camera.path).status_code == 422
            assert camera.put(max_fps=10).json()["status"] == "connecting"
            assert camera.until("up", faces=1)["session"] == before["session"]
            camera.put(options={"zones": {"shop": EVERYWHERE}})
            after = camera.until("up", faces=1)
            assert after["session"] != before["session"] and after["max_fps"] is None
            assert server.story({"id": before["session"]})[-1] == ("ended", 1)

            session = {"id": after["session"], "token": "key"}
            assert server.post(session, talking()[0]).status_code == 409
            with server.stream(session | {"stream_url": f"/sessions/{session['id']}/stream"}) as s:
                assert close_code(s) == 4409
            server.delete(session)
            wait_for(lambda: camera.until("up", faces=1)["session"] != session["id"])
            with camera.results() as results:
                server.http.delete(camera.path)
                assert len(list(results)) < 100
        wait_for(lambda: not source.watchers)


def test_cameras_take_the_key_and_have_limits(server):
    url = f"http://127.0.0.1:{free_port()}"
    for suffix in ("", "/a", "/a/totals", "/a/results", "/a/preview", "/a/preview.jpg"):
        assert Endpoint(server.url, "wrong").http.get(f"/cameras{suffix}").status_code == 401
        assert server.http.get(f"/cameras{suffix}").status_code == (404 if suffix else 200)
    for method in ("PUT", "DELETE"):
        assert Endpoint(server.url).http.request(method, "/cameras/a").status_code == 401
    for name, body in (
        ("a b", {"url": url}),
        ("a", {"max_fps": 5}),
        ("a", {"url": url, "max_fps": 0}),
    ):
        assert server.http.put(f"/cameras/{name}", json=body).status_code == 422
    puts = [server.http.put(f"/cameras/n{n}", content=json.dumps({"url": url})) for n in range(17)]
    assert [each.status_code for each in puts] == [201] * 16 + [429]
    wait_for(lambda: server.metric('facetrack_cameras{status="down"}') == 16)
    deleted = [server.http.delete(f"/cameras/n{n}").status_code for n in range(17)]
    assert deleted == [204] * 16 + [404]
