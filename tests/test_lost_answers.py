"""A frame is counted once, and its events reach the client, whatever happens to its answer."""

import contextlib
import json
import signal
import threading

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

from tests.processes import ask, close_code, receive, wait_for
from tests.redis_relay import Relay
from tests.scenes import events, jpeg, pair, stage
from tests.stories import assert_whole

PAIR, NOBODY = jpeg(pair()), jpeg(stage())


def stream_until_closed(server, session, results):
    """Keeps four frames on their way. Faces come and go, so that many answers have events."""
    with server.stream(session) as stream:
        sent = len(results)
        try:
            while True:
                while sent < len(results) + 4:
                    with contextlib.suppress(ConnectionClosed):
                        stream.send(json.dumps({"tag": sent}))
                        stream.send(NOBODY if sent % 4 else PAIR)
                    sent += 1
                results.append(receive(stream))
        except ConnectionClosed as closed:
            results.close_codes.append(closed.rcvd and closed.rcvd.code)


class Results(list):
    def __init__(self):
        self.close_codes = []


def test_sigterm_under_load_answers_every_frame_that_it_counts(replicas):
    answers = {
        each["id"]: (each, Results())
        for each in [replicas[0].create(remember_s=0, fps=0.5) for _ in range(4)]
    }
    for server in replicas:
        goals = [(results, len(results) + 20) for _, results in answers.values()]
        threads = [
            threading.Thread(target=stream_until_closed, args=(server, *each))
            for each in answers.values()
        ]
        for thread in threads:
            thread.start()
        wait_for(lambda goals=goals: all(len(results) > goal for results, goal in goals), 60)
        server.stop(signal.SIGTERM)
        for thread in threads:
            thread.join()
    server.start()
    for session, results in answers.values():
        assert results.close_codes == [1012, 1012]
        assert [(each.frame, each.tag) for each in results] == [(n, n) for n in range(len(results))]
        assert server.info(session).json()["frames"] == len(results)
        assert server.story(session) == events(results) and len(events(results)) > 10
    assert_whole(server.events(), ended=False)


def test_events_of_a_frame_whose_client_left_go_with_the_next_answer(server):
    session = server.create(min_face_px=12)
    slow = jpeg(stage(("astronaut", 180, 170), size=(2560, 1440)))
    with server.stream(session) as stream:
        ask(stream, b"")
        leaving = Frame(Opcode.BINARY, slow), Frame(Opcode.CLOSE, b"")
        stream.socket.sendall(b"".join(each.serialize(mask=True) for each in leaving))
        close_code(stream)
    wait_for(lambda: server.story(session))
    with server.stream(session) as stream:
        assert events([ask(stream, slow), ask(stream, slow)]) == [("appeared", 1)]


@pytest.mark.parametrize("fault", ["frozen", "reply lost"])
def test_the_retry_of_a_refused_post_has_its_events(redis_server, start_server, fault):
    def strike(connection):
        if fault == "frozen":
            redis_server.process.send_signal(signal.SIGSTOP)
        else:
            connection.is_mute = True

    with Relay(redis_server.port) as relay:
        first, second = start_server(redis_url=relay.url), start_server(redis_url=redis_server.url)
        session, relay.before_commit = first.create(), strike
        assert first.post(session, PAIR).status_code == 503
        redis_server.process.send_signal(signal.SIGCONT)
        retry, following = (each.post(session, PAIR).json() for each in (second, first))
    assert [event["type"] for event in retry["events"]] == ["appeared"] * 2
    assert not following["events"] and second.story(session) == [("appeared", 1), ("appeared", 2)]
    assert retry["frame"] == (0 if fault == "frozen" else 1)
