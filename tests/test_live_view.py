"""The page's view of a webcam or a video file, in Chromium."""

import contextlib
import queue
import random
import re
import signal
import socket
import socketserver
import threading
import time
import wave

import pytest
from playwright.sync_api import expect

from tests.browsers import PAINTED_CENTRE, Chromium, fits_a_phone, painted_centre
from tests.conftest import KEY
from tests.processes import facetrack, wait_for
from tests.relays import address, serving
from tests.scenes import CARPHONE, pair, stage
from tests.videos import write_video

SIZE = 480, 360
OVERLAY = "#stage .overlay"


def live(server):
    return f"{server.url}/#/live"


def expect_status(page, text, notice=None):
    expect(page.locator("#status")).to_have_text(text)
    if notice:
        expect(page.locator("#notice")).to_contain_text(notice)


def expect_nothing_shown(page):
    expect(page.locator("#rate, #delay, #count")).to_have_text(["\N{EN DASH}"] * 3)
    assert painted_centre(page, OVERLAY) is None


def note_session(page):
    """A list that gains each session that the page creates."""
    responses = []
    page.on("response", lambda response: response.status == 201 and responses.append(response))
    return responses


def seek(page, seconds):
    page.locator("#position").fill(str(seconds))


def position(page):
    return page.evaluate("document.getElementById('video').currentTime")


@pytest.fixture(scope="module")
def swaying(tmp_path_factory):
    """A face that sways for 4 s, with a white mark beneath it at the picture's foot."""
    frames = []
    for index in range(120):
        x = 120 + 8 * abs(index % 60 - 30)
        frames.append(stage(("astronaut", x, 170), size=SIZE))
        frames[-1][-12:, x - 6 : x + 6] = 255
    return write_video(tmp_path_factory.mktemp("clips") / "swaying.mp4", frames)


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    frames = [stage(("astronaut", 200 + index % 20, 170), size=SIZE) for index in range(20)] * 15
    return write_video(tmp_path_factory.mktemp("clips") / "long.mp4", frames, fps=5)


def test_a_wrong_key_is_called_wrong_and_the_right_one_carries_on(
    open_page, keyed_server, long_clip
):
    page = open_page(live(keyed_server))
    page.set_input_files("#file", long_clip)
    expect_status(page, "Key needed")
    for typed, told in (
        (f"\u201c{KEY}\u201d", r"wrong.*U\+201C"),
        ("not it", r"wrong\.$"),
        (f"{KEY}\u200b", r"wrong.*U\+200B"),
    ):
        page.fill("#key", typed)
        page.press("#key", "Enter")
        expect(page.locator("#key-form .problem")).to_have_text(re.compile(told))
        expect_status(page, "Key wrong")
    assert position(page) == 0
    page.fill("#key", f" {KEY} ")
    page.press("#key", "Enter")
    expect_status(page, "Tracking")
    page.reload()
    page.set_input_files("#file", long_clip)
    expect_status(page, "Tracking")
    page.click("#forget-key")
    expect(page.locator("#key")).to_be_focused()


def test_the_mirror_keeps_sides_right_and_other_views_leave_the_webcam_running(open_page, server):
    page = open_page(live(server), stage(("astronaut", 160, 180, 110, 25)))
    created = note_session(page)
    page.click("#webcam")
    expect(page.locator("#angles")).to_have_text(re.compile(r"roll -[23]\d°"))
    assert painted_centre(page, OVERLAY) == pytest.approx(0.75, abs=0.05)
    page.uncheck("#mirror")
    expect(page.locator("#angles")).to_have_text(re.compile(r"roll [23]\d°"))
    assert painted_centre(page, OVERLAY) == pytest.approx(0.25, abs=0.05)
    assert wait_for(lambda: painted_centre(page, "#appearance")) == pytest.approx(0.5, abs=0.05)
    assert fits_a_phone(page)

    page.get_by_role("link", name="Events").click()
    session = created[0].json()
    frames = server.info(session).json()["frames"]
    wait_for(lambda: server.info(session).json()["frames"] > frames + 20)

    with page.context.expect_page() as opened:
        page.get_by_role("link", name="API").click()
    reference = opened.value
    reference.get_by_text("/healthz").click()
    reference.get_by_role("button", name="Try it out").click()
    reference.get_by_role("button", name="Execute").click()
    expect(reference.locator(".live-responses-table")).to_contain_text('"ok"')
    assert server.info(session).json()["connected"]


