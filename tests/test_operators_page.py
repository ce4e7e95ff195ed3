"""The page's cameras, visits and events, in real browsers, with cameras on loopback."""

import contextlib
import csv
import re
import signal
import sqlite3
from datetime import UTC, date, datetime, timedelta

import msgspec
import pytest
import trustme
from playwright.sync_api import expect

from benchmarks.rtsp import USER, encode
from facetrack.totals.tally import QUARTER_S, Quarter
from tests.browsers import PAINTED_CENTRE, Chromium, Firefox, fits_a_phone, painted_centre
from tests.cameras import Camera, Mediamtx, MjpegCamera
from tests.conftest import KEY
from tests.processes import Server, ask, free_port, wait_for
from tests.scenes import jpeg, pair, stage
from tests.test_deployment import REPLICA_HOSTS, proxy
from tests.videos import write_video

MARKUP = "<img src=x onerror=alert(1)> & co"
DASH = "\N{EN DASH}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One of its own, since these tests look at everything on it."""
    with Server(tmp_path_factory.mktemp("operator")) as started:
        yield started


@pytest.fixture(scope="module")
def shop():
    """Two people who sway, on the left and on the right."""
    steps = [*range(8), *range(8, 0, -1)]
    return [stage(("astronaut", 160 + step, 170), ("hopper", 470 - step, 190)) for step in steps]


@pytest.fixture
def feed(shop):
    with MjpegCamera(list(map(jpeg, shop)), fps=8) as started:
        yield started


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def type_in(page, *texts):
    """Into the field that has the focus and those after it, ending with Enter."""
    for index, text in enumerate(texts, 1):
        page.keyboard.type(text)
        page.keyboard.press("Tab" if index < len(texts) else "Enter")


def problem(page, form):
    return expect(page.locator(f"#{form} .problem"))


def test_a_camera_is_added_mended_watched_and_removed(open_page, server, shop, tmp_path):
    clip = encode(tmp_path / "shop.mp4", shop, fps=8)
    with Mediamtx(tmp_path) as rtsp, rtsp.publish(clip, "shop"):
        login, _, place = rtsp.url("shop").rpartition("@")
        password = login.partition(f"{USER}:")[2]
        page = open_page(server.url)
        expect(page.get_by_role("heading", name="No cameras yet")).to_be_visible()
        press(page, "Add a camera")
        type_in(page, "front door", "file:///video.mp4")
        problem(page, "camera-form").to_contain_text("as in front-door")
        page.get_by_role("textbox", name="Name").fill("door")
        page.keyboard.press("Enter")
        problem(page, "camera-form").to_contain_text("begins rtsp://")
        assert fits_a_phone(page)

        def save_with(secret):
            page.get_by_role("textbox", name="Address").fill(f"rtsp://{place}")
            type_in(page, "", USER, secret)

        save_with("not/it#")
        expect(page.locator("#camera-notice")).to_contain_text(re.compile("wrong.*password", re.I))
        press(page, "Settings")
        save_with(password)
        expect(page.locator("#camera-status")).to_have_text("Watching")
        expect(page.get_by_role("radio", name="in view")).to_have_count(2)
        centre = wait_for(lambda: painted_centre(page, "#camera-stage .overlay"))
        assert centre == pytest.approx(0.5, abs=0.3)
        typed = page.evaluate("[...document.querySelectorAll('input')].map((each) => each.value)")
        assert password not in page.content() + "".join(typed)

        page.get_by_role("link", name="Cameras").click()
        press(page, "Add a camera")
        type_in(page, "door", f"rtsp://{place}")
        problem(page, "camera-form").to_contain_text("already a camera named door")
        page.keyboard.press("Escape")
        page.get_by_role("link", name="door").click()
        press(page, "Settings")
        press(page, "Remove…")
        page.get_by_label("Also erase").check()
        press(page, "Remove")
        expect(page.get_by_role("heading", name="No cameras yet")).to_be_visible()
        assert server.http.get("/cameras/door/totals").status_code == 404


