"""The live page and its JavaScript client, in Chromium with a fake camera."""

import re
import signal

import cv2
import pytest
from playwright.sync_api import expect

from tests.conftest import KEY
from tests.processes import facetrack, wait_for
from tests.scenes import CARPHONE, jpeg, pair, stage


def painted_centre(page, canvas):
    """Where the paint on a canvas is, as a fraction of its width."""
    return page.wait_for_function(
        """id => {
            const canvas = document.getElementById(id);
            const pen = canvas.getContext("2d");
            const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
            let [sum, count] = [0, 0];
            for (let i = 0; i < data.length / 4; i++) {
                if (data[4 * i + 3]) [sum, count] = [sum + i % canvas.width, count + 1];
            }
            return count && sum / count / canvas.width;
        }""",
        arg=canvas,
    ).json_value()


def test_webcam_is_tracked_and_the_mirror_keeps_sides_right(open_page, keyed_server):
    page = open_page(keyed_server.url, stage(("astronaut", 160, 180, 110, 25)))
    page.click("#webcam")
    expect(page.locator("#status")).to_have_text("Key needed")
    page.fill("#key", KEY)
    page.click("#webcam")
    expect(page.locator("#chosen")).to_have_text("Face 1")
    expect(page.locator("#angles")).to_have_text(re.compile(r"roll -[23]\d°"))
    assert painted_centre(page, "overlay") == pytest.approx(0.75, abs=0.05)
    page.uncheck("#mirror")
    expect(page.locator("#angles")).to_have_text(re.compile(r"roll [23]\d°"))
    assert painted_centre(page, "overlay") == pytest.approx(0.25, abs=0.05)
    assert painted_centre(page, "appearance") == pytest.approx(0.5, abs=0.05)
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_no_camera_is_explained_and_a_rendered_video_plays(open_page, server, tmp_path):
    page = open_page(server.url)
    page.click("#webcam")
    expect(page.locator("#status")).to_have_text("No camera")
    page.set_input_files("#file", __file__)
    expect(page.locator("#status")).to_have_text("Cannot play")
    facetrack("track", CARPHONE, "--render", tmp_path / "rendered.mp4")
    page.set_input_files("#file", tmp_path / "rendered.mp4")
    expect(page.locator("#status")).to_have_text("Tracking")


def test_no_face_and_a_lost_connection_are_shown(open_page, redis_server, start_server):
    server = start_server(redis_url=redis_server.url)
    page = open_page(server.url, stage())
    page.click("#webcam")
    expect(page.locator("#status")).to_have_text("No face")
    server.stop(signal.SIGTERM)
    expect(page.locator("#status")).to_have_text("Reconnecting")
    server.start()
    expect(page.locator("#status")).to_have_text("No face")
    (session,) = server.http.get("/sessions").json()["sessions"]
    server.http.delete(f"/sessions/{session['id']}")
    expect(page.locator("#notice")).to_contain_text("no such session")


def open_session(page, **options):
    """Gives the page a `session`, and two faces as `good`."""
    page.evaluate(
        """async ([options, bytes]) => {
            const { connect } = await import("/static/facetrack.js");
            window.good = new Blob([new Uint8Array(bytes)]);
            window.session = await connect({ options });
        }""",
        [options, list(jpeg(cv2.resize(pair(), (1280, 720))))],
    )


@pytest.mark.parametrize("delivery", ["every", "latest"])
def test_each_call_gets_its_own_answer_and_each_event_comes_once(open_page, server, delivery):
    page = open_page(server.url)
    open_session(page, delivery=delivery)
    kinds = ["bad_message", "result", "bad_image", "result", "result"] * 8
    answers = page.evaluate(
        """async (kinds) => {
            const answers = await Promise.all(kinds.map((kind, number) => session.track(
                kind === "bad_image" ? new Blob(["junk"]) : good,
                { tag: kind === "bad_message" ? "x".repeat(300) : number },
            )));
            while (answers.length < 50) answers.push(await session.track(good));
            return answers;
        }""",
        kinds,
    )
    assert [answer["frame"] for answer in answers] == list(range(50))
    assert any(answer.get("code") == "dropped" for answer in answers) == (delivery == "latest")
    for number, (answer, kind) in enumerate(zip(answers, kinds, strict=False)):
        assert answer.get("code", "result") in (kind, "dropped")
        assert answer["tag"] == number or kind == "bad_message"
    assert [event["face_id"] for each in answers for event in each.get("events", ())] == [1, 2]


def test_an_idle_client_lets_its_session_expire(open_page, start_server):
    server = start_server(idle_timeout_s=0.5, session_ttl_s=5)
    page = open_page(server.url)
    open_session(page)
    path = f"/sessions/{page.evaluate('session.id')}"
    assert page.evaluate("session.track(good)")["frame"] == 0
    wait_for(lambda: page.evaluate("!session.connected"))
    assert page.evaluate("session.track(good)")["frame"] == 1
    wait_for(lambda: server.http.get(path).status_code == 404)
    assert page.evaluate("session.track(good).catch((error) => error.code)") == 4404


def test_the_reference_opens_beside_a_running_session_with_no_internet(open_page, server):
    page = open_page(server.url, pair())
    page.click("#webcam")
    expect(page.locator("#status")).to_have_text("Tracking")
    before = server.http.get("/sessions").json()["sessions"]
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="API").click()
    reference = opened.value
    reference.get_by_text("/healthz").click()
    reference.get_by_role("button", name="Try it out").click()
    reference.get_by_role("button", name="Execute").click()
    expect(reference.locator(".live-responses-table")).to_contain_text('"ok"')
    assert all(server.info(each).is_success for each in before if each["connected"])
