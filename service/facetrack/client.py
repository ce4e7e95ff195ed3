"""The Python client. `AsyncSession` holds the logic, and `Session` runs it on a thread."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import cv2
import httpx
import numpy as np
from anyio.from_thread import BlockingPortal, start_blocking_portal
from numpy.typing import NDArray
from pydantic import TypeAdapter
from websockets.asyncio.client import ClientConnection
from websockets.asyncio.client import connect as open_socket
from websockets.exceptions import ConnectionClosed, InvalidHandshake

from facetrack.protocol import (
    Answer,
    CloseCode,
    FrameError,
    FrameMessage,
    Result,
    SessionCreated,
    SessionInfo,
    Tag,
)

__all__ = [
    "AsyncSession",
    "ClientError",
    "Frame",
    "FrameError",
    "Result",
    "Session",
    "connect",
    "connect_async",
]

DEFAULT_URL = "http://127.0.0.1:8000"
IN_FLIGHT = 4

Image = bytes | NDArray[np.uint8]
_Value = TypeVar("_Value")
_Pending = asyncio.Future[Result | FrameError]

_ANSWER: TypeAdapter[Result | FrameError] = TypeAdapter(Answer)
_RETRIED = {CloseCode.ABNORMAL, CloseCode.RESTARTING, CloseCode.OVERLOADED, CloseCode.IDLE}
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2.0
_JPEG_QUALITY = 90


class ClientError(ConnectionError):
    """The server refused, or stayed out of reach. `code` is its HTTP status or close code."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True, slots=True)
class Frame:
    image: Image  # encoded, or a grey or BGR array
    timestamp_ms: float | None = None
    tag: Tag = None

    def messages(self) -> list[str | bytes]:
        image = self.image
        if isinstance(image, np.ndarray):
            if image.dtype != np.uint8 or not image.size:
                raise ValueError(f"image is {image.dtype} {image.shape}; give 8-bit grey or BGR")
            image = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1]
        if self.timestamp_ms is None and self.tag is None:
            return [bytes(image)]
        label = FrameMessage(timestamp_ms=self.timestamp_ms, tag=self.tag)
        return [label.model_dump_json(exclude_none=True), bytes(image)]


async def _request(http: httpx.AsyncClient, method: str, path: str, **details: Any) -> bytes:
    try:
        response = await http.request(method, path, **details)
    except httpx.TransportError as error:
        raise ClientError(f"cannot reach the server at {http.base_url.netloc.decode()}") from error
    if not response.is_success:
        status = response.status_code
        raise ClientError(f"the server answered {status}: {response.text[:300]}", status)
    return response.content