def test_the_overview_shows_cameras_streams_and_a_silent_server(open_page, server, feed):
    nowhere = f"http://127.0.0.1:{free_port()}/video"
    session = server.create()
    with Camera(server, feed.url, "shop"), Camera(server, nowhere, "yard"):
        page = open_page(server.url)
        working, broken = (page.locator("#cameras article").nth(index) for index in range(2))
        expect(working.locator(".attention .figures")).to_have_text([re.compile("s facing")] * 2)
        expect(working.locator(".picture")).to_be_visible()
        expect(broken).to_contain_text(re.compile("refused.*Down since", re.I))
        expect(page.locator("#cameras-count")).to_have_text("1 of 2 watching")
        with server.stream(session) as stream:
            streams = page.locator("#streams article")
            wait_for(
                lambda: ask(stream, jpeg(pair())) and streams.filter(has_text="Face 2").count()
            )
            expect(streams).to_contain_text([session["id"][:8]])
            assert fits_a_phone(page)
        expect(streams).to_have_count(0)

        server.process.send_signal(signal.SIGSTOP)
        try:
            expect(page.locator("#trouble")).to_contain_text("does not answer")
            expect(working).to_have_text("shopUnknown")
            expect(working.locator(".picture")).to_be_hidden()
        finally:
            server.process.send_signal(signal.SIGCONT)
        expect(working).to_contain_text("Watching")
        expect(page.locator("#trouble")).to_be_hidden()


def test_zones_are_drawn_and_a_target_is_set_by_looking(open_page, server, feed):
    with Camera(server, feed.url, options={"remember_s": 7}, max_fps=6) as camera:
        page = open_page(f"{server.url}/#/camera?name={camera.name}")
        page.on("dialog", lambda dialog: dialog.accept())
        expect(page.locator("#camera-stage .picture")).to_be_visible()
        press(page, "Draw a zone")
        screen = page.locator("#camera-stage")
        size = screen.bounding_box()
        across = size["height"] * 640 / 360  # with black bars on both sides
        assert across < size["width"]

        def mark(*corners):
            for x, y in corners:
                left = size["width"] / 2 + (x - 0.5) * across
                screen.click(position={"x": left, "y": y * size["height"]})

        mark((0.1, 0.1), (0.4, 0.1), (0.1, 0.9), (0.4, 0.9))
        page.get_by_label("Zone name").fill(MARKUP)
        press(page, "Save zone")
        problem(page, "zone-form").to_contain_text("sides cross")
        press(page, "Undo corner")
        press(page, "Undo corner")
        mark((0.4, 0.9), (0.1, 0.9))
        press(page, "Save zone")
        expect(page.locator("#zones li")).to_contain_text([MARKUP])
        corners = [
            share for corner in camera.info()["options"]["zones"][MARKUP] for share in corner
        ]
        assert corners == pytest.approx([0.1, 0.1, 0.4, 0.1, 0.4, 0.9, 0.1, 0.9], abs=0.01)
        expect(page.locator("#camera-faces small", has_text=f"in {MARKUP}")).to_have_count(1)

        page.get_by_role("button", name="Draw a zone").press("Enter")
        for key in ("Enter", "ArrowRight", "ArrowRight", "Enter", "Shift+ArrowUp", "Enter", "Tab"):
            page.keyboard.press(key)
        type_in(page, "__proto__")
        expect(page.locator("#zones li")).to_have_count(2)
        assert camera.info()["options"]["zones"]["__proto__"] == [
            [0.5, 0.5],
            [0.6, 0.5],
            [0.6, 0.49],
        ]

        expect(page.get_by_role("radio", name=MARKUP)).to_have_count(1)
        press(page, "Set a target")
        press(page, "Measure")
        problem(page, "target-form").to_contain_text("Several faces")
        page.get_by_role("radio", name=MARKUP).check()
        press(page, "Measure")
        expect(page.locator("#measuring")).to_contain_text("Measured")
        assert fits_a_phone(page)
        looker = min(camera.info()["faces"], key=lambda face: face["box"]["x"])
        page.get_by_label("Counts for people").select_option(MARKUP)
        page.get_by_role("textbox", name="Name").fill("screen")
        page.keyboard.press("Enter")
        expect(page.locator("#camera-faces small", has_text="looking at screen")).to_have_count(1)
        info = camera.info()
        low, high = info["options"]["targets"]["screen"]["yaw"]
        assert low < looker["angles"]["yaw"] < high < low + 35
        assert (info["max_fps"], info["options"]["remember_s"]) == (6, 7)

        wait_for(lambda: camera.total("targets", "screen", "visits"))
        press(page, f"Remove {MARKUP}")
        expect(page.locator("#zones-problem")).to_contain_text("remove that first")
        press(page, "Remove screen")
        expect(page.locator("#targets li")).to_have_count(0)
        page.locator("#camera-visits").click()
        expect(page.locator("#totals-table thead")).to_contain_text(f"Stood in “{MARKUP}”")
        expect(page.locator("#totals-table thead")).to_contain_text("Looked at “screen”")
        expect(page.locator("#total-visits")).to_have_text(re.compile(r"^[1-9]\d*$"))
        assert page.locator("main img").count() == 0


