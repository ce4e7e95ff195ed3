"""A session's stream, kept open through lost connections."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable
from typing import Any, TypeVar

from pydantic import TypeAdapter
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from facetrack.client.calls import Call, Calls, Frame, Image
from facetrack.client.route import ClientError, OutOfReach, Route
from facetrack.network import CaFile
from facetrack.protocol import (
    Answer,
    CloseCode,
    FrameError,
    Result,
    SessionCreated,
    SessionInfo,
    Tag,
)

DEFAULT_URL = "http://127.0.0.1:8000"
IN_FLIGHT = 4

_Value = TypeVar("_Value")

_ANSWER: TypeAdapter[Result | FrameError] = TypeAdapter(Answer)
_RETRIED = {CloseCode.ABNORMAL, CloseCode.RESTARTING, CloseCode.OVERLOADED, CloseCode.IDLE}
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2.0


class AsyncSession:
    """An open stream. After a lost connection it reconnects and resends the unanswered frames."""

    def __init__(self, route: Route, created: SessionCreated, patience_s: float) -> None:
        self.created = created
        self._route, self._patience_s = route, patience_s
        self._calls = Calls()
        self._has_work = asyncio.Event()
        self._failure: ClientError | None = None
        self._failing_since: float | None = None

    async def track(
        self, image: Image, timestamp_ms: float | None = None, tag: Tag = None
    ) -> Result | FrameError:
        return await self._calls.collect(self._submit(Frame(image, timestamp_ms, tag)))

    async def stream(
        self,
        frames: "Iterable[Frame | Image] | AsyncIterable[Frame | Image]",
        in_flight: int = IN_FLIGHT,
    ) -> AsyncGenerator[Result | FrameError, None]:
        """The answer to each frame, in order, with up to `in_flight` frames on their way."""
        pending: deque[Call] = deque()
        try:
            async for frame in frames if isinstance(frames, AsyncIterable) else _in_thread(frames):
                pending.append(self._submit(frame if isinstance(frame, Frame) else Frame(frame)))
                while pending and (len(pending) >= in_flight or pending[0].answer.done()):
                    yield await self._calls.collect(pending.popleft())
            while pending:
                yield await self._calls.collect(pending.popleft())
        finally:
            for call in pending:
                self._calls.give_up(call)

    async def info(self) -> SessionInfo:
        return SessionInfo.model_validate_json(
            await self._route.request("GET", f"sessions/{self.created.id}")
        )

    def _submit(self, frame: Frame) -> Call:
        if self._failure:
            raise self._failure
        call = self._calls.add(frame)
        self._has_work.set()
        return call

    async def _send(self, socket: ClientConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            while await self._has_work.wait():
                self._has_work.clear()
                while self._calls.unsent:
                    for message in self._calls.send_next():
                        await socket.send(message)

    async def _use_one_connection(self) -> None:
        """Ends only by raising the reason."""
        path = f"{self.created.stream_url}?bad_label=refuse"
        socket = await self._route.open_stream(path, self.created.token)
        sender = asyncio.create_task(self._send(socket))
        try:
            while True:
                self._calls.settle(_ANSWER.validate_json(await socket.recv()))
                self._failing_since = None
        except ConnectionClosed as closed:
            code, reason = CloseCode.ABNORMAL.value, "the connection was lost"
            if closed.rcvd:
                code, reason = closed.rcvd.code, closed.rcvd.reason
            kind = OutOfReach if code in _RETRIED else ClientError
            raise kind(f"the stream closed with {code}: {reason}", code) from None
        finally:
            sender.cancel()
            await socket.close()

    async def _keep_connected(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                await self._use_one_connection()
            except OutOfReach as error:
                self._calls.send_again()
                self._failing_since = self._failing_since or loop.time()
                failing_s = loop.time() - self._failing_since
                if failing_s >= self._patience_s and self._calls.unsent:
                    error.code = error.code or CloseCode.ABNORMAL
                    raise
                if self._calls.unsent:
                    self._has_work.set()
                    await asyncio.sleep(min(_FIRST_PAUSE_S + failing_s / 2, _LONGEST_PAUSE_S))
                else:  # a connection would keep an idle session from expiring
                    self._has_work.clear()
                    await self._has_work.wait()
                    self._failing_since = None

    async def _run(self) -> None:
        """However the stream ends, no caller is left waiting."""
        failure = ClientError("the session is closed", CloseCode.NORMAL)
        try:
            await self._keep_connected()
        except ClientError as error:
            failure = error
        except Exception as error:
            failure = ClientError(f"the stream failed: {type(error).__name__}: {error}")
            failure.__cause__ = error
        finally:
            self._failure = failure
            self._calls.fail(failure)


async def _in_thread(items: Iterable[_Value]) -> AsyncIterator[_Value]:
    """A camera's or decoder's iterator blocks, which the event loop must not."""
    iterator = iter(items)
    while (item := await asyncio.to_thread(next, iterator, None)) is not None:
        yield item


@contextlib.asynccontextmanager
async def connect_async(
    url: str = DEFAULT_URL,
    key: str | None = None,
    *,
    session: SessionCreated | None = None,
    patience_s: float = 60.0,
    ca_file: CaFile = None,
    **options: Any,
) -> AsyncIterator[AsyncSession]:
    """Create a session with `options`, and delete it on leaving; or join `session`, and keep it.

    `patience_s` is how long to go on reconnecting. `ca_file` holds the certificates to trust.
    """
    async with contextlib.aclosing(Route(url, session.token if session else key, ca_file)) as route:
        created = session or SessionCreated.model_validate_json(
            await route.request("POST", "sessions", json=options)
        )
        opened = AsyncSession(route, created, patience_s)
        task = asyncio.create_task(opened._run())
        try:
            yield opened
        finally:
            task.cancel()
            await asyncio.wait([task])
            taken_over = opened._failure and opened._failure.code == CloseCode.TAKEN_OVER
            if not session and not taken_over:
                with contextlib.suppress(ClientError):  # it expires by itself
                    await route.request("DELETE", f"sessions/{created.id}")
