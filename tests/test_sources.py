"""Recordings give every frame once, as and when a player shows it."""

import contextlib
import functools
import http.server
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetrack.video.containers import Access, SourceError
from facetrack.video.sources import open_source
from facetrack.video.timing import in_order
from tests import relays
from tests.videos import (
    noise,
    number_of,
    numbered,
    set_display_matrix,
    stamp_in_stored_order,
    write_video,
)


def read(address, **details):
    """The frames' numbers and times, and the warnings."""
    warnings = []
    source = open_source(str(address), colour=True, warn=warnings.append, **details)
    assert not source.live
    frames = list(source.frames)
    return [number_of(f.pixels) for f in frames], [f.timestamp_ms for f in frames], warnings


def assert_whole(address, count=40, rate=10, **details):
    numbers, times_ms, warnings = read(address, **details)
    assert numbers == list(range(count)) and not warnings
    assert times_ms == pytest.approx(np.arange(count) * 1000 / rate, abs=1)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *[(each, "libx264") for each in ["mp4", "mkv", "avi", "ts", "flv", "asf", "h264"]],
        ("avi", "mpeg4"),
        ("mpg", "mpeg2video"),
        ("m2v", "mpeg2video"),
    ],
)
@pytest.mark.parametrize("fps", [10, 25])
def test_every_container_keeps_order_and_time(tmp_path, suffix, codec, fps):
    assert_whole(write_video(tmp_path / f"a.{suffix}", numbered(40), fps=fps, codec=codec), 40, fps)


def test_times_stamped_in_stored_order_are_put_right(tmp_path):
    source = write_video(tmp_path / "a.mp4", numbered(40), fps=10)
    assert_whole(stamp_in_stored_order(source, tmp_path / "b.mkv", fps=10))


@given(st.lists(st.permutations(range(8)), max_size=8))
def test_frames_keep_their_order_and_get_their_times_in_order(groups):
    times = [8 * index + place for index, group in enumerate(groups) for place in group]
    assert list(in_order(enumerate(times))) == list(enumerate(sorted(times)))


def test_a_clock_that_is_set_back_is_not_sorted_into_the_time_before():
    frames = list(enumerate([*range(100, 140), None, *range(40)]))
    assert list(in_order(frames)) == frames


def test_fps_times_only_a_bare_stream(tmp_path):
    assert_whole(write_video(tmp_path / "a.h264", numbered(40), fps=10), rate=5, fps=5)
    assert_whole(write_video(tmp_path / "a.mp4", numbered(40), fps=10), rate=10, fps=5)
    assert_whole(write_video(tmp_path / "a.mjpeg", numbered(40), codec="mjpeg"), rate=5, fps=5)


@pytest.mark.parametrize("starts", [(0, 900_000), (900_000, 0), (0, 0), (0, 200), (0, 15)])
def test_joined_recordings_follow_each_other(tmp_path, starts):
    halves = numbered(40)[:20], numbered(40)[20:]
    parts = [
        write_video(tmp_path / "part.ts", half, range(start, start + 20), fps=10).read_bytes()
        for half, start in zip(halves, starts, strict=True)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert_whole(tmp_path / "joined.ts")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_stall_keeps_its_place(tmp_path, suffix):
    times = [*range(20), *range(100, 120)]
    path = write_video(tmp_path / f"a.{suffix}", numbered(40), times, fps=10)
    assert read(path)[1:] == ([100 * each for each in times], [])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv"])
def test_a_file_that_was_cut_short_says_so(tmp_path, suffix):
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = write_video(tmp_path / f"a.{suffix}", noise(40), fps=10, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    numbers, _, warnings = read(path)
    assert 15 < len(numbers) < 35 and "cut short" in warnings[0]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "flv"])
def test_sound_that_outlasts_the_picture_is_no_cut(tmp_path, suffix):
    assert_whole(write_video(tmp_path / f"a.{suffix}", numbered(40), fps=10, sound_s=9))


def test_a_title_in_latin_1_is_no_obstacle(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered(40), fps=10, title="Cafe Munster")
    assert b"Cafe Munster" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Cafe Munster", "Café Münster".encode("latin-1")))
    assert_whole(path)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("across", [1, -1])
