"""Real processes, killed, frozen and filled."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

from tests.processes import ask, close_code, wait_for
from tests.scenes import events, id_at, jpeg, pair, stage

PAIR = jpeg(pair())
TRIO = jpeg(stage(("astronaut", 180, 170), ("driver", 460, 190), ("hopper", 320, 90)))


def ids(result):
    return id_at(result, 180, 170), id_at(result, 460, 190)


def has_faces(redis_server, session):
    return {"state:learned:1", "state:learned:2"} <= redis_server.fields(session).keys()


def test_after_sigkill_faces_keep_their_ids_and_none_is_reused(redis_server, replicas):
    first, second = replicas
    session = first.create()
    with first.stream(session) as stream:
        before = ask(stream, PAIR)
        wait_for(lambda: has_faces(redis_server, session))
        # A face appears that Redis never hears of.
        redis_server.client.config_set("maxmemory", 1)
        wait_for(lambda: len(ask(stream, TRIO).faces) == 3)
        first.stop(signal.SIGKILL)
        redis_server.client.config_set("maxmemory", 0)
    with second.stream(session) as stream:
        assert ids(ask(stream, PAIR)) == ids(before)
        newcomer = wait_for(lambda: ask(stream, TRIO).faces[2:])[0]
    assert newcomer.id > 3


def test_after_sigterm_nothing_is_lost(replicas):
    first, second = replicas
    session = first.create()
    paths = f"/sessions/{session['id']}", f"/sessions/{session['id']}/faces/1/appearance.png"
    with first.stream(session) as stream:
        for _ in range(20):
            ask(stream, PAIR)
        info, picture = (first.http.get(path) for path in paths)
        first.process.terminate()
        assert close_code(stream) == 1012
    with second.stream(session) as stream:
        ask(stream, "{")
        for key in ("frames", "faces", "summaries"):
            assert second.http.get(paths[0]).json()[key] == info.json()[key]
        assert second.http.get(paths[1]).content == picture.content
        assert wait_for(lambda: ask(stream, TRIO).faces[2:])[0].id == 3


def test_streams_outlast_every_fault_of_redis(redis_server, start_server):
    redis, snapshot = redis_server, redis_server.take_snapshot()
    faults = {
        "frozen": (
            lambda: redis.process.send_signal(signal.SIGSTOP),
            lambda: redis.process.send_signal(signal.SIGCONT),
        ),
        "full": (
            lambda: redis.client.config_set("maxmemory", 1),
            lambda: redis.client.config_set("maxmemory", 0),
        ),
        "restarted with its data": (lambda: redis.stop(signal.SIGTERM), redis.start),
        "killed": (redis.stop, redis.start),
        "crashed back to an old snapshot": (lambda: redis.crash(snapshot), redis.start),
        "restarted empty": (lambda: redis.crash(None), redis.start),
    }
    server = start_server(redis_url=redis.url)
    session = server.create()
    with server.stream(session) as stream:
        expected = ids(ask(stream, PAIR))
        for name, (begin, end) in faults.items():
            failed_saves = server.metric("facetrack_store_errors_total")
            begin()
            refusal, readiness = (
                server.http.post("/sessions", timeout=5),
                server.http.get("/readyz"),
            )
            assert (refusal.status_code, readiness.status_code) == (503, 503), name
            assert "Redis" in readiness.json()["detail"]
            while server.metric("facetrack_store_errors_total") == failed_saves:
                result = ask(stream, PAIR)
                assert ids(result) == expected and not result.events
            count = ask(stream, PAIR).frame + 1
            end()
            wait_for(lambda count=count: int(redis.fields(session).get("frames", 0)) == count)
            assert has_faces(redis, session), name
            assert server.story(session) == [("appeared", 1), ("appeared", 2)], name
    assert [each["id"] for each in server.http.get("/sessions").json()["sessions"]].count(
        session["id"]
    ) == 1
    assert redis.client.ttl(f"facetrack:{{{session['id']}}}") > 0
    assert session["token"].encode() not in b"".join(redis.fields(session).values())


def test_a_stream_closed_while_redis_is_down_is_saved_when_it_returns(redis_server, start_server):
    server = start_server(redis_url=redis_server.url)
    session = server.create()
    with server.stream(session) as stream:
        ask(stream, b"")
        redis_server.stop()
        ask(stream, PAIR)
    with server.stream(session) as refused:
        assert close_code(refused) == 1013
    redis_server.start()
    assert wait_for(lambda: has_faces(redis_server, session))


def test_takeover_and_delete_reach_across_workers(redis_server, replicas):
    first, second = replicas
    session = first.create()
    with first.stream(session) as older:
        before = ask(older, PAIR)
        wait_for(lambda: has_faces(redis_server, session))
        assert second.post(session, PAIR).status_code == 409
        with second.stream(session) as newer:
            assert ids(ask(newer, PAIR)) == ids(before)
            assert close_code(older) == 4409
            wait_for(lambda: redis_server.fields(session)["frames"] == b"2")
            for _ in range(30):  # these are still being tracked and saved during the DELETE
                newer.send(TRIO)
            assert first.http.delete(f"/sessions/{session['id']}").status_code == 204
            assert close_code(newer) == 4404
    time.sleep(0.3)
    assert not redis_server.client.keys(f"*{session['id']}*")


def test_frames_posted_to_any_worker_at_once_are_tracked_one_at_a_time(redis_server, start_server):
    server = start_server(redis_url=redis_server.url, workers=2)
    session = server.create()
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: server.post(session, PAIR).json(), range(30)))
    assert sorted(result["frame"] for result in results) == list(range(30))
    assert sum(len(result["events"]) for result in results) == 2
    assert server.metric("facetrack_frames_total") == 30


def test_an_unreadable_face_is_dropped_and_the_session_goes_on(redis_server, start_server):
    server = start_server(redis_url=redis_server.url)
    session = server.create()
    server.post(session, PAIR)
    damage = {"state:learned:1": b"junk", "revision": "changed"}
    redis_server.client.hset(f"facetrack:{{{session['id']}}}", mapping=damage)
    with server.stream(session) as stream:
        result = ask(stream, PAIR)
    assert (result.frame, events([result])) == (1, [("appeared", 3)])
    assert server.metric("facetrack_unreadable_state_total") == 1
    assert server.story(session)[2:] == [("ended", 1), ("appeared", 3)]