def store_totals(server, camera, start, quarters, visits):
    """What the camera would have counted, had it watched from then on."""
    body = msgspec.json.encode(
        Quarter(part="past", counts={"observed_ms": 1000 * QUARTER_S, "visits": visits})
    )
    starts = [int(start.timestamp()) + QUARTER_S * index for index in range(quarters)]
    with (
        contextlib.closing(sqlite3.connect(server.folder / "data/facetrack.sqlite3")) as file,
        file,
    ):
        rows = [(camera.name, each, "past", body) for each in starts]
        file.executemany("INSERT INTO totals (camera, start, part, body) VALUES (?, ?, ?, ?)", rows)


def test_visits_are_by_local_hour_and_an_outage_is_no_empty_shop(open_page, server):
    # The last time that Paris's clocks went back, at 01:00 UTC on October's last Sunday.
    days = (date.today() - timedelta(ago) for ago in range(2, 380))
    sunday = next(day for day in days if day.month == 10 and day.day > 24 and day.weekday() == 6)
    midnight = datetime(sunday.year, 10, sunday.day, tzinfo=UTC)
    with Camera(server, f"http://127.0.0.1:{free_port()}/video", "till") as camera:
        store_totals(server, camera, midnight - timedelta(hours=1), quarters=4, visits=0)
        store_totals(server, camera, midnight, quarters=10, visits=3)
        page = open_page(f"{server.url}/#/visits", timezone_id="Europe/Paris", locale="en-GB")
        expect(page.locator("#total-watched")).to_have_text("not watched")
        page.get_by_label("Day", exact=True).fill(sunday.isoformat())
        rows = page.locator("#totals-table tbody tr")
        expect(rows).to_have_count(25)
        assert [row.split("\t")[:3] for row in rows.all_inner_texts()[:5]] == [
            ["00:00", "not watched", DASH],
            ["01:00", "100%", "0"],
            ["02:00", "100%", "12"],
            ["02:00 again", "100%", "12"],
            ["03:00", "50%", "6"],
        ]
        bars = page.locator("#chart > div")
        looks = bars.evaluate_all("(all) => all.map((each) => each.className)")
        assert looks[:5] == ["unwatched", "watched", "watched", "watched", "partly"]
        assert fits_a_phone(page)
        with page.expect_download() as download:
            press(page, "Download CSV")
        assert download.value.suggested_filename == f"till-{sunday}.csv"
        saved = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
        assert [row["visits"] for row in saved[:5]] == ["0", "0", "12", "12", "6"]
        assert saved[3]["start"] == f"{sunday}T02:00:00+01:00"

        page.get_by_label("Show").first.select_option("7 days")
        expect(rows).to_have_count(7)
        expect(page.locator("#total-visits")).to_have_text("30")
        page.reload()
        rows.last.get_by_role("link").click()
        expect(rows).to_have_count(25)