def test_what_cannot_start_is_explained_and_a_rendered_video_plays(open_page, server, tmp_path):
    page = open_page(live(server))
    page.click("#webcam")
    expect_status(page, "No camera")
    # A prompt that nobody answers.
    page.evaluate("() => { navigator.mediaDevices.getUserMedia = () => new Promise(() => {}); }")
    page.click("#webcam")
    expect_status(page, "Waiting for the camera", "prompt")

    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16_000))
    # Chromium decodes HEVC only on a graphics card.
    write_video(tmp_path / "phone.mov", [pair()] * 3, codec="libx265", sound_s=1)
    for file, cause in (
        (tmp_path / "sound.wav", "only sound"),
        (__file__, "not a video"),
        (tmp_path / "phone.mov", "HEVC"),
    ):
        page.set_input_files("#file", file)
        expect_status(page, "Cannot play", re.compile(f"{cause}.*H.264"))

    facetrack("track", CARPHONE, "--render", tmp_path / "rendered.mp4")
    page.set_input_files("#file", tmp_path / "rendered.mp4")
    expect(page.locator("#people")).to_contain_text("Face 1")


def test_a_file_is_counted_once_however_it_is_paused_sought_and_replayed(
    open_page, server, swaying
):
    page = open_page(live(server))
    created = note_session(page)
    page.set_input_files("#file", swaying)
    wait_for(lambda: position(page) > 1)
    page.click("#play")
    expect_status(page, "Paused")
    paused_at = position(page)
    for seconds in (2.5, 3.9, 0.2):
        seek(page, seconds)
        wait_for(lambda: page.evaluate("!document.getElementById('video').seeking"))

    def in_view_s():
        return sum(each["in_view_s"] for each in server.info(created[0].json()).json()["summaries"])

    assert in_view_s() < paused_at + 0.2
    page.click("#play")
    expect_status(page, "Finished")
    page.get_by_role("button", name="Replay").click()
    expect_status(page, "Replaying")
    expect(page.locator("#count")).to_have_text("1")
    expect_status(page, "Finished")
    assert len(created) == 1 and 3.3 < in_view_s() < 4.2
    expect(page.locator("#people")).to_contain_text(re.compile(r"[34]\.\d s in view"))


def test_damage_in_a_file_is_named_and_can_be_skipped(open_page, server, tmp_path):
    frames = [stage(("astronaut", 200 + index, 170), size=SIZE) for index in range(60)]
    path = tmp_path / "damaged.mp4"
    write_video(path, frames * 10, fps=15)
    content = bytearray(path.read_bytes())
    start = len(content) // 8
    content[start : start + 3000] = random.Random(0).randbytes(3000)
    path.write_bytes(content)
    page = open_page(live(server))
    page.set_input_files("#file", path)
    expect_status(page, "Damaged file", "cannot be played past 0:0")
    expect(page.locator("#people")).to_contain_text("Face 1")
    expect_nothing_shown(page)
    seek(page, 34)
    page.get_by_role("button", name="Play").click()
    expect_status(page, "Tracking")


def test_the_status_follows_the_server_through_its_faults(open_page, start_server, long_clip):
    server = start_server(idle_timeout_s=1)
    page = open_page(live(server))
    page.set_input_files("#file", long_clip)
    expect_status(page, "Tracking")

    page.click("#play")
    wait_for(lambda: painted_centre(page, OVERLAY) is None)
    expect_status(page, "Paused")
    expect_nothing_shown(page)
    page.click("#play")
    expect_status(page, "Tracking")

    server.process.send_signal(signal.SIGSTOP)
    frozen_at = position(page)
    expect_status(page, "No answer")
    expect_nothing_shown(page)
    wait_for(lambda: position(page) < frozen_at + 1.5)
    server.process.send_signal(signal.SIGCONT)
    expect_status(page, "Tracking")
    expect(page.locator("#note")).to_be_empty()

    server.stop()
    expect_status(page, "Reconnecting")
    expect_nothing_shown(page)
    expect_status(page, "No server", "Check that facetrack is running")
    server.start()
    expect_status(page, "Tracking")
    expect(page.locator("#note")).to_contain_text("went on in a new one")


def test_a_webcam_keeps_its_session_through_a_restart_and_tells_of_the_gap(
    open_page, redis_server, start_server
):
    server = start_server(redis_url=redis_server.url)
    page = open_page(live(server), stage())
    created = note_session(page)
    page.click("#webcam")
    expect_status(page, "No face")
    server.stop(signal.SIGTERM)
    expect_status(page, "Reconnecting")
    page.wait_for_timeout(1500)  # a shorter gap is not worth telling
    server.start()
    expect_status(page, "No face")
    expect(page.locator("#note")).to_contain_text("Nothing was tracked for")
    assert len(created) == 1
    with server.stream(created[0].json()):
        expect_status(page, "Stopped", "took the session over")


def test_a_file_that_is_picked_as_the_tab_is_hidden_plays(server, long_clip, tmp_path):
    with Chromium() as browser:
        browser.open(tmp_path, live(server))
        browser.pick_file(long_clip)
        with browser.hidden():
            wait_for(lambda: browser.on("#video", "readyState") and browser.on("#video", "paused"))
        browser.wait_for_text("#status", "Tracking")


