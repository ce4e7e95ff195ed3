"""What an operator meets: failovers, the disk, other releases' data, metrics and logs."""

import json
import re
import struct
import zlib

import cv2
import psutil
import pytest

from facetrack.settings import read_settings
from tests.processes import Redis, ask, facetrack, wait_for
from tests.redis_relay import Relay
from tests.scenes import CARPHONE, jpeg, pair

PAIR = jpeg(pair())


def test_service_goes_on_when_a_redis_replica_is_promoted(tmp_path, redis_server, start_server):
    (tmp_path / "standby").mkdir()
    with Redis(tmp_path / "standby") as standby, Relay(redis_server.port) as address:
        redis_server.client.config_set("repl-diskless-sync-delay", 0)
        standby.client.replicaof("127.0.0.1", redis_server.port)
        server = start_server(redis_url=address.url)
        session = server.create()
        with server.stream(session) as stream:
            ask(stream, PAIR)
            wait_for(lambda: standby.fields(session).get("frames") == b"1")
            standby.client.replicaof("NO", "ONE")
            redis_server.client.replicaof("127.0.0.1", standby.port)
            address.target = "127.0.0.1", standby.port
            ask(stream, PAIR)
            wait_for(lambda: standby.fields(session)["frames"] == b"2")
        assert all(server.post(server.create(), PAIR).is_success for _ in range(5))
        assert server.story(session) == [("appeared", 1), ("appeared", 2)]


def test_an_expired_sessions_faces_leave_the_disk(redis_server, start_server):
    def files_with_faces():
        paths = [redis_server.snapshot, *redis_server.folder.glob("appendonlydir/*")]
        try:
            return [path for path in paths if b"state:header" in path.read_bytes()]
        except FileNotFoundError:  # it is being replaced
            return paths

    redis_server.client.config_set("rdbcompression", "no")
    server = start_server(redis_url=redis_server.url, session_ttl_s=3)
    server.post(server.create(), PAIR)
    redis_server.take_snapshot()
    assert len(files_with_faces()) == 2
    assert redis_server.client.config_get("save") == {"save": "60 1"}
    redis_server.client.config_set("save", "1 1")  # the same rule, with less to wait
    wait_for(lambda: not files_with_faces(), 40)


@pytest.mark.parametrize("change", [('"seed"', '"from_a_later_release"'), ("{", "")])
def test_a_session_that_cannot_be_read_in_full_is_still_served(redis_server, start_server, change):
    server = start_server(redis_url=redis_server.url)
    session = server.create()
    envelope = redis_server.fields(session)["envelope"].decode().replace(*change)
    redis_server.client.hset(f"facetrack:{{{session['id']}}}", "envelope", envelope)
    assert len(server.http.get("/sessions").json()["sessions"]) == 1
    assert server.post(session, PAIR).is_success and server.info(session).json()["frames"] == 1
    assert redis_server.fields(session)["envelope"].decode() == envelope
    assert server.metric("facetrack_unreadable_state_total") == 1
    assert server.delete(session).status_code == 204


def test_the_port_that_kubernetes_sets_stops_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("FACETRACK_PORT", link := "tcp://127.0.0.1:8000")
    assert read_settings().port == 8000
    done = facetrack("track", CARPHONE, "--output", tmp_path / "faces.jsonl", port=link)
    assert done.returncode == 0, done.stderr


def test_a_killed_workers_gauges_leave_the_metrics(redis_server, start_server):
    server = start_server(redis_url=redis_server.url, workers=2)
    with server.stream(server.create(), close_timeout=0) as stream:
        ask(stream, PAIR)
        wait_for(lambda: server.metric("facetrack_faces") == 2)
        pid = re.search(r'"pid": (\d+), "event": "stream opened"', server.log.read_text())[1]
        psutil.Process(int(pid)).kill()
    wait_for(lambda: server.metric("facetrack_faces") == server.metric("facetrack_streams") == 0)
    assert server.metric("facetrack_frames_total") == 1


def test_what_image_libraries_print_goes_into_the_json_log(server):
    png, body = (
        cv2.imencode(".png", pair())[1].tobytes(),
        b"iCCPprofile\0\0" + zlib.compress(b"bad"),
    )
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    with server.stream(server.create()) as stream:
        assert len(ask(stream, png[:33] + chunk + png[33:]).faces) == 2
        assert len(ask(stream, PAIR[:-2] + b"junk" * 9 + PAIR[-2:]).faces) == 2
    wait_for(lambda: all(word in server.log.read_text() for word in ("iCCP", "Corrupt JPEG")))
    assert all(json.loads(line) for line in server.log.read_text().splitlines())
