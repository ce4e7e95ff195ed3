"""The event log as readers see it, with Redis and without."""

import contextlib
import json
import signal
import time
from datetime import datetime

import httpx
import msgspec
import pytest

from tests.conftest import KEY
from tests.processes import ROOT, Endpoint, Redis, Server, ask, wait_for
from tests.scenes import events, jpeg, pair, stage
from tests.stories import assert_whole

PAIR, NOBODY = jpeg(pair()), jpeg(stage())
BOTH_CAME, BOTH_ENDED = ([(kind, 1), (kind, 2)] for kind in ("appeared", "ended"))


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def logging_server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(Redis(folder)).url if request.param == "redis" else ""
        limits = {"session_ttl_s": 4, "max_events": 20}
        yield stack.enter_context(Server(folder, redis_url=url, api_key=KEY, **limits))


@contextlib.contextmanager
def following(server, headers=None, **query):
    def messages(lines):
        for line in lines:
            if line.startswith("id: "):
                cursor = line.removeprefix("id: ")
            elif line.startswith("data: "):
                yield cursor, json.loads(line.removeprefix("data: "))

    headers = {"Accept": "text/event-stream", **(headers or {})}
    with server.http.stream("GET", "/events", params=query, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield messages(response.iter_lines())


def test_the_log_holds_what_the_stream_said_as_soon_as_it_said_it(logging_server):
    session, results, began = logging_server.create(remember_s=1, fps=5), [], time.time()
    with logging_server.stream(session) as stream:
        for image in [PAIR] * 5 + [NOBODY] * 40:
            results.append(ask(stream, image))
            assert logging_server.story(session) == events(results)
    logged = logging_server.events(session=session["id"], limit=2)
    assert_whole(logged)
    told = [event for result in results for event in result.events][-1]
    summary = logged[-1]["summary"]
    moments = summary.pop("first_seen_at"), summary.pop("last_seen_at"), logged[-1]["time"]
    first, last, ended = (datetime.fromisoformat(each).timestamp() for each in moments)
    assert began - 0.001 <= first < last < ended <= time.time()
    assert summary == msgspec.to_builtins(told.summary)
    assert " ".join(logged[0]) == "cursor id time session camera type face_id merged_into summary"


def test_deleting_a_session_ends_its_faces_with_whole_summaries(logging_server):
    session = logging_server.create(fps=10)
    with logging_server.stream(session) as stream:
        for _ in range(20):
            ask(stream, PAIR)
        summaries = logging_server.info(session).json()["summaries"]
        logging_server.delete(session)
    ended = logging_server.events(session=session["id"])[2:]
    assert len(ended) == 2
    assert all(a.items() <= b["summary"].items() for a, b in zip(summaries, ended, strict=True))


def test_an_expired_session_ends_its_faces(logging_server):
    session = logging_server.create()
    logging_server.post(session, PAIR)
    wait_for(lambda: logging_server.story(session) == BOTH_CAME + BOTH_ENDED)
    assert logging_server.info(session).status_code == 404


def test_a_token_reads_its_own_session_only_even_when_that_is_gone(logging_server):
    mine, other = logging_server.create(), logging_server.create()
    logging_server.post(mine, PAIR)
    logging_server.delete(mine)
    holder = Endpoint(logging_server.url, mine["token"])
    assert holder.story(mine) == BOTH_CAME + BOTH_ENDED
    for query in ({}, {"session": other["id"]}, {"camera": "door"}):
        assert holder.http.get("/events", params=query).status_code == 401
    assert httpx.get(f"{holder.url}/events?session={mine['id']}").status_code == 401


def test_a_follower_gets_events_as_they_come_and_resumes(logging_server):
    session = logging_server.create()
    with following(logging_server, session=session["id"]) as messages:
        logging_server.post(session, PAIR)
        cursor, event = next(messages)
    assert (cursor, event["face_id"]) == (event["cursor"], 1)
    with following(logging_server, {"Last-Event-ID": cursor}, session=session["id"]) as messages:
        logging_server.delete(session)
        rest = [next(messages)[1] for _ in range(3)]
    assert [event, *rest] == logging_server.events(session=session["id"])


def test_a_cursor_that_was_trimmed_away_is_told_so(logging_server):
    cursor = logging_server.http.get("/events?limit=1000").json()["next_cursor"]
    for _ in range(11):
        logging_server.post(logging_server.create(), PAIR)
    wait_for(lambda: logging_server.http.get(f"/events?after={cursor}").status_code == 410)
    headers = {"Accept": "text/event-stream", "Last-Event-ID": cursor}
    refusal = logging_server.http.get("/events", headers=headers)
    assert refusal.status_code == 410 and "no longer kept" in refusal.json()["detail"]
    assert logging_server.http.get("/events?after=yesterday").status_code == 422


def test_a_cursor_holds_on_any_replica_and_through_a_crash_of_redis(redis_server, replicas):
    first, second = replicas
    session = first.create()
    first.post(session, PAIR)
    cursor = first.http.get("/events?limit=1").json()["next_cursor"]
    with following(second, after=cursor) as messages:
        assert next(messages)[1]["face_id"] == 2
        first.stop()
        redis_server.stop()
        redis_server.start()
        wait_for(lambda: second.delete(session).is_success)
        assert [next(messages)[1]["type"] for _ in range(2)] == ["ended", "ended"]
        second.stop(signal.SIGTERM)
        assert not list(messages) and '"error"' not in second.log.read_text()
    redis_server.crash(None)
    redis_server.start()
    first.start()
    assert first.http.get(f"/events?after={cursor}").status_code == 410


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_without_redis_a_restart_keeps_the_log_and_ends_only_its_own_faces(start_server, how):
    server, neighbour = start_server(), start_server()
    session, other = server.create(), neighbour.create()
    server.post(session, PAIR)
    neighbour.post(other, PAIR)
    server.stop(how)
    server.start()
    assert_whole(server.events(session=session["id"]))
    assert (server.story(session), server.story(other)) == (BOTH_CAME + BOTH_ENDED, BOTH_CAME)


def test_a_session_from_release_0_1_0_opens_from_its_snapshot_and_joins_the_log(
    redis_server, start_server
):
    fields = msgspec.msgpack.decode((ROOT / "tests/fixtures/session-v1.msgpack").read_bytes())
    released, abandoned, deleted = sessions = [{"id": digit * 32} for digit in "123"]
    # As a replica that was killed in mid-stream left it.
    claimed = {"nonce": "0123456789abcdef", "next_id": 1_000_002}
    for session in sessions:
        changes = claimed if session is abandoned else {}
        redis_server.client.hset(f"facetrack:{{{session['id']}}}", mapping=fields | changes)
        redis_server.client.zadd("facetrack:sessions", {session["id"]: time.time() + 3600})
    redis_server.crash(redis_server.take_snapshot())
    redis_server.start()
    server = start_server(redis_url=redis_server.url)
    listed = server.http.get("/sessions").json()["sessions"]
    assert [(each["frames"], each["options"]["remember_s"]) for each in listed] == [(30, 60)] * 3
    for session in (released, abandoned):
        result = server.post(session, jpeg(stage(("astronaut", 180, 170)))).json()
        assert (result["frame"], result["faces"][0]["id"], result["events"]) == (30, 1, [])
    for session in sessions:
        server.delete(session)
        assert server.story(session) == [("appeared", 1), ("ended", 1)]
    summary = server.events(session=deleted["id"])[1]["summary"]
    assert summary["in_view_s"] == pytest.approx(1) and summary["last_seen_at"] < "2027-01-03"
    assert server.metric("facetrack_unreadable_state_total") == 0
