"""The JavaScript client, in Chromium."""

import signal

import cv2
import pytest

from tests.processes import Server, wait_for
from tests.scenes import jpeg, pair

# A video element that gives no frames.
FOLLOW = """() => {
    window.outcome = session.follow(document.createElement("video"), () => {})
        .then(() => "resolved", (error) => error.code);
}"""


@pytest.fixture(scope="module")
def impatient_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("idle"), idle_timeout_s=0.5, session_ttl_s=5) as started:
        yield started


def open_session(page, **options):
    """Gives the page a `session`, the statuses that it has `heard`, and two faces as `good`."""
    page.evaluate(
        """async ([options, bytes]) => {
            const { connect } = await import("/static/facetrack.js");
            window.good = new Blob([new Uint8Array(bytes)]);
            window.heard = [];
            window.session = await connect({ options, onstatus: (status) => heard.push(status) });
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


def test_an_idle_client_lets_its_session_expire(open_page, impatient_server):
    server = impatient_server
    page = open_page(server.url)
    open_session(page)
    path = f"/sessions/{page.evaluate('session.id')}"
    assert page.evaluate("session.track(good)")["frame"] == 0
    wait_for(lambda: page.evaluate("session.status === 'idle'"))
    assert page.evaluate("session.track(good)")["frame"] == 1
    wait_for(lambda: server.http.get(path).status_code == 404)
    assert page.evaluate("session.track(good).catch((error) => error.code)") == 4404


def test_following_a_video_without_frames_ends_with_the_session(
    open_page, server, impatient_server
):
    page = open_page(server.url, also=[impatient_server.url])
    open_session(page)
    page.evaluate(FOLLOW)
    assert page.evaluate("session.close().then(() => outcome)") == "resolved"
    page.evaluate(FOLLOW)
    assert page.evaluate("outcome") == "resolved"
    for each, status in (server, "connected"), (impatient_server, "idle"):
        page.goto(each.url)
        open_session(page)
        page.evaluate(FOLLOW)
        wait_for(lambda status=status: page.evaluate("session.status") == status)
        each.delete({"id": page.evaluate("session.id")})
        assert page.evaluate("outcome") == 4404


def test_a_silent_connection_is_reported_and_then_replaced(open_page, server):
    page = open_page(server.url)
    page.clock.install()
    open_session(page)
    page.evaluate("session.track(good)")
    server.process.send_signal(signal.SIGSTOP)
    try:
        page.evaluate("() => { window.answer = session.track(good, { tag: 'waited' }); }")
        for milliseconds in (4000, 30_000):
            page.clock.fast_forward(milliseconds)
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert page.evaluate("answer")["tag"] == "waited"
    assert page.evaluate("heard.slice(-3)") == ["stalled", "reconnecting", "connected"]


def test_a_key_that_no_header_can_hold_is_wrong_and_not_a_network_fault(open_page, keyed_server):
    codes = open_page(keyed_server.url).evaluate(
        """async (keys) => {
            const { connect } = await import("/static/facetrack.js");
            return Promise.all(keys.map((key) => connect({ key }).catch((error) => error.code)));
        }""",
        ["\u201ckey\u201d", "key\u200b", "k\ney"],
    )
    assert codes == [401] * 3


def test_mirroring_keeps_the_left_eye_on_the_left_and_undoes_itself(open_page, server):
    page = open_page(server.url)
    open_session(page)
    marks = {"left_eye": [10, 5], "right_eye": [30, 6], "nose": [22, 15]}
    marks |= {"left_mouth": [12, 25], "right_mouth": [28, 26]}
    once, twice, none = page.evaluate(
        """async (landmarks) => {
            const { mirrored } = await import("/static/facetrack.js");
            let face;
            while (!face) [face] = (await session.track(good)).faces;
            const once = mirrored({ ...face, landmarks }, 100);
            const none = mirrored({ ...face, landmarks: null }, 100);
            return [once, mirrored(once, 100), none].map((each) => each.landmarks);
        }""",
        marks,
    )
    assert once == {
        "left_eye": [70, 6],
        "right_eye": [90, 5],
        "nose": [78, 15],
        "left_mouth": [72, 26],
        "right_mouth": [88, 25],
    }
    assert twice == marks and none is None
