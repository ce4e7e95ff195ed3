"""Cameras, events and totals as releases stored them. Each was left by a server that was killed."""

import contextlib
import json
import sqlite3
from zoneinfo import ZoneInfo

import pytest

from facetrack.api.worker import open_store
from facetrack.cameras.records import read_camera
from facetrack.cameras.registry import Registry
from facetrack.cameras.store import StoredCamera
from facetrack.events.journal import Journal, listed_summaries
from facetrack.sessions.watch import Watch
from facetrack.settings import Settings
from facetrack.stores.envelope import new_envelope
from facetrack.totals.periods import sum_periods
from tests.processes import ROOT
from tests.stories import assert_whole

pytestmark = pytest.mark.anyio
EDGES = [1_799_084_700, 1_799_085_600]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def store(request, tmp_path):
    text, url = (ROOT / "tests/fixtures" / request.param).read_text(), None
    if request.param.endswith(".sql"):
        with contextlib.closing(sqlite3.connect(tmp_path / "facetrack.sqlite3")) as database:
            database.executescript(text)
    else:
        url = (redis_server := request.getfixturevalue("redis_server")).url
        for line in text.splitlines():
            redis_server.client.execute_command(*json.loads(line))
    opened = open_store(Settings(redis_url=url, data_dir=tmp_path))
    yield opened
    await opened.close()


async def logged(store, **wanted):
    return [each.model_dump() for each in (await store.log.read(None, 100, **wanted)).events]


@pytest.mark.parametrize("store", ["events-v1.sql"], indirect=True)
async def test_a_data_folder_from_before_cameras_opens_whole(store):
    events = await logged(store)
    assert [each["type"] for each in events] == ["appeared", "appeared", "ended", "ended"] * 2
    assert_whole(events[4:])
    assert events[-1]["summary"]["in_view_s"] > 0 and await store.cameras.read() == {}


@pytest.mark.parametrize(
    ("store", "seconds"),
    [("cameras-v1.sql", (1.966, 1.968)), ("cameras-v1.redis.jsonl", (1.966, 2.031))],
    indirect=["store"],
)
async def test_version_1_cameras_and_totals_open_whole(store, seconds):
    door, gone = (await Registry(Watch(store, None, None), Settings()).read()).values()
    assert door.is_readable and door.config.url.startswith("http://user:password@127.0.0.1:")
    assert (door.config.max_fps, door.config.verify_tls, door.state.status) == (10, False, "up")
    assert (door.options.targets["screen"].zone, door.options.min_look_s) == ("queue", 0.5)
    assert gone.config.removed and gone.config.has_totals and not door.config.removed
    for camera, wanted in zip((door, gone), seconds, strict=True):
        rows = await store.cameras.totals(camera.name, *EDGES)
        (period,) = sum_periods(rows, EDGES, ZoneInfo("UTC"), camera.options)
        assert (period.visits, period.in_view_s, period.facing_s) == (1, wanted, wanted)
        assert period.observed_s == pytest.approx(wanted, abs=0.0015)
        for place in (period.zones["queue"], period.targets["screen"]):
            assert (place.visits, place.seconds) == (1, wanted)
    story = [each["type"] for each in await logged(store, camera="gone")]
    assert story == ["camera_up", "appeared", "ended"]


@pytest.mark.parametrize("store", ["cameras-v1.redis.jsonl"], indirect=True)
async def test_a_version_1_ledger_goes_on_with_the_same_totals(store):
    door = read_camera("door", (await store.cameras.read("door"))["door"])
    ledger = (await store.read(door.state.session)).ledger
    journal = Journal(door.state.session, ledger, new_envelope(door.options, "", 0, "door"))
    assert journal.pending_totals() == await store.cameras.totals("door", *EDGES)
    assert [each.zones for each in listed_summaries(ledger)] == [{"queue": 1.966}]


@pytest.mark.parametrize("config", [b'{"version": 2, "url": "rtsp://127.0.0.1:1"}', b"\xff", b""])
def test_a_camera_that_cannot_be_read_is_kept_and_not_run(config):
    camera = read_camera("door", StoredCamera(1, config, b"\xff"))
    assert not camera.is_readable and not camera.config.removed and camera.stored.config == config
