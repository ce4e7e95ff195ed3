"""One contract, two stores."""

import asyncio
import dataclasses
import json

import pytest

from facetrack.api.worker import open_store
from facetrack.cameras.store import StoredCamera
from facetrack.errors import Trimmed
from facetrack.events.log import Row
from facetrack.protocol import SessionOptions
from facetrack.settings import Settings
from facetrack.stores.contract import Commit, Head
from facetrack.stores.envelope import new_envelope, read_envelope
from facetrack.totals.tally import TotalsRow

pytestmark = pytest.mark.anyio
ENVELOPE = new_envelope(SessionOptions(seed=2**53), "hash", 1.5)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["memory", "redis"])
async def store(request, tmp_path):
    url = request.getfixturevalue("redis_server").url if request.param == "redis" else None
    settings = {"max_sessions": 2, "max_events": 5, **getattr(request.function, "settings", {})}
    opened = open_store(Settings(redis_url=url, data_dir=tmp_path, **settings))
    assert await opened.create("a", ENVELOPE, Head(stamp="0"))
    yield opened
    await opened.close()


def with_settings(**settings):
    return lambda test: setattr(test, "settings", settings) or test


def rows(*face_ids, session="a", camera=None):
    event = {"id": "x", "time": "2027-01-03T09:15:02.120Z", "session": session, "type": "lost"}
    bodies = (json.dumps(event | {"camera": camera, "face_id": each}) for each in face_ids)
    return [Row(session, camera, body.encode()) for body in bodies]


async def commit(store, replaces, stamp, **changes):
    head = Head(stamp=stamp, frames=7, next_id=2**52 + 1, holder="stream", run_id=store.run_id)
    plain = Commit(replaces, ENVELOPE, head, None, b"{}", [])
    return await store.commit("a", dataclasses.replace(plain, **changes))


async def logged(store, after=None, limit=100, **wanted):
    return [event.face_id for event in (await store.log.read(after, limit, **wanted)).events]


async def test_sessions_are_read_listed_and_limited(store):
    record = (await store.read("a")).record
    assert (record.envelope, record.head.frames, record.head.holder) == (ENVELOPE, 0, "")
    assert (await store.read("b")).record is None
    assert [await store.create(name, ENVELOPE, Head(stamp="0")) for name in "bc"] == [True, False]
    assert sorted(await store.list_ids()) == ["a", "b"]


async def test_a_commit_keeps_unchanged_blobs_and_drops_unnamed_ones(store):
    await commit(store, "0", "1", state={"x": b"\0\xff", "y": b"2", "z": b"3"})
    await commit(store, "1", "2", state={"x": None, "y": b""})
    await commit(store, "2", "3")
    reading = await store.read("a", with_state=True)
    assert (reading.record.state, reading.ledger) == ({"x": b"\0\xff", "y": b""}, b"{}")
    assert (reading.stamp, reading.record.head.next_id) == ("3", 2**52 + 1)


async def test_of_two_writes_on_one_stamp_the_second_changes_nothing(store):
    assert await commit(store, "0", "1", state={"x": b"1"}, events=rows(1))
    assert not await commit(store, "0", "2", state={"x": b"2"}, events=rows(2))
    assert not await store.erase("a", "0", rows(3))
    assert (await store.read("a", with_state=True)).record.state == {"x": b"1"}
    assert await logged(store) == [1]


async def test_an_erasure_logs_once_and_no_write_revives_the_session(store):
    await commit(store, "0", "1", events=rows(1))
    assert [await store.erase("a", stamp, rows(2)) for stamp in ("1", "")] == [True, False]
    assert not await commit(store, "", "2", state={})
    assert (await store.read("a")).deleted and await store.list_ids() == []
    assert await logged(store) == [1, 2]


@with_settings(session_ttl_s=1)
async def test_an_expired_session_leaves_its_ledger_until_it_is_erased(store):
    await commit(store, "0", "1", state={"x": b"1"})
    while (reading := await store.read("a")).record or not (await store.pulse(0)).expired:
        await asyncio.sleep(0.05)
    assert (reading.ledger, reading.deleted, await store.list_ids()) == (b"{}", False, [])
    assert await store.erase("a", "", []) and not (await store.pulse(0)).expired


async def test_the_log_is_read_by_cursor_session_and_camera(store):
    start = (await store.log.read(None, 1)).position
    mixed = rows(1) + rows(2, 3, session="b", camera="door") + rows(4, camera="door-2") + rows(5)
    await commit(store, "0", "1", events=mixed)
    first = await store.log.read(start, 2)
    assert first.position == int(first.events[1].cursor)
    assert await logged(store, first.position) == [3, 4, 5]
    assert await logged(store, first.position, session="a") == [4, 5]
    assert await logged(store, camera="door") == [2, 3]
    assert await logged(store, session="a", camera="door-2") == [4]
    assert (await store.log.read(start, 9, session="c")).position == (await store.pulse(0)).log_end