def far_away(port):
    """A relay that delays each direction by its `delay_s`."""

    def carry(source, target):
        line = queue.SimpleQueue()

        def deliver():
            with contextlib.suppress(OSError):
                while (sent := line.get())[1]:
                    time.sleep(max(sent[0] + relay.delay_s - time.monotonic(), 0))
                    target.sendall(sent[1])
                target.shutdown(socket.SHUT_WR)

        (delivery := threading.Thread(target=deliver, daemon=True)).start()
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                line.put((time.monotonic(), data))
        line.put((0, b""))
        delivery.join()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far:
                threading.Thread(target=carry, args=(self.request, far), daemon=True).start()
                carry(far, self.request)

    relay = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    relay.delay_s = 0
    return serving(relay)


def test_on_a_slow_link_frames_overlap_and_boxes_stay_on_their_picture(open_page, server, swaying):
    in_flight = [0]

    def count(stream):
        def sent(payload):
            in_flight.append(in_flight[-1] + ("timestamp_ms" in str(payload)))

        stream.on("framesent", sent)
        stream.on("framereceived", lambda _: in_flight.append(in_flight[-1] - 1))

    with far_away(server.port) as relay:
        page = open_page(f"http://{address(relay)}/#/live")
        page.on("websocket", count)
        relay.delay_s = 0.25
        page.set_input_files("#file", swaying)
        expect_status(page, "Tracking")
        offsets = page.evaluate(
            f"""async () => {{
                const centre = {PAINTED_CENTRE};
                const [picture, overlay] = document.querySelectorAll("#stage canvas");
                const shape = picture.width / picture.height * overlay.height / overlay.width;
                const offsets = [];
                while (!document.getElementById("video").ended) {{
                    const mark = centre(picture, 0.98, 1, (pixel) => pixel[1] > 220);
                    const box = centre(overlay, 0.54, 0.56);
                    if (box) offsets.push(Math.abs((box - 0.5) / shape + 0.5 - mark));
                    await new Promise((resolve) => setTimeout(resolve, 200));
                }}
                return offsets.sort((a, b) => a - b);
            }}"""
        )
    # In a round trip the face moves by a quarter of the picture.
    assert offsets[len(offsets) // 2] < 0.03
    assert max(in_flight) >= 3


def test_a_chosen_face_stays_chosen_and_shows_only_its_own_pictures(open_page, server, tmp_path):
    stays, leaves = ("astronaut", 120, 170), ("hopper", 350, 190)
    frames = [stage(stays, size=SIZE)] * 10 + [stage(stays, leaves, size=SIZE)] * 30
    clip = write_video(tmp_path / "two.mp4", frames + [stage(stays, size=SIZE)] * 50, fps=10)
    page = open_page(live(server))
    page.set_input_files("#file", clip)
    expect(page.locator("#count")).to_have_text("2")
    page.click("#play")
    first, second = (page.get_by_role("radio", name=f"Face {n}") for n in (1, 2))
    expect(first).to_be_checked()

    def sheet():
        wait_for(lambda: painted_centre(page, "#appearance"))
        return page.locator("#appearance").evaluate("(canvas) => canvas.toDataURL()")

    of_first = sheet()
    page.route("**/faces/2/appearance.png", lambda route: held.append(route))
    held = []
    first.press("ArrowDown")
    expect(page.locator("#chosen")).to_have_text("Face 2")
    assert painted_centre(page, "#appearance") is None
    wait_for(lambda: page.evaluate("true") and held)
    page.unroute("**/faces/2/appearance.png")
    assert sheet() != of_first

    box = page.locator("#stage").bounding_box()
    page.mouse.click(box["x"] + 0.3 * box["width"], box["y"] + 0.47 * box["height"])
    expect(first).to_be_checked()
    second.check()
    page.click("#play")
    expect(page.locator("#angles")).to_have_text("not in view")
    expect(page.locator("#chosen")).to_have_text("Face 2")
    expect(second).to_be_checked()


def test_landmarks_are_drawn_where_a_face_has_them(open_page, server):
    with_them, without = open_page(live(server)).evaluate(
        """async () => {
            const { drawFace } = await import("/static/page/drawing.js");
            const box = { x: 20, y: 30, width: 100, height: 100 };
            const face = { id: 1, state: "tracked", box, angles: { yaw: 0, pitch: 0 } };
            return [{ left_eye: [45, 60] }, null].map((landmarks) => {
                const pen = document.createElement("canvas").getContext("2d");
                drawFace(pen, 1, { ...face, landmarks }, false);
                return pen.getImageData(45, 60, 1, 1).data[3];
            });
        }"""
    )
    assert with_them > 100 and without == 0
