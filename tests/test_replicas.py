"""Two servers on one Redis agree on who owns a session."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from facetrack import frames
from facetrack.decoding import decode
from facetrack.protocol import Result
from tests.processes import Redis, Server, ask, close_code, wait_for
from tests.redis_relay import Relay
from tests.scenes import events, id_at, jpeg, pair, stage
from tests.stories import assert_whole
from tracker_core import Tracker

PAIR, NOBODY = jpeg(pair()), jpeg(stage())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Redis, the relay through which the first server reaches it, and the two servers."""
    folder = tmp_path_factory.mktemp("cluster")
    with Redis(folder) as redis, Relay(redis.port) as relay, contextlib.ExitStack() as stack:
        with ThreadPoolExecutor(2) as pool:
            servers = pool.map(lambda url: Server(folder, redis_url=url), (relay.url, redis.url))
            first, second = map(stack.enter_context, servers)
        yield redis, relay, first, second


def restart(redis, *servers):
    redis.start()
    for server in servers:
        wait_for(lambda server=server: server.http.get("/readyz").is_success)


def new_face_id(stream, name, x):
    image = jpeg(stage((name, x, 170)))
    return id_at(wait_for(lambda: (result := ask(stream, image)).events and result), x, 170)


@pytest.mark.parametrize("closed_first", [False, True])
@pytest.mark.parametrize("snapshot_has_it", [False, True])
def test_a_reconnect_after_a_rollback_finds_the_session_as_it_was(
    cluster, snapshot_has_it, closed_first
):
    redis, _, first, second = cluster
    snapshot, session = redis.take_snapshot(), first.create()
    snapshot = redis.take_snapshot() if snapshot_has_it else snapshot
    for _ in range(2):  # claims that the snapshot knows nothing of
        first.post(session, b"")
    with first.stream(session) as older:
        before = [ask(older, PAIR) for _ in range(5)]
        if closed_first:
            older.close()
        redis.crash(snapshot)
        redis.start()
        with second.stream(session) as newer:
            after = [ask(newer, PAIR) for _ in range(5)]
            assert closed_first or close_code(older) == 4409
            wait_for(lambda: redis.fields(session)["frames"] == b"12")
            after.append(ask(newer, PAIR))
    assert [result.frame for result in before + after] == list(range(2, 13))
    assert second.story(session) == events(before + after) == [("appeared", 1), ("appeared", 2)]


def test_a_tracker_kept_in_memory_skips_the_ids_that_another_replica_gave(cluster):
    _, _, first, second = cluster
    session = first.create()
    first.post(session, NOBODY)
    with second.stream(session) as older:
        one = new_face_id(older, "astronaut", 180)
        with first.stream(session) as newer:
            assert new_face_id(newer, "hopper", 460) != one


def test_two_crashes_to_one_snapshot_reuse_no_id(redis_server, start_server):
    server = start_server(redis_url=redis_server.url)
    session = server.create()
    snapshot, given = redis_server.take_snapshot(), []
    for _ in range(3):
        given += [face["id"] for face in server.post(session, PAIR).json()["faces"]]
        server.stop()
        redis_server.crash(snapshot)
        redis_server.start()
        server.start()
    assert len(set(given)) == 6


def test_a_post_cannot_evict_a_stream_whose_lease_lapsed_while_redis_was_away(cluster):
    redis, _, first, second = cluster
    session = first.create()
    with first.stream(session) as stream:
        ask(stream, PAIR)
        redis.stop(signal.SIGTERM)
        wait_for(lambda: first.metric("facetrack_store_lag_seconds") > 5.5)
        first.process.send_signal(signal.SIGSTOP)  # so that the post is the first to find Redis
        restart(redis, second)
        with ThreadPoolExecutor(1) as pool:
            post = pool.submit(second.post, session, PAIR)
            with contextlib.suppress(TimeoutError):
                post.result(0.3)
            first.process.send_signal(signal.SIGCONT)
        assert post.result().status_code == 409
        assert ask(stream, PAIR).frame == 1


