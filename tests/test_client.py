import asyncio
import signal

import pytest

from facetrack.client import ClientError, Dropped, Frame, connect, connect_async
from tests.conftest import KEY
from tests.processes import ask, free_port, wait_for
from tests.scenes import carphone, events, jpeg, pair, stage


def test_arrays_and_bytes_get_typed_answers_and_the_session_is_erased(keyed_server):
    with connect(keyed_server.url, KEY, method="factorial") as session:
        assert len(session.track(pair()).faces) == 2
        assert session.track(jpeg(pair()), 50, "door").tag == "door"
        assert session.track(b"junk").code == "bad_image"
        assert session.track(pair(), tag="x" * 300).code == "bad_message"
        assert session.track(pair()).frame == 4
        assert len(session.info().summaries) == 2
    assert keyed_server.http.get(f"/sessions/{session.created.id}").status_code == 404


def test_async_stream_answers_in_order(server):
    async def frames():
        for number, image in enumerate(carphone()[:30]):
            yield Frame(image, tag=number)

    async def main():
        async with connect_async(server.url) as session:
            return [answer.tag async for answer in session.stream(frames())]

    assert asyncio.run(main()) == list(range(30))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_stream_resumes_when_the_server_comes_back(redis_server, start_server, how):
    server = start_server(redis_url=redis_server.url)

    def frames():
        for number, image in enumerate(carphone()):
            if number == 100:
                while "state:face:1" not in redis_server.fields({"id": session.created.id}):
                    pass
                server.stop(how)
                server.start()
            yield Frame(image, tag=number)

    with connect(server.url) as session:
        answers = list(session.stream(frames()))
    assert [answer.tag for answer in answers] == list(range(120))
    assert events(answers) == [("appeared", 1)]


@pytest.mark.parametrize("delivery", ["every", "latest"])
def test_each_call_gets_its_own_answer_and_each_event_comes_once(server, delivery):
    good = jpeg(stage(("astronaut", 180, 170), ("driver", 460, 190), size=(1280, 720)))
    kinds = ["bad_message", "result", "bad_image", "result", "result"] * 8
    tags = [str(n) * (300 if kind == "bad_message" else 1) for n, kind in enumerate(kinds)]

    async def main():
        async with connect_async(server.url, delivery=delivery) as session:
            images = (b"junk" if kind == "bad_image" else good for kind in kinds)
            calls = (session.track(image, tag=tag) for image, tag in zip(images, tags, strict=True))
            return await asyncio.gather(*calls) + [await session.track(good) for _ in range(10)]

    answers = asyncio.run(main())
    assert [answer.frame for answer in answers] == list(range(50))
    assert any(isinstance(answer, Dropped) for answer in answers) == (delivery == "latest")
    for answer, kind, tag in zip(answers, kinds, tags, strict=False):
        assert getattr(answer, "code", "result") in (kind, "dropped")
        assert answer.tag == tag or answer.code == "bad_message"
    results = [answer for answer in answers if answer.type == "result"]
    assert events(results) == [("appeared", 1), ("appeared", 2)]


def test_the_events_of_a_cancelled_call_come_with_the_next_result(server):
    async def main():
        async with connect_async(server.url) as session:
            calls = [asyncio.create_task(session.track(pair())) for _ in range(10)]
            await asyncio.sleep(0)
            assert all(call.cancel() for call in calls)
            return [await session.track(pair()) for _ in range(2)]

    assert events(asyncio.run(main())) == [("appeared", 1), ("appeared", 2)]


def test_the_events_of_a_stream_that_was_left_come_with_the_next_result(server):
    with connect(server.url) as session:
        heard = [next(session.stream([stage(), pair(), pair(), pair()]))]
        heard += session.stream([pair()] * 10)
    assert events(heard) == [("appeared", 1), ("appeared", 2)]


def test_a_session_that_was_taken_over_is_neither_retaken_nor_deleted(server):
    with connect(server.url) as session:
        session.track(pair())
        with server.stream(session.created.model_dump()) as newer:
            ask(newer, jpeg(pair()))
            with pytest.raises(ClientError) as refused:
                session.track(pair())
            assert refused.value.code == 4409 and ask(newer, jpeg(pair())).frame == 2
    with connect(server.url, session=session.created) as joined:
        assert joined.track(pair()).frame == 3


def test_an_idle_client_lets_its_session_expire(start_server):
    server = start_server(idle_timeout_s=0.5, session_ttl_s=5)
    with connect(server.url) as session:
        session.track(pair())
        wait_for(lambda: not session.info().connected)
        assert session.track(pair()).frame == 1
        wait_for(lambda: server.http.get(f"/sessions/{session.created.id}").status_code == 404)


def test_refusals_name_their_cause(keyed_server):
    with pytest.raises(ClientError, match="401"), connect(keyed_server.url, "wrong"):
        pass
    with pytest.raises(ClientError, match="cannot reach"), connect(f"127.0.0.1:{free_port()}"):
        pass
    with pytest.raises(ClientError, match="address must be"), connect("ws://127.0.0.1:1"):
        pass
