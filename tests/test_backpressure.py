"""Clients that send faster than the server tracks, or that never read."""

import contextlib
import json
import threading

import cv2
import pytest
from websockets.exceptions import ConnectionClosed

from tests.processes import ask, close_code, receive, wait_for
from tests.scenes import jpeg, pair, stage

LIGHT = jpeg(pair())
# Quick to send and slow to track: every frame is scanned down to 12 pixels.
HEAVY = cv2.imencode(".png", stage(size=(1280, 720))[..., 0] & 0xE0)[1].tobytes()
SLOW = {"min_face_px": 12, "fps": 0.2}


def send_all(stream, count, image=HEAVY):
    def send():
        with contextlib.suppress(ConnectionClosed):
            for number in range(count):
                stream.send(json.dumps({"tag": number, "timestamp_ms": 5000 * number}))
                stream.send(image)

    sender = threading.Thread(target=send)
    sender.start()
    return sender


def test_latest_skips_to_the_newest_frame_and_counts_the_rest(server):
    with server.stream(server.create(delivery="latest", **SLOW)) as stream:
        sender, results = send_all(stream, 300), [receive(stream)]
        while results[-1].tag != 299:
            results.append(receive(stream))
        sender.join()
    assert len(results) < 100
    assert len(results) + sum(result.dropped for result in results) == 300
    assert [result.frame for result in results] == [result.tag for result in results]


def test_every_loses_no_frame_and_leaves_others_their_share(server):
    with (
        server.stream(server.create(**SLOW), max_queue=None) as flood,
        server.stream(server.create()) as polite,
    ):
        sender = send_all(flood, 150)
        tags = [receive(flood).tag]
        assert all(ask(polite, LIGHT).faces for _ in range(10))
        with pytest.raises(TimeoutError):
            while True:
                tags.append(json.loads(flood.recv(0))["tag"])
        assert len(tags) < 150
        pong = flood.ping()
        tags += [receive(flood).tag for _ in range(150 - len(tags))]
        sender.join()
        assert tags == list(range(150)) and pong.wait(10)


def test_new_streams_are_turned_away_while_frames_wait(start_server):
    server = start_server(threads=1, max_queue_ms=1)
    with contextlib.ExitStack() as stack:
        floods = [
            stack.enter_context(server.stream(server.create(), max_queue=None, close_timeout=0))
            for _ in range(6)
        ]
        for flood in floods:
            ask(flood, LIGHT)
        senders = [send_all(flood, 2000, LIGHT) for flood in floods]
        wait_for(lambda: server.metric("facetrack_frames_total") > 30)
        with server.stream(server.create()) as late:
            assert close_code(late) == 1013
        server.stop()
    for sender in senders:
        sender.join()


def test_a_client_that_never_reads_is_dropped(start_server):
    server = start_server(send_timeout_s=0.5)
    with server.stream(server.create(), max_queue=1, close_timeout=0) as stream:
        with pytest.raises((ConnectionClosed, OSError)):
            for _ in range(200_000):
                stream.send(json.dumps({"tag": "x" * 250, "image": ""}))
        wait_for(lambda: "does not read" in server.log.read_text())
    assert wait_for(lambda: server.metric("facetrack_streams") == 0)
