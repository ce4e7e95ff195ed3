"""Reading a request's body within the limits, and disposing of one that is refused."""

import asyncio
import contextlib

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from facetrack.api.budget import Share
from facetrack.errors import TooSlow, Unavailable
from facetrack.settings import Settings

# An upload must bring this much, or its end, within each `upload_timeout_s`.
LEAST_PROGRESS_BYTES = 32_768
_ROOM_WAIT_S = 60.0


async def _wait_for_room(share: Share) -> None:
    room = asyncio.Event()
    try:
        if not share.may_read(room.set):
            await asyncio.wait_for(room.wait(), _ROOM_WAIT_S)
    except TimeoutError:
        raise Unavailable("overloaded: too many large frames are arriving at once") from None


async def read_body(request: Request, limit: int, share: Share, settings: Settings) -> bytes | int:
    """The body, or its size as soon as that is known to pass the limit."""
    if (declared := int(request.headers.get("content-length", 0))) > limit:
        return declared
    loop, timeout_s = asyncio.get_running_loop(), settings.upload_timeout_s
    chunks, marked = [], 0
    try:
        async with asyncio.timeout(timeout_s) as stall:
            async for chunk in request.stream():
                chunks.append(chunk)
                share.grow(len(chunk))
                if share.size > limit:
                    return share.size
                if share.size - marked >= LEAST_PROGRESS_BYTES and share.size != declared:
                    marked = share.size
                    stall.reschedule(None)
                    await _wait_for_room(share)
                    stall.reschedule(loop.time() + timeout_s)
    except TimeoutError:
        raise TooSlow(
            f"the upload stalled for {timeout_s:g} s after {share.size:,} bytes"
        ) from None
    return b"".join(chunks)


class Lingering:
    """Sends a refusal at once, and then reads the rest of the body and throws it away.

    To close a socket with unread data resets it, and a proxy then loses the refusal.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._timeout_s = app, settings.upload_timeout_s

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope) if scope["type"] == "http" else Headers()
        unread = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
        if not unread:
            return await self._app(scope, receive, send)

        async def receive_body() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def send_then_linger(message: Message) -> None:
            if unread and message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            elif unread and not message.get("more_body"):
                await send({**message, "more_body": True})
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._timeout_s):
                        while unread:
                            await receive_body()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, receive_body, send_then_linger)
