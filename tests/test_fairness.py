"""No client holds up another, or takes more than its share of memory."""

import contextlib
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import psutil
import pytest
from websockets.frames import Frame, Opcode

from tests.processes import ask, close_code, receive, wait_for
from tests.scenes import jpeg, pair, stage

PAIR = jpeg(pair())


def with_scans(count, side):
    """A progressive JPEG whose last scan is repeated, at a few hundred bytes each."""
    blank = np.full((side, side), 128, np.uint8)
    data = cv2.imencode(".jpg", blank, (cv2.IMWRITE_JPEG_PROGRESSIVE, 1))[1].tobytes()
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    return data[:-2] + last_scan * (count - data.count(b"\xff\xda")) + data[-2:]


def has_answer(stream):
    with contextlib.suppress(TimeoutError):
        return stream.recv(0)


def connect_raw(server, head):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    connection.sendall(head.encode())
    return connection


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (lambda: with_scans(400, 5800), "400 scans; the limit is 64"),
        (lambda: PAIR[:2] + b"\xff\xfe\0\2" * 3_000_000 + PAIR[2:], "thousands of pieces"),
        (lambda: json.dumps(dict.fromkeys(range(1_000_000))), "1,000,000 values"),
    ],
    ids=["scans", "segments", "fields"],
)
def test_what_would_cost_far_more_than_its_size_is_refused(server, message, cause):
    with server.stream(server.create()) as stream:
        assert cause in ask(stream, message()).message
        assert ask(stream, with_scans(64, 200)).type == "result"


def test_costly_frames_hold_up_only_each_other_and_keep_their_leases(start_server):
    server, costly = start_server(threads=1), jpeg(stage(size=(3840, 2160)))
    sessions = [server.create(min_face_px=12, fps=0.1) for _ in range(3)]
    with contextlib.ExitStack() as stack:
        hogs = [stack.enter_context(server.stream(each, close_timeout=0)) for each in sessions]
        for hog in hogs:
            for image in (costly, with_scans(64, 5800), costly):
                hog.send(image)
        receive(hogs[0])
        with server.stream(server.create()) as polite:
            assert all(ask(polite, PAIR).faces for _ in range(30))
        assert server.post(server.create(), PAIR).is_success
        assert sum(bool(has_answer(hog)) for hog in hogs * 3) < 8
        assert server.post(sessions[2], PAIR).status_code == 409
        server.stop()


@pytest.mark.parametrize("opcode", [Opcode.TEXT, Opcode.PONG])
def test_a_flood_of_tiny_messages_leaves_others_their_turn(server, opcode):
    flood = Frame(opcode, b"{}").serialize(mask=True) * 80_000
    with server.stream(server.create()) as noisy, server.stream(server.create()) as polite:
        sender = threading.Thread(target=lambda: (noisy.socket.sendall(flood), noisy.send(b"")))
        sender.start()
        turns = 0
        while not has_answer(noisy):
            turns += bool(ask(polite, PAIR).faces)
        sender.join()
    # The flood arrives in a few reads, so a turn between reads would not come to this.
    assert turns > 40


@pytest.mark.parametrize("way", ["posted", "every", "latest"])
def test_large_frames_sent_at_once_wait_for_memory(start_server, way):
    server, body = start_server(max_buffered_bytes=32_000_000), PAIR + bytes(15_000_000)
    sessions = [server.create(delivery=way.replace("posted", "every")) for _ in range(40)]
    worker = psutil.Process(server.process.pid)
    sizes = [worker.memory_info().rss]

    def send(session):
        if way == "posted":
            return server.post(session, body).json()["type"]
        return ask(left_open.enter_context(server.stream(session)), body).type

    with contextlib.ExitStack() as left_open, ThreadPoolExecutor(len(sessions)) as pool:
        answers = [pool.submit(send, session) for session in sessions]
        wait_for(
            lambda: sizes.append(worker.memory_info().rss) or all(a.done() for a in answers), 99
        )
    assert {answer.result() for answer in answers} == {"result"}
    assert max(sizes) - sizes[0] < 250e6  # of 600 MB sent


def test_sessions_on_large_frames_leave_room_for_smaller_ones(start_server):
    server, large = start_server(max_tracked_pixels=5_000_000), jpeg(stage(size=(1920, 1080)))
    first, second, third = (server.create(min_face_px=24) for _ in range(3))
    assert server.post(first, large).is_success  # what it leaves in memory makes way
    with server.stream(second) as stream:
        assert ask(stream, large).type == "result"
        refusal = server.post(third, large)
        assert refusal.status_code == 503 and "2,073,600 pixels" in refusal.json()["detail"]
        assert server.post(third, PAIR).is_success


def test_a_message_in_fragments_is_a_frame_unless_they_never_end(start_server):
    server = start_server(max_image_bytes=100_000)
    with server.stream(server.create()) as stream:
        stream.send(PAIR[start : start + 100] for start in range(0, len(PAIR), 100))
        assert len(receive(stream).faces) == 2
        first, more = (Frame(kind, b"", fin=False) for kind in (Opcode.BINARY, Opcode.CONT))
        stream.socket.sendall(first.serialize(mask=True) + more.serialize(mask=True) * 10_000)
        assert close_code(stream) == 1006
    assert "too many fragments" in server.log.read_text()


def test_stalled_and_endless_requests_are_cut_off(start_server):
    server = start_server(upload_timeout_s=1, max_connections=8)
    session = server.create()
    head = f"POST /sessions/{session['id']}/frames HTTP/1.1\r\nHost: localhost\r\n"
    with connect_raw(server, f"{head}Content-Length: 9999\r\n\r\nabc") as stalled:
        assert stalled.recv(999).startswith(b"HTTP/1.1 408")
    with connect_raw(server, head) as headless:
        assert headless.recv(999) == b""
    with connect_raw(server, f"{head}Padding: {'x' * 70_000}") as endless:
        assert endless.recv(999).startswith(b"HTTP/1.1 400")
    with server.stream(session) as stream:
        stream.socket.sendall(Frame(Opcode.BINARY, PAIR).serialize(mask=True)[:-1])
        assert close_code(stream) == 1006
    with contextlib.ExitStack() as stack:
        for each in [server.create() for _ in range(8)]:
            stack.enter_context(server.stream(each))
        with connect_raw(server, "") as surplus:
            assert surplus.recv(999).startswith(b"HTTP/1.1 503")
