"""One contract, two stores."""

import asyncio
import dataclasses

import pytest

from facetrack.api.app import open_store
from facetrack.protocol import SessionOptions
from facetrack.settings import Settings
from facetrack.stores.contract import ID_BLOCK, Envelope, Outcome, Write

pytestmark = pytest.mark.anyio
ENVELOPE = Envelope(options=SessionOptions(seed=2**53), token_hash="hash", created_at=1.5)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["memory", "redis"])
async def store(request):
    url = request.getfixturevalue("redis_server").url if request.param == "redis" else None
    opened = open_store(Settings(redis_url=url, max_sessions=2, session_ttl_s=2))
    assert await opened.create("a", ENVELOPE)
    yield opened
    await opened.close()


def write(claim, state=None, **changes):
    plain = Write(claim, "stream", ENVELOPE, 7, 4, claim.revision, "r1", state, release=False)
    return dataclasses.replace(plain, **changes)


async def claim(store, nonce="one", known="", force=False):
    return await store.claim("a", "stream", nonce, known, force)


async def test_sessions_are_read_listed_and_limited(store):
    record = await store.read("a")
    assert (record.envelope, record.frames, record.writer) == (ENVELOPE, 0, None)
    assert await store.read("b") is None
    assert [await store.create(name, ENVELOPE) for name in "bc"] == [True, False]
    assert sorted(await store.list_ids()) == ["a", "b"]


async def test_a_write_keeps_unchanged_blobs_and_drops_unnamed_ones(store):
    mine = await claim(store)
    await store.write("a", write(mine, {"x": b"\0\xff", "y": b"2", "z": b"3"}))
    await store.write("a", write(mine, {"x": None, "y": b"4"}, base="r1", revision="r2"))
    await store.write("a", write(mine, base="r2", revision="r2"))
    record = await store.read("a", with_state=True)
    assert (record.state, record.frames, record.writer) == (
        {"x": b"\0\xff", "y": b"4"},
        7,
        "stream",
    )


async def test_a_write_on_an_unknown_revision_asks_for_the_whole(store):
    mine = await claim(store)
    assert await store.write("a", write(mine, {"x": None}, base="lost")) == Outcome.BEHIND
    assert await store.write("a", write(mine, {"x": b"1"}, base=None)) == Outcome.SAVED


async def test_the_newer_writer_wins_and_gets_ids_that_the_older_cannot_reach(store):
    older = await claim(store)
    assert await claim(store, "two") == "stream"
    newer = await claim(store, "two", force=True)
    assert newer.next_id == older.next_id + ID_BLOCK
    assert await store.write("a", write(older, {"x": b"1"}, base=None)) == Outcome.TAKEN
    assert await store.write("a", write(newer, {"x": b"2"})) == Outcome.SAVED


async def test_a_clean_release_skips_no_id_and_ends_the_claim(store):
    mine = await claim(store)
    await store.write("a", write(mine, {"x": b"1"}, release=True))
    assert await store.write("a", write(mine, base=None)) == Outcome.TAKEN
    following = await claim(store, "two", known="r1")
    assert (following.next_id, following.frames, following.state) == (4, 7, None)
    assert (await claim(store, "three", force=True)).state == {"x": b"1"}


async def test_no_write_revives_a_deleted_session(store):
    mine = await claim(store)
    assert [await store.delete("a"), await store.delete("a")] == [True, False]
    assert await store.write("a", write(mine, {"x": b"1"}, base=None)) == Outcome.DELETED
    assert (await store.read("a"), await claim(store), await store.list_ids()) == (None, None, [])


async def test_an_idle_session_expires_and_a_written_one_lives(store):
    await store.create("b", ENVELOPE)
    mine = await claim(store)
    for _ in range(8):
        await asyncio.sleep(0.3)
        await store.write("a", write(mine, base=None))
    assert await store.list_ids() == ["a"] and await store.read("b") is None
