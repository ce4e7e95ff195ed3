"""Handing the log to a receiver: at least once, in order, and from one worker at a time."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from facetrack import metrics
from facetrack.errors import Trimmed, Unavailable, Undelivered
from facetrack.events.feed import Feed
from facetrack.logs import log
from facetrack.protocol import LoggedEvent

# Returns once the receiver has the event, or else raises.
Send = Callable[[LoggedEvent], Awaitable[None]]
Connect = Callable[[], AbstractAsyncContextManager[Send]]

# The lease outlasts a renewal that fails by timing out, so a worker stops before another starts.
_LEASE_S, _RENEWAL_S = 5.0, 1.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 5.0
_IDLE_S = 30.0


class Delivery:
    def __init__(self, name: str, connect: Connect, feed: Feed) -> None:
        self._name, self._connect, self._feed = name, connect, feed
        self._owner = secrets.token_hex(8)
        self._position = 0
        self._waiting_since: float | None = None
        self._pause_s = 0.0
        self._delivered, self._failures, self._gaps, self._lag = (
            metrics.DELIVERED.labels(name),
            metrics.DELIVERY_FAILURES.labels(name),
            metrics.DELIVERY_GAPS.labels(name),
            metrics.DELIVERY_LAG.labels(name),
        )

    async def run(self) -> None:
        """Until cancelled."""
        while True:
            if await self._lead(_LEASE_S):
                sender = asyncio.create_task(self._keep_sending())
                try:
                    while not sender.done() and await self._lead(_LEASE_S):
                        self._lag.set(max(time.time() - (self._waiting_since or time.time()), 0))
                        await asyncio.sleep(_RENEWAL_S)
                finally:
                    sender.cancel()
                    self._lag.set(0)
                    await self._lead(0)
            await asyncio.sleep(_RENEWAL_S)

    async def _lead(self, lease_s: float) -> bool:
        with contextlib.suppress(Unavailable):
            noted = await self._feed.log.lead(self._name, self._owner, self._position, lease_s)
            if noted is not None:
                self._position = max(self._position, noted)
                return True
        return False

    async def _next_events(self) -> list[LoggedEvent]:
        self._waiting_since = None
        while True:
            try:
                events = (await self._feed.next_page(self._position or None, _IDLE_S)).events
            except Trimmed as gap:
                self._position = gap.position
                self._gaps.inc()
                log("events were gone before their delivery", logging.ERROR, receiver=self._name)
            except Unavailable:
                await asyncio.sleep(_RENEWAL_S)
            else:
                if events:
                    self._waiting_since = events[0].time.timestamp()
                    return events

    async def _keep_sending(self) -> None:
        while True:
            events = await self._next_events()
            try:
                async with self._connect() as send:
                    while True:
                        for event in events:
                            await self._deliver(send, event)
                        events = await self._next_events()
            except Exception as error:
                # Any other's text can hold the address, and that a secret.
                reason = str(error) if isinstance(error, Undelivered) else type(error).__name__
                self._failures.inc()
                if not self._pause_s:
                    log("delivery failed", logging.WARNING, receiver=self._name, reason=reason)
                self._pause_s = min(2 * self._pause_s or _FIRST_PAUSE_S, _LONGEST_PAUSE_S)
                await asyncio.sleep(self._pause_s)

    async def _deliver(self, send: Send, event: LoggedEvent) -> None:
        self._waiting_since = event.time.timestamp()
        await send(event)
        self._delivered.inc()
        if self._pause_s:
            log("delivery resumed", receiver=self._name)
        self._position, self._pause_s = int(event.cursor), 0.0
