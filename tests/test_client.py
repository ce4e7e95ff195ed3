import asyncio
import signal

import pytest

from facetrack.client import ClientError, Frame, connect, connect_async
from tests.conftest import KEY
from tests.processes import ask, free_port
from tests.scenes import carphone, events, jpeg, pair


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


def test_refusals_name_their_cause(keyed_server):
    with pytest.raises(ClientError, match="401"), connect(keyed_server.url, "wrong"):
        pass
    with pytest.raises(ClientError, match="cannot reach"), connect(f"127.0.0.1:{free_port()}"):
        pass
