"""The WebSocket: frames in, one answer a frame out."""

import asyncio
import contextlib

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from facetrack import frames, metrics
from facetrack.api.access import check_locality
from facetrack.api.context import context_of
from facetrack.errors import BadFrame, Idle, Refusal
from facetrack.logs import log
from facetrack.protocol import SUBPROTOCOL, FrameError, FrameMessage, Result
from facetrack.sessions.writer import Writer
from facetrack.settings import Settings

router = APIRouter()

_UNLABELLED = FrameMessage()
_MAX_REASON_BYTES = 123


class _Stream:
    def __init__(self, socket: WebSocket, writer: Writer, settings: Settings) -> None:
        self._socket, self._writer, self._settings = socket, writer, settings
        self._session = writer.session
        self._live = writer.session.envelope.options.delivery == "latest"
        self._refuses_labelled = socket.query_params.get("bad_label") == "refuse"
        self._waiting: asyncio.Queue[tuple[frames.IncomingFrame, int]] = asyncio.Queue(1)

    async def _send(self, answer: Result | FrameError) -> None:
        await self._socket.send_text(answer.model_dump_json())

    async def _next_frame(self) -> frames.IncomingFrame:
        label, refusal = _UNLABELLED, None
        while True:
            try:
                async with asyncio.timeout(self._settings.idle_timeout_s):
                    message = await self._socket.receive()
            except TimeoutError:
                raise Idle(f"nothing was sent for {self._settings.idle_timeout_s:g} s") from None
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect(message["code"])
            image: bytes | str | BadFrame | None = message.get("bytes")
            if image is None:
                try:
                    label = frames.read_message(message["text"], self._settings)
                except BadFrame as error:
                    label = _UNLABELLED
                    if self._refuses_labelled:
                        refusal = error
                    else:
                        metrics.ERRORS.labels(error.code).inc()
                        await self._send(frames.refuse(error))
                image = label.image
            if image is not None:
                image = refusal or image
                return self._session.accept(image, label.timestamp_ms, label.tag, self._live)

    async def _answer(self, frame: frames.IncomingFrame, dropped: int = 0) -> None:
        answer = await self._session.answer(frame)
        if dropped:
            answer.dropped = dropped
        if isinstance(answer, Result) and answer.events:
            self._writer.hurry()
        await self._send(answer)

    async def _answer_every(self) -> None:
        """Reads nothing while it works, so the socket slows a fast sender."""
        while True:
            await self._answer(await self._next_frame())

    async def _keep_latest(self) -> None:
        """Reads all the time, so that no backlog can hide in the socket's buffers."""
        while True:
            frame, dropped = await self._next_frame(), 0
            if self._waiting.full():
                dropped = self._waiting.get_nowait()[1] + 1
                metrics.DROPPED.inc()
            self._waiting.put_nowait((frame, dropped))

    async def _answer_latest(self) -> None:
        while True:
            await self._answer(*await self._waiting.get())

    async def _await_eviction(self) -> None:
        raise await asyncio.shield(self._writer.evicted)

    async def run(self) -> None:
        """Ends only by raising the reason."""
        jobs = (self._keep_latest, self._answer_latest) if self._live else (self._answer_every,)
        tasks = [asyncio.create_task(job()) for job in (self._await_eviction, *jobs)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        endings = await asyncio.gather(*tasks, return_exceptions=True)
        raise next(ending for ending in endings if isinstance(ending, Exception))


@router.websocket("/sessions/{session_id}/stream")
async def stream(socket: WebSocket, session_id: str) -> None:
    context = context_of(socket)
    # Accepted first, because a browser can read a close code but not a refused handshake.
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
    known_id = None
    try:
        check_locality(socket, context.settings)
        record = await context.open(socket, session_id)
        async with context.sessions.stream(session_id, record.envelope) as writer:
            known_id = session_id
            log("stream opened", session=known_id)
            await _Stream(socket, writer, context.settings).run()
    except WebSocketDisconnect as ending:
        log("stream closed", session=known_id, code=ending.code)
    except Refusal as refusal:
        log("stream closed", session=known_id, code=refusal.close_code, reason=str(refusal))
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # the client went first
            await socket.close(refusal.close_code, str(refusal)[:_MAX_REASON_BYTES])
