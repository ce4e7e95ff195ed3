"""Sessions in this process and all else in SQLite: the store when there is no Redis URL."""

import asyncio
import contextlib
import math
import time
from dataclasses import dataclass, field

from facetrack.events.log import Row
from facetrack.settings import Settings
from facetrack.stores.contract import Commit, Head, Pulse, Reading, Record
from facetrack.stores.envelope import Envelope
from facetrack.stores.sqlite_cameras import SqliteCameras
from facetrack.stores.sqlite_file import Database
from facetrack.stores.sqlite_log import SqliteLog

# With no event to log, a ledger goes to the disk this seldom. It is read only after a crash.
_FILING_PERIOD_S = 0.5


@dataclass(slots=True)
class _Entry:
    envelope: Envelope
    head: Head
    expires_at: float
    state: dict[str, bytes] = field(default_factory=dict)
    ledger: bytes = b""
    filed_ledger: bytes = b""
    filed_at: float = 0.0


class MemoryStore:
    """It never loses data, so a session that it lacks is gone for good and needs no tombstone."""

    run_id, born = "", 0

    def __init__(self, settings: Settings) -> None:
        self._database = Database(settings)
        self.log = SqliteLog(self._database, settings)
        self.cameras = SqliteCameras(self._database, self.log)
        self._settings = settings
        self._entries: dict[str, _Entry] = {}
        self._writing = asyncio.Lock()
        self._clock_offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._clock_offset

    def _expiry(self) -> float:
        return self.now() + self._settings.session_ttl_s

    def _has_stamp(self, entry: _Entry, stamp: str) -> bool:
        return stamp == (entry.head.stamp if entry.expires_at > self.now() else "")

    async def create(self, session_id: str, envelope: Envelope, head: Head) -> bool:
        limit = self._settings.max_sessions
        if len(self._entries) >= limit and len(await self.list_ids()) >= limit:
            return False
        self._entries[session_id] = _Entry(envelope, head, self._expiry())
        return True

    async def read(self, session_id: str, with_state: bool = False) -> Reading:
        if not (entry := self._entries.get(session_id)):
            return Reading(None, b"", deleted=True)
        left_s = math.ceil(entry.expires_at - self.now())
        record = Record(entry.envelope, entry.head, left_s, entry.state if with_state else {})
        return Reading(record if left_s > 0 else None, entry.ledger, deleted=False)

    async def list_ids(self) -> list[str]:
        now = self.now()
        return [each for each, entry in self._entries.items() if entry.expires_at > now]

    async def commit(self, session_id: str, commit: Commit) -> bool:
        async with self._writing:
            entry, now = self._entries.get(session_id), self.now()
            if not (entry and self._has_stamp(entry, commit.replaces)):
                return False
            is_due = commit.ledger != entry.filed_ledger and now > entry.filed_at + _FILING_PERIOD_S
            if commit.events or commit.totals or is_due:
                await self.log.commit(session_id, commit)
                entry.filed_ledger, entry.filed_at = commit.ledger, now
            if commit.state is not None:
                entry.state = {
                    name: entry.state[name] if blob is None else blob
                    for name, blob in commit.state.items()
                }
            entry.head, entry.ledger, entry.expires_at = commit.head, commit.ledger, self._expiry()
            return True

    async def erase(self, session_id: str, replaces: str, events: list[Row]) -> bool:
        async with self._writing:
            entry = self._entries.get(session_id)
            if not (entry and self._has_stamp(entry, replaces)):
                return False
            if entry.filed_ledger:
                await self.log.erase(session_id, events)
            del self._entries[session_id]
            return True

    async def pulse(self, deleted_since: float) -> Pulse:
        log_end, now = await self.log.end(), self.now()
        expired = [each for each, entry in self._entries.items() if entry.expires_at <= now]
        return Pulse(True, log_end, [], expired)

    async def tidy(self) -> None:
        await self.log.tidy()

    async def close(self) -> None:
        with contextlib.closing(self._database):
            await self.log.close({each: entry.ledger for each, entry in self._entries.items()})