def test_events_come_in_at_the_top_and_scroll_back_to_the_first(open_page, server, feed):
    crowd = jpeg(stage(*(("astronaut", 80 + 120 * n, y) for n in range(5) for y in (90, 260))))
    while len(server.events()) < 120:
        session = server.create()
        wait_for(lambda session=session: len(server.post(session, crowd).json()["faces"]) > 5)
        server.delete(session)
    page = open_page(f"{server.url}/#/events")
    rows = page.locator("#events li")
    expect(rows).to_have_count(50)
    expect(rows.first).to_contain_text(re.compile(r"visit ended: .* in view"))
    with Camera(server, feed.url, "stairs") as camera:
        expect(rows.filter(has_text="stairs").last).to_be_visible()
        feed.close()
        camera.until("down")
        expect(rows.filter(has_text="stairs").filter(has_text="is down")).to_have_count(1)

    def is_whole():
        page.keyboard.press("End")
        shown = rows.evaluate_all("(all) => all.map((each) => each.dataset.cursor)")
        return shown[::-1] == [event["cursor"] for event in server.events()]

    wait_for(is_whole)
    assert fits_a_phone(page)
    page.goto(f"{server.url}/#/events?camera=stairs")
    expect(rows).to_have_count(len(camera.events()))


@pytest.fixture(scope="module")
def secure_url(tmp_path_factory):
    """The shipped nginx with `ssl` added to `listen`, before a server that has a key."""
    folder = tmp_path_factory.mktemp("secure")
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := folder / "site.pem"
    )
    with (
        Server(folder, host=REPLICA_HOSTS[0], api_key=KEY) as server,
        proxy(folder, server.port, pem) as url,
    ):
        yield url, server


@pytest.mark.parametrize("kind", [Chromium, Firefox])
def test_the_main_path_works_through_nginx_with_tls(kind, secure_url, shop, feed, tmp_path):
    url, server = secure_url
    name = kind.__name__

    def submit(form, **fields):
        for field, text in fields.items():
            browser.on(form, f"elements.{field}.setRangeText({text!r})")
        browser.on(form, "requestSubmit()")

    def frames_tracked():
        sessions = server.http.get("/sessions", params={"connected": True}).json()["sessions"]
        return sum(each["frames"] for each in sessions if not each["camera"])

    with kind() as browser:
        browser.open(tmp_path, url)
        wait_for(lambda: browser.on("#key-form", "checkVisibility()"))
        submit("#key-form", key=KEY)
        browser.on("#add-camera", "click()")
        submit("#camera-form", camera=name, address=feed.url)
        browser.wait_for_text("#camera-faces", "Face 2")
        wait_for(
            lambda: browser.evaluate(
                f"({PAINTED_CENTRE})(document.querySelector('#camera-stage .overlay'))"
            )
        )
        browser.on("#camera-visits", "click()")
        wait_for(lambda: browser.on("#total-visits", "textContent") not in ("", "0", DASH))
        browser.on("#camera-events", "click()")
        browser.wait_for_text("#events", "Face 2 appeared")
        server.http.delete(f"/cameras/{name}")

        browser.on("#live-tab", "click()")
        browser.pick_file(write_video(tmp_path / "shop.webm", shop * 2, fps=8, codec="libvpx"))
        browser.wait_for_text("#people", "Face 2")
        browser.wait_for_text("#status", "Finished")
        browser.on("#webcam", "click()")
        browser.wait_for_text("#status", "No face")
        with browser.hidden():
            # A hidden tab's own timers would send one frame a second.
            before = frames_tracked()
            wait_for(lambda: frames_tracked() > before + 40, 30)
        browser.wait_for_text("#status", "No face")
