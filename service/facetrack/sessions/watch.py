"""A worker's view of the store: whether to believe it yet, and which sessions are gone for good."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NamedTuple

from facetrack.errors import NotFound, Unavailable
from facetrack.events.feed import Feed
from facetrack.events.journal import last_rows
from facetrack.sessions.ownership import SETTLING_S, Contact, Moment, Standing, standing
from facetrack.stores.contract import Reading, Record, Store

POLL_S = 0.02
_PULSE_S = 0.25
_TIDYING_S = 1.0
_REMEMBERED_DELETIONS = 10_000
_DELETED = Reading(None, b"", deleted=True)


class Found(NamedTuple):
    record: Record
    ledger: bytes
    moment: Moment


class Watch:
    def __init__(
        self, store: Store, on_return: Callable[[], None], on_deletion: Callable[[str], None]
    ) -> None:
        self.store, self.feed = store, Feed(store.log)
        self._on_return, self._on_deletion = on_return, on_deletion
        self._contact = Contact()
        # Every worker hears of every deletion, so that it stands if the store loses its tombstone.
        self._deleted: dict[str, None] = {}
        self._to_bury: list[str] = []
        self._expired: list[str] = []

    def life(self) -> tuple[str, int]:
        """It changes whenever the store may have lost data."""
        return self.store.run_id, self.store.born

    def moment(self) -> Moment:
        settled = self._contact.is_settled(self.life(), asyncio.get_running_loop().time())
        return Moment(self.store.now(), self.store.run_id, settled)

    async def read(self, session_id: str, with_state: bool = False) -> Reading:
        reading = await self.store.read(session_id, with_state)
        return _DELETED if session_id in self._deleted else reading

    async def find(self, session_id: str, with_state: bool = False) -> Found:
        """Waits while the store may be about to get a newer copy of the session."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + SETTLING_S + 2 * _PULSE_S
        while True:
            reading, moment = await self.read(session_id, with_state), self.moment()
            verdict = standing(reading, moment)
            if verdict is Standing.FOUND and reading.record:
                return Found(reading.record, reading.ledger, moment)
            if verdict is Standing.GONE:
                raise NotFound
            if loop.time() > deadline:
                raise Unavailable("the session store is full, or has only just come back")
            await asyncio.sleep(_PULSE_S / 2)

    def _note_deletion(self, session_id: str) -> None:
        self._deleted[session_id] = None
        if len(self._deleted) > _REMEMBERED_DELETIONS:
            del self._deleted[next(iter(self._deleted))]
        self._on_deletion(session_id)

    async def erase(self, session_id: str, only_if_expired: bool = False) -> None:
        """End the session's faces in the log, and in the same write erase it."""
        while not (reading := await self.store.read(session_id)).deleted:
            moment = self.moment()
            if only_if_expired and standing(reading, moment) is not Standing.GONE:
                return
            events = last_rows(session_id, reading.ledger, moment.now)
            if await self.store.erase(session_id, reading.stamp, events):
                self.feed.wake()
                break
        self._note_deletion(session_id)

    async def keep_watch(self) -> None:
        life, log_end, heard_at = None, 0, 0.0
        while True:
            with contextlib.suppress(Unavailable):
                asked_at = self.store.now()
                pulse = await self.store.pulse(heard_at - _TIDYING_S)
                if life != self.life():
                    self._to_bury = list(self._deleted)
                if (life, log_end) != (self.life(), pulse.log_end):
                    self.feed.wake()
                life, log_end, heard_at = self.life(), pulse.log_end, asked_at
                self._expired = pulse.expired
                for session_id in reversed(pulse.deleted):
                    self._note_deletion(session_id)
                if self._contact.hear(life, pulse.writable, asyncio.get_running_loop().time()):
                    self._on_return()
            await asyncio.sleep(_PULSE_S)

    async def keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDYING_S)
            with contextlib.suppress(Unavailable):
                while burying := self._to_bury:
                    await self.erase(burying[-1])
                    burying.pop()
                for session_id in self._expired if self.moment().settled else ():
                    await self.erase(session_id, only_if_expired=True)
                await self.store.tidy()