def test_a_stream_that_was_cut_off_takes_its_session_back_from_a_post(cluster):
    redis, relay, first, second = cluster
    session = first.create()
    with first.stream(session) as stream:
        ask(stream, NOBODY)
        relay.is_cut = True
        mine = new_face_id(stream, "astronaut", 180)
        posted = wait_for(lambda: (reply := second.post(session, PAIR)).is_success and reply)
        relay.is_cut = False
        wait_for(lambda: ("appeared", mine) in second.story(session))
        assert redis.fields(session)["holder"] == b"stream"
        newcomer = new_face_id(stream, "hopper", 460)
    assert newcomer > max(face["id"] for face in posted.json()["faces"]) > mine
    second.delete(session)
    assert_whole(second.events(session=session["id"]))


@pytest.mark.parametrize("to_snapshot", [False, True])
def test_a_deleted_session_stays_deleted_when_redis_forgets(cluster, to_snapshot):
    redis, _, first, second = cluster
    session = first.create()
    with first.stream(session) as stream:
        ask(stream, PAIR)
        snapshot = redis.take_snapshot() if to_snapshot else None
        first.process.send_signal(signal.SIGSTOP)  # so that it does not hear of the deletion
        assert second.delete(session).status_code == 204
        redis.crash(snapshot)
        first.process.send_signal(signal.SIGCONT)
        restart(redis, first, second)
        assert close_code(stream) == 4404
    assert first.info(session).status_code == second.info(session).status_code == 404
    assert not redis.fields(session)
    assert_whole(second.events(session=session["id"]))


def test_a_reconnect_that_fails_leaves_the_working_stream_alone(cluster):
    redis, _, first, second = cluster
    session = first.create()
    with first.stream(session) as working:
        ask(working, b"")
        redis.client.config_set("maxmemory", 1)
        try:
            for server in (first, second):
                with server.stream(session) as refused:
                    assert close_code(refused) == 1013
            assert len(ask(working, PAIR).events) == 2
            working.close()
            # A full Redis still takes a stream's last save, and its deletion.
            assert second.delete(session).status_code == 204
            assert len(second.story(session)) == 4
        finally:
            redis.client.config_set("maxmemory", 0)


def test_a_session_is_up_to_date_on_every_replica_once_its_stream_has_closed(cluster):
    _, _, *servers = cluster
    session = servers[0].create()
    for count in range(1, 31):
        with servers[count % 2].stream(session) as stream:
            ask(stream, PAIR)
        info = servers[count // 2 % 2].info(session).json()
        assert (info["frames"], info["connected"]) == (count, False)


def test_a_delete_on_another_replica_logs_the_open_streams_whole_summary(cluster):
    _, _, first, second = cluster
    session = first.create()
    with first.stream(session) as stream:
        for _ in range(30):
            ask(stream, PAIR)
        expected = first.info(session).json()["summaries"][1]["in_view_s"]
        second.delete(session)
    assert second.events(session=session["id"])[-1]["summary"]["in_view_s"] == expected


def test_a_posted_frame_stores_all_that_the_tracker_gives(cluster):
    """Posted to replicas in turn, frames are tracked as by a tracker restored before each."""
    redis, _, *servers = cluster
    session, state = servers[0].create(), {}
    for number, image in enumerate([PAIR] * 6 + [NOBODY] * 3 + [PAIR] * 3):
        tracker = Tracker()
        tracker.restore(state)
        expected = frames.track_pixels(
            tracker, decode(image, tracker, 10**6), number, number * 500, None
        )
        state = tracker.snapshot()
        answer = servers[number % 2].post(session, image, timestamp_ms=number * 500)
        assert Result.model_validate_json(answer.content) == expected
        stored = redis.fields(session)
        assert {name[6:]: stored[name] for name in stored if name.startswith("state:")} == state
