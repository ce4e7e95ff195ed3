"""Cameras through restarts and takeovers. Whatever happens, their totals agree with the log."""

import contextlib
import itertools
import json
import signal
import time

import pytest

from tests.cameras import Camera, MjpegCamera
from tests.processes import wait_for
from tests.stories import assert_whole

OPTIONS = {"zones": {"shop": [[0, 0], [1, 0], [1, 1], [0, 1]]}}


def assert_agreement(camera):
    assert camera.server.http.delete(camera.path).status_code == 204
    events = camera.events()
    for session in {each["session"] for each in events}:
        assert_whole([each for each in events if each["session"] == session and each["face_id"]])
    statuses = [each["type"] for each in events if not each["face_id"]]
    assert all(one != other for one, other in itertools.pairwise(statuses))
    summaries = [each["summary"] for each in events if each["summary"]]
    assert camera.total("visits") == len(summaries) > 0
    for name in ("in_view_s", "facing_s"):
        assert camera.total(name) == round(sum(each[name] for each in summaries), 3)
    stays = [each["zones"]["shop"] for each in summaries]
    assert camera.total("zones", "shop", "seconds") == round(sum(stays), 3)
    assert camera.total("zones", "shop", "visits") == sum(each >= 1 for each in stays)


def counts_on(camera, seconds=1):
    before = camera.total("in_view_s")
    wait_for(lambda: camera.total("in_view_s") > before + seconds)


def running(server):
    return server.metric('facetrack_cameras{status="up"}')


def test_without_redis_a_camera_outlives_a_stop_and_a_crash(start_server):
    server, outage_s = start_server(), 0
    with MjpegCamera() as source:
        began, camera = time.time(), Camera(server, source.url, options=OPTIONS)
        for how in (signal.SIGTERM, signal.SIGKILL):
            counts_on(camera)
            server.stop(how)
            stopped_at = time.time()
            server.start()
            outage_s += time.time() - stopped_at
        counts_on(camera)
        assert camera.total("observed_s") < time.time() - began - outage_s + 0.3
        assert_agreement(camera)
    statuses = [each for each in camera.events() if not each["face_id"]]
    assert [each.get("error") for each in statuses[1::2]] == ["the server that ran it stopped"] * 2
    assert len(statuses) == 5 and camera.total("visits") == 3


def test_replicas_share_cameras_and_take_over_those_of_a_dead_one(replicas):
    first, second = replicas
    with MjpegCamera() as source:
        cameras = [Camera(second, source.url, options=OPTIONS) for _ in range(4)]
        wait_for(lambda: running(first) == running(second) == 2 and len(source.watchers) == 4)
        for camera, server in itertools.product(cameras, replicas):
            assert server.http.get(f"{camera.path}/preview.jpg").content[:2] == b"\xff\xd8"
            with camera.results(server) as results:
                assert any(each["faces"] for each in itertools.islice(results, 30))
        before = [camera.until("up", faces=1) for camera in cameras]
        counts_on(cameras[0])

        lines = map(json.loads, first.log.read_text().splitlines())
        moving = {each["camera"] for each in lines if each["event"] == "camera up"}
        with next(each for each in cameras if each.name in moving).results(second) as results:
            first.stop()
            killed_at = time.time()
            assert any(each["timestamp_ms"] / 1000 > killed_at for each in results)
        wait_for(lambda: running(second) == 4)

        first.start()
        wait_for(lambda: running(first) == running(second) == 2)
        first.stop(signal.SIGTERM)
        wait_for(lambda: running(second) == 4)
        for camera, earlier in zip(cameras, before, strict=True):
            after = camera.until("up", faces=1)
            assert (after["session"], after["faces"][0]["id"]) == (earlier["session"], 1)
            assert_agreement(camera)
            assert camera.total("visits") == 1


@pytest.mark.parametrize("keeps_data", [True, False])
def test_cameras_go_on_through_a_crash_of_redis(redis_server, start_server, keeps_data):
    server = start_server(redis_url=redis_server.url)
    with MjpegCamera() as source, contextlib.ExitStack() as stack:
        removed = Camera(server, source.url.replace("//", "//user:s3cret@"))
        snapshot = redis_server.take_snapshot()
        server.http.delete(removed.path)
        began, camera = time.time(), Camera(server, source.url, options=OPTIONS)
        counts_on(camera)
        redis_server.stop() if keeps_data else redis_server.crash(back_to=snapshot)
        results = stack.enter_context(camera.results())
        first, *_, last = itertools.islice(results, 30)
        assert camera.get().status_code == 503 and camera.get("/preview.jpg").is_success
        redis_server.start()
        camera.until("up", faces=1)
        counts_on(camera)
        assert removed.get().status_code == 404
        assert b"s3cret" not in b"".join(redis_server.client.hvals("facetrack:cameras"))
        assert_agreement(camera)
    assert camera.total("visits") == 1
    unsaved_s = (last["timestamp_ms"] - first["timestamp_ms"]) / 1000
    assert time.time() - began >= camera.total("observed_s") > 1 + unsaved_s
