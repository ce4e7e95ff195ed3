"""uvicorn's protocols, made to bound the time and memory that one connection can take."""

import asyncio
import logging
import socket
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

from facetrack.api.bodies import LEAST_PROGRESS_BYTES
from facetrack.api.budget import FREE_BYTES
from facetrack.api.context import Context
from facetrack.logs import log

# Left alone, the kernel would hold megabytes of answers and hide the stall for minutes.
_SEND_BUFFER_BYTES = 32_768
# One read can bring 40,000 tiny messages, so it is parsed a slice at a time, and after a burst of
# them the other connections get a turn. A connection that has sent a burst gets thin slices.
_SLICE_BYTES, _THIN_SLICE_BYTES = 16_384, 1024
_BURST_FRAMES, _FRAMES_A_TURN = 64, 16
# All bursts together are let in at this rate, which takes about a third of a core.
_BURST_FRAMES_PER_S = 30_000
# Copying a huge message holds the event loop too, so they are spaced out in the same way.
_HUGE_BYTES, _HUGE_BYTES_PER_S = 8_000_000, 150_000_000
_FRAGMENT_OVERHEAD_BYTES = 64
_CLOSING_S = 2.0
# A client that is still sending when its socket closes is reset, and may lose its last answers.
# So it gets this long to acknowledge a close, which is within a stopping server's grace.
_FAREWELL_S = 4.0
_MAX_HEAD_BYTES = 65_536
_MAX_PIPELINED = 32
_FULL = b'{"detail":"the server has too many connections"}'


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()