@pytest.mark.parametrize("down", [1, -1])
@pytest.mark.parametrize("turned", [False, True])
def test_a_display_matrix_turns_and_mirrors(tmp_path, turned, down, across, colour):
    a, b, c, d = (0, down, across, 0) if turned else (across, 0, 0, down)
    image = np.zeros((48, 64, 3), np.uint8)
    image[8:16, 48:56] = 255  # 20 to the right of the centre, and 12 above it
    set_display_matrix(write_video(tmp_path / "a.mp4", [image] * 2), a, b, c, d)
    *_, last = open_source(str(tmp_path / "a.mp4"), colour).frames
    shape = np.array(last.pixels.shape[:2])
    y, x = np.argwhere(last.pixels > 128).mean(axis=0)[:2] - (shape - 1) / 2
    assert tuple(shape) == ((64, 48) if turned else (48, 64))
    assert (x, y) == pytest.approx((20 * a - 12 * c, 20 * b - 12 * d), abs=0.5)


class Files(http.server.SimpleHTTPRequestHandler):
    """With a query it states no length. ?live is without end, and ?broken ends too soon."""

    def send_header(self, name, value):
        if name != "Content-Length" or "?" not in self.path or self.path.endswith("?broken"):
            super().send_header(name, value)
        elif self.path.endswith("?chunked"):
            super().send_header("Transfer-Encoding", "chunked")

    def copyfile(self, source, target):
        content = source.read()
        if self.path.endswith("?chunked"):
            content = b"%x\r\n%b\r\n0\r\n\r\n" % (len(content), content)
        target.write(content[: len(content) // 2] if self.path.endswith("?broken") else content)
        while self.path.endswith("?live"):
            time.sleep(0.5)
            target.write(content)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def web_server(folder, tls=None):
    handler = functools.partial(Files, directory=folder)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    with relays.serving(server):
        yield f"{'https' if tls else 'http'}://{relays.address(server)}"


@pytest.mark.parametrize("query", ["", "?chunked", "?unsized"])
@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.h264", "a.mp4"])
def test_a_file_on_a_web_server_is_a_recording(tmp_path, name, query, monkeypatch):
    write_video(tmp_path / name, numbered(40), fps=10)
    with web_server(tmp_path) as site, relays.proxy(refusal=403) as proxy:
        monkeypatch.setenv("http_proxy", f"http://{relays.address(proxy)}")
        assert_whole(f"{site}/{name}{query}")


def test_a_file_of_jpegs_on_a_web_server_is_no_camera(tmp_path):
    write_video(tmp_path / "a.mjpeg", numbered(40), codec="mjpeg")
    with web_server(tmp_path) as site:
        assert_whole(f"{site}/a.mjpeg", rate=25)


def test_an_mp4_that_its_server_cannot_stream_says_so(tmp_path):
    write_video(tmp_path / "a.mp4", noise(100), fps=10)
    with web_server(tmp_path) as site, pytest.raises(SourceError, match="download it first"):
        read(f"{site}/a.mp4")


def test_a_download_that_breaks_off_is_an_error(tmp_path):
    write_video(tmp_path / "a.ts", numbered(200))
    with web_server(tmp_path) as site, pytest.raises(SourceError, match="cannot read"):
        read(f"{site}/a.ts?broken")


def test_a_stream_that_keeps_pace_with_the_clock_is_a_camera(tmp_path):
    write_video(tmp_path / "a.ts", numbered(15))
    with web_server(tmp_path) as site:
        for url, told in [(f"{site}/a.ts?live", None), (f"{site}/a.ts", True)]:
            source = open_source(url, colour=False, live=told, warn=lambda _: None)
            with contextlib.closing(source.frames):
                assert source.live and next(source.frames).pixels.shape == (48, 64)


def test_a_recording_at_an_https_address_needs_a_trusted_certificate(tmp_path, monkeypatch):
    write_video(tmp_path / "a.mkv", numbered(40), fps=10)
    with web_server(tmp_path, relays.private_tls(tmp_path / "ca.pem")) as site:
        with pytest.raises(SourceError, match="--ca-file"):
            read(f"{site}/a.mkv")
        assert_whole(f"{site}/a.mkv", access=Access(ca_file=tmp_path / "ca.pem"))
        assert_whole(f"{site}/a.mkv", access=Access(verify=False))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert_whole(f"{site}/a.mkv")
