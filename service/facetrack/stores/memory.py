"""Sessions in this process: the store when there is no Redis URL."""

import asyncio
import math
import time
from dataclasses import dataclass, field

from facetrack.settings import Settings
from facetrack.stores.contract import (
    ID_BLOCK,
    LEASE_S,
    Claim,
    Envelope,
    Outcome,
    Record,
    Write,
    WriterKind,
)


@dataclass(slots=True)
class _Entry:
    envelope: Envelope
    frames: int = 0
    next_id: int = 1
    epoch: int = 0
    nonce: str = ""
    revision: str = "new"
    kind: WriterKind | None = None
    lease_until: float = 0.0
    expires_at: float = 0.0
    timer: asyncio.TimerHandle | None = None
    state: dict[str, bytes] = field(default_factory=dict)

    def writer(self) -> WriterKind | None:
        return self.kind if self.nonce and time.monotonic() < self.lease_until else None


class MemoryStore:
    """It never loses data, so a session that it lacks is gone for good and needs no tombstone."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._entries: dict[str, _Entry] = {}

    def _renew(self, session_id: str, entry: _Entry) -> None:
        ttl_s, now = self._settings.session_ttl_s, time.monotonic()
        if entry.timer:
            entry.timer.cancel()
        entry.timer = asyncio.get_running_loop().call_later(ttl_s, self._entries.pop, session_id)
        entry.expires_at, entry.lease_until = now + ttl_s, now + LEASE_S

    async def create(self, session_id: str, envelope: Envelope) -> bool:
        if len(self._entries) >= self._settings.max_sessions:
            return False
        entry = self._entries[session_id] = _Entry(envelope)
        self._renew(session_id, entry)
        return True

    async def read(self, session_id: str, with_state: bool = False) -> Record | None:
        if not (entry := self._entries.get(session_id)):
            return None
        left_s = math.ceil(entry.expires_at - time.monotonic())
        state = entry.state if with_state else {}
        return Record(entry.envelope, entry.frames, entry.writer(), left_s, state)

    async def list_ids(self) -> list[str]:
        return list(self._entries)

    async def claim(
        self, session_id: str, kind: WriterKind, nonce: str, known_revision: str, force: bool
    ) -> Claim | WriterKind | None:
        if not (entry := self._entries.get(session_id)):
            return None
        if not force and (writer := entry.writer()):
            return writer
        entry.epoch, entry.nonce, entry.kind = entry.epoch + 1, nonce, kind
        state = None if entry.revision == known_revision else entry.state
        claim = Claim(entry.epoch, nonce, entry.revision, entry.frames, entry.next_id, state)
        entry.next_id += ID_BLOCK
        self._renew(session_id, entry)
        return claim

    async def write(self, session_id: str, write: Write) -> Outcome:
        if not (entry := self._entries.get(session_id)):
            return Outcome.DELETED
        if entry.nonce != write.claim.nonce:
            return Outcome.TAKEN
        if write.base not in (None, entry.revision):
            return Outcome.BEHIND
        if write.state is not None:
            entry.state = {name: blob or entry.state[name] for name, blob in write.state.items()}
        entry.frames, entry.next_id, entry.revision = (
            write.frames,
            write.safe_next_id,
            write.revision,
        )
        if write.release:
            entry.nonce = ""
        self._renew(session_id, entry)
        return Outcome.SAVED

    async def delete(self, session_id: str) -> bool:
        entry = self._entries.pop(session_id, None)
        if entry and entry.timer:
            entry.timer.cancel()
        return entry is not None

    async def check(self) -> None:
        """Memory is always there."""

    async def close(self) -> None:
        for session_id in list(self._entries):
            await self.delete(session_id)
