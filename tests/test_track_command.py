import csv
import http.server
import json
import shutil
import signal
import subprocess
import sys
import threading
import time

import av
import cv2
import numpy as np
import pytest

from facetrack.video.containers import redact
from facetrack.video.sources import open_source
from tests.conftest import KEY
from tests.processes import FACETRACK, facetrack, free_port, wait_for
from tests.scenes import CARPHONE, carphone, jpeg, pair, stage
from tests.videos import set_display_matrix, write_video
from tracker_core.models import SHIPPED_WEIGHTS


def read_lines(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def read_video(path):
    return [frame.pixels for frame in open_source(str(path), colour=True).frames]


def test_a_video_gives_every_output(tmp_path):
    options = ["--output=o.jsonl", "--render=o.mp4", "--plot=o.png", "--summary=o.json"]
    done = facetrack("track", CARPHONE, *options, cwd=tmp_path)
    results = read_lines(tmp_path / "o.jsonl")
    assert done.returncode == 0 and "4.0s" in done.stdout
    assert [result["frame"] for result in results] == list(range(120))
    assert {face["id"] for result in results for face in result["faces"]} == {1}
    assert json.loads((tmp_path / "o.json").read_text())[0]["in_view_s"] == pytest.approx(
        4, abs=0.1
    )
    assert (
        cv2.imread(str(tmp_path / "o.png")).std() > 0 and len(read_video(tmp_path / "o.mp4")) == 120
    )
    with av.open(str(tmp_path / "o.mp4")) as rendered:
        codec = rendered.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert rendered.duration / 1e6 == pytest.approx(4, abs=0.1)


def test_a_recording_that_was_cut_short_is_tracked_as_far_as_it_goes(tmp_path):
    facetrack("track", CARPHONE, "--render=whole.mp4", cwd=tmp_path)
    whole = (tmp_path / "whole.mp4").read_bytes()
    (tmp_path / "half.mp4").write_bytes(whole[: len(whole) // 2])
    done = facetrack("track", "half.mp4", "--output=o.jsonl", cwd=tmp_path)
    assert "cut short" in done.stderr and 20 < len(read_lines(tmp_path / "o.jsonl")) < 90


def test_a_phone_video_keeps_its_rotation_and_uneven_times(tmp_path):
    write_video(tmp_path / "a:b.mp4", [np.rot90(pair())] * 4, [0, 30, 200, 240], fps=1000)
    set_display_matrix(tmp_path / "a:b.mp4", 0, 1, -1, 0)
    facetrack("track", "a:b.mp4", "--output=o.jsonl", cwd=tmp_path)
    results = read_lines(tmp_path / "o.jsonl")
    assert [result["timestamp_ms"] for result in results] == [0, 30, 200, 240]
    assert results[0]["width"] == 640
    assert [abs(face["angles"]["roll"]) < 20 for face in results[-1]["faces"]] == [True, True]


@pytest.mark.parametrize("remote", [False, True])
def test_a_folder_goes_in_natural_order_and_names_stay_text(tmp_path, keyed_server, remote):
    images = {
        "=2.jpg": jpeg(pair()),
        "=10.JPG": b"broken",
        "=1,[b].jpg": jpeg(stage()),
        "._1.jpg": b"",
    }
    for name, content in images.items():
        (tmp_path / name).write_bytes(content)
    where = ["--server", keyed_server.url] * remote
    done = facetrack(
        "track", tmp_path, "--fps=2", "--output", tmp_path / "o.csv", *where, api_key=KEY
    )
    rows = list(csv.DictReader((tmp_path / "o.csv").read_text().splitlines()))
    assert [(row["tag"], row["id"], row["error"]) for row in rows] == [
        ("'=1,[b].jpg", "", ""),
        ("'=2.jpg", "1", ""),
        ("'=2.jpg", "2", ""),
        ("'=10.JPG", "", "bad_image"),
    ]
    assert "=10.JPG" in done.stderr and "frontal" in done.stdout


def test_blur_covers_a_face_in_every_frame_even_before_it_is_confirmed(tmp_path):
    places = [None] * 10 + list(range(-30, 200, 6))
    images = [stage(*[("astronaut", x, 180)] * (x is not None)) for x in places]
    write_video(tmp_path / "in.mp4", images, fps=30)
    facetrack("track", "in.mp4", "--render=o.mp4", "--blur", cwd=tmp_path)
    for x, before, after in zip(places, images, read_video(tmp_path / "o.mp4"), strict=True):
        if x is not None and x > -10:
            face = np.s_[150:210, max(x - 25, 0) : x + 25, 1]
            detail = [
                np.abs(cv2.Laplacian(image[face], cv2.CV_32F, ksize=3)).mean()
                for image in (before, after)
            ]
            assert detail[1] < detail[0] / 4, x


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.mp4"], "does not exist"),
        (["broken.mp4", "--output=old.csv"], "cannot open"),
        (["empty"], "no images"),
        (["97"], "camera 97"),
        (["in.mp4", "--render=link.mp4"], "overwrite the input"),
        (["in.mp4", "--output=o.txt"], ".jsonl or .csv"),
        (["in.mp4", "--blur"], "--render"),
        (["in.mp4", "--ignore=1,2"], "X,Y,W,H"),
        (["in.mp4", "--fps=0"], "fps"),
        (["in.mp4", "--ca-file=old.csv"], "cannot read certificates from old.csv"),
        (["in.mp4", "--output=old.csv", f"--server=127.0.0.1:{free_port()}"], "cannot reach"),
        ([f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/live"], "cannot open rtsp://127.0.0.1"),
    ],
)
def test_a_mistake_gets_one_clear_line_and_harms_no_file(tmp_path, arguments, cause):
    shutil.copy(CARPHONE, tmp_path / "in.mp4")
    (tmp_path / "link.mp4").symlink_to("in.mp4")
    (tmp_path / "broken.mp4").write_bytes(CARPHONE.read_bytes()[:20])
    (tmp_path / "old.csv").write_text("kept")
    (tmp_path / "empty").mkdir()
    done = facetrack("track", *arguments, cwd=tmp_path)
    assert done.returncode == 1 and cause in done.stderr and done.stderr.count("\n") == 1, (
        done.stderr
    )
    assert "hunter2" not in done.stderr and (tmp_path / "old.csv").read_text() == "kept"
    assert (tmp_path / "in.mp4").read_bytes() == CARPHONE.read_bytes()


@pytest.mark.parametrize(
    "tail",
    [
        "u:hunter2@cam:554/a",
        "u:p@hunter2/#?@cam:554/a",
        "cam:554/a?pwd=x@hunter2",
        "cam:554/user=a_password=hunter2",
        "u:a&b=hunter2@cam:554/a",
    ],
)
def test_no_form_of_password_is_shown(tail):
    assert "hunter2" not in redact(f"rtsp://{tail}") and "u:" not in redact(f"rtsp://{tail}")


class Camera(http.server.BaseHTTPRequestHandler):
    """An MJPEG camera whose first connection stalls and whose second drops."""

    def do_GET(self):
        self.server.connections += 1
        number = self.server.connections
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for image in carphone()[:30] if number < 3 else carphone() * 5:
            data = jpeg(image)
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
            try:
                self.wfile.write(head.encode() + data + b"\r\n")
            except OSError:
                return
            time.sleep(0.03)
        if number == 1:
            self.server.finished.wait(30)

    def log_message(self, *_):
        pass


def test_a_live_source_survives_a_stall_and_a_restart_and_ctrl_c_leaves_valid_files(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Camera) as camera:
        camera.connections, camera.finished = 0, threading.Event()
        threading.Thread(target=camera.serve_forever, daemon=True).start()
        url = f"http://admin:hunter2@127.0.0.1:{camera.server_port}/video"
        command = [*FACETRACK, "track", url, "--timeout=1", "--output=o.jsonl", "--render=o.mp4"]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            try:
                wait_for(lambda: camera.connections >= 3, 100)
                count = len(read_lines(tmp_path / "o.jsonl"))
                wait_for(lambda: len(read_lines(tmp_path / "o.jsonl")) > count + 10, 100)
            finally:
                process.send_signal(signal.SIGINT)
                camera.finished.set()
            messages = process.communicate(timeout=30)[1]
        camera.shutdown()
    results = read_lines(tmp_path / "o.jsonl")
    assert process.returncode == 130 and "reconnecting" in messages and "hunter2" not in messages
    assert len(read_video(tmp_path / "o.mp4")) == len(results)
    assert [face["id"] for face in results[-1]["faces"]] == [1]


def test_an_unexpected_failure_is_one_line_unless_its_traceback_is_asked_for(tmp_path):
    shutil.copytree(SHIPPED_WEIGHTS, tmp_path / "weights")
    for network in (tmp_path / "weights").glob("*.onnx"):
        network.write_bytes(b"damaged")
    brief = facetrack("track", CARPHONE, model_dir=tmp_path / "weights")
    assert brief.returncode == 1 and brief.stderr.count("\n") == 1, brief.stderr
    assert "FACETRACK_TRACEBACK=1" in brief.stderr
    whole = facetrack("track", CARPHONE, model_dir=tmp_path / "weights", traceback=1)
    assert whole.returncode == 1 and "Traceback (most recent call last)" in whole.stderr


def test_a_recording_counts_at_its_own_rate_whatever_the_server_settings_are(tmp_path):
    write_video(tmp_path / "in.h264", carphone()[::3], fps=10)
    settings = {"port": "tcp://127.0.0.1:8000", "workers": "many"}
    facetrack("track", "in.h264", "--summary=o.json", cwd=tmp_path, **settings)
    (summary,) = json.loads((tmp_path / "o.json").read_text())
    assert summary["in_view_s"] == pytest.approx(4, abs=0.11) and summary["last_seen_ms"] == 3900


def test_demo_hides_loses_and_finds_its_one_face(tmp_path):
    assert "tracked.mp4" in facetrack("demo", cwd=tmp_path).stderr
    results = read_lines(tmp_path / "facetrack-demo/faces.jsonl")
    assert {face["id"] for result in results for face in result["faces"]} == {1}
    assert [event["type"] for r in results for event in r["events"]] == [
        "appeared",
        "lost",
        "returned",
    ]


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("facetrack.cli", {"numpy", "pydantic", "fastapi"}),
        ("facetrack.client", {"numpy", "cv2", "msgspec", "numba", "onnxruntime", "typer"}),
        ("facetrack.api.app", {"matplotlib", "torch"}),
    ],
)
def test_heavy_libraries_are_imported_only_where_they_are_used(module, heavy):
    script = f"import sys, {module}; print(*sys.modules)"
    assert not heavy & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )
