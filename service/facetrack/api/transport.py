"""uvicorn's WebSocket protocol, made to drop a client that does not read its answers."""

import asyncio
import functools
import logging
import socket
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from facetrack.logs import log
from facetrack.settings import Settings

# Left alone, the kernel would hold megabytes of answers and hide the stall for minutes.
_SEND_BUFFER_BYTES = 32_768

_settings: Callable[[], Settings] = functools.cache(Settings)


class ImpatientWebSocket(WebSocketsSansIOProtocol):
    """A close frame would wait behind the unread answers, so the connection is aborted."""

    _stall: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        transport.set_write_buffer_limits(0)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._stall = self.loop.call_later(_settings().send_timeout_s, self._drop)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._stall:
            self._stall.cancel()

    def _drop(self) -> None:
        if not self.disconnected:
            log("client dropped", logging.WARNING, reason="it does not read its answers")
            self.transport.abort()