async def test_trimming_by_size_tells_only_the_reader_who_missed_something(store):
    await commit(store, "0", "1", events=rows(*range(2500)))
    cursors = [int(event.cursor) for event in (await store.log.read(None, 2500)).events]
    await store.tidy()
    assert await logged(store) == await logged(store, session="a") == list(range(2495, 2500))
    assert await logged(store, cursors[2494]) == list(range(2495, 2500))
    with pytest.raises(Trimmed):
        await logged(store, cursors[2493])


@with_settings(event_days=1e-6)
async def test_old_events_are_trimmed(store):
    await commit(store, "0", "1", events=rows(1))
    while await logged(store):
        await store.tidy()
    await commit(store, "1", "2", events=rows(2))
    assert await logged(store, session="a") == [2]


async def test_one_owner_at_a_time_delivers_and_the_next_goes_on_from_there(store):
    far = 2**52 + 1
    assert await store.log.lead("hook", "one", far, 60) == far
    assert await store.log.lead("hook", "two", 0, 60) is None
    assert await store.log.lead("other", "two", 0, 60) == 0
    assert await store.log.lead("hook", "one", 5, 0) == far
    assert await store.log.lead("hook", "two", 0, 60) == far


async def test_the_log_is_read_back_from_any_place(store):
    await commit(store, "0", "1", events=rows(1, 2) + rows(3, 4, session="b", camera="door"))

    async def back(before=None, limit=9, **wanted):
        return [each.face_id for each in await store.log.read_back(before, limit, **wanted)]

    fourth = int((await store.log.read_back(None, 1))[0].cursor)
    assert (await back(), await back(fourth, 2), await back(1)) == ([4, 3, 2, 1], [3, 2], [])
    assert (await back(session="a"), await back(fourth, camera="door")) == ([2, 1], [3])


async def test_a_camera_is_swapped_together_with_its_events(store):
    cameras, first = store.cameras, StoredCamera(2**52 + 1, b"config", b"state")
    edition = (await cameras.roll_call("w", 5, b"", [])).edition
    assert await cameras.swap("door", 0, first, rows(1))
    assert not await cameras.swap("door", 2**52, first._replace(state=b""), rows(2))
    assert await cameras.read() == await cameras.read("door") == {"door": first}
    assert await cameras.read("other") == {} and await logged(store) == [1]
    assert (await cameras.roll_call("w", 5, b"", [])).edition != edition
    assert await cameras.swap("door", first.stamp, None, []) and await cameras.read() == {}


async def test_the_roll_lists_a_lapsed_worker_until_it_is_struck_off(store):
    cameras = store.cameras
    await cameras.swap("door", 0, StoredCamera(1, b"", b""), [])
    await cameras.roll_call("dead", -1, b"old", [])
    leases = (await cameras.roll_call("w", 60, b"new", [])).lease_left_s
    assert leases["dead"] < 0 < leases["w"] and await cameras.live() == {"w": b"new"}
    assert list((await cameras.roll_call("w", 60, b"", ["dead"])).lease_left_s) == ["w"]


async def test_totals_are_replaced_by_part_and_only_with_their_commit(store):
    async def write(replaces, stamp, *totals):
        envelope = new_envelope(SessionOptions(), "", 0, "door")
        await commit(store, replaces, stamp, envelope=envelope, totals=totals)

    year = 365 * 86_400
    kept = [TotalsRow(0, "a", b"2"), TotalsRow(0, "b", "é".encode()), TotalsRow(year, "a", b"4")]
    await write("0", "1", TotalsRow(0, "a", b"1"), kept[1])
    await write("1", "2", kept[0], kept[2])
    await write("1", "3", TotalsRow(0, "a", b"refused"))
    assert await store.cameras.totals("door", 0, year + 1) == kept
    assert await store.cameras.totals("door", 1, year) == []
    await store.cameras.erase_totals("other")
    await store.cameras.erase_totals("door", before=year)
    assert await store.cameras.totals("door", 0, year + 1) == kept[2:]


@pytest.mark.parametrize(
    ("text", "unreadable", "fps"),
    [
        (b'{"version": 2, "more": 1, "options": {"fps": 5, "newer": {}}}', ("newer",), 5),
        (b'{"options": {"fps": 5, "method": "newer", "seed": -1}}', ("method", "seed"), 5),
        (b'{"options": 5}', ("envelope",), 30),
        (b"\xff", ("envelope",), 30),
    ],
)
def test_any_envelope_can_be_read(text, unreadable, fps):
    envelope = read_envelope(text)
    assert (envelope.unreadable, envelope.options.fps, envelope.text) == (unreadable, fps, text)


async def test_a_call_that_is_cancelled_at_any_moment_stops(redis_server, tmp_path):
    """One that went on would keep a stopping server alive."""
    store = open_store(Settings(redis_url=redis_server.url, data_dir=tmp_path))
    await store.pulse(0)
    for turns in range(30):
        call = asyncio.create_task(store.pulse(0))
        for _ in range(turns):
            await asyncio.sleep(0)
        if call.cancel():
            await asyncio.wait([call])
            assert call.cancelled(), turns
    await store.close()