class AsyncSession:
    """An open stream. After a lost connection it reconnects and resends the unanswered frames."""

    def __init__(self, http: httpx.AsyncClient, created: SessionCreated, patience_s: float) -> None:
        self.created = created
        self._http, self._patience_s = http, patience_s
        self._unsent: deque[tuple[list[str | bytes], _Pending]] = deque()
        self._sent: deque[tuple[list[str | bytes], _Pending]] = deque()
        self._has_work = asyncio.Event()
        self._failure: ClientError | None = None
        self._failing_since: float | None = None

    async def track(
        self, image: Image, timestamp_ms: float | None = None, tag: Tag = None
    ) -> Result | FrameError:
        return await (await self._submit(Frame(image, timestamp_ms, tag)))

    async def stream(
        self,
        frames: Iterable[Frame | Image] | AsyncIterable[Frame | Image],
        in_flight: int = IN_FLIGHT,
    ) -> AsyncIterator[Result | FrameError]:
        """The answer to each frame, in order, with up to `in_flight` frames on their way."""
        pending: deque[_Pending] = deque()
        async for frame in frames if isinstance(frames, AsyncIterable) else _in_thread(frames):
            pending.append(await self._submit(frame if isinstance(frame, Frame) else Frame(frame)))
            while pending and (len(pending) >= in_flight or pending[0].done()):
                yield await pending.popleft()
        while pending:
            yield await pending.popleft()

    async def info(self) -> SessionInfo:
        return SessionInfo.model_validate_json(
            await _request(self._http, "GET", f"sessions/{self.created.id}")
        )

    async def _submit(self, frame: Frame) -> _Pending:
        if self._failure:
            raise self._failure
        future: _Pending = asyncio.get_running_loop().create_future()
        # One failure fails every frame in flight, and the caller hears of it only once.
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._unsent.append((frame.messages(), future))
        self._has_work.set()
        return future

    async def _send(self, socket: ClientConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            while await self._has_work.wait():
                self._has_work.clear()
                while self._unsent:
                    self._sent.append(self._unsent.popleft())
                    for message in self._sent[-1][0]:
                        await socket.send(message)

    async def _receive(self, socket: ClientConnection) -> None:
        while True:
            answer = _ANSWER.validate_json(await socket.recv())
            self._failing_since = None
            # A refused label is answered apart from its image: the caller gets the refusal.
            for _ in range(answer.dropped + 1):
                future = (self._sent[0] if answer.frame is None else self._sent.popleft())[1]
                if not future.done():
                    future.set_result(answer)

    async def _use_one_connection(self) -> tuple[int, str]:
        """Returns why the connection ended."""
        url = self._http.base_url.join(self.created.stream_url.lstrip("/"))
        address = str(url.copy_with(scheme=url.scheme.replace("http", "ws")))
        headers = {"Authorization": f"Bearer {self.created.token}"}
        try:
            async with open_socket(address, additional_headers=headers, compression=None) as socket:
                sender = asyncio.create_task(self._send(socket))
                try:
                    await self._receive(socket)
                finally:
                    sender.cancel()
        except ConnectionClosed as closed:
            if closed.rcvd:
                return closed.rcvd.code, closed.rcvd.reason
        except (OSError, InvalidHandshake):
            pass
        return CloseCode.ABNORMAL, "the connection was lost"

    async def _keep_connected(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            code, reason = await self._use_one_connection()
            self._unsent.extendleft(reversed(self._sent))
            self._sent.clear()
            self._failing_since = self._failing_since or loop.time()
            failing_s = loop.time() - self._failing_since
            if code not in _RETRIED or failing_s > self._patience_s:
                break
            if self._unsent:
                self._has_work.set()
                await asyncio.sleep(min(_FIRST_PAUSE_S + failing_s / 2, _LONGEST_PAUSE_S))
            else:
                self._has_work.clear()
                await self._has_work.wait()
                self._failing_since = None
        self._failure = ClientError(f"the stream closed with {code}: {reason}", code)
        for _, future in self._unsent:
            if not future.done():
                future.set_exception(self._failure)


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
    **options: Any,
) -> AsyncIterator[AsyncSession]:
    """Create a session with `options`, and delete it on leaving; or join `session`, and keep it.

    `patience_s` is how long to go on reconnecting.
    """
    secret = session.token if session else key
    headers = {"Authorization": f"Bearer {secret}"} if secret else {}
    base_url = url if "://" in url else f"http://{url}"
    async with httpx.AsyncClient(base_url=base_url, headers=headers, timeout=10) as http:
        created = session or SessionCreated.model_validate_json(
            await _request(http, "POST", "sessions", json=options)
        )
        opened = AsyncSession(http, created, patience_s)
        task = asyncio.create_task(opened._keep_connected())
        try:
            yield opened
        finally:
            task.cancel()
            await asyncio.wait([task])
            taken_over = opened._failure and opened._failure.code == CloseCode.TAKEN_OVER
            if not session and not taken_over:
                with contextlib.suppress(ClientError):  # it expires by itself
                    await _request(http, "DELETE", f"sessions/{created.id}")


class Session:
    """`AsyncSession` for code without an event loop."""

    def __init__(self, portal: BlockingPortal, session: AsyncSession) -> None:
        self.created = session.created
        self._portal, self._session = portal, session

    def track(
        self, image: Image, timestamp_ms: float | None = None, tag: Tag = None
    ) -> Result | FrameError:
        return self._portal.call(self._session.track, image, timestamp_ms, tag)

    def stream(
        self, frames: Iterable[Frame | Image], in_flight: int = IN_FLIGHT
    ) -> Iterator[Result | FrameError]:
        answers = self._session.stream(frames, in_flight)

        async def following() -> Result | FrameError | None:
            return await anext(answers, None)

        return iter(lambda: self._portal.call(following), None)

    def info(self) -> SessionInfo:
        return self._portal.call(self._session.info)


@contextlib.contextmanager
def connect(url: str = DEFAULT_URL, key: str | None = None, **details: Any) -> Iterator[Session]:
    """`connect_async` for code without an event loop."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(connect_async(url, key, **details)) as session,
    ):
        yield Session(portal, session)