class Http(HttpToolsProtocol):
    _head_timer: asyncio.TimerHandle | None = None
    _head_bytes = 0  # since the last byte of a body

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._context: Context = self.app_state["context"]
        self._await_head()
        if len(self.connections) > self._context.settings.max_connections:
            transport.write(
                b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n"
                b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
                % (len(_FULL), _FULL)
            )
            transport.close()

    def _await_head(self) -> None:
        timeout_s = self._context.settings.upload_timeout_s
        self._head_timer = self._head_timer or self.loop.call_later(timeout_s, self.transport.close)

    def data_received(self, data: bytes) -> None:
        for start in range(0, len(data), _SLICE_BYTES):
            piece = data[start : start + _SLICE_BYTES]
            if (protocol := self.transport.get_protocol()) is not self:  # it has been upgraded
                return protocol.data_received(data[start:])  # type: ignore[attr-defined,no-any-return]
            if self.transport.is_closing():
                return
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._head_bytes > _MAX_HEAD_BYTES or len(self.pipeline) > _MAX_PIPELINED:
                self.send_400_response("The headers are too long, or too many requests wait.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._await_head()

    def on_headers_complete(self) -> None:
        _cancel(self._head_timer)
        self._head_timer, self._head_bytes = None, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def connection_lost(self, exc: Exception | None) -> None:
        _cancel(self._head_timer)
        super().connection_lost(exc)

    def shutdown(self) -> None:
        self._context.stop()
        super().shutdown()


class WebSocket(WebSocketsSansIOProtocol):
    """It reads only while the application wants a message and the budget has room for it."""

    _resting_until: ClassVar[float] = 0.0
    _send_timer: asyncio.TimerHandle | None = None
    _upload_timer: asyncio.TimerHandle | None = None
    _rest_timer: asyncio.TimerHandle | None = None
    _unparsed, _slice_bytes = b"", _SLICE_BYTES
    _close_reply: bytes | None = None
    _burst = _fragment_bytes = _queued_bytes = _counted_bytes = _progress_bytes = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._context: Context = self.app_state["context"]
        self._share = self._context.budget.share()
        self.app_state = {**self.app_state, "share": self._share}
        self.close_timeout = _FAREWELL_S
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        transport.set_write_buffer_limits(0)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for timer in (self._send_timer, self._upload_timer, self._rest_timer):
            _cancel(timer)
        self.conn.reader.discard()
        self._unparsed, self.frames = b"", []
        self._share.grow(-self._counted_bytes)
        self._counted_bytes = 0

    def _drop(self, reason: str) -> None:
        """A close frame could wait behind unread answers, so the connection is aborted."""
        log("client dropped", logging.WARNING, reason=reason)
        self.transport.abort()

    def pause_writing(self) -> None:
        super().pause_writing()
        timeout_s = self._context.settings.send_timeout_s
        self._send_timer = self.loop.call_later(
            timeout_s, self._drop, "it does not read its answers"
        )

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._send_timer)

    def data_received(self, data: bytes) -> None:
        self._unparsed += data
        self._progress_bytes += len(data)
        self._advance()

    async def receive(self) -> Any:
        if self.queue.qsize() % _FRAMES_A_TURN == _FRAMES_A_TURN - 1:
            await asyncio.sleep(0)
        message = await self.queue.get()
        if self.queue.empty():
            # A large message stays counted until the application has counted it as its own.
            advance = self._advance_soon if self._queued_bytes > FREE_BYTES else self._advance
            self._queued_bytes = 0
            advance()
        return message

    def _is_wanted(self) -> bool:
        return not self._rest_timer and (self.close_sent or self.queue.empty())

    def _parse(self) -> None:
        data, start, self._burst = self._unparsed, 0, 0
        while start < len(data) and self._burst < _BURST_FRAMES and not self.transport.is_closing():
            super().data_received(data[start : start + self._slice_bytes])
            start += self._slice_bytes
        self._unparsed = data[start:]
        if self._burst >= _BURST_FRAMES:
            self._slice_bytes = _THIN_SLICE_BYTES
            self._rest(self._burst / _BURST_FRAMES_PER_S)
        elif self._queued_bytes > _HUGE_BYTES and not self.close_sent:
            self._rest(min(self._queued_bytes, self.config.ws_max_size) / _HUGE_BYTES_PER_S)

    def _rest(self, seconds: float) -> None:
        WebSocket._resting_until = max(WebSocket._resting_until, self.loop.time()) + seconds
        self._rest_timer = self.loop.call_at(WebSocket._resting_until, self._end_rest)

    def _end_rest(self) -> None:
        self._rest_timer = None
        self._advance()

    def _advance(self) -> None:
        if self._unparsed and self._is_wanted():
            self._parse()
        if self.transport.is_closing():
            return
        first_fragment = len(self.frames[0]) if self.frames else 0
        partial = first_fragment + self._fragment_bytes + len(self.conn.reader.buffer)
        counted, self._counted_bytes = self._counted_bytes, partial + self._queued_bytes
        self._share.grow(self._counted_bytes - counted)
        reads = self._is_wanted() and self._share.may_read(self._advance_soon)
        if reads == self.read_paused:
            self.read_paused = not reads
            (self.transport.resume_reading if reads else self.transport.pause_reading)()
        self._time_upload(reads and partial > 0)

    def _advance_soon(self) -> None:
        self.loop.call_soon(self._advance)

    def _time_upload(self, is_uploading: bool) -> None:
        if self._upload_timer and (
            not is_uploading or self._progress_bytes >= LEAST_PROGRESS_BYTES
        ):
            self._upload_timer.cancel()
            self._upload_timer = None
        if is_uploading and not self._upload_timer:
            timeout_s, self._progress_bytes = self._context.settings.upload_timeout_s, 0
            self._upload_timer = self.loop.call_later(timeout_s, self._drop, "its upload stalled")

    def handle_events(self) -> None:
        events = self.conn.events
        self._burst += len(events)
        super().handle_events()
        if events and isinstance(events[-1], Frame):
            events[-1].data = b""  # the parser holds on to it until the next is whole

    def handle_cont(self, event: Frame) -> None:
        self._fragment_bytes += len(event.data) + _FRAGMENT_OVERHEAD_BYTES
        if self._fragment_bytes > 2 * self.config.ws_max_size:
            return self._drop("its message is in too many fragments")
        super().handle_cont(event)

    def send_receive_event_to_app(self) -> None:
        # One character beyond Latin can make Python spend four bytes on each.
        is_wide = self.curr_msg_data_type == "text" and not all(f.isascii() for f in self.frames)
        self._queued_bytes += sum(map(len, self.frames)) * (4 if is_wide else 1)
        self._fragment_bytes = 0
        super().send_receive_event_to_app()

    def handle_close(self, event: Frame) -> None:
        """The reply waits for the session's save, so that any replica then has it as closed."""
        if self.close_sent or not self.conn.close_rcvd or self.transport.is_closing():
            return super().handle_close(event)
        self.stop_keepalive()
        self._close_reply = b"".join(self.conn.data_to_send())
        self.close_timer = self.loop.call_later(_CLOSING_S, self._reply_to_close)
        self.queue.put_nowait({"type": "websocket.disconnect", "code": self.conn.close_rcvd.code})

    def _reply_to_close(self) -> None:
        if self._close_reply is not None and not self.transport.is_closing():
            self.transport.write(self._close_reply)
            self.transport.close()

    def on_task_complete(self, task: asyncio.Task[None]) -> None:
        super().on_task_complete(task)
        self._reply_to_close()
        # The application holds no frame now, and what is still arriving is counted afresh.
        self._share.close()
        self._counted_bytes = self._queued_bytes = 0
        self._advance()

    def shutdown(self) -> None:
        """uvicorn would close at once. The stream does, when it has answered the frame in hand."""
        self._context.stop()
        if not self.handshake_complete:
            super().shutdown()
