"""Which sessions this worker holds, and how it gets hold of one."""

import asyncio
import contextlib
import secrets
import time
import weakref
from collections.abc import AsyncIterator

from facetrack import metrics
from facetrack.errors import BadFrame, NotFound, TakenOver, Unavailable
from facetrack.protocol import FrameError, Result, Tag
from facetrack.sessions.pool import Pool
from facetrack.sessions.session import Session
from facetrack.sessions.writer import HEARTBEAT_S, Writer
from facetrack.settings import Settings
from facetrack.stores.contract import LEASE_S, Claim, Envelope, Store, WriterKind
from tracker_core.models import Models

# A new stream gives the last one this long to finish saving before it takes the session.
_HANDOVER_S = 0.5
_POLL_S = 0.01
# A posted frame's session stays in memory this long for the next.
_KEEP_POSTED_S = 10.0
_SHUTDOWN_S = 3.0


class Sessions:
    def __init__(self, store: Store, models: Models, settings: Settings) -> None:
        self.store, self._models, self._settings = store, models, settings
        self._pool = Pool(settings.threads)
        self._writers: dict[Writer, asyncio.Task[None]] = {}
        self._streaming: dict[str, Writer] = {}
        self._posted: dict[str, tuple[Session, asyncio.TimerHandle]] = {}
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._gauges = asyncio.create_task(self._update_gauges())

    def _turn(self, session_id: str) -> asyncio.Lock:
        return self._turns.setdefault(session_id, asyncio.Lock())

    def _new_session(self, session_id: str, envelope: Envelope) -> Session:
        return Session(session_id, envelope, self._models, self._pool, self._settings)

    def _take_posted(self, session_id: str) -> Session | None:
        session, timer = self._posted.pop(session_id, (None, None))
        if timer:
            timer.cancel()
        return session

    def _refuse_if_overloaded(self) -> None:
        if (wait_ms := 1000 * self._pool.longest_wait_s()) > self._settings.max_queue_ms:
            limit = self._settings.max_queue_ms
            raise Unavailable(f"overloaded: frames wait {wait_ms:.0f} ms; the limit is {limit:g}")

    async def _hold(self, session_id: str, envelope: Envelope, kind: WriterKind) -> Writer:
        session = self._take_posted(session_id) or self._new_session(session_id, envelope)
        nonce, started = secrets.token_hex(8), time.monotonic()
        while True:
            waited_s = time.monotonic() - started
            force = kind == "stream" and waited_s > _HANDOVER_S
            claim = await self.store.claim(session_id, kind, nonce, session.revision, force)
            if isinstance(claim, Claim):
                break
            if claim is None:
                raise NotFound
            if kind == "post" and claim == "stream" and waited_s > _HANDOVER_S / 5:
                raise TakenOver("a stream is open on this session; close it before posting frames")
            if waited_s > 2 * LEASE_S:
                raise Unavailable("too many frames are being posted to this session at once")
            await asyncio.sleep(_POLL_S)
        if claim.state is not None:
            await session.restore(claim.state, claim.next_id)
        session.frames, session.revision = claim.frames, claim.revision
        return Writer(session, self.store, claim, kind)

    @contextlib.asynccontextmanager
    async def stream(self, session_id: str, envelope: Envelope) -> AsyncIterator[Writer]:
        self._refuse_if_overloaded()
        async with self._turn(session_id):
            if older := self._streaming.get(session_id):
                older.evict(TakenOver())
            writer = self._streaming[session_id] = await self._hold(session_id, envelope, "stream")
        task = asyncio.create_task(writer.keep_saving(self._settings.session_ttl_s))
        self._writers[writer] = task
        task.add_done_callback(lambda _: self._writers.pop(writer))
        try:
            yield writer
        finally:
            writer.close()
            if self._streaming.get(session_id) is writer:
                del self._streaming[session_id]

    async def post(
        self,
        session_id: str,
        envelope: Envelope,
        image: bytes | BadFrame,
        timestamp_ms: float | None,
        tag: Tag,
    ) -> Result | FrameError:
        """Claim, track and save, and only then answer."""
        self._refuse_if_overloaded()
        async with self._turn(session_id):
            writer = await self._hold(session_id, envelope, "post")
            session = writer.session
            try:
                answer = await session.answer(session.accept(image, timestamp_ms, tag, live=True))
            finally:
                await writer.save(release=True)
            loop = asyncio.get_running_loop()
            timer = loop.call_later(_KEEP_POSTED_S, self._take_posted, session_id)
            self._posted[session_id] = session, timer
        return answer

    async def peek(self, session_id: str) -> Session:
        """The session if it streams here, or else a copy of what is stored."""
        if writer := self._streaming.get(session_id):
            return writer.session
        if not (record := await self.store.read(session_id, with_state=True)):
            raise NotFound
        session = self._new_session(session_id, record.envelope)
        session.frames = record.frames
        await session.restore(record.state)
        return session

    async def delete(self, session_id: str) -> None:
        await self.store.delete(session_id)
        self._take_posted(session_id)
        if writer := self._streaming.get(session_id):
            writer.evict(NotFound())

    async def _update_gauges(self) -> None:
        while True:
            now = time.monotonic()
            metrics.STREAMS.set(len(self._streaming))
            metrics.FACES.set(sum(w.session.face_count for w in self._streaming.values()))
            metrics.STORE_LAG.set(max((now - w.saved_at for w in self._writers), default=0))
            await asyncio.sleep(HEARTBEAT_S)

    async def close(self) -> None:
        """Wait for the closed streams' last saves."""
        self._gauges.cancel()
        if self._writers:
            _, unsaved = await asyncio.wait(list(self._writers.values()), timeout=_SHUTDOWN_S)
            for task in unsaved:
                task.cancel()
        self._pool.close()
        await self.store.close()
