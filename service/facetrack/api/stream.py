"""The WebSocket: frames in, one answer a frame out."""

import asyncio
import contextlib
import copy
import math
import time
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from facetrack import frames, metrics
from facetrack.api.access import check_locality
from facetrack.api.budget import Share
from facetrack.api.context import Context, context_of
from facetrack.errors import BadFrame, Idle, Refusal
from facetrack.logs import log
from facetrack.protocol import SUBPROTOCOL, CloseCode, FrameError, FrameMessage, Result
from facetrack.sessions.holder import Seat

router = APIRouter()

_UNLABELLED = FrameMessage()
_MAX_REASON_BYTES = 123
# What sending raises once the client has gone, which depends on Starlette's version.
_GONE = WebSocketDisconnect, RuntimeError, OSError


class _Stream:
    def __init__(self, socket: WebSocket, seat: Seat, context: Context) -> None:
        self._socket, self._seat, self._settings = socket, seat, context.settings
        self._stopping = context.stopping
        self._share: Share = socket.state.share
        self._live = seat.session.envelope.options.delivery == "latest"
        self._refuses_labelled = socket.query_params.get("bad_label") == "refuse"
        self._waiting: asyncio.Queue[tuple[frames.IncomingFrame, int]] = asyncio.Queue(1)
        self._answering = asyncio.Lock()
        self._listening_since = math.inf

    async def _send(self, answer: Result | FrameError) -> None:
        try:
            await self._socket.send_text(answer.model_dump_json())
        except _GONE:
            self._seat.not_sent(answer)
            raise WebSocketDisconnect(CloseCode.ABNORMAL) from None

    async def _receive(self) -> bytes | FrameMessage | BadFrame:
        self._listening_since = time.monotonic()
        message = await self._socket.receive()
        self._listening_since = math.inf
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(message["code"])
        image: bytes | None = message.get("bytes")
        try:
            return frames.read_message(message["text"], self._settings) if image is None else image
        except BadFrame as error:
            return BadFrame(error.code, str(error))  # without the traceback, which holds the text

    async def _next_frame(self) -> frames.IncomingFrame:
        label, refusal = _UNLABELLED, None
        image: bytes | str | None = None
        while image is None:
            match await self._receive():
                case bytes() as encoded:
                    image = encoded
                case FrameMessage() as label:
                    image = label.image
                case BadFrame() as error if self._refuses_labelled:
                    label, refusal = _UNLABELLED, error
                case BadFrame() as error:
                    label = _UNLABELLED
                    metrics.ERRORS.labels(error.code).inc()
                    await self._send(frames.refuse(error))
        frame = frames.IncomingFrame(refusal or image, label.timestamp_ms, label.tag)
        if frame.timestamp_ms is None and self._live:
            frame.timestamp_ms = self._seat.session.arrival_ms()
        self._share.grow(frame.size)
        return frame

    async def _answer(self, frame: frames.IncomingFrame, dropped: int = 0) -> None:
        async with self._answering:
            started = time.monotonic()
            answer = await self._seat.answer(frame, dropped)
            metrics.count_answer(answer, started)
            self._share.finish(frame.size)
            await self._send(answer)

    async def _answer_every(self) -> None:
        """Reads nothing while it works, so the socket slows a fast sender."""
        while True:
            await self._answer(await self._next_frame())

    def _replace_waiting(self, frame: frames.IncomingFrame) -> None:
        dropped = 0
        if self._waiting.full():
            older, dropped = self._waiting.get_nowait()
            self._share.grow(-older.size)
            dropped += 1
            metrics.DROPPED.inc()
        self._waiting.put_nowait((frame, dropped))

    async def _keep_latest(self) -> None:
        """Reads all the time, so that no backlog can hide in the socket's buffers."""
        while True:
            self._replace_waiting(await self._next_frame())

    async def _answer_latest(self) -> None:
        while True:
            await self._answer(*await self._waiting.get())

    async def _await_idleness(self) -> None:
        """Cheaper than a time-out on every message."""
        limit_s = self._settings.idle_timeout_s
        while (silent_s := max(time.monotonic() - self._listening_since, 0)) < limit_s:
            await asyncio.sleep(limit_s - silent_s)
        raise Idle(f"nothing was sent for {limit_s:g} s")

    async def run(self) -> None:
        """Ends only by raising the reason, and never between tracking a frame and answering it."""
        jobs = (self._keep_latest, self._answer_latest) if self._live else (self._answer_every,)
        tasks = [asyncio.create_task(job()) for job in (*jobs, self._await_idleness)]
        orders = self._seat.ended, self._stopping
        try:
            anything: list[asyncio.Future[Any]] = [*tasks, *orders]
            await asyncio.wait(anything, return_when=asyncio.FIRST_COMPLETED)
            await self._answering.acquire()
        finally:
            for task in tasks:
                task.cancel()
        endings = await asyncio.gather(*tasks, return_exceptions=True)
        # Copied, since `stopping` is shared and an exception keeps every frame that raises it.
        reasons = [*endings, *(copy.copy(order.result()) for order in orders if order.done())]
        raise next(reason for reason in reasons if isinstance(reason, Exception))


@router.websocket("/sessions/{session_id}/stream")
async def stream(socket: WebSocket, session_id: str) -> None:
    context = context_of(socket)
    # Accepted first, because a browser can read a close code but not a refused handshake.
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
    known_id = None
    try:
        check_locality(socket, context.settings)
        await context.open_to_feed(socket, session_id)
        async with context.sessions.stream(session_id) as seat:
            known_id = session_id
            log("stream opened", session=known_id)
            await _Stream(socket, seat, context).run()
    except WebSocketDisconnect as ending:
        log("stream closed", session=known_id, code=ending.code)
    except Refusal as refusal:
        log("stream closed", session=known_id, code=refusal.close_code, reason=str(refusal))
        with contextlib.suppress(*_GONE):
            await socket.close(refusal.close_code, str(refusal)[:_MAX_REASON_BYTES])
